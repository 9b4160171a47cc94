//! Encodes a user's Parquet file, several columns at a time.
//!
//! Unlike the archive's files it has only plain and dictionary encodings, which every reader knows.

use std::cmp::Reverse;
use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::ArrayRef;
use arrow_schema::{Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, ArrowWriterOptions, compute_leaves};
use parquet::basic::Compression as Codec;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use super::Compression;
use super::meaning::Meaning;
use crate::error::Result;
use crate::threads::in_parallel;

const ROW_GROUP_ROWS: usize = 128 * 1024;
const ROW_GROUP_BYTES: usize = 64 << 20;

/// A column that outgrows this is stored without a dictionary, and the sooner that shows, the less time is lost.
const DICTIONARY_BYTES: usize = 128 << 10;

/// A smaller batch is encoded sooner than a thread is started.
const BYTES_WORTH_THREADS: usize = 256 << 10;

pub(super) struct ParquetWriter<W: Write> {
    file: SerializedFileWriter<W>,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    threads: usize,
    /// The open row group: a writer for each of Parquet's columns, and the rows that they have.
    columns: Vec<ArrowColumnWriter>,
    rows: usize,
}

impl<W: Write + Send> ParquetWriter<W> {
    pub fn new(output: W, fields: Vec<Field>, compression: Compression, threads: usize) -> Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_compression(match compression {
                Compression::None => Codec::UNCOMPRESSED,
                Compression::Gzip => Codec::GZIP(Default::default()),
                Compression::Zstd => Codec::ZSTD(Default::default()),
                Compression::Snappy => Codec::SNAPPY,
            })
            .set_dictionary_page_size_limit(DICTIONARY_BYTES);
        // Bounds of documents rule nothing out.
        for documents in fields.iter().filter(|field| Meaning::of(field) == Meaning::Json) {
            properties =
                properties.set_column_statistics_enabled(documents.name().as_str().into(), EnabledStatistics::None);
        }
        // Arrow's own copy of the schema would have other readers use types that only we prefer.
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let schema = Arc::new(Schema::new(fields));
        let (file, factory) =
            ArrowWriter::try_new_with_options(output, Arc::clone(&schema), options)?.into_serialized_writer()?;
        Ok(Self { file, factory, schema, threads, columns: Vec::new(), rows: 0 })
    }

    pub fn write(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        if self.columns.is_empty() {
            self.columns = self.factory.create_column_writers(self.file.flushed_row_groups().len())?;
        }
        let (mut jobs, mut columns) = (Vec::new(), self.columns.iter_mut());
        for (field, array) in self.schema.fields().iter().zip(arrays) {
            let leaves = compute_leaves(field, array)?.into_iter().zip(&mut columns);
            jobs.extend(leaves.map(|(leaf, column)| (array.get_buffer_memory_size(), leaf, Mutex::new(column))));
        }
        jobs.sort_by_key(|(bytes, ..)| Reverse(*bytes));
        let is_large = jobs.iter().map(|(bytes, ..)| bytes).sum::<usize>() >= BYTES_WORTH_THREADS;
        in_parallel(if is_large { self.threads } else { 1 }, &jobs, |(_, leaf, column)| {
            Ok(column.lock().unwrap_or_else(PoisonError::into_inner).write(leaf)?)
        })?;
        self.rows += arrays.first().map_or(0, |array| array.len());
        let bytes = self.columns.iter().map(ArrowColumnWriter::memory_size).sum::<usize>();
        if self.rows >= ROW_GROUP_ROWS || bytes >= ROW_GROUP_BYTES { self.end_row_group() } else { Ok(()) }
    }

    fn end_row_group(&mut self) -> Result<()> {
        let mut row_group = self.file.next_row_group()?;
        self.columns.drain(..).try_for_each(|column| column.close()?.append_to_row_group(&mut row_group))?;
        self.rows = 0;
        Ok(row_group.close().map(drop)?)
    }

    pub fn finish(mut self) -> Result<()> {
        if self.rows > 0 {
            self.end_row_group()?;
        }
        Ok(self.file.close().map(drop)?)
    }
}
