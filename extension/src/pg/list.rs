//! PostgreSQL's lists and bitmap sets.

use pgrx::pg_sys::{self, Oid};

/// # Safety
/// `list` is null or a list that stays unchanged throughout `'a`.
unsafe fn cells<'a>(list: *const pg_sys::List) -> &'a [pg_sys::ListCell] {
    // SAFETY: a list's first `length` cells are initialised.
    unsafe { list.as_ref().map_or(&[], |list| std::slice::from_raw_parts(list.elements, list.length as usize)) }
}

/// # Safety
/// `list` is null or a list of pointers, and stays unchanged while the iterator is used.
pub unsafe fn pointers<T>(list: *const pg_sys::List) -> impl DoubleEndedIterator<Item = *mut T> + ExactSizeIterator {
    // SAFETY: as the caller promised.
    unsafe { cells(list).iter().map(|cell| cell.ptr_value.cast()) }
}

/// # Safety
/// `list` is null or a list of OIDs.
pub unsafe fn oids(list: *const pg_sys::List) -> Vec<Oid> {
    // SAFETY: as the caller promised.
    unsafe { cells(list).iter().map(|cell| cell.oid_value).collect() }
}

/// # Safety
/// `list` is null or a list of integers.
pub unsafe fn integers(list: *const pg_sys::List) -> Vec<i32> {
    // SAFETY: as the caller promised.
    unsafe { cells(list).iter().map(|cell| cell.int_value).collect() }
}

/// A new list in the current memory context.
pub fn of_pointers<T>(items: impl IntoIterator<Item = *mut T>) -> *mut pg_sys::List {
    // SAFETY: appending does not look behind the pointers.
    items.into_iter().fold(std::ptr::null_mut(), |list, item| unsafe { pg_sys::lappend(list, item.cast()) })
}

/// A new list that holds one string, as the private part of a plan may.
pub fn of_text(text: &str) -> *mut pg_sys::List {
    // SAFETY: the string is copied into the current memory context.
    of_pointers([unsafe { pg_sys::makeString(pg_sys::pstrdup(super::names::c_text(text).as_ptr())) }])
}

/// # Safety
/// `list` is null or was made by [`of_text`].
pub unsafe fn text(list: *const pg_sys::List) -> Option<String> {
    // SAFETY: as the caller promised.
    unsafe { super::names::owned_text((*pointers::<pg_sys::String>(list).next()?).sval) }
}

/// # Safety
/// `set` is null or a bitmap set.
pub unsafe fn members(set: *const pg_sys::Bitmapset) -> Vec<i32> {
    // SAFETY: as the caller promised.
    let next = |previous| Some(unsafe { pg_sys::bms_next_member(set, previous) }).filter(|&member| member >= 0);
    std::iter::successors(next(-1), |&member| next(member)).collect()
}
