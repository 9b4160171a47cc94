//! Walks JSON text that PostgreSQL has already found valid, without building anything.
//!
//! A position is the rest of the document from the first byte of a value on. Nothing here reads further than it must,
//! so finding a member costs only the members before it.

use std::borrow::Cow;

/// A string has an escape that PostgreSQL's `text` cannot hold. One in a `jsonb` never does.
#[derive(Clone, Copy, Debug)]
pub struct NotText;

#[inline]
fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while bytes.get(at).is_some_and(|byte| *byte <= b' ') {
        at += 1;
    }
    at
}

/// The offset after the string whose opening quote is at `start`.
#[inline]
pub fn string_end(bytes: &[u8], start: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let matching = |word: u64, byte: u8| {
        let difference = word ^ (ONES * u64::from(byte));
        difference.wrapping_sub(ONES) & !difference & (ONES << 7)
    };
    let mut at = start + 1;
    loop {
        // Strings are short, so eight bytes at a time beats setting up a vector search.
        while let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
            let word = u64::from_le_bytes(*word);
            let found = matching(word, b'"') | matching(word, b'\\');
            at += found.trailing_zeros() as usize / 8;
            if found != 0 {
                break;
            }
        }
        match bytes.get(at) {
            Some(b'"') => return at + 1,
            Some(b'\\') => at += 2,
            Some(_) => at += 1,
            None => return bytes.len(),
        }
    }
}

/// The offset after the value that begins at `start`.
#[inline(always)]
pub fn value_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start;
    match bytes.get(at) {
        Some(b'"') => return string_end(bytes, at),
        Some(b'{' | b'[') => {}
        _ => {
            let ends = |byte: &u8| matches!(byte, b',' | b'}' | b']' | ..=b' ');
            return bytes[at..].iter().position(ends).map_or(bytes.len(), |length| at + length);
        }
    }
    let mut depth = 0usize;
    while let Some(byte) = bytes.get(at) {
        at = if *byte == b'"' { string_end(bytes, at) } else { at + 1 };
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => break,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    at
}

