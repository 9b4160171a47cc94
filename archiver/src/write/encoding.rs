//! Chooses how to store a column chunk, from a sample of its values. No choice changes what is read back.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use arrow_array::{Array, ArrayRef};
use parquet::basic::{Compression, Encoding, Type as PhysicalType, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::SchemaDescriptor;

use super::chunks;
use crate::arrays::{Values, leaves};
use crate::data_file::PAGE_ROWS;
use crate::error::Result;
use crate::schema::Field;
use crate::statistics::BOUND_BYTES;

const SAMPLE_SIZE: usize = 1024;

/// Reading one row decompresses a page and the dictionary of each column.
const PAGE_BYTES: u64 = 64 << 10;
const DICTIONARY_BYTES: u64 = 256 << 10;

/// A search for the nearest vectors reads dozens of scattered ones.
const VECTOR_PAGE_BYTES: u64 = 32 << 10;

/// Keeping a minimum and a maximum copies values, which is too dear for ones this long.
const LONGEST_WITH_STATISTICS: u64 = 1 << 20;

/// Compression is tried on at most so many rows, and only for a chunk that dwarfs them.
const TRIAL_ROWS: usize = 2048;
const FEWEST_ROWS_FOR_TRIAL: u64 = 32 * 1024;

/// Every read has to undo compression, so it must save this share of a chunk, and a bit for every other row.
const LEAST_SAVING: f64 = 0.15;

const BLOOM_FALSE_POSITIVES: f64 = 0.01;

#[derive(Clone, Copy)]
pub(super) struct Role {
    pub is_nested: bool,
    /// Every search reads all of a sketch, and would spend most of its time decompressing it.
    pub is_sketch: bool,
    /// As a sort key does, however long its values.
    pub needs_bounds: bool,
    pub wants_bloom_filter: bool,
}

/// The properties for the Parquet columns of one field, whose values in this row group are `arrays`.
pub(super) fn choose_properties(
    field: &Field,
    schema: &SchemaDescriptor,
    role: Role,
    arrays: &[ArrayRef],
) -> Result<WriterProperties> {
    let rows: u64 = arrays.iter().map(|array| array.len() as u64).sum();
    let uncompressed = choose_encodings(schema, role, arrays, rows);
    let zstd = uncompressed.clone().into_builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    let has_plain = |types: &[PhysicalType]| {
        let columns = schema.columns().iter();
        columns.filter(|it| !uncompressed.dictionary_enabled(it.path())).any(|it| types.contains(&it.physical_type()))
    };
    let page_rows = uncompressed.data_page_row_count_limit();
    if role.is_sketch {
        return Ok(uncompressed);
    } else if has_plain(&[PhysicalType::BYTE_ARRAY]) || rows * PAGE_ROWS < FEWEST_ROWS_FOR_TRIAL * page_rows as u64 {
        return Ok(zstd.build());
    }
    let has_only_floats = schema.num_columns() == 1 && has_plain(&[PhysicalType::FLOAT, PhysicalType::DOUBLE]);
    let split = has_only_floats.then(|| zstd.clone().set_encoding(Encoding::BYTE_STREAM_SPLIT).build());

    // The batch in the middle stands for the rest, unless it is a scrap or mostly nulls.
    let (before, after) = arrays.split_at(arrays.len() / 2);
    let length = page_rows.min(TRIAL_ROWS);
    let fullest = before.iter().chain(after.iter().rev()).max_by_key(|it| (it.len() - it.null_count()).min(length));
    let sample = fullest.map(|array| array.slice(0, array.len().min(length))).expect("a row group has rows");
    let estimate = |properties: &WriterProperties| estimate_bytes(field, schema, properties, &sample, rows);
    let bytes = estimate(&uncompressed)?;
    let mut best = (bytes - (bytes * LEAST_SAVING).max(rows as f64 / 16.0), uncompressed);
    for candidate in [zstd.build()].into_iter().chain(split) {
        let bytes = estimate(&candidate)?;
        if bytes < best.0 {
            best = (bytes, candidate);
        }
    }
    Ok(best.1)
}

/// The size of the chunks of so many rows like the sample's.
fn estimate_bytes(
    field: &Field,
    schema: &SchemaDescriptor,
    properties: &WriterProperties,
    sample: &ArrayRef,
    rows: u64,
) -> Result<f64> {
    let mut trial = properties.clone().into_builder();
    for column in schema.columns() {
        trial = trial.set_column_bloom_filter_enabled(column.path().clone(), false);
        trial = trial.set_column_statistics_enabled(column.path().clone(), EnabledStatistics::None);
    }
    let chunks = chunks::write(field, schema, trial.build(), std::slice::from_ref(sample))?;
    let sizes = chunks.iter().map(|chunk| &chunk.description().metadata).map(|chunk| {
        let dictionary = chunk.dictionary_page_offset().map_or(0, |start| chunk.data_page_offset() - start);
        dictionary as f64 + (chunk.compressed_size() - dictionary) as f64 * rows as f64 / sample.len() as f64
    });
    Ok(sizes.sum())
}

/// Everything but compression.
fn choose_encodings(schema: &SchemaDescriptor, role: Role, arrays: &[ArrayRef], rows: u64) -> WriterProperties {
    let leaves: Vec<Vec<ArrayRef>> = arrays.iter().map(leaves).collect();
    let mut properties = WriterProperties::builder()
        .set_statistics_truncate_length(Some(BOUND_BYTES))
        .set_column_index_truncate_length(Some(BOUND_BYTES))
        .set_data_page_size_limit(4 * PAGE_BYTES as usize)
        .set_dictionary_page_size_limit(4 * DICTIONARY_BYTES as usize);
    let mut page_rows = PAGE_ROWS;
    let mut longest = 1;

    for (index, column) in schema.columns().iter().enumerate() {
        let arrays: Vec<&ArrayRef> = leaves.iter().map(|leaves| &leaves[index]).collect();
        let profile = Profile::of(&arrays);
        let path = || column.path().clone();
        let physical = column.physical_type();

        let integer_bits = match physical {
            PhysicalType::INT32 => 32,
            PhysicalType::INT64 => 64,
            _ => 0,
        };
        let wants_delta = integer_bits > 0 && (profile.ascends || profile.spread_bits <= integer_bits / 4 * 3);
        if wants_delta {
            properties = properties.set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED);
        }
        let wants_dictionary = profile.distinct <= profile.values / 8
            && profile.distinct * profile.average_bytes() <= DICTIONARY_BYTES
            && profile.longest <= DICTIONARY_BYTES;
        properties = properties.set_column_dictionary_enabled(path(), wants_dictionary);
        if !wants_dictionary {
            let page_bytes =
                if role.is_nested && physical == PhysicalType::FLOAT { VECTOR_PAGE_BYTES } else { PAGE_BYTES };
            while page_rows > 1 && profile.bytes * page_rows > page_bytes * rows {
                page_rows /= 2;
            }
        }
        longest = longest.max(profile.longest);

        // Bounds of documents and prose rule nothing out.
        let is_key = role.needs_bounds || role.wants_bloom_filter;
        let bounds_help = is_key || profile.average_bytes() <= BOUND_BYTES as u64;
        if role.is_nested || role.is_sketch || !bounds_help || profile.longest > LONGEST_WITH_STATISTICS {
            properties = properties.set_column_statistics_enabled(path(), EnabledStatistics::None);
        }

        let is_hashable = !matches!(physical, PhysicalType::BOOLEAN | PhysicalType::FLOAT | PhysicalType::DOUBLE);
        if role.wants_bloom_filter && !role.is_nested && is_hashable && !is_consecutive(&arrays) {
            properties = properties
                .set_column_bloom_filter_fpp(path(), BLOOM_FALSE_POSITIVES)
                .set_column_bloom_filter_ndv(path(), profile.values.max(1));
        }
    }
    // The writer checks a page's size after this many values.
    let values_per_check = (256 * PAGE_BYTES / longest).clamp(1, PAGE_ROWS);
    properties.set_data_page_row_count_limit(page_rows as usize).set_write_batch_size(values_per_check as usize).build()
}

