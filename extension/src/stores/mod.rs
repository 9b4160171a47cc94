//! Opens locations with the right secret and settings, and decides who may choose one.

pub mod ownership;
mod secrets;
pub mod vault;

use std::time::Duration;

use coldfront_archiver::{Cache, Credentials, Store, StoreOptions};

use crate::pg::error::{Error, Result, SqlState};
use crate::pg::{roles, transaction, user_mapping};
use crate::settings;

/// Base backups, `pg_rewind` and `pg_checksums` skip names that begin with `pgsql_tmp`, and a restart leaves this one.
const DEFAULT_CACHE_DIRECTORY: &str = "base/pgsql_tmp_coldfront_cache";

/// The longest that a deleted row can stay in the cache after its file was last read.
const CACHE_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// Touches neither the store nor the network.
pub fn open(url: &str) -> Result<Store> {
    let mut options = StoreOptions { credentials: None, timeout: settings::store_timeout(), cache: Some(cache()) };
    if let Some(setter) = secrets::setter_for(url) {
        options.credentials = secrets::find(url)?.or(settings::ambient_credentials().then_some(Credentials::Ambient));
        if options.credentials.is_none() {
            // This also refuses a malformed URL, whose text might hold a secret.
            let url = Store::normalize(url)?;
            return Err(Error::wrong_state(format!("no storage secret applies to \"{url}\""))
                .hint(format!("Call coldfront.{setter}(), or turn on coldfront.ambient_credentials.")));
        }
    }
    Ok(Store::open(url, &options)?)
}

/// What [`open`] depends on besides the URL. A store that is kept must be opened again once this has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Configuration {
    secrets: u64,
    timeout: Duration,
    ambient_credentials: bool,
    cache_size: u64,
}

impl Configuration {
    pub fn current() -> Self {
        Self {
            secrets: user_mapping::changes(),
            timeout: settings::store_timeout(),
            ambient_credentials: settings::ambient_credentials(),
            cache_size: settings::cache_size(),
        }
    }
}

/// Choosing a location lets a role write wherever the server's secrets, or its operating-system user, can.
pub fn check_may_choose(url: &str) -> Result<()> {
    let url = Store::normalize(url)?;
    let needed: &[&str] =
        if url.starts_with("file:") { &["lake_write", "pg_write_server_files"] } else { &["lake_write"] };
    match needed.iter().find(|role| !roles::has_privileges_of(transaction::current_user(), role)) {
        None => Ok(()),
        Some(role) => Err(Error::new(
            SqlState::ERRCODE_INSUFFICIENT_PRIVILEGE,
            format!("permission denied to keep a table's files at \"{url}\""),
        )
        .detail(format!("Only roles with the privileges of \"{role}\" may choose this location."))
        .hint("Leave the location out to use coldfront.warehouse.")),
    }
}

/// Deletes old blocks from the cache, and what a smaller `cache_size` has no room for. Needs no database.
pub fn trim_cache() {
    cache().trim(CACHE_LIFETIME);
}

/// A relative path is below the data directory, which is every server process's working directory.
fn cache() -> Cache {
    Cache::new(settings::cache_directory().as_deref().unwrap_or(DEFAULT_CACHE_DIRECTORY), settings::cache_size())
}
