//! The rewriter and the engine, without a server. The end-to-end tests compare their answers with PostgreSQL's.

mod engine;
mod fixtures;
mod translation;
