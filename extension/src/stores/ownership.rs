//! Which server may store, publish and delete in a directory.
//!
//! A started backup, or a database made from a template, has the original's whole catalog, and would delete the
//! original's files as its own garbage. So an object in the directory names the owner, by what no backup copies. The
//! catalog keeps what that object last said, for the views, and to tell who may write it when it is not there yet.

use coldfront_archiver::Store;
use serde::{Deserialize, Serialize};

use crate::catalog::directory::Directory;
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::process;

pub const OWNER_OBJECT: &str = "owner";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    /// The variable `COLDFRONT_OWNER`, which the members of a failover cluster share.
    cluster: Option<String>,
    host: String,
    data_directory: String,
    timeline: u32,
    database: u32,
}

impl Owner {
    pub fn this_server() -> Self {
        Self {
            cluster: std::env::var("COLDFRONT_OWNER").ok().filter(|name| !name.is_empty()),
            host: process::host_name(),
            data_directory: std::env::current_dir().unwrap_or_default().display().to_string(),
            timeline: process::timeline(),
            database: process::current_database().to_u32(),
        }
    }

    pub fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok()
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("JSON")
    }

    /// A server stays the owner when it is given a cluster's name, or loses it.
    pub fn is_this_server(&self) -> bool {
        let this = Self::this_server();
        match (&self.cluster, &this.cluster) {
            (Some(named), Some(ours)) => named == ours && self.database == this.database,
            _ => Self { cluster: this.cluster.clone(), ..self.clone() } == this,
        }
    }
}

/// It names no path, as a table's owner may not know the server's.
impl std::fmt::Display for Owner {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { host, timeline, database, .. } = self;
        match &self.cluster {
            Some(cluster) => write!(formatter, "the database with OID {database} of cluster \"{cluster}\""),
            None => write!(
                formatter,
                "the database with OID {database} of a server on host \"{host}\", timeline {timeline}"
            ),
        }
    }
}

/// `None` if the directory has no such object.
pub fn read(store: &Store) -> Result<Option<Owner>> {
    match store.get(OWNER_OBJECT) {
        Err(coldfront_archiver::Error::Missing { .. }) => Ok(None),
        outcome => Owner::parse(&outcome?).map(Some).ok_or_else(|| {
            Error::new(SqlState::ERRCODE_DATA_CORRUPTED, format!("file \"{}\" is damaged", store.url_of(OWNER_OBJECT)))
                .hint("Call coldfront.claim_storage() on the server that is to own the table's files.")
        }),
    }
}

pub fn take(store: &Store) -> Result<Owner> {
    let this = Owner::this_server();
    store.put(OWNER_OBJECT, this.to_json())?;
    Ok(this)
}

/// Asks the store who the owner is. If that is this server, makes sure that the object is there and up to date.
pub fn establish(directory: &Directory, store: &Store) -> Result<Owner> {
    match read(store)? {
        Some(owner) if owner.is_this_server() && owner != Owner::this_server() => take(store),
        Some(owner) => Ok(owner),
        None if directory.owner.is_this_server() => take(store),
        None => Ok(directory.owner.clone()),
    }
}

/// For whoever is about to store or delete. To a pass, the error is a reason to wait.
pub fn check(directory: &Directory, store: &Store) -> Result<()> {
    let owner = establish(directory, store)?;
    if owner.is_this_server() { Ok(()) } else { Err(not_ours(&directory.location, &owner)) }
}

pub fn not_ours(location: &str, owner: &Owner) -> Error {
    Error::new(SqlState::ERRCODE_OBJECT_IN_USE, format!("this server is not the owner of \"{location}\""))
        .detail(format!("The files belong to {owner}. This server reads them, but stores and deletes nothing there."))
        .hint("If that server is gone, call coldfront.claim_storage(). If this is a copy of it, call coldfront.claim_storage(copy_to => ...).")
}
