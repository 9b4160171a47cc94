//! Where files are kept, and the secrets that reach them.

mod buckets;
mod secrets;
mod tls;
mod warehouse;
