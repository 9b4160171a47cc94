//! The bytes behind a `Datum`, and new datums made from bytes.
//!
//! A `Datum` carries neither its type nor its lifetime. Throughout the extension, one that is passed to a function is
//! a live value of the type which that function is about, and borrowed bytes are not kept past the current row.

use pgrx::pg_sys::{self, Datum};

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("values are read as a 64-bit little-endian PostgreSQL lays them out");

/// The length of a full variable-length header.
pub const HEADER: usize = 4;

/// How the values of a type lie in arrays and rows.
#[derive(Clone, Copy)]
pub struct Layout {
    /// `None` for a type of variable length.
    pub length: Option<usize>,
    pub by_value: bool,
    pub alignment: usize,
}

impl Layout {
    /// From the catalog's three columns.
    pub fn new(length: i16, by_value: bool, alignment: std::ffi::c_char) -> Self {
        let alignment = match alignment as u8 {
            pg_sys::TYPALIGN_CHAR => 1,
            pg_sys::TYPALIGN_SHORT => 2,
            pg_sys::TYPALIGN_INT => 4,
            _ => 8,
        };
        Self { length: usize::try_from(length).ok(), by_value, alignment }
    }
}

/// The full header of a value with `payload` bytes after it.
pub fn header(payload: usize) -> [u8; HEADER] {
    (((payload + HEADER) as u32) << 2).to_le_bytes()
}

/// The lengths of the header and of the whole of the untoasted value that starts `bytes`.
#[inline]
pub fn extent(bytes: &[u8]) -> (usize, usize) {
    match *bytes {
        [short, ..] if short & 1 == 1 => (1, usize::from(short >> 1)),
        [a, b, c, d, ..] => (HEADER, (u32::from_le_bytes([a, b, c, d]) >> 2) as usize),
        _ => panic!("a value ends inside its header"),
    }
}

/// What follows the header of a variable-length value. Only a compressed or external value is copied.
#[inline]
pub fn payload<'a>(value: Datum) -> &'a [u8] {
    let start = value.cast_mut_ptr::<u8>();
    // SAFETY: the value is live and of variable length, so its first byte tells the kind of its header, and the
    // header tells its length.
    unsafe {
        let (skip, length) = match *start {
            short if short & 1 == 1 && short != 1 => (1, usize::from(short >> 1)),
            plain if plain & 3 == 0 => (HEADER, (start.cast::<u32>().read_unaligned() >> 2) as usize),
            _ => return toasted_payload(value),
        };
        std::slice::from_raw_parts(start.add(skip), length - skip)
    }
}

#[cold]
fn toasted_payload<'a>(value: Datum) -> &'a [u8] {
    payload(untoasted(value))
}

/// No less than the length of [`payload`], and known without fetching or decompressing anything.
#[inline]
pub fn most_payload_bytes(value: Datum) -> usize {
    // SAFETY: the value is live and of variable length, so its first byte tells whether it is toasted.
    unsafe {
        let first = *value.cast_mut_ptr::<u8>();
        if first == 1 || first & 3 == 2 { pg_sys::toast_raw_datum_size(value) } else { payload(value).len() }
    }
}

/// A variable-length value with a full header, and so with aligned contents.
pub fn untoasted(value: Datum) -> Datum {
    // SAFETY: the value is live and of variable length.
    unsafe { pg_sys::pg_detoast_datum(value.cast_mut_ptr()) }.into()
}

/// The bytes of a value that is passed by reference and always has this length.
#[inline]
pub fn fixed<'a>(value: Datum, length: usize) -> &'a [u8] {
    // SAFETY: the value is live, and its type has this length.
    unsafe { std::slice::from_raw_parts(value.cast_mut_ptr(), length) }
}

/// A variable-length value in the current memory context.
#[inline]
pub fn from_payload(payload: &[u8]) -> Datum {
    concatenate(&header(payload.len()), payload)
}

/// A value of fixed length in the current memory context.
#[inline]
pub fn from_fixed(bytes: &[u8]) -> Datum {
    concatenate(&[], bytes)
}

/// A string that ends in a zero byte, in the current memory context.
pub fn from_c_string(bytes: &[u8]) -> Datum {
    concatenate(bytes, &[0])
}

