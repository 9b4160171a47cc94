//! A type's own input, output, send and receive functions, called under settings that no session can change.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, c_int};

use pgrx::pg_sys::{self, Datum, FmgrInfo, Oid};

use super::transaction::LocalSettings;
use super::{datum, type_info};

unsafe extern "C" {
    static mut bytea_output: c_int;
}

const BYTEA_OUTPUT_HEX: c_int = 1;

/// Settings that only types from outside PostgreSQL could consult, and that are too costly to pin for the others.
const RARE_SETTINGS: &[(&CStr, &CStr)] = &[
    (c"search_path", c"pg_catalog"),
    (c"lc_monetary", c"C"),
    (c"xmloption", c"content"),
    (c"array_nulls", c"on"),
    (c"quote_all_identifiers", c"off"),
];

/// Turns the values of one type into bytes and back. It may outlive every memory context.
pub struct TypeIo {
    write: *mut FmgrInfo,
    read: *mut FmgrInfo,
    parameter: Oid,
    style: Style,
    utc: *mut pg_sys::pg_tz,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// The text form of a type that is known not to consult the rare settings.
    Text,
    /// The text form of any other type.
    UnknownText,
    /// The form that binary `COPY` uses.
    Wire,
}

impl TypeIo {
    /// `None` if the type has been dropped.
    pub fn new(type_oid: Oid, style: Style) -> Option<Self> {
        let row = type_info::catalog_row(type_oid)?;
        let (write, read) =
            if style == Style::Wire { (row.typsend, row.typreceive) } else { (row.typoutput, row.typinput) };
        let parameter = if row.typelem == Oid::INVALID { type_oid } else { row.typelem };
        // SAFETY: this zone needs no file, and PostgreSQL keeps it for the life of the process.
        let utc = unsafe { pg_sys::pg_tzset(c"GMT".as_ptr()) };
        Some(Self { write: function(write), read: function(read), parameter, style, utc })
    }

    /// For the text of a value that is about to leave the database, of a type that is in use.
    pub fn printer(type_oid: Oid) -> Self {
        Self::new(type_oid, Style::Text).expect("the type is in use")
    }

    /// The bytes for a value, in the current memory context.
    pub fn write<'a>(&self, value: Datum) -> &'a [u8] {
        // SAFETY: the value is of the functions' type. They return a `bytea` and a C string.
        self.pinned(|| unsafe {
            match self.style {
                Style::Wire => datum::payload(pg_sys::SendFunctionCall(self.write, value).into()),
                _ => CStr::from_ptr(pg_sys::OutputFunctionCall(self.write, value)).to_bytes(),
            }
        })
    }

    /// The value for what [`Self::write`] gave, in the current memory context.
    pub fn read(&self, bytes: &[u8]) -> Datum {
        let data = datum::from_c_string(bytes).cast_mut_ptr();
        let len = bytes.len() as c_int;
        let mut buffer = pg_sys::StringInfoData { data, len, maxlen: len + 1, cursor: 0 };
        // SAFETY: both functions get a private copy that ends in a zero byte, and check what it holds.
        self.pinned(|| unsafe {
            match self.style {
                Style::Wire => pg_sys::ReceiveFunctionCall(self.read, &mut buffer, self.parameter, -1),
                _ => pg_sys::InputFunctionCall(self.read, data, self.parameter, -1),
            }
        })
    }

    fn pinned<T>(&self, call: impl FnOnce() -> T) -> T {
        let _formats = SessionFormats::replace(self.utc);
        if self.style != Style::UnknownText {
            return call();
        }
        // SAFETY: each of these settings exists, and its value is given as a string.
        let current = |name: &CStr| unsafe { CStr::from_ptr(pg_sys::GetConfigOption(name.as_ptr(), false, false)) };
        let changes: Vec<_> = RARE_SETTINGS.iter().copied().filter(|&(name, value)| current(name) != value).collect();
        let _settings = LocalSettings::new(&changes);
        call()
    }
}

/// The call record of a function. It is made once per process, because functions hang their caches on it.
fn function(oid: Oid) -> *mut FmgrInfo {
    thread_local! {
        static FUNCTIONS: RefCell<HashMap<Oid, *mut FmgrInfo>> = RefCell::default();
    }
    FUNCTIONS.with_borrow_mut(|functions| {
        *functions.entry(oid).or_insert_with(|| {
            let record = Box::into_raw(Box::default());
            // SAFETY: neither the record nor the context is ever freed.
            unsafe { pg_sys::fmgr_info_cxt(oid, record, pg_sys::TopMemoryContext) };
            record
        })
    })
}

/// The session's formats, put back when this is dropped.
///
/// The variables are assigned directly: going through the settings would cost more than printing the value.
struct SessionFormats {
    numbers: [c_int; 5],
    zone: *mut pg_sys::pg_tz,
}

impl SessionFormats {
    fn replace(utc: *mut pg_sys::pg_tz) -> Self {
        let (dates, order, intervals) = (pg_sys::USE_ISO_DATES, pg_sys::DATEORDER_YMD, pg_sys::INTSTYLE_POSTGRES);
        let shortest_exact_floats = 1;
        let numbers = [dates as c_int, order as c_int, intervals as c_int, shortest_exact_floats, BYTEA_OUTPUT_HEX];
        let mut formats = Self { numbers, zone: utc };
        formats.exchange();
        formats
    }

    fn exchange(&mut self) {
        let variables = [
            &raw mut pg_sys::DateStyle,
            &raw mut pg_sys::DateOrder,
            &raw mut pg_sys::IntervalStyle,
            &raw mut pg_sys::extra_float_digits,
            &raw mut bytea_output,
        ];
        // SAFETY: only the backend's thread uses these variables, and each gets a value that its setting allows.
        unsafe {
            for (variable, number) in variables.into_iter().zip(&mut self.numbers) {
                std::ptr::swap(variable, number);
            }
            std::ptr::swap(&raw mut pg_sys::session_timezone, &mut self.zone);
        }
    }
}

impl Drop for SessionFormats {
    fn drop(&mut self) {
        self.exchange();
    }
}
