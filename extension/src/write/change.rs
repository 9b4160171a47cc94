//! Deletes, updates and locks file rows.

use std::rc::Rc;

use coldfront_archiver::RowId;
use pgrx::pg_sys::CommandId;

use super::contention::{Claim, claim};
pub use super::contention::{Refusal, Waiting};
use super::deletion_run::Deleter;
use crate::catalog::marks::{Mark, MarkKind, Marks};
use crate::cold::{self, LeafFiles, tid_of};
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::relation::Relation;
use crate::pg::replication::StandIn;
use crate::pg::slot::{self, Slot, TableSlot, Values};
use crate::pg::snapshot::{FullXid, Snapshot};
use crate::pg::{heap, index, key_share, predicate, replication};

/// A file row that a statement is about to change or lock.
pub struct Target<'a> {
    pub leaf: Relation<'a>,
    pub row: RowId,
    pub command: CommandId,
    pub waiting: Waiting,
    /// A foreign key's action under REPEATABLE READ may only change rows that this snapshot sees too.
    pub crosscheck: Option<Snapshot>,
}

pub type Verdict = Result<Result<(), Refusal>>;

impl Target<'_> {
    pub fn delete(&self, is_moving: bool) -> Verdict {
        let kind = if is_moving { MarkKind::Moved } else { MarkKind::Deleted };
        let deleter = Deleter::new(self.leaf, self.command, kind);
        if self.crosscheck.is_some() || !deleter.extend(self.row) {
            let refused = self.with_claim(kind, |list, marks, claim| {
                deleter.write(marks, list.storage.id, self.row, claim);
                Ok(())
            })?;
            if refused.is_err() {
                return Ok(refused);
            }
        }
        predicate::write(self.leaf, Some(tid_of(self.row)));
        self.stand_in()?.map_or_else(|| heap::count_deletion(self.leaf), StandIn::delete);
        Ok(Ok(()))
    }

    /// The kind of update that replacing the row with `new` is.
    pub fn update_kind(&self, new: Slot) -> Result<MarkKind> {
        let (keys, columns) = (index::key_columns(self.leaf), self.leaf.columns());
        let keeps_key =
            |old: Values| keys.iter().all(|&number| slot::same_value(columns, number as usize - 1, old, new.values()));
        let keeps_key =
            keys.is_empty() || cold::with_row(self.leaf, &*self.list()?, self.row, keeps_key)? == Some(true);
        Ok(if keeps_key { MarkKind::Updated } else { MarkKind::KeyUpdated })
    }

    /// Puts `new` in the delta. Its index entries are the caller's business.
    pub fn update(&self, new: Slot, kind: MarkKind) -> Verdict {
        let verdict = self.with_claim(kind, |list, marks, claim| {
            if let Some(stand_in) = self.stand_in()? {
                stand_in.update(new, self.command);
            } else {
                heap::insert(self.leaf, new, self.command);
                heap::count_insertions(self.leaf, -1);
                heap::count_update(self.leaf);
            }
            let (us, sharers) = (FullXid::current().short(), claim.other_holders());
            if !sharers.is_empty() {
                key_share::lock_versions(self.leaf, new.tid(), us, &sharers);
            }
            if claim.our_lock().is_some() {
                // Upserts tell an update from an insertion by `RETURNING xmax <> 0`.
                new.show_locker(us);
            }
            let mark = Mark::of_row(list.storage.id, self.row, kind);
            marks
                .insert(&Mark { successor: new.tid(), successor_filenode: self.leaf.filenode(), ..mark }, self.command);
            Ok(())
        })?;
        if verdict.is_ok() {
            predicate::write(self.leaf, Some(tid_of(self.row)));
        }
        Ok(verdict)
    }

    pub fn lock(&self, mode: MarkKind) -> Verdict {
        key_share::prepare_to_share();
        self.with_claim(mode, |list, marks, claim| {
            if claim.our_lock() < Some(mode) {
                marks.insert(&Mark::of_row(list.storage.id, self.row, mode), self.command);
            }
            Ok(())
        })
    }

    fn with_claim(&self, wanted: MarkKind, mark: impl FnOnce(&LeafFiles, &Marks, &Claim) -> Result<()>) -> Verdict {
        let list = self.list()?;
        let marks = Marks::for_writing(list.storage.id);
        let claim = claim(self.leaf, &marks, self.row, wanted, self.waiting)?;
        let is_unseen = |snapshot| list.file_of(self.row).is_some_and(|file| !file.is_visible(snapshot));
        match claim {
            Err(refusal) => Ok(Err(refusal)),
            Ok(_) if self.crosscheck.is_some_and(is_unseen) => Ok(Err(Refusal::Unseen)),
            Ok(claim) => mark(&list, &marks, &claim).map(Ok),
        }
    }

    fn list(&self) -> Result<Rc<LeafFiles>> {
        LeafFiles::for_statement(self.leaf)?.ok_or_else(|| row_is_gone(self.leaf))
    }

    /// The row in the heap, if anyone is to learn of its change through logical decoding.
    fn stand_in(&self) -> Result<Option<StandIn<'_>>> {
        if !replication::has_consumers(self.leaf) {
            return Ok(None);
        }
        let old = TableSlot::new(self.leaf);
        let is_found = cold::fetch_into(old.get(), self.leaf, self.row, Snapshot::any())?;
        is_found.then(|| Some(StandIn::insert(self.leaf, old.get()))).ok_or_else(|| row_is_gone(self.leaf))
    }
}

pub fn row_is_gone(leaf: Relation) -> Error {
    let message = format!("could not serialize access due to concurrent archiving of \"{}\"", leaf.name());
    Error::new(SqlState::ERRCODE_T_R_SERIALIZATION_FAILURE, message).hint("Retry the transaction.")
}
