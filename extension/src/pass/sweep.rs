//! Deletes the objects in a directory that nothing has needed for `coldfront.file_retention`.
//!
//! An object is first recorded as retired, by whatever replaced it or, if a failed pass left it, by the sweep that
//! finds it. It is deleted once that is long enough ago, no transaction of this server is older, and neither a leaf of
//! any table nor a kept Iceberg snapshot lists it. Its record goes afterwards, so a crash only repeats a deletion.

use std::collections::HashSet;
use std::time::Duration;

use coldfront_archiver::{Store, inspect_publication};
use pgrx::PgLogLevel;
use uuid::Uuid;

use super::cutover::Start;
use super::{janitor, progress};
use crate::catalog::directory::{Directory, Publication, RetiredObject};
use crate::catalog::layout::SchemaVersion;
use crate::catalog::policy::Policy;
use crate::catalog::storage::BlockDigests;
use crate::pg::error::Result;
use crate::pg::record::{self, Stored};
use crate::pg::relation::{LockMode, OpenRelation};
use crate::pg::snapshot::FullXid;
use crate::pg::transaction::Transactions;
use crate::pg::value::Timestamp;
use crate::pg::{heap, spi, transaction};
use crate::settings;
use crate::stores::ownership::{self, OWNER_OBJECT};

/// A sweep lists the directory and reads all its metadata, which is too much for every pass.
const INTERVAL: Duration = Duration::from_secs(3600);

/// Whatever else someone puts in the directory is theirs.
const OWN_PREFIXES: [&str; 5] = ["data/", "deletes/", "metadata/", "probe-", "owner#"];

pub fn is_due(directory: &Directory) -> bool {
    directory.swept_at.is_none_or(|time| time <= Timestamp::ago(INTERVAL.min(settings::file_retention())))
}

/// The retired objects whose time has come.
pub fn overdue(directory: Uuid) -> Vec<Stored<RetiredObject>> {
    let cutoff = Timestamp::ago(settings::file_retention());
    record::find::<RetiredObject>(&[&directory]).into_iter().filter(|it| it.retired_at <= cutoff).collect()
}

/// Sweeps the directories of tables that were dropped or unregistered. No table can report a failure, so it is logged.
pub fn sweep_abandoned(transactions: &Transactions) -> Result<()> {
    let find = || {
        janitor::await_turn();
        janitor::tidy();
        Ok(abandoned_directories())
    };
    let abandoned = transactions.run(find)?;
    crate::rest::withdraw_abandoned(transactions)?;
    for id in abandoned {
        match transactions.run(|| sweep(id, false)) {
            Err(error) if super::is_cancellation(&error) => return Err(error),
            Err(error) => error.report_as(PgLogLevel::WARNING),
            Ok(_) => continue,
        }
        transactions.run(|| Ok(Directory::lock_for_upkeep(id).map(note_sweep)))?;
    }
    Ok(())
}

fn note_sweep(mut directory: Stored<Directory>) {
    directory.swept_at = Some(Timestamp::now());
    directory.save();
}

fn abandoned_directories() -> Vec<Uuid> {
    // In this order, since a registration adds both at once.
    let (directories, policies) = (record::find::<Directory>(&[]), record::find::<Policy>(&[]));
    let managed: HashSet<Uuid> = policies.iter().map(|policy| policy.directory).collect();
    directories
        .iter()
        .filter(|it| !managed.contains(&it.id) && is_due(it) && it.has_location() && it.owner.is_this_server())
        .map(|it| it.id)
        .collect()
}

