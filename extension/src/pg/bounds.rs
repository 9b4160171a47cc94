//! Partition bounds, read from the catalog's text without locking any table.

use pgrx::pg_sys::{self, Datum};

use super::list;
use super::names::c_text;

/// The upper bound of a range partition's first key column, from `pg_class.relpartbound`.
/// `None` for MAXVALUE, a default partition, and other kinds of partition.
pub fn upper_limit(bound: &str) -> Option<Datum> {
    // SAFETY: the text is a stored bound, and a range's datums are constants where they are values.
    unsafe {
        let bound = &*pg_sys::stringToNode(c_text(bound).as_ptr()).cast::<pg_sys::PartitionBoundSpec>();
        let first = &*list::pointers::<pg_sys::PartitionRangeDatum>(bound.upperdatums).next()?;
        (first.kind == pg_sys::PartitionRangeDatumKind::PARTITION_RANGE_DATUM_VALUE)
            .then(|| (*first.value.cast::<pg_sys::Const>()).constvalue)
    }
}
