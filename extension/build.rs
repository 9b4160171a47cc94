//! Makes the extension find `libduckdb.so` where it is installed: apart from any that another extension has brought.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-rpath,$ORIGIN/coldfront-libs");
}
