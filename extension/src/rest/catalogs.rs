//! The REST catalogs that this database knows, by name, and the functions that define them.

use coldfront_archiver::rest::{Authentication, Catalog};
use pgrx::iter::TableIterator;
use pgrx::{name, pg_extern};

use crate::management::required;
use crate::pg::error::{self, Error, OrRaise, Result, SqlState};
use crate::stores::vault::Vault;

const CATALOGS: Vault<Catalog> = Vault::new(c"catalogs");

pub fn find(name: &str) -> Result<Option<Catalog>> {
    Ok(CATALOGS.load()?.remove(name))
}

pub fn get(name: &str) -> Result<Catalog> {
    find(name)?.ok_or_else(|| {
        Error::new(SqlState::ERRCODE_UNDEFINED_OBJECT, format!("REST catalog \"{name}\" does not exist"))
            .hint("Define it with coldfront.set_rest_catalog().")
    })
}

#[pg_extern]
#[expect(clippy::too_many_arguments, reason = "the SQL interface")]
fn set_rest_catalog(
    name: Option<String>,
    uri: Option<String>,
    warehouse: Option<String>,
    prefix: Option<String>,
    token: Option<&str>,
    client_id: Option<String>,
    client_secret: Option<&str>,
    oauth_scope: Option<String>,
    oauth_uri: Option<String>,
    key_id: Option<&str>,
    secret: Option<&str>,
    session_token: Option<&str>,
    region: Option<String>,
    signing_name: Option<String>,
) {
    error::hide_statement_from_log();
    let set = || {
        let is_oauth = client_id.is_some() || client_secret.is_some() || oauth_uri.is_some();
        let is_sigv4 = key_id.or(secret).or(session_token).is_some();
        let authentication = match (token, is_oauth, is_sigv4) {
            (None, false, false) => Authentication::None,
            (Some(token), false, false) => Authentication::Bearer(token.into()),
            (None, true, false) => Authentication::OAuth2 {
                client_id: required("client_id", client_id)?,
                client_secret: required("client_secret", client_secret)?.into(),
                scope: required("oauth_scope", oauth_scope)?,
                token_uri: oauth_uri,
            },
            (None, false, true) => Authentication::SigV4 {
                key_id: required("key_id", key_id)?.into(),
                secret: required("secret", secret)?.into(),
                session_token: session_token.map(Into::into),
                region: required("region", region)?,
                service: required("signing_name", signing_name)?,
            },
            _ => {
                return Err(Error::invalid_parameter("a REST catalog takes only one kind of credentials")
                    .hint("Pass token, or client_id and client_secret, or key_id and secret."));
            }
        };
        let name = required("name", name)?;
        let catalog = Catalog { uri: required("uri", uri)?, warehouse, prefix, authentication };
        catalog.check().map_err(|reason| Error::invalid_parameter(format!("invalid REST catalog: {reason}")))?;
        CATALOGS.change(|catalogs| drop(catalogs.insert(name, catalog)))
    };
    set().or_raise();
}

#[pg_extern]
fn drop_rest_catalog(name: &str) -> bool {
    CATALOGS.change(|catalogs| catalogs.remove(name).is_some()).or_raise()
}

#[pg_extern]
fn rest_catalogs() -> TableIterator<
    'static,
    (name!(name, String), name!(uri, String), name!(warehouse, Option<String>), name!(authentication, &'static str)),
> {
    let describe = |(name, it): (String, Catalog)| (name, it.uri, it.warehouse, it.authentication.name());
    TableIterator::new(CATALOGS.load().or_raise().into_iter().map(describe))
}
