//! Reads JSON: an object on each line, or one array of objects. Their values are kept as they were written.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{BufRead, Read};

use arrow_schema::FieldRef;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::matching::{Target, position_by_name};
use super::meaning::Meaning;
use super::source::{Batches, Failure, Reader, too_large};
use super::text::{self, Text, malformed, not_utf8};
use super::{MAX_COLUMNS, MAX_ROW_BYTES, Options};
use crate::error::{Error, Fault, Result};
use crate::store::Object;

const MAX_KNOWN_KEY_BYTES: usize = 256;

pub(super) struct File {
    object: Object,
    options: Options,
    fields: Vec<FieldRef>,
}

impl File {
    /// The columns are the targets, or without any, every key in the file.
    pub fn open(object: &Object, options: &Options, targets: &[Target]) -> Result<Self> {
        let mut columns = Keys::of(targets.iter().map(|target| &target.name));
        let mut lines = Lines::open(object, options)?;
        while targets.is_empty() && lines.advance()? {
            let members = lines.members()?;
            for (key, _) in &members {
                if columns.place_of(key, &members).is_none() {
                    columns.add(key);
                }
                if columns.names.len() > MAX_COLUMNS {
                    return Err(object.refuse(Fault::Limit, format_args!("it has more than {MAX_COLUMNS} keys")));
                }
            }
        }
        let fields = columns.names.iter().map(|name| Meaning::JsonCell(options.notation).cells(name)).collect();
        Ok(Self { object: object.clone(), options: options.clone(), fields })
    }
}

impl Reader for File {
    fn fields(&self) -> &[FieldRef] {
        &self.fields
    }

    fn read(&self, _: usize, columns: &[usize]) -> Result<Batches, Failure> {
        let (mut lines, columns) = (Lines::open(&self.object, &self.options)?, columns.to_vec());
        let mut keys = Keys::of(self.fields.iter().map(|field| field.name()));
        let fields = columns.iter().map(|&column| self.fields[column].clone()).collect();
        let (mut has_keys, mut has_known_keys) = (false, false);
        Ok(text::batches(fields, move |builders| {
            if !lines.advance()? {
                let unknown = || lines.object.refuse(Fault::Malformed, "none of its keys is the name of a column");
                return if has_keys && !has_known_keys { Err(unknown()) } else { Ok(None) };
            }
            let (mut values, members) = (vec![None; keys.names.len()], lines.members()?);
            for (key, value) in &members {
                let place = keys.place_of(key, &members);
                has_keys = true;
                has_known_keys |= place.is_some();
                if place.is_some_and(|place| values[place].replace(value.get()).is_some()) {
                    return Err(malformed(&lines.object, lines.number, format_args!("has the key \"{key}\" twice")));
                }
            }
            for (builder, &column) in builders.iter_mut().zip(&columns) {
                builder.append_option(values[column].filter(|value| *value != "null"));
            }
            Ok(Some(lines.line.len()))
        }))
    }
}

/// Finds the columns that keys stand for.
#[derive(Default)]
struct Keys {
    names: Vec<String>,
    /// The keys met so far, since comparing names loosely is slow.
    places: HashMap<String, Option<usize>>,
}

impl Keys {
    fn of<'a>(names: impl Iterator<Item = &'a String>) -> Self {
        Self { names: names.cloned().collect(), ..Self::default() }
    }

    fn add(&mut self, key: &str) {
        self.names.push(key.to_owned());
        self.places.clear();
    }

    /// A key that is spelled otherwise gives way to one in its object that is the column's very name.
    fn place_of(&mut self, key: &str, object: &[(Cow<str>, &RawValue)]) -> Option<usize> {
        let place = self.places.get(key).copied().unwrap_or_else(|| {
            let place = position_by_name(self.names.iter().map(String::as_str), key);
            if self.places.len() < 2 * MAX_COLUMNS && key.len() < MAX_KNOWN_KEY_BYTES {
                self.places.insert(key.to_owned(), place);
            }
            place
        });
        place.filter(|&place| self.names[place] == key || object.iter().all(|(other, _)| *other != self.names[place]))
    }
}

