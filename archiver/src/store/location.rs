//! The URL of a table's directory. Its path is taken literally: a space is a space, and `%20` is three characters.

use object_store::path::Path;
use url::Url;

use crate::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    S3,
    Gcs,
    Azure,
}

#[derive(Debug)]
pub(super) struct Location {
    /// Without doubled or final slashes.
    pub url: String,
    /// `None` for local disk.
    pub service: Option<Service>,
    pub bucket: String,
    pub prefix: Path,
}

impl Location {
    pub fn parse(url: &str) -> Result<Self> {
        // A query or a user name may be a misplaced secret, which the error must not repeat.
        let shown = url.split('?').next().unwrap_or_default();
        let invalid = |reason: &str| Error::invalid_location(shown, reason);
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.contains(['@', ':']) {
            let reason = "only a bucket's name may follow the scheme; endpoints and keys belong in a storage secret";
            return Err(Error::invalid_location(&format!("{scheme}://..."), reason));
        }
        let service = match scheme {
            "file" => None,
            "s3" => Some(Service::S3),
            "gs" => Some(Service::Gcs),
            "az" => Some(Service::Azure),
            _ => return Err(invalid("it must begin with file://, s3://, gs:// or az://")),
        };
        if rest.contains(['?', '#']) || rest.contains(char::is_control) {
            return Err(invalid("it must not contain \"?\", \"#\" or control characters"));
        }
        let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        match service {
            None if !bucket.is_empty() || segments.is_empty() => {
                return Err(invalid("it must name a directory by its absolute path, as in file:///var/lib/lake"));
            }
            Some(_) if !is_plain_name(bucket) => {
                return Err(invalid("a bucket's name consists of letters, digits, dots, hyphens and underscores"));
            }
            _ => {}
        }
        let path = segments.join("/");
        let prefix = Path::parse(&path).map_err(|_| invalid("it must not contain \".\" or \"..\" as a directory"))?;
        let url = format!("{scheme}://{bucket}/{path}").trim_end_matches('/').to_owned();
        Ok(Self { url, service, bucket: bucket.to_owned(), prefix })
    }
}

/// Whether a name can become part of a host name or a path as it is.
pub(crate) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

/// Whether text is a web address that a path can be added to, and that has no place for a secret.
pub(crate) fn is_plain_endpoint(text: &str) -> bool {
    let is_plain = |url: Url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None)
    };
    text.bytes().all(|byte| byte.is_ascii_graphic()) && Url::parse(text).is_ok_and(is_plain)
}
