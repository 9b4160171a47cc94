//! Foreign tables on Iceberg tables, given by their metadata files.

use super::Lake;
use crate::fixtures::{PARCEL, more_parcels};

const METADATA: &str = "SELECT metadata_location FROM coldfront.iceberg_tables";

fn attach(lake: &Lake, metadata: &str) {
    lake.run("DROP FOREIGN TABLE IF EXISTS f");
    lake.run(&format!("CREATE FOREIGN TABLE f () SERVER coldfront OPTIONS (path '{metadata}', format 'iceberg')"));
}

#[test]
fn pyicebergs_table_is_read_through_its_schema_changes() {
    let lake = Lake::new("");
    let printed = lake.python(
        "import os; from pyiceberg.catalog.sql import SqlCatalog; from pyiceberg.types import StringType
         catalog = SqlCatalog('c', uri='sqlite:///catalog.db', warehouse='file://' + os.getcwd())
         catalog.create_namespace('n')
         rows = pa.table({'id': pa.array([1, 2, 3], pa.int32()), 'old': ['a', 'b', 'c'], 'at': [{'x': 1}] * 3})
         table = catalog.create_table('n.t', rows.schema); print(table.metadata_location)
         table.append(rows); table.delete('id == 2')
         table.update_schema().rename_column('old', 'new').commit(); table.update_schema().add_column('old', StringType()).commit()
         table.append(pa.table({'id': pa.array([4], pa.int32()), 'new': ['d'], 'at': [{'x': 2}], 'old': ['e']}))
         print(table.metadata_location)
         table.update_schema().rename_column('at.x', 'y').commit(); print(table.metadata_location)",
    );
    let [empty, evolved, renamed_inside] = printed.lines().collect::<Vec<_>>()[..] else { panic!("{printed}") };
    attach(&lake, empty);
    assert_eq!(lake.rows("TABLE f"), [""; 0]);
    attach(&lake, evolved);
    assert_eq!(lake.rows("TABLE f ORDER BY id"), ["1|a|(1)|NULL", "3|c|(1)|NULL", "4|d|(2)|e"]);
    attach(&lake, renamed_inside);
    lake.error("TABLE f", "0A000").mentions("renamed");
}

#[test]
fn position_deletes_are_applied_and_other_deletes_refused() {
    let lake = Lake::new(&format!("{PARCEL} {}", more_parcels(20_000)));
    lake.tier("parcel");
    lake.run("DELETE FROM parcel WHERE id % 1000 = 101");
    lake.flush("parcel");
    let delete_files = lake.iceberg("parcel", "id").delete_files;
    assert_eq!(delete_files.len(), 1);
    attach(&lake, &lake.value(METADATA));
    for pushdown in ["never", "always"] {
        lake.run(&format!("SET coldfront.pushdown = {pushdown}"));
        for query in
            ["SELECT count(*), sum(kg) FROM", "SELECT count(*) FROM", "SELECT max(id) FILTER (WHERE id < 10102) FROM"]
        {
            assert_eq!(lake.value(&format!("{query} f")), lake.value(&format!("{query} parcel_cold")));
        }
    }

    for (change, refusal) in
        [("content=2", "equality deletes"), ("content=1, file_format='PUFFIN'", "deletion vectors")]
    {
        lake.python(&format!(
            "import fastavro, glob
             read = [(path, fastavro.reader(open(path, 'rb'))) for path in glob.glob('{}/**/*.avro', recursive=True)]
             path, reader = next(found for found in read if found[1].metadata.get('content') == 'deletes')
             entries = [dict(entry, data_file=dict(entry['data_file'], {change})) for entry in reader]
             about = {{key: value for key, value in reader.metadata.items() if not key.startswith('avro.')}}
             fastavro.writer(open(path, 'wb'), reader.writer_schema, entries, metadata=about)",
            lake.server().warehouse().display()
        ));
        lake.error("TABLE f", "0A000").mentions(refusal);
    }
}
