//! From printed text back to the binary form, byte for byte as `jsonb_in` makes it.
//!
//! The text is our own: its keys are already unique and in order. A container's entries come before its children and
//! its keys before its values, so a first pass finds the tokens and a second lays them out.

use super::*;
use crate::pg::datum;
use crate::types::numeric;

#[derive(Default)]
pub struct Parser {
    tokens: Vec<Token>,
    /// The containers not yet closed, as indexes of tokens.
    unclosed: Vec<usize>,
    /// The containers around the one being laid out.
    enclosing: Vec<Container>,
}

#[derive(Clone, Copy)]
enum Token {
    String {
        start: u32,
        end: u32,
        has_escapes: bool,
    },
    Number {
        start: u32,
        end: u32,
    },
    /// A value that is only its type.
    Constant(u32),
    /// `end` is the first token after the container.
    Container {
        flags: u32,
        children: u32,
        end: u32,
    },
}

struct Container {
    /// Where the container starts, padding included, and where its entries and children do.
    start: usize,
    entries: usize,
    children: usize,
    written: usize,
    /// The next token to lay out, and the first that is not this container's.
    token: usize,
    end: usize,
    is_object: bool,
}

impl Parser {
    /// Fills an empty `payload`. `None` if the text is not what [`Printer`] prints.
    pub fn parse(&mut self, text: &[u8], payload: &mut Vec<u8>) -> Option<()> {
        self.find_tokens(text)?;
        self.enclosing.clear();
        let mut container = self.open(0, text, payload)?;
        loop {
            if container.token == container.end {
                let Some(mut outer) = self.enclosing.pop() else { return Some(()) };
                outer.add_entry(CONTAINER, container.start, payload);
                container = outer;
                continue;
            }
            let index = container.token + usize::from(container.is_object);
            container.token = self.after(index)?;
            if let Token::Container { .. } = self.tokens[index] {
                let inner = self.open(index, text, payload)?;
                self.enclosing.push(std::mem::replace(&mut container, inner));
            } else {
                container.add_scalar(self.tokens[index], text, payload)?;
            }
        }
    }

    fn find_tokens(&mut self, text: &[u8]) -> Option<()> {
        self.tokens.clear();
        self.unclosed.clear();
        if !matches!(text.first()?, b'{' | b'[') {
            self.tokens.push(Token::Container { flags: ARRAY | SCALAR, children: 1, end: 2 });
        }
        let mut at = 0;
        while let Some(&byte) = text.get(at) {
            let (token, length) = match byte {
                b',' | b':' => {
                    at += 2;
                    continue;
                }
                b'}' | b']' => {
                    let count = self.tokens.len() as u32;
                    let Token::Container { end, .. } = &mut self.tokens[self.unclosed.pop()?] else { return None };
                    (*end, at) = (count, at + 1);
                    continue;
                }
                b'{' => (Token::Container { flags: OBJECT, children: 0, end: 0 }, 1),
                b'[' => (Token::Container { flags: ARRAY, children: 0, end: 0 }, 1),
                b'"' => string_token(text, at)?,
                b't' => (Token::Constant(TRUE), "true".len()),
                b'f' => (Token::Constant(FALSE), "false".len()),
                b'n' => (Token::Constant(NULL), "null".len()),
                _ => {
                    let length = 1 + text[at + 1..].iter().take_while(|b| matches!(b, b'0'..=b'9' | b'.')).count();
                    (Token::Number { start: at as u32, end: (at + length) as u32 }, length)
                }
            };
            if let Some(Token::Container { children, .. }) = self.unclosed.last().map(|&open| &mut self.tokens[open]) {
                *children += 1;
            }
            if let Token::Container { .. } = token {
                self.unclosed.push(self.tokens.len());
            }
            self.tokens.push(token);
            at += length;
        }
        self.unclosed.is_empty().then_some(())
    }

    /// The first token after the value that starts at `index`.
    #[inline]
    fn after(&self, index: usize) -> Option<usize> {
        match self.tokens.get(index)? {
            Token::Container { end, .. } => Some(*end as usize),
            _ => Some(index + 1),
        }
    }

