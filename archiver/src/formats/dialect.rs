//! Works out from a CSV file's first rows what the options leave open: its delimiter, and whether it starts with a
//! title or a header. Where two readings remain, it asks for the option instead of choosing.

use super::csv::Records;
use super::inference::{SqlType, type_of_cell};
use super::matching::{Target, is_same_name};
use super::{BATCH_BYTES, MatchBy, Options, Shape};
use crate::error::{Error, Fault, Result};
use crate::store::Object;

const DELIMITERS: [u8; 4] = *b",;\t|";
const SAMPLE_ROWS: usize = 200;
const MOST_TITLE_ROWS: usize = 20;

pub(super) struct Dialect {
    pub delimiter: u8,
    /// Titles, blank lines and the header.
    pub rows_before_data: usize,
    pub has_header: bool,
    /// One for each column; empty if there is no header.
    pub names: Vec<String>,
}

/// The first rows as one delimiter splits them, without those that `skip_rows` names.
struct Sample {
    delimiter: u8,
    rows: Vec<Vec<String>>,
    /// The commonest number of cells.
    width: usize,
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

fn is_blank(row: &[String]) -> bool {
    row.len() == 1 && filled(row) == 0
}

impl Sample {
    fn take(object: &Object, options: &Options, delimiter: u8) -> Result<Self> {
        let mut records = Records::open(object, options, delimiter)?;
        for _ in 0..options.skip_rows.unwrap_or(0) {
            if !records.advance()? {
                break;
            }
        }
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while rows.len() < SAMPLE_ROWS && bytes < BATCH_BYTES && records.advance()? {
            let row = records.to_strings()?;
            bytes += row.iter().map(String::len).sum::<usize>();
            rows.push(row);
        }
        let widths: Vec<_> = rows.iter().filter(|row| !is_blank(row)).map(Vec::len).collect();
        let width = widths.iter().copied().max_by_key(|&width| widths.iter().filter(|&&other| other == width).count());
        Ok(Self { delimiter, width: width.unwrap_or(1), rows })
    }

    /// The rows at the top that could be a title: those with one cell at most, or with too few.
    fn title_rows(&self) -> usize {
        let is_title = |row: &&Vec<String>| {
            if self.width == 1 { is_blank(row) } else { filled(row) <= 1 || row.len() < self.width }
        };
        self.rows.iter().take(MOST_TITLE_ROWS).take_while(is_title).count()
    }

    /// Whether the delimiter gives several columns, and as many in every row below the title.
    fn is_regular(&self) -> bool {
        self.width > 1 && self.rows[self.title_rows()..].iter().all(|row| row.len() == self.width || is_blank(row))
    }

    /// Whether a row names the targets: all of them, or in a file whose columns may differ, some.
    fn names_targets(&self, index: usize, targets: &[Target], options: &Options) -> bool {
        let is_named = |target: &&Target| self.rows[index].iter().any(|cell| is_same_name(cell, &target.name));
        let needed = if options.match_by == Some(MatchBy::Name) { 1 } else { targets.len().max(1) };
        targets.iter().filter(is_named).count() >= needed
    }

