//! Chooses the directory for a table's files.

use coldfront_archiver::Store;
use uuid::Uuid;

use crate::catalog::directory::Directory;
use crate::pg::error::{Error, Result};
use crate::pg::label;
use crate::stores::ownership::Owner;
use crate::{settings, stores};

/// A directory of its own for a table, which we have written to.
pub fn new_directory(chosen: Option<&str>) -> Result<Directory> {
    chosen.map(stores::check_may_choose).transpose()?;
    let id = Uuid::new_v4();
    let location = match chosen.map_or_else(warehouse, |url| Ok(url.to_owned())) {
        // A dump must restore whole on any server. Its rows stay in the deltas until there is a warehouse.
        Err(_) if label::is_restoring_dump() => String::new(),
        base => writable_location(&base?, id)?,
    };
    Ok(Directory { id, location, owner: Owner::this_server(), swept_at: None })
}

pub fn warehouse() -> Result<String> {
    settings::warehouse().ok_or_else(|| {
        Error::wrong_state("coldfront.warehouse is not set")
            .hint("Run ALTER SYSTEM SET coldfront.warehouse = 's3://bucket/prefix' or 'file:///directory', then SELECT pg_reload_conf().")
    })
}

pub fn writable_location(base: &str, id: Uuid) -> Result<String> {
    let store = stores::open(&location_under(base, id)?)?;
    store.check_writable()?;
    Ok(store.url().to_owned())
}

/// A directory is always named by its id, so no two tables can share one.
pub fn location_under(url: &str, id: Uuid) -> Result<String> {
    let (url, name) = (Store::normalize(url)?, format!("/{id}"));
    Ok(if url.ends_with(&name) { url } else { url + &name })
}
