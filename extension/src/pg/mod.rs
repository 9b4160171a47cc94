//! Thin wrappers around PostgreSQL. The `unsafe` code lives here, so that the logic above is safe.

pub mod bounds;
pub mod class;
pub mod client_copy;
pub mod compat;
pub mod copy;
pub mod datum;
pub mod definition;
pub mod deform;
pub mod engine_node;
pub mod error;
pub mod executor;
pub mod expression;
pub mod file_statements;
pub mod foreign;
pub mod heap;
pub mod index;
pub mod key_share;
pub mod label;
pub mod list;
pub mod locale;
pub mod lock;
pub mod memory;
pub mod names;
pub mod page;
pub mod path;
pub mod planner;
pub mod predicate;
pub mod process;
pub mod record;
pub mod relation;
pub mod replication;
pub mod rewrite;
pub mod roles;
pub mod row_calls;
pub mod shared;
pub mod slot;
pub mod snapshot;
pub mod spi;
pub mod statement;
pub mod syntax;
pub mod text_input;
pub mod tid;
pub mod transaction;
pub mod type_info;
pub mod type_io;
pub mod user_mapping;
pub mod utility;
pub mod value;
pub mod versions;

/// Declares functions of PostgreSQL that pgrx has no binding for. As with pgrx's own, an error in
/// one unwinds the Rust frames above it.
macro_rules! unbound {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*) => {$(
        #[allow(non_snake_case)]
        unsafe fn $name($($argument: $type),*) $(-> $result)? {
            unsafe extern "C-unwind" {
                fn $name($($argument: $type),*) $(-> $result)?;
            }
            // SAFETY: the caller meets the function's own requirements, and the closure is the bare call.
            unsafe { pgrx::pg_sys::ffi::pg_guard_ffi_boundary(move || $name($($argument),*)) }
        }
    )*};
}
pub(crate) use unbound;
