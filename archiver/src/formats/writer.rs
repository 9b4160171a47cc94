//! Writes one file for a user. A thread encodes, compresses and stores while the caller produces more rows.
//!
//! The file appears only when it is finished, so a writer that is dropped leaves nothing.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use arrow_array::ArrayRef;

use super::options::invalid;
use super::parquet_writer::ParquetWriter;
use super::text::snappy_is_for_parquet;
use super::{Compression, Options, Shape};
use crate::error::{Error, Result};
use crate::store::{Store, Upload};
use crate::threads::{Inbox, Stage};

/// Enough for the caller to carry on while a row group is being stored.
const WAITING_PIECES: usize = 8;

pub enum Sink {
    Stored(Store, String),
    /// A temporary file, for a client.
    Spool(File),
}

enum Output {
    Upload(Box<Upload>),
    Spool(BufWriter<File>),
}

enum Piece {
    Text(Vec<u8>),
    Columns(Box<dyn Iterator<Item = Result<Vec<ArrayRef>>> + Send>),
}

pub struct FileWriter(Stage<Piece, ()>);

impl FileWriter {
    /// For CSV and JSON, which the caller formats.
    pub fn for_text(sink: Sink, compression: Compression) -> Result<Self> {
        fn drain<W: Write>(inbox: &Inbox<Piece>, mut output: W) -> Result<W> {
            while let Some(Piece::Text(text)) = inbox.next()? {
                output.write_all(&text)?;
            }
            Ok(output)
        }
        if compression == Compression::Snappy {
            return Err(snappy_is_for_parquet());
        }
        Self::start(sink, move |inbox, output| {
            match compression {
                Compression::Gzip => {
                    drain(inbox, flate2::write::GzEncoder::new(output, Default::default()))?.finish()?
                }
                Compression::Zstd => {
                    let mut encoder = zstd::Encoder::new(output, 0)?;
                    encoder.include_checksum(true)?;
                    drain(inbox, encoder)?.finish()?
                }
                _ => drain(inbox, output)?,
            };
            Ok(())
        })
    }

    pub fn for_parquet(
        sink: Sink,
        fields: Vec<arrow_schema::Field>,
        compression: Compression,
        threads: usize,
    ) -> Result<Self> {
        Self::start(sink, move |inbox, output| {
            let mut writer = ParquetWriter::new(output, fields, compression, threads)?;
            while let Some(Piece::Columns(mut batches)) = inbox.next()? {
                batches.try_for_each(|columns| writer.write(&columns?))?;
            }
            writer.finish()
        })
    }

    fn start(
        sink: Sink,
        write: impl FnOnce(&Inbox<Piece>, &mut Output) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let mut output = match sink {
            Sink::Stored(store, path) => Output::Upload(Box::new(Upload::new(&store, &path))),
            Sink::Spool(file) => Output::Spool(BufWriter::new(file)),
        };
        let stage = Stage::spawn("coldfront-export", WAITING_PIECES, move |inbox| {
            write(&inbox, &mut output)?;
            match output {
                Output::Upload(upload) => upload.finish(),
                Output::Spool(mut file) => file.flush().map_err(Error::from),
            }
        });
        stage.map(Self)
    }

    pub fn push_text(&mut self, text: Vec<u8>) -> Result<()> {
        self.0.send(Piece::Text(text))
    }

    /// The batches are asked for on the writer's thread.
    pub fn push_columns(
        &mut self,
        batches: impl Iterator<Item = Result<Vec<ArrayRef>>> + Send + 'static,
    ) -> Result<()> {
        self.0.send(Piece::Columns(Box::new(batches)))
    }

    /// Returns once the file is durable.
    pub fn finish(self) -> Result<()> {
        self.0.finish()
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Upload(upload) => upload.write(bytes),
            Self::Spool(file) => file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// How PostgreSQL writes CSV under some options.
pub struct CsvStyle {
    delimiter: u8,
    quote: u8,
    escape: u8,
    null: Vec<u8>,
    /// The column whose cell is quoted in a row of NULLs, which below a header would be taken for a blank line.
    null_row_mark: Option<usize>,
}

impl CsvStyle {
    pub fn new(options: &Options, url: &str) -> Result<Self> {
        let (delimiter, quote) = (options.delimiter_of(url).unwrap_or(b','), options.quote());
        if options.null.bytes().any(|byte| [delimiter, quote, b'\n', b'\r'].contains(&byte)) {
            return Err(invalid("option \"null\" must not hold the delimiter, the quote or a line break".into()));
        }
        Ok(Self {
            delimiter,
            quote,
            escape: options.escape.unwrap_or(quote),
            null: options.null.clone().into(),
            null_row_mark: None,
        })
    }

    /// A name with spaces around it is quoted, or they would be taken for padding.
    pub fn write_header<'a>(
        &mut self,
        mut columns: impl Iterator<Item = (&'a str, &'a Shape)> + Clone,
        text: &mut Vec<u8>,
    ) {
        self.write_row(columns.clone().map(|(name, _)| (Some(name.as_bytes()), name != name.trim())), text);
        self.null_row_mark = columns.position(|(_, shape)| shape.is_never_empty()).filter(|_| self.null.is_empty());
    }

    /// Takes each cell with whether to quote it in any case.
    pub fn write_row<'a>(&self, cells: impl Iterator<Item = (Option<&'a [u8]>, bool)>, text: &mut Vec<u8>) {
        let (start, mut has_value) = (text.len(), false);
        for (index, (cell, always_quote)) in cells.enumerate() {
            text.extend((index > 0).then_some(self.delimiter));
            has_value |= cell.is_some();
            self.write_cell(cell, always_quote, text);
        }
        if let Some(column) = self.null_row_mark.filter(|_| !has_value) {
            text.splice(start + column..start + column, [self.quote; 2]);
        }
        text.push(b'\n');
    }

    fn write_cell(&self, cell: Option<&[u8]>, always_quote: bool, text: &mut Vec<u8>) {
        let Some(cell) = cell else { return text.extend_from_slice(&self.null) };
        let is_special = |byte: &u8| [self.delimiter, self.quote, b'\n', b'\r'].contains(byte);
        // Unquoted, the last two would be taken for the end of the data and for a byte-order mark.
        let is_misread = cell == self.null || cell == b"\\." || cell.starts_with("\u{feff}".as_bytes());
        if !(always_quote || is_misread || cell.iter().any(is_special)) {
            return text.extend_from_slice(cell);
        }
        text.push(self.quote);
        for &byte in cell {
            if byte == self.quote || byte == self.escape {
                text.push(self.escape);
            }
            text.push(byte);
        }
        text.push(self.quote);
    }
}
