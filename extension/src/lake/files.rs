//! The files that one statement reads: those that a URL matches, an Iceberg table's, or what a client sent.

use std::sync::Arc;

use coldfront_archiver::formats::{Format, IcebergTable, Matcher, Options, Source, SqlType, Target, infer_columns};
use coldfront_archiver::{Object, ReadCounters};

use super::access::Access;
use crate::pg::error::{Error, Result};
use crate::pg::process;

pub struct Files {
    pub urls: Vec<String>,
    pub options: Options,
    pub has_wildcard: bool,
    origin: Origin,
    matcher: Matcher,
}

enum Origin {
    /// One for each URL.
    Found(Vec<Object>),
    /// With its metadata file.
    Iceberg(Box<IcebergTable>, Object, Access),
}

pub struct OpenFile {
    pub source: Arc<Source>,
    /// For each target, its place among the file's fields.
    pub places: Vec<Option<usize>>,
}

pub struct Inferred {
    pub columns: Vec<(String, SqlType)>,
    /// Whether CSV files have a header. `None` for other formats.
    pub header: Option<bool>,
}

/// Files are UTF-8, and their text is passed on as it is.
pub fn check_encoding() -> Result<()> {
    if process::database_is_utf8() {
        Ok(())
    } else {
        Err(Error::unsupported("importing and exporting files needs a database whose encoding is UTF8"))
    }
}

/// Hadoop's spellings of URLs, which Iceberg's metadata often has.
fn standard_url(location: &str) -> String {
    match location.split_once(':') {
        Some(("s3a" | "s3n", rest)) => format!("s3:{rest}"),
        Some(("file", path)) => format!("file:///{}", path.trim_start_matches('/')),
        _ if location.starts_with('/') => format!("file://{location}"),
        _ => location.to_owned(),
    }
}

impl Files {
    fn new(urls: Vec<String>, options: Options, has_wildcard: bool, origin: Origin) -> Result<Self> {
        check_encoding()?;
        Ok(Self { matcher: Matcher::new(&options, has_wildcard), urls, options, has_wildcard, origin })
    }

    pub fn of_client(object: Object, options: Options) -> Result<Self> {
        Self::new(vec![object.url.clone()], options, false, Origin::Found(vec![object]))
    }

    /// A wildcard may match nothing only if `may_be_empty`.
    pub fn find(mut access: Access, text: &str, options: Options, may_be_empty: bool) -> Result<Self> {
        let url = access.readable(text)?;
        if options.format_of(&url.to_string()).is_ok_and(|format| format == Format::Iceberg) {
            let metadata = access.find_one(text)?;
            let mut table = IcebergTable::open(metadata.clone())?;
            let urls = table.load(|location| access.find_named_in(&metadata, &standard_url(location)))?;
            return Self::new(urls, options, false, Origin::Iceberg(Box::new(table), metadata, access));
        }
        let found = access.find_data(&url)?;
        if found.is_empty() && !(may_be_empty && url.has_wildcard()) {
            return Err(url.missing().into());
        }
        Self::new(
            found.iter().map(|object| object.url.clone()).collect(),
            options,
            url.has_wildcard(),
            Origin::Found(found),
        )
    }

    /// The only file, unless there are several or they form a table.
    pub fn single(&self) -> Option<Object> {
        match &self.origin {
            Origin::Found(found) if found.len() == 1 => found.first().cloned(),
            _ => None,
        }
    }

    /// With `counters`, the file is read for a scan.
    pub fn open(&mut self, index: usize, targets: &[Target], counters: Option<&Arc<ReadCounters>>) -> Result<OpenFile> {
        let prepared = |object: Object| counters.into_iter().fold(object, Object::for_scan);
        let (source, places) = match &mut self.origin {
            Origin::Found(found) => {
                let source = Source::open(prepared(found[index].clone()), &self.options, targets)?;
                let places = self.matcher.columns(&source, targets)?;
                (source, places)
            }
            Origin::Iceberg(table, metadata, access) => {
                let url = &self.urls[index];
                table.open_file(url, prepared(access.find_named_in(metadata, &standard_url(url))?), targets)?
            }
        };
        Ok(OpenFile { source: Arc::new(source), places })
    }

    /// The columns of all files together, matched by name.
    pub fn infer(&self) -> Result<Inferred> {
        let found = match &self.origin {
            Origin::Found(found) => found,
            Origin::Iceberg(table, ..) => return Ok(Inferred { columns: table.columns()?, header: None }),
        };
        let (mut inferred, mut options) = (Inferred { columns: Vec::new(), header: None }, self.options.clone());
        for object in found {
            let known = inferred.columns.len();
            let has_names =
                infer_columns(Source::open(object.clone(), &options, &[])?, options.notation, &mut inferred.columns)?;
            // The first file that is not empty decides for all.
            if options.format_of(&object.url)? == Format::Csv && known == 0 && !inferred.columns.is_empty() {
                (inferred.header, options.header) = (Some(has_names), Some(has_names));
            }
        }
        match inferred.columns.is_empty() {
            true => Err(Error::invalid_parameter(format!("\"{}\" has no columns", self.urls[0]))
                .hint("List the table's columns.")),
            false => Ok(inferred),
        }
    }
}