    /// Whether a row is words above other things. `None` if all is text, so that nothing tells names from values.
    fn stands_out(&self, index: usize) -> Option<bool> {
        let is_value = |cell: &String| !matches!(type_of_cell(cell), SqlType::Text | SqlType::Unknown);
        let row = &self.rows[index];
        if row.iter().any(is_value) || filled(row) == 0 {
            return Some(false);
        }
        let below = |column: usize| self.rows[index + 1..].iter().filter_map(move |row| row.get(column));
        let holds_values = |column| {
            let cells = || below(column).filter(|cell| !cell.trim().is_empty());
            !row[column].trim().is_empty() && cells().next().is_some() && cells().all(is_value)
        };
        (0..row.len()).any(holds_values).then_some(true)
    }
}

fn ambiguous(object: &Object, reason: &str, hint: &str) -> Error {
    object.refuse(Fault::Malformed, reason).with_hint(hint)
}

impl Dialect {
    pub fn detect(object: &Object, options: &Options, targets: &[Target]) -> Result<Self> {
        let sample = choose_delimiter(object, options, targets)?;
        let header = find_header(object, &sample, options, targets)?;
        let skipped = options.skip_rows.unwrap_or(0);
        let is_empty = sample.rows.iter().all(|row| is_blank(row));
        let names = match header {
            Some(index) => sample.rows[index].iter().map(|name| name.trim().to_owned()).collect(),
            None => vec![String::new(); if is_empty { targets.len() } else { sample.width }],
        };
        let rows_before_data = skipped + header.map_or(0, |index| index + 1);
        Ok(Self { delimiter: sample.delimiter, rows_before_data, has_header: header.is_some(), names })
    }
}

fn choose_delimiter(object: &Object, options: &Options, targets: &[Target]) -> Result<Sample> {
    if let Some(delimiter) = options.delimiter_of(&object.url) {
        return Sample::take(object, options, delimiter);
    }
    let expected = Some(targets.len()).filter(|&width| width > 0 && options.match_by != Some(MatchBy::Name));
    let fits = |sample: &Sample| sample.is_regular() && expected.is_none_or(|width| width == sample.width);
    let commas = Sample::take(object, options, b',');
    // What PostgreSQL would read is read as PostgreSQL would.
    if expected == Some(1) || expected.is_some() && commas.as_ref().is_ok_and(|it| fits(it) && it.title_rows() == 0) {
        return commas;
    } else if let Err(Error::File { fault: Fault::Limit | Fault::Damaged, .. } | Error::Interrupted) = commas {
        return commas;
    }
    let others = DELIMITERS[1..].iter().flat_map(|&delimiter| Sample::take(object, options, delimiter));
    let mut candidates: Vec<_> = others.filter(fits).collect();
    match commas {
        Ok(commas) if fits(&commas) => candidates.push(commas),
        commas if candidates.is_empty() => return commas,
        _ => {}
    }
    // A header that only one delimiter splits looks to the other like a title.
    let fewest_titles = candidates.iter().map(Sample::title_rows).min();
    candidates.retain(|sample| Some(sample.title_rows()) == fewest_titles);
    match &candidates[..] {
        [one, other, ..] => {
            let (one, other) = (one.delimiter as char, other.delimiter as char);
            let reason = format!("its delimiter could be {one:?} or {other:?}");
            Err(ambiguous(object, &reason, "Set the option \"delimiter\"."))
        }
        _ => Ok(candidates.remove(0)),
    }
}

/// The header's place in the sample.
fn find_header(object: &Object, sample: &Sample, options: &Options, targets: &[Target]) -> Result<Option<usize>> {
    if options.header == Some(false) || sample.rows.iter().all(|row| is_blank(row)) && options.header.is_none() {
        return Ok(None);
    }
    let below_title = if options.skip_rows.is_some() { 0 } else { sample.title_rows() };
    let mut places = 0..sample.rows.len().min(below_title + 1);
    let Some(below_title) = places.clone().last() else { return Ok(None) };
    let named = places.find(|&index| sample.names_targets(index, targets, options));
    let undecided = || {
        let hint = "Set the option \"header\" to true or false, and \"skip_rows\" if a title comes first.";
        Err(ambiguous(object, "its first row could be a header or data", hint))
    };
    if options.header == Some(true) || options.match_by == Some(MatchBy::Name) {
        // Only the row below it tells a title from a header that lacks some names.
        let is_bare = || sample.rows[..below_title].iter().all(|row| filled(row) <= 1);
        let has_title = sample.stands_out(below_title).unwrap_or_else(is_bare);
        let first = sample.rows[..below_title].iter().take_while(|row| is_blank(row)).count();
        return Ok(named.or(Some(if has_title { below_title } else { first })));
    } else if targets.is_empty() {
        return sample.stands_out(below_title).map_or_else(undecided, |is_header| Ok(is_header.then_some(below_title)));
    }
    match named {
        Some(_) if targets.iter().all(|target| target.shape == Shape::Text) => undecided(),
        named => Ok(named),
    }
}