struct Lines {
    object: Object,
    input: Text,
    line: Vec<u8>,
    /// Of the line on which the object starts.
    number: u64,
    has_lines: bool,
    /// Inside an array: the line breaks so far, and whether it has ended.
    array: Option<(u64, bool)>,
}

impl Lines {
    fn open(object: &Object, options: &Options) -> Result<Self> {
        Ok(Self {
            object: object.clone(),
            input: text::open(object, options)?,
            line: Vec::new(),
            number: 0,
            has_lines: false,
            array: None,
        })
    }

    /// Moves to the next object, if there is one.
    fn advance(&mut self) -> Result<bool> {
        while self.array.is_none() {
            self.line.clear();
            self.number += 1;
            if !self.has_lines && self.input.fill_buf()?.starts_with(b"[") {
                self.input.consume(1);
                self.array = Some((self.number - 1, false));
                break;
            }
            match self.input.by_ref().take(MAX_ROW_BYTES as u64).read_until(b'\n', &mut self.line)? {
                0 => return Ok(false),
                MAX_ROW_BYTES => return Err(self.too_long()),
                _ if self.line.trim_ascii().is_empty() => {}
                _ => {
                    self.has_lines = true;
                    return Ok(true);
                }
            }
        }
        self.advance_in_array()
    }

    /// Only finds where an element ends. Parsing it checks the rest.
    fn advance_in_array(&mut self) -> Result<bool> {
        let Some((breaks, has_ended)) = &mut self.array else { return Ok(false) };
        let (mut depth, mut is_in_string, mut is_escaped) = (0u32, false, false);
        self.line.clear();
        for byte in self.input.by_ref().bytes() {
            let byte = byte?;
            *breaks += u64::from(byte == b'\n');
            if self.line.is_empty() {
                self.number = *breaks + 1;
            }
            match byte {
                _ if self.line.is_empty() && byte.is_ascii_whitespace() => continue,
                _ if *has_ended => {
                    return Err(not_an_object(&self.object, self.number, "goes on after the array has ended"));
                }
                _ if self.line.len() == MAX_ROW_BYTES => return Err(self.too_long()),
                _ if is_escaped => is_escaped = false,
                b'"' => is_in_string = !is_in_string,
                _ if is_in_string => is_escaped = byte == b'\\',
                b',' | b']' if depth == 0 => {
                    *has_ended = byte == b']';
                    if self.line.is_empty() { continue } else { return Ok(true) }
                }
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            self.line.push(byte);
        }
        if *has_ended { Ok(false) } else { Err(self.object.damaged("its array is never closed")) }
    }

    fn too_long(&self) -> Error {
        too_large(&self.object, format_args!("line {}", self.number), MAX_ROW_BYTES as u64)
    }

    fn members(&self) -> Result<Vec<(Cow<'_, str>, &RawValue)>> {
        let line = str::from_utf8(&self.line).map_err(|_| not_utf8(&self.object, self.number))?;
        members(line.trim_ascii_end()).map_err(|error| {
            let reason = format!("is not a whole JSON object, as character {} shows", error.column().max(1));
            not_an_object(&self.object, self.number + error.line().saturating_sub(1) as u64, &reason)
        })
    }
}

fn not_an_object(object: &Object, line: u64, reason: &str) -> Error {
    malformed(object, line, reason).with_hint(
        "The file must hold one object on each line, or one array of objects. `jq -c .` puts each object on a line.",
    )
}

/// The keys and values of an object, in their order.
pub(super) fn members(object: &str) -> serde_json::Result<Vec<(Cow<'_, str>, &RawValue)>> {
    #[derive(serde::Deserialize)]
    struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
    struct Members<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

    impl<'a> Visitor<'a> for Members<'a> {
        type Value = Self;

        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
            while let Some((Key(key), value)) = map.next_entry()? {
                self.0.push((key, value));
            }
            Ok(self)
        }
    }

    impl<'a> Deserialize<'a> for Members<'a> {
        fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_map(Members(Vec::new()))
        }
    }
    Ok(serde_json::from_str::<Members>(object)?.0)
}
