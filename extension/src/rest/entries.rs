//! Which catalog lists which table, and the step of a pass that keeps it up to date.

use std::collections::BTreeSet;

use coldfront_archiver::rest::{Catalog, CatalogError, CatalogTable, TableName};
use pgrx::pg_sys::Oid;
use pgrx::{PgLogLevel, pg_extern};
use uuid::Uuid;

use super::catalogs;
use crate::catalog::directory::{CatalogEntry, Directory, Publication};
use crate::catalog::policy::Policy;
use crate::management::{owned_table, required};
use crate::pass::is_cancellation;
use crate::pg::error::{Error, OrRaise, Result, SqlState};
use crate::pg::record::{self, Stored};
use crate::pg::transaction::{self, Transactions};
use crate::pg::value::Timestamp;
use crate::pg::{names, roles};
use crate::settings;
use crate::stores::ownership;

#[pg_extern]
fn set_table_catalog(
    table: Option<Oid>,
    catalog: Option<String>,
    namespace: Option<Vec<Option<String>>>,
    name: Option<String>,
) {
    transaction::refuse_if_read_only(c"coldfront.set_table_catalog()");
    let set = || {
        let policy = Policy::get(owned_table(table)?)?;
        let wanted = catalog.map(|catalog| new_entry(&policy, catalog, namespace, name)).transpose()?;
        choose(policy.directory, wanted);
        Ok(())
    };
    set().or_raise();
}

fn new_entry(
    policy: &Policy,
    catalog: String,
    namespace: Option<Vec<Option<String>>>,
    name: Option<String>,
) -> Result<CatalogEntry> {
    check_may_publish(policy.table)?;
    catalogs::get(&catalog)?;
    let (schema, table) = (names::schema_of(policy.table), names::relation(policy.table));
    let levels = namespace.unwrap_or(vec![Some(schema)]).into_iter();
    let entry = CatalogEntry {
        directory: policy.directory,
        catalog,
        namespace: levels.map(|level| required("a level of the namespace", level)).collect::<Result<_>>()?,
        name: name.unwrap_or(table),
        is_wanted: true,
        metadata_path: None,
        published_at: None,
    };
    if !table_name(&entry).is_valid() {
        return Err(Error::invalid_parameter(format!("\"{}\" cannot name a table in a catalog", table_name(&entry)))
            .detail("No part may be empty, \".\" or \"..\", or hold a control character.")
            .hint("Pass another namespace or name."));
    }
    Ok(entry)
}

/// It uses the server's credentials for the catalog, as choosing a location uses those for a store.
fn check_may_publish(table: Oid) -> Result<()> {
    if roles::has_privileges_of(transaction::current_user(), "lake_write") {
        return Ok(());
    }
    let message = format!("permission denied to publish \"{}\" to a REST catalog", names::relation(table));
    Err(Error::new(SqlState::ERRCODE_INSUFFICIENT_PRIVILEGE, message)
        .detail("Only roles with the privileges of \"lake_write\" may do that."))
}

/// Any other entry of the directory is left for a pass to withdraw.
fn choose(directory: Uuid, mut wanted: Option<CatalogEntry>) {
    for mut entry in lock_entries(directory) {
        entry.is_wanted =
            wanted.take_if(|it| it.catalog == entry.catalog && table_name(it) == table_name(&entry)).is_some();
        entry.save();
    }
    wanted.iter().for_each(record::insert);
}

fn lock_entries(directory: Uuid) -> Vec<Stored<CatalogEntry>> {
    Directory::lock_for_upkeep(directory);
    record::find(&[&directory])
}

fn table_name(entry: &CatalogEntry) -> TableName {
    TableName { namespace: entry.namespace.clone(), name: entry.name.clone() }
}

