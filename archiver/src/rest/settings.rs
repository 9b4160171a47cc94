//! Where a REST catalog is, how to sign in to it, and what a table is called there.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::store::{Secret, is_plain_endpoint, is_plain_name};

/// All but what SigV4 calls unreserved, so that the path we sign is the one a server works out.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Catalog {
    /// Without the final `/v1`.
    pub uri: String,
    pub warehouse: Option<String>,
    /// What follows `/v1` in paths, for a catalog that does not say.
    pub prefix: Option<String>,
    pub authentication: Authentication,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Authentication {
    None,
    Bearer(Secret),
    /// Client credentials. With no `token_uri`, the catalog issues the tokens itself.
    OAuth2 {
        client_id: String,
        client_secret: Secret,
        scope: String,
        token_uri: Option<String>,
    },
    SigV4 {
        key_id: Secret,
        secret: Secret,
        session_token: Option<Secret>,
        region: String,
        service: String,
    },
}

impl Catalog {
    /// Refuses what could not stand in a URL or a header. The reason quotes nothing, as a secret may be misplaced.
    pub fn check(&self) -> Result<(), &'static str> {
        let mut uris = vec![&self.uri];
        match &self.authentication {
            Authentication::OAuth2 { token_uri, .. } => uris.extend(token_uri),
            Authentication::SigV4 { region, service, .. } if !is_plain_name(region) || !is_plain_name(service) => {
                return Err("its region or signing name is invalid");
            }
            _ => {}
        }
        if !uris.into_iter().all(|uri| is_plain_endpoint(uri)) {
            return Err("an address is not of the form https://host[:port][/path]");
        } else if !self.authentication.secrets().into_iter().all(Secret::is_printable) {
            return Err("a key or token is empty or holds other than printable ASCII characters");
        }
        Ok(())
    }
}

impl Authentication {
    pub fn name(&self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Bearer(_) => "bearer",
            Self::OAuth2 { .. } => "oauth2",
            Self::SigV4 { .. } => "sigv4",
        }
    }

    pub(super) fn secrets(&self) -> Vec<&Secret> {
        match self {
            Self::None => vec![],
            Self::Bearer(secret) | Self::OAuth2 { client_secret: secret, .. } => vec![secret],
            Self::SigV4 { key_id, secret, session_token, .. } => {
                [key_id, secret].into_iter().chain(session_token).collect()
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableName {
    pub namespace: Vec<String>,
    pub name: String,
}

impl TableName {
    /// Whether each part can be a segment of a path.
    pub fn is_valid(&self) -> bool {
        let is_segment = |part: &String| !matches!(part.as_str(), "" | "." | "..") && !part.contains(char::is_control);
        !self.namespace.is_empty() && self.namespace.iter().chain([&self.name]).all(is_segment)
    }

    pub(super) fn namespace_path(&self) -> String {
        format!("namespaces/{}", encode(&self.namespace.join("\x1f")))
    }

    pub(super) fn table_path(&self) -> String {
        format!("{}/tables/{}", self.namespace_path(), encode(&self.name))
    }
}

impl std::fmt::Display for TableName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}.{}", self.namespace.join("."), self.name)
    }
}

pub(super) fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}