#[inline]
fn concatenate(first: &[u8], second: &[u8]) -> Datum {
    // SAFETY: `palloc` raises an error or returns this many fresh bytes.
    unsafe {
        let start = pg_sys::palloc(first.len() + second.len()).cast::<u8>();
        start.copy_from_nonoverlapping(first.as_ptr(), first.len());
        start.add(first.len()).copy_from_nonoverlapping(second.as_ptr(), second.len());
        start.into()
    }
}

/// The attributes of a composite value, dropped ones included, as its type has them now.
pub fn attributes(row: Datum) -> Vec<Option<Datum>> {
    let row = untoasted(row);
    // SAFETY: a composite value is a tuple header that names its type. The descriptor stays pinned while it is used,
    // and both arrays have a place for each of its attributes.
    unsafe {
        let data = row.cast_mut_ptr::<pg_sys::HeapTupleHeaderData>();
        let fields = (*data).t_choice.t_datum;
        let descriptor = pg_sys::lookup_rowtype_tupdesc(fields.datum_typeid, fields.datum_typmod);
        let mut tuple =
            pg_sys::HeapTupleData { t_len: fields.datum_len_ as u32 >> 2, t_data: data, ..Default::default() };
        let count = (*descriptor).natts as usize;
        let (mut values, mut nulls) = (vec![Datum::null(); count], vec![true; count]);
        pg_sys::heap_deform_tuple(&mut tuple, descriptor, values.as_mut_ptr(), nulls.as_mut_ptr());
        pgrx::release_tupdesc(descriptor);
        values.into_iter().zip(nulls).map(|(value, null)| (!null).then_some(value)).collect()
    }
}

/// The elements of an array that is empty, or has one dimension and starts at 1.
pub fn list_elements(array: Datum) -> Option<Vec<Option<Datum>>> {
    let array = untoasted(array).cast_mut_ptr::<pg_sys::ArrayType>();
    // SAFETY: the value is an array. Its lower bounds follow its lengths, which follow its header.
    unsafe {
        let is_list = (*array).ndim == 0 || (*array).ndim == 1 && *array.add(1).cast::<i32>().add(1) == 1;
        let iterator = is_list.then(|| pg_sys::array_create_iterator(array, 0, std::ptr::null_mut()))?;
        let (mut value, mut is_null) = (Datum::null(), false);
        let next = || pg_sys::array_iterate(iterator, &mut value, &mut is_null).then(|| (!is_null).then_some(value));
        Some(std::iter::from_fn(next).collect())
    }
}

/// A value of a composite type from attribute numbers and their values. The other attributes are NULL.
pub fn from_attributes(row_type: pg_sys::Oid, attributes: &[(i16, Datum)]) -> Datum {
    // SAFETY: the descriptor stays pinned while it is used, and both arrays have a place for each of its attributes.
    unsafe {
        let descriptor = pg_sys::lookup_rowtype_tupdesc(row_type, -1);
        let count = (*descriptor).natts as usize;
        let (mut values, mut nulls) = (vec![Datum::null(); count], vec![true; count]);
        for &(number, value) in attributes {
            (values[number as usize - 1], nulls[number as usize - 1]) = (value, false);
        }
        let tuple = pg_sys::heap_form_tuple(descriptor, values.as_mut_ptr(), nulls.as_mut_ptr());
        pgrx::release_tupdesc(descriptor);
        (*tuple).t_data.into()
    }
}

/// The instant at which a day starts in the session's time zone, unless that is out of range.
pub fn start_of_day(date: i32) -> Option<i64> {
    let mut overflow = 0;
    // SAFETY: given somewhere to report an overflow, the function accepts any date.
    let instant = unsafe { pg_sys::date2timestamptz_opt_overflow(date, &mut overflow) };
    (overflow == 0).then_some(instant)
}

/// `tsquery`'s own equality.
pub fn queries_are_equal(left: Datum, right: Datum) -> bool {
    // SAFETY: both values are of the function's argument type.
    unsafe { pg_sys::OidFunctionCall2Coll(pg_sys::F_TSQUERY_EQ.into(), pg_sys::Oid::INVALID, left, right) }.value() != 0
}

/// Raises the domain's own error if it does not allow the value.
pub fn check_domain(value: Option<Datum>, domain: pg_sys::Oid) {
    let (datum, null) = (value.unwrap_or(Datum::null()), value.is_none());
    // SAFETY: the value is of the domain's base type; the cache and its context are optional.
    unsafe { pg_sys::domain_check(datum, null, domain, std::ptr::null_mut(), std::ptr::null_mut()) }
}
