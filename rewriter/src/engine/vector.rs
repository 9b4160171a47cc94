//! Reads the arguments of a function out of DuckDB's vectors and writes its result, one row at a time.
//!
//! A Rust type names one physical type of DuckDB. A function is registered with the types that its Rust signature
//! names, and DuckDB casts every argument to them, which is what makes the reads and writes here valid.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;
use std::rc::Rc;
use std::{ptr, slice, str};

use duckdb_neo::ffi;

use super::Physical;
use crate::Interval;
use crate::exact::numeric::Number;
use crate::exact::{Declined, Exact, Prepared};

/// Calls a function of DuckDB's C API, whose last parameter is an optional place for error details.
macro_rules! api {
    ($function:ident($($argument:expr),*)) => {
        $crate::exact::require(
            duckdb_neo::ffi::$function($($argument,)* std::ptr::null_mut())
                == duckdb_neo::ffi::DUCKDB_V2_ERROR::DUCKDB_V2_ERROR_NONE,
        )
    };
    ($function:ident($($argument:expr),*) -> _) => {{
        let mut result = std::mem::zeroed();
        api!($function($($argument,)* &mut result)).map(|()| result)
    }};
}
pub(super) use api;

/// A string of up to this many bytes is stored in place, after its length.
pub(super) const INLINE: usize = 12;

/// The rows of a vector, and of its elements if it holds lists.
#[derive(Clone, Copy)]
pub struct View<'a> {
    rows: ffi::duckdb_v2_vector_view,
    elements: ffi::duckdb_v2_vector_view,
    is_constant: bool,
    holds_text: bool,
    vector: PhantomData<&'a ()>,
}

impl View<'_> {
    /// # Safety
    /// `vector` must be an argument of the running call, of type `physical`, and be read only as that.
    pub(super) unsafe fn open(vector: ffi::duckdb_v2_vector_handle, physical: &Physical) -> Exact<Self> {
        use ffi::DUCKDB_V2_VECTOR_TYPE::*;
        let is_list = matches!(physical, Physical::List(_));
        // SAFETY: The handle is valid, and a function may flatten its arguments.
        unsafe {
            let kind = api!(duckdb_v2_vector_get_vector_type(vector) -> _)?;
            if kind == DUCKDB_V2_VECTOR_TYPE_OTHER || (is_list && kind == DUCKDB_V2_VECTOR_TYPE_DICTIONARY) {
                api!(duckdb_v2_vector_flatten(vector))?;
            }
            let rows = api!(duckdb_v2_vector_get_view(vector) -> _)?;
            let mut elements = rows;
            if is_list {
                let child = api!(duckdb_v2_vector_get_child(vector, 0) -> _)?;
                api!(duckdb_v2_vector_flatten(child))?;
                elements = api!(duckdb_v2_vector_get_view(child) -> _)?;
            }
            let (is_constant, holds_text) = (kind == DUCKDB_V2_VECTOR_TYPE_CONSTANT, *physical == Physical::Varchar);
            Ok(Self { rows, elements, is_constant, holds_text, vector: PhantomData })
        }
    }

    pub(super) fn is_constant(&self) -> bool {
        self.is_constant
    }

    /// The same view, if each of its first `rows` rows is in its own place and not NULL.
    #[inline(always)]
    pub(super) fn dense(&self, rows: usize) -> Option<Self> {
        let ffi::duckdb_v2_vector_view { validity, sel, .. } = self.rows;
        let is_whole = |word: usize| {
            // SAFETY: Without a selection, the mask has a bit for each row.
            let nulls = !unsafe { *validity.add(word) };
            nulls.trailing_zeros() as usize >= (rows - 64 * word).min(64)
        };
        let is_dense =
            sel.is_null() && !self.is_constant && (validity.is_null() || (0..rows.div_ceil(64)).all(is_whole));
        let rows = ffi::duckdb_v2_vector_view { validity: ptr::null(), sel: ptr::null(), ..self.rows };
        is_dense.then_some(Self { rows, ..*self })
    }

    /// How a text is stored: its length, and its bytes padded with zeros or their address. Those stored alike are equal.
    #[inline(always)]
    pub(super) fn stored_text(&self, row: usize) -> Option<u128> {
        // SAFETY: A string takes 16 bytes.
        self.value::<u128>(row).filter(|_| self.holds_text).map(|string| unsafe { string.read_unaligned() })
    }

    /// Where the value of a row is, unless it is NULL.
    #[inline(always)]
    fn value<T>(&self, row: usize) -> Option<*const T> {
        let ffi::duckdb_v2_vector_view { data, validity, sel, .. } = self.rows;
        // SAFETY: Rows come from the call's row count or from a list's extent, so they and their slots exist.
        unsafe {
            let slot = if sel.is_null() { row } else { *sel.add(row) as usize };
            (validity.is_null() || *validity.add(slot / 64) >> (slot % 64) & 1 == 1).then(|| data.cast::<T>().add(slot))
        }
    }
}

