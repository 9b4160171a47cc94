//! One table's directory, on local disk or in an object store.
//!
//! An object appears whole or not at all, and is durable when the call that wrote it returns. Paths are relative to
//! the directory.

mod cache;
mod credentials;
mod file_url;
mod local;
mod location;
mod object;
mod remote;
mod task;
mod upload;
mod web;
mod web_hosts;

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use uuid::Uuid;

pub use cache::Cache;
pub use credentials::{Credentials, Secret, UrlStyle};
pub use file_url::{FileUrl, Reach};
use location::Location;
pub(crate) use location::{is_plain_endpoint, is_plain_name};
pub use object::Object;
pub(crate) use object::ObjectStream;
use remote::Bucket;
pub(crate) use task::Task;
pub(crate) use upload::{PART_BYTES, Upload};
pub use web_hosts::WebHosts;

use crate::error::{Error, Result};
use crate::threads::grace_period;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoreOptions {
    /// Needed for every location but a `file://` one.
    pub credentials: Option<Credentials>,
    /// How long a request to an object store may take, retries included.
    pub timeout: Duration,
    /// Holds blocks of data files from object stores.
    pub cache: Option<Cache>,
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self { credentials: None, timeout: Duration::from_secs(30), cache: None }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredObject {
    pub path: String,
    pub size: u64,
    pub modified: DateTime<Utc>,
}

#[derive(Debug, Clone)]
pub struct Store(Arc<Directory>);

#[derive(Debug)]
struct Directory {
    location: Location,
    /// `None` on local disk.
    bucket: Option<Bucket>,
    cache: Option<Cache>,
}

type Objects = Arc<dyn ObjectStore>;

impl Store {
    /// Checks the URL and the form of the credentials, without touching the store.
    pub fn open(url: &str, options: &StoreOptions) -> Result<Store> {
        let location = Location::parse(url)?;
        let bucket = location.service.map(|service| Bucket::new(service, &location, options)).transpose()?;
        let cache = bucket.as_ref().and(options.cache.clone());
        Ok(Store(Arc::new(Directory { location, bucket, cache })))
    }

    /// What [`url`](Self::url) would be for a store opened at this URL.
    pub fn normalize(url: &str) -> Result<String> {
        Ok(Location::parse(url)?.url)
    }

    /// The directory's URL, without a final slash.
    pub fn url(&self) -> &str {
        &self.0.location.url
    }

    /// Nothing is percent-encoded, because Iceberg's readers take locations literally.
    pub fn url_of(&self, path: &str) -> String {
        if path.is_empty() { self.url().to_owned() } else { format!("{}/{path}", self.url()) }
    }

    /// The inverse of [`url_of`](Self::url_of), for a URL inside the directory.
    pub fn path_of<'a>(&self, url: &'a str) -> Option<&'a str> {
        url.strip_prefix(self.url())?.strip_prefix('/')
    }

    pub fn is_local(&self) -> bool {
        self.0.bucket.is_none()
    }

    pub(crate) fn cache(&self) -> Option<&Cache> {
        self.0.cache.as_ref()
    }

    /// Writes, reads and deletes a small object.
    pub fn check_writable(&self) -> Result<()> {
        let path = format!("probe-{}", Uuid::new_v4());
        let probe = || {
            self.put(&path, path.clone())?;
            let read_back = self.get(&path);
            self.delete(&path)?;
            if read_back? == path {
                Ok(())
            } else {
                Err(Error::store(self.url(), "it returned other bytes than it took"))
            }
        };
        probe().map_err(|error| match error {
            Error::Store { source, .. } => Error::Store { url: self.url().to_owned(), source },
            Error::Missing { .. } => Error::store(self.url(), "the bucket does not exist"),
            other => other,
        })
    }

    pub fn put(&self, path: &str, bytes: impl Into<Bytes>) -> Result<()> {
        let payload = bytes.into().into();
        self.start(path, |objects, key| async move { objects.put(&key, payload).await })?.wait()?;
        self.make_durable(path)
    }

    /// Writes the object unless it exists, and returns whether it did.
    pub fn put_if_absent(&self, path: &str, bytes: impl Into<Bytes>) -> Result<bool> {
        let payload = bytes.into().into();
        let task = self.start(path, |objects, key| async move {
            match objects.put_opts(&key, payload, PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                other => other.map(|_| true),
            }
        });
        let created = task?.wait()?;
        self.make_durable(path)?;
        Ok(created)
    }

    pub fn get(&self, path: &str) -> Result<Bytes> {
        self.start_get(path)?.wait()
    }

    pub(crate) fn start_get(&self, path: &str) -> Result<Task<Bytes>> {
        self.start(path, |objects, key| async move { objects.get(&key).await?.bytes().await })
    }

    /// Asks for a range of an object. The answer is the object's size, and the bytes if that size is `expected_size`.
    pub(crate) fn start_get_range(
        &self,
        path: &str,
        range: Range<u64>,
        expected_size: u64,
    ) -> Result<Task<(u64, Bytes)>> {
        self.start(path, move |objects, key| async move {
            match objects.get_opts(&key, GetOptions::new().with_range(Some(range))).await {
                Ok(answer) if answer.meta.size == expected_size => Ok((expected_size, answer.bytes().await?)),
                Ok(answer) => Ok((answer.meta.size, Bytes::new())),
                // A range past the end of a truncated object has no error of its own kind.
                Err(error @ object_store::Error::Generic { .. }) => match objects.head(&key).await {
                    Ok(object) if object.size != expected_size => Ok((object.size, Bytes::new())),
                    _ => Err(error),
                },
                Err(error) => Err(error),
            }
        })
    }

    pub fn size(&self, path: &str) -> Result<u64> {
        Ok(self.start(path, |objects, key| async move { objects.head(&key).await })?.wait()?.size)
    }

    /// Succeeds if the object is already gone.
    pub fn delete(&self, path: &str) -> Result<()> {
        if self.is_local() && local::is_unfinished(path) {
            return local::delete(&self.key(path)?).map_err(|error| Error::store(&self.url_of(path), error));
        }
        match self.start_delete(path)?.wait() {
            Err(Error::Missing { .. }) => Ok(()),
            other => other,
        }
    }

    /// Deletes objects that nothing lists, without waiting long or minding interrupts. One that stays is an orphan.
    pub fn discard<'a>(&self, paths: impl Iterator<Item = &'a str>) {
        let deadline = Instant::now() + grace_period();
        let deletions: Vec<_> = paths.flat_map(|path| self.start_delete(path)).collect();
        deletions.into_iter().for_each(|deletion| deletion.settle(deadline));
    }

    /// On local disk, removes the directory if it holds nothing but empty directories. Buckets have no such thing.
    pub fn remove_if_empty(&self) {
        if self.is_local() {
            local::remove_empty_directories(&self.0.location.prefix);
        }
    }

    fn start_delete(&self, path: &str) -> Result<Task<()>> {
        self.start(path, |objects, key| async move { objects.delete(&key).await })
    }

    /// Every object below a subdirectory, or below the directory itself for `""`, ordered by path. On local disk this
    /// includes what a crash left of unfinished objects.
    pub fn list(&self, directory: &str) -> Result<Vec<StoredObject>> {
        let mut found = if self.is_local() {
            local::list(&self.key(directory)?).map_err(|error| Error::store(&self.url_of(directory), error))?
        } else {
            let listed = self.list_remote(directory)?.into_iter();
            listed
                .map(|it| StoredObject { path: it.location.into(), size: it.size, modified: it.last_modified })
                .collect()
        };
        let prefix = self.0.location.prefix.as_ref();
        for object in &mut found {
            object.path = object.path[prefix.len()..].trim_start_matches('/').to_owned();
        }
        found.sort_unstable_by(|left, right| left.path.cmp(&right.path));
        Ok(found)
    }

    fn list_remote(&self, directory: &str) -> Result<Vec<ObjectMeta>> {
        let mut stream = self.objects()?.list(Some(&self.key(directory)?));
        let mut found = Vec::new();
        loop {
            // The timeout is for a store that does not answer, so a long listing gets it once per thousand objects.
            let task = self.start(directory, |_, _| async move {
                let page: Vec<_> = futures::StreamExt::take(&mut stream, 1000).try_collect().await?;
                Ok((stream, page))
            });
            let (rest, page) = task?.wait()?;
            let is_last = page.len() < 1000;
            found.extend(page);
            if is_last {
                return Ok(found);
            }
            stream = rest;
        }
    }

    /// Copies an object to the same path in another store, a part at a time.
    pub fn copy_to(&self, path: &str, target: &Store) -> Result<()> {
        let size = self.size(path)?;
        let mut upload = Upload::new(target, path);
        for start in (0..size).step_by(PART_BYTES) {
            let (found, bytes) =
                self.start_get_range(path, start..size.min(start + PART_BYTES as u64), size)?.wait()?;
            if found != size {
                return Err(Error::damaged(&self.url_of(path), "it changed while it was being copied"));
            }
            upload.write_all(&bytes)?;
        }
        upload.finish()
    }

    fn key(&self, path: &str) -> Result<Path> {
        Path::parse(format!("{}/{path}", self.0.location.prefix))
            .map_err(|error| Error::invalid_location(&self.url_of(path), error))
    }

    fn objects(&self) -> Result<Objects> {
        match &self.0.bucket {
            Some(bucket) => bucket.client().map_err(|error| self.explain("", error)),
            None => Ok(Arc::new(LocalFileSystem::new())),
        }
    }

    /// Begins a request about one object.
    fn start<T, F>(&self, path: &str, request: impl FnOnce(Objects, Path) -> F) -> Result<Task<T>>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let request = request(self.objects()?, self.key(path)?);
        let (store, owned_path) = (self.clone(), path.to_owned());
        let request = async move { request.await.map_err(|error| store.explain(&owned_path, error)) };
        match &self.0.bucket {
            Some(bucket) => Task::spawn(request, self.url_of(path), bucket.timeout),
            None => Ok(Task::defer(request)),
        }
    }

    fn explain(&self, path: &str, error: object_store::Error) -> Error {
        let url = self.url_of(path);
        match (&self.0.bucket, error) {
            (_, object_store::Error::NotFound { .. }) => Error::Missing { url },
            (Some(bucket), error) => Error::store(&url, bucket.describe(&error)),
            (None, object_store::Error::Generic { source, .. }) => Error::store(&url, source),
            (None, error) => Error::store(&url, error),
        }
    }

    fn make_durable(&self, path: &str) -> Result<()> {
        if !self.is_local() {
            return Ok(());
        }
        local::sync(&self.key(path)?, &self.0.location.prefix).map_err(|error| Error::store(&self.url_of(path), error))
    }
}