/// Brings the table's catalog up to date, if it has one. The caller has made sure that this server owns the directory.
pub fn synchronize(policy: &Policy, overwrite: bool) -> Result<()> {
    let is_wanted = |entry: &Stored<CatalogEntry>| entry.is_wanted;
    if !record::find(&[&policy.directory]).iter().any(is_wanted) {
        return Ok(());
    } else if overwrite {
        check_may_publish(policy.table)?;
    }
    let entry = lock_entries(policy.directory).into_iter().find(is_wanted);
    let Some((mut entry, publication)) = entry.zip(record::find_one::<Publication>(&[&policy.directory])) else {
        return Ok(());
    };
    let (store, path) = (Directory::get(policy.directory).open()?, &publication.metadata_path);
    reach(&entry, &catalogs::get(&entry.catalog)?, |table| table.synchronize(&store, path, overwrite))?;
    if entry.metadata_path.as_ref() != Some(path) {
        (entry.metadata_path, entry.published_at) = (Some(path.clone()), Some(Timestamp::now()));
        entry.save();
    }
    Ok(())
}

/// Withdraws the entries that were replaced, and those of tables that are gone. No table can report a failure, so it is
/// logged.
pub fn withdraw_abandoned(transactions: &Transactions) -> Result<()> {
    let find = || Ok(abandoned(record::find(&[])).iter().map(|entry| entry.directory).collect::<BTreeSet<_>>());
    for directory in transactions.run(find)? {
        match transactions.run(|| abandoned(lock_entries(directory)).into_iter().try_for_each(withdraw)) {
            Err(error) if is_cancellation(&error) => return Err(error),
            Err(error) => error.report_as(PgLogLevel::WARNING),
            Ok(()) => {}
        }
    }
    Ok(())
}

fn abandoned(mut entries: Vec<Stored<CatalogEntry>>) -> Vec<Stored<CatalogEntry>> {
    let managed: BTreeSet<Uuid> = record::find::<Policy>(&[]).iter().map(|policy| policy.directory).collect();
    entries.retain(|entry| !entry.is_wanted || !managed.contains(&entry.directory));
    entries
}

fn withdraw(entry: Stored<CatalogEntry>) -> Result<()> {
    if let Some((directory, catalog)) =
        record::find_one::<Directory>(&[&entry.directory]).zip(catalogs::find(&entry.catalog)?)
    {
        // A started backup has the original's entries, which are not its to withdraw.
        if !directory.owner.is_this_server() || !ownership::establish(&directory, &directory.open()?)?.is_this_server()
        {
            return Ok(());
        }
        reach(&entry, &catalog, |table| table.withdraw(&directory.location))?;
    }
    entry.delete();
    Ok(())
}

fn reach(
    entry: &CatalogEntry,
    catalog: &Catalog,
    request: impl FnOnce(CatalogTable) -> Result<(), CatalogError>,
) -> Result<()> {
    let name = table_name(entry);
    let Err(failure) = CatalogTable::connect(catalog, &name, settings::store_timeout()).and_then(request) else {
        return Ok(());
    };
    let message = format!("could not update \"{name}\" in REST catalog \"{}\": {failure}", entry.catalog);
    Err(match failure {
        CatalogError::Archive(error) => error.into(),
        // To a pass, this state is a reason to wait.
        CatalogError::Unavailable(_) => {
            Error::new(SqlState::ERRCODE_OBJECT_IN_USE, message).hint("The next pass tries again.")
        }
        CatalogError::Refused(_) => Error::new(SqlState::ERRCODE_IO_ERROR, message)
            .hint("Check what was passed to coldfront.set_rest_catalog(), and its rights in the catalog."),
        CatalogError::Changed(_) => Error::wrong_state(message)
            .hint("To discard that change, run CALL coldfront.publish(..., overwrite => true)."),
        CatalogError::NameTaken => Error::new(SqlState::ERRCODE_DUPLICATE_TABLE, message)
            .hint("Choose another name with coldfront.set_table_catalog(), or drop that table in the catalog."),
    })
}
