//! `COPY` to and from URLs and clients.

use super::{BAD_FILE, Lake, ORDERS};
use crate::fixtures::PARCEL;
use crate::harness::{Database, succeed, wait_until};

const NAMES: [&str; 7] = ["o.parquet", "o.csv", "o.csv.gz", "o.csv.zst", "o.json", "o.json.gz", "Été 2024/O.JSON.ZST"];

#[test]
fn every_format_and_compression_comes_back_the_same() {
    let lake = Lake::new(ORDERS);
    for name in NAMES {
        assert_eq!(lake.run(&lake.sql(&format!("COPY orders TO '@/{name}'"))).tag, "COPY 3");
        assert_eq!(lake.run(&lake.sql(&format!("TRUNCATE back; COPY back FROM '@/{name}'"))).tag, "COPY 3");
        assert_eq!(lake.rows("TABLE back"), lake.rows("TABLE orders"), "{name}");
    }
    lake.query("COPY orders TO '@/plain' (format 'json', compression gzip); COPY back FROM '@/plain' (format 'json', compression gzip)");
    assert_eq!(lake.get("plain"), lake.get("o.json.gz"));
    lake.error("COPY orders TO '@/plain'", "22023").mentions("\"format\"");
    lake.error("COPY orders TO '@/o.orc'", "0A000");
    lake.error("COPY orders TO '@/*.csv'", "22023");
    lake.error("COPY orders TO '@/o.json' (delimiter ';')", "22023").mentions("only for CSV");
    lake.error("COPY back FROM '@/none.csv'", "58P01").mentions("none.csv");
}

#[test]
fn pyarrow_reads_what_is_exported() {
    let lake = Lake::new(ORDERS);
    lake.query(
        "COPY orders TO '@/snappy.parquet'; COPY orders TO '@/zstd.parquet' (compression zstd);
         COPY orders TO '@/gzip.parquet' (compression gzip); COPY orders TO '@/o.csv.gz' (header);
         COPY (SELECT id, ARRAY[id, NULL] AS list, orders AS whole, '{\"a\": 1}'::jsonb AS j FROM orders LIMIT 1) TO '@/o.json.zst'",
    );
    let printed = lake.python(
        "from pyarrow import csv, json
         for codec in ('snappy', 'zstd', 'gzip'): print(pq.read_metadata(codec + '.parquet').row_group(0).column(0).compression)
         print(*([str(v) for v in row.values()] for row in pq.read_table('snappy.parquet').to_pylist()))
         print(csv.read_csv('o.csv.gz', parse_options=csv.ParseOptions(newlines_in_values=True))['customer'].to_pylist())
         row = json.read_json('o.json.zst').to_pylist()[0]
         print(row['list'], row['whole']['total'], row['j'])",
    );
    let expected = r#"SNAPPY
ZSTD
GZIP
['1', 'Zoë, "Z"', '10.50', '2024-01-02'] ['2', 'two\nlines', 'None', 'None'] ['3', '', '-0.01', '2024-03-04']
['Zoë, "Z"', 'two\nlines', '']
[1, None] 10.5 {'a': 1}"#;
    assert_eq!(printed, expected);
}

/// Each column of the type suite's tables. A row that a format refuses by its value is left out, and the rest tried.
#[test]
fn every_type_comes_back_the_same_or_is_refused_by_value() {
    let suite = include_str!("../../conformance/types.sql");
    let lake = Lake::new(suite.split("\n-- case").next().unwrap());
    lake.run("SET DateStyle = 'German, DMY'; SET IntervalStyle = sql_standard; SET TimeZone = 'Asia/Kathmandu'");
    let columns = lake.run(
        "SELECT attrelid::regclass, quote_ident(attname) FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
         WHERE relkind = 'p' AND NOT relispartition AND attnum > 0 AND NOT attisdropped AND attname NOT IN ('id', 'ts')",
    );
    assert!(columns.values.len() > 60);
    let mut refusals = 0;
    for (column, format) in
        columns.values.iter().flat_map(|column| ["csv", "json", "parquet"].map(|format| (column, format)))
    {
        let [table, column] = [0, 1].map(|part| column[part].as_ref().unwrap());
        lake.run(&format!(
            "BEGIN; CREATE TEMP TABLE one AS SELECT row_number() OVER () AS place, {column} FROM {table};
             CREATE TEMP TABLE back (LIKE one); COMMIT"
        ));
        while let Some(error) =
            lake.attempt(&lake.sql(&format!("COPY (TABLE one ORDER BY place) TO '@/one.{format}'"))).error
        {
            assert_ne!(format, "csv", "{error}");
            let row = error.mentions("no exact form for the value \"").message.split([' ', ',']).nth(3).unwrap();
            lake.run(&format!(
                "DELETE FROM one WHERE place = (SELECT place FROM one ORDER BY place OFFSET {row} - 1 LIMIT 1)"
            ));
            refusals += 1;
        }
        lake.query(&format!("COPY back FROM '@/one.{format}'"));
        assert_eq!(
            lake.rows("TABLE back ORDER BY place"),
            lake.rows("TABLE one ORDER BY place"),
            "{table}.{column} as {format}"
        );
        lake.run("DROP TABLE one, back");
    }
    assert!(refusals < 100, "{refusals}");
    lake.error("COPY (SELECT 'infinity'::date AS due) TO '@/x.parquet'", "22000")
        .mentions("\"due\"")
        .mentions("\"infinity\"");
    lake.error("COPY (SELECT 'null'::jsonb) TO '@/x.json'", "22000").mentions("\"null\"");
}

