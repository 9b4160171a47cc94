//! The table function through which DuckDB reads Arrow batches.
//!
//! It is DuckDB's only way to data. A source is named by a number that is valid while its statement runs.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use arrow_array::{ArrayRef, Int8Array, RecordBatch};
use arrow_schema::{DataType, SchemaRef};
use duckdb_neo::bind_arguments::BindArgument;
use duckdb_neo::connection::{Connection, Context};
use duckdb_neo::data_chunk::DataChunkRef;
use duckdb_neo::signature::{FunctionParameter, SignatureBuilder};
use duckdb_neo::table_function::{
    BindFunctionHandle, ExecColumnInfo, InitColumnData, OrderPreservation, TableFunctionBuilder, TableFunctionCallbacks,
};

use super::import::{CHUNK_ROWS, Import, invalid};
use super::registry::{Registered, lock};
use super::{ReadError, Unit};

pub const FUNCTION: &str = "cf_scan";

pub(super) struct Scan {
    /// DuckDB needs a column even to count rows, so this is never empty.
    types: Vec<DataType>,
    estimated_rows: usize,
    units: Mutex<std::vec::IntoIter<Unit>>,
    started: AtomicBool,
    error: Mutex<Option<ReadError>>,
}

impl Scan {
    pub fn open(schema: &SchemaRef, estimated_rows: usize, units: Vec<Unit>) -> Registered<Self> {
        let types = schema.fields().iter().map(|field| field.data_type().clone());
        let types = types.chain(schema.fields().is_empty().then_some(DataType::Int8)).collect();
        let units = Mutex::new(units.into_iter());
        Registered::new(Self { types, estimated_rows, units, started: false.into(), error: None.into() })
    }

    /// The first error of a unit, as it was. DuckDB passes on only text.
    pub fn take_error(&self) -> Option<ReadError> {
        lock(&self.error).take()
    }

    fn imports(&self, context: &Context) -> duckdb_neo::Result<Vec<Import>> {
        // SAFETY: Imports are kept only in the state of a statement, which ends before its connection.
        self.types.iter().map(|data_type| unsafe { Import::new(data_type, context) }).collect()
    }
}

/// What one of DuckDB's threads is reading.
struct Reader {
    imports: Vec<Import>,
    unit: Option<Unit>,
    /// Those of the current batch that are still to be written.
    rows: Range<usize>,
}

impl Reader {
    fn next_batch(&mut self, scan: &Scan) -> duckdb_neo::Result<Option<RecordBatch>> {
        loop {
            match self.unit.as_mut().and_then(Iterator::next) {
                Some(Ok(batch)) if batch.num_rows() == 0 => {}
                Some(Ok(batch)) => return Ok(Some(batch)),
                Some(Err(error)) => {
                    lock(&scan.error).get_or_insert(error);
                    return Err(invalid("a source failed"));
                }
                None => {
                    self.unit = lock(&scan.units).next();
                    if self.unit.is_none() {
                        return Ok(None);
                    }
                }
            }
        }
    }

    fn begin(&mut self, batch: RecordBatch) -> duckdb_neo::Result<()> {
        let (_, mut columns, rows) = batch.into_parts();
        if columns.is_empty() {
            columns.push(Arc::new(Int8Array::from(vec![0; rows])) as ArrayRef);
        }
        if columns.len() != self.imports.len() {
            return Err(invalid(format!("a source of {} columns returned {}", self.imports.len(), columns.len())));
        }
        self.rows = 0..rows;
        self.imports.iter_mut().zip(columns).try_for_each(|(import, column)| import.begin(column))
    }
}

struct ScanFunction;

impl TableFunctionCallbacks for ScanFunction {
    type BindData = Arc<Scan>;
    type GlobalState = ();
    type LocalState = Reader;

    fn bind(
        &self,
        context: &Context,
        arguments: Vec<BindArgument>,
        result: BindFunctionHandle<'_>,
    ) -> duckdb_neo::Result<Arc<Scan>> {
        let number = arguments[0].value.as_ref().map_or(Ok(None), |value| value.get::<i64>())?;
        let scan = number.and_then(Registered::<Scan>::find).ok_or_else(|| invalid("no such source"))?;
        for (index, import) in scan.imports(context)?.iter().enumerate() {
            result.add_result_column(&format!("f{index}"), &import.logical_type()?)?;
        }
        result.set_cardinality(scan.estimated_rows, false)?;
        result.set_order(OrderPreservation::None)?;
        Ok(scan)
    }

    fn init_global_state(
        &self,
        scan: &Arc<Scan>,
        _: &Context,
        _: InitColumnData<'_>,
    ) -> duckdb_neo::Result<(Option<()>, Option<usize>)> {
        // Two scans of one source would each see a part of its rows.
        if scan.started.swap(true, Ordering::Relaxed) {
            return Err(invalid("a source can be read only once"));
        }
        Ok((Some(()), Some(lock(&scan.units).len().max(1))))
    }

    fn init_local_state(
        &self,
        scan: &Arc<Scan>,
        _: Option<&()>,
        context: &Context,
        _: InitColumnData<'_>,
    ) -> duckdb_neo::Result<Option<Reader>> {
        Ok(Some(Reader { imports: scan.imports(context)?, unit: None, rows: 0..0 }))
    }

    fn exec(
        &self,
        scan: &Arc<Scan>,
        _: Option<&()>,
        reader: Option<&mut Reader>,
        _: &Context,
        mut output: DataChunkRef<'_>,
        _: ExecColumnInfo<'_>,
    ) -> duckdb_neo::Result<()> {
        let reader = reader.ok_or_else(|| invalid("a scan has no reader"))?;
        if reader.rows.is_empty() {
            let Some(batch) = reader.next_batch(scan)? else { return Ok(()) };
            reader.begin(batch)?;
        }
        let rows = reader.rows.start..reader.rows.end.min(reader.rows.start + CHUNK_ROWS);
        reader.rows.start = rows.end;
        for (column, import) in reader.imports.iter_mut().enumerate() {
            import.write(rows.clone(), output.get_vector_at_mut(column)?)?;
        }
        Ok(())
    }
}

pub(super) fn register(connection: &Connection) -> duckdb_neo::Result<()> {
    let signature = SignatureBuilder::new().param(FunctionParameter::new::<i64>("source"));
    TableFunctionBuilder::new(FUNCTION, signature, ScanFunction).register(connection)
}
