//! Authenticated requests to a REST catalog.
//!
//! Secrets go only to the addresses that were configured: no redirect is followed, nor an address that the catalog
//! suggests. Whatever of an answer ends up in an error has them taken out.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use futures::TryStreamExt;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpClient, HttpError, HttpRequest};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::settings::{Authentication, Catalog, encode};
use super::{CatalogError, Result};
use crate::error::{Error, with_causes};
use crate::store::{Secret, Task};

const MAX_ANSWER_BYTES: usize = 64 << 20;
const MAX_QUOTED_CHARACTERS: usize = 400;

/// Passes are minutes apart, so no connection is kept.
static HTTP: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
    let builder = reqwest::Client::builder().user_agent(concat!("ColdFront/", env!("CARGO_PKG_VERSION")));
    builder.redirect(reqwest::redirect::Policy::none()).pool_max_idle_per_host(0).build()
});

pub(super) struct Client<'a> {
    catalog: &'a Catalog,
    timeout: Duration,
    /// What paths are relative to, with a final slash.
    base: String,
    token: Option<Secret>,
}

pub(super) struct Answer {
    pub status: StatusCode,
    body: Vec<u8>,
    secrets: Vec<Secret>,
}

#[derive(Deserialize)]
struct Configuration {
    defaults: Option<HashMap<String, String>>,
    overrides: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
struct Grant {
    access_token: Secret,
}

impl<'a> Client<'a> {
    pub fn connect(catalog: &'a Catalog, timeout: Duration) -> Result<Self> {
        catalog.check().map_err(|reason| CatalogError::Refused(reason.into()))?;
        let mut client =
            Self { catalog, timeout, base: format!("{}/v1/", catalog.uri.trim_end_matches('/')), token: None };
        client.token = client.obtain_token()?;

        let query = catalog.warehouse.as_ref().map(|name| format!("?warehouse={}", encode(name))).unwrap_or_default();
        let Configuration { defaults, overrides } =
            client.call(Method::GET, &format!("config{query}"), None)?.parse()?;
        let [default, imposed] = [defaults, overrides].map(|properties| properties?.remove("prefix"));
        // A prefix is already in the form that it has in a path.
        if let Some(prefix) = imposed.or(catalog.prefix.clone()).or(default).filter(|prefix| !prefix.is_empty()) {
            client.base = format!("{}{}/", client.base, prefix.trim_matches('/'));
        }
        Ok(client)
    }

    /// A client lives for a few requests, so its token is never renewed.
    fn obtain_token(&self) -> Result<Option<Secret>> {
        match &self.catalog.authentication {
            Authentication::Bearer(token) => Ok(Some(token.clone())),
            Authentication::OAuth2 { client_id, client_secret, scope, token_uri } => {
                let form = url::form_urlencoded::Serializer::new(String::new())
                    .extend_pairs([("grant_type", "client_credentials"), ("client_id", client_id)])
                    .extend_pairs([("client_secret", client_secret.reveal()), ("scope", scope)])
                    .finish();
                let url = token_uri.clone().unwrap_or_else(|| format!("{}oauth/tokens", self.base));
                let request = request(Method::POST, &url, "application/x-www-form-urlencoded", form)?;
                Ok(Some(self.send(request)?.parse::<Grant>()?.access_token))
            }
            Authentication::None | Authentication::SigV4 { .. } => Ok(None),
        }
    }

    pub fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Answer> {
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let mut request = request(method, &format!("{}{path}", self.base), "application/json", body)?;
        if let Some(token) = &self.token {
            let header = HeaderValue::try_from(format!("Bearer {}", token.reveal()));
            request.headers_mut().insert(AUTHORIZATION, header.map_err(|_| malformed("its token"))?);
        } else if let Authentication::SigV4 { key_id, secret, session_token, region, service } =
            &self.catalog.authentication
        {
            let credential = AwsCredential {
                key_id: key_id.reveal().to_owned(),
                secret_key: secret.reveal().to_owned(),
                token: session_token.as_ref().map(|token| token.reveal().to_owned()),
            };
            AwsAuthorizer::new(&credential, service, region).authorize(&mut request, None);
        }
        self.send(request)
    }

    fn send(&self, request: HttpRequest) -> Result<Answer> {
        let http = HTTP.as_ref().map_err(|error| CatalogError::Refused(with_causes(error)))?;
        let exchange = exchange(HttpClient::new(http.clone()), request);
        let outcome = Task::spawn(async move { Ok(exchange.await) }, self.catalog.uri.clone(), self.timeout)?.wait();
        let (status, body) = match outcome {
            Err(Error::Store { source, .. }) => return Err(CatalogError::Unavailable(source.to_string())),
            outcome => outcome?.map_err(|error| CatalogError::Unavailable(with_causes(&error)))?,
        };
        if body.len() > MAX_ANSWER_BYTES {
            return Err(CatalogError::Refused(format!("its answer is longer than {MAX_ANSWER_BYTES} bytes")));
        }
        let secrets = self.catalog.authentication.secrets().into_iter().chain(&self.token).cloned().collect();
        Ok(Answer { status, body, secrets })
    }
}

async fn exchange(http: HttpClient, request: HttpRequest) -> std::result::Result<(StatusCode, Vec<u8>), HttpError> {
    let response = http.execute(request).await?;
    let (status, mut chunks, mut body) = (response.status(), response.into_body().bytes_stream(), Vec::new());
    while body.len() <= MAX_ANSWER_BYTES
        && let Some(chunk) = chunks.try_next().await?
    {
        body.extend(chunk);
    }
    Ok((status, body))
}

fn request(method: Method, url: &str, content_type: &'static str, body: String) -> Result<HttpRequest> {
    let mut request = HttpRequest::new(body.into());
    *request.method_mut() = method;
    *request.uri_mut() =
        Url::parse(url).ok().and_then(|url| url.as_str().parse().ok()).ok_or_else(|| malformed("its prefix"))?;
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    Ok(request)
}

fn malformed(what: &str) -> CatalogError {
    CatalogError::Refused(format!("{what} is not what an Iceberg REST catalog would give"))
}

impl Answer {
    pub fn check(&self) -> Result<()> {
        if self.status.is_success() {
            return Ok(());
        }
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        // The forms of Iceberg, of OAuth2 and of AWS.
        let said = [&body["error"]["message"], &body["error_description"], &body["error"], &body["message"]];
        let mut reason = format!("it answered {}", self.status);
        if let Some(said) = said.into_iter().find_map(Value::as_str) {
            let said = self.secrets.iter().fold(said.to_owned(), |text, secret| secret.hide_in(&text));
            reason += ": ";
            reason.extend(said.chars().filter(|character| !character.is_control()).take(MAX_QUOTED_CHARACTERS));
        }
        let is_passing = matches!(self.status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        Err(if is_passing || self.status.is_server_error() {
            CatalogError::Unavailable(reason)
        } else {
            CatalogError::Refused(reason)
        })
    }

    /// The parser's own message could quote a token.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        self.check()?;
        serde_json::from_slice(&self.body).map_err(|_| malformed("its answer"))
    }
}