/// For a managed table's directory, the caller holds the lock of its pass. Returns false if the table's Iceberg
/// metadata was found to be broken, and must be published afresh.
pub fn sweep(id: Uuid, is_managed: bool) -> Result<bool> {
    let Some(directory) = Directory::lock_for_upkeep(id) else { return Ok(true) };
    let store = directory.open()?;
    ownership::check(&directory, &store)?;
    let stored: HashSet<String> = store.list("")?.into_iter().map(|object| object.path).collect();
    // A writer that has ended by now has listed its files in the catalog, or never will.
    let has_writers = Directory::writers(id).try_lock(LockMode::Exclusive).is_none();

    let publication = record::find_one::<Publication>(&[&id]);
    let published = publication.as_ref().filter(|_| is_managed).map(|it| published(&store, it, &stored)).transpose()?;
    let is_sound = !matches!(published, Some(None));
    let mut needed = listed_files(id);
    match published.flatten() {
        Some(published) => needed.extend(published),
        None => publication.into_iter().for_each(|it| _ = it.delete()),
    }
    if !has_writers {
        let retired: HashSet<String> =
            record::find::<RetiredObject>(&[&id]).into_iter().map(|it| it.record.path).collect();
        let ours = stored.iter().filter(|path| OWN_PREFIXES.iter().any(|prefix| path.starts_with(prefix)));
        for path in ours.filter(|path| !needed.contains(*path) && !retired.contains(*path)).cloned() {
            record::insert(&RetiredObject {
                directory: id,
                path,
                retired_at: Timestamp::now(),
                retired_by: FullXid::default(),
            });
        }
    }
    delete_overdue(&store, id, &needed)?;

    if !is_managed && needed.is_empty() && !has_writers && record::find::<RetiredObject>(&[&id]).is_empty() {
        store.delete(OWNER_OBJECT)?;
        store.remove_if_empty();
        record::find::<SchemaVersion>(&[&id]).into_iter().for_each(|version| _ = version.delete());
        directory.delete();
    } else {
        note_sweep(directory);
    }
    Ok(is_sound)
}

/// The data files of every leaf in the database, since a leaf can leave its table.
fn listed_files(directory: Uuid) -> HashSet<String> {
    let query = "SELECT path FROM coldfront.data_file WHERE directory = $1";
    transaction::as_superuser(|| spi::select(query, &[&directory], |row| row.get(0))).into_iter().collect()
}

/// What the kept snapshots need; `None` if some of what was written for other engines alone is missing or damaged.
fn published(store: &Store, publication: &Publication, stored: &HashSet<String>) -> Result<Option<Vec<String>>> {
    use coldfront_archiver::Error::{Damaged, Missing};
    let referenced = match inspect_publication(store, &publication.metadata_path) {
        Err(Missing { .. } | Damaged { .. }) => return Ok(None),
        outcome => outcome?.referenced,
    };
    let deletes = referenced.iter().map(String::as_str).filter(|path| path.starts_with("deletes/"));
    let is_whole = deletes.chain(publication.delta_paths.lines()).all(|path| stored.contains(path));
    Ok(is_whole.then(|| referenced.into_iter().collect()))
}

fn delete_overdue(store: &Store, directory: Uuid, needed: &HashSet<String>) -> Result<()> {
    let mut overdue = overdue(directory);
    overdue.retain(|it| !needed.contains(&it.path));
    // A scan that began before a file was retired may not have opened it yet.
    let catalog = OpenRelation::open(record::relation_oid(c"retired_object"), LockMode::AccessShare);
    let horizon = || FullXid::of_recent(heap::horizon(catalog.get()));
    let mut oldest = horizon();
    if let Some(newest) = overdue.iter().map(|it| it.retired_by).max().filter(|&newest| newest >= oldest) {
        Start::after(newest).await_older_snapshots(catalog.get());
        oldest = horizon();
    }
    overdue.retain(|it| it.retired_by < oldest);

    progress::expect(overdue.len() as u64, 0);
    for object in &overdue {
        store.delete(&object.path)?;
        progress::advance(1, 0);
    }
    for object in overdue {
        record::find::<BlockDigests>(&[&object.path]).into_iter().for_each(|digests| _ = digests.delete());
        object.delete();
    }
    Ok(())
}
