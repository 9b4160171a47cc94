//! The archive, without PostgreSQL: object store, Parquet files, Iceberg metadata and schedules.

mod error;
mod filter;
mod schema;

pub use error::{Error, Result};
pub use filter::{Comparison, Filter, Scalar};
pub use schema::{Field, FieldId, Kind, ROW_ID_FIELD, RowId, UTC};
