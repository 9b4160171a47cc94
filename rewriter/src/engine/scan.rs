//! The table function through which DuckDB reads Arrow batches, without copying them.
//!
//! It is DuckDB's only way to data. A source is named by a number that is valid while its statement runs.

use std::collections::BTreeMap;
use std::mem::transmute;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow_array::{Array, Int8Array, RecordBatch, StructArray};
use arrow_schema::{DataType, Field, Fields, SchemaRef};
use duckdb_neo::arrow::{ArrowArray, ArrowImporter, ArrowSchema};
use duckdb_neo::bind_arguments::BindArgument;
use duckdb_neo::connection::{Connection, Context};
use duckdb_neo::data_chunk::DataChunkRef;
use duckdb_neo::signature::{FunctionParameter, SignatureBuilder};
use duckdb_neo::table_function::{
    BindFunctionHandle, ExecColumnInfo, InitColumnData, OrderPreservation, TableFunctionBuilder, TableFunctionCallbacks,
};
use duckdb_neo::vector::Unknown;
use duckdb_neo::{Error as EngineError, ffi};

use super::{ReadError, Unit};

pub const FUNCTION: &str = "cf_scan";
const CHUNK_ROWS: usize = 2048;

static OPEN: Mutex<BTreeMap<i64, Arc<Scan>>> = Mutex::new(BTreeMap::new());
static NEXT_NUMBER: AtomicI64 = AtomicI64::new(0);

/// None of our locks guards anything that a panic could leave half changed.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Scan {
    schema: SchemaRef,
    estimated_rows: usize,
    units: Mutex<std::vec::IntoIter<Unit>>,
    started: AtomicBool,
    error: Mutex<Option<ReadError>>,
}

/// Keeps a source reachable from SQL.
pub(super) struct OpenScan(pub i64, Arc<Scan>);

impl OpenScan {
    pub fn new(schema: SchemaRef, estimated_rows: usize, units: Vec<Unit>) -> Self {
        let units = Mutex::new(units.into_iter());
        let scan = Arc::new(Scan { schema, estimated_rows, units, started: false.into(), error: None.into() });
        let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
        lock(&OPEN).insert(number, scan.clone());
        Self(number, scan)
    }

    /// The first error of a unit, as it was. DuckDB passes on only text.
    pub fn take_error(&self) -> Option<ReadError> {
        lock(&self.1.error).take()
    }
}

impl Drop for OpenScan {
    fn drop(&mut self) {
        lock(&OPEN).remove(&self.0);
    }
}

/// The type with the same buffers that DuckDB is told of. Only a whole column's decimals are taken as integers.
fn plain(data_type: &DataType, nested: bool) -> DataType {
    let inner = |field: &Field| Arc::new(Field::new(field.name(), plain(field.data_type(), true), true));
    match data_type {
        DataType::Date32 => DataType::Int32,
        DataType::Time64(_) | DataType::Timestamp(..) => DataType::Int64,
        DataType::Decimal64(..) if !nested => DataType::Int64,
        DataType::Decimal128(..) if !nested => DataType::Decimal128(38, 0),
        DataType::List(element) => DataType::List(inner(element)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| inner(field)).collect()),
        other => other.clone(),
    }
}

fn invalid(error: impl ToString) -> EngineError {
    EngineError::invalid_input(error.to_string())
}

impl Scan {
    /// DuckDB needs a column even to count rows.
    fn fields(&self) -> Fields {
        let types = self.schema.fields().iter().map(|field| plain(field.data_type(), false));
        let types = types.chain(self.schema.fields().is_empty().then_some(DataType::Int8));
        types.enumerate().map(|(index, data_type)| Field::new(format!("f{index}"), data_type, true)).collect()
    }

    fn importer<'a>(&self, context: &'a Context) -> duckdb_neo::Result<ArrowImporter<'a>> {
        let schema = FFI_ArrowSchema::try_from(DataType::Struct(self.fields())).map_err(invalid)?;
        // SAFETY: Both are the C data interface's struct, whose ownership moves.
        let schema = unsafe { ArrowSchema::from_raw(transmute::<FFI_ArrowSchema, ffi::ArrowSchema>(schema)) };
        ArrowImporter::new(context, schema, Some(CHUNK_ROWS))
    }

    fn export(&self, batch: RecordBatch) -> duckdb_neo::Result<ArrowArray> {
        let expected = self.schema.fields().iter().map(|field| field.data_type());
        let matches = |(column, expected): (&Arc<dyn Array>, _)| column.data_type().equals_datatype(expected);
        if batch.num_columns() != expected.len() || !batch.columns().iter().zip(expected).all(matches) {
            return Err(invalid(format!("a source of {} returned {}", self.schema, batch.schema())));
        }
        let rows = match batch.num_columns() {
            0 => StructArray::new(self.fields(), vec![Arc::new(Int8Array::from(vec![0; batch.num_rows()]))], None),
            _ => batch.into(),
        };
        // SAFETY: As for the schema. The array's buffers are those that the importer's schema describes.
        Ok(unsafe {
            ArrowArray::from_raw(transmute::<FFI_ArrowArray, ffi::ArrowArray>(FFI_ArrowArray::new(&rows.into())))
        })
    }
}

/// What one of DuckDB's threads is reading.
struct Reader {
    importer: ArrowImporter<'static>,
    unit: Option<Unit>,
}

// SAFETY: DuckDB uses a reader on one thread at a time, and the importer is tied to no thread.
unsafe impl Send for Reader {}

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
        let scan =
            number.and_then(|number| lock(&OPEN).get(&number).cloned()).ok_or_else(|| invalid("no such source"))?;
        for (name, logical_type) in scan.importer(context)?.schema()?.get_all()? {
            result.add_result_column(&name, &logical_type)?;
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
        // SAFETY: The importer keeps the connection's own context, which outlives the statement and so the reader.
        let importer = unsafe { transmute::<ArrowImporter<'_>, ArrowImporter<'static>>(scan.importer(context)?) };
        Ok(Some(Reader { importer, unit: None }))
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
        let chunk = loop {
            if let Some(chunk) = reader.importer.next_chunk()? {
                break chunk;
            }
            let Some(batch) = reader.next_batch(scan)? else { return Ok(()) };
            reader.importer.append_consumed(scan.export(batch)?, true)?;
        };
        for column in 0..output.col_count() {
            let source = chunk.get_vector_at::<Unknown>(column)?;
            // SAFETY: The vectors share their buffers, which keep the Arrow array alive and are never written.
            unsafe { output.get_vector_at_mut::<Unknown>(column)?.reference(source)? };
        }
        Ok(())
    }
}

pub(super) fn register(connection: &Connection) -> duckdb_neo::Result<()> {
    let signature = SignatureBuilder::new().param(FunctionParameter::new::<i64>("source"));
    TableFunctionBuilder::new(FUNCTION, signature, ScanFunction).register(connection)
}