    /// Writes a container's header, room for its entries, and its keys.
    #[inline(always)]
    fn open(&self, index: usize, text: &[u8], payload: &mut Vec<u8>) -> Option<Container> {
        let Token::Container { flags, children: count, end } = self.tokens[index] else { return None };
        let (start, is_object) = (payload.len(), flags == OBJECT);
        align(payload);
        payload.extend_from_slice(&(flags | count >> u32::from(is_object)).to_le_bytes());
        let (entries, children) = (payload.len(), payload.len() + WORD * count as usize);
        payload.resize(children, 0);
        let (token, end) = (index + 1, end as usize);
        let mut container = Container { start, entries, children, written: 0, token, end, is_object };
        let mut key = token;
        while is_object && key < end {
            container.add_scalar(self.tokens[key], text, payload)?;
            key = self.after(key + 1)?;
        }
        Some(container)
    }
}

impl Container {
    #[inline(always)]
    fn add_scalar(&mut self, token: Token, text: &[u8], payload: &mut Vec<u8>) -> Option<()> {
        let child = payload.len();
        let kind = match token {
            Token::String { start, end, has_escapes } => {
                let string = &text[start as usize..end as usize];
                match text[start as usize..].first_chunk() {
                    _ if has_escapes => unescape(string, payload)?,
                    Some(block) if string.len() <= size_of::<Block>() => append_start(block, string.len(), payload),
                    _ => payload.extend_from_slice(string),
                }
                STRING
            }
            Token::Number { start, end } => {
                let number = child.next_multiple_of(WORD) + datum::HEADER;
                append_start(&[0; _], number - child, payload);
                numeric::from_text(&text[start as usize..end as usize], payload)?;
                let header = datum::header(payload.len() - number);
                payload[number - datum::HEADER..number].copy_from_slice(&header);
                NUMBER
            }
            Token::Constant(kind) => kind,
            Token::Container { .. } => return None,
        };
        self.add_entry(kind, child, payload);
        Some(())
    }

    /// Records the child that was written from `child` to the end of the payload.
    #[inline]
    fn add_entry(&mut self, kind: u32, child: usize, payload: &mut [u8]) {
        let entry = if self.written.is_multiple_of(OFFSET_STRIDE) {
            kind | HAS_OFFSET | (payload.len() - self.children) as u32
        } else {
            kind | (payload.len() - child) as u32
        };
        payload[self.entries + WORD * self.written..][..WORD].copy_from_slice(&entry.to_le_bytes());
        self.written += 1;
    }
}

#[inline]
fn align(payload: &mut Vec<u8>) {
    append_start(&[0; _], payload.len().wrapping_neg() % WORD, payload);
}

/// The string whose opening quote is at `quote`, and its length with both quotes.
#[inline]
fn string_token(text: &[u8], quote: usize) -> Option<(Token, usize)> {
    let (mut end, mut has_escapes) = (quote + 1, false);
    loop {
        let rest = text.get(end..)?;
        let near = rest.first_chunk().map(plain_bytes).filter(|&plain| plain < size_of::<Block>());
        end += near.or_else(|| memchr::memchr2(b'"', b'\\', rest))?;
        if text[end] == b'"' {
            return Some((Token::String { start: quote as u32 + 1, end: end as u32, has_escapes }, end + 1 - quote));
        }
        (end, has_escapes) = (end + 2, true);
    }
}

fn unescape(mut string: &[u8], payload: &mut Vec<u8>) -> Option<()> {
    while let Some(backslash) = memchr::memchr(b'\\', string) {
        payload.extend_from_slice(&string[..backslash]);
        let (byte, rest) = match &string[backslash + 1..] {
            [b'u', b'0', b'0', high, low, rest @ ..] => {
                ((char::from(*high).to_digit(16)? << 4 | char::from(*low).to_digit(16)?) as u8, rest)
            }
            [letter, rest @ ..] => (ESCAPES.iter().find(|(_, listed)| listed == letter)?.0, rest),
            [] => return None,
        };
        payload.push(byte);
        string = rest;
    }
    payload.extend_from_slice(string);
    Some(())
}
