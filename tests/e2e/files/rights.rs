//! Who may read and write which files.

use super::web_site::Site;
use super::{DENIED, Lake};
use crate::fixtures::PARCEL;
use crate::harness::Client;

const READS: [&str; 10] = [
    "COPY own FROM '#'",
    "CREATE TABLE made () WITH (load_from = '#')",
    "CREATE TABLE made (id int) WITH (load_from = '#')",
    "CREATE TABLE made () WITH (definition_from = '#')",
    "CREATE FOREIGN TABLE made () SERVER coldfront OPTIONS (path '#')",
    "SELECT lake_file.list('#')",
    "SELECT lake_file.preview('#')",
    "SELECT lake_file.exists('#')",
    "SELECT lake_file.size('#')",
    "SELECT coldfront.create_file_list_pipeline('p', '#', 'SELECT $1', schedule => NULL)",
];
const WRITES: [&str; 3] = ["COPY own TO '#'", "COPY (SELECT 1 AS id) TO '#'", "SELECT lake_file.delete('#')"];

fn with_clerk(script: &str) -> (Lake, Client) {
    let lake = Lake::new(&format!(
        "CREATE ROLE clerk LOGIN; GRANT CREATE ON SCHEMA public TO clerk;
         ALTER ROLE clerk SET coldfront.enable_delete_file_function = on;
         COPY (SELECT 1 AS id) TO '@/f.parquet'; {script}"
    ));
    let clerk = lake.connect_as("clerk");
    clerk.run("CREATE TABLE own (id int)");
    (lake, clerk)
}

#[track_caller]
fn check(session: &Client, statements: &[&str], url: &str, refusal: Option<&str>) {
    for statement in statements.iter().map(|statement| statement.replace('#', url)) {
        session.run("BEGIN");
        match refusal {
            Some(cause) => _ = session.fails(&statement, DENIED).mentions(cause),
            None => drop(session.run(&statement)),
        }
        session.run("ROLLBACK");
    }
}

#[test]
fn a_role_without_the_right_is_refused_everywhere() {
    let (lake, clerk) = with_clerk("");
    let (file, output) = (lake.url("f.parquet"), lake.url("out.parquet"));
    let site = Site::start(Vec::new());
    for url in [&file, "s3://bucket/f.parquet", &format!("{site}/f.parquet")] {
        check(&clerk, &READS, url, Some("lake_read"));
        check(&clerk, &WRITES, url, Some("lake_write"));
    }
    clerk.fails(&format!("CREATE FOREIGN TABLE made (id int) SERVER coldfront OPTIONS (path '{file}')"), DENIED);
    clerk.fails(&format!("COPY own FROM '{}' (format parquet)", &file["file://".len()..]), DENIED);
    clerk.fails("SET coldfront.enable_delete_file_function = on", DENIED);
    let sent = clerk.run("COPY (SELECT 1) TO STDOUT (format parquet)").copied;
    assert_eq!(clerk.copy_in("COPY own FROM STDIN (format parquet)", sent).tag, "COPY 1");

    lake.run("GRANT lake_read TO clerk");
    check(&clerk, &READS, &format!("{site}/f.parquet"), Some("is not a public host"));
    assert_eq!(site.connections(), 0);
    check(&clerk, &READS, &file, Some("pg_read_server_files"));
    lake.run("GRANT pg_read_server_files TO clerk");
    check(&clerk, &READS, &file, None);
    check(&clerk, &WRITES, &output, Some("lake_write"));
    lake.run("REVOKE lake_read FROM clerk; GRANT lake_read_write TO clerk");
    check(&clerk, &WRITES, &output, Some("pg_write_server_files"));
    lake.run("GRANT pg_write_server_files TO clerk");
    check(&clerk, &WRITES, &output, None);
    check(&clerk, &READS, &file, None);
}

#[test]
fn a_foreign_table_reads_with_its_owners_rights() {
    let (lake, clerk) = with_clerk("GRANT lake_read, pg_read_server_files TO clerk; CREATE ROLE guest LOGIN");
    clerk.run(&lake.sql("CREATE FOREIGN TABLE f () SERVER coldfront OPTIONS (path '@/f.parquet')"));
    let guest = lake.connect_as("guest");
    guest.run("SET coldfront.pushdown = always");
    guest.fails("SELECT count(*) FROM f", DENIED);
    clerk.run("GRANT SELECT ON f TO guest");
    assert_eq!(guest.rows("TABLE f"), ["1"]);
    lake.run("REVOKE lake_read FROM clerk");
    guest.fails("SELECT count(*) FROM f", DENIED).mentions("\"clerk\"");
    clerk.fails(&lake.sql("ALTER FOREIGN TABLE f OPTIONS (SET path '@/other.csv')"), DENIED);
}

#[test]
fn grants_and_row_security_apply_as_to_any_copy() {
    let (lake, clerk) = with_clerk(
        "GRANT lake_read_write, pg_read_server_files, pg_write_server_files TO clerk;
         CREATE TABLE secret (id int, pin int); INSERT INTO secret VALUES (1, 11), (2, 22)",
    );
    clerk.fails(&lake.sql("COPY secret (id) FROM '@/f.parquet'"), DENIED);
    lake.run("GRANT SELECT (id), INSERT (id) ON secret TO clerk");
    clerk.fails(&lake.sql("COPY secret TO '@/out.json'"), DENIED);
    clerk.fails(&lake.sql("COPY secret (pin) FROM '@/f.parquet'"), DENIED);
    clerk.run(&lake.sql("COPY secret (id) FROM '@/f.parquet'"));
    lake.run("ALTER TABLE secret ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON secret USING (id = 2)");
    clerk.run(&lake.sql("COPY secret (id) TO '@/out.json'"));
    assert_eq!(lake.get("out.json"), b"{\"id\":2}\n");
    clerk.fails(&lake.sql("COPY secret (id) FROM '@/f.parquet'"), "0A000");
}

#[test]
fn a_managed_tables_files_are_off_limits() {
    let (lake, clerk) =
        with_clerk(&format!("GRANT lake_read_write, pg_read_server_files, pg_write_server_files TO clerk; {PARCEL}"));
    lake.tier("parcel");
    let file = lake.value("SELECT min(path) FROM coldfront.files");
    std::os::unix::fs::symlink(&file["file://".len()..], lake.directory.join("link.parquet")).unwrap();
    let elsewhere = lake.sibling("elsewhere", "");
    elsewhere.run("CREATE EXTENSION coldfront; GRANT CREATE ON SCHEMA public TO clerk");
    let stranger = elsewhere.connect_as("clerk");
    stranger.run("CREATE TABLE own (id int)");
    for url in [file.clone(), file.replace("/data/", "//data/"), lake.url("link.parquet")] {
        for session in [&clerk, &stranger] {
            check(session, &[&READS[..], &WRITES].concat(), &url, Some("ColdFront manages"));
        }
    }
    check(&lake.connect(), &WRITES[1..], &file, Some("ColdFront manages"));
    let everything = format!("SELECT count(*) FROM lake_file.list('{}/**')", lake.server().warehouse_url());
    assert_eq!(clerk.number(&everything), 0);
    let metadata = lake.value("SELECT metadata_location FROM coldfront.iceberg_tables");
    lake.put("copied.metadata.json", std::fs::read(&metadata["file://".len()..]).unwrap());
    for session in [&clerk, &lake.connect()] {
        session.fails(&lake.sql("CREATE TABLE made () WITH (load_from = '@/copied.metadata.json')"), DENIED);
    }
}