#[test]
fn csv_takes_postgresqls_options() {
    let lake = Lake::new(ORDERS);
    let options = "format csv, header, delimiter ';', null 'none', quote '''', escape '\\'";
    for extra in ["", ", force_quote (id)", ", force_quote *"] {
        lake.query(&format!(
            "COPY orders TO '@/o.txt' ({options}{extra}); TRUNCATE back; COPY back FROM '@/o.txt' ({options})"
        ));
        assert_eq!(lake.get("o.txt"), lake.run(&format!("COPY orders TO STDOUT ({options}{extra})")).copied);
        assert_eq!(lake.rows("TABLE back"), lake.rows("TABLE orders"));
    }
    lake.put("n.csv", "\u{feff}1,,1,\n2,\"\",2,\n");
    let loaded = lake.query("TRUNCATE back; COPY back FROM '@/n.csv' (force_not_null (customer)); TABLE back");
    assert_eq!(loaded, ["1||1.00|NULL", "2||2.00|NULL"]);
    lake.put("h.csv", "id,client,total,placed\n");
    lake.error("COPY back FROM '@/h.csv' (header match)", BAD_FILE).mentions("client");
}

#[test]
fn psql_copies_to_and_from_its_own_files() {
    let lake = Lake::new(ORDERS);
    for options in
        ["format 'parquet'", "format 'json'", "format 'json', compression 'gzip'", "format csv, compression zstd"]
    {
        let mut psql = lake.psql();
        psql.current_dir(&lake.directory).args(["-c", "TRUNCATE back"]);
        psql.args(["-c", &format!("\\copy orders TO 'local' WITH ({options})")]);
        succeed(psql.args(["-c", &format!("\\copy back FROM 'local' WITH ({options})")]));
        assert_eq!(lake.rows("TABLE back"), lake.rows("TABLE orders"), "{options}");
    }
    lake.copy_in("COPY back FROM STDIN (format parquet)", "not Parquet").expect_error("junk", BAD_FILE);
    assert_eq!(lake.copy_in("COPY back (id) FROM STDIN", "7\n").tag, "COPY 1");
}

#[test]
fn a_failed_export_leaves_no_file_and_a_failed_import_no_rows() {
    let lake = Lake::new("CREATE TABLE t (n int CONSTRAINT small CHECK (n < 30000), filler text)");
    let rows = "SELECT n, repeat(md5(n::text), 20) AS filler FROM generate_series(1, 30000) n";
    for name in ["big.parquet", "big.csv", "big.json.zst"] {
        lake.put(name, "before");
        lake.error(&format!("COPY ({rows} WHERE 1 / (30000 - n) >= 0) TO '@/{name}'"), "22012");
        assert_eq!(lake.get(name), b"before");
        lake.query(&format!("COPY ({rows}) TO '@/{name}'"));
        assert_eq!(lake.error(&format!("COPY t FROM '@/{name}'"), "23514").constraint, "small");
    }
    wait_until("the unfinished files are gone", || std::fs::read_dir(&lake.directory).unwrap().count() == 3);
    assert_eq!(lake.number("SELECT count(*) FROM t"), 0);
}