/// The position of a value in a document.
#[derive(Clone, Copy)]
pub struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    #[inline]
    pub fn new(document: &'a str) -> Self {
        Self(&document[skip_space(document.as_bytes(), 0)..])
    }

    #[inline]
    pub fn first_byte(self) -> u8 {
        self.0.as_bytes().first().copied().unwrap_or(b'n')
    }

    pub fn is_object(self) -> bool {
        self.first_byte() == b'{'
    }

    pub fn is_array(self) -> bool {
        self.first_byte() == b'['
    }

    pub fn is_scalar(self) -> bool {
        !self.is_object() && !self.is_array()
    }

    pub fn is_number(self) -> bool {
        matches!(self.first_byte(), b'-' | b'0'..=b'9')
    }

    /// The value as it is written.
    #[inline]
    pub fn source(self) -> &'a str {
        &self.0[..value_end(self.0.as_bytes(), 0)]
    }

    /// A string's content as it is written.
    #[inline]
    pub fn escaped(self) -> Option<&'a str> {
        self.source().strip_prefix('"')?.strip_suffix('"')
    }

    /// The value as `->>` shows it.
    #[inline(always)]
    pub fn text(self) -> Result<Option<Cow<'a, str>>, NotText> {
        match self.first_byte() {
            b'n' => Ok(None),
            b'"' => unescape(self.escaped().unwrap_or_default()).map(Some),
            _ => Ok(Some(self.source().into())),
        }
    }

    /// An object's members, with their keys as written. Any other value has none.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (&'a str, Self)> {
        let mut items = Items::new(self, b'{');
        std::iter::from_fn(move || {
            let (bytes, start) = (self.0.as_bytes(), items.advance()?);
            let end = string_end(bytes, start);
            items.at = skip_space(bytes, skip_space(bytes, end) + 1);
            Some((self.0.get(start + 1..end - 1)?, Self(self.0.get(items.at..)?)))
        })
    }

    /// Shows `visit` each member of an object as it is written, key and value. Any other value has none.
    #[inline]
    pub fn for_each_member(self, mut visit: impl FnMut(&'a str, &'a str)) {
        let (bytes, mut separator) = (self.0.as_bytes(), 0);
        while matches!((separator, bytes.get(separator)), (0, Some(b'{')) | (1.., Some(b','))) {
            let key = skip_space(bytes, separator + 1);
            if bytes.get(key) != Some(&b'"') {
                return;
            }
            let key_end = string_end(bytes, key);
            let start = skip_space(bytes, skip_space(bytes, key_end) + 1);
            let end = value_end(bytes, start);
            visit(&self.0[key + 1..key_end - 1], &self.0[start..end]);
            separator = skip_space(bytes, end);
        }
    }

    /// The first member of an object with this key, which is spelled as [`escape`] does.
    #[inline]
    pub fn member(self, escaped_key: &str) -> Option<Self> {
        self.members().find(|(name, _)| *name == escaped_key).map(|(_, value)| value)
    }

    /// What a document must have to contain this object: the values in it that are not objects with members, each with
    /// the keys that lead there. `None` if there are many, or they lie deep.
    pub fn leaves(self) -> Option<Vec<(Vec<String>, Self)>> {
        const MOST: usize = 8;
        let (mut leaves, mut objects) = (Vec::new(), vec![(Vec::new(), self)]);
        while let Some((outer_keys, object)) = objects.pop() {
            for (key, value) in object.members() {
                let keys = [&outer_keys[..], &[unescape(key).ok()?.into_owned()]].concat();
                if keys.len() > MOST || leaves.len() + objects.len() == MOST {
                    return None;
                }
                if value.members().next().is_some() { &mut objects } else { &mut leaves }.push((keys, value));
            }
        }
        Some(leaves)
    }

    /// An array's elements. Any other value has none.
    #[inline]
    pub fn elements(self) -> impl Iterator<Item = Self> {
        let mut items = Items::new(self, b'[');
        std::iter::from_fn(move || Some(Self(self.0.get(items.advance()?..)?)))
    }

    /// An array's element, counted from 0, or backwards from -1.
    pub fn element(self, index: i32) -> Option<Self> {
        let from_start = if index < 0 { self.elements().count() as i32 + index } else { index };
        self.elements().nth(from_start.try_into().ok()?)
    }
}

/// Steps from one item of a container to the next.
struct Items<'a> {
    bytes: &'a [u8],
    /// The start of the value that was returned last, or 0 before the first.
    at: usize,
}

impl<'a> Items<'a> {
    #[inline]
    fn new(container: Json<'a>, opening: u8) -> Self {
        Self { bytes: if container.first_byte() == opening { container.0.as_bytes() } else { &[] }, at: 0 }
    }

    #[inline]
    fn advance(&mut self) -> Option<usize> {
        let separator = if self.at == 0 { 0 } else { skip_space(self.bytes, value_end(self.bytes, self.at)) };
        let closes = |at: usize| self.bytes.get(at).is_none_or(|byte| matches!(byte, b'}' | b']'));
        let next = skip_space(self.bytes, separator + 1);
        if closes(separator) || closes(next) {
            return None;
        }
        self.at = next;
        Some(next)
    }
}

/// A string's content with its escapes resolved.
#[inline]
pub fn unescape(escaped: &str) -> Result<Cow<'_, str>, NotText> {
    if escaped.bytes().any(|byte| byte == b'\\') {
        resolve_escapes(escaped).map(Cow::Owned)
    } else {
        Ok(escaped.into())
    }
}

/// A string's content as a `jsonb` spells it. `serde_json` escapes the same characters as PostgreSQL, in the same way.
pub fn escape(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

#[cold]
fn resolve_escapes(escaped: &str) -> Result<String, NotText> {
    let text: String = serde_json::from_str(&format!("\"{escaped}\"")).map_err(|_| NotText)?;
    if text.contains('\0') { Err(NotText) } else { Ok(text) }
}

/// The array subscript that a path's step stands for, as C's `strtol` reads it.
pub fn subscript(step: &str) -> Option<i32> {
    step.trim_start_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']).parse().ok()
}
