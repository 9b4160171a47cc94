//! Checks the footer or a page index of a user's Parquet file before the library parses it.
//!
//! The library would allocate whatever a list's length says, and recurse as deeply as the schema nests. Either could end
//! the process rather than fail.

use crate::formats::MAX_DEPTH;

/// In Parquet a list or a map takes two levels.
const MAX_SCHEMA_DEPTH: usize = 2 * MAX_DEPTH + 2;
const MAX_THRIFT_DEPTH: usize = 16;

const SCHEMA_FIELD: i64 = 2;
const CHILD_COUNT_FIELD: i64 = 5;

#[derive(Debug, PartialEq)]
pub(crate) enum Flaw {
    Damaged,
    TooDeep,
}

/// Walks Thrift's compact encoding.
struct Walk<'a> {
    rest: &'a [u8],
    /// The ids of the fields that lead here.
    path: Vec<i64>,
    /// For each group of the schema that is open, how many of its children are still to come.
    open_groups: Vec<u64>,
}

pub(crate) fn check(footer: &[u8]) -> Result<(), Flaw> {
    Walk { rest: footer, path: Vec::new(), open_groups: Vec::new() }.structure()
}

/// Reads a number of seven bits to a byte, lowest first, as Thrift, Avro and Snappy write them.
pub(crate) fn varint(mut next_byte: impl FnMut() -> Option<u8>) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = next_byte()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

impl Walk<'_> {
    fn byte(&mut self) -> Result<u8, Flaw> {
        self.rest.split_off_first().copied().ok_or(Flaw::Damaged)
    }

    fn number(&mut self) -> Result<u64, Flaw> {
        varint(|| self.rest.split_off_first().copied()).ok_or(Flaw::Damaged)
    }

    fn skip(&mut self, length: u64) -> Result<(), Flaw> {
        self.rest.split_off(..length as usize).map(drop).ok_or(Flaw::Damaged)
    }

    fn structure(&mut self) -> Result<(), Flaw> {
        let (mut id, mut children) = (0, 0);
        while let header @ 1.. = self.byte()? {
            id = if header < 16 { (self.number()? >> 1) as i16 as i64 } else { id + i64::from(header >> 4) };
            self.path.push(id);
            match header & 15 {
                _ if self.path.len() > MAX_THRIFT_DEPTH => return Err(Flaw::Damaged),
                _ if self.path == [SCHEMA_FIELD, CHILD_COUNT_FIELD] => children = self.number()? >> 1,
                // A boolean field has its value in its header.
                1 | 2 => {}
                kind => self.value(kind)?,
            }
            self.path.pop();
        }
        if self.path == [SCHEMA_FIELD] { self.schema_element(children) } else { Ok(()) }
    }

    fn schema_element(&mut self, children: u64) -> Result<(), Flaw> {
        if let Some(remaining) = self.open_groups.last_mut() {
            *remaining -= 1;
        }
        self.open_groups.push(children);
        while self.open_groups.pop_if(|remaining| *remaining == 0).is_some() {}
        match self.open_groups.len() {
            _ if children > self.rest.len() as u64 => Err(Flaw::Damaged),
            ..=MAX_SCHEMA_DEPTH => Ok(()),
            _ => Err(Flaw::TooDeep),
        }
    }

    fn value(&mut self, kind: u8) -> Result<(), Flaw> {
        match kind {
            1..=3 => self.skip(1),
            4..=6 => self.number().map(drop),
            7 => self.skip(8),
            8 => self.number().and_then(|length| self.skip(length)),
            9 | 10 => {
                let header = self.byte()?;
                let length = if header >> 4 == 15 { self.number()? } else { u64::from(header >> 4) };
                // No footer has a list of lists.
                (0..length).try_for_each(|_| {
                    if matches!(header & 15, 9 | 10) { Err(Flaw::Damaged) } else { self.value(header & 15) }
                })
            }
            12 => self.structure(),
            _ => Err(Flaw::Damaged),
        }
    }
}
