//! The archive, without PostgreSQL: object store, Parquet files, Iceberg metadata and schedules.
//!
//! Every call blocks, and every wait can be interrupted (see [`set_interrupt_check`]). No thread exists before it is
//! needed, so a process may load this crate and then fork.

mod arrays;
mod batch;
mod data_file;
mod digests;
mod error;
mod filter;
pub mod formats;
mod key_set;
mod key_table;
mod members;
mod publish;
mod read;
pub mod rest;
mod schedule;
mod schema;
mod statistics;
mod store;
mod threads;
mod thrift;
mod write;

pub use arrays::array_of_integers;
pub use arrays::{Place, view_of};
pub use batch::Batch;
pub use data_file::{BLOCK_BYTES, DataFile, PAGE_ROWS, WrittenFile};
pub use error::{Error, Fault, Result};
pub use filter::{Comparison, Filter, Scalar};
pub use key_set::KeySet;
pub use key_table::{KeyTable, KeyTableSource};
pub use members::Member;
pub use publish::{
    Publication, PublishedContents, PublishedFile, TableState, expire_snapshots, inspect_publication, publish,
};
pub use read::{Batches, ParquetFile, ReadCounters, Wanted};
pub use schedule::Schedule;
pub use schema::{Field, FieldId, Kind, ROW_ID_FIELD, RowId, SKETCH_FIELDS, UTC};
pub use statistics::{ColumnStatistics, FileStatistics};
pub use store::{
    Cache, Credentials, FileUrl, Object, Reach, Secret, Store, StoreOptions, StoredObject, UrlStyle, WebHosts,
};
pub use threads::{set_haste_check, set_interrupt_check, spawn_without_signals, without_signals};
pub use write::{Export, ExportOptions, Exported, Placement, rewrite};
