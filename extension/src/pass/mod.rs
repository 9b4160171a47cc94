//! A pass: all the upkeep of one managed table, a transaction for each step.
//!
//! Two passes on a table never run at once. A step that fails, or has to wait, does not stop the
//! others; the next pass takes it up again. Steps run as the owner of the table that they touch.

mod ahead;
mod calendar;
mod compact;
mod cutover;
mod disk_array;
mod heap_export;
pub mod janitor;
mod locks;
mod preview;
pub mod progress;
mod publish;
mod restore;
mod retention;
mod sweep;
pub mod time_key;
pub mod tree;

use std::time::{Duration, Instant};

use pgrx::PgLogLevel;
use pgrx::pg_sys::Oid;

pub use cutover::check_archivable;
pub use locks::{is_database_wanted, is_giving_way, should_stop, yield_database};
pub use preview::preview;
pub use publish::files_of;
pub use retention::refuse_to_drop_rows;
pub use sweep::sweep_abandoned;

use crate::catalog::directory::Directory;
use crate::catalog::policy::{Policy, RestoredLeaf, Run};
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::lock::{Held, Lockable};
use crate::pg::memory::ReusedMemory;
use crate::pg::relation::{LockMode, Relation};
use crate::pg::transaction::{self, Transactions};
use crate::pg::value::Timestamp;
use crate::pg::{class, names, record};
use crate::stores::ownership;
use crate::{cold, management, settings};
use cutover::Start;
use locks::PATIENCE;
use progress::Phase;
use tree::{Tree, time_ago};

/// After this long a scheduled pass starts on no further leaf, so that one table's backlog does not hold up the rest.
const SCHEDULED_TIME: Duration = Duration::from_secs(15 * 60);
/// A delta this large is flushed before its leaf is restored, as the swap would have to copy it.
const RESTORE_DELTA_BYTES: u64 = 2 << 20;
/// How long a pass goes by the store's word on who owns the directory.
const OWNER_TRUST: Duration = Duration::from_secs(5);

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
    /// A table that is disabled can still be worked on by a call, unless it was disabled after that began.
    needs_enabled: bool,
    /// When the store was last asked, and whether this server owned the directory.
    ownership: Option<(Instant, bool)>,
    _report: progress::Report,
    _lock: Held,
    /// Made by the first export.
    memory: Option<ReusedMemory>,
}

/// What a pass on the table holds.
pub fn lockable(table: Oid) -> Lockable {
    Lockable::object(record::relation_oid(c"policy"), table)
}

/// Publishes within the caller's transaction, which holds the pass's lock, or leaves that to the next pass.
pub fn publish_if_possible(policy: &Policy) -> Result<()> {
    let outcome = transaction::attempt(|| {
        let directory = Directory::get(policy.directory);
        ownership::check(&directory, &directory.open()?)?;
        as_owner_of(policy.table, || publish::publish(policy))
    });
    locks::conclude(outcome).or_else(|error| if locks::is_postponement(&error) { Ok(()) } else { Err(error) })
}

