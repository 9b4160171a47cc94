//! The one error type of this crate. Every message names the object that it is about, and none holds a secret.

use std::sync::Arc;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The check given to `set_interrupt_check` asked to stop.
    #[error("interrupted")]
    Interrupted,

    #[error("invalid storage location \"{url}\": {reason}")]
    InvalidLocation { url: String, reason: String },

    /// The store refused a request or did not answer.
    #[error("could not access \"{url}\": {source}")]
    Store { url: String, source: Arc<dyn std::error::Error + Send + Sync> },

    #[error("file \"{url}\" is missing")]
    Missing { url: String },

    #[error("file \"{url}\" is damaged: {reason}")]
    Damaged { url: String, reason: String },

    #[error("invalid schedule \"{schedule}\": {reason}")]
    InvalidSchedule { schedule: String, reason: String },

    /// A temporary file or a thread could not be had.
    #[error("could not use a temporary file or thread: {0}")]
    Io(#[source] Arc<std::io::Error>),

    /// The caller broke a rule of this crate's interface, or a library refused what we gave it.
    #[error("internal error in the archive: {0}")]
    Internal(String),
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        match error {
            arrow_schema::ArrowError::IoError(_, source) => source.into(),
            other => Self::Internal(other.to_string()),
        }
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Self {
        Self::Internal(error.to_string())
    }
}

impl From<iceberg::Error> for Error {
    fn from(error: iceberg::Error) -> Self {
        Self::Internal(error.to_string())
    }
}
