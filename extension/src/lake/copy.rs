//! `COPY` to and from URLs, and with a client or a path in the formats that PostgreSQL lacks.

use std::io::{BufRead, BufReader, Seek};
use std::sync::Arc;

use coldfront_archiver::formats::{Compression, Format, Options, READING_OPTIONS, Sink, decompressed};
use coldfront_archiver::{FileUrl, Object};

use super::access::Access;
use super::export::Exporter;
use super::files::{Files, check_encoding};
use super::rows::{FileRows, Layout};
use super::{options, value_of};
use crate::pg::copy::{Copy, Feed, Import, RowFeed};
use crate::pg::definition::Setting;
use crate::pg::error::{Error, Result};
use crate::pg::slot::Values;
use crate::pg::{client_copy, record, temporary};

const OWN_FORMATS: &[&str] = &["parquet", "json", "orc", "avro", "iceberg"];

/// With one of these, a CSV file is only unpacked, and PostgreSQL parses it.
const PARSER_OPTIONS: &[&str] =
    &["force_null", "force_not_null", "default", "on_error", "reject_limit", "log_verbosity"];

const CLIENT: &str = "STDIN";

pub fn is_ours(file: Option<&str>, settings: &[Setting]) -> bool {
    let is_own = |setting: &Setting| match setting.name.as_str() {
        "format" => OWN_FORMATS.iter().any(|format| format.eq_ignore_ascii_case(&setting.value)),
        name => name == "compression" || READING_OPTIONS.contains(&name),
    };
    (file.is_some_and(FileUrl::is_url) || settings.iter().any(is_own)) && record::find_relation(c"policy").is_some()
}

/// `None` for the client.
fn url_of(copy: &Copy) -> Option<String> {
    copy.file().map(|file| if FileUrl::is_url(&file) { file } else { format!("file://{file}") })
}

fn temporary_file() -> Result<std::fs::File> {
    Ok(tempfile::tempfile_in(temporary::directory()?)?)
}

/// `psql` reads text line by line, up to a `\.` in a script, and anything else as it is.
fn is_binary(options: &Options) -> Result<bool> {
    let is_compressed = options.compression.is_some_and(|compression| compression != Compression::None);
    Ok(is_compressed || !matches!(options.format_of(CLIENT)?, Format::Csv | Format::Json))
}

impl RowFeed for FileRows {
    fn next_row(&mut self) -> Result<Option<Values<'_>>> {
        self.next_row()
    }
}

pub fn begin_import(copy: Copy) -> Result<Import> {
    let settings = copy.settings();
    let options = options(&settings, &[PARSER_OPTIONS, &["freeze"]].concat())?;
    let parser_option = PARSER_OPTIONS.iter().find(|name| value_of(&settings, name).is_some());
    let is_passed_on = |setting: &&Setting| match setting.name.as_str() {
        "format" | "compression" => false,
        name => name == "freeze" || parser_option.is_some(),
    };
    let mut passed_on: Vec<_> = settings.iter().filter(is_passed_on).cloned().collect();
    passed_on.extend(parser_option.map(|_| Setting::new("format", "csv")));
    passed_on.extend((parser_option.is_none() || options.encoding.is_none()).then(|| Setting::new("encoding", "UTF8")));

    copy.begin_import(&passed_on, |width, columns| {
        let files = match url_of(&copy) {
            Some(url) => Files::find(Access::of_current_user(), &url, options, false)?,
            None => {
                let (is_binary, file) = (is_binary(&options)?, temporary_file()?);
                client_copy::receive_file(&file, is_binary)?;
                Files::of_client(Object::spooled(CLIENT, file)?, options)?
            }
        };
        if let Some(name) = parser_option {
            return unparsed(&files, name).map(Feed::Bytes);
        }
        let wanted: Vec<_> = columns.iter().map(|column| column.number).collect();
        Ok(Feed::Rows(Box::new(FileRows::new(files, Arc::new(Layout::new(columns)?), &wanted, None, width)?)))
    })
}

fn unparsed(files: &Files, option: &str) -> Result<Box<dyn std::io::Read>> {
    let is_csv = |object: &Object| files.options.format_of(&object.url).is_ok_and(|format| format == Format::Csv);
    let object = files.single().filter(is_csv);
    let object =
        object.ok_or_else(|| Error::unsupported(format!("option \"{option}\" is only for a single CSV file")))?;
    let compression = files.options.compression_of(&object.url);
    let mut text = BufReader::new(decompressed(object, compression)?);
    let mark = "\u{feff}".as_bytes();
    if text.fill_buf().map_err(coldfront_archiver::Error::from)?.starts_with(mark) {
        text.consume(mark.len());
    }
    Ok(Box::new(text))
}

pub fn export(copy: Copy) -> Result<u64> {
    check_encoding()?;
    let settings = copy.settings();
    let options = options(&settings, &["force_quote"])?;
    let (sink, name, spool) = match url_of(&copy) {
        Some(url) => {
            let (store, path) = Access::of_current_user().writable(&url)?;
            (Sink::Stored(store, path), url, None)
        }
        None => {
            let file = temporary_file()?;
            (Sink::Spool(file.try_clone()?), "STDOUT".to_owned(), Some(file))
        }
    };
    let (exporter, rows) = copy.export(|columns| Exporter::new(sink, &name, columns, &options, &settings))?;
    exporter.finish()?;
    if let Some(mut file) = spool {
        file.rewind()?;
        client_copy::send_file(file, is_binary(&options)?)?;
    }
    Ok(rows)
}
