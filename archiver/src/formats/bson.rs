//! BSON documents as JSON. Types that JSON lacks become strings; those that only MongoDB's server uses are refused.

use std::fmt::Write;

use super::MAX_DEPTH;
use super::literal::Unfit;
use super::printing::{self, quote_json};

const INVALID: &str = "it is not a BSON document";

pub(super) fn write_json(mut document: &[u8], text: &mut String) -> Result<(), Unfit> {
    write_document(&mut document, false, 0, text)
}

fn take<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Unfit> {
    Ok(*input.split_off(..N).and_then(<[u8]>::first_chunk).ok_or(INVALID)?)
}

/// What follows a length, which is off by `extra`.
fn counted<'a>(input: &mut &'a [u8], extra: isize) -> Result<&'a [u8], Unfit> {
    let length = (u32::from_le_bytes(take(input)?) as usize).checked_add_signed(extra).ok_or(INVALID)?;
    Ok(input.split_off(..length).ok_or(INVALID)?)
}

fn string(terminated: &[u8]) -> Result<&str, Unfit> {
    Ok(terminated.strip_suffix(&[0]).and_then(|bytes| str::from_utf8(bytes).ok()).ok_or(INVALID)?)
}

fn write_document(input: &mut &[u8], is_array: bool, depth: usize, text: &mut String) -> Result<(), Unfit> {
    if depth > MAX_DEPTH {
        return Err(format!("it nests more than {MAX_DEPTH} deep").into());
    }
    let body = &mut counted(input, -4)?;
    text.push(if is_array { '[' } else { '{' });
    let start = text.len();
    while let [kind @ 1..=u8::MAX] = take(body)? {
        let key_length = body.iter().position(|&byte| byte == 0).ok_or(INVALID)?;
        let key = string(body.split_off(..=key_length).ok_or(INVALID)?)?;
        text.push_str(if text.len() > start { "," } else { "" });
        if !is_array {
            quote_json(key, text);
            text.push(':');
        }
        let mut quoted = String::new();
        match kind {
            0x01 => match f64::from_le_bytes(take(body)?) {
                number if number.is_finite() => write!(text, "{number}")?,
                number => printing::float(number, &mut quoted)?,
            },
            0x02 => quote_json(string(counted(body, 0)?)?, text),
            0x03 | 0x04 => write_document(body, kind == 0x04, depth + 1, text)?,
            0x05 => printing::hex("\\x", &counted(body, 1)?[1..], &mut quoted),
            0x07 => printing::hex("", &take::<12>(body)?, &mut quoted),
            0x08 => write!(text, "{}", take::<1>(body)? != [0])?,
            0x09 => printing::timestamp(i128::from(i64::from_le_bytes(take(body)?)) * 1_000_000, true, &mut quoted)?,
            0x0a => text.push_str("null"),
            0x10 => write!(text, "{}", i32::from_le_bytes(take(body)?))?,
            0x12 => write!(text, "{}", i64::from_le_bytes(take(body)?))?,
            other => return Err(format!("BSON type {other:#04x} is not supported").into()),
        }
        if !quoted.is_empty() {
            quote_json(&quoted, text);
        }
    }
    text.push(if is_array { ']' } else { '}' });
    Ok(())
}
