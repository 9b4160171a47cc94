//! The URL of a user's file, or of several by wildcards: `*` and `?` within a name, and `**` for any directories.
//!
//! As for a table's directory, the path is taken literally. Only a web address is percent-encoded.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use glob::{MatchOptions, Pattern};
use object_store::ObjectStoreExt;

use super::object::Object;
use super::{Store, WebHosts, web};
use crate::error::{Error, Fault, Result};
use crate::threads::check_interrupt;

const WILDCARDS: [char; 2] = ['*', '?'];
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

#[derive(Debug, Clone)]
pub struct FileUrl {
    /// Up to the last slash before any wildcard. For a web address, all of it.
    directory: String,
    rest: String,
}

/// What it takes to get at a URL.
pub struct Reach {
    /// The store at [`FileUrl::directory`], unless the URL is a web address.
    pub store: Option<Store>,
    pub web_hosts: WebHosts,
    pub timeout: Duration,
    /// Takes unnamed temporary files.
    pub spool_directory: PathBuf,
}

impl FileUrl {
    /// Whether the text is meant as a URL rather than as a path.
    pub fn is_url(text: &str) -> bool {
        let is_scheme = |scheme: &str| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
        text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
    }

    pub fn parse(text: &str) -> Result<Self> {
        if web::is_address(text) {
            return Ok(Self { directory: text.to_owned(), rest: String::new() });
        }
        let fixed = &text[..text.find(WILDCARDS).unwrap_or(text.len())];
        let (directory, rest) = text.split_at(fixed.rfind('/').map_or(text.len(), |slash| slash + 1));
        let url = Self { directory: Store::normalize(directory)?, rest: rest.to_owned() };
        if rest.split('/').any(|name| ["", ".", ".."].contains(&name)) {
            return Err(Error::invalid_location(text, "it must end in a file's name or in a wildcard such as *.csv"));
        }
        url.pattern("")?;
        Ok(url)
    }

    /// `None` for a web address.
    pub fn directory(&self) -> Option<&str> {
        (!self.rest.is_empty()).then_some(&self.directory)
    }

    /// What follows the directory.
    pub fn name(&self) -> &str {
        &self.rest
    }

    /// The scheme, and for a web address also the host and the port.
    pub fn site(&self) -> String {
        let parts = if self.directory().is_some() { 1 } else { 3 };
        self.to_string().split('/').take(parts).collect()
    }

    pub fn is_local(&self) -> bool {
        self.directory.starts_with("file:")
    }

    pub fn has_wildcard(&self) -> bool {
        self.rest.contains(WILDCARDS)
    }

    /// The files that exist, ordered by URL.
    pub fn find(&self, reach: &Reach) -> Result<Vec<Object>> {
        let mut found = match (&reach.store, self.directory.strip_prefix("file://")) {
            (None, _) => web::find(&self.directory, reach)?.into_iter().collect(),
            (_, Some(directory)) => self.find_on_disk(directory)?,
            (Some(store), None) if self.has_wildcard() => {
                let (pattern, prefix) = (self.pattern("")?, store.0.location.prefix.as_ref());
                let listed = store.list_remote("")?.into_iter().filter_map(|object| {
                    let path = object.location.as_ref()[prefix.len()..].trim_start_matches('/').to_owned();
                    pattern.matches_with(&path, MATCHING).then(|| Object::stored(store, path, object))
                });
                listed.collect()
            }
            (Some(store), None) => {
                match store.start(&self.rest, |objects, key| async move { objects.head(&key).await })?.wait() {
                    Err(Error::Missing { .. }) => Vec::new(),
                    other => vec![Object::stored(store, self.rest.clone(), other?)],
                }
            }
        };
        found.sort_unstable_by(|left, right| left.url.cmp(&right.url));
        Ok(found)
    }

    /// Whether a wildcard has matched what Spark and Hadoop keep beside their data, or are still writing.
    pub fn is_bookkeeping(&self, found: &Object) -> bool {
        let matched = found.url.get(self.directory.len()..).filter(|_| self.has_wildcard()).unwrap_or_default();
        matched.split('/').any(|name| ["_SUCCESS", "_metadata", "_common_metadata", "_temporary"].contains(&name))
    }

    pub fn missing(&self) -> Error {
        let message = if self.has_wildcard() {
            format!("no file matches \"{self}\"")
        } else {
            format!("file \"{self}\" does not exist")
        };
        let may_be_directory = self.directory().is_some() && !self.has_wildcard() && !self.rest.contains('.');
        let hint = may_be_directory.then(|| "For the files in a directory, add a wildcard such as /*.parquet.".into());
        Error::File { fault: Fault::Missing, message, hint }
    }

    fn find_on_disk(&self, directory: &str) -> Result<Vec<Object>> {
        let failed = |error: io::Error| Error::store(&self.to_string(), error);
        let mut found = Vec::new();
        let mut add = |path: &Path| match fs::metadata(path) {
            Ok(metadata) if metadata.is_file() => Object::on_disk(path, &metadata).map(|object| found.push(object)),
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Err(error),
            _ => Ok(()),
        };
        if self.has_wildcard() {
            let pattern = self.pattern(&format!("{}/", Pattern::escape(directory)))?;
            for path in glob::glob_with(pattern.as_str(), MATCHING).expect("the pattern has been compiled") {
                check_interrupt()?;
                let path = path.map_err(|error| failed(error.into()))?;
                if !is_being_written(&path) {
                    add(&path).map_err(failed)?;
                }
            }
        } else {
            add(&Path::new(directory).join(&self.rest)).map_err(failed)?;
        }
        Ok(found)
    }

    /// Brackets stand for themselves, and an extension after the last wildcard matches in either case.
    fn pattern(&self, prefix: &str) -> Result<Pattern> {
        let tail = self.rest.rfind(['*', '?', '/']).unwrap_or(0);
        let extension = self.rest[tail..].find('.').map_or(self.rest.len(), |dot| tail + dot);
        let mut pattern = prefix.to_owned();
        for (offset, character) in self.rest.char_indices() {
            match character {
                '[' | ']' => pattern.extend(['[', character, ']']),
                letter if offset > extension && letter.is_ascii_alphabetic() => {
                    pattern.extend(['[', letter.to_ascii_lowercase(), letter.to_ascii_uppercase(), ']']);
                }
                other => pattern.push(other),
            }
        }
        if self.rest.rsplit('/').next() == Some("**") {
            pattern.push_str("/*");
        }
        Pattern::new(&pattern).map_err(|_| {
            Error::invalid_location(&self.to_string(), "** must stand alone between slashes, as in **/*.csv")
        })
    }
}

/// An upload to local disk is called `name#1` until it is whole.
fn is_being_written(path: &Path) -> bool {
    path.to_string_lossy().rsplit_once('#').is_some_and(|(_, suffix)| suffix.parse::<u32>().is_ok())
}

/// Leaves out a web address's password and query, which may be secret.
impl std::fmt::Display for FileUrl {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.directory() {
            Some(directory) => write!(formatter, "{directory}/{}", self.rest),
            None => formatter.write_str(&web::shown(&self.directory)),
        }
    }
}
