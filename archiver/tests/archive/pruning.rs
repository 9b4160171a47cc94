use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use coldfront_archiver::Comparison::{Eq, Ge, Gt, Le, Lt};
use coldfront_archiver::*;
use fastrand::Rng;

use crate::fixtures::*;
use crate::model::*;

fn random_filter(rng: &mut Rng, fields: &[Field], rows: &[Row], depth: u32) -> Filter {
    let field = &fields[rng.usize(..fields.len())];
    let value = |rng: &mut Rng| {
        let present = rows[rng.usize(..rows.len())][field.id as usize - 1].scalar().filter(|_| rng.usize(..4) > 0);
        match present.cloned().unwrap_or_else(|| random_value(rng, &field.kind, 0.5).scalar().unwrap().clone()) {
            Scalar::Int(value) if rng.usize(..10) == 0 => {
                Scalar::Int(value + [1 << 32, -1 << 64, 1 << 120][rng.usize(..3)])
            }
            value => value,
        }
    };
    let parts = |rng: &mut Rng| (0..rng.usize(..4)).map(|_| random_filter(rng, fields, rows, depth + 1)).collect();
    match rng.usize(..12) {
        0 | 1 if depth < 2 => Filter::All(parts(rng)),
        2 if depth < 2 => Filter::Any(parts(rng)),
        3 => Filter::IsNotNull(field.id),
        choice if choice == 4 || field.kind.is_nested() => Filter::IsNull(field.id),
        5 => Filter::In(field.id, (0..rng.usize(..4)).map(|_| value(rng)).collect()),
        _ => Filter::Compare(field.id, [Lt, Le, Eq, Eq, Ge, Gt][rng.usize(..6)], value(rng)),
    }
}

/// Reads as a scan does: the selected ranges, a row group at a time.
fn scan(
    file: &Arc<ParquetFile>,
    fields: &[FieldId],
    filter: &Filter,
    counters: &Arc<ReadCounters>,
) -> Vec<(RowId, Row)> {
    let selected = file.select(filter, counters).unwrap();
    let mut found = Vec::new();
    for row_group in file.row_groups(counters).unwrap() {
        let ranges: Vec<Range<u64>> =
            selected.iter().filter(|range| row_group.contains(&range.start)).cloned().collect();
        let batches = file.read(fields, &ranges, Some(filter), counters).unwrap();
        found.extend(batches.flat_map(|batch| numbered_rows(&batch.unwrap())));
    }
    found
}

#[test]
fn a_filtered_scan_returns_exactly_the_matches() {
    let fields = every_kind();
    for seed in 0..9 {
        let (lake, mut rng) = (Lake::new(), Rng::with_seed(seed));
        let (count, memory_limit) = [(40, 0), (3000, 0), (18_000, 40 << 20)][seed as usize % 3];
        let rows = random_rows(&mut rng, &fields, count);
        let bloom_filters = fields.iter().map(|field| field.id).filter(|_| rng.bool()).collect();
        let written =
            lake.export_one_file(&ExportOptions { bloom_filters, memory_limit, ..lake.options(&fields) }, &rows);
        let file = lake.open(&written);
        for _ in 0..150 {
            let filter = random_filter(&mut rng, &fields, &rows, 0);
            let shown = rng.usize(..fields.len());
            let matching = (FIRST_ROW_ID..).zip(&rows).filter(|(_, row)| matches(&filter, row));
            let expected: Vec<_> = matching.map(|(id, row)| (id, vec![row[shown].clone()])).collect();
            assert!(expected.is_empty() || written.file.statistics.may_match(&filter), "seed {seed}: {filter:?}");
            assert_same(&scan(&file, &[fields[shown].id], &filter, &Arc::default()), &expected, (seed, &filter));
        }
    }
}

