//! Encodes the columns of a row group, several at a time.

use std::cmp::Reverse;
use std::io;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Schema;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, TypePtr};

use super::ExportOptions;
use super::encoding::{Role, choose_properties};
use super::members::MemberColumns;
use super::rows::Held;
use crate::arrays::count_nans;
use crate::data_file::{FIELDS_KEY, FORMAT_KEY, FORMAT_VERSION};
use crate::error::Result;
use crate::members::MEMBERS_KEY;
use crate::schema::{Field, Kind, ROW_ID_FIELD, SKETCH_FIELDS};
use crate::statistics::{ColumnStatistics, chunk_bounds};
use crate::threads::{check_interrupt, in_parallel};

pub(super) struct Encoder {
    /// The table's fields, the row id, and then the members of documents.
    fields: Vec<Field>,
    members: MemberColumns,
    roles: Vec<Role>,
    schema: TypePtr,
    threads: usize,
}

pub(super) struct EncodedColumn {
    /// One per Parquet column.
    pub chunks: Vec<ArrowColumnChunk>,
    pub statistics: ColumnStatistics,
}

impl Encoder {
    /// For a file that begins with these rows.
    pub fn new(options: &ExportOptions, first_rows: &Held) -> Result<Self> {
        let own_field = |id, mut name: String, kind| {
            while options.fields.iter().any(|field| field.name.eq_ignore_ascii_case(&name)) {
                name.push('_');
            }
            Field::new(id, name, kind)
        };
        let members = MemberColumns::choose(options, first_rows);
        let mut fields = options.fields.clone();
        fields.push(own_field(ROW_ID_FIELD, "_coldfront_row_id".into(), Kind::Long));
        fields.extend(members.stored.0.iter().map(|member| {
            own_field(member.id, format!("_coldfront_member_{}", member.id - ROW_ID_FIELD), Kind::String)
        }));
        let roles = fields.iter().map(|field| Role {
            is_nested: field.kind.is_nested(),
            is_sketch: (SKETCH_FIELDS..ROW_ID_FIELD).contains(&field.id),
            is_sort_key: options.sort_by.contains(&field.id) || field.id > ROW_ID_FIELD,
            wants_bloom_filter: options.bloom_filters.contains(&field.id),
        });
        let schema = parquet_schema(&fields)?.root_schema_ptr();
        Ok(Self { roles: roles.collect(), fields, members, schema, threads: options.threads })
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// What a reader needs to know of the file, for its footer.
    pub fn description(&self) -> Vec<KeyValue> {
        let entries = [
            (FORMAT_KEY, serde_json::to_string(&FORMAT_VERSION)),
            (FIELDS_KEY, serde_json::to_string(&self.fields)),
            (MEMBERS_KEY, serde_json::to_string(&self.members.stored)),
        ];
        entries.map(|(key, json)| KeyValue::new(key.into(), json.expect("plain data"))).into()
    }

    pub fn schema(&self) -> TypePtr {
        Arc::clone(&self.schema)
    }

    pub fn encode(&self, rows: &Held) -> Result<Vec<EncodedColumn>> {
        let threads = if rows.bytes < 1 << 20 { 1 } else { self.threads };
        let batches = in_parallel(threads, &rows.batches, |batch| Ok(self.members.append_to(batch.stored())))?;
        let mut largest_first: Vec<usize> = (0..self.fields.len()).collect();
        largest_first.sort_by_cached_key(|&column| Reverse(batches[0][column].get_buffer_memory_size()));
        let mut done = in_parallel(threads, &largest_first, |&column| {
            let arrays: Vec<ArrayRef> = batches.iter().map(|batch| batch[column].clone()).collect();
            Ok((column, encode_column(&self.fields[column], self.roles[column], &arrays)?))
        })?;
        done.sort_by_key(|(column, _)| *column);
        Ok(done.into_iter().map(|(_, encoded)| encoded).collect())
    }
}

fn parquet_schema(fields: &[Field]) -> Result<SchemaDescriptor> {
    let fields: Vec<_> = fields.iter().map(|field| field.as_declared().arrow()).collect();
    Ok(ArrowSchemaConverter::new().schema_root("table").convert(&Schema::new(fields))?)
}

fn encode_column(field: &Field, role: Role, arrays: &[ArrayRef]) -> Result<EncodedColumn> {
    // Parquet fixes encodings per file, and we choose them per chunk: so borrow the writers of a file that is never
    // written.
    let arrow_field = field.arrow();
    let schema = parquet_schema(std::slice::from_ref(field))?;
    let properties = Arc::new(choose_properties(&schema, role, arrays));
    let page_rows = properties.data_page_row_count_limit();
    let unwritten = SerializedFileWriter::new(io::sink(), schema.root_schema_ptr(), properties)?;
    let factory = ArrowRowGroupWriterFactory::new(&unwritten, Arc::new(Schema::new(vec![arrow_field.clone()])));
    let mut writers = factory.create_column_writers(0)?;

    let mut statistics = ColumnStatistics { field: field.id, ..Default::default() };
    let mut rows = 0;
    for array in arrays {
        check_interrupt()?;
        // A writer ends a page only between writes.
        let mut offset = 0;
        while offset < array.len() {
            let length = (array.len() - offset).min(page_rows - (rows + offset) % page_rows);
            for (writer, leaf) in writers.iter_mut().zip(compute_leaves(&arrow_field, &array.slice(offset, length))?) {
                writer.write(&leaf)?;
            }
            offset += length;
        }
        rows += array.len();
        statistics.nulls += array.null_count() as u64;
        statistics.nans += count_nans(array);
    }
    let chunks: Vec<_> = writers.into_iter().map(|writer| Ok(writer.close()?)).collect::<Result<_>>()?;
    statistics.ordinary = rows as u64 - statistics.nulls - statistics.nans;
    statistics.bytes = chunks.iter().map(|chunk| chunk.close().bytes_written).sum();
    if !role.is_nested {
        (statistics.lower, statistics.upper) = chunk_bounds(&chunks[0].close().metadata);
    }
    Ok(EncodedColumn { chunks, statistics })
}
