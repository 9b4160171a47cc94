//! The one error type of this crate. Every message names the object that it is about, and none holds a secret.

use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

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

    /// About a user's own file, or the options for it.
    #[error("{message}")]
    File { fault: Fault, message: String, hint: Option<String> },

    /// A temporary file or a thread could not be had.
    #[error("could not use a temporary file or thread: {0}")]
    Io(#[source] Arc<std::io::Error>),

    /// The caller broke a rule of this crate's interface, or a library refused what we gave it.
    #[error("internal error in the archive: {0}")]
    Internal(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Missing,
    Denied,
    Damaged,
    /// Sound, but not laid out as the options and the table say.
    Malformed,
    Limit,
    Unsupported,
    Option,
}

impl Error {
    pub(crate) fn with_hint(mut self, remedy: impl Into<String>) -> Self {
        if let Self::File { hint, .. } = &mut self {
            *hint = Some(remedy.into());
        }
        self
    }

    /// One of ours that a library has passed on.
    pub(crate) fn among_causes(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        let mut causes = std::iter::successors(Some(error), |&error| match error.downcast_ref::<std::io::Error>() {
            Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
            None => error.source(),
        });
        causes.find_map(|error| error.downcast_ref().cloned())
    }

    pub(crate) fn store(url: &str, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Store { url: url.to_owned(), source: source.into().into() }
    }

    pub(crate) fn damaged(url: &str, reason: impl ToString) -> Self {
        Self::Damaged { url: url.to_owned(), reason: reason.to_string() }
    }

    pub(crate) fn invalid_location(url: &str, reason: impl ToString) -> Self {
        Self::InvalidLocation { url: url.to_owned(), reason: reason.to_string() }
    }
}

/// An error's message, and whatever its causes add.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") })
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        // Our own errors pass through `Write` implementations wrapped in this type.
        error.downcast().unwrap_or_else(|error| Self::Io(Arc::new(error)))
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
        match error {
            parquet::errors::ParquetError::External(source) => match source.downcast::<std::io::Error>() {
                Ok(source) => (*source).into(),
                Err(other) => Self::Internal(other.to_string()),
            },
            other => Self::Internal(other.to_string()),
        }
    }
}

impl From<iceberg::Error> for Error {
    fn from(error: iceberg::Error) -> Self {
        Self::Internal(error.to_string())
    }
}
