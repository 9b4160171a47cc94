//! A pass: all the upkeep of one managed table, a transaction for each step.
//!
//! Two passes on a table never run at once. A step that fails, or has to wait, does not stop the
//! others; the next pass takes it up again. Steps run as the owner of the table that they touch.

mod compact;
mod cutover;
mod disk_array;
mod heap_export;
pub mod janitor;
mod locks;
mod publish;
mod restore;
pub mod tree;

use std::time::{Duration, Instant};

use pgrx::PgLogLevel;
use pgrx::pg_sys::Oid;

pub use cutover::check_archivable;
pub use locks::{is_database_wanted, should_stop, yield_database};

use crate::catalog::layout::CurrentLayout;
use crate::catalog::policy::{Policy, RestoredLeaf, Run};
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::lock::{Held, Lockable};
use crate::pg::relation::{LockMode, Relation};
use crate::pg::snapshot::ActiveSnapshot;
use crate::pg::transaction::{self, Transactions};
use crate::pg::value::Timestamp;
use crate::pg::{names, record};
use crate::{cold, ddl, management};
use cutover::Start;
use locks::PATIENCE;
use tree::{Tree, time_ago};

/// After this long a scheduled pass starts on no further leaf, so that one table's backlog does not hold up the rest.
const SCHEDULED_TIME: Duration = Duration::from_secs(15 * 60);
/// A delta this large is flushed before its leaf is restored, as the swap would have to copy it.
const RESTORE_DELTA_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Trigger {
    Call,
    Schedule,
}

pub struct Pass<'a> {
    transactions: &'a Transactions,
    trigger: Trigger,
    table: Oid,
    start: Start,
    began: Instant,
    run: Run,
    first_error: Option<Error>,
    postponement: Option<Error>,
    _lock: Held,
}

impl<'a> Pass<'a> {
    /// A call waits for the pass that is running; a schedule then gives `None`.
    pub fn begin(transactions: &'a Transactions, table: Oid, trigger: Trigger) -> Option<Self> {
        let lockable = Lockable::object(record::relation_oid(c"policy"), table);
        // Waiting with a snapshot would keep the other pass from archiving recent rows.
        crate::pg::snapshot::release_catalog_snapshot();
        let lock = lockable.lock_for_session(LockMode::Exclusive, trigger == Trigger::Call)?;
        let now = Timestamp::now();
        let run = Run { table, started_at: now, finished_at: now, rows_archived: 0, waiting_for: None, error: None };
        let (start, began) = (Start::now(), Instant::now());
        Some(Self {
            transactions,
            trigger,
            table,
            start,
            began,
            run,
            first_error: None,
            postponement: None,
            _lock: lock,
        })
    }

    pub fn run_whole(&mut self) {
        self.step(|pass, policy| locks::patiently(pass.table, PATIENCE, || management::add_guards(policy)));
        let due =
            self.step(|pass, policy| Ok(Tree::of(pass.table).due(policy).map(|leaf| leaf.oid).collect::<Vec<_>>()));
        for leaf in due.unwrap_or_default() {
            if self.trigger == Trigger::Schedule && self.began.elapsed() > SCHEDULED_TIME {
                break;
            }
            self.archive(leaf);
        }
        self.compact(None);
        self.publish();
    }

    pub fn archive(&mut self, leaf: Oid) {
        let validate =
            |leaf| ddl::guards::unvalidated(leaf)?.iter().try_for_each(|guard| ddl::guards::validate(leaf, guard));
        let is_valid = self.step(|_, _| as_owner_of(leaf, || locks::patiently(leaf, PATIENCE, || validate(leaf))));
        let archived = is_valid.and_then(|()| {
            self.leaf_step(leaf, |pass, relation, policy| {
                let was_cold = cold::is_cold(relation);
                let cutover::Archived { rows, files, bytes } = cutover::archive(relation, policy, &pass.start)?;
                record::find::<RestoredLeaf>(&[&leaf]).into_iter().for_each(|restored| _ = restored.delete());
                let verb = if was_cold { "flushed" } else { "archived" };
                let message = format!("{verb} \"{}\" (rows: {rows}, files: {files}, bytes: {bytes})", relation.name());
                Ok((rows > 0 || !was_cold).then_some((rows, message)))
            })
        });
        if let Some((rows, message)) = archived.flatten() {
            self.run.rows_archived += rows;
            self.tell(message);
        }
    }

    /// Also for a cold leaf that no table manages any more; then `table` is the leaf itself.
    pub fn restore(&mut self, leaf: Oid, stays_hot: bool) {
        let is_large = |policy: &Policy| {
            Tree::of(policy.table)
                .leaves
                .iter()
                .any(|it| it.oid == leaf && it.is_cold && it.heap_bytes() > RESTORE_DELTA_BYTES)
        };
        if self
            .transactions
            .run(|| Ok(Policy::find(self.table).is_some_and(|policy| is_large(&policy))))
            .unwrap_or(false)
        {
            // Only to shorten the swap, so the restore goes ahead if this fails.
            let outcome = (self.first_error.take(), self.postponement.take());
            self.archive(leaf);
            (self.first_error, self.postponement) = outcome;
        }
        let restored = self.attempt(|_| {
            let Some(relation) = locks::open_for_maintenance(leaf)? else { return Ok(None) };
            let rows = cold::is_cold(relation.get())
                .then(|| as_owner_of(leaf, || restore::restore(relation.get())))
                .transpose()?;
            if stays_hot && record::find::<RestoredLeaf>(&[&leaf]).is_empty() {
                record::insert(&RestoredLeaf { leaf });
            }
            Ok(rows.map(|rows| format!("restored \"{}\" (rows: {rows})", relation.get().name())))
        });
        restored.flatten().into_iter().for_each(|message| self.tell(message));
    }

