//! `jsonb`'s binary form, to and from the text that PostgreSQL prints for it.
//!
//! A container is a header, an entry for each child, and the children. An object's children are its keys and then its
//! values. An entry gives the child's type and its length, or at intervals the offset of its end. Neither direction
//! recurses, so no document that PostgreSQL accepted is too deep.

mod parse;
mod print;

pub use parse::Parser;
pub use print::{Printer, is_printable};

const WORD: usize = 4;

const COUNT_MASK: u32 = 0x0FFF_FFFF;
/// Marks an array that only wraps a lone scalar.
const SCALAR: u32 = 0x1000_0000;
const OBJECT: u32 = 0x2000_0000;
const ARRAY: u32 = 0x4000_0000;

const LENGTH_MASK: u32 = 0x0FFF_FFFF;
const TYPE_MASK: u32 = 0x7000_0000;
const HAS_OFFSET: u32 = 0x8000_0000;
const OFFSET_STRIDE: usize = 32;

const STRING: u32 = 0;
const NUMBER: u32 = 0x1000_0000;
const FALSE: u32 = 0x2000_0000;
const TRUE: u32 = 0x3000_0000;
const NULL: u32 = 0x4000_0000;
const CONTAINER: u32 = 0x5000_0000;

/// The bytes that have an escape of their own, each with its letter.
const ESCAPES: [(u8, u8); 7] =
    [(b'"', b'"'), (b'\\', b'\\'), (b'\n', b'n'), (b'\r', b'r'), (b'\t', b't'), (0x08, b'b'), (0x0C, b'f')];

/// Most strings are short, and are searched and copied as a block of this length, with no loop and no call.
type Block = [u8; 16];

/// How many bytes at the start need no escape. Subtracting sets the top bit of each byte that was too small.
#[inline(always)]
fn plain_bytes(block: &Block) -> usize {
    let each = |byte| u128::from_le_bytes([byte; 16]);
    let bytes = u128::from_le_bytes(*block);
    let zeros = |bytes: u128| bytes.wrapping_sub(each(1));
    let special = bytes.wrapping_sub(each(b' ')) | zeros(bytes ^ each(b'"')) | zeros(bytes ^ each(b'\\'));
    (special & !bytes & each(0x80)).trailing_zeros() as usize / 8
}

#[inline(always)]
fn append_start(block: &Block, length: usize, out: &mut Vec<u8>) {
    let end = out.len() + length;
    out.extend_from_slice(block);
    out.truncate(end);
}
