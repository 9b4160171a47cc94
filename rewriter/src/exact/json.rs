//! Functions on `json`, which is kept as it was typed: with any spacing, any escapes, and repeated keys.

use std::borrow::Cow;

use coldfront_json::{Json, subscript, unescape};

use super::{Exact, require};
use crate::engine::List;

/// PostgreSQL resolves every escape of a document while it searches, and fails on a bad one wherever it stands.
fn document(text: &str) -> Exact<Json<'_>> {
    if text.contains("\\u") {
        let mut rest = text;
        while let Some(quote) = rest.find('"') {
            let string = Json::new(&rest[quote..]);
            string.text()?;
            rest = &rest[quote + string.source().len()..];
        }
    }
    Ok(Json::new(text))
}

/// The last member with this key, and how many there are.
fn member<'a>(object: Json<'a>, key: &str) -> Exact<(Option<Json<'a>>, usize)> {
    object.members().try_fold((None, 0), |(found, count), (name, value)| {
        Ok(if unescape(name)? == key { (Some(value), count + 1) } else { (found, count) })
    })
}

pub fn field<'a>(text: &'a str, key: &str) -> Exact<Option<&'a str>> {
    Ok(member(document(text)?, key)?.0.map(Json::source))
}

pub fn element(text: &str, index: i32) -> Exact<Option<&str>> {
    Ok(document(text)?.element(index).map(Json::source))
}

pub fn path<'a>(text: &'a str, steps: List<'a, &'a str>) -> Exact<Option<&'a str>> {
    let Some(steps) = steps.collect::<Exact<Option<Vec<_>>>>()? else { return Ok(None) };
    let mut found = Some(document(text)?);
    for (depth, step) in steps.iter().enumerate() {
        let Some(container) = found else { break };
        let (value, count) = member(container, step)?;
        // PostgreSQL searches on under every occurrence of a key, and not just the last.
        require(count <= 1 || depth + 1 == steps.len())?;
        found = value.or_else(|| container.element(subscript(step)?));
    }
    Ok(found.map(Json::source))
}

/// A value as `->>` shows it.
pub fn text(value: &str) -> Exact<Option<Cow<'_, str>>> {
    Ok(Json::new(value).text()?)
}

pub fn array_length(value: &str) -> Exact<i32> {
    let array = Json::new(value);
    require(array.is_array()).map(|()| array.elements().count() as i32)
}

pub fn type_name(value: &str) -> Exact<&'static str> {
    Ok(match Json::new(value).first_byte() {
        b'{' => "object",
        b'[' => "array",
        b'"' => "string",
        b't' | b'f' => "boolean",
        b'n' => "null",
        _ => "number",
    })
}