    /// With a time, rows that were deleted before it are purged whatever the policy says.
    pub fn compact(&mut self, purge_before: Option<Timestamp>) {
        let planned = self.step(|pass, policy| {
            let (purge_before, current) =
                (purge_before.unwrap_or_else(|| time_ago(policy.compact_deletes_after)), CurrentLayout::of(policy)?);
            let (goal, snapshot) =
                (compact::Goal { policy, layout: &current.layout, purge_before }, ActiveSnapshot::latest());
            let mut leaves = Vec::new();
            for leaf in Tree::as_of(pass.table, snapshot.get()).leaves.iter().filter(|leaf| leaf.is_cold) {
                let has_work = publish::files_of(leaf, snapshot.get())?
                    .is_some_and(|list| !goal.plan(leaf.oid, &list, None).is_empty());
                leaves.extend(has_work.then_some((leaf.oid, purge_before)));
            }
            Ok(leaves)
        });
        for (leaf, purge_before) in planned.unwrap_or_default() {
            self.leaf_step(leaf, |pass, relation, policy| {
                compact::compact(relation, policy, purge_before, &pass.start)
            });
        }
    }

    pub fn publish(&mut self) {
        self.attempt(|_| {
            janitor::tidy();
            Ok(())
        });
        self.step(|pass, policy| as_owner_of(pass.table, || publish::publish(policy)));
    }

    pub fn is_complete(&self) -> bool {
        self.first_error.is_none() && self.postponement.is_none()
    }

    /// Records the pass. Gives its first error, or else what it had to put off.
    pub fn finish(mut self) -> Result<Option<Error>> {
        self.run.finished_at = Timestamp::now();
        (self.run.error, self.run.waiting_for) =
            (self.first_error.as_ref().map(Error::to_string), self.postponement.as_ref().map(Error::to_string));
        self.transactions.run(|| {
            janitor::record_run(&self.run);
            Ok(())
        })?;
        self.first_error.map_or(Ok(self.postponement), Err)
    }

    /// Runs a transaction, and notes how it failed. After a cancel, nothing more runs.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&Self) -> Result<T>) -> Option<T> {
        if self.first_error.as_ref().is_some_and(is_cancellation) || is_database_wanted() {
            return None;
        }
        match self.transactions.run(|| (locks::budget(), work(self)).1) {
            Ok(result) => return Some(result),
            Err(error) if locks::is_postponement(&error) => _ = self.postponement.get_or_insert(error),
            Err(error) if is_cancellation(&error) => self.first_error = Some(error),
            Err(error) => _ = self.first_error.get_or_insert(error),
        }
        None
    }

    /// Like `attempt`, for short work that needs strong locks.
    pub fn patiently(&mut self, work: impl FnMut() -> Result<()>) {
        self.attempt(|pass| locks::patiently(pass.table, PATIENCE, work));
    }

    /// A step under the policy as it is now. It is skipped if the table is no longer managed.
    fn step<T>(&mut self, work: impl FnOnce(&Self, &Policy) -> Result<T>) -> Option<T> {
        self.attempt(|pass| Policy::find(pass.table).map(|policy| work(pass, &policy)).transpose()).flatten()
    }

    /// A step on a leaf that is locked for maintenance. It is skipped if the leaf has left the table.
    fn leaf_step<T>(&mut self, leaf: Oid, work: impl FnOnce(&Self, Relation, &Policy) -> Result<T>) -> Option<T> {
        let step = |pass: &Self| {
            let Some(relation) = locks::open_for_maintenance(leaf)? else { return Ok(None) };
            let policy = Policy::governing(leaf).filter(|policy| policy.table == pass.table);
            policy.map(|policy| as_owner_of(leaf, || work(pass, relation.get(), &policy))).transpose()
        };
        self.attempt(step).flatten()
    }

    fn tell(&self, message: String) {
        let level = if self.trigger == Trigger::Call { PgLogLevel::NOTICE } else { PgLogLevel::LOG };
        Error::new(SqlState::ERRCODE_SUCCESSFUL_COMPLETION, message).report_as(level);
    }
}

pub fn is_cancellation(error: &Error) -> bool {
    error.state() == SqlState::ERRCODE_QUERY_CANCELED
}

/// A table that is gone leaves `work` nothing to do, as whoever it runs.
fn as_owner_of<T>(table: Oid, work: impl FnOnce() -> T) -> T {
    transaction::as_owner(
        names::with_class(table, |class| class.relowner).unwrap_or_else(transaction::current_user),
        work,
    )
}