#[test]
fn a_key_is_found_in_one_page() {
    let (lake, fields) = (Lake::new(), key_and_text());
    let rows = rows_with_keys((0..150_000).map(|key| 2 * key));
    let written = lake.export_one_file(&ExportOptions { bloom_filters: vec![1], ..lake.options(&fields) }, &rows);
    let (file, counters) = (lake.open(&written), Arc::<ReadCounters>::default());
    let key = |key| Filter::Compare(1, Eq, Scalar::Int(key));

    let unloaded = file.memory_bytes();
    assert_eq!(scan(&file, &[1, 2], &key(20_000), &counters), [(FIRST_ROW_ID + 10_000, rows[10_000].clone())]);
    assert!(counters.bytes_read.load(Relaxed) < written.file.bytes / 4);
    assert_eq!((counters.row_groups_read.load(Relaxed), counters.row_groups_skipped.load(Relaxed)), (1, 1));
    assert!(file.memory_bytes() > unloaded + 100_000);
    assert_eq!(file.select(&key(20_000), &counters).unwrap(), std::slice::from_ref(&(2 * PAGE_ROWS..3 * PAGE_ROWS)));

    let absent = (0..1000).filter(|odd| file.select(&key(200 * odd + 1), &counters).unwrap().is_empty());
    assert!(absent.count() > 970, "the Bloom filter rules out absent keys");
    assert!(
        !written.file.statistics.may_match(&key(300_000)) && !written.file.statistics.may_match(&Filter::IsNull(2))
    );
}

#[test]
fn a_scan_of_one_column_fetches_little_else() {
    let (lake, mut rng) = (Lake::new(), Rng::with_seed(1));
    let fields: Vec<_> = (1..=4).map(|id| Field::new(id, format!("column{id}"), Kind::Long)).collect();
    let mut row = || [1, 2, 12, 60].map(|bits| Value::Scalar(Scalar::Int(rng.i128(0..1 << bits)))).to_vec();
    let rows: Vec<Row> = (0..140_000).map(|_| row()).collect();
    let written = lake.export_one_file(&ExportOptions { bloom_filters: vec![4], ..lake.options(&fields) }, &rows);
    for field in &fields {
        let (counters, every_row) = (Arc::default(), Filter::Compare(field.id, Ge, Scalar::Int(0)));
        assert_eq!(scan(&lake.open(&written), &[field.id], &every_row, &counters).len(), rows.len());
        let (read, needed) =
            (counters.bytes_read.load(Relaxed), written.file.statistics.column(field.id).unwrap().bytes);
        assert!(read < needed + 2000, "{read} bytes were read for the {needed} of {}", field.name);
    }
}

#[test]
fn what_cannot_be_judged_may_match() {
    let (lake, fields) = (Lake::new(), key_and_text());
    let written = lake.export_one_file(
        &ExportOptions { bloom_filters: vec![1, 2], ..lake.options(&fields) },
        &rows_with_keys([1, 3]),
    );
    let wrong_kind = [Filter::Compare(1, Eq, Scalar::Float(9.0)), Filter::In(2, vec![Scalar::Int(9)])];
    for filter in wrong_kind.into_iter().chain([Filter::IsNull(77), Filter::Compare(77, Lt, Scalar::Int(0))]) {
        assert!(written.file.statistics.may_match(&filter));
        assert_eq!(scan(&lake.open(&written), &[], &filter, &Arc::default()).len(), 2, "{filter:?}");
    }
}

#[test]
fn nan_is_above_every_bound_but_is_no_bound() {
    let (lake, fields) = (Lake::new(), [Field::new(1, "x", Kind::Double)]);
    let rows = [0.0, f64::NAN, 2.0].map(|value| vec![Value::Scalar(Scalar::Float(value))]);
    let statistics = lake.export_one_file(&lake.options(&fields), &rows).file.statistics;
    let column = statistics.column(1).unwrap();
    assert_eq!((column.nans, &column.upper), (1, &Some(Scalar::Float(2.0))));
    assert!(statistics.may_match(&Filter::Compare(1, Gt, Scalar::Float(f64::INFINITY))));
    assert!(!statistics.may_match(&Filter::Compare(1, Eq, Scalar::Float(3.0))));
    assert!(!statistics.may_match(&Filter::Compare(1, Lt, Scalar::Float(-0.0))));
}
