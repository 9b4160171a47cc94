//! The types that are stored as strings but do not take every string, and the one spelling that each is stored in.

use std::sync::Arc;

use arrow_array::builder::StringViewBuilder;
use arrow_array::{Array, ArrayRef, StringViewArray};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::cells::is_digits;
use super::printing::quote_json;
use super::{MAX_DEPTH, json};

/// Far below PostgreSQL's limits for a `numeric`.
const MAX_NUMBER_BYTES: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Spelling {
    Any,
    /// In characters.
    AtMost(usize),
    Numeric,
    Json,
    Jsonb,
}

impl Spelling {
    /// The strings as they are stored. `None` if one is invalid, or if only PostgreSQL can respell it.
    pub(super) fn apply(self, strings: &StringViewArray) -> Option<ArrayRef> {
        let all = |test: &dyn Fn(&str) -> bool| strings.iter().flatten().all(test);
        let is_as_stored = match self {
            Self::Any => !has_zero_byte(strings),
            Self::AtMost(most) => {
                !has_zero_byte(strings) && all(&|text| text.len() <= most || text.chars().count() <= most)
            }
            Self::Numeric => all(&is_printed_number),
            Self::Json => all(&|text| serde_json::from_str::<IgnoredAny>(text).is_ok()),
            Self::Jsonb => {
                let (mut column, mut text) = (StringViewBuilder::with_capacity(strings.len()), String::new());
                for document in strings {
                    text.clear();
                    if let Some(document) = document {
                        write_jsonb(serde_json::from_str(document).ok()?, 0, &mut text)?;
                    }
                    column.append_option(document.and(Some(&text)));
                }
                return Some(Arc::new(column.finish()));
            }
        };
        is_as_stored.then(|| Arc::new(strings.clone()) as ArrayRef)
    }
}

/// Whether PostgreSQL prints the number just so.
fn is_printed_number(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let is_negative_zero = || unsigned != text && unsigned.bytes().all(|byte| b"0.".contains(&byte));
    let has_leading_zero = whole.len() > 1 && whole.starts_with('0');
    is_digits(whole) && is_digits(fraction) && !has_leading_zero && !is_negative_zero() && text.len() < MAX_NUMBER_BYTES
}

/// As PostgreSQL prints it: shorter keys first, and of equal keys the last.
fn write_jsonb(value: &RawValue, depth: usize, text: &mut String) -> Option<()> {
    let value = Some(value.get()).filter(|_| depth <= MAX_DEPTH)?;
    let write_string = |string: &str, text: &mut String| (!string.contains('\0')).then(|| quote_json(string, text));
    match value.as_bytes()[0] {
        b'{' => {
            let mut members = json::members(value).ok()?;
            members.sort_by(|(one, _), (other, _)| (one.len(), one).cmp(&(other.len(), other)));
            text.push('{');
            let start = text.len();
            for same_key in members.chunk_by(|(one, _), (other, _)| one == other) {
                text.push_str(if text.len() > start { ", " } else { "" });
                write_string(&same_key[0].0, text)?;
                text.push_str(": ");
                // A value that is replaced must be valid too.
                let place = text.len();
                for (_, member) in same_key {
                    text.truncate(place);
                    write_jsonb(member, depth + 1, text)?;
                }
            }
            text.push('}');
        }
        b'[' => {
            text.push('[');
            for (index, element) in serde_json::from_str::<Vec<&RawValue>>(value).ok()?.into_iter().enumerate() {
                text.push_str(if index > 0 { ", " } else { "" });
                write_jsonb(element, depth + 1, text)?;
            }
            text.push(']');
        }
        b'"' if value.contains('\\') => write_string(&serde_json::from_str::<String>(value).ok()?, text)?,
        b'-' | b'0'..=b'9' if !is_printed_number(value) => return None,
        _ => text.push_str(value),
    }
    Some(())
}

/// PostgreSQL's text cannot hold one.
fn has_zero_byte(strings: &StringViewArray) -> bool {
    // Each view is then a short string after a length of one byte, and otherwise zeros.
    let is_all_in_views = strings.data_buffers().is_empty();
    let expected = || strings.lengths().map(|length| (length + u32::from(length > 0)) as usize).sum::<usize>();
    let count = |bytes: &[u8]| usize::from(bytes.iter().map(|&byte| u8::from(byte != 0)).sum::<u8>());
    let found = || strings.views().inner().chunks(128).map(count).sum::<usize>();
    !(is_all_in_views && found() == expected())
        && strings.iter().flatten().any(|text| text.bytes().fold(false, |found, byte| found | (byte == 0)))
}
