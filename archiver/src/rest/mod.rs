//! Keeps a table in an Iceberg REST catalog at the snapshot that was last published.
//!
//! The catalog has metadata of its own, whose snapshots point at our manifest lists. Each commit also sets properties
//! that say what it left current. So the catalog alone tells whether a commit arrived and whether anyone else has made
//! one since, and every call can be repeated after any failure.

mod client;
mod commit;
mod settings;

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

pub use settings::{Authentication, Catalog, TableName};

use crate::error::Error;
use crate::store::Store;
use client::Client;
use commit::Metadata;

#[derive(Debug, thiserror::Error)]
pub enum CatalogError {
    /// It may answer later.
    #[error("{0}")]
    Unavailable(String),

    #[error("{0}")]
    Refused(String),

    /// Another writer has changed the table, and `overwrite` would undo that.
    #[error("{0}")]
    Changed(String),

    /// The name belongs to a table that we did not create, and never touch.
    #[error("the catalog has another table of that name")]
    NameTaken,

    #[error(transparent)]
    Archive(#[from] Error),
}

type Result<T> = std::result::Result<T, CatalogError>;

/// A commit is refused if the table has changed since it was loaded. Loading it again shows how.
const COMMIT_ATTEMPTS: usize = 3;

#[derive(Deserialize)]
struct Loaded {
    metadata: Metadata,
}

pub struct CatalogTable<'a> {
    client: Client<'a>,
    name: &'a TableName,
}

impl<'a> CatalogTable<'a> {
    /// Signs in. `timeout` applies to each request.
    pub fn connect(catalog: &'a Catalog, name: &'a TableName, timeout: Duration) -> Result<Self> {
        Ok(Self { client: Client::connect(catalog, timeout)?, name })
    }

    /// Makes the table show the current snapshot of this metadata, and creates it and its namespace if need be.
    pub fn synchronize(&self, store: &Store, metadata_path: &str, overwrite: bool) -> Result<()> {
        let ours = Metadata::read(store, metadata_path)?;
        for _ in 0..COMMIT_ATTEMPTS {
            let theirs = self.load()?.map_or_else(|| self.create(&ours), Ok)?;
            theirs.check_is_ours(&ours.location, overwrite)?;
            let Some(mut commit) = commit::between(&theirs, &ours) else { return Ok(()) };
            commit["identifier"] = json!({"namespace": self.name.namespace, "name": self.name.name});
            let answer = self.client.call(Method::POST, &self.name.table_path(), Some(commit))?;
            if answer.status != StatusCode::CONFLICT {
                return answer.check();
            }
        }
        Err(CatalogError::Unavailable("other commits keep overtaking ours".into()))
    }

    /// Removes the table from the catalog, unless it is not that of this directory. No file is deleted.
    pub fn withdraw(&self, location: &str) -> Result<()> {
        if self.load()?.is_none_or(|theirs| theirs.publisher() != Some(location)) {
            return Ok(());
        }
        let path = format!("{}?purgeRequested=false", self.name.table_path());
        self.client.call(Method::DELETE, &path, None)?.check()
    }

    fn load(&self) -> Result<Option<Metadata>> {
        let answer = self.client.call(Method::GET, &self.name.table_path(), None)?;
        if answer.status == StatusCode::NOT_FOUND { Ok(None) } else { Ok(Some(answer.parse::<Loaded>()?.metadata)) }
    }

    fn create(&self, ours: &Metadata) -> Result<Metadata> {
        let namespace = &self.name.namespace;
        // Asking first spares a role that may create tables the right to create namespaces.
        if self.client.call(Method::GET, &self.name.namespace_path(), None)?.status == StatusCode::NOT_FOUND {
            for depth in 1..=namespace.len() {
                let request = json!({"namespace": namespace[..depth], "properties": {}});
                let answer = self.client.call(Method::POST, "namespaces", Some(request))?;
                if depth == namespace.len() && answer.status != StatusCode::CONFLICT {
                    answer.check()?;
                }
            }
        }
        let path = format!("{}/tables", self.name.namespace_path());
        let request = commit::creation(&self.name.name, ours);
        Ok(self.client.call(Method::POST, &path, Some(request))?.parse::<Loaded>()?.metadata)
    }
}
