//! ColdFront moves a table's aged partitions to Apache Iceberg, and it stays the same table.
#![allow(dead_code, unused_imports)]

mod ddl;
mod pg;
mod settings;
mod stores;
mod types;

use pgrx::pg_guard;

use pg::error::Error;

pgrx::pg_module_magic!();

#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    // SAFETY: a flag that only the postmaster's thread sets.
    if !unsafe { pgrx::pg_sys::process_shared_preload_libraries_in_progress } {
        // Loaded late, the hooks would miss the statement that caused the load.
        Error::wrong_state("ColdFront must be loaded when the server starts")
            .hint("Add coldfront to shared_preload_libraries, then restart the server.")
            .raise();
    }
    settings::define();
    pg::user_mapping::watch();
}
