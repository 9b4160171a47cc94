//! Functions that share something between the threads of one statement.
//!
//! Each takes the number of that registered state first, and is handed a thread's own access to it for a chunk of rows.

pub mod frontier;
pub mod numbering;
pub mod samples;

use crate::engine::Registered;
use crate::exact::Exact;

/// One thread's access to a registered state, for one chunk.
pub trait State: Sized {
    fn open(number: i64, rows: usize) -> Exact<Self>;
}

/// What a statement keeps registered while it runs.
#[derive(Default)]
pub struct States {
    pub numberings: Vec<Registered<numbering::Numbering>>,
    pub samples: Option<Registered<samples::Samples>>,
    pub frontier: Option<Registered<frontier::Frontier>>,
}