impl<'a> Pass<'a> {
    /// A call waits for the pass that is running; a schedule then gives `None`.
    pub fn begin(transactions: &'a Transactions, table: Oid, trigger: Trigger) -> Option<Self> {
        let lockable = lockable(table);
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
            _report: progress::Report::begin(table),
            needs_enabled: trigger == Trigger::Schedule || Policy::find(table).is_some_and(|policy| policy.enabled),
            ownership: None,
            _lock: lock,
            memory: None,
        })
    }

    pub fn run_whole(&mut self) {
        self.step(|pass, policy| locks::patiently(pass.table, PATIENCE, || management::add_guards(policy)));
        self.create_partitions();
        self.drop_expired();
        let due =
            self.step(|pass, policy| Ok(Tree::of(pass.table).due(policy).map(|leaf| leaf.oid).collect::<Vec<_>>()));
        for leaf in due.unwrap_or_default() {
            if self.is_out_of_time() {
                break;
            }
            self.archive(leaf);
        }
        self.compact(None);
        self.publish();
        self.sweep(false);
        self.tell_catalog(false);
    }

    fn create_partitions(&mut self) {
        progress::enter(Phase::CreatingPartitions, None);
        let missing = self
            .step(|pass, policy| Ok(policy.partition_period.map(|_| ahead::missing(&Tree::of(pass.table), policy))));
        for new in missing.flatten().unwrap_or_default() {
            // What stops one partition would stop the next too, and as slowly.
            let create = || locks::patiently(new.parent, PATIENCE, || new.create());
            let Some(name) = self.step(|_, _| as_owner_of(new.parent, create)) else { break };
            self.tell(format!("created \"{name}\" {}", new.bound));
        }
    }

    fn drop_expired(&mut self) {
        let found = self.step(|pass, policy| {
            let expired = policy.retention_period.map(|_| retention::expired(&Tree::of(pass.table), policy));
            Ok((retention::unfinished(pass.table), expired.unwrap_or_default()))
        });
        let (unfinished, expired) = found.unwrap_or_default();
        if !unfinished.into_iter().all(|partition| self.drop_partition(partition, None)) {
            return;
        }
        for expired in expired {
            if self.is_out_of_time() || !self.may_store() || !self.drop_partition(expired.partition, Some(&expired)) {
                break;
            }
        }
    }

    /// With no `expired`, only finishes. Returns false if it had to wait, as it would for the next partition.
    fn drop_partition(&mut self, partition: Oid, expired: Option<&retention::Expired>) -> bool {
        progress::enter(Phase::DroppingPartitions, Some(partition));
        let name = names::relation(partition);
        let mut half = |work: &dyn Fn(&Policy) -> Result<bool>| {
            let outcome = self.step(|pass, policy| {
                as_owner_of(pass.table, || locks::patiently(partition, PATIENCE, || work(policy)))
            });
            outcome.ok_or(self.postponement.is_none())
        };
        let is_dropped = expired.map_or(Ok(false), |expired| half(&|policy| retention::begin_drop(policy, expired)));
        let is_dropped = is_dropped.and_then(|done| {
            if done { Ok(true) } else { half(&|policy| retention::finish_drop(policy.table, partition)) }
        });
        if is_dropped == Ok(true) {
            self.tell(format!("dropped \"{name}\", which was past its retention_period"));
        }
        is_dropped != Err(false)
    }

    pub fn archive(&mut self, leaf: Oid) {
        if !self.may_store() {
            return;
        }
        progress::enter(Phase::Archiving, Some(leaf));
        self.memory.get_or_insert_with(|| ReusedMemory::up_to(settings::memory_limit() / 4));
        let archived = self.leaf_step(leaf, |pass, relation, policy| {
            let was_cold = cold::is_cold(relation);
            let cutover::Archived { rows, files, bytes } = cutover::archive(relation, policy, &pass.start)?;
            record::find::<RestoredLeaf>(&[&leaf]).into_iter().for_each(|restored| _ = restored.delete());
            let verb = if was_cold { "flushed" } else { "archived" };
            let message = format!("{verb} \"{}\" (rows: {rows}, files: {files}, bytes: {bytes})", relation.name());
            Ok((rows > 0 || !was_cold).then_some((rows, message)))
        });
        if let Some((rows, message)) = archived.flatten() {
            self.run.rows_archived += rows;
            self.tell(message);
        }
    }

    /// Later passes leave the leaf hot.
    pub fn restore(&mut self, leaf: Oid) {
        let is_large = |policy: &Policy| {
            Tree::of(policy.table)
                .leaves
                .iter()
                .any(|it| it.oid == leaf && it.is_cold && it.heap_bytes() > RESTORE_DELTA_BYTES)
        };
        if self.step(|_, policy| Ok(is_large(policy))) == Some(true) {
            // Only to shorten the swap, so the restore goes ahead if this fails.
            let outcome = (self.first_error.take(), self.postponement.take());
            self.archive(leaf);
            (self.first_error, self.postponement) = outcome;
        }
        progress::enter(Phase::Restoring, Some(leaf));
        let restore = |relation: Relation| {
            let rows = cold::is_cold(relation).then(|| as_owner_of(leaf, || restore::restore(relation))).transpose()?;
            if record::find::<RestoredLeaf>(&[&leaf]).is_empty() {
                record::insert(&RestoredLeaf { leaf });
            }
            Ok(rows.map(|rows| format!("restored \"{}\" (rows: {rows})", relation.name())))
        };
        let restored = self.attempt(|_| locks::maintain(leaf, restore)).flatten();
        restored.flatten().into_iter().for_each(|message| self.tell(message));
    }

    /// With a time, rows that were deleted before it are purged whatever the policy says.
    pub fn compact(&mut self, purge_before: Option<Timestamp>) {
        let purge_before = |policy: &Policy| purge_before.unwrap_or_else(|| time_ago(policy.compact_deletes_after));
        progress::enter(Phase::Compacting, None);
        for (leaf, _) in self.step(|_, policy| compact::candidates(policy, purge_before(policy))).unwrap_or_default() {
            if !self.may_store() {
                break;
            }
            progress::enter(Phase::Compacting, Some(leaf));
            self.leaf_step(leaf, |pass, relation, policy| {
                compact::compact(relation, policy, purge_before(policy), &pass.start)
            });
        }
    }

    pub fn publish(&mut self) {
        progress::enter(Phase::Publishing, None);
        self.attempt(|_| {
            janitor::tidy();
            Ok(())
        });
        if self.may_store() {
            self.step(|pass, policy| as_owner_of(pass.table, || publish::publish(policy)));
        }
    }

    /// Brings the table's REST catalog up to date, if it has one.
    pub fn tell_catalog(&mut self, overwrite: bool) {
        if self.may_store() {
            self.step(|_, policy| crate::rest::synchronize(policy, overwrite));
        }
    }

    /// Deletes the objects whose time has come, if that was not done lately or `is_forced`.
    pub fn sweep(&mut self, is_forced: bool) {
        progress::enter(Phase::DeletingFiles, None);
        let sweep = |_: &Self, policy: &Policy| match is_forced || sweep::is_due(&Directory::get(policy.directory)) {
            true => sweep::sweep(policy.directory, true),
            false => Ok(true),
        };
        if self.may_store() && self.step(sweep) == Some(false) {
            self.tell("the Iceberg metadata is incomplete, and is written again".to_owned());
            self.publish();
        }
    }

    /// Whether the store answers, and says that this server owns the table's directory.
    fn may_store(&mut self) -> bool {
        if let Some((_, is_owner)) =
            self.ownership.filter(|&(time, is_owner)| !is_owner || time.elapsed() < OWNER_TRUST)
        {
            return is_owner;
        }
        let refusal = self.step(|_, policy| {
            let directory = Directory::get(policy.directory);
            let owner = ownership::establish(&directory, &directory.open()?)?;
            if let Some(mut stored) =
                (owner != directory.owner).then(|| Directory::lock_for_upkeep(directory.id)).flatten()
            {
                stored.owner = owner.clone();
                stored.save();
            }
            Ok((!owner.is_this_server()).then(|| ownership::not_ours(&directory.location, &owner)))
        });
        let is_owner = matches!(refusal, Some(None));
        self.postponement = refusal.flatten().or(self.postponement.take());
        self.ownership.insert((Instant::now(), is_owner)).1
    }

    fn is_out_of_time(&self) -> bool {
        self.trigger == Trigger::Schedule && self.began.elapsed() > SCHEDULED_TIME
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
        let work = || if progress::is_disabled() { Err(self.disabled()) } else { (locks::budget(), work(self)).1 };
        match locks::conclude(self.transactions.run(work)) {
            Ok(result) => return Some(result),
            Err(_) if progress::is_disabled() => self.postponement = Some(self.disabled()),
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
        let step = |pass: &Self| match Policy::find(pass.table) {
            Some(policy) if pass.needs_enabled && !policy.enabled => Err(pass.disabled()),
            policy => policy.map(|policy| work(pass, &policy)).transpose(),
        };
        self.attempt(step).flatten()
    }

    fn disabled(&self) -> Error {
        locks::postponed(self.table, "its owner to enable it again").hint("The table was disabled while this pass ran.")
    }

    /// A step on a leaf that is locked for maintenance. It is skipped if the leaf has left the table.
    fn leaf_step<T>(&mut self, leaf: Oid, work: impl FnOnce(&Self, Relation, &Policy) -> Result<T>) -> Option<T> {
        let step = |pass: &Self| {
            locks::maintain(leaf, |relation| {
                let policy = Policy::governing(leaf).filter(|policy| policy.table == pass.table);
                policy.map(|policy| as_owner_of(leaf, || work(pass, relation, &policy))).transpose()
            })
        };
        self.attempt(step).flatten().flatten()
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
    transaction::as_owner(class::read(table, |class| class.relowner).unwrap_or_else(transaction::current_user), work)
}
