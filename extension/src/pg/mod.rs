//! Thin wrappers around PostgreSQL. The `unsafe` code lives here, so that the logic above is safe.
//!
//! The folders only sort the modules by subject. All share one namespace, as in `pg::heap`.

mod catalogs;
mod commands;
mod concurrency;
mod plans;
mod storage;
mod values;

pub mod compat;
pub mod error;
pub mod list;
pub mod memory;
pub mod process;
pub mod shared;
pub mod temporary;

pub use catalogs::*;
pub use commands::*;
pub use concurrency::*;
pub use plans::*;
pub use storage::*;
pub use values::*;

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
