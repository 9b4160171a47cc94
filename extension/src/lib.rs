//! ColdFront moves a table's aged partitions to Apache Iceberg, and it stays the same table.

mod am;
mod catalog;
mod cold;
mod ddl;
mod hooks;
mod lake;
mod lru;
mod management;
mod pass;
mod pg;
mod pushdown;
mod rest;
mod scan;
mod settings;
mod stores;
mod types;
mod worker;
mod write;

use pgrx::pg_guard;

use pg::error::Error;

pgrx::pg_module_magic!();

#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    if !pg::process::is_preloading() {
        // Loaded late, the hooks would miss the statement that caused the load.
        Error::wrong_state("ColdFront must be loaded when the server starts")
            .hint("Add coldfront to shared_preload_libraries, then restart the server.")
            .raise();
    }
    settings::define();
    coldfront_archiver::set_interrupt_check(pass::should_stop);
    coldfront_archiver::set_haste_check(pass::is_giving_way);
    pg::shared::install();
    am::install();
    scan::install();
    pushdown::install();
    hooks::install();
    worker::install();
    management::dump::install();
    pg::utility::install_object_hook();
    pg::user_mapping::watch();
}
