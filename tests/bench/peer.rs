//! DuckDB alone, in a process of its own: the ceiling for anything that hands DuckDB a whole query.

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::json;

use crate::harness::{Database, environment, literal, succeed};

/// What DuckDB is shown of a database that has the extension.
pub struct Peer<'a> {
    db: &'a Database,
    setup: Vec<String>,
}

impl<'a> Peer<'a> {
    pub fn beside(db: &'a Database) -> Self {
        Self { db, setup: Vec::new() }
    }

    /// Adds a view of a tiered table's files, under its name. It lacks the columns that only ColdFront reads.
    pub fn with_files_of(self, table: &str) -> Self {
        let files =
            self.db.rows(&format!("SELECT path FROM coldfront.files WHERE table_name = {}::regclass", literal(table)));
        let columns = self.columns_of(table);
        self.with_parquet(&format!("VIEW {table}"), &columns, &files)
    }

    /// DuckDB has no `char(n)`, so with its padding such a column would equal no constant, and a query would do no work.
    fn columns_of(&self, table: &str) -> String {
        self.db.value(&format!(
            "SELECT string_agg(format(CASE atttypid WHEN 'bpchar'::regtype THEN 'rtrim(%I) AS %1$I' ELSE '%I' END, attname),
                               ', ' ORDER BY attnum)
             FROM pg_attribute WHERE attrelid = {}::regclass AND attnum > 0 AND NOT attisdropped",
            literal(table)
        ))
    }

    /// Adds a copy of a plain table, in DuckDB's memory.
    pub fn with_copy_of(self, table: &str) -> Self {
        let url = format!("file://{}/{table}.parquet", self.db.server().make_directory("peer").display());
        drop(std::fs::remove_file(url.trim_start_matches("file://")));
        self.db.run(&format!("COPY {table} TO {}", literal(&url)));
        let columns = self.columns_of(table);
        self.with_parquet(&format!("TABLE {table}"), &columns, &[url])
    }

    /// Adds a `VIEW name` or `TABLE name` with these columns of local files.
    pub fn with_parquet(mut self, relation: &str, columns: &str, urls: &[String]) -> Self {
        let paths: Vec<_> = urls.iter().map(|url| literal(url.trim_start_matches("file://"))).collect();
        self.setup.push(format!("CREATE {relation} AS SELECT {columns} FROM read_parquet([{}])", paths.join(", ")));
        self
    }

    /// Each query's best time in seconds, with as many threads as ColdFront takes by default.
    pub fn time(&self, queries: &[impl AsRef<str>], runs: usize) -> Vec<f64> {
        let queries: Vec<_> = queries.iter().map(AsRef::as_ref).collect();
        let threads = std::thread::available_parallelism().unwrap().get().min(8);
        let request = json!({ "setup": self.setup, "queries": queries, "runs": runs, "threads": threads });
        let mut input = tempfile::tempfile().unwrap();
        write!(input, "{request}").and_then(|()| input.rewind()).unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/python/duckdb_alone.py");
        let times = succeed(Command::new(environment("COLDFRONT_PYTHON")).arg(script).stdin(input));
        times.lines().map(|line| line.parse().unwrap()).collect()
    }
}

pub fn version() -> String {
    let mut python = Command::new(environment("COLDFRONT_PYTHON"));
    succeed(python.args(["-c", "import duckdb; print(duckdb.sql('SELECT version()').fetchall()[0][0])"])).trim().into()
}
