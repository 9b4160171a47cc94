//! The protocol by which a client sends or receives the data of a `COPY`.

use std::ffi::{c_char, c_int};
use std::io::{Read, Write};

use pgrx::pg_sys;

use super::error::{Error, Result, SqlState, check_for_interrupts};
use super::memory::Scratch;

const CHUNK_BYTES: usize = 64 << 10;

/// PostgreSQL's own limit for a message of data.
const MAX_MESSAGE_BYTES: c_int = 0x3fff_fffe;

/// The start of `PQcommMethods`.
#[repr(C)]
struct Connection {
    reset: unsafe extern "C-unwind" fn(),
    flush: unsafe extern "C-unwind" fn() -> c_int,
}

unsafe extern "C" {
    static PqCommMethods: *const Connection;
}

super::unbound! {
    fn pq_startmsgread();
    fn pq_getbyte() -> c_int;
    fn pq_getmessage(message: pg_sys::StringInfo, most: c_int) -> c_int;
}

fn send(kind: u8, body: &[u8]) {
    let mut message = pg_sys::StringInfoData::default();
    // SAFETY: the message is built and then sent, which frees it.
    unsafe {
        pg_sys::pq_beginmessage(&mut message, kind as c_char);
        pg_sys::pq_sendbytes(&mut message, body.as_ptr().cast(), body.len() as c_int);
        pg_sys::pq_endmessage(&mut message);
    }
}

/// A file is one stream of bytes, so no columns are announced.
fn begin(kind: u8, is_binary: bool) -> Result<()> {
    // SAFETY: a variable of the backend's thread.
    if unsafe { pg_sys::whereToSendOutput } != pg_sys::CommandDest::DestRemote {
        return Err(Error::unsupported("COPY in this format needs a client or a URL"));
    }
    send(kind, &[is_binary.into(), 0, 0]);
    Ok(())
}

pub fn send_file(mut file: impl Read, is_binary: bool) -> Result<()> {
    begin(b'H', is_binary)?;
    let mut chunk = vec![0; CHUNK_BYTES];
    while let length @ 1.. = file.read(&mut chunk)? {
        check_for_interrupts();
        send(b'd', &chunk[..length]);
    }
    send(b'c', &[]);
    Ok(())
}

pub fn receive_file(mut file: impl Write, is_binary: bool) -> Result<()> {
    begin(b'G', is_binary)?;
    // SAFETY: there is a client, so the methods are set, and the closure is the bare call.
    unsafe {
        let flush = (*PqCommMethods).flush;
        pg_sys::ffi::pg_guard_ffi_boundary(|| flush());
    }
    let mut memory = Scratch::new(c"ColdFront client data");
    loop {
        check_for_interrupts();
        memory.reset();
        match memory.run(receive) {
            Some((b'd', data)) => file.write_all(data)?,
            Some((b'c', _)) => return Ok(()),
            // Client libraries send these without knowing that the statement is a COPY.
            Some((b'H' | b'S', _)) => {}
            Some((b'f', reason)) => {
                let reason = String::from_utf8_lossy(reason.strip_suffix(&[0]).unwrap_or(reason)).replace('\0', "");
                return Err(Error::new(SqlState::ERRCODE_QUERY_CANCELED, format!("COPY from stdin failed: {reason}")));
            }
            Some(_) => {
                return Err(Error::new(
                    SqlState::ERRCODE_PROTOCOL_VIOLATION,
                    "unexpected message during COPY from stdin",
                ));
            }
            None => {
                return Err(Error::new(SqlState::ERRCODE_CONNECTION_FAILURE, "unexpected EOF on client connection"));
            }
        }
    }
}

/// The next message's kind and body, in the current memory context.
fn receive<'a>() -> Option<(u8, &'a [u8])> {
    // SAFETY: PostgreSQL's own sequence. A cancel must not strike in the middle of a message; an error resets the count.
    unsafe {
        let message = pg_sys::makeStringInfo();
        pg_sys::QueryCancelHoldoffCount += 1;
        pq_startmsgread();
        let kind = u8::try_from(pq_getbyte()).ok().filter(|_| pq_getmessage(message, MAX_MESSAGE_BYTES) == 0);
        pg_sys::QueryCancelHoldoffCount -= 1;
        Some((kind?, std::slice::from_raw_parts((*message).data.cast(), (*message).len as usize)))
    }
}
