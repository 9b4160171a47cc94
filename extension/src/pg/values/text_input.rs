//! A type's input function, as `COPY` calls it: with the column's modifier, under the session's settings.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use pgrx::pg_sys::panic::CaughtError;
use pgrx::pg_sys::{self, Datum, FmgrInfo, Oid};

use super::error::{Error, Result, SqlState};
use super::memory::{Scratch, zeroed};

pub struct TextInput {
    function: *mut FmgrInfo,
    parameter: Oid,
    typmod: i32,
    /// Holds the function's record and what it caches.
    _memory: Scratch,
}

impl TextInput {
    pub fn new(type_oid: Oid, typmod: i32) -> Self {
        let (memory, mut oid, mut parameter) = (Scratch::new(c"ColdFront input function"), Oid::INVALID, Oid::INVALID);
        // SAFETY: a catalog look-up, whose result fills in a fresh record.
        let function = memory.run(|| unsafe {
            let function = zeroed();
            pg_sys::getTypeInputInfo(type_oid, &mut oid, &mut parameter);
            pg_sys::fmgr_info(oid, function);
            function
        });
        Self { function, parameter, typmod, _memory: memory }
    }

    /// The value, in the current memory context. Given NULL, it checks that a domain allows that.
    ///
    /// An error has not been rolled back, so it must be raised, though its message may be changed first.
    pub fn read(&self, text: Option<&mut String>) -> Result<Datum> {
        let start = match text {
            Some(text) if memchr::memchr(0, text.as_bytes()).is_some() => {
                return Err(Error::new(SqlState::ERRCODE_CHARACTER_NOT_IN_REPERTOIRE, "text cannot hold a zero byte"));
            }
            Some(text) => {
                text.push('\0');
                text.as_mut_ptr().cast()
            }
            None => std::ptr::null_mut(),
        };
        // SAFETY: the text is null or ends in a zero byte, and is in the database's encoding.
        let call = || unsafe { pg_sys::InputFunctionCall(self.function, start, self.parameter, self.typmod) };
        catch_unwind(AssertUnwindSafe(call)).map_err(|payload| match payload.downcast::<CaughtError>() {
            Ok(caught) => (*caught).into(),
            Err(other) => resume_unwind(other),
        })
    }
}
