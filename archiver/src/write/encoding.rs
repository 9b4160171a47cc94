//! Chooses how to store a column chunk, from a sample of its values. No choice changes what is read back.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use arrow_array::{Array, ArrayRef};
use parquet::basic::{Compression, Encoding, Type as PhysicalType, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::SchemaDescriptor;

use crate::arrays::{Values, leaves};
use crate::data_file::PAGE_ROWS;
use crate::statistics::BOUND_BYTES;

const SAMPLE_SIZE: usize = 1024;

/// Reading one row decompresses a page and the dictionary of each column.
const PAGE_BYTES: u64 = 256 << 10;
const DICTIONARY_BYTES: u64 = 256 << 10;

/// A search for the nearest vectors reads dozens of scattered ones.
const VECTOR_PAGE_BYTES: u64 = 32 << 10;

/// Keeping a minimum and a maximum copies values, which is too dear for ones this long.
const LONGEST_WITH_STATISTICS: u64 = 1 << 20;

const BLOOM_FALSE_POSITIVES: f64 = 0.01;

#[derive(Clone, Copy)]
pub(super) struct Role {
    pub is_nested: bool,
    /// Every search reads all of a sketch, and would spend most of its time decompressing it.
    pub is_sketch: bool,
    pub is_sort_key: bool,
    pub wants_bloom_filter: bool,
}

/// The properties for the Parquet columns of one field, whose values in this row group are `arrays`.
pub(super) fn choose_properties(schema: &SchemaDescriptor, role: Role, arrays: &[ArrayRef]) -> WriterProperties {
    let rows: u64 = arrays.iter().map(|array| array.len() as u64).sum();
    let leaves: Vec<Vec<ArrayRef>> = arrays.iter().map(leaves).collect();
    let mut properties = WriterProperties::builder()
        .set_compression(if role.is_sketch {
            Compression::UNCOMPRESSED
        } else {
            Compression::ZSTD(ZstdLevel::default())
        })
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
        let is_key = role.is_sort_key || role.wants_bloom_filter;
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
    let values_per_check = (64 * PAGE_BYTES / longest).clamp(1, PAGE_ROWS);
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
        let mut sample: Vec<i64> = Vec::new();
        for array in arrays {
            let values = Values::of(array);
            let count = (array.len() - array.null_count()) as u64;
            profile.values += count;
            if let Values::Variable(values) = &values {
                profile.bytes += values.lengths().map(u64::from).sum::<u64>();
                profile.longest = profile.longest.max(values.lengths().max().unwrap_or(0).into());
            } else {
                profile.bytes += count * array.data_type().primitive_width().unwrap_or(16) as u64;
            }
            // The jitter keeps the stride from resonating with values that repeat in a cycle.
            let rows =
                (0..array.len()).step_by(stride).map(|row| row + hasher.hash_one(row + sample.len()) as usize % stride);
            let rows: Vec<usize> = rows.filter(|&row| row < array.len() && array.is_valid(row)).collect();
            sample.extend(rows.into_iter().map(|row| match &values {
                Values::I32(values) => values[row].into(),
                Values::I64(values) => values[row],
                Values::F32(values) => values[row].to_bits().into(),
                Values::F64(values) => values[row].to_bits() as i64,
                Values::Variable(values) => {
                    hasher.hash_one(&values.value(row)[..values.value(row).len().min(4096)]) as i64
                }
                // The writer has no dictionary for the other types.
                _ => hasher.hash_one((row, profile.values)) as i64,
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

/// Chao's estimator: the values seen once and twice tell how many were not seen.
fn estimate_distinct(sorted_sample: &[i64]) -> u64 {
    let counts = || sorted_sample.chunk_by(|left, right| left == right).map(<[i64]>::len);
    let seen = |times| counts().filter(|&count| count == times).count() as u64;
    counts().count() as u64 + seen(1) * seen(1).saturating_sub(1) / (2 * (seen(2) + 1))
}
