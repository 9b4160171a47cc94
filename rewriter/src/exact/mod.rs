//! PostgreSQL's functions, written again for the engine's threads, which may not call PostgreSQL.
//!
//! Each gives PostgreSQL's result or declines. It declines wherever PostgreSQL raises an error, and for rare inputs
//! that are not worth imitating. Unless an argument is an `Option`, a NULL there gives NULL without a call.

pub mod calendar;
pub mod field;
pub mod float;
pub mod input;
pub mod interval;
pub mod json;
pub mod jsonb;
pub mod like;
pub mod list;
pub mod numeric;
pub mod percentile;
pub mod text;
pub mod time;
pub mod zone;

/// The function leaves this input to PostgreSQL. It says nothing about the value, which a policy may be hiding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declined;

impl From<coldfront_json::NotText> for Declined {
    fn from(_: coldfront_json::NotText) -> Self {
        Self
    }
}

pub type Exact<T> = Result<T, Declined>;

/// Declines unless the condition holds.
#[inline]
pub fn require(condition: bool) -> Exact<()> {
    if condition { Ok(()) } else { Err(Declined) }
}

/// An argument that is worth decoding once for all the rows that share it, such as a pattern.
pub trait Prepared<'a>: Sized {
    /// What the engine passes.
    type Raw;

    fn prepare(raw: Self::Raw) -> Exact<Self>;
}

/// Stands for whichever of several equal values PostgreSQL would show, so it declines if they are spelled differently.
pub fn unambiguous(one_spelling: Option<u64>, another: Option<u64>) -> Exact<bool> {
    require(one_spelling == another).map(|()| true)
}
