//! Takes many heap tuples apart at once, a column at a time.
//!
//! Each tuple keeps its place between columns. No step then waits for the one before it, and the branches on a column's
//! type go the same way for all its values.

use pgrx::pg_sys::{self, Datum};

use super::compat;
use super::datum::{HEADER, Layout};
use super::page::Tuple;
use super::relation::Columns;

/// Stands for the bitmap of a tuple without NULLs.
static NONE_NULL: [u8; pg_sys::MaxTupleAttributeNumber as usize / 8] = [u8::MAX; _];

/// The length of a pointer to a toasted value, as a page holds it.
const TOAST_POINTER: usize = 2 + size_of::<pg_sys::varatt_external>();

/// The values of some tuples. Those that are passed by reference last as long as the tuples' pages are pinned.
pub struct Deformed<'a> {
    /// Each column's layout, and its value in tuples that are older than it.
    columns: Vec<(Layout, Option<Datum>)>,
    places: Vec<Place>,
    /// Column after column.
    values: Vec<Option<Datum>>,
    _columns: Columns<'a>,
}

struct Place {
    /// Where the last value that was taken ends.
    next: *const u8,
    bitmap: *const u8,
    width: usize,
    is_toasted: bool,
}

impl<'a> Deformed<'a> {
    pub fn new(columns: Columns<'a>) -> Self {
        let describe = |index| {
            // SAFETY: the index is in range.
            let attribute = unsafe { &*compat::attribute(columns.raw(), index) };
            let layout = Layout::new(attribute.attlen, attribute.attbyval, attribute.attalign);
            (layout, columns.value_in_older_rows(index as i16 + 1))
        };
        let described = (0..columns.width()).map(describe).collect();
        Self { columns: described, places: Vec::new(), values: Vec::new(), _columns: columns }
    }

    /// The tuples must be of the table that has these columns.
    pub fn fill<'t, 'page: 't>(&mut self, tuples: impl Iterator<Item = &'t Tuple<'page>>) {
        self.places.clear();
        self.places.extend(tuples.map(Place::of));
        self.values.clear();
        for (index, &(layout, older)) in self.columns.iter().enumerate() {
            let (places, values) = (&mut self.places[..], &mut self.values);
            // SAFETY: every place is just after the previous column, and the layout is this one's.
            unsafe {
                match (layout.length, layout.by_value) {
                    (None, _) => take_column(places, index, older, values, |it| it.take_variable(layout.alignment)),
                    (Some(1), true) => take_column(places, index, older, values, |it| it.take::<i8>(layout)),
                    (Some(2), true) => take_column(places, index, older, values, |it| it.take::<i16>(layout)),
                    (Some(4), true) => take_column(places, index, older, values, |it| it.take::<i32>(layout)),
                    (Some(_), true) => take_column(places, index, older, values, |it| it.take::<i64>(layout)),
                    (Some(length), false) => {
                        take_column(places, index, older, values, |it| it.skip(layout.alignment, length).into());
                    }
                }
            }
        }
    }

    /// A column's values, by position from 0.
    #[inline]
    pub fn column(&self, index: usize) -> &[Option<Datum>] {
        &self.values[index * self.places.len()..][..self.places.len()]
    }

    /// For each tuple, whether a value of it is compressed or external, and so may be of any size.
    pub fn toasted(&self) -> impl Iterator<Item = bool> {
        self.places.iter().map(|place| place.is_toasted)
    }
}

#[inline]
fn take_column(
    places: &mut [Place],
    index: usize,
    older: Option<Datum>,
    values: &mut Vec<Option<Datum>>,
    take: impl Fn(&mut Place) -> Datum,
) {
    values.extend(places.iter_mut().map(|place| {
        if index >= place.width {
            return older;
        }
        // SAFETY: the bitmap has a bit for each of the tuple's attributes.
        let is_there = unsafe { *place.bitmap.add(index / 8) } >> (index % 8) & 1 == 1;
        is_there.then(|| take(place))
    }));
}

impl Place {
    #[inline]
    fn of(tuple: &Tuple) -> Self {
        let header = tuple.data.t_data;
        // SAFETY: the page is pinned. These parts of a header never change, and the rest of the tuple follows it.
        unsafe {
            let has_nulls = u32::from((*header).t_infomask) & pg_sys::HEAP_HASNULL != 0;
            Self {
                next: header.cast::<u8>().add((*header).t_hoff.into()),
                bitmap: if has_nulls { (&raw const (*header).t_bits).cast() } else { NONE_NULL.as_ptr() },
                width: (u32::from((*header).t_infomask2) & pg_sys::HEAP_NATTS_MASK) as usize,
                is_toasted: false,
            }
        }
    }

    /// Passes over padding and then a value, and returns where that starts.
    #[inline]
    fn skip(&mut self, alignment: usize, length: usize) -> *const u8 {
        let start = self.next.map_addr(|address| (address + alignment - 1) & !(alignment - 1));
        self.next = start.wrapping_add(length);
        start
    }

    /// # Safety
    /// A value of this type and layout comes next.
    #[inline]
    unsafe fn take<T: Into<Datum>>(&mut self, layout: Layout) -> Datum {
        // SAFETY: as the caller promised.
        unsafe { self.skip(layout.alignment, size_of::<T>()).cast::<T>().read_unaligned().into() }
    }

    /// # Safety
    /// A value of variable length comes next.
    #[inline]
    unsafe fn take_variable(&mut self, alignment: usize) -> Datum {
        // SAFETY: only a value with a full header has padding before it, which is zero; no short header is.
        unsafe {
            let first = *self.next;
            if first & 1 == 1 {
                self.is_toasted |= first == 1;
                return self.skip(1, if first == 1 { TOAST_POINTER } else { usize::from(first >> 1) }).into();
            }
            let start = self.skip(if first == 0 { alignment } else { 1 }, HEADER);
            let header = start.cast::<u32>().read_unaligned();
            self.is_toasted |= header & 3 != 0;
            self.next = start.add(header as usize >> 2);
            start.into()
        }
    }
}
