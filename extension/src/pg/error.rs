//! The errors that users see: a SQLSTATE, a message, and where they help, the facts and the remedy.

use coldfront_archiver::Fault;
use pgrx::pg_sys::panic::{CaughtError, ErrorReport};
use pgrx::{PgLogLevel, pg_sys};

pub use pgrx::PgSqlErrorCode as SqlState;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Boxed, because results are returned per value in the hottest loops.
#[derive(Debug)]
pub struct Error(Box<ErrorReport>, SqlState);

impl Error {
    #[track_caller]
    pub fn new(state: SqlState, message: impl Into<String>) -> Self {
        Self(Box::new(ErrorReport::new(state, message.into(), "coldfront")), state)
    }

    #[track_caller]
    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(SqlState::ERRCODE_FEATURE_NOT_SUPPORTED, message)
    }

    #[track_caller]
    pub fn invalid_parameter(message: impl Into<String>) -> Self {
        Self::new(SqlState::ERRCODE_INVALID_PARAMETER_VALUE, message)
    }

    #[track_caller]
    pub fn wrong_state(message: impl Into<String>) -> Self {
        Self::new(SqlState::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, message)
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self(Box::new(self.0.set_detail(detail)), self.1)
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self(Box::new(self.0.set_hint(hint)), self.1)
    }

    /// Puts where it happened before the message.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        let error = Self::new(self.1, format!("{place}: {}", self.0.message()));
        let error = self.0.detail().into_iter().fold(error, Self::detail);
        self.0.hint().into_iter().fold(error, Self::hint)
    }

    pub fn state(&self) -> SqlState {
        self.1
    }

    /// Hands the error to PostgreSQL, after unwinding to the nearest guarded callback.
    pub fn raise(self) -> ! {
        if self.1 == SqlState::ERRCODE_QUERY_CANCELED {
            // PostgreSQL knows whether this is a cancel, a timeout or a shutdown, and clears the request.
            check_for_interrupts();
        }
        self.0.report(PgLogLevel::ERROR);
        unreachable!("an ERROR does not return")
    }

    /// Sends it as a notice, a warning or a log line, and carries on.
    pub fn report_as(self, level: PgLogLevel) {
        self.0.report(level);
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.0.message())?;
        self.0.detail().map_or(Ok(()), |detail| write!(formatter, ": {detail}"))
    }
}

impl From<CaughtError> for Error {
    fn from(caught: CaughtError) -> Self {
        let (CaughtError::PostgresError(ereport)
        | CaughtError::ErrorReport(ereport)
        | CaughtError::RustPanic { ereport, .. }) = caught;
        let error = Self::new(ereport.sql_error_code(), ereport.message());
        let error = ereport.detail().into_iter().fold(error, Self::detail);
        ereport.hint().into_iter().fold(error, Self::hint)
    }
}

impl From<std::io::Error> for Error {
    #[track_caller]
    fn from(error: std::io::Error) -> Self {
        Self::new(SqlState::ERRCODE_IO_ERROR, format!("could not use a temporary file: {error}"))
    }
}

impl From<coldfront_archiver::Error> for Error {
    #[track_caller]
    fn from(error: coldfront_archiver::Error) -> Self {
        use coldfront_archiver::Error::*;
        let message = error.to_string();
        match error {
            Interrupted => Self::new(SqlState::ERRCODE_QUERY_CANCELED, message),
            InvalidLocation { .. } | InvalidSchedule { .. } => Self::invalid_parameter(message),
            File { fault, hint, .. } => {
                let state = match fault {
                    Fault::Missing => SqlState::ERRCODE_UNDEFINED_FILE,
                    Fault::Damaged | Fault::Malformed => SqlState::ERRCODE_BAD_COPY_FILE_FORMAT,
                    Fault::Denied => SqlState::ERRCODE_INSUFFICIENT_PRIVILEGE,
                    Fault::Limit => SqlState::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                    Fault::Unsupported => SqlState::ERRCODE_FEATURE_NOT_SUPPORTED,
                    Fault::Option => SqlState::ERRCODE_INVALID_PARAMETER_VALUE,
                };
                // A file's own bytes may be quoted.
                let error = Self::new(state, message.replace('\0', ""));
                hint.into_iter().fold(error, |error, hint| error.hint(hint.replace('\0', "")))
            }
            Missing { .. } => Self::new(SqlState::ERRCODE_UNDEFINED_FILE, message)
                .hint("Put the file back from a backup of the warehouse."),
            Damaged { .. } => Self::new(SqlState::ERRCODE_DATA_CORRUPTED, message)
                .hint("Replace the file from a backup of the warehouse."),
            Store { .. } => Self::new(SqlState::ERRCODE_IO_ERROR, message)
                .hint("Check that the server can reach this location, and may read and write there."),
            _ => Self::new(SqlState::ERRCODE_IO_ERROR, message),
        }
    }
}

pub trait OrRaise<T> {
    /// For the outermost Rust frame of a callback or SQL function.
    fn or_raise(self) -> T;
}

impl<T> OrRaise<T> for Result<T> {
    #[inline]
    fn or_raise(self) -> T {
        self.unwrap_or_else(|error| error.raise())
    }
}

#[inline]
pub fn check_for_interrupts() {
    pg_sys::check_for_interrupts!();
}

/// Keeps the text of the running statement from being logged beside an error.
pub fn hide_statement_from_log() {
    // SAFETY: null is how PostgreSQL itself marks that no statement is running.
    unsafe { pg_sys::debug_query_string = std::ptr::null() };
}
