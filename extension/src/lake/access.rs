//! Decides who may read and write which URL.
//!
//! A managed table's files are off limits, since they would bypass its grants. Only a superuser may read them, and
//! nobody may write or delete there. Likewise only a superuser reaches web servers in the server's own network.

use std::collections::HashMap;
use std::path::Path;

use coldfront_archiver::{FileUrl, Object, Reach, Store, WebHosts};
use pgrx::pg_sys::Oid;
use uuid::Uuid;

use crate::catalog::directory::Directory;
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::{record, roles, temporary, transaction};
use crate::stores::ownership::OWNER_OBJECT;
use crate::{settings, stores};

pub struct Access {
    role: Oid,
    /// Which of the directories that are named like a table's are one.
    managed: HashMap<String, bool>,
}

fn denied(message: String) -> Error {
    Error::new(SqlState::ERRCODE_INSUFFICIENT_PRIVILEGE, message)
}

fn belongs_to_a_table(url: impl std::fmt::Display) -> Error {
    denied(format!("\"{url}\" is in the directory of a table that ColdFront manages")).hint("Query the table instead.")
}

impl Access {
    pub fn of(role: Oid) -> Self {
        Self { role, managed: HashMap::new() }
    }

    pub fn of_current_user() -> Self {
        Self::of(transaction::current_user())
    }

    fn check(&self, text: &str, verb: &str, needed: [&str; 2]) -> Result<FileUrl> {
        let url = FileUrl::parse(text)?;
        match needed[..1 + usize::from(url.is_local())].iter().find(|name| !roles::has_privileges_of(self.role, name)) {
            None => Ok(url),
            Some(name) => Err(denied(format!("permission denied to {verb} \"{url}\""))
                .detail(format!("Role \"{}\" lacks the privileges of \"{name}\".", roles::name(self.role)))),
        }
    }

    /// Checks the roles, without touching the store.
    pub fn readable(&self, url: &str) -> Result<FileUrl> {
        self.check(url, "read", ["lake_read", "pg_read_server_files"])
    }

    /// The files that exist. A wildcard passes over those that are off limits.
    pub fn find(&mut self, url: &FileUrl) -> Result<Vec<Object>> {
        let store = url.directory().map(stores::open).transpose()?;
        let web_hosts = if store.is_some() || roles::is_superuser(self.role) { WebHosts::Any } else { public_hosts()? };
        let reach =
            Reach { store, web_hosts, timeout: settings::store_timeout(), spool_directory: temporary::directory()? };
        if url.directory().is_none() || roles::is_superuser(self.role) {
            return Ok(url.find(&reach)?);
        } else if self.is_managed(&url.to_string())? {
            return Err(belongs_to_a_table(url));
        }
        let mut found = Vec::new();
        for object in url.find(&reach)? {
            if !self.is_managed(&object.url)? {
                found.push(object);
            }
        }
        Ok(found)
    }

    /// Those of them that hold data.
    pub fn find_data(&mut self, url: &FileUrl) -> Result<Vec<Object>> {
        Ok(self.find(url)?.into_iter().filter(|found| !url.is_bookkeeping(found)).collect())
    }

    /// The file at a URL without wildcards, if there is one.
    pub fn look_up(&mut self, url: &str) -> Result<(FileUrl, Option<Object>)> {
        let url = without_wildcards(self.readable(url)?)?;
        self.find(&url).map(|mut found| (url, found.pop()))
    }

    pub fn find_one(&mut self, url: &str) -> Result<Object> {
        let (url, found) = self.look_up(url)?;
        Ok(found.ok_or_else(|| url.missing())?)
    }

    /// A file that an Iceberg table's metadata names. Whoever wrote that chose the place, and must not reach with our
    /// role's rights into the server's disk, its network or a managed table.
    pub fn find_named_in(&mut self, metadata: &Object, url: &str) -> Result<Object> {
        let (own, named) = (FileUrl::parse(&metadata.url)?, FileUrl::parse(url)?);
        if own.site() != named.site() && !own.is_local() {
            return Err(denied(format!("\"{own}\" names a file in another kind of store, or on another web server"))
                .detail(format!("The file is \"{named}\".")));
        } else if named.directory().is_some()
            && self.is_managed(&named.to_string())?
            && !self.is_managed(&metadata.url)?
        {
            return Err(belongs_to_a_table(named));
        }
        self.find_one(url)
    }

    /// The store and the path at which a file may be written or deleted.
    pub fn writable(&mut self, url: &str) -> Result<(Store, String)> {
        let url = without_wildcards(self.check(url, "write", ["lake_write", "pg_write_server_files"])?)?;
        let directory = url.directory().ok_or_else(|| Error::unsupported(format!("\"{url}\" can only be read")))?;
        if self.is_managed(&url.to_string())? {
            return Err(belongs_to_a_table(url));
        }
        Ok((stores::open(directory)?, url.name().to_owned()))
    }

    /// A table's directory is named by its id. One of another database or server is known by the object that names
    /// its owner.
    fn is_managed(&mut self, url: &str) -> Result<bool> {
        let url =
            url.strip_prefix("file://").map_or_else(|| url.to_owned(), |path| format!("file://{}", resolved(path)));
        for (end, _) in url.match_indices('/') {
            let directory = &url[..end];
            let Some(id) = directory.rsplit('/').next().and_then(|name| Uuid::try_parse(name).ok()) else { continue };
            if !self.managed.contains_key(directory) {
                let is_managed = record::find_one::<Directory>(&[&id]).is_some()
                    || match stores::open(directory)?.size(OWNER_OBJECT) {
                        Err(coldfront_archiver::Error::Missing { .. }) => false,
                        found => found.map(|_| true)?,
                    };
                self.managed.insert(directory.to_owned(), is_managed);
            }
            if self.managed[directory] {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn public_hosts() -> Result<WebHosts> {
    WebHosts::public_and(&settings::allowed_internal_hosts()).map_err(|entry| {
        Error::invalid_parameter(format!("coldfront.allowed_internal_hosts has the invalid entry \"{entry}\""))
            .hint("List hosts as name, name:port or [IPv6 address], separated by commas.")
    })
}

fn without_wildcards(url: FileUrl) -> Result<FileUrl> {
    if url.has_wildcard() {
        Err(Error::invalid_parameter(format!("\"{url}\" must name one file, without * or ?")))
    } else {
        Ok(url)
    }
}

/// The path with the links resolved in as much of it as exists.
fn resolved(path: &str) -> String {
    let path = Path::new(path);
    let real = path.ancestors().find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)));
    real.as_deref().unwrap_or(path).to_string_lossy().trim_end_matches('/').to_owned()
}
