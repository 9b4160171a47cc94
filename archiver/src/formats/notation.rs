//! Dates and numbers as a country writes them. `01/02/2024` is two different days, so nothing is assumed: such a value
//! is read as an option says, or refused.

use serde::{Deserialize, Serialize};

use super::cells::is_digits;
use super::{Shape, SqlType};
use crate::error::{Error, Fault, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notation {
    pub date_order: Option<DateOrder>,
    pub has_decimal_comma: bool,
}

/// The first two numbers of a date that does not begin with its year, the year, and whatever follows.
fn date_parts(text: &str) -> Option<[&str; 4]> {
    let (one, rest) = text.split_once(['/', '.', '-']).filter(|(one, _)| one.len() <= 2)?;
    let (other, rest) = rest.split_once(char::from(text.as_bytes()[one.len()]))?;
    let (year, rest) = rest.split_at(rest.find(|next: char| !next.is_ascii_digit()).unwrap_or(rest.len()));
    ([one, other, year].into_iter().all(is_digits) && year.len() > 1 && year.len() != 3)
        .then_some([one, other, year, rest])
}

/// Points may only stand between thousands.
fn with_decimal_point(text: &str) -> Option<String> {
    let (whole, fraction) = text.split_at(text.find(',').unwrap_or(text.len()));
    let mut groups = whole.trim_start_matches('-').split('.');
    let is_lead = |lead: &str| !whole.contains('.') || is_digits(lead) && lead.len() <= 3 && !lead.starts_with('0');
    let is_grouped = groups.next().is_some_and(is_lead) && groups.all(|group| group.len() == 3);
    is_grouped.then(|| whole.replace('.', "") + &fraction.replacen(',', ".", 1))
}

fn unclear(message: String, hint: &str) -> Error {
    Error::File { fault: Fault::Malformed, message, hint: Some(hint.into()) }
}

impl Notation {
    /// A cell as PostgreSQL reads it under any setting, if that is not how it is written.
    pub(super) fn standardize(self, shape: &Shape, cell: &str) -> Result<Option<String>> {
        let cell = cell.trim_ascii();
        match shape {
            Shape::Date | Shape::Time(_) if let Some([one, other, year, rest]) = date_parts(cell) => {
                let (month, day) = match self.date_order {
                    Some(DateOrder::DayFirst) => (other, one),
                    Some(DateOrder::MonthFirst) => (one, other),
                    None => {
                        let message = format!("\"{cell}\" does not say whether the day or the month comes first");
                        return Err(unclear(message, "Set the option \"date_order\" to 'DMY' or 'MDY'."));
                    }
                };
                // As in PostgreSQL, two digits mean the year nearest to 2020.
                let century = if year.len() != 2 {
                    ""
                } else if year < "70" {
                    "20"
                } else {
                    "19"
                };
                Ok(Some(format!("{century}{year}-{month:0>2}-{day:0>2}{rest}")))
            }
            Shape::Integer | Shape::Number(_) if self.has_decimal_comma => {
                with_decimal_point(cell).map(Some).ok_or_else(|| {
                    unclear(format!("\"{cell}\" has a decimal point"), "Check the option \"decimal_mark\".")
                })
            }
            Shape::Number(_) if cell.contains(',') && with_decimal_point(cell).is_some() => Err(unclear(
                format!("\"{cell}\" is not a number with a decimal point"),
                "If the comma comes before its decimals, set the option \"decimal_mark\" to ','.",
            )),
            _ => Ok(None),
        }
    }

    /// The type that `classify` gives a cell once it is standardized.
    pub(super) fn type_of(self, cell: &str, classify: fn(&str) -> SqlType) -> SqlType {
        let as_shape = |shape| Some(classify(&self.standardize(&shape, cell).ok()??)).filter(|it| *it != SqlType::Text);
        let as_date = self.date_order.and_then(|_| as_shape(Shape::Date));
        let as_number = || self.has_decimal_comma.then(|| as_shape(Shape::Number(None))).flatten();
        as_date.or_else(as_number).unwrap_or_else(|| match classify(cell) {
            SqlType::Numeric(_) if self.has_decimal_comma => SqlType::Text,
            other => other,
        })
    }
}
