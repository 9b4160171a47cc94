//! Text functions. Positions and lengths count code points.

use std::borrow::Cow;

use super::{Declined, Exact, require};

/// Longer results are left to PostgreSQL, since their memory is not counted against the engine's limit.
const LONGEST_RESULT: usize = 1 << 24;

/// The text split after `count` characters, or at its nearer end.
fn split(text: &str, count: i64) -> (&str, &str) {
    let count = text.len().min(count.max(0) as usize);
    if text.as_bytes()[..count].is_ascii() {
        return text.split_at(count);
    }
    text.split_at(text.char_indices().nth(count).map_or(text.len(), |(at, _)| at))
}

pub fn length(text: &str) -> Exact<i32> {
    Ok(if text.is_ascii() { text.len() } else { text.chars().count() } as i32)
}

pub fn octet_length(text: &str) -> Exact<i32> {
    Ok(text.len() as i32)
}

pub fn ascii(text: &str) -> Exact<i32> {
    Ok(text.chars().next().map_or(0, |first| first as i32))
}

pub fn substring_from(text: &str, start: i32) -> Exact<&str> {
    Ok(split(text, i64::from(start) - 1).1)
}

pub fn substring(text: &str, start: i32, count: i32) -> Exact<&str> {
    require(count >= 0)?;
    substring_from(split(text, i64::from(start) + i64::from(count) - 1).0, start)
}

pub fn left(text: &str, count: i32) -> Exact<&str> {
    let kept = if count < 0 { length(text)? + count } else { count };
    Ok(split(text, kept.into()).0)
}

pub fn right(text: &str, count: i32) -> Exact<&str> {
    let skipped = if count < 0 { count.checked_neg().ok_or(Declined)? } else { length(text)? - count };
    Ok(split(text, skipped.into()).1)
}

pub fn trim_start<'a>(text: &'a str, characters: &str) -> Exact<&'a str> {
    Ok(text.trim_start_matches(|character| characters.contains(character)))
}

pub fn trim_end<'a>(text: &'a str, characters: &str) -> Exact<&'a str> {
    Ok(text.trim_end_matches(|character| characters.contains(character)))
}

pub fn trim<'a>(text: &'a str, characters: &str) -> Exact<&'a str> {
    trim_end(trim_start(text, characters)?, characters)
}

/// A `char(n)` without its padding.
pub fn unpadded(text: &str) -> Exact<&str> {
    Ok(text.trim_end_matches(' '))
}

pub fn position(text: &str, wanted: &str) -> Exact<i32> {
    text.find(wanted).map_or(Ok(0), |at| Ok(length(&text[..at])? + 1))
}

pub fn starts_with(text: &str, prefix: &str) -> Exact<bool> {
    Ok(text.starts_with(prefix))
}

pub fn replace<'a>(text: &'a str, from: &str, to: &str) -> Exact<Cow<'a, str>> {
    if from.is_empty() {
        return Ok(text.into());
    }
    require(text.len() / from.len() * to.len() < LONGEST_RESULT)?;
    Ok(text.replace(from, to).into())
}

pub fn split_part<'a>(text: &'a str, separator: &str, number: i32) -> Exact<&'a str> {
    require(number != 0)?;
    if separator.is_empty() {
        return Ok(if number.unsigned_abs() == 1 { text } else { "" });
    }
    // Separators are found from the left even when the parts are counted from the right.
    let index = if number > 0 { number - 1 } else { text.split(separator).count() as i32 + number };
    Ok(usize::try_from(index).ok().and_then(|index| text.split(separator).nth(index)).unwrap_or(""))
}

pub fn reverse(text: &str) -> Exact<String> {
    Ok(text.chars().rev().collect())
}

/// The text cut to `width`, and the filling that brings it up to that.
fn padding<'a>(text: &'a str, width: i32, fill: &str) -> Exact<(&'a str, String)> {
    require(width < LONGEST_RESULT as i32 / 4)?;
    let missing = width.saturating_sub(length(text)?).max(0) as usize;
    Ok((split(text, width.into()).0, fill.chars().cycle().take(missing).collect()))
}

pub fn pad_start(text: &str, width: i32, fill: &str) -> Exact<String> {
    padding(text, width, fill).map(|(text, filling)| filling + text)
}

pub fn pad_end(text: &str, width: i32, fill: &str) -> Exact<String> {
    padding(text, width, fill).map(|(text, filling)| text.to_owned() + &filling)
}

/// The cast to `varchar(n)`. Only an explicit one may cut off more than spaces.
pub fn fit(text: &str, modifier: i32, explicit: bool) -> Exact<&str> {
    require(modifier >= 4)?;
    let (kept, cut) = split(text, (modifier - 4).into());
    require(explicit || unpadded(cut)?.is_empty()).map(|()| kept)
}

pub fn lower(text: &str, only_ascii_has_case: bool) -> Exact<String> {
    require(only_ascii_has_case || text.is_ascii()).map(|()| text.to_ascii_lowercase())
}

pub fn upper(text: &str, only_ascii_has_case: bool) -> Exact<String> {
    require(only_ascii_has_case || text.is_ascii()).map(|()| text.to_ascii_uppercase())
}
