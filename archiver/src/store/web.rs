//! Files on web servers. Many servers cannot send a range, so a file is downloaded whole before it is read.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use object_store::http::{HttpBuilder, HttpStore};
use object_store::path::Path;
use object_store::{ClientOptions, ObjectStoreExt, RetryConfig};
use url::Url;

use super::object::Object;
use super::{Reach, Task};
use crate::error::{Error, Result};

#[derive(Debug)]
pub(super) struct WebFile {
    address: String,
    client: Arc<HttpStore>,
    timeout: Duration,
    spool_directory: PathBuf,
}

pub(super) fn is_address(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

pub(super) fn shown(address: &str) -> String {
    Url::parse(address).map_or_else(|_| "http://...".into(), |url| url.origin().ascii_serialization() + url.path())
}

pub(super) fn find(address: &str, reach: &Reach) -> Result<Option<Object>> {
    let options = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
    let retries = RetryConfig { max_retries: 2, retry_timeout: reach.timeout / 2, ..RetryConfig::default() };
    let client = HttpBuilder::new().with_url(address).with_client_options(options).with_retry(retries).build();
    let client = Arc::new(client.map_err(|_| Error::invalid_location(&shown(address), "it is not a web address"))?);
    let (timeout, spool_directory) = (reach.timeout, reach.spool_directory.clone());
    let file = WebFile { address: address.to_owned(), client: Arc::clone(&client), timeout, spool_directory };
    // A GET whose body is dropped: a signed address often allows no HEAD.
    match file.request(async move { Ok(client.get(&Path::default()).await?.meta) }) {
        Err(Error::Missing { .. }) => Ok(None),
        other => Ok(Some(Object::on_web(shown(address), other?, file))),
    }
}

impl WebFile {
    pub fn download(&self) -> Result<std::fs::File> {
        let client = Arc::clone(&self.client);
        let mut body = self.request(async move { Ok(client.get(&Path::default()).await?.into_stream()) })?;
        let mut file = tempfile::tempfile_in(&self.spool_directory)?;
        loop {
            let (chunk, rest) = self.request(async move { Ok((body.try_next().await?, body)) })?;
            let Some(chunk) = chunk else { return Ok(file) };
            file.write_all(&chunk)?;
            body = rest;
        }
    }

    fn request<T: Send + 'static>(
        &self,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> Result<T> {
        let url = shown(&self.address);
        let outcome = Task::spawn(async move { Ok(request.await) }, url.clone(), self.timeout)?.wait()?;
        outcome.map_err(|error| match error {
            object_store::Error::NotFound { .. } => Error::Missing { url },
            other => {
                let text = other.to_string();
                let words: Vec<_> = text.split_whitespace().filter(|word| !word.contains("://")).collect();
                Error::store(&url, words.join(" "))
            }
        })
    }
}
