//! Partition bounds, read from the catalog's text without locking any table.

use pgrx::pg_sys::{self, Datum, PartitionRangeDatumKind as Kind};

use super::list;
use super::names::{c_text, owned_text};

/// One end of a range partition: a value, MINVALUE or MAXVALUE for each key column. It lives in the current memory
/// context.
#[derive(Clone, Copy)]
pub struct Limit(*const pg_sys::List);

#[derive(Clone, Copy)]
pub enum Value {
    Lowest,
    Is(Datum),
    Highest,
}

/// The lower and the upper limit in a `pg_class.relpartbound`. `None` for a default partition, and for other kinds of
/// partition than ranges.
pub fn range(bound: &str) -> Option<[Limit; 2]> {
    // SAFETY: the text is a stored bound.
    let bound = unsafe { &*pg_sys::stringToNode(c_text(bound).as_ptr()).cast::<pg_sys::PartitionBoundSpec>() };
    (!bound.upperdatums.is_null()).then_some([Limit(bound.lowerdatums), Limit(bound.upperdatums)])
}

impl Limit {
    fn datums(self) -> impl Iterator<Item = pg_sys::PartitionRangeDatum> {
        // SAFETY: `range` made the limit from a range's list of datums.
        unsafe { list::pointers::<pg_sys::PartitionRangeDatum>(self.0).map(|datum| *datum) }
    }

    pub fn values(self) -> impl Iterator<Item = Value> {
        self.datums().map(|datum| match datum.kind {
            Kind::PARTITION_RANGE_DATUM_MINVALUE => Value::Lowest,
            Kind::PARTITION_RANGE_DATUM_MAXVALUE => Value::Highest,
            // SAFETY: in a stored bound, a value is a constant.
            _ => Value::Is(unsafe { (*datum.value.cast::<pg_sys::Const>()).constvalue }),
        })
    }

    /// Each column's value, ready for `FOR VALUES`.
    pub fn to_sql(self) -> Vec<String> {
        let print = |datum: pg_sys::PartitionRangeDatum| match datum.kind {
            Kind::PARTITION_RANGE_DATUM_MINVALUE => "MINVALUE".to_owned(),
            Kind::PARTITION_RANGE_DATUM_MAXVALUE => "MAXVALUE".to_owned(),
            // SAFETY: a constant needs no context to be printed.
            _ => unsafe { owned_text(pg_sys::deparse_expression(datum.value, std::ptr::null_mut(), false, false)) }
                .unwrap_or_default(),
        };
        self.datums().map(print).collect()
    }
}
