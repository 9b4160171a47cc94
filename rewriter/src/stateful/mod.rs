//! Functions that share something between the threads of one statement.
//!
//! Each takes the number of that registered state first, and is handed a thread's own access to it for a chunk of rows.

pub mod frontier;
pub mod numbering;
pub mod samples;

use crate::engine::Registered;

/// What a statement keeps registered while it runs.
#[derive(Default)]
pub struct States {
    pub numberings: Vec<Registered<numbering::Numbering>>,
    pub samples: Option<Registered<samples::Samples>>,
    pub frontier: Option<Registered<frontier::Frontier>>,
}
