//! The Apache projects' own test files, which are not in this repository. `COLDFRONT_PUBLIC_FILES` names a directory
//! that holds them in `parquet/`, `orc/` and `avro/`; without it, files that pyarrow and fastavro write stand in.

use std::process::Command;

use super::Lake;
use crate::harness::{python, succeed};

/// `orc-rust` reads only files whose rows are structs, and this one's are single timestamps.
const UNREADABLE: [&str; 1] = ["orc/TestOrcFile.testTimestamp.orc"];

#[test]
fn every_file_loads_with_the_values_that_other_readers_find() {
    let lake = Lake::new("");
    lake.python(
        "import datetime, decimal, fastavro; from pyarrow import orc
         row = {'n': 1, 'at': datetime.datetime(1969, 7, 20, 20, 17), 'sum': decimal.Decimal('1.50'), 'in': [{'x': b'a'}]}
         pq.write_table(pa.Table.from_pylist([row]), 'own.parquet'); orc.write_table(pa.Table.from_pylist([row]), 'own.orc')
         schema = {'type': 'record', 'name': 'r', 'fields': [{'name': 'n', 'type': ['null', 'long', 'string']}]}
         fastavro.writer(open('own.avro', 'wb'), schema, [{'n': 1}, {'n': 'a'}, {'n': None}], 'xz')",
    );
    if let Some(public) = std::env::var_os("COLDFRONT_PUBLIC_FILES") {
        let mut copy = Command::new("cp");
        succeed(copy.args(["-RT", "--no-preserve=all"]).arg(public).arg(&lake.directory));
        succeed(Command::new("chmod").args(["-R", "a+rwX"]).arg(&lake.directory));
    }
    let report = succeed(python("public_files.py").arg(&lake.directory).arg(lake.address.conninfo()));
    let is_refused =
        |line: &str| UNREADABLE.iter().any(|name| line.starts_with(&format!("{name}: cannot read \"{name}\"")));
    let wrong: Vec<_> = report.lines().filter(|line| !line.ends_with(": ok") && !is_refused(line)).collect();
    assert!(wrong.is_empty() && report.lines().count() >= 3, "{}", wrong.join("\n"));
}
