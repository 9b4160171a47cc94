use std::collections::HashMap;

use coldfront_archiver::*;
use fastrand::Rng;

use crate::fixtures::*;
use crate::model::*;

/// Exports with little memory, and checks that each file is sorted and each row is where its placement says.
#[track_caller]
fn export_and_check(lake: &Lake, options: &ExportOptions, rows: &[Row]) -> Vec<u64> {
    let exported = lake.export(options, rows);
    let mut by_id = HashMap::new();
    for file in &exported.files {
        let found = lake.read(file, &options.fields);
        let order = |left: &Row, right: &Row| {
            let columns = options.sort_by.iter().map(|id| *id as usize - 1);
            columns.map(|column| left[column].order(&right[column])).find(|order| order.is_ne())
        };
        assert!(found.is_sorted_by(|(_, left), (_, right)| order(left, right).is_none_or(|order| order.is_lt())));
        assert_eq!(file.file.first_row_id, FIRST_ROW_ID + by_id.len() as u64);
        by_id.extend(found);
    }
    for (ordinal, row) in (0..).zip(rows) {
        assert_eq!(by_id.remove(&exported.placement.row_id(ordinal).unwrap()).as_ref(), Some(row), "row {ordinal}");
    }
    assert!(by_id.is_empty());
    exported.files.iter().map(|written| written.file.rows).collect()
}

fn small_memory(lake: &Lake) -> ExportOptions {
    ExportOptions { sort_by: vec![1], memory_limit: 2 << 20, ..lake.options(&key_and_text()) }
}

/// Any use of a temporary file fails.
fn without_spilling(lake: &Lake, memory_limit: usize) -> ExportOptions {
    ExportOptions { spill_directory: lake.directory.path().join("absent"), memory_limit, ..small_memory(lake) }
}

#[test]
fn rows_in_order_stream_into_one_file() {
    let lake = Lake::new();
    let rows = rows_with_keys((0..50_000).map(|key| key / 7));
    assert_eq!(export_and_check(&lake, &without_spilling(&lake, 1 << 20), &rows), [50_000]);
}

#[test]
fn rows_nearly_in_order_stream_into_one_file() {
    let (lake, mut rng) = (Lake::new(), Rng::with_seed(1));
    let rows = rows_with_keys((0..30_000).map(|key| key + rng.i64(..300).rem_euclid(300)));
    assert_eq!(export_and_check(&lake, &without_spilling(&lake, 4 << 20), &rows), [30_000]);
}

#[test]
fn stragglers_end_in_a_second_small_file() {
    let (lake, mut rng) = (Lake::new(), Rng::with_seed(2));
    let rows = rows_with_keys((0..60_000).map(|key| if rng.usize(..20) == 0 { rng.i64(0..60_000) } else { key }));
    let sizes = export_and_check(&lake, &small_memory(&lake), &rows);
    assert!(sizes.len() == 2 && sizes[1] < 3500, "{sizes:?}");
}

#[test]
fn rows_in_no_order_are_merged_into_one_file() {
    let (lake, mut rng) = (Lake::new(), Rng::with_seed(3));
    let random: Vec<i64> = (0..80_000).map(|_| rng.i64(0..20_000)).collect();
    for keys in [random, (0..40_000).rev().collect()] {
        let rows = rows_with_keys(keys);
        let options = ExportOptions { memory_limit: 0, ..small_memory(&lake) };
        assert_eq!(export_and_check(&lake, &options, &rows), [rows.len() as u64]);
    }
}

#[test]
fn a_small_input_gives_one_file_in_any_order() {
    let (lake, mut rng) = (Lake::new(), Rng::with_seed(4));
    let rows = rows_with_keys((0..20_000).chain((0..100).map(|_| rng.i64(0..100))));
    assert_eq!(export_and_check(&lake, &without_spilling(&lake, 64 << 20), &rows), [20_100]);
}

#[test]
fn any_keys_sort_rows_of_every_kind() {
    let fields = every_kind();
    // Floats are left out as keys, since their two zeros are equal here and ordered in the file.
    let keys: Vec<_> = fields.iter().filter(|field| !field.kind.is_nested() && ![4, 5].contains(&field.id)).collect();
    for seed in 0..10 {
        let (lake, mut rng) = (Lake::new(), Rng::with_seed(seed));
        let rows = random_rows(&mut rng, &fields, 4000);
        let sort_by = (0..rng.usize(1..4)).map(|_| keys[rng.usize(..keys.len())].id).collect();
        let options = ExportOptions { sort_by, memory_limit: rng.usize(..4 << 20), ..lake.options(&fields) };
        assert!(export_and_check(&lake, &options, &rows).len() <= 2, "seed {seed}");
    }
}

#[test]
fn a_failed_spill_fails_the_export_and_leaves_nothing() {
    let lake = Lake::new();
    let options = ExportOptions { target_file_bytes: 50_000, ..without_spilling(&lake, 1 << 20) };
    let outcome = lake.start_export(&options, &rows_with_keys((0..10_000).chain(0..10_000))).and_then(Export::finish);
    assert!(matches!(outcome, Err(Error::Io(_))), "{outcome:?}");
    assert!(eventually(|| lake.paths().is_empty()));
}
