//! One DuckDB instance: its settings, and running a statement on it.

use std::collections::HashSet;
use std::mem::transmute;
use std::sync::{Mutex, OnceLock};

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::{ArrayRef, StructArray};
use arrow_schema::DataType;
use duckdb_neo::connection::{Connection, InterruptHandle, SettingScope};
use duckdb_neo::environment::{Environment, StorageLocation};
use duckdb_neo::instance::InstanceBuilder;
use duckdb_neo::query_result::ArrowQueryResult;
use duckdb_neo::{Parameters, QueryParameter, ffi};

use super::registry::{Registered, lock};
use super::scan::{self, Scan};
use super::{Error, Kernel, Limits, Physical, Rows, gather};
use crate::{Statement, Value};

const RESULT_BATCH_ROWS: usize = 2048;
/// DuckDB fills this before it returns the first row.
const RESULT_BUFFER: &str = "1MB";

/// DuckDB loads no extension, starts no spare thread, and computes what it is told to.
const SETTINGS: &[(&str, &str)] = &[
    ("autoinstall_known_extensions", "false"),
    ("autoload_known_extensions", "false"),
    ("allow_persistent_secrets", "false"),
    ("async_threads", "0"),
    ("pin_threads", "off"),
    ("preserve_insertion_order", "false"),
    ("error_on_division_by_zero", "true"),
];

const DISABLED_OPTIMIZERS: &[&str] = &[
    // These apply algebra, and so lose overflows that PostgreSQL reports.
    "expression_rewriter",
    "aggregate_function_rewriter",
    // This may evaluate an expression before the filter that protects it.
    "projection_placement",
    // These may read a source twice, or take two sources for one.
    "common_subplan",
    "late_materialization",
    "distinct_aggregate_rewrite",
    "aggregate_reuse",
];

/// An instance that is opened by the first statement to run on it.
pub(super) struct Instance {
    pub limits: Limits,
    opened: OnceLock<Result<Mutex<Opened>, String>>,
}

struct Opened {
    instance: duckdb_neo::instance::Instance,
    kernels: HashSet<&'static str>,
}

fn open(limits: &Limits) -> duckdb_neo::Result<Mutex<Opened>> {
    let instance = InstanceBuilder::new()
        .option("threads", limits.threads.to_string())
        .option("max_memory", format!("{}B", limits.memory_bytes))
        .option("temp_directory", limits.spill_directory.to_string_lossy())
        .option("disabled_optimizers", DISABLED_OPTIMIZERS.join(","))
        .options(SETTINGS.iter().copied())
        .build(Environment::new()?)?;
    instance.attach(StorageLocation::InMemory)?;
    let connection = instance.connect()?;
    // Set any earlier, the first would make no exception for the spill directory, and the second would be ignored.
    connection.config()?.set_text("enable_external_access", "false", SettingScope::Global)?;
    if let Some(bytes) = limits.spill_bytes {
        connection.config()?.set_text("max_temp_directory_size", &format!("{bytes}B"), SettingScope::Global)?;
    }
    scan::register(&connection)?;
    gather::register(&connection, limits.memory_bytes)?;
    Ok(Mutex::new(Opened { instance, kernels: HashSet::new() }))
}

impl Instance {
    pub fn new(limits: Limits) -> Self {
        Self { limits, opened: OnceLock::new() }
    }

    fn connect(&self, kernels: &[Kernel]) -> Result<Connection, Error> {
        let opened = self.opened.get_or_init(|| open(&self.limits).map_err(|error| error.message));
        let mut opened = lock(opened.as_ref().map_err(|message| Error::Engine(message.clone()))?);
        let connection = opened.instance.connect()?;
        connection.config()?.set_text("max_streaming_buffer_size", RESULT_BUFFER, SettingScope::Session)?;
        for kernel in kernels {
            if !opened.kernels.contains(kernel.path) {
                kernel.register(&connection)?;
                opened.kernels.insert(kernel.path);
            }
        }
        Ok(connection)
    }

    /// Runs a statement for as long as `started` and then `deliver` return true.
    pub fn run(
        &self,
        statement: &Statement,
        scans: &[Registered<Scan>],
        types: &[DataType],
        started: impl FnOnce(InterruptHandle) -> bool,
        deliver: impl FnMut(Rows) -> bool,
    ) -> Result<(), Error> {
        let connection = self.connect(&statement.kernels)?;
        let sources = scans.iter().map(|scan| Physical::BigInt.bind(&Value::Integer(scan.number.into()), &connection));
        let constants = statement.parameters.iter().map(|(value, physical)| physical.bind(value, &connection));
        let values = sources.chain(constants).collect::<Result<Vec<_>, _>>()?;
        let values: Vec<_> = values.iter().map(|value| value as &dyn QueryParameter).collect();
        let mut result =
            connection.arrow_query(&statement.sql, Parameters::positional(&values), Some(RESULT_BATCH_ROWS))?;
        let outcome = if started(connection.interrupt_handle()) { drain(&mut result, types, deliver) } else { Ok(()) };
        // Dropping a result waits for the work in progress, and does not stop it.
        connection.interrupt_query()?;
        outcome
    }
}

fn drain(
    result: &mut ArrowQueryResult,
    types: &[DataType],
    mut deliver: impl FnMut(Rows) -> bool,
) -> Result<(), Error> {
    while let Some(array) = result.next_array()? {
        // SAFETY: These are the C data interface's structs, whose ownership moves, and they describe one array.
        let data = unsafe {
            let schema = transmute::<ffi::ArrowSchema, FFI_ArrowSchema>(result.schema()?.into_raw());
            from_ffi(transmute::<ffi::ArrowArray, FFI_ArrowArray>(array.into_raw()), &schema)?
        };
        let count = data.len();
        let (_, columns, _) = StructArray::from(data).into_parts();
        let columns = columns.iter().zip(types).map(|(column, wanted)| stored(column, wanted));
        if !deliver(Rows { count, columns: columns.collect::<Result<_, _>>()? }) {
            break;
        }
    }
    Ok(())
}

/// The column as the Arrow type that its PostgreSQL type is stored in.
fn stored(column: &ArrayRef, wanted: &DataType) -> Result<ArrayRef, Error> {
    let strict = arrow_cast::CastOptions { safe: false, ..Default::default() };
    Ok(arrow_cast::cast_with_options(column, wanted, &strict)?)
}