/// For integers that count up by one, the bounds say all that a Bloom filter could.
fn is_consecutive(arrays: &[&ArrayRef]) -> bool {
    let mut previous = None;
    let mut follows =
        |value: i64| previous.replace(value).is_none_or(|previous| previous.checked_add(1) == Some(value));
    arrays.iter().all(|array| match Values::of(array) {
        Values::I32(values) => values.iter().all(|&value| follows(value.into())),
        Values::I64(values) => values.iter().all(|&value| follows(value)),
        _ => false,
    })
}

#[derive(Default)]
struct Profile {
    /// Exact, and without nulls.
    values: u64,
    bytes: u64,
    longest: u64,
    /// Estimated.
    distinct: u64,
    /// For integers: whether the sample ascends, and how many bits lie between its extremes.
    ascends: bool,
    spread_bits: u32,
}

impl Profile {
    fn of(arrays: &[&ArrayRef]) -> Self {
        let slots: usize = arrays.iter().map(|array| array.len()).sum();
        let stride = slots.div_ceil(SAMPLE_SIZE).max(1);
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let mut profile = Self::default();
        let (mut sample, mut passed) = (Vec::<i64>::new(), 0);
        for array in arrays {
            let values = Values::of(array);
            let count = (array.len() - array.null_count()) as u64;
            profile.values += count;
            if let Values::Variable(values) = &values {
                let add = |(bytes, longest): (u64, u64), length| (bytes + length, longest.max(length));
                (profile.bytes, profile.longest) =
                    values.lengths().map(u64::from).fold((profile.bytes, profile.longest), add);
            } else {
                profile.bytes += count * array.data_type().primitive_width().unwrap_or(16) as u64;
            }
            // The jitter keeps the stride from resonating with values that repeat in a cycle.
            let first = (stride - passed % stride) % stride;
            let rows = (first..array.len()).step_by(stride).map(|row| row + scramble(passed + row) % stride);
            let rows: Vec<usize> = rows.filter(|&row| row < array.len() && array.is_valid(row)).collect();
            passed += array.len();
            sample.extend(rows.into_iter().map(|row| match &values {
                Values::I32(values) => values[row].into(),
                Values::I64(values) => values[row],
                Values::F32(values) => values[row].to_bits().into(),
                Values::F64(values) => values[row].to_bits() as i64,
                Values::Variable(values) => {
                    hasher.hash_one(&values.value(row)[..values.value(row).len().min(4096)]) as i64
                }
                // The writer has no dictionary for the other types.
                _ => (passed + row) as i64,
            }));
        }
        profile.ascends = sample.is_sorted();
        sample.sort_unstable();
        if let (Some(lowest), Some(highest)) = (sample.first(), sample.last()) {
            profile.spread_bits = u64::BITS - highest.abs_diff(*lowest).leading_zeros();
        }
        profile.distinct = estimate_distinct(&sample).min(profile.values);
        profile
    }

    fn average_bytes(&self) -> u64 {
        self.bytes / self.values.max(1)
    }
}

fn scramble(number: usize) -> usize {
    ((number as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize
}

/// Chao's estimator: the values seen once and twice tell how many were not seen.
fn estimate_distinct(sorted_sample: &[i64]) -> u64 {
    let counts = || sorted_sample.chunk_by(|left, right| left == right).map(<[i64]>::len);
    let seen = |times| counts().filter(|&count| count == times).count() as u64;
    counts().count() as u64 + seen(1) * seen(1).saturating_sub(1) / (2 * (seen(2) + 1))
}
