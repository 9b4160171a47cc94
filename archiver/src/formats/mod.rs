//! Users' files: Parquet, ORC, Avro, CSV, JSON and other engines' Iceberg tables.
//!
//! Every format is read as Arrow batches. A column then takes one of two ways to the type that is wanted: whole, if it
//! converts exactly to the form in which cold rows are stored ([`Native`]), and otherwise value by value, as the text
//! that PostgreSQL reads ([`Shape`]). Nothing in a file is trusted: damage is an error that names it.

mod avro;
mod bson;
mod cells;
mod csv;
mod dialect;
mod iceberg_table;
mod inference;
mod json;
mod literal;
mod matching;
mod meaning;
mod native;
mod notation;
mod options;
mod orc;
mod orc_lengths;
mod orc_zones;
mod parquet;
mod parquet_writer;
mod printing;
mod source;
mod spelling;
mod text;
mod writer;

pub use iceberg_table::IcebergTable;
pub use inference::{SqlType, infer_columns};
pub use literal::{Literals, Shape, Unfit};
pub use matching::{Matcher, Target};
pub use native::{Conversion, Native};
pub use notation::Notation;
pub use options::{CSV_OPTIONS, Compression, FILE_OPTIONS, Format, MatchBy, Options, READING_OPTIONS};
pub use source::{Part, Source, read_ahead};
pub use spelling::Spelling;
pub use text::decompressed;
pub use writer::{CsvStyle, FileWriter, Sink};

/// The longest row of a CSV or JSON file, and the longest average row of a Parquet row group.
pub const MAX_ROW_BYTES: usize = 64 << 20;

/// The most that is decompressed in one piece: a footer, an Avro block, an ORC stripe as stored, an Iceberg manifest.
pub const MAX_BLOCK_BYTES: u64 = 512 << 20;

/// How deeply lists, structs and maps may nest.
pub const MAX_DEPTH: usize = 32;

/// PostgreSQL's limit for a table.
pub const MAX_COLUMNS: usize = 1600;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 8 << 20;