/// A quick hash of a stored text, below `places`, which is a power of two.
#[inline(always)]
pub fn place_of(stored: u128, places: usize) -> usize {
    let folded = (stored as u64).wrapping_add(((stored >> 64) as u64).wrapping_mul(0xff51_afd7_ed55_8ccd));
    ((folded ^ folded >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - places.ilog2())) as usize
}

/// A type that a function can take.
pub trait Argument<'a>: Sized {
    /// What is kept from one row to the next.
    type Memory: Default;
    /// Whether a result is worth remembering for the rows that have the same text.
    const IS_TEXT: bool = false;

    fn physical() -> Physical;

    /// `None` makes the function's result NULL.
    fn read(view: &View<'a>, row: usize, memory: &mut Self::Memory) -> Exact<Option<Self>>;
}

/// The result vector of the running call.
pub struct Sink {
    vector: ffi::duckdb_v2_vector_handle,
    data: *mut u8,
    /// Both are fetched when first needed.
    validity: *mut u64,
    arena: ffi::duckdb_v2_arena_handle,
}

impl Sink {
    /// # Safety
    /// `vector` must be the result of the running call, and get only rows below `rows`, of its own type.
    pub(super) unsafe fn open(vector: ffi::duckdb_v2_vector_handle, rows: usize) -> Exact<Self> {
        // SAFETY: The handle is valid.
        let data: *mut std::ffi::c_void = unsafe {
            api!(duckdb_v2_vector_set_size(vector, rows as u64))?;
            api!(duckdb_v2_vector_get_data_mutable(vector) -> _)?
        };
        Ok(Self { vector, data: data.cast(), validity: ptr::null_mut(), arena: ptr::null_mut() })
    }

    #[inline(always)]
    fn put<T>(&mut self, row: usize, value: T) -> Exact<()> {
        // SAFETY: `open` promised the row and the type.
        unsafe { self.data.cast::<T>().add(row).write_unaligned(value) };
        Ok(())
    }

    #[inline]
    pub(super) fn put_null(&mut self, row: usize) -> Exact<()> {
        // SAFETY: The mask has a bit for every row.
        unsafe {
            if self.validity.is_null() {
                self.validity = api!(duckdb_v2_vector_flat_get_validity_mutable(self.vector) -> _)?;
            }
            *self.validity.add(row / 64) &= !(1 << (row % 64));
        }
        Ok(())
    }

    /// Gives a row the result that an earlier one has.
    #[inline(always)]
    pub(super) fn repeat<R: Output>(&mut self, earlier: usize, row: usize) -> Exact<()> {
        // SAFETY: `open` promised the rows and the type, and the earlier row is NULL or has been written.
        unsafe {
            if !self.validity.is_null() && *self.validity.add(earlier / 64) >> (earlier % 64) & 1 == 0 {
                return self.put_null(row);
            }
            self.put(row, self.data.cast::<R::Stored>().add(earlier).read_unaligned())
        }
    }

