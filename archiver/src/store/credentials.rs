//! How to reach an object store and prove who we are. Secrets print as `[secret]`, and only serializing reveals them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Text that must reach no log or error.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(pub(super) String);

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

const REDACTED: &str = "[secret]";

impl Secret {
    pub(crate) fn reveal(&self) -> &str {
        &self.0
    }

    /// Whether it can stand in a header.
    pub(crate) fn is_printable(&self) -> bool {
        !self.0.is_empty() && self.0.bytes().all(|byte| (b' '..=b'~').contains(&byte))
    }

    pub(crate) fn hide_in(&self, text: &str) -> String {
        text.replace(&self.0, REDACTED)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(REDACTED)
    }
}

/// Where an S3 request names its bucket.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum UrlStyle {
    Path,
    VirtualHosted,
}

/// An `endpoint` is a URL that begins with `http://` or `https://` and does not name the bucket. Without one, requests
/// go to the provider's own service.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Credentials {
    /// For `s3://`.
    S3 {
        key_id: Secret,
        secret: Secret,
        session_token: Option<Secret>,
        region: String,
        endpoint: Option<String>,
        /// By default virtual-hosted on AWS, and path style elsewhere.
        url_style: Option<UrlStyle>,
    },
    /// For `gs://`: the JSON of a service account's key.
    Gcs { service_account_key: Secret, endpoint: Option<String> },
    /// For `az://`: a storage account's shared key.
    AzureKey { account: String, key: Secret, endpoint: Option<String> },
    /// For `az://`: the query string of a shared access signature.
    AzureSas { account: String, token: Secret, endpoint: Option<String> },
    /// Whatever the process's environment gives, or else the cloud instance's metadata service.
    Ambient,
}

impl Credentials {
    pub fn endpoint(&self) -> Option<&str> {
        match self {
            Self::S3 { endpoint, .. }
            | Self::Gcs { endpoint, .. }
            | Self::AzureKey { endpoint, .. }
            | Self::AzureSas { endpoint, .. } => endpoint.as_deref(),
            Self::Ambient => None,
        }
    }

    pub(super) fn secrets(&self) -> Vec<&Secret> {
        match self {
            Self::S3 { key_id, secret, session_token, .. } => {
                [key_id, secret].into_iter().chain(session_token).collect()
            }
            Self::Gcs { service_account_key: secret, .. }
            | Self::AzureKey { key: secret, .. }
            | Self::AzureSas { token: secret, .. } => vec![secret],
            Self::Ambient => vec![],
        }
    }
}
