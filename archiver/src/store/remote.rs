//! Clients for S3, Google Cloud Storage and Azure.
//!
//! Left without credentials, each of these clients would ask the cloud's metadata service for some. So one is built
//! only with explicit credentials, or with [`Credentials::Ambient`].

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{BackoffConfig, ClientOptions, RetryConfig};

use super::credentials::{Credentials, Secret, UrlStyle};
use super::location::{Location, Service, is_plain_endpoint, is_plain_name};
use super::{Objects, StoreOptions};
use crate::error::{Error, Result, with_causes};

/// Tables in one bucket share a client, and with it open connections and loaded certificates.
static CLIENTS: Mutex<Vec<(Bucket, Objects)>> = Mutex::new(Vec::new());
const MAX_CLIENTS: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Bucket {
    service: Service,
    name: String,
    credentials: Credentials,
    pub timeout: Duration,
}

impl Bucket {
    pub fn new(service: Service, location: &Location, options: &StoreOptions) -> Result<Self> {
        let invalid = |reason| Error::invalid_location(&location.url, reason);
        let credentials = options.credentials.clone().ok_or_else(|| invalid("no storage secret applies to it"))?;
        let bucket = Self { service, name: location.bucket.clone(), credentials, timeout: options.timeout };
        bucket.check().map_err(invalid)?;
        Ok(bucket)
    }

    /// The clients paste these settings into URLs and headers unchecked.
    fn check(&self) -> std::result::Result<(), &'static str> {
        let name = match (self.service, &self.credentials) {
            (_, Credentials::Ambient) | (Service::Gcs, Credentials::Gcs { .. }) => None,
            (Service::S3, Credentials::S3 { region, .. }) => Some(region),
            (Service::Azure, Credentials::AzureKey { account, .. } | Credentials::AzureSas { account, .. }) => {
                Some(account)
            }
            _ => return Err("its storage secret is for another kind of store"),
        };
        if name.is_some_and(|name| !is_plain_name(name)) {
            return Err("its storage secret has an invalid region or account name");
        }
        if name.is_some() && !self.credentials.secrets().into_iter().all(Secret::is_printable) {
            return Err("its storage secret has a key that is empty or holds other than printable ASCII characters");
        } else if !self.credentials.endpoint().is_none_or(is_plain_endpoint) {
            return Err("its storage secret's endpoint is not of the form https://host[:port][/path]");
        }
        Ok(())
    }

    pub fn client(&self) -> object_store::Result<Objects> {
        let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, client)) = clients.iter().find(|(bucket, _)| bucket == self) {
            return Ok(Arc::clone(client));
        }
        let client = match self.service {
            Service::S3 => self.s3()?,
            Service::Gcs => self.gcs()?,
            Service::Azure => self.azure()?,
        };
        if clients.len() == MAX_CLIENTS {
            clients.remove(0);
        }
        clients.push((self.clone(), Arc::clone(&client)));
        Ok(client)
    }

    fn s3(&self) -> object_store::Result<Objects> {
        let Credentials::S3 { key_id, secret, session_token, region, endpoint, url_style } = &self.credentials else {
            let builder = AmazonS3Builder::from_env().with_bucket_name(&self.name);
            return Ok(Arc::new(builder.with_retry(self.retries()).build()?));
        };
        // AWS's certificate does not cover a bucket whose name has a dot.
        let suits_a_host_name = endpoint.is_none() && !self.name.contains('.');
        let virtual_hosted = url_style.map_or(suits_a_host_name, |style| style == UrlStyle::VirtualHosted);
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(&self.name)
            .with_region(region)
            .with_access_key_id(&key_id.0)
            .with_secret_access_key(&secret.0)
            .with_virtual_hosted_style_request(virtual_hosted)
            .with_client_options(self.client_options())
            .with_retry(self.retries());
        if let Some(token) = session_token {
            builder = builder.with_token(&token.0);
        }
        if let Some(endpoint) = endpoint.as_deref().map(|endpoint| endpoint.trim_end_matches('/')) {
            let with_bucket = endpoint.replacen("://", &format!("://{}.", self.name), 1);
            builder = builder.with_endpoint(if virtual_hosted { &with_bucket } else { endpoint });
        }
        Ok(Arc::new(builder.build()?))
    }

    fn gcs(&self) -> object_store::Result<Objects> {
        let mut builder = match &self.credentials {
            Credentials::Gcs { service_account_key, .. } => GoogleCloudStorageBuilder::new()
                .with_service_account_key(&service_account_key.0)
                .with_client_options(self.client_options()),
            _ => GoogleCloudStorageBuilder::from_env(),
        };
        if let Some(endpoint) = self.credentials.endpoint() {
            builder = builder.with_base_url(endpoint.trim_end_matches('/'));
        }
        // The parser's own message may quote the key.
        let client = builder.with_bucket_name(&self.name).with_retry(self.retries()).build().map_err(|_| {
            object_store::Error::Generic { store: "GCS", source: "the service account key is not valid".into() }
        });
        Ok(Arc::new(client?))
    }

    fn azure(&self) -> object_store::Result<Objects> {
        let explicit =
            |account| MicrosoftAzureBuilder::new().with_account(account).with_client_options(self.client_options());
        let mut builder = match &self.credentials {
            Credentials::AzureKey { account, key, .. } => explicit(account).with_access_key(&key.0),
            Credentials::AzureSas { account, token, .. } => {
                explicit(account).with_config(AzureConfigKey::SasKey, &token.0)
            }
            _ => MicrosoftAzureBuilder::from_env(),
        };
        if let Some(endpoint) = self.credentials.endpoint() {
            builder = builder.with_endpoint(endpoint.trim_end_matches('/').to_owned());
        }
        Ok(Arc::new(builder.with_container_name(&self.name).with_retry(self.retries()).build()?))
    }

    /// An attempt to connect gets part of the time, so that there is some left for another.
    fn client_options(&self) -> ClientOptions {
        let plain_http = self.credentials.endpoint().is_some_and(|endpoint| endpoint.starts_with("http://"));
        ClientOptions::new().with_allow_http(plain_http).with_timeout_disabled().with_connect_timeout(self.timeout / 3)
    }

    fn retries(&self) -> RetryConfig {
        let backoff = BackoffConfig { max_backoff: self.timeout / 8, ..BackoffConfig::default() };
        RetryConfig { backoff, max_retries: 6, retry_timeout: self.timeout / 2 }
    }

    /// Says what went wrong, without the secrets that URLs and the store's answers can hold.
    pub fn describe(&self, error: &object_store::Error) -> String {
        let mut text = with_causes(error);
        // Of an XML answer keep the code and the message: the rest echoes the request, signature and token included.
        if let Some(start) = text.find("<?xml").or_else(|| text.find("<Error>")) {
            let details: Vec<&str> = ["Code", "Message"].iter().filter_map(|tag| xml_element(&text, tag)).collect();
            text = format!("{}{}", &text[..start], details.join(": "));
        }
        let words =
            text.split_whitespace().map(|word| if word.contains("://") { word.split('?').next() } else { Some(word) });
        let text = words.flatten().collect::<Vec<_>>().join(" ");
        self.credentials.secrets().into_iter().fold(text, |text, secret| secret.hide_in(&text))
    }
}

fn xml_element<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{tag}>"))?.1.split_once('<')?.0)
}
