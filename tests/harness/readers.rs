//! Reads the archive with pyiceberg and pyarrow, which share no code with the extension.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};

use serde_json::{Value, json};

use super::{Client, environment, literal};

/// It ends when its standard input closes with this process.
static READER: LazyLock<Mutex<Child>> =
    LazyLock::new(|| Mutex::new(python("reader.py").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()));

/// Runs a script of `tests/python`, which can pick up nobody's cloud credentials.
pub fn python(script: &str) -> Command {
    let mut python = Command::new(environment("COLDFRONT_PYTHON"));
    python.arg("-B").arg(format!("{}/python/{script}", env!("CARGO_MANIFEST_DIR")));
    python.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
    python
}

/// What pyiceberg found in a table.
#[derive(Debug)]
pub struct IcebergScan {
    /// Sorted, each as `1|north|NULL`. Scalars are printed as PostgreSQL prints them, lists and structs as JSON.
    pub rows: Vec<String>,
    /// The URLs of the data files left after pruning, sorted.
    pub files: Vec<String>,
    pub delete_files: Vec<String>,
    /// The URLs of the metadata file, and of the current snapshot's manifest list and manifests.
    pub metadata_files: Vec<String>,
    /// By top-level column, its compressed size in those data files.
    pub column_bytes: Value,
    /// The table metadata, as the Iceberg specification lays it out.
    pub metadata: Value,
}

impl IcebergScan {
    /// The table's current schema.
    pub fn schema(&self) -> &Value {
        let mut schemas = self.metadata["schemas"].as_array().unwrap().iter();
        schemas.find(|schema| schema["schema-id"] == self.metadata["current-schema-id"]).unwrap()
    }
}

impl Client {
    /// Reads `columns` ("id, kg" or "*") of a table through pyiceberg's SQL catalog, pointed at this database.
    #[track_caller]
    pub fn iceberg(&self, table: &str, columns: &str) -> IcebergScan {
        self.iceberg_with(table, columns, "true", &[])
    }

    /// The same with a row filter in pyiceberg's syntax, and properties such as `s3.endpoint`.
    #[track_caller]
    pub fn iceberg_with(&self, table: &str, columns: &str, filter: &str, properties: &[(&str, &str)]) -> IcebergScan {
        let name = self.run(&format!(
            "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
             WHERE c.oid = {}::regclass",
            literal(table)
        ));
        let (database, user) = (&self.address.database, &self.address.user);
        let host = self.address.socket_directory.display();
        let uri = format!("postgresql+psycopg2://{user}@/{database}?host={host}&options=-csearch_path%3Dcoldfront");
        let properties: Value = properties.iter().copied().chain([("uri", uri.as_str())]).collect();
        let mut scan = ask(json!({
            "function": "scan",
            "database": database,
            "properties": properties,
            "table": name.values[0],
            "columns": columns.split(',').map(str::trim).collect::<Vec<_>>(),
            "row_filter": filter,
        }));
        let [rows, files, delete_files, metadata_files] =
            ["rows", "files", "delete_files", "metadata_files"].map(|key| {
                let mut items: Vec<String> = serde_json::from_value(scan[key].take()).unwrap();
                items.sort();
                items
            });
        IcebergScan {
            rows,
            files,
            delete_files,
            metadata_files,
            column_bytes: scan["column_bytes"].take(),
            metadata: scan["metadata"].take(),
        }
    }

    /// Asserts that pyiceberg finds in `columns` exactly what PostgreSQL finds in the table's cold leaves.
    #[track_caller]
    pub fn assert_iceberg_agrees(&self, table: &str, columns: &str) {
        let leaves = self.cold_leaves(table);
        let mut ours: Vec<_> =
            leaves.iter().flat_map(|leaf| self.rows(&format!("SELECT {columns} FROM {leaf}"))).collect();
        ours.sort();
        let theirs = self.iceberg(table, columns).rows;
        let first_difference = ours.iter().zip(&theirs).find(|(our, their)| our != their);
        assert!(
            ours == theirs,
            "PostgreSQL has {} cold rows and pyiceberg {}; they first differ at {first_difference:?}",
            ours.len(),
            theirs.len()
        );
    }
}

/// The layout of a local Parquet file: see `describe_parquet` in `python/reader.py`.
#[track_caller]
pub fn describe_parquet(url: &str) -> Value {
    ask(json!({"function": "describe_parquet", "path": url.trim_start_matches("file://")}))
}

/// One column of a local Parquet file, in the file's order.
#[track_caller]
pub fn read_parquet_column(url: &str, column: &str) -> Vec<String> {
    let request =
        json!({"function": "read_parquet_column", "path": url.trim_start_matches("file://"), "column": column});
    serde_json::from_value(ask(request)).unwrap()
}

/// Calls a function of `python/reader.py`.
#[track_caller]
pub fn ask(request: Value) -> Value {
    let mut reader = READER.lock().unwrap_or_else(PoisonError::into_inner);
    writeln!(reader.stdin.as_mut().unwrap(), "{request}").unwrap();
    let mut line = String::new();
    BufReader::new(reader.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    let mut answer: Value = serde_json::from_str(&line).expect("the Python reader died");
    assert!(answer["error"].is_null(), "{request} failed:\n{}", answer["error"].as_str().unwrap());
    answer["result"].take()
}
