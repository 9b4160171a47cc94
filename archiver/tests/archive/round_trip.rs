use std::iter::once;
use std::sync::Arc;

use coldfront_archiver::*;
use fastrand::Rng;
use parquet::basic::Compression;
use parquet::file::metadata::{ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use roaring::RoaringTreemap;

use crate::fixtures::*;
use crate::model::*;

fn footer(lake: &Lake, written: &WrittenFile) -> ParquetMetaData {
    let reader = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
    reader.parse_and_finish(&lake.store.get(&written.file.path).unwrap()).unwrap()
}

#[test]
fn every_kind_comes_back_exactly() {
    let fields = every_kind();
    for seed in 0..12 {
        let (lake, mut rng) = (Lake::new(), Rng::with_seed(seed));
        let rows = random_rows(&mut rng, &fields, [1, 100, 9000][seed as usize % 3]);
        let memory_limit = [1 << 20, 256 << 20][seed as usize % 2];
        let written = lake.export_one_file(&ExportOptions { memory_limit, ..lake.options(&fields) }, &rows);
        assert_same(&lake.read(&written, &fields), &numbered(&rows), seed);

        let batch = &lake.batches(&written, &fields, &Arc::default()).unwrap()[0];
        for (column, field) in batch.columns.iter().zip(&fields) {
            assert_eq!(column.data_type(), field.arrow().data_type());
        }
        let statistics = &written.file.statistics;
        assert_eq!(&FileStatistics::from_bytes(&statistics.to_bytes()).unwrap(), statistics, "seed {seed}");
        assert_eq!(written.checksum, *blake3::hash(&lake.store.get(&written.file.path).unwrap()).as_bytes());
        lake.open(&written).verify(&written.checksum).unwrap();
    }
}

#[test]
fn every_kind_comes_back_from_a_row_group_large_enough_for_trials_of_compression() {
    let (lake, fields) = (Lake::new(), every_kind());
    let rows = random_rows(&mut Rng::with_seed(3), &fields, 33_000);
    let written = lake.export_one_file(&lake.options(&fields), &rows);
    assert_same(&lake.read(&written, &fields), &numbered(&rows), ());
    let footer = footer(&lake, &written);
    let is_uncompressed = |chunk: &ColumnChunkMetaData| chunk.compression() == Compression::UNCOMPRESSED;
    let chunks = footer.row_group(0).columns();
    assert!(chunks.iter().any(is_uncompressed) && !chunks.iter().all(is_uncompressed));
}

#[test]
fn any_fields_at_any_positions_are_read() {
    let (lake, fields, mut rng) = (Lake::new(), every_kind(), Rng::with_seed(1));
    let rows = random_rows(&mut rng, &fields, 20_000);
    let file = lake.open(&lake.export_one_file(&lake.options(&fields), &rows));
    for case in 0..60 {
        let wanted: Vec<FieldId> = (0..rng.usize(..5)).map(|_| fields[rng.usize(..fields.len())].id).collect();
        let mut cuts: Vec<u64> =
            (0..rng.usize(..8)).map(|_| rng.u64(..=20) * 1024 + rng.u64(..2)).map(|cut| cut.min(20_000)).collect();
        cuts.sort_unstable();
        let ranges: Vec<_> = cuts.chunks_exact(2).map(|pair| pair[0]..pair[1]).collect();
        let batches = file.read(&wanted, &ranges, None, &Arc::default()).unwrap();
        let found: Vec<_> = batches.flat_map(|batch| numbered_rows(&batch.unwrap())).collect();
        let project =
            |position: u64| wanted.iter().map(|id| rows[position as usize][*id as usize - 1].clone()).collect();
        let expected: Vec<_> =
            ranges.iter().cloned().flatten().map(|position| (FIRST_ROW_ID + position, project(position))).collect();
        assert_same(&found, &expected, case);
    }
}

#[test]
fn values_larger_than_the_memory_limit_are_stored() {
    let (lake, fields) = (Lake::new(), key_and_text());
    let mut rows = rows_with_keys((0..3000).rev());
    for index in [0, 1500, 1501, 2999] {
        rows[index][1] = Value::text(index.to_string().repeat(3 << 20));
    }
    let options =
        ExportOptions { sort_by: vec![1], bloom_filters: vec![2], memory_limit: 1 << 20, ..lake.options(&fields) };
    let exported = lake.export(&options, &rows);
    let mut found: Vec<Row> =
        exported.files.iter().flat_map(|file| lake.read(file, &fields)).map(|(_, row)| row).collect();
    found.sort_by(|left, right| right[0].order(&left[0]));
    assert!(found == rows);
    assert!(exported.files.iter().all(|file| file.file.statistics.to_bytes().len() < 300));
}

#[test]
fn files_stay_near_their_target_size_with_consecutive_row_ids() {
    let (lake, fields) = (Lake::new(), key_and_text());
    let rows = rows_with_keys(0..60_000);
    let files = lake.export(&ExportOptions { target_file_bytes: 300_000, ..lake.options(&fields) }, &rows).files;
    assert!(files.len() > 3 && files.iter().all(|written| written.file.bytes < 320_000));
    assert!(files.windows(2).all(|pair| pair[0].file.last_row_id + 1 == pair[1].file.first_row_id));
    assert_same(&files.iter().flat_map(|file| lake.read(file, &fields)).collect::<Vec<_>>(), &numbered(&rows), ());
}

#[test]
fn no_rows_give_no_files_and_no_columns_still_give_rows() {
    let lake = Lake::new();
    let exported = lake.export(&ExportOptions { sort_by: vec![1], ..lake.options(&key_and_text()) }, &[]);
    assert!(exported.files.is_empty() && lake.paths().is_empty() && exported.placement.row_id(0).is_err());

    let mut export = Export::start(&lake.store, lake.options(&[])).unwrap();
    export.push(once(Ok((vec![], 3)))).unwrap();
    assert_eq!(lake.read(&export.finish().unwrap().files[0], &[]), numbered(&[vec![], vec![], vec![]]));
}

#[test]
fn a_batch_of_the_wrong_type_is_refused() {
    let lake = Lake::new();
    let mut export = Export::start(&lake.store, lake.options(&key_and_text())).unwrap();
    let mut columns = to_arrays(&key_and_text(), &rows_with_keys(0..3));
    columns.reverse();
    assert!(matches!(export.push(once(Ok((columns, 3)))).and_then(|()| export.finish()), Err(Error::Internal(_))));
}

#[test]
fn the_row_id_column_avoids_the_names_of_others() {
    let lake = Lake::new();
    let fields = [Field::new(1, "_ColdFront_row_id", Kind::Long), Field::new(2, "_coldfront_row_id_", Kind::String)];
    let written = lake.export_one_file(&lake.options(&fields), &rows_with_keys(0..3));
    let column = footer(&lake, &written).file_metadata().schema_descr().column(2);
    assert_eq!((column.name(), column.self_type().get_basic_info().id()), ("_coldfront_row_id__", ROW_ID_FIELD));
}

#[test]
fn pages_are_aligned_and_encodings_suit_the_values() {
    use parquet::basic::Encoding::{DELTA_BINARY_PACKED, PLAIN, RLE_DICTIONARY};
    let lake = Lake::new();
    let fields = [key_and_text(), vec![Field::new(3, "label", Kind::String)]].concat();
    let mut rows = rows_with_keys(0..20_000);
    (0..).zip(&mut rows).for_each(|(ordinal, row)| row.push(Value::text(["red", "green"][ordinal % 2])));
    let footer = footer(&lake, &lake.export_one_file(&lake.options(&fields), &rows));
    // So many rows of the text would make too large a page.
    let expected = [(DELTA_BINARY_PACKED, PAGE_ROWS), (PLAIN, PAGE_ROWS / 4), (RLE_DICTIONARY, PAGE_ROWS)];
    for (index, (encoding, page_rows)) in expected.into_iter().enumerate() {
        assert!(footer.row_group(0).column(index).page_encoding_stats_mask().unwrap().is_only(encoding), "{index}");
        let pages = footer.offset_index().unwrap()[0][index].page_locations();
        let starts: Vec<u64> = pages.iter().map(|page| page.first_row_index as u64).collect();
        assert_eq!(starts, (0..20_000).step_by(page_rows as usize).collect::<Vec<_>>());
    }
}

#[test]
fn a_rewrite_keeps_the_ids_of_the_rows_that_remain() {
    let (lake, fields, mut rng) = (Lake::new(), every_kind(), Rng::with_seed(2));
    let rows = random_rows(&mut rng, &fields, 15_000);
    let original = lake.export_one_file(&lake.options(&fields), &rows);
    let deleted: RoaringTreemap = (0..4000).map(|_| rng.u64(..17_000)).chain(5000..10_000).chain([1 << 40]).collect();
    let batches =
        || lake.batches(&original, &fields, &Arc::default()).unwrap().into_iter().map(|batch| batch.without(&deleted));
    let [rewritten] = rewrite(&lake.store, lake.options(&fields), batches()).unwrap().try_into().unwrap();

    let expected: Vec<_> = numbered(&rows).into_iter().filter(|(id, _)| !deleted.contains(*id)).collect();
    assert_same(&lake.read(&rewritten, &fields), &expected, ());
    assert_eq!((rewritten.file.first_row_id, rewritten.file.last_row_id), (expected[0].0, expected.last().unwrap().0));
    let file = lake.open(&rewritten);
    for (position, (id, _)) in (0..).zip(&expected).step_by(97) {
        let positions = file.positions_of(*id..id + 1, &ReadCounters::default()).unwrap();
        assert!(positions.contains(&position) && positions.end - positions.start <= PAGE_ROWS);
    }
    assert_eq!(lake.open(&original).positions_of(0..FIRST_ROW_ID + 5, &ReadCounters::default()).unwrap(), 0..5);

    let before = lake.paths();
    assert!(rewrite(&lake.store, lake.options(&fields), batches().chain(batches())).is_err());
    assert!(eventually(|| lake.paths() == before));
}
