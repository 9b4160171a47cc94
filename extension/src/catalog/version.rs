//! Refuses to use a catalog that this library was not made for.
//!
//! A package replaces the library for the whole server, but each database keeps its SQL until someone updates it. The
//! library reads the catalog's rows by position, so it must not touch one that may have another layout.

use std::cell::Cell;

use crate::pg::error::{Error, Result, SqlState};
use crate::pg::record::{self, record};

const LIBRARY_VERSION: &str = env!("CARGO_PKG_VERSION");

/// Raise it, here and in `sql/`, when an older library would misread what the catalog holds.
const CATALOG_FORMAT: i32 = 1;

record! {
    /// The one relation whose layout never changes.
    pub struct Format in c"format" by c"format_key" {
        pub version: i32,
    }
}

thread_local! {
    static IS_CHECKED: Cell<bool> = const { Cell::new(false) };
}

/// Call when definitions may have changed.
pub fn forget_check() {
    IS_CHECKED.set(false);
}

/// Passes while the extension's own scripts run, and under `pg_upgrade`.
pub fn check() -> Result<()> {
    if !IS_CHECKED.get() && !record::is_being_installed() && !record::is_being_upgraded() {
        check_release().and_then(|()| check_format())?;
        IS_CHECKED.set(true);
    }
    Ok(())
}

fn check_release() -> Result<()> {
    let Some(installed) = record::extension_version().filter(|installed| installed != LIBRARY_VERSION) else {
        return Ok(());
    };
    let numbers = |version: &str| version.split('.').map(|part| part.parse::<u32>().ok()).collect::<Vec<_>>();
    let remedy = match numbers(&installed) > numbers(LIBRARY_VERSION) {
        true => format!("Install ColdFront {installed} or later, then restart the server."),
        false => "Run ALTER EXTENSION coldfront UPDATE in this database.".to_owned(),
    };
    let message =
        format!("ColdFront's library is version {LIBRARY_VERSION}, but this database has version {installed}");
    Err(Error::wrong_state(message).hint(remedy))
}

fn check_format() -> Result<()> {
    match record::find_in_any_version::<Format>(None, &[]).pop().map_or(0, |format| format.version) {
        CATALOG_FORMAT => Ok(()),
        found if found > CATALOG_FORMAT => Err(Error::new(
            SqlState::ERRCODE_FEATURE_NOT_SUPPORTED,
            format!(
                "ColdFront's catalog has format {found}, which is newer than this library's format {CATALOG_FORMAT}"
            ),
        )
        .hint("Install the release of ColdFront that last updated this database, then restart the server.")),
        found => Err(Error::wrong_state(format!("ColdFront's catalog has format {found} instead of {CATALOG_FORMAT}"))
            .hint("Run ALTER EXTENSION coldfront UPDATE in this database.")),
    }
}