#[test]
fn rows_pass_through_defaults_triggers_conditions_and_partitions() {
    let lake = Lake::new(PARCEL);
    lake.tier("parcel");
    lake.query(
        "COPY parcel TO '@/p.parquet'; COPY parcel (kg, id) TO '@/two.parquet';
         CREATE TABLE back (serial int GENERATED ALWAYS AS IDENTITY, id int, kg int, note text DEFAULT 'new',
                            twice int GENERATED ALWAYS AS (2 * kg) STORED);
         CREATE TABLE inner_load (LIKE parcel);
         CREATE FUNCTION nested() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             COPY inner_load FROM '@/p.parquet';
             BEGIN COPY inner_load FROM '@/two.parquet'; EXCEPTION WHEN bad_copy_file_format THEN END;
             NEW.kg = NEW.kg + 1; RETURN NEW; END $$;
         CREATE TRIGGER nested BEFORE INSERT ON back FOR EACH ROW EXECUTE FUNCTION nested();
         COPY back (id, kg) FROM '@/two.parquet' (match_by name) WHERE id <> 2",
    );
    assert_eq!(
        lake.rows("SELECT id, kg, note, twice FROM back WHERE serial > 0"),
        ["1|11|new|22", "3|NULL|new|NULL", "4|41|new|82"]
    );
    assert_eq!(lake.number("SELECT count(*) FROM inner_load"), 12);
    lake.error("COPY parcel FROM '@/p.parquet'", "23505");
    let before = lake.checksum("parcel");
    assert_eq!(lake.query("COPY (DELETE FROM parcel RETURNING *) TO '@/gone.csv'; TABLE parcel"), [""; 0]);
    lake.query("COPY parcel FROM '@/gone.csv'");
    assert_eq!(lake.checksum("parcel"), before);
    lake.error("COPY back (id, note) FROM '@/two.parquet' (match_by name)", BAD_FILE).mentions("no column \"note\"");
    lake.error("COPY (DELETE FROM parcel) TO '@/x.csv'", "0A000");
    lake.run("BEGIN READ ONLY");
    lake.error("COPY back (kg, id) FROM '@/two.parquet'", "25006");
}

#[test]
fn a_value_that_does_not_fit_is_named_and_never_changed() {
    let lake = Lake::new("CREATE DOMAIN needed AS int NOT NULL");
    for (fitting, unfit, target, sqlstate) in [
        ("1::int8", "3000000000", "int", "22003"),
        ("1", "40000", "smallint", "22003"),
        ("2.0::float8", "2.5", "int", "22P02"),
        ("1.230::numeric(9,3)", "1.234", "numeric(9,2)", "22000"),
        ("1.23::numeric(9,2)", "1234.56", "numeric(4,2)", "22003"),
        ("'abc'", "'abcd'", "varchar(3)", "22001"),
        ("'2024-01-02'::timestamp", "'2024-01-02 10:00'", "date", "22000"),
        ("'2024-01-02'::timestamp", "'2024-01-02 10:00:00.5'", "timestamp(0)", "22000"),
        ("ARRAY[1::int8]", "ARRAY[3000000000]", "int[]", "22003"),
        ("1", "NULL", "needed", "23502"),
    ] {
        lake.run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (n int, v {target})"));
        for name in ["v.parquet", "v.csv", "v.json"] {
            lake.query(&format!(
                "COPY (SELECT * FROM (VALUES (1, {fitting}), (2, {unfit})) given (n, v)) TO '@/{name}'"
            ));
            let error = lake.error(&format!("COPY t FROM '@/{name}'"), sqlstate);
            error.mentions(&format!("{name}\": row 2, column \"v\""));
        }
    }
    lake.python("pq.write_table(pa.table({'v': ['a', 'b\\0']}), 'zero.parquet')");
    lake.error("CREATE TABLE z () WITH (load_from = '@/zero.parquet')", "22021").mentions("row 2");
}

/// Another extension's hook may come before ours or after it.
#[test]
fn it_works_beside_another_extension_that_watches_statements() {
    for libraries in ["coldfront, pg_stat_statements", "pg_stat_statements, coldfront"] {
        let lake = Lake::beside(Database::private(&[&format!("shared_preload_libraries = '{libraries}'")]), PARCEL);
        lake.query("COPY parcel TO '@/p' (format 'parquet'); CREATE TABLE back (LIKE parcel)");
        assert_eq!(lake.run(&lake.sql("COPY back FROM '@/p' WITH (format 'parquet')")).tag, "COPY 4");
    }
}
