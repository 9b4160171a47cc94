//! Files on web servers. Many servers cannot send a range, so a file is downloaded whole before it is read.

use std::error::Error as StdError;
use std::fs::File;
use std::io::Write;
use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ETAG, LAST_MODIFIED};
use reqwest::redirect::Policy;
use reqwest::{Client, Response, StatusCode};
use url::Url;

use super::object::Object;
use super::{Reach, Task, WebHosts};
use crate::error::{Error, Fault, Result};

#[derive(Debug)]
pub(super) struct WebFile {
    address: Url,
    client: Client,
    timeout: Duration,
    spool_directory: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("\"{0}\" is not a public host")]
struct Refused(String);

impl Refused {
    fn of(url: &Url) -> Self {
        Self(url[url::Position::BeforeHost..url::Position::AfterPort].to_owned())
    }

    fn explain(&self, url: &str) -> Error {
        Error::File {
            fault: Fault::Denied,
            message: format!("permission denied to read \"{url}\": {self}"),
            hint: None,
        }
        .with_hint("A superuser can add it to coldfront.allowed_internal_hosts.")
    }
}

/// Gives the client only the addresses that it may connect to.
struct Resolver(WebHosts);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let hosts = self.0.clone();
        let resolve = move || {
            let found = (name.as_str(), 0).to_socket_addrs()?;
            let mut admitted = found.filter(|found| hosts.admits_address(name.as_str(), found.ip())).peekable();
            admitted.peek().ok_or_else(|| Refused(name.as_str().to_owned()))?;
            Ok(Box::new(admitted.collect::<Vec<_>>().into_iter()) as Addrs)
        };
        Box::pin(async { tokio::task::spawn_blocking(resolve).await? })
    }
}

pub(super) fn is_address(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

pub(super) fn shown(address: &str) -> String {
    Url::parse(address).map_or_else(|_| "http://...".into(), |url| url.origin().ascii_serialization() + url.path())
}

fn client(hosts: &WebHosts) -> reqwest::Result<Client> {
    let (for_redirects, resolver) = (hosts.clone(), Arc::new(Resolver(hosts.clone())));
    let redirects = Policy::custom(move |attempt| match Refused::of(attempt.url()) {
        _ if for_redirects.admits_url(attempt.url()) => Policy::default().redirect(attempt),
        refused => attempt.error(refused),
    });
    // A referrer would tell the next server the query, which may be a secret.
    let client = Client::builder().user_agent("ColdFront").referer(false).redirect(redirects).dns_resolver(resolver);
    // A proxy would resolve names itself, unseen.
    if matches!(hosts, WebHosts::Any) { client } else { client.no_proxy() }.build()
}

pub(super) fn find(address: &str, reach: &Reach) -> Result<Option<Object>> {
    let url = shown(address);
    let address = Url::parse(address).map_err(|_| Error::invalid_location(&url, "it is not a web address"))?;
    if !reach.web_hosts.admits_url(&address) {
        return Err(Refused::of(&address).explain(&url));
    }
    let client = client(&reach.web_hosts).map_err(|error| explain(&url, error))?;
    let file = WebFile { address, client, timeout: reach.timeout, spool_directory: reach.spool_directory.clone() };
    // A GET whose body is dropped: a signed address often allows no HEAD.
    let answer = match file.get() {
        Err(Error::Missing { .. }) => return Ok(None),
        other => other?,
    };
    let Some(size) = answer.content_length() else { return Object::spooled(&url, file.spool(answer)?).map(Some) };
    let header = |name| answer.headers().get(name)?.to_str().ok();
    let modified = header(LAST_MODIFIED).and_then(|text| DateTime::parse_from_rfc2822(text).ok());
    let modified = modified.map_or_else(Utc::now, Into::into);
    Ok(Some(Object::on_web(url, size, modified, header(ETAG).map(str::to_owned), file)))
}

impl WebFile {
    pub fn download(&self) -> Result<File> {
        self.spool(self.get()?)
    }

    fn get(&self) -> Result<Response> {
        let (answer, url) = (self.request(self.client.get(self.address.clone()).send())?, shown(self.address.as_str()));
        match answer.status() {
            StatusCode::OK => Ok(answer),
            StatusCode::NOT_FOUND => Err(Error::Missing { url }),
            status => Err(Error::store(&url, format!("the server answered {status}"))),
        }
    }

    fn spool(&self, mut answer: Response) -> Result<File> {
        let mut file = tempfile::tempfile_in(&self.spool_directory)?;
        loop {
            let (chunk, rest) = self.request(async move { Ok((answer.chunk().await?, answer)) })?;
            let Some(chunk) = chunk else { return Ok(file) };
            file.write_all(&chunk)?;
            answer = rest;
        }
    }

    fn request<T: Send + 'static>(
        &self,
        request: impl Future<Output = reqwest::Result<T>> + Send + 'static,
    ) -> Result<T> {
        let url = shown(self.address.as_str());
        Task::spawn(async move { Ok(request.await) }, url.clone(), self.timeout)?
            .wait()?
            .map_err(|error| explain(&url, error))
    }
}

fn explain(url: &str, error: reqwest::Error) -> Error {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &(dyn StdError + 'static)), |&error| error.source());
    match causes.clone().find_map(|cause| cause.downcast_ref::<Refused>()) {
        Some(refused) => refused.explain(url),
        None => Error::store(url, causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")),
    }
}
