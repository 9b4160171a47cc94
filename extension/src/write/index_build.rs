//! Checks a new index against a leaf's file rows, which get no entries in it.
//!
//! They must pass all the same: a row that fails the index could be neither updated nor restored.

use crate::cold::{FileCursor, LeafFiles, tid_of};
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::heap;
use crate::pg::index::{DuplicateFinder, EntryMaker, Index};
use crate::pg::memory::Scratch;
use crate::pg::relation::Relation;
use crate::pg::slot::Values;
use crate::pg::snapshot::Snapshot;

pub fn check_file_rows(leaf: Relation, index: Index, must_be_unique: bool, snapshot: Snapshot) -> Result<()> {
    refuse_unsupported(leaf, index)?;
    if !must_be_unique && !index.is_computed() && !index.limits_width() {
        return Ok(());
    }
    let Some(list) = LeafFiles::current(leaf)? else { return Ok(()) };
    let wanted = Some(index.columns_read()).filter(|numbers| !numbers.contains(&0));
    let mut rows = FileCursor::new(leaf, list, snapshot, leaf.columns(), wanted);
    let (mut entries, mut memory) = (EntryMaker::new(leaf, index), Scratch::new(c"ColdFront index entry"));
    let mut duplicates = must_be_unique.then(|| DuplicateFinder::new(leaf, index));
    let limits_width = index.limits_width();
    let mut check = |tid, row: Values| {
        memory.reset();
        memory.run(|| -> Result<()> {
            let Some(entry) = entries.entry(row) else { return Ok(()) };
            if limits_width {
                check_width(index, entry)?;
            }
            duplicates.iter_mut().for_each(|duplicates| duplicates.add(tid, entry));
            Ok(())
        })
    };
    while let Some((row, values)) = rows.next(true)? {
        check(tid_of(row), values)?;
    }
    if must_be_unique {
        heap::for_each_row(leaf, snapshot, |slot| check(slot.tid(), slot.values()))?;
    }
    duplicates.into_iter().for_each(DuplicateFinder::finish);
    Ok(())
}

pub fn check_width(index: Index, entry: Values) -> Result<()> {
    index.excessive_width(entry).map_or(Ok(()), |bytes| {
        let message = format!("index row size {bytes} exceeds the maximum for index \"{}\"", index.0.name());
        Err(Error::new(SqlState::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message).hint("Index a hash of the value instead."))
    })
}

/// Refuses an index that enforces something which we could not enforce on file rows.
pub fn refuse_unsupported(leaf: Relation, index: Index) -> Result<()> {
    if index.is_exclusion() || index.is_unique() && !index.is_btree() {
        return Err(Error::unsupported(format!(
            "a cold table cannot have the exclusion constraint \"{}\"",
            index.0.name()
        ))
        .detail(format!(
            "Archived rows of \"{}\" are not in its indexes, so only B-tree uniqueness can be checked.",
            leaf.name()
        ))
        .hint("Drop the constraint, or keep this table hot."));
    }
    Ok(())
}
