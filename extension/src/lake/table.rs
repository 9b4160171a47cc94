//! A foreign table's options. Its files are read with the rights of its owner, as a view's tables are.

use coldfront_archiver::formats::{Format, Options};
use pgrx::pg_sys::{Oid, TEXTOID};

use super::access::Access;
use super::files::Files;
use super::{options, value_of};
use crate::pg::definition::Setting;
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::foreign;
use crate::pg::relation::Relation;

pub const WRAPPER: &str = "coldfront";
pub const NAME_COLUMN: &str = "_filename";

/// The options beside those for the files.
pub const TABLE_OPTIONS: &[&str] = &["path", "filename"];

/// Planning opens no file, so it guesses the rows from the files' size, or where that is unknown, outright.
const BYTES_PER_ROW: u64 = 20;
const UNKNOWN_ROWS: f64 = 1e6;

pub struct FileTable {
    pub name_column: Option<i16>,
    url: String,
    options: Options,
    owner: Oid,
}

pub fn wants_name_column(settings: &[Setting]) -> Result<bool> {
    Ok(value_of(settings, "filename").map(|value| Options::boolean("filename", value)).transpose()? == Some(true))
}

fn path(settings: &[Setting]) -> Result<&str> {
    value_of(settings, "path").ok_or_else(|| {
        Error::new(SqlState::ERRCODE_FDW_OPTION_NAME_NOT_FOUND, "option \"path\" is required")
            .hint("Add OPTIONS (path 's3://bucket/directory/*.parquet').")
    })
}

pub fn validate(settings: &[Setting], is_for_table: bool) -> Result<()> {
    if !is_for_table {
        let refuse = |setting: &Setting| {
            Err(Error::invalid_parameter(format!("option \"{}\" is not recognized here", setting.name)))
        };
        return settings.first().map_or(Ok(()), refuse);
    }
    wants_name_column(settings)?;
    let (url, options) = (Access::of_current_user().readable(path(settings)?)?, options(settings, TABLE_OPTIONS)?);
    // Files under a wildcard may each say their format by their name.
    if options.format.is_some() || !url.has_wildcard() {
        options.format_of(&url.to_string())?;
    }
    Ok(())
}

impl FileTable {
    pub fn of(table: Relation) -> Result<Self> {
        let settings = foreign::options_of(table);
        let name_column = match table.columns().iter().find(|column| column.name == NAME_COLUMN) {
            _ if !wants_name_column(&settings)? => None,
            Some(column) if column.type_oid == TEXTOID => Some(column.number),
            _ => {
                let message = format!("foreign table \"{}\" has no text column \"{NAME_COLUMN}\"", table.name());
                return Err(Error::wrong_state(message).hint("Add the column, or drop the option \"filename\"."));
            }
        };
        let (url, options) = (path(&settings)?.to_owned(), options(&settings, TABLE_OPTIONS)?);
        Ok(Self { name_column, url, options, owner: table.owner() })
    }

    fn format(&self) -> Option<Format> {
        self.options.format_of(&self.url).ok()
    }

    pub fn files(&self) -> Result<Files> {
        Files::find(Access::of(self.owner), &self.url, self.options.clone(), true)
    }

    /// Any error is left for the scan to report, after the user's rights have been checked.
    pub fn estimated_rows(&self) -> f64 {
        let mut access = Access::of(self.owner);
        let url = access
            .readable(&self.url)
            .ok()
            .filter(|url| url.directory().is_some() && self.format() != Some(Format::Iceberg));
        let found = url.and_then(|url| access.find(&url).ok());
        found.map_or(UNKNOWN_ROWS, |found| {
            (found.iter().map(|file| file.size).sum::<u64>() / BYTES_PER_ROW).max(1) as f64
        })
    }
}
