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
            let refused =
                self.with_claim(kind, |list, marks, claim| deleter.write(marks, list.storage.id, self.row, claim))?;
            if refused.is_err() {
                return Ok(refused);
            }
        }
        predicate::write(self.leaf, Some(tid_of(self.row)));
        if !self.log_deletion()? {
            heap::count_deletion(self.leaf);
        }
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
        let mut logged = Ok(false);
        let verdict = self.with_claim(kind, |list, marks, claim| {
            logged = self.log_deletion();
            heap::insert(self.leaf, new, self.command);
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
        })?;
        if verdict.is_ok() {
            predicate::write(self.leaf, Some(tid_of(self.row)));
            if !logged? {
                heap::count_insertion_as_update(self.leaf);
            }
        }
        Ok(verdict)
    }

    pub fn lock(&self, mode: MarkKind) -> Verdict {
        key_share::prepare_to_share();
        self.with_claim(mode, |list, marks, claim| {
            if claim.our_lock() < Some(mode) {
                marks.insert(&Mark::of_row(list.storage.id, self.row, mode), self.command);
            }
        })
    }

    fn with_claim(&self, wanted: MarkKind, mark: impl FnOnce(&LeafFiles, &Marks, &Claim)) -> Verdict {
        let list = self.list()?;
        let marks = Marks::for_writing(list.storage.id);
        let claim = claim(self.leaf, &marks, self.row, wanted, self.waiting)?;
        let is_unseen = |snapshot| list.file_of(self.row).is_some_and(|file| !file.is_visible(snapshot));
        Ok(claim.and_then(|claim| match self.crosscheck.is_some_and(is_unseen) {
            true => Err(Refusal::Unseen),
            false => {
                mark(&list, &marks, &claim);
                Ok(())
            }
        }))
    }

    fn list(&self) -> Result<Rc<LeafFiles>> {
        LeafFiles::for_statement(self.leaf)?.ok_or_else(|| row_is_gone(self.leaf))
    }

    /// Tells logical decoding of the row's end, if anyone is listening.
    fn log_deletion(&self) -> Result<bool> {
        let is_wanted = replication::has_consumers(self.leaf);
        if is_wanted {
            let old = TableSlot::new(self.leaf);
            if !cold::fetch_into(old.get(), self.leaf, self.row, Snapshot::any())? {
                return Err(row_is_gone(self.leaf));
            }
            heap::log_deletion(self.leaf, old.get());
        }
        Ok(is_wanted)
    }
}

pub fn row_is_gone(leaf: Relation) -> Error {
    let message = format!("could not serialize access due to concurrent archiving of \"{}\"", leaf.name());
    Error::new(SqlState::ERRCODE_T_R_SERIALIZATION_FAILURE, message).hint("Retry the transaction.")
}
