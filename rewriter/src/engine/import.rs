//! Puts one Arrow column into DuckDB's vectors.
//!
//! DuckDB's own importer shares the buffers, but rebuilds every string. A string of up to 12 bytes is laid out alike in
//! both, so a column that has only those is copied as it is.

use std::mem::transmute;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow_array::{Array, ArrayRef, ListArray, StringViewArray, StructArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field};
use duckdb_neo::arrow::{ArrowArray, ArrowImporter, ArrowSchema};
use duckdb_neo::connection::Context;
use duckdb_neo::logical_type::LogicalType;
use duckdb_neo::types::List;
use duckdb_neo::vector::{Unknown, Vector, VectorElement};
use duckdb_neo::{Error, Result, ffi};

use super::vector::INLINE;

pub const CHUNK_ROWS: usize = 2048;

pub fn invalid(error: impl ToString) -> Error {
    Error::invalid_input(error.to_string())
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

/// What one of DuckDB's threads is importing of one column.
pub struct Import {
    data_type: DataType,
    importer: ArrowImporter<'static>,
    /// The current array, if it bypasses the importer.
    short: Option<ArrayRef>,
}

// SAFETY: DuckDB uses an import on one thread at a time, and the importer is tied to no thread.
unsafe impl Send for Import {}

impl Import {
    /// # Safety
    /// The result must be dropped before the connection that `context` belongs to.
    pub unsafe fn new(data_type: &DataType, context: &Context) -> Result<Self> {
        let row = DataType::Struct(vec![Field::new("value", plain(data_type, false), true)].into());
        let schema = FFI_ArrowSchema::try_from(row).map_err(invalid)?;
        // SAFETY: Both schemas are the C data interface's struct, whose ownership moves. The importer keeps only the
        // connection's own context, which the caller has promised to outlive it.
        let importer = unsafe {
            let schema = ArrowSchema::from_raw(transmute::<FFI_ArrowSchema, ffi::ArrowSchema>(schema));
            transmute::<ArrowImporter<'_>, ArrowImporter<'static>>(ArrowImporter::new(
                context,
                schema,
                Some(CHUNK_ROWS),
            )?)
        };
        Ok(Self { data_type: data_type.clone(), importer, short: None })
    }

    pub fn logical_type(&self) -> Result<LogicalType> {
        let column = self.importer.schema()?.get_all()?.into_iter().next();
        column.map(|(_, logical_type)| logical_type).ok_or_else(|| invalid("an importer has no column"))
    }

    /// Takes the next array, once all of the one before has been written.
    pub fn begin(&mut self, array: ArrayRef) -> Result<()> {
        if !array.data_type().equals_datatype(&self.data_type) {
            return Err(invalid(format!("a source of {} returned {}", self.data_type, array.data_type())));
        }
        if self.importer.next_chunk()?.is_some() {
            return Err(invalid("an array was left unfinished"));
        }
        self.short = has_only_short_strings(&array).then(|| array.clone());
        if self.short.is_some() {
            return Ok(());
        }
        let rows = StructArray::from(vec![(Arc::new(Field::new("value", array.data_type().clone(), true)), array)]);
        let exported = FFI_ArrowArray::new(&rows.into());
        // SAFETY: As for the schema. The array's buffers are those that the importer's schema describes.
        let array = unsafe { ArrowArray::from_raw(transmute::<FFI_ArrowArray, ffi::ArrowArray>(exported)) };
        self.importer.append_consumed(array, true)
    }

    /// Writes the next [`CHUNK_ROWS`] rows of the array, or all that are left.
    pub fn write(&mut self, rows: Range<usize>, output: Vector<'_, Unknown>) -> Result<()> {
        if let Some(array) = &self.short {
            let array = array.slice(rows.start, rows.len());
            return match array.as_list_opt() {
                Some(lists) => write_lists(lists, output.cast()?),
                None => write_strings(array.as_string_view(), output.cast()?),
            };
        }
        let chunk = self.importer.next_chunk()?.ok_or_else(|| invalid("an array ended early"))?;
        let imported = chunk.get_vector_at::<Unknown>(0)?;
        if imported.len() != rows.len() {
            return Err(invalid("an array was cut into other chunks than expected"));
        }
        // SAFETY: The vectors share their buffers, which keep the Arrow array alive and are never written.
        unsafe { output.reference(imported).map(drop) }
    }
}

/// For strings, and for lists of them.
fn has_only_short_strings(array: &dyn Array) -> bool {
    let strings = array.as_list_opt::<i32>().map_or(array, |lists| lists.values()).as_string_view_opt();
    strings.is_some_and(|strings| strings.data_buffers().is_empty() || strings.lengths().max() <= Some(INLINE as u32))
}

/// # Safety
/// Each of `values` must be a valid value of the vector's type, in its layout.
unsafe fn write_raw<T: VectorElement, Raw: Copy>(
    values: &[Raw],
    nulls: Option<&NullBuffer>,
    output: &mut Vector<'_, T>,
) -> Result<()> {
    let mut writer = output.writer()?;
    assert_eq!(writer.len(), values.len());
    // SAFETY: The vector has room for as many rows, and every one of them is written before it is marked valid.
    unsafe {
        writer.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(values.as_ptr().cast(), size_of_val(values));
        writer.fill_validity(true)?;
        if let Some(nulls) = nulls {
            let words = nulls.inner().bit_chunks();
            writer.validity_mut()?.iter_mut().zip(words.iter_padded()).for_each(|(mask, word)| *mask = word);
        }
    }
    Ok(())
}

fn write_strings(strings: &StringViewArray, mut output: Vector<'_, String>) -> Result<()> {
    output.set_size(strings.len())?;
    // SAFETY: The strings are short, so each view is its length and its bytes, padded with zeros, as DuckDB's are.
    unsafe { write_raw(strings.views(), strings.nulls(), &mut output) }
}

fn write_lists(lists: &ListArray, mut output: Vector<'_, List<String>>) -> Result<()> {
    let (offsets, first) = (lists.value_offsets(), lists.value_offsets()[0]);
    let elements = lists.values().as_string_view().slice(first as usize, (offsets[lists.len()] - first) as usize);
    let entry = |ends: &[i32]| ffi::duckdb_v2_list_entry {
        offset: (ends[0] - first) as u64,
        length: (ends[1] - ends[0]) as u64,
    };
    output.set_size(lists.len())?;
    // SAFETY: The entries lie within the elements, all of which are written next.
    unsafe {
        output.set_child_size(elements.len())?;
        write_raw(&offsets.windows(2).map(entry).collect::<Vec<_>>(), lists.nulls(), &mut output)?;
    }
    let mut children = output.children_mut().ok_or_else(|| invalid("a list has no elements"))?;
    if elements.is_empty() { Ok(()) } else { write_strings(&elements, children.get_vector_at_mut(0)?) }
}
