//! What CSV and JSON files share: compression, encoding, and batches of cells.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{FieldRef, Schema};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::options::invalid;
use super::source::{Batches, Failure, guarded};
use super::{BATCH_BYTES, BATCH_ROWS, Compression, Options};
use crate::error::{Error, Fault, Result};
use crate::store::Object;
use crate::threads::check_interrupt;

pub(super) type Text = BufReader<Box<dyn Read + Send>>;

/// How other files start that people take for CSV.
const NOT_TEXT: [(&[u8], &str); 4] = [
    (b"PK\x03\x04", "a ZIP archive or a spreadsheet"),
    (b"BZh91AY&SY", "compressed with bzip2"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"PAR1\x15", "a Parquet file"),
];

/// Checks for interrupts, since a few compressed bytes can last a long time, and names the file in errors.
struct Watched(Box<dyn Read + Send>, Object);

impl Read for Watched {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        check_interrupt().and_then(|()| guarded(&self.1, || Ok(self.0.read(target)?))).map_err(io::Error::other)
    }
}

/// The bytes of a file that is compressed as a whole, or not at all.
pub fn decompressed(object: Object, compression: Option<Compression>) -> Result<Box<dyn Read + Send>> {
    let object = object.ready()?;
    let mut stream = object.stream_from(0);
    // A stream from a client has no name to go by, and a browser may have unpacked a file without renaming it.
    let start = stream.fill_buf()?;
    if let Some((_, kind)) = NOT_TEXT.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(object
            .refuse(Fault::Unsupported, format_args!("it is {kind}"))
            .with_hint("CSV and JSON files may be plain, or compressed with gzip or zstd."));
    }
    let by_contents = match start {
        [0x1f, 0x8b, ..] => Compression::Gzip,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Compression::Zstd,
        _ => Compression::None,
    };
    let bytes: Box<dyn Read + Send> = match compression.unwrap_or(by_contents) {
        Compression::None => Box::new(stream),
        Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(stream)),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(stream)?),
        Compression::Snappy => return Err(snappy_is_for_parquet()),
    };
    Ok(Box::new(Watched(bytes, object)))
}

pub(super) fn snappy_is_for_parquet() -> Error {
    invalid("snappy compression is only for Parquet files".into()).with_hint("Use gzip or zstd.")
}

/// The file as UTF-8 without a byte-order mark. Text that claims to be UTF-8 is passed on unchecked.
pub(super) fn open(object: &Object, options: &Options) -> Result<Text> {
    let bytes = decompressed(object.clone(), options.compression_of(&object.url))?;
    let encoding = options.encoding.filter(|_| !options.is_utf8());
    let text = DecodeReaderBytesBuilder::new().encoding(encoding).utf8_passthru(true).strip_bom(true).build(bytes);
    Ok(BufReader::with_capacity(64 << 10, Box::new(text)))
}

pub(super) fn malformed(object: &Object, line: u64, reason: impl std::fmt::Display) -> Error {
    object.refuse(Fault::Malformed, format_args!("line {line} {reason}"))
}

pub(super) fn not_utf8(object: &Object, line: u64) -> Error {
    malformed(object, line, "is not valid UTF-8").with_hint("Set the option \"encoding\", for example to 'WIN1252'.")
}

/// Cuts rows into batches. `add_row` appends a cell to each builder and gives the row's size, or `None` at the end.
pub(super) fn batches(
    fields: Vec<FieldRef>,
    mut add_row: impl FnMut(&mut [StringViewBuilder]) -> Result<Option<usize>> + Send + 'static,
) -> Batches {
    let schema = Arc::new(Schema::new(fields));
    let mut next = move || -> Result<_, Failure> {
        let mut builders: Vec<_> = schema.fields().iter().map(|_| StringViewBuilder::new()).collect();
        let (mut rows, mut bytes) = (0, 0);
        while rows < BATCH_ROWS && bytes < BATCH_BYTES {
            let Some(size) = add_row(&mut builders)? else { break };
            (rows, bytes) = (rows + 1, bytes + size + builders.len() * size_of::<u128>());
        }
        let columns = builders.iter_mut().map(|builder| Arc::new(builder.finish()) as ArrayRef).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok((rows > 0).then(|| RecordBatch::try_new_with_options(schema.clone(), columns, &options)).transpose()?)
    };
    Box::new(std::iter::from_fn(move || next().transpose()))
}
