//! From the binary form to text, as `jsonb_out` prints it.

use std::io::Write;
use std::ops::Range;

use pgrx::pg_sys::Datum;

use super::*;
use crate::pg::datum;
use crate::types::{bytes_at, numeric};

/// PostgreSQL prints no longer text than this.
const LONGEST_TEXT: usize = 1 << 30;

/// No value's text is this many times as long as its binary form, not even that of `1e131071`.
const MOST_GROWTH: usize = 1 << 14;

#[derive(Default)]
pub struct Printer {
    /// The containers around the one being printed.
    enclosing: Vec<Container>,
}

struct Container {
    header: u32,
    /// Where the entries and the children start.
    entries: usize,
    children: usize,
    printed: usize,
    /// Where the next key and the next value start.
    key: usize,
    value: usize,
}

impl Printer {
    /// The value may be followed by any other bytes, and is printed sooner if it is.
    pub fn write_text(&mut self, payload: &[u8], text: &mut Vec<u8>) {
        let mut container = Container::open(payload, 0, text);
        loop {
            if container.printed == container.count() {
                container.write_bracket(b'}', b']', text);
                let Some(outer) = self.enclosing.pop() else { return };
                container = outer;
                continue;
            }
            let (kind, value) = container.next_value(payload, text);
            let aligned = value.start.next_multiple_of(WORD);
            match kind {
                STRING => write_string(payload, value, b"\"", text),
                NUMBER => numeric::write_text(number_at(payload, aligned), text),
                FALSE => text.extend_from_slice(b"false"),
                TRUE => text.extend_from_slice(b"true"),
                NULL => text.extend_from_slice(b"null"),
                _ => self.enclosing.push(std::mem::replace(&mut container, Container::open(payload, aligned, text))),
            }
        }
    }
}

/// False for a document whose numbers alone are too long to print. Exponents let a small one be any size as text.
#[inline]
pub fn is_printable(value: Datum) -> bool {
    datum::most_payload_bytes(value) <= LONGEST_TEXT / MOST_GROWTH
        || least_digits(datum::payload(value)) <= LONGEST_TEXT
}

/// Of all the numbers in a document together.
fn least_digits(payload: &[u8]) -> usize {
    let (mut digits, mut starts, mut unwanted_text) = (0, vec![0], Vec::new());
    while let Some(start) = starts.pop() {
        let mut container = Container::open(payload, start, &mut unwanted_text);
        for _ in 0..container.count() {
            let (kind, value) = container.next_value(payload, &mut unwanted_text);
            let aligned = value.start.next_multiple_of(WORD);
            match kind {
                NUMBER => {
                    digits += numeric::Finite::read(number_at(payload, aligned)).map_or(0, |it| it.least_digits())
                }
                CONTAINER => starts.push(aligned),
                _ => {}
            }
            unwanted_text.clear();
        }
    }
    digits
}

#[inline(always)]
fn number_at(payload: &[u8], start: usize) -> &[u8] {
    let (header, length) = datum::extent(&payload[start..]);
    &payload[start + header..start + length]
}

impl Container {
    #[inline(always)]
    fn open(payload: &[u8], start: usize, text: &mut Vec<u8>) -> Self {
        let header = u32::from_le_bytes(bytes_at(payload, start));
        let count = (header & COUNT_MASK) as usize;
        let keys = if header & OBJECT == 0 { 0 } else { count };
        let (entries, children) = (start + WORD, start + WORD * (1 + keys + count));
        let mut container = Self { header, entries, children, printed: 0, key: children, value: children };
        container.value = (0..keys).fold(children, |start, key| container.child(payload, key, start).1.end);
        container.write_bracket(b'{', b'[', text);
        container
    }

    fn count(&self) -> usize {
        (self.header & COUNT_MASK) as usize
    }

    fn write_bracket(&self, of_object: u8, of_array: u8, text: &mut Vec<u8>) {
        if self.header & SCALAR == 0 {
            text.push(if self.header & OBJECT == 0 { of_array } else { of_object });
        }
    }

    /// The type and the bytes of the child that begins at `start`.
    #[inline]
    fn child(&self, payload: &[u8], index: usize, start: usize) -> (u32, Range<usize>) {
        let entry = u32::from_le_bytes(bytes_at(payload, self.entries + WORD * index));
        let base = if entry & HAS_OFFSET == 0 { start } else { self.children };
        (entry & TYPE_MASK, start..base + (entry & LENGTH_MASK) as usize)
    }

    /// Prints what comes before the next value, and returns that value.
    #[inline(always)]
    fn next_value(&mut self, payload: &[u8], text: &mut Vec<u8>) -> (u32, Range<usize>) {
        let mut index = self.printed;
        if index > 0 {
            text.extend_from_slice(b", ");
        }
        if self.header & OBJECT != 0 {
            let (_, key) = self.child(payload, index, self.key);
            self.key = key.end;
            write_string(payload, key, b"\": ", text);
            index += self.count();
        }
        let (kind, value) = self.child(payload, index, self.value);
        self.value = value.end;
        self.printed += 1;
        (kind, value)
    }
}

/// Writes an opening quote, the string, and `ending`.
#[inline(always)]
fn write_string<const N: usize>(payload: &[u8], string: Range<usize>, ending: &[u8; N], text: &mut Vec<u8>) {
    text.push(b'"');
    match payload[string.start..].first_chunk() {
        Some(block) if string.len() <= plain_bytes(block) => append_start(block, string.len(), text),
        _ => write_any_string(&payload[string], text),
    }
    text.extend_from_slice(ending);
}

fn write_any_string(string: &[u8], text: &mut Vec<u8>) {
    let needs_escape = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    // A fold with no early exit is compiled to vector instructions.
    if !string.iter().fold(false, |found, &byte| found | needs_escape(byte)) {
        return text.extend_from_slice(string);
    }
    for &byte in string {
        match needs_escape(byte).then(|| ESCAPES.iter().find(|(escaped, _)| *escaped == byte)) {
            None => text.push(byte),
            Some(Some(&(_, letter))) => text.extend_from_slice(&[b'\\', letter]),
            Some(None) => write!(text, "\\u{byte:04x}").expect("writing to memory cannot fail"),
        }
    }
}
