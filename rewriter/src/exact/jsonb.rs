//! Functions on `jsonb`, held as the text that PostgreSQL prints for it.
//!
//! That text is canonical: keys are unique, a string has one spelling, and numbers have no exponent. So a part of a
//! document is a slice of its text, and two scalars are equal if their text is, but for trailing zeros.

use std::borrow::Cow;
use std::rc::Rc;

use coldfront_json::{Json, escape, subscript};

use super::{Declined, Exact, Prepared, require};
use crate::engine::List;

/// Containment recurses, so deeper documents are left to PostgreSQL and its stack checks.
const DEEPEST: usize = 200;

/// A key or a step of a path, spelled as it would be in a document.
pub struct Key {
    escaped: String,
    subscript: Option<i32>,
}

impl<'a> Prepared<'a> for Key {
    type Raw = &'a str;

    fn prepare(key: &str) -> Exact<Self> {
        Ok(Self { escaped: escape(key), subscript: subscript(key) })
    }
}

impl Key {
    #[inline]
    fn member<'a>(&self, object: Json<'a>) -> Option<Json<'a>> {
        object.member(&self.escaped)
    }

    /// Whether this is a key of the object, a string in the array, or the string itself.
    #[inline]
    fn exists(&self, document: Json) -> bool {
        let is_key = |value: Json| value.escaped() == Some(&self.escaped);
        match document.first_byte() {
            b'{' => self.member(document).is_some(),
            b'[' => document.elements().any(is_key),
            _ => is_key(document),
        }
    }
}

/// A `text[]` of keys, some of which may be NULL.
pub struct Keys(Vec<Option<Key>>);

impl<'a> Prepared<'a> for Keys {
    type Raw = List<'a, &'a str>;

    fn prepare(keys: Self::Raw) -> Exact<Self> {
        keys.map(|key| key?.map(Key::prepare).transpose()).collect::<Exact<_>>().map(Self)
    }
}

impl Keys {
    #[inline]
    fn follow<'a>(&self, document: &'a str) -> Option<Json<'a>> {
        self.0.iter().try_fold(Json::new(document), |container, step| {
            let step = step.as_ref()?;
            if container.is_object() { step.member(container) } else { container.element(step.subscript?) }
        })
    }
}

pub fn field(document: &str, key: Rc<Key>) -> Exact<Option<&str>> {
    Ok(key.member(Json::new(document)).map(Json::source))
}

pub fn field_text(document: &str, key: Rc<Key>) -> Exact<Option<Cow<'_, str>>> {
    let Some(value) = key.member(Json::new(document)) else { return Ok(None) };
    Ok(value.text()?)
}

pub fn element(document: &str, index: i32) -> Exact<Option<&str>> {
    let value = Json::new(document);
    // PostgreSQL stores a bare scalar as an array of one, and a subscript finds it there.
    let found = if value.is_scalar() { matches!(index, 0 | -1).then_some(value) } else { value.element(index) };
    Ok(found.map(Json::source))
}

pub fn path(document: &str, steps: Rc<Keys>) -> Exact<Option<&str>> {
    Ok(steps.follow(document).map(Json::source))
}

pub fn path_text(document: &str, steps: Rc<Keys>) -> Exact<Option<Cow<'_, str>>> {
    let Some(value) = steps.follow(document) else { return Ok(None) };
    Ok(value.text()?)
}

pub fn exists(document: &str, key: Rc<Key>) -> Exact<bool> {
    Ok(key.exists(Json::new(document)))
}

pub fn exists_any(document: &str, keys: Rc<Keys>) -> Exact<bool> {
    Ok(keys.0.iter().flatten().any(|key| key.exists(Json::new(document))))
}

pub fn exists_all(document: &str, keys: Rc<Keys>) -> Exact<bool> {
    Ok(keys.0.iter().flatten().all(|key| key.exists(Json::new(document))))
}

/// A scalar's text, the same for all scalars that are equal.
#[inline]
fn normalized(scalar: Json<'_>) -> &str {
    let source = scalar.source();
    if scalar.is_number() && source.contains('.') { source.trim_end_matches('0').trim_end_matches('.') } else { source }
}

/// The right side of `@>`.
pub enum Wanted<'a> {
    Scalar(&'a str),
    Array(Vec<Wanted<'a>>),
    Object(Vec<(&'a str, Wanted<'a>)>),
}

impl<'a> Prepared<'a> for Wanted<'a> {
    type Raw = &'a str;

    fn prepare(document: &'a str) -> Exact<Self> {
        Self::parse(Json::new(document), 0)
    }
}

impl<'a> Wanted<'a> {
    fn parse(value: Json<'a>, depth: usize) -> Exact<Self> {
        require(depth < DEEPEST)?;
        let inner = |value| Self::parse(value, depth + 1);
        Ok(match value.first_byte() {
            b'{' => Self::Object(value.members().map(|(key, value)| Ok((key, inner(value)?))).collect::<Exact<_>>()?),
            b'[' => Self::Array(value.elements().map(inner).collect::<Exact<_>>()?),
            _ => Self::Scalar(normalized(value)),
        })
    }

    fn is_in(&self, value: Json) -> bool {
        match self {
            Self::Scalar(scalar) => value.is_scalar() && normalized(value) == *scalar,
            Self::Array(items) => value.is_array() && items.iter().all(|item| item.is_among(value)),
            Self::Object(wanted) => {
                // Both objects list their keys in the same order, so one pass finds them all.
                let mut members = value.members();
                let mut next_is = |(key, item): &(&str, Self)| {
                    members.find(|(name, _)| name == key).is_some_and(|(_, member)| item.is_in(member))
                };
                value.is_object() && wanted.iter().all(&mut next_is)
            }
        }
    }

    fn is_among(&self, array: Json) -> bool {
        array.elements().any(|element| self.is_in(element))
    }
}

pub fn contains<'a>(document: &'a str, wanted: Rc<Wanted<'a>>) -> Exact<bool> {
    let document = Json::new(document);
    // Only at the top does an array contain a bare scalar.
    let bare = matches!(*wanted, Wanted::Scalar(_)) && document.is_array();
    Ok(if bare { wanted.is_among(document) } else { wanted.is_in(document) })
}

/// Text that is the same for all documents that are equal.
pub fn equality_key(document: &str) -> Exact<Cow<'_, str>> {
    if !document.contains('.') {
        return Ok(document.into());
    }
    let (mut key, mut rest) = (String::with_capacity(document.len()), document);
    while let Some(start) = rest.find(|character: char| character == '"' || character.is_ascii_digit()) {
        let scalar = Json::new(&rest[start..]);
        key.extend([&rest[..start], normalized(scalar)]);
        rest = &rest[start + scalar.source().len()..];
    }
    Ok((key + rest).into())
}

pub fn to_numeric(document: &str) -> Exact<&str> {
    require(Json::new(document).is_number()).map(|()| document)
}

pub fn to_boolean(document: &str) -> Exact<bool> {
    document.parse().map_err(|_| Declined)
}
