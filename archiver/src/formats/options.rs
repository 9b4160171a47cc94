//! The options of `COPY`, `load_from` and foreign tables, and what a file's name says where they are silent.

use encoding_rs::Encoding;

use super::notation::{DateOrder, Notation};
use crate::error::{Error, Fault, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Parquet,
    Csv,
    Json,
    Orc,
    Avro,
    Iceberg,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
    Snappy,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MatchBy {
    Position,
    Name,
}

const FORMATS: &[(&str, Format)] = &[
    ("parquet", Format::Parquet),
    ("csv", Format::Csv),
    ("json", Format::Json),
    ("orc", Format::Orc),
    ("avro", Format::Avro),
    ("iceberg", Format::Iceberg),
];

/// The first that fits counts.
const FORMAT_ENDINGS: &[(&str, Format)] = &[
    (".metadata.json", Format::Iceberg),
    (".parquet", Format::Parquet),
    (".parq", Format::Parquet),
    (".pq", Format::Parquet),
    (".csv", Format::Csv),
    (".tsv", Format::Csv),
    (".json", Format::Json),
    (".jsonl", Format::Json),
    (".ndjson", Format::Json),
    (".orc", Format::Orc),
    (".avro", Format::Avro),
];

const COMPRESSIONS: &[(&str, Compression)] = &[
    ("none", Compression::None),
    ("gzip", Compression::Gzip),
    ("zstd", Compression::Zstd),
    ("snappy", Compression::Snappy),
];

const COMPRESSION_ENDINGS: &[(&str, Compression)] = &[
    (".gz", Compression::Gzip),
    (".gzip", Compression::Gzip),
    (".zst", Compression::Zstd),
    (".zstd", Compression::Zstd),
];

const BOOLEANS: &[(&str, bool)] =
    &[("true", true), ("false", false), ("on", true), ("off", false), ("1", true), ("0", false)];

pub const FILE_OPTIONS: &[&str] = &["format", "compression", "match_by", "encoding", "date_order"];
pub const CSV_OPTIONS: &[&str] =
    &["header", "delimiter", "quote", "escape", "null", "skip_rows", "trim", "empty_rows", "decimal_mark"];
/// Those of both lists that PostgreSQL lacks, and that an export has no use for.
pub const READING_OPTIONS: &[&str] = &["match_by", "date_order", "skip_rows", "trim", "empty_rows", "decimal_mark"];

/// `None` leaves the choice to the file's name or contents.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub format: Option<Format>,
    pub compression: Option<Compression>,
    pub match_by: Option<MatchBy>,
    pub encoding: Option<&'static Encoding>,
    pub notation: Notation,
    pub header: Option<bool>,
    /// Whether the header must name the columns, in order.
    pub header_must_match: bool,
    pub delimiter: Option<u8>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub null: String,
    /// The rows above the header.
    pub skip_rows: Option<usize>,
    /// Whether spaces outside quotes are dropped around each cell.
    pub trim: Option<bool>,
    /// Whether a line of only delimiters is a row.
    pub keeps_empty_rows: Option<bool>,
    csv_option: Option<String>,
}

pub(super) fn invalid(message: String) -> Error {
    Error::File { fault: Fault::Option, message, hint: None }
}

fn choose<T: Copy>(name: &str, value: &str, choices: &[(&str, T)]) -> Result<T> {
    choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value)).map(|(_, choice)| *choice).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        invalid(format!("option \"{name}\" cannot be \"{value}\""))
            .with_hint(format!("Use one of: {}.", words.join(", ")))
    })
}

fn character(name: &str, value: &str) -> Result<u8> {
    match value.as_bytes() {
        b"\\t" => Ok(b'\t'),
        &[byte] if byte != b'\n' && byte != b'\r' => Ok(byte),
        _ => Err(invalid(format!("option \"{name}\" must be one single-byte character other than a line break"))),
    }
}

