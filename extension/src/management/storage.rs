//! Taking over a table's files, and pointing a table at a copy of them.

use coldfront_archiver::{ParquetFile, Store};
use pgrx::pg_extern;
use pgrx::pg_sys::Oid;
use uuid::Uuid;

use super::check_owner;
use super::locations::location_under;
use crate::catalog::directory::{Directory, Publication};
use crate::catalog::policy::Policy;
use crate::catalog::storage::{BlockDigests, FileEntry};
use crate::pg::error::{Error, OrRaise, Result};
use crate::pg::record::{self, Stored};
use crate::pg::relation::LockMode;
use crate::pg::transaction::refuse_if_read_only;
use crate::pg::{snapshot, user_mapping};
use crate::stores::ownership::{self, Owner};
use crate::{pass, stores};

#[pg_extern]
fn claim_storage(table: Option<Oid>, copy_to: Option<&str>) {
    refuse_if_read_only(c"coldfront.claim_storage()");
    let claim_all = || {
        let directories = match table {
            Some(table) => vec![check_owner(table).and_then(|()| Policy::get(table))?.directory],
            None => record::find::<Directory>(&[]).iter().map(|directory| directory.id).collect(),
        };
        copy_to.map(stores::check_may_choose).transpose()?;
        directories.into_iter().try_for_each(|id| claim(id, copy_to))
    };
    claim_all().or_raise();
}

fn claim(id: Uuid, copy_to: Option<&str>) -> Result<()> {
    let Some(mut directory) = lock(id).filter(|directory| directory.has_location()) else { return Ok(()) };
    let source = directory.open()?;
    let Some(url) = copy_to else {
        directory.owner = ownership::take(&source)?;
        directory.save();
        return Ok(());
    };
    let target = stores::open(&location_under(url, id)?)?;
    if let Some(owner) = ownership::read(&target)?.filter(|owner| !owner.is_this_server()) {
        return Err(
            ownership::not_ours(target.url(), &owner).hint("Copy the files to a location that no other server uses.")
        );
    } else if target.url() == source.url() {
        return Err(Error::invalid_parameter(format!("the files are at \"{}\" already", source.url())));
    }
    ownership::take(&target)?;
    files_in(id).iter().try_for_each(|file| source.copy_to(&file.path, &target))?;
    move_to(directory, &target)
}

/// Points a table at a copy of its directory that someone has made. The old one is left as it is.
pub fn relocate(policy: &Policy, url: &str) -> Result<()> {
    stores::check_may_choose(url)?;
    let directory = lock(policy.directory).expect("a managed table has a directory");
    let target = stores::open(&location_under(url, directory.id)?)?;
    if target.url() == directory.location {
        return Ok(());
    }
    let hint = format!("Copy all of \"{}\" to \"{}\", and try again.", directory.location, target.url());
    target.check_writable()?;
    move_to(directory, &target).map_err(|error| error.hint(hint))
}

/// Waits until no pass and no load is at work on the directory, and keeps them out until the transaction ends.
fn lock(id: Uuid) -> Option<Stored<Directory>> {
    snapshot::release_catalog_snapshot();
    Policy::of_directory(id)
        .inspect(|policy| pass::lockable(policy.table).lock(LockMode::Exclusive).keep_until_commit());
    Directory::writers(id).lock(LockMode::Exclusive).keep_until_commit();
    Directory::lock_for_upkeep(id)
}

fn files_in(directory: Uuid) -> Vec<Stored<FileEntry>> {
    record::find::<FileEntry>(&[]).into_iter().filter(|file| file.directory == directory).collect()
}

/// Reads a whole file, and checks it against the catalog.
pub fn verify_file(store: &Store, file: &FileEntry) -> Result<()> {
    let digests = record::find_one::<BlockDigests>(&[&file.path]).map(|it| it.record.digests).unwrap_or_default();
    let checksum = file.checksum.first_chunk().expect("a digest");
    Ok(ParquetFile::new(store, &file.data_file()?, digests).verify(checksum)?)
}

fn move_to(mut directory: Stored<Directory>, target: &Store) -> Result<()> {
    files_in(directory.id).iter().try_for_each(|file| verify_file(target, file))?;
    // A copied object that names another server stands, until someone claims the files in so many words.
    directory.owner = ownership::read(target)?.unwrap_or_else(Owner::this_server);
    (directory.location, directory.swept_at) = (target.url().to_owned(), None);
    directory.save();
    user_mapping::announce_change();
    // Iceberg's metadata holds absolute URLs.
    record::find::<Publication>(&[&directory.id]).into_iter().for_each(|publication| _ = publication.delete());
    Policy::of_directory(directory.id).map_or(Ok(()), |policy| pass::publish_if_possible(&policy))
}
