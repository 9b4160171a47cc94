//! Decides which column of a file goes to which column of a table.

use super::inference::{column_name, column_names, inferred_names};
use super::{Format, MatchBy, Options, Shape, Source};
use crate::error::{Error, Fault, Result};

/// A column that rows are read for.
#[derive(Debug, Clone)]
pub struct Target {
    pub name: String,
    pub shape: Shape,
}

pub(super) fn is_same_name(one: &str, other: &str) -> bool {
    let folded = |name: &str| column_name(&name.trim().to_lowercase());
    // Only the end of a name is ever changed for a table's sake.
    let starts = [one, other].map(|name| name.trim_start().bytes().next().filter(u8::is_ascii_alphabetic));
    !matches!(starts, [Some(one), Some(other)] if !one.eq_ignore_ascii_case(&other)) && folded(one) == folded(other)
}

/// The name that is the same, or else the first that differs only in case, in the space around it, or as a table
/// must have it.
pub(super) fn position_by_name<'a>(mut names: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Option<usize> {
    names.clone().position(|name| name == wanted).or_else(|| names.position(|name| is_same_name(name, wanted)))
}

/// Matches the files of one statement, one after another.
pub struct Matcher {
    options: Options,
    /// Whether a wildcard stands for the files, so that they may differ.
    is_one_of_many: bool,
    first: Option<(String, Vec<String>)>,
}

impl Matcher {
    pub fn new(options: &Options, is_one_of_many: bool) -> Self {
        Self { options: options.clone(), is_one_of_many, first: None }
    }

    /// For each target, its place among the file's fields, or `None` if it is NULL there.
    pub fn columns(&mut self, source: &Source, targets: &[Target]) -> Result<Vec<Option<usize>>> {
        let in_order = (0..targets.len()).map(Some).collect();
        let is_empty_text = source.format == Format::Csv && !source.has_names && source.fields().len() == targets.len();
        if source.format == Format::Json || is_empty_text && self.options.header != Some(false) {
            return Ok(in_order);
        }
        let (names, inferred) = (column_names(source), inferred_names(source));
        let place = |target: &Target| {
            [&names, &inferred]
                .into_iter()
                .find_map(|names| position_by_name(names.iter().map(String::as_str), &target.name))
        };
        let by_name: Vec<_> = targets.iter().map(place).collect();
        let refuse = |reason: String| source.object.refuse(Fault::Malformed, reason);
        let suggest_names = |error: Error| error.with_hint("Set the option \"match_by\" to 'name' to match by name.");

        if self.options.match_by == Some(MatchBy::Name) {
            let may_lack = self.is_one_of_many && by_name.iter().any(Option::is_some);
            return match by_name.iter().position(Option::is_none) {
                Some(lacking) if !may_lack => Err(refuse(format!("it has no column \"{}\"", targets[lacking].name))
                    .with_hint(format!("Its columns are: {}.", names.join(", ")))),
                _ => Ok(by_name),
            };
        } else if names.len() != targets.len() {
            let reason = format!("it has {} columns instead of {}", names.len(), targets.len());
            let hint =
                "List the columns to fill, or set the option \"match_by\" to 'name'. For CSV, check \"delimiter\".";
            return Err(refuse(reason).with_hint(hint));
        }
        let is_open_to_doubt = source.has_names && self.options.match_by.is_none();
        let is_shuffled = by_name != in_order && by_name.iter().all(Option::is_some);
        // A header in another order, or one file of many, is more likely a mistake than a wish to swap columns.
        let is_suspect = is_open_to_doubt && is_shuffled && (self.is_one_of_many || source.format == Format::Csv);
        if is_suspect || self.options.header_must_match && by_name != in_order {
            return Err(suggest_names(refuse(format!(
                "its columns ({}) are not the table's, in order",
                names.join(", ")
            ))));
        }
        if is_open_to_doubt {
            let (url, first) = self.first.get_or_insert_with(|| (source.url().to_owned(), names.clone()));
            if !first.iter().zip(&names).all(|(one, other)| is_same_name(one, other)) {
                return Err(suggest_names(refuse(format!("its columns differ from those of \"{url}\""))));
            }
        }
        Ok(in_order)
    }
}
