//! Encodes the columns of a row group, several at a time.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Schema;
use parquet::arrow::ArrowSchemaConverter;
use parquet::file::metadata::KeyValue;
use parquet::schema::types::{SchemaDescriptor, TypePtr};

use super::ExportOptions;
use super::chunks::{self, Chunk};
use super::encoding::{Role, choose_properties};
use super::members::MemberColumns;
use super::rows::Held;
use crate::arrays::count_nans;
use crate::data_file::{FIELDS_KEY, FORMAT_KEY, FORMAT_VERSION};
use crate::error::Result;
use crate::members::MEMBERS_KEY;
use crate::schema::{Field, Kind, ROW_ID_FIELD, SKETCH_FIELDS};
use crate::statistics::{ColumnStatistics, chunk_bounds};
use crate::threads::in_parallel;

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
    pub chunks: Vec<Chunk>,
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
            needs_bounds: options.sort_by.contains(&field.id) || field.id > ROW_ID_FIELD,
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
    let schema = parquet_schema(std::slice::from_ref(field))?;
    let chunks = chunks::write(field, &schema, choose_properties(field, &schema, role, arrays)?, arrays)?;
    let mut statistics = ColumnStatistics { field: field.id, ..Default::default() };
    statistics.nulls = arrays.iter().map(|array| array.null_count() as u64).sum();
    statistics.nans = arrays.iter().map(|array| count_nans(array)).sum();
    statistics.ordinary = chunks[0].description().rows_written - statistics.nulls - statistics.nans;
    statistics.bytes = chunks.iter().map(|chunk| chunk.description().bytes_written).sum();
    if !role.is_nested {
        (statistics.lower, statistics.upper) = chunk_bounds(&chunks[0].description().metadata);
    }
    Ok(EncodedColumn { chunks, statistics })
}
