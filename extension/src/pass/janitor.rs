//! Forgets what the catalog says about tables and storage that are gone. No callback tells an access
//! method of a DROP, and a TRUNCATE or a rewrite may yet roll back.

use pgrx::pg_sys::Oid;

use crate::catalog::policy::Policy;
use crate::catalog::policy::{RestoredLeaf, Run};
use crate::catalog::storage::Storage;
use crate::management;
use crate::pg::lock::Lockable;
use crate::pg::record::{self, Stored};
use crate::pg::relation::LockMode;
use crate::pg::snapshot::ActiveSnapshot;
use crate::pg::{class, spi};

const RUNS_KEPT: usize = 100;

fn lockable() -> Lockable {
    Lockable::object(record::relation_oid(c"storage"), Oid::INVALID)
}

/// Makes sure that [`tidy`] runs in this transaction.
pub fn await_turn() {
    lockable().lock(LockMode::Exclusive).keep_until_commit();
}

/// Does nothing while someone else is at it.
pub fn tidy() {
    let Some(lock) = lockable().try_lock(LockMode::Exclusive) else { return };
    lock.keep_until_commit();
    // One snapshot for both catalogs, as a swap changes them together.
    let snapshot = ActiveSnapshot::latest();
    let (storages, policies) = (
        record::find_as_of::<Storage>(Some(snapshot.get()), &[]),
        record::find_as_of::<Policy>(Some(snapshot.get()), &[]),
    );
    let cold = "SELECT oid, relfilenode FROM pg_class WHERE relam = $1";
    let cold: std::collections::HashSet<(Oid, Oid)> =
        spi::select_as_of(snapshot.get(), cold, &[&crate::cold::access_method()], |row| (row.get(0), row.get(1)))
            .into_iter()
            .collect();
    storages.into_iter().filter(|storage| !cold.contains(&(storage.leaf, storage.filenode))).for_each(Stored::discard);
    let is_gone = |oid: Oid| spi::value::<Oid>("SELECT oid FROM pg_class WHERE oid = $1", &[&oid]).is_none();
    let is_gone = |oid| !class::exists(oid) && is_gone(oid);
    policies.iter().filter(|policy| is_gone(policy.table)).for_each(|policy| management::forget(policy.table));
    record::find::<RestoredLeaf>(&[]).into_iter().filter(|it| is_gone(it.leaf)).for_each(|it| _ = it.delete());
}

/// Records a pass, and drops the oldest ones but for the last that succeeded.
pub fn record_run(run: &Run) {
    if Policy::find(run.table).is_none() {
        return;
    }
    record::insert(run);
    let mut runs = record::find::<Run>(&[&run.table]);
    if let Some(last_success) = runs.iter().rposition(|run| run.error.is_none()) {
        runs.remove(last_success);
    }
    runs.truncate(runs.len().saturating_sub(RUNS_KEPT));
    runs.into_iter().for_each(|run| _ = run.delete());
}
