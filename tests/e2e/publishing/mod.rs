//! What other engines find: the files, and the catalogs that lead to them.

mod parquet_files;
mod rest_catalogs;
mod sql_catalog;
