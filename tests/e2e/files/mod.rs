//! Users' own files: import, export, foreign tables and pipelines.

mod as_saved;
mod copy;
mod damage;
mod foreign_tables;
mod iceberg;
mod inference;
mod pipelines;
mod public;
mod remote;
mod rights;
mod web_site;

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use crate::harness::{Database, Report, environment, succeed};

const BAD_FILE: &str = "22P04";
const DENIED: &str = "42501";

const ORDERS: &str = "
    CREATE TABLE orders (id int, customer text, total numeric(8,2), placed date);
    INSERT INTO orders VALUES (1, 'Zoë, \"Z\"', 10.5, '2024-01-02'), (2, E'two\\nlines', NULL, NULL), (3, '', -0.01, '2024-03-04');
    CREATE TABLE back (LIKE orders)";

/// A database, and a directory that its server can write to. In SQL, `@/` stands for the directory's URL.
pub struct Lake {
    db: Database,
    directory: PathBuf,
}

impl Deref for Lake {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.db
    }
}

impl Lake {
    fn new(script: &str) -> Self {
        Self::beside(Database::new(), script)
    }

    fn beside(db: Database, script: &str) -> Self {
        let directory = db.server().make_directory(&format!("lake-{}", fastrand::u64(..)));
        let lake = Self { db, directory };
        lake.query(script);
        lake
    }

    fn url(&self, name: &str) -> String {
        format!("file://{}/{name}", self.directory.display())
    }

    fn sql(&self, text: &str) -> String {
        text.replace("@/", &self.url(""))
    }

    /// The last statement's rows, with `@/` for the directory's URL.
    #[track_caller]
    fn query(&self, script: &str) -> Vec<String> {
        self.rows(&self.sql(script)).iter().map(|row| row.replace(&self.url(""), "@/")).collect()
    }

    #[track_caller]
    fn error(&self, statement: &str, sqlstate: &str) -> Report {
        self.fails(&self.sql(statement), sqlstate)
    }

    fn put(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.directory.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    fn get(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.directory.join(name)).unwrap()
    }

    /// Runs Python in the directory, with pyarrow as `pa` and its Parquet module as `pq`. Gives what it prints.
    #[track_caller]
    fn python(&self, script: &str) -> String {
        let lines: Vec<_> = script.lines().map(str::trim).collect();
        let script = format!("import pyarrow as pa, pyarrow.parquet as pq\n{}", lines.join("\n"));
        let mut python = Command::new(environment("COLDFRONT_PYTHON"));
        succeed(python.env_clear().current_dir(&self.directory).args(["-X", "utf8", "-c", &script])).trim().to_owned()
    }

    #[track_caller]
    fn columns(&self, table: &str) -> String {
        self.value(&format!(
            "SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
             FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0"
        ))
    }
}
