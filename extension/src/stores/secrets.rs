//! Storage secrets, each for the URLs below its scope.

use coldfront_archiver::{Credentials, Store, StoreOptions, UrlStyle};
use pgrx::iter::TableIterator;
use pgrx::{name, pg_extern};

use super::vault::Vault;
use crate::management::required;
use crate::pg::error::{self, Error, OrRaise, Result};

/// By scope.
const SECRETS: Vault<Credentials> = Vault::new(c"secrets");

/// The scope that covers all of a kind of store, and the function that sets a secret for it.
const KINDS: [(&str, &str); 3] =
    [("s3://", "set_storage_secret"), ("gs://", "set_storage_secret_gcs"), ("az://", "set_storage_secret_azure")];

/// `None` for a URL that needs no secret.
pub fn setter_for(url: &str) -> Option<&'static str> {
    KINDS.iter().find(|(scheme, _)| url.starts_with(scheme)).map(|(_, setter)| *setter)
}

/// The secret with the longest scope that is the URL or a directory above it.
pub fn find(url: &str) -> Result<Option<Credentials>> {
    let url = Store::normalize(url)?;
    let covers = |scope: &str| {
        url.strip_prefix(scope).is_some_and(|rest| scope.ends_with('/') || rest.is_empty() || rest.starts_with('/'))
    };
    let covering = SECRETS.load()?.into_iter().filter(|(scope, _)| covers(scope));
    Ok(covering.max_by_key(|(scope, _)| scope.len()).map(|(_, credentials)| credentials))
}

fn normalize_scope(scope: &str) -> Result<String> {
    if KINDS.iter().any(|(scheme, _)| *scheme == scope) { Ok(scope.to_owned()) } else { Ok(Store::normalize(scope)?) }
}

/// Replaces the secret of the same scope.
fn set(scheme: &str, scope: Option<&str>, credentials: impl FnOnce() -> Result<Credentials>) {
    error::hide_statement_from_log();
    let checked = || {
        let (credentials, scope) = (credentials()?, normalize_scope(scope.unwrap_or(scheme))?);
        if !scope.starts_with(scheme) {
            return Err(Error::invalid_parameter(format!("the scope of this secret must begin with \"{scheme}\"")));
        }
        let example = if scope == scheme { format!("{scheme}bucket") } else { scope.clone() };
        Store::open(&example, &StoreOptions { credentials: Some(credentials.clone()), ..StoreOptions::default() })?;
        SECRETS.change(|secrets| drop(secrets.insert(scope, credentials)))
    };
    checked().or_raise();
}

/// An endpoint that names its scheme keeps it.
fn endpoint_url(endpoint: Option<&str>, use_ssl: Option<bool>) -> Option<String> {
    let scheme = if use_ssl == Some(false) { "http" } else { "https" };
    endpoint
        .map(|endpoint| if endpoint.contains("://") { endpoint.to_owned() } else { format!("{scheme}://{endpoint}") })
}

#[pg_extern]
#[expect(clippy::too_many_arguments, reason = "the SQL interface")]
fn set_storage_secret(
    key_id: Option<&str>,
    secret: Option<&str>,
    endpoint: Option<&str>,
    region: Option<&str>,
    url_style: Option<&str>,
    use_ssl: Option<bool>,
    scope: Option<&str>,
    session_token: Option<&str>,
) {
    set("s3://", scope, || {
        let url_style = match url_style {
            None => None,
            Some("path") => Some(UrlStyle::Path),
            Some("vhost") => Some(UrlStyle::VirtualHosted),
            Some(_) => {
                return Err(Error::invalid_parameter("invalid value for url_style").hint("Use 'path' or 'vhost'."));
            }
        };
        Ok(Credentials::S3 {
            key_id: required("key_id", key_id)?.into(),
            secret: required("secret", secret)?.into(),
            session_token: session_token.map(Into::into),
            region: required("region", region)?.to_owned(),
            endpoint: endpoint_url(endpoint, use_ssl),
            url_style,
        })
    });
}

#[pg_extern]
fn set_storage_secret_gcs(
    service_account_key: Option<&str>,
    endpoint: Option<&str>,
    use_ssl: Option<bool>,
    scope: Option<&str>,
) {
    set("gs://", scope, || {
        let key = required("service_account_key", service_account_key)?;
        if !serde_json::from_str::<serde_json::Value>(key).is_ok_and(|key| key["private_key"].is_string()) {
            return Err(Error::invalid_parameter("invalid service account key")
                .hint("Pass the contents of the key's JSON file."));
        }
        Ok(Credentials::Gcs { service_account_key: key.into(), endpoint: endpoint_url(endpoint, use_ssl) })
    });
}

#[pg_extern]
fn set_storage_secret_azure(
    account: Option<&str>,
    key: Option<&str>,
    sas_token: Option<&str>,
    endpoint: Option<&str>,
    use_ssl: Option<bool>,
    scope: Option<&str>,
) {
    set("az://", scope, || {
        let (account, endpoint) = (required("account", account)?.to_owned(), endpoint_url(endpoint, use_ssl));
        match (key, sas_token) {
            (Some(key), None) => Ok(Credentials::AzureKey { account, key: key.into(), endpoint }),
            (None, Some(token)) => Ok(Credentials::AzureSas { account, token: token.into(), endpoint }),
            _ => Err(Error::invalid_parameter("exactly one of key and sas_token must be given")),
        }
    });
}

#[pg_extern]
fn drop_storage_secret(scope: &str) -> bool {
    normalize_scope(scope).and_then(|scope| SECRETS.change(|secrets| secrets.remove(&scope).is_some())).or_raise()
}

#[pg_extern]
fn storage_secrets() -> TableIterator<'static, (name!(scope, String), name!(endpoint, Option<String>))> {
    let describe = |(scope, credentials): (String, Credentials)| (scope, credentials.endpoint().map(str::to_owned));
    TableIterator::new(SECRETS.load().or_raise().into_iter().map(describe))
}
