//! Makes the extension find `libduckdb.so` in its own directory, where `make install` puts it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-rpath,$ORIGIN");
}
