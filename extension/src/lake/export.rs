//! Writes rows as Parquet, CSV or JSON. Importing the file gives the same rows; a value for which it would not is an
//! error.
//!
//! Dates, times and floats are written in one form, whatever the session's settings.

use arrow_schema::extension::Json;
use coldfront_archiver::formats::{
    Compression, CsvStyle, FileWriter, Format, MAX_ROW_BYTES, Options, READING_OPTIONS, Shape, Sink,
};
use pgrx::pg_sys::{Datum, Oid};

use crate::pg::copy::RowSink;
use crate::pg::datum;
use crate::pg::definition::Setting;
use crate::pg::error::{Error, Result, SqlState};
use crate::pg::memory::{ReusedMemory, Scratch};
use crate::pg::relation::Column;
use crate::pg::slot::Values;
use crate::pg::type_info::TypeInfo;
use crate::pg::type_io::TypeIo;
use crate::types::{StoredType, exchange};
use crate::write::batches::BatchBuilder;

const BATCH_BYTES: usize = 4 << 20;
const SHOWN_CHARACTERS: usize = 100;

pub struct Exporter {
    writer: FileWriter,
    columns: Vec<(String, Printer)>,
    encoding: Encoding,
    text: Vec<u8>,
    rows: u64,
    memory: Scratch,
    _batch_memory: ReusedMemory,
}

enum Encoding {
    Parquet(BatchBuilder),
    /// With whether each column is always quoted.
    Csv(CsvStyle, Vec<bool>),
    Json,
}

/// Prints a column, or the elements or an attribute of one.
struct Printer {
    io: TypeIo,
    shape: Shape,
    /// Each with its attribute number, or with 0 for elements.
    parts: Vec<(i16, Printer)>,
}

impl Exporter {
    pub fn new(sink: Sink, url: &str, columns: Vec<Column>, options: &Options, settings: &[Setting]) -> Result<Self> {
        let (format, compression) = (options.format_of(url)?, options.compression_of(url));
        check(format, &columns, options, settings)?;
        let for_text = |sink| FileWriter::for_text(sink, compression.unwrap_or(Compression::None));
        let printers = columns.iter().map(|it| Ok((it.name.clone(), Printer::new(it.type_oid, it.typmod)?)));
        let (printers, mut text) = (printers.collect::<Result<Vec<_>>>()?, Vec::new());
        let (writer, encoding) = match format {
            Format::Json => (for_text(sink)?, Encoding::Json),
            Format::Csv => {
                let mut style = CsvStyle::new(options, url)?;
                if options.header == Some(true) {
                    style.write_header(
                        printers.iter().map(|(name, printer)| (name.as_str(), &printer.shape)),
                        &mut text,
                    );
                }
                (for_text(sink)?, Encoding::Csv(style, always_quoted(&columns, settings)?))
            }
            _ => {
                let types = columns.iter().map(|column| StoredType::for_export(column.type_oid, column.typmod));
                let (types, mut last_id) = (types.collect::<Result<Vec<_>>>()?, 0);
                let fields = types.iter().zip(&columns).map(|(stored, it)| stored.field(&it.name, None, &mut last_id));
                let fields: Vec<_> = fields.collect();
                let declared = fields.iter().zip(&printers).map(|(field, (_, printer))| match printer.shape {
                    Shape::Json => field.arrow().with_extension_type(Json::default()),
                    _ => field.arrow(),
                });
                let (compression, threads) =
                    (compression.unwrap_or(Compression::Snappy), crate::settings::max_threads());
                let writer = FileWriter::for_parquet(sink, declared.collect(), compression, threads)?;
                let fields = fields.into_iter().enumerate().map(|(index, field)| (index, &types[index], field));
                (writer, Encoding::Parquet(BatchBuilder::of_fields(fields)?))
            }
        };
        let (memory, _batch_memory) =
            (Scratch::new(c"ColdFront export"), ReusedMemory::up_to(crate::settings::memory_limit() / 4));
        Ok(Self { writer, columns: printers, encoding, text, rows: 0, memory, _batch_memory })
    }

    /// The file appears now.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        Ok(self.writer.finish()?)
    }

    fn flush(&mut self) -> Result<()> {
        Ok(match &mut self.encoding {
            Encoding::Parquet(batch) => self.writer.push_columns(batch.take().map(|part| Ok(part?.0))),
            _ => self.writer.push_text(std::mem::take(&mut self.text)),
        }?)
    }
}

impl RowSink for Exporter {
    fn take_row(&mut self, row: Values) -> Result<()> {
        self.rows += 1;
        self.memory.reset();
        let Self { columns, encoding, text, rows, memory, .. } = self;
        let start = text.len();
        let at = |name: &str, error: Error| error.within(format!("cannot export row {rows}, column \"{name}\""));
        let is_full = memory.run(|| {
            match encoding {
                Encoding::Parquet(batch) => {
                    let Some((index, value)) =
                        batch.first_refused(row).and_then(|index| Some((index, row.get(index)?)))
                    else {
                        return batch.push(row);
                    };
                    let (name, printer) = &columns[index];
                    return Err(at(name, no_form("Parquet", printer.io.write(value))));
                }
                Encoding::Csv(style, always_quoted) => {
                    let cells =
                        columns.iter().zip(row.iter()).map(|((_, printer), value)| Some(printer.io.write(value?)));
                    style.write_row(cells.zip(always_quoted.iter().copied()), text);
                }
                Encoding::Json => {
                    let members = columns.iter().zip(row.iter());
                    write_list(b"{}", members, text, |((name, printer), value), text| {
                        printer.write_member(name, value, text).map_err(|error| at(name, error))
                    })?;
                    text.push(b'\n');
                }
            }
            if text.len() - start >= MAX_ROW_BYTES {
                let message = format!("cannot export row {rows}: it takes more than {} MB", MAX_ROW_BYTES >> 20);
                return Err(Error::new(SqlState::ERRCODE_PROGRAM_LIMIT_EXCEEDED, message));
            }
            Ok(text.len() >= BATCH_BYTES)
        })?;
        if is_full { self.flush() } else { Ok(()) }
    }
}