impl Options {
    pub fn parse<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let (mut options, mut seen) = (Self::default(), Vec::new());
        for (name, value) in pairs {
            if seen.contains(&name) {
                return Err(invalid(format!("option \"{name}\" is given twice")));
            }
            seen.push(name);
            options.set(name, value)?;
        }
        if options.delimiter == Some(options.quote()) {
            return Err(invalid("the delimiter and the quote must differ".into()));
        }
        Ok(options)
    }

    pub fn boolean(name: &str, value: &str) -> Result<bool> {
        choose(name, value, BOOLEANS)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let cannot_be = || invalid(format!("option \"{name}\" cannot be \"{value}\""));
        match name {
            "format" => self.format = Some(choose(name, value, FORMATS)?),
            "compression" => self.compression = Some(choose(name, value, COMPRESSIONS)?),
            "match_by" => {
                self.match_by = Some(choose(name, value, &[("position", MatchBy::Position), ("name", MatchBy::Name)])?);
            }
            "encoding" => {
                // PostgreSQL writes WIN1252 for windows-1252.
                let label = value.to_ascii_lowercase().replace("win1", "windows-1");
                self.encoding = Some(Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(cannot_be)?);
            }
            "header" if value.eq_ignore_ascii_case("match") => {
                (self.header, self.header_must_match) = (Some(true), true)
            }
            "header" => self.header = Some(Self::boolean(name, value)?),
            "delimiter" => self.delimiter = Some(character(name, value)?),
            "quote" => self.quote = Some(character(name, value)?),
            "escape" => self.escape = Some(character(name, value)?),
            "date_order" => {
                self.notation.date_order =
                    Some(choose(name, value, &[("DMY", DateOrder::DayFirst), ("MDY", DateOrder::MonthFirst)])?);
            }
            "decimal_mark" => self.notation.has_decimal_comma = choose(name, value, &[(".", false), (",", true)])?,
            "trim" => self.trim = Some(Self::boolean(name, value)?),
            "empty_rows" => self.keeps_empty_rows = Some(choose(name, value, &[("keep", true), ("skip", false)])?),
            "null" => self.null = value.to_owned(),
            "skip_rows" => self.skip_rows = Some(value.parse().map_err(|_| cannot_be())?),
            _ => {
                let hint = format!("The options are {}.", [FILE_OPTIONS, CSV_OPTIONS].concat().join(", "));
                return Err(invalid(format!("option \"{name}\" is not recognized")).with_hint(hint));
            }
        }
        if CSV_OPTIONS.contains(&name) {
            self.csv_option = Some(name.to_owned());
        }
        Ok(())
    }

    pub fn is_utf8(&self) -> bool {
        self.encoding.is_none_or(|encoding| encoding == encoding_rs::UTF_8)
    }

    pub fn quote(&self) -> u8 {
        self.quote.unwrap_or(b'"')
    }

    pub fn format_of(&self, url: &str) -> Result<Format> {
        let (name, _) = split_compression(url);
        let by_name = FORMAT_ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, format)| *format);
        let format = self.format.or(by_name).ok_or_else(|| {
            invalid(format!("cannot tell the format of \"{url}\" from its name"))
                .with_hint("Set the option \"format\" to parquet, csv, json, orc, avro or iceberg.")
        })?;
        match &self.csv_option {
            Some(name) if format != Format::Csv => Err(invalid(format!("option \"{name}\" is only for CSV files"))),
            _ => Ok(format),
        }
    }

    pub fn compression_of(&self, url: &str) -> Option<Compression> {
        self.compression.or(split_compression(url).1)
    }

    /// The delimiter that the options or the name call for.
    pub fn delimiter_of(&self, url: &str) -> Option<u8> {
        self.delimiter.or(split_compression(url).0.ends_with(".tsv").then_some(b'\t'))
    }
}

/// The name in lower case without the ending for its compression, and that compression.
fn split_compression(url: &str) -> (String, Option<Compression>) {
    let name = url.to_ascii_lowercase();
    let mut endings = COMPRESSION_ENDINGS.iter();
    let found = endings.find_map(|(ending, compression)| Some((name.strip_suffix(ending)?.to_owned(), *compression)));
    found.map_or((name, None), |(stem, compression)| (stem, Some(compression)))
}