    #[inline]
    fn put_bytes(&mut self, row: usize, bytes: &[u8]) -> Exact<()> {
        // Put together in registers: reading back bytes that were just stored one by one stalls the processor.
        let length = u128::from(u32::try_from(bytes.len()).map_err(|_| Declined)?);
        let packed =
            |bytes: &[u8]| bytes.iter().rfold(0u128, |word, byte| word << 8 | u128::from(*byte)) << 32 | length;
        if bytes.len() <= INLINE {
            return self.put(row, packed(bytes).to_le());
        }
        // SAFETY: The arena belongs to the vector, and returns as many bytes as it was asked for.
        let copy = unsafe {
            if self.arena.is_null() {
                self.arena = api!(duckdb_v2_vector_get_arena(self.vector) -> _)?;
            }
            let copy: *mut u8 = api!(duckdb_v2_arena_allocate(self.arena, bytes.len() as u64) -> _)?;
            copy.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            copy
        };
        self.put(row, (packed(&bytes[..4]) | (copy.expose_provenance() as u128) << 64).to_le())
    }
}

/// A type that a function can return.
pub trait Output {
    /// What a row of its vector is.
    type Stored;

    fn physical() -> Physical;

    fn write(self, sink: &mut Sink, row: usize) -> Exact<()>;
}

macro_rules! fixed_width {
    ($($rust:ty: $physical:ident),*) => {$(
        impl<'a> Argument<'a> for $rust {
            type Memory = ();

            fn physical() -> Physical {
                Physical::$physical
            }

            #[inline(always)]
            fn read(view: &View<'a>, row: usize, _: &mut ()) -> Exact<Option<Self>> {
                // SAFETY: DuckDB lays this physical type out as the Rust type is.
                Ok(view.value::<Self>(row).map(|value| unsafe { value.read_unaligned() }))
            }
        }

        impl Output for $rust {
            type Stored = Self;

            fn physical() -> Physical {
                Physical::$physical
            }

            #[inline(always)]
            fn write(self, sink: &mut Sink, row: usize) -> Exact<()> {
                sink.put(row, self)
            }
        }
    )*};
}

fixed_width!(bool: Boolean, i32: Integer, i64: BigInt, u64: Hash, i128: HugeInt, f32: Float, f64: Double);
fixed_width!(u8: Byte, Interval: Interval);

macro_rules! variable_width {
    ($($rust:ty: $physical:ident = |$value:ident| $bytes:expr),*) => {$(
        impl Output for $rust {
            type Stored = u128;

            fn physical() -> Physical {
                Physical::$physical
            }

            #[inline]
            fn write(self, sink: &mut Sink, row: usize) -> Exact<()> {
                let $value = self;
                sink.put_bytes(row, $bytes)
            }
        }
    )*};
}

variable_width!(
    &str: Varchar = |text| text.as_bytes(),
    String: Varchar = |text| text.as_bytes(),
    Cow<'_, str>: Varchar = |text| text.as_bytes(),
    Number: Varchar = |number| number.to_string().as_bytes(),
    Vec<u8>: Blob = |bytes| &bytes
);

impl<T: Output> Output for Option<T> {
    type Stored = T::Stored;

    fn physical() -> Physical {
        T::physical()
    }

    #[inline(always)]
    fn write(self, sink: &mut Sink, row: usize) -> Exact<()> {
        match self {
            Some(value) => value.write(sink, row),
            None => sink.put_null(row),
        }
    }
}

impl<'a> Argument<'a> for &'a [u8] {
    type Memory = ();

    fn physical() -> Physical {
        Physical::Blob
    }

    #[inline(always)]
    fn read(view: &View<'a>, row: usize, _: &mut ()) -> Exact<Option<Self>> {
        // SAFETY: A string is its length and then its bytes or their address, and those live as long as the vector.
        Ok(view.value::<ffi::duckdb_v2_bytes>(row).map(|string| unsafe {
            let string = &(*string).value;
            let length = string.inlined.length as usize;
            let start = if length <= INLINE { string.inlined.inlined.as_ptr() } else { string.pointer.ptr };
            slice::from_raw_parts(start.cast(), length)
        }))
    }
}

