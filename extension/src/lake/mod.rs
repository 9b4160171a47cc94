//! Users' own files: `COPY` with URLs, tables made from files, foreign tables, `lake_file.*` and pipelines.
//!
//! Every URL passes through [`access::Access`], and every file's rows through [`rows::FileRows`]. The formats
//! themselves are in the archiver crate.

mod access;
pub mod copy;
pub mod definition;
mod export;
mod files;
mod functions;
mod pipeline_dump;
pub mod pipelines;
mod rows;
pub mod scan;
pub mod table;

use coldfront_archiver::formats::Options;

use crate::pg::definition::Setting;
use crate::pg::error::Result;

fn value_of<'a>(settings: &'a [Setting], name: &str) -> Option<&'a str> {
    settings.iter().find(|setting| setting.name == name).map(|setting| setting.value.as_str())
}

/// Reads the settings but those in `others`, which are the caller's.
fn options(settings: &[Setting], others: &[&str]) -> Result<Options> {
    let ours = settings.iter().filter(|setting| !others.contains(&setting.name.as_str()));
    Ok(Options::parse(ours.map(|setting| (setting.name.as_str(), setting.value.as_str())))?)
}
