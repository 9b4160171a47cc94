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
    /// Whether the spaces around cells are padding, as they are if the header has some.
    pub trims: bool,
    /// One for each column; empty if there is no header.
    pub names: Vec<String>,
}

/// The first rows as one delimiter splits them, without those that `skip_rows` names.
struct Sample {
    delimiter: u8,
    rows: Vec<Vec<String>>,
    /// For each row, whether a cell has spaces around it.
    spaced: Vec<bool>,
    /// The commonest number of cells, without the last columns if they are all empty, and with them.
    width: usize,
    padded_width: usize,
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

fn is_blank(row: &[String]) -> bool {
    row.len() == 1 && filled(row) == 0
}

fn commonest_width(rows: &[Vec<String>]) -> usize {
    let widths: Vec<_> = rows.iter().filter(|row| !is_blank(row)).map(Vec::len).collect();
    widths.iter().copied().max_by_key(|&width| widths.iter().filter(|&&other| other == width).count()).unwrap_or(1)
}

impl Sample {
    /// At least the `expected` number of columns are kept, even if empty.
    fn take(object: &Object, options: &Options, delimiter: u8, expected: Option<usize>) -> Result<Self> {
        let mut records = Records::open(object, options, delimiter)?;
        for _ in 0..options.skip_rows.unwrap_or(0) {
            if !records.advance()? {
                break;
            }
        }
        let (mut rows, mut spaced, mut bytes) = (Vec::new(), Vec::new(), 0);
        while rows.len() < SAMPLE_ROWS && bytes < BATCH_BYTES && records.advance()? {
            let row = records.to_strings()?;
            bytes += row.iter().map(String::len).sum::<usize>();
            rows.push(row);
            spaced.push(records.is_spaced());
        }
        let padded_width = commonest_width(&rows);
        let last_filled = rows.iter().filter_map(|row| row.iter().rposition(|cell| !cell.trim().is_empty())).max();
        let kept = expected.unwrap_or(1).max(last_filled.map_or(1, |last| last + 1));
        rows.iter_mut().for_each(|row| row.truncate(kept));
        Ok(Self { delimiter, width: commonest_width(&rows), padded_width, rows, spaced })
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
        self.padded_width > 1
            && self.rows[self.title_rows()..].iter().all(|row| row.len() == self.width || is_blank(row))
    }

    /// Whether a row names the targets: all of them, or in a file whose columns may differ, some.
    fn names_targets(&self, index: usize, targets: &[Target], options: &Options) -> bool {
        // After a space, a quote is not yet known to be one.
        let is_named = |target: &&Target| {
            let is_name = |cell: &str| is_same_name(cell, &target.name);
            self.rows[index]
                .iter()
                .any(|cell| is_name(cell) || is_name(cell.trim().trim_matches(char::from(options.quote()))))
        };
        let needed = if options.match_by == Some(MatchBy::Name) { 1 } else { targets.len().max(1) };
        targets.iter().filter(is_named).count() >= needed
    }

    /// Whether a row is words above other things. `None` if all is text, so that nothing tells names from values.
    fn stands_out(&self, index: usize, options: &Options) -> Option<bool> {
        let is_value =
            |cell: &String| !matches!(options.notation.type_of(cell, type_of_cell), SqlType::Text | SqlType::Unknown);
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
        let expected = Some(targets.len()).filter(|&width| width > 0 && options.match_by != Some(MatchBy::Name));
        let sample = choose_delimiter(object, options, expected)?;
        let header = find_header(object, &sample, options, targets)?;
        if options.trim.is_none() && header.is_some_and(|index| sample.spaced[index]) {
            let mut trimming = options.clone();
            trimming.trim = Some(true);
            return Self::detect(object, &trimming, targets);
        }
        let skipped = options.skip_rows.unwrap_or(0);
        let is_empty = sample.rows.iter().all(|row| is_blank(row));
        let names = match header {
            Some(index) => sample.rows[index].iter().map(|name| name.trim().to_owned()).collect(),
            None if is_empty => vec![String::new(); targets.len()],
            // Without a header, nothing says that an empty column is not one.
            None => vec![String::new(); expected.map_or(sample.padded_width, |_| sample.width)],
        };
        let rows_before_data = skipped + header.map_or(0, |index| index + 1);
        Ok(Self {
            delimiter: sample.delimiter,
            rows_before_data,
            has_header: header.is_some(),
            trims: options.trim == Some(true),
            names,
        })
    }
}

fn choose_delimiter(object: &Object, options: &Options, expected: Option<usize>) -> Result<Sample> {
    if let Some(delimiter) = options.delimiter_of(&object.url) {
        return Sample::take(object, options, delimiter, expected);
    }
    let fits = |sample: &Sample| sample.is_regular() && expected.is_none_or(|width| width == sample.width);
    let commas = Sample::take(object, options, b',', expected);
    // What PostgreSQL would read is read as PostgreSQL would.
    if expected == Some(1) || expected.is_some() && commas.as_ref().is_ok_and(|it| fits(it) && it.title_rows() == 0) {
        return commas;
    } else if let Err(Error::File { fault: Fault::Limit | Fault::Damaged, .. } | Error::Interrupted) = commas {
        return commas;
    }
    let others = DELIMITERS[1..].iter().flat_map(|&delimiter| Sample::take(object, options, delimiter, expected));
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
        let has_title = sample.stands_out(below_title, options).unwrap_or_else(is_bare);
        let first = sample.rows[..below_title].iter().take_while(|row| is_blank(row)).count();
        return Ok(named.or(Some(if has_title { below_title } else { first })));
    } else if targets.is_empty() {
        return sample
            .stands_out(below_title, options)
            .map_or_else(undecided, |is_header| Ok(is_header.then_some(below_title)));
    }
    match named {
        Some(_) if targets.iter().all(|target| target.shape == Shape::Text) => undecided(),
        named => Ok(named),
    }
}
