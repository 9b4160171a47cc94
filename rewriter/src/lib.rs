//! The DuckDB side of ColdFront, without PostgreSQL.
//!
//! The extension describes part of an analysed query as a [`tree`], [`narrow()`] has that ask less of files,
//! [`translate()`] turns it into a DuckDB statement, and the [`engine`] runs that over Arrow batches.
//!
//! The answer is PostgreSQL's or there is none. What is not on the [`allow`] list is refused before anything runs, and
//! a value for which a function cannot promise PostgreSQL's result fails the statement. Either way the caller runs
//! PostgreSQL's own plan, so no PostgreSQL error has to be imitated here.

pub mod allow;
pub mod engine;
mod exact;
mod narrow;
mod stateful;
mod translate;
pub mod tree;
mod value;

pub use exact::interval::Interval;
pub use exact::zone::Zone;
pub use narrow::{Bounds, Range, Reading, Summary, Supplied, narrow};
pub use stateful::frontier::{Chance, Frontier};
pub use translate::{Bindings, Refusal, Statement, check, check_aggregate, check_key, translate};
pub use value::Value;
