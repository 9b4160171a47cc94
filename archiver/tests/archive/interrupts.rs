use std::cell::Cell;

use coldfront_archiver::*;

use crate::fixtures::*;
use crate::model::to_arrays;

thread_local! {
    /// The check is process-wide, so it must interrupt only the test that asks for it.
    static INTERRUPTED: Cell<bool> = const { Cell::new(false) };
}

pub fn interrupted<T>(work: impl FnOnce() -> T) -> T {
    set_interrupt_check(|| INTERRUPTED.get());
    INTERRUPTED.set(true);
    let outcome = work();
    INTERRUPTED.set(false);
    outcome
}

#[test]
fn an_interrupted_export_cannot_finish_and_deletes_its_files() {
    let (lake, fields) = (Lake::new(), key_and_text());
    let options = ExportOptions { target_file_bytes: 100_000, ..lake.options(&fields) };
    let mut export = lake.start_export(&options, &rows_with_keys(0..30_000)).unwrap();
    assert!(!lake.paths().is_empty());

    let outcome = interrupted(|| export.push(std::iter::once(Ok((to_arrays(&fields, &rows_with_keys(0..1)), 1)))));
    assert!(matches!(outcome, Err(Error::Interrupted)));
    assert!(export.finish().is_err());
    // A thread that is syncing a file tidies up when it is done.
    assert!(eventually(|| lake.paths().is_empty()));
}

#[test]
fn a_read_can_be_interrupted() {
    let (lake, fields) = (Lake::new(), key_and_text());
    let written = lake.export_one_file(&lake.options(&fields), &rows_with_keys(0..10));
    assert!(matches!(interrupted(|| lake.batches(&written, &fields, &Default::default())), Err(Error::Interrupted)));
}

#[cfg(target_os = "linux")]
#[test]
fn threads_start_with_signals_blocked() {
    let blocks_sigterm = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:")).unwrap();
        u64::from_str_radix(mask.trim(), 16).unwrap() >> (libc::SIGTERM - 1) & 1 == 1
    };
    assert!(spawn_without_signals("test", blocks_sigterm).unwrap().join().unwrap());
    assert!(!blocks_sigterm());
}