fn check(format: Format, columns: &[Column], options: &Options, settings: &[Setting]) -> Result<()> {
    let is_misplaced = |setting: &&Setting| match setting.name.as_str() {
        name if READING_OPTIONS.contains(&name) => true,
        "header" => options.header_must_match,
        "encoding" => !options.is_utf8(),
        name => name == "force_quote" && format != Format::Csv,
    };
    let repeated =
        columns.iter().enumerate().find(|(index, it)| columns[..*index].iter().any(|other| other.name == it.name));
    if !matches!(format, Format::Parquet | Format::Csv | Format::Json) {
        Err(Error::unsupported(format!("{format:?} can only be read")).hint("Export as parquet, csv or json."))
    } else if let Some(Setting { name, value, .. }) = settings.iter().find(is_misplaced) {
        Err(Error::unsupported(format!("option \"{name}\" cannot be \"{value}\" in this export")))
    } else if let Some((_, column)) = repeated.filter(|_| format != Format::Csv) {
        Err(Error::new(SqlState::ERRCODE_DUPLICATE_COLUMN, format!("column \"{}\" appears twice", column.name))
            .hint("Rename one with AS."))
    } else if columns.is_empty() && format != Format::Json {
        Err(Error::unsupported("cannot export rows without columns"))
    } else {
        Ok(())
    }
}

fn always_quoted(columns: &[Column], settings: &[Setting]) -> Result<Vec<bool>> {
    let Some(forced) = settings.iter().find(|setting| setting.name == "force_quote") else {
        return Ok(vec![false; columns.len()]);
    };
    match forced.columns.iter().find(|name| columns.iter().all(|column| column.name != **name)) {
        Some(name) => Err(Error::new(
            SqlState::ERRCODE_UNDEFINED_COLUMN,
            format!("column \"{name}\" in force_quote is not exported"),
        )),
        None => Ok(columns
            .iter()
            .map(|column| forced.columns.is_empty() || forced.columns.contains(&column.name))
            .collect()),
    }
}

fn no_form(format: &str, value: &[u8]) -> Error {
    let shown: String = String::from_utf8_lossy(value).chars().take(SHOWN_CHARACTERS).collect();
    Error::new(SqlState::ERRCODE_DATA_EXCEPTION, format!("{format} has no exact form for the value \"{shown}\""))
        .hint("Export as CSV, or cast the column to text in a query.")
}

fn write_list<T>(
    brackets: &[u8; 2],
    items: impl IntoIterator<Item = T>,
    text: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    text.push(brackets[0]);
    for (index, item) in items.into_iter().enumerate() {
        text.extend((index > 0).then_some(b','));
        write(item, text)?;
    }
    text.push(brackets[1]);
    Ok(())
}

fn write_string(string: &[u8], text: &mut Vec<u8>) {
    serde_json::to_writer(text, &String::from_utf8_lossy(string)).expect("memory takes any string");
}

impl Printer {
    fn new(type_oid: Oid, typmod: i32) -> Result<Self> {
        let (shape, info) =
            (exchange::shape(type_oid, typmod)?, TypeInfo::of(type_oid, typmod).expect("it has a shape"));
        let parts = match shape {
            Shape::Record(_) => info.attributes().iter().map(|it| (it.number, it.type_oid)).collect(),
            _ => Vec::from_iter(info.element().map(|element| (0, element))),
        };
        let parts = parts.into_iter().map(|(number, part)| Ok((number, Self::new(part, -1)?)));
        Ok(Self { io: TypeIo::printer(type_oid), shape, parts: parts.collect::<Result<_>>()? })
    }

    fn write_member(&self, name: &str, value: Option<Datum>, text: &mut Vec<u8>) -> Result<()> {
        write_string(name.as_bytes(), text);
        text.push(b':');
        self.write_json(value, text)
    }

    fn write_json(&self, value: Option<Datum>, text: &mut Vec<u8>) -> Result<()> {
        let Some(value) = value else {
            text.extend(b"null");
            return Ok(());
        };
        match &self.shape {
            Shape::Record(attributes) => {
                let values = datum::attributes(value);
                return write_list(
                    b"{}",
                    attributes.iter().zip(&self.parts),
                    text,
                    |((name, _), (number, part)), text| part.write_member(name, values[*number as usize - 1], text),
                );
            }
            // An array with other bounds or more dimensions keeps them in PostgreSQL's own text.
            Shape::Array(..) if let Some(elements) = datum::list_elements(value) => {
                return write_list(b"[]", elements, text, |element, text| self.parts[0].1.write_json(element, text));
            }
            _ => {}
        }
        match (&self.shape, self.io.write(value)) {
            (Shape::Boolean, printed) => text.extend(if printed == b"t" { "true" } else { "false" }.bytes()),
            (Shape::Json, json) if json == b"null" || json != json.trim_ascii() || json.contains(&b'\n') => {
                return Err(no_form("a line of JSON", json));
            }
            (Shape::Integer | Shape::Number(_), number @ [.., b'0'..=b'9']) | (Shape::Json | Shape::Vector, number) => {
                text.extend(number)
            }
            (_, printed) => write_string(printed, text),
        }
        Ok(())
    }
}
