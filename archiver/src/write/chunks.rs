//! Has the `parquet` crate write the column chunks of one field, in memory.
//!
//! Values of fixed width go straight to its typed writers. Its Arrow writer would first list each one's position, copy
//! it, and allocate for it if it is a uuid.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_schema::Schema;
use bytes::Bytes;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Type as PhysicalType;
use parquet::column::writer::{ColumnCloseResult, ColumnWriter, ColumnWriterImpl, get_column_writer};
use parquet::data_type::{ByteArray, DataType, FixedLenByteArray};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::SchemaDescriptor;

use crate::arrays::Values;
use crate::data_file::PAGE_ROWS;
use crate::error::Result;
use crate::schema::Field;
use crate::threads::check_interrupt;

/// The definition levels of a page without nulls.
static ALL_DEFINED: [i16; PAGE_ROWS as usize] = [1; _];

pub(super) enum Chunk {
    Arrow(ArrowColumnChunk),
    Typed(Bytes, ColumnCloseResult),
}

impl Chunk {
    pub fn description(&self) -> &ColumnCloseResult {
        match self {
            Self::Arrow(chunk) => chunk.close(),
            Self::Typed(_, description) => description,
        }
    }

    pub fn append_to_row_group(self, row_group: &mut SerializedRowGroupWriter<impl Write + Send>) -> Result<()> {
        Ok(match self {
            Self::Arrow(chunk) => chunk.append_to_row_group(row_group),
            Self::Typed(bytes, description) => row_group.append_column(&bytes, description),
        }?)
    }
}

/// `schema` is that of the field alone. There is a chunk for each of its columns.
pub(super) fn write(
    field: &Field,
    schema: &SchemaDescriptor,
    properties: WriterProperties,
    arrays: &[ArrayRef],
) -> Result<Vec<Chunk>> {
    let pieces = within_pages(arrays, properties.data_page_row_count_limit());
    let has_typed_writer = matches!(
        (Values::of(&arrays[0]), schema.column(0).physical_type()),
        (Values::I32(_) | Values::F32(_) | Values::F64(_) | Values::Fixed(_), _)
            | (Values::I64(_), PhysicalType::INT64)
    );
    if has_typed_writer {
        return Ok(vec![write_typed(schema, properties, pieces)?]);
    }
    // Parquet fixes encodings per file, and we choose them per chunk: so borrow the writers of a file that is never
    // written.
    let unwritten = SerializedFileWriter::new(io::sink(), schema.root_schema_ptr(), Arc::new(properties))?;
    let field = field.arrow();
    let factory = ArrowRowGroupWriterFactory::new(&unwritten, Arc::new(Schema::new(vec![field.clone()])));
    let mut writers = factory.create_column_writers(0)?;
    for piece in pieces {
        check_interrupt()?;
        for (writer, leaf) in writers.iter_mut().zip(compute_leaves(&field, &piece)?) {
            writer.write(&leaf)?;
        }
    }
    writers.into_iter().map(|writer| Ok(Chunk::Arrow(writer.close()?))).collect()
}

/// Cuts the arrays where pages end, since a writer ends a page only between writes.
fn within_pages(arrays: &[ArrayRef], page_rows: usize) -> impl Iterator<Item = ArrayRef> {
    let (mut arrays, mut offset, mut rows) = (arrays.iter().filter(|array| !array.is_empty()).peekable(), 0, 0);
    std::iter::from_fn(move || {
        let array = arrays.peek()?;
        let piece = array.slice(offset, (array.len() - offset).min(page_rows - rows % page_rows));
        (offset, rows) = (offset + piece.len(), rows + piece.len());
        if offset == array.len() {
            offset = 0;
            arrays.next();
        }
        Some(piece)
    })
}

fn write_typed(
    schema: &SchemaDescriptor,
    properties: WriterProperties,
    pieces: impl Iterator<Item = ArrayRef>,
) -> Result<Chunk> {
    let mut sink = TrackedWrite::new(Vec::new());
    let pages = Box::new(SerializedPageWriter::new(&mut sink));
    let mut writer = get_column_writer(schema.column(0), Arc::new(properties), pages);
    for piece in pieces {
        check_interrupt()?;
        match (&mut writer, Values::of(&piece)) {
            (ColumnWriter::Int32ColumnWriter(writer), Values::I32(values)) => write_piece(writer, &piece, &values),
            (ColumnWriter::Int64ColumnWriter(writer), Values::I64(values)) => write_piece(writer, &piece, &values),
            (ColumnWriter::FloatColumnWriter(writer), Values::F32(values)) => write_piece(writer, &piece, &values),
            (ColumnWriter::DoubleColumnWriter(writer), Values::F64(values)) => write_piece(writer, &piece, &values),
            (ColumnWriter::FixedLenByteArrayColumnWriter(writer), Values::Fixed(values)) => {
                let (mut bytes, width) = (Bytes::copy_from_slice(values.value_data()), values.value_length() as usize);
                let next = |_| FixedLenByteArray::from(ByteArray::from(bytes.split_to(width)));
                write_piece(writer, &piece, &(0..piece.len()).map(next).collect::<Vec<_>>())
            }
            _ => unreachable!("a field's arrays have one type"),
        }?;
    }
    let description = writer.close()?;
    Ok(Chunk::Typed(sink.into_inner()?.into(), description))
}

/// `values` has one for each place of `piece`, null or not.
fn write_piece<T: DataType>(writer: &mut ColumnWriterImpl<T>, piece: &ArrayRef, values: &[T::T]) -> Result<usize> {
    let Some(nulls) = piece.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return Ok(writer.write_batch(values, Some(&ALL_DEFINED[..values.len()]), None)?);
    };
    let levels: Vec<i16> = nulls.iter().map(i16::from).collect();
    let present: Vec<T::T> = nulls.valid_indices().map(|index| values[index].clone()).collect();
    Ok(writer.write_batch(&present, Some(&levels), None)?)
}