impl<'a> Argument<'a> for &'a str {
    type Memory = ();
    const IS_TEXT: bool = true;

    fn physical() -> Physical {
        Physical::Varchar
    }

    #[inline(always)]
    fn read(view: &View<'a>, row: usize, memory: &mut ()) -> Exact<Option<Self>> {
        // SAFETY: Every VARCHAR comes from an Arrow string, a Rust string or one of DuckDB's own string functions.
        Ok(<&[u8]>::read(view, row, memory)?.map(|bytes| unsafe { str::from_utf8_unchecked(bytes) }))
    }
}

/// A string, and if it is short also the one number that it is stored as.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub text: &'a str,
    pub packed: Option<u128>,
}

impl<'a> Argument<'a> for Text<'a> {
    type Memory = ();

    fn physical() -> Physical {
        Physical::Varchar
    }

    #[inline(always)]
    fn read(view: &View<'a>, row: usize, memory: &mut ()) -> Exact<Option<Self>> {
        let stored = view.stored_text(row);
        Ok(<&str>::read(view, row, memory)?.map(|text| Self { text, packed: stored.filter(|_| text.len() <= INLINE) }))
    }
}

impl<'a> Argument<'a> for Number {
    type Memory = ();
    const IS_TEXT: bool = true;

    fn physical() -> Physical {
        Physical::Varchar
    }

    fn read(view: &View<'a>, row: usize, memory: &mut ()) -> Exact<Option<Self>> {
        <&str>::read(view, row, memory)?.map(Self::parse).transpose()
    }
}

impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    type Memory = T::Memory;

    fn physical() -> Physical {
        T::physical()
    }

    #[inline(always)]
    fn read(view: &View<'a>, row: usize, memory: &mut T::Memory) -> Exact<Option<Self>> {
        T::read(view, row, memory).map(Some)
    }
}

impl<'a, T: Prepared<'a, Raw: Argument<'a>>> Argument<'a> for Rc<T> {
    /// The last value and where it came from. All the rows of a constant come from the same place.
    type Memory = Option<(*const [u8; 16], Self)>;

    fn physical() -> Physical {
        T::Raw::physical()
    }

    #[inline(always)]
    fn read(view: &View<'a>, row: usize, memory: &mut Self::Memory) -> Exact<Option<Self>> {
        let Some(place) = view.value(row) else { return Ok(None) };
        if memory.as_ref().is_none_or(|(last, _)| *last != place) {
            let raw = T::Raw::read(view, row, &mut Default::default())?.ok_or(Declined)?;
            *memory = Some((place, Self::new(T::prepare(raw)?)));
        }
        Ok(memory.as_ref().map(|(_, prepared)| prepared.clone()))
    }
}

/// The elements of one list, each of which may be NULL.
pub struct List<'a, T> {
    elements: View<'a>,
    rows: Range<usize>,
    element: PhantomData<T>,
}

impl<T> Clone for List<'_, T> {
    fn clone(&self) -> Self {
        Self { rows: self.rows.clone(), ..*self }
    }
}

impl<'a, T: Argument<'a>> Iterator for List<'a, T> {
    type Item = Exact<Option<T>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.rows.next().map(|row| T::read(&self.elements, row, &mut Default::default()))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.rows.size_hint()
    }
}

impl<'a, T: Argument<'a>> ExactSizeIterator for List<'a, T> {}

impl<'a, T: Argument<'a>> Argument<'a> for List<'a, T> {
    type Memory = ();

    fn physical() -> Physical {
        Physical::List(Box::new(T::physical()))
    }

    #[inline(always)]
    fn read(view: &View<'a>, row: usize, _: &mut ()) -> Exact<Option<Self>> {
        Ok(view.value::<ffi::duckdb_v2_list_entry>(row).map(|entry| {
            // SAFETY: A list vector holds these entries.
            let ffi::duckdb_v2_list_entry { offset, length } = unsafe { *entry };
            let elements = View { rows: view.elements, ..*view };
            Self { elements, rows: offset as usize..(offset + length) as usize, element: PhantomData }
        }))
    }
}
