//! How statements get their rows, fail, stop and keep to their limits.

use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch};
use arrow_schema::DataType::Int64;
use coldfront_rewriter::engine::{Error, Source, Unit};
use coldfront_rewriter::tree::Query;
use coldfront_rewriter::tree::Type::Int8;

use crate::fixtures::*;

fn numbers(range: std::ops::Range<i64>) -> RecordBatch {
    batch([Arc::new(Int64Array::from_iter_values(range))])
}

fn count() -> Query {
    aggregated(applied("count", [], Int8), Vec::new(), scan([Int8]))
}

/// Counts the different values, which takes memory for each.
fn count_groups() -> Query {
    aggregated(
        applied("count", [], Int8),
        Vec::new(),
        aggregated(applied("count", [], Int8), vec![column(0, Int8)], scan([Int8])).from,
    )
}

fn millions(count: i64) -> Source {
    let unit = |million: i64| {
        Box::new((million * 100..(million + 1) * 100).map(|part| Ok(numbers(part * 10_000..(part + 1) * 10_000))))
            as Unit
    };
    source_of(&numbers(0..1), Some((0..count).map(unit).collect()))
}

#[test]
fn a_fed_source_is_read_to_its_last_batch() {
    let mut batches = 0..300;
    let run = Session::new().start(&count(), Vec::new(), source_of(&numbers(0..1), None), &[Int64]);
    let rows = collect(run, |run, source| run.feed(source, numbers(0..batches.next().unwrap()), batches.is_empty()));
    assert_eq!(rows.unwrap(), [(0..300).sum::<i64>().to_string()]);
}

#[test]
fn the_error_of_a_unit_comes_back_as_it_was() {
    let failing: Unit = Box::new([Ok(numbers(0..5)), Err(std::fmt::Error.into())].into_iter());
    let outcome = Session::new().rows(&count(), Vec::new(), source_of(&numbers(0..1), Some(vec![failing])), &[Int64]);
    assert!(matches!(outcome, Err(Error::Read(error)) if error.is::<std::fmt::Error>()));
}

#[test]
fn a_batch_of_another_type_is_not_read() {
    let narrow = batch([Arc::new(arrow_array::Int32Array::from(vec![1]))]);
    let source = Source { schema: numbers(0..1).schema(), ..source(narrow) };
    assert!(matches!(Session::new().rows(&count(), Vec::new(), source, &[Int64]), Err(Error::Engine(_))));
}

#[test]
fn dropping_a_run_stops_it_and_leaves_the_engine_usable() {
    let (session, (started, reading)) = (Session::new(), std::sync::mpsc::sync_channel(1));
    let endless: Unit = Box::new(std::iter::repeat_with(move || {
        started.try_send(()).ok();
        Ok(numbers(0..1000))
    }));
    let run = session.start(&count(), Vec::new(), source_of(&numbers(0..1), Some(vec![endless])), &[Int64]);
    reading.recv().unwrap();
    drop(run);
    // This ends once the unit has been dropped.
    reading.iter().for_each(drop);
    assert_eq!(session.rows(&count(), Vec::new(), source(numbers(0..7)), &[Int64]).unwrap(), ["7"]);
}

#[test]
fn what_does_not_fit_in_memory_spills_and_is_cleaned_up() {
    let session = Session::limited(48 << 20, None);
    assert_eq!(session.rows(&count_groups(), Vec::new(), millions(4), &[Int64]).unwrap(), ["4000000"]);
    let spilled = std::fs::read_dir(session.directory.path().join("spill")).expect("the statement spilled");
    assert_eq!(spilled.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>(), 0);
}

#[test]
fn spilling_has_a_limit() {
    let outcome = Session::limited(48 << 20, Some(1 << 20)).rows(&count_groups(), Vec::new(), millions(4), &[Int64]);
    assert!(matches!(outcome, Err(Error::OutOfSpace)), "{outcome:?}");
}
