//! Statements that we follow, take over or run, and the calls that they make to us.

pub mod client_copy;
pub mod copy;
pub mod definition;
pub mod file_statements;
pub mod row_calls;
pub mod spi;
pub mod statement;
pub mod utility;

use super::*;
