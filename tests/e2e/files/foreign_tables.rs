//! Foreign tables on files, and the functions in `lake_file`.

use super::{DENIED, Lake};
use crate::fixtures::PARCEL;
use crate::harness::succeed;

const SALES: &str = "
    CREATE TABLE sales AS SELECT n AS id, 'shop ' || n % 7 AS shop, (n % 1000 / 4.0)::numeric(8,2) AS total,
                                 date '2024-01-01' + n / 1000 AS day, nullif(n % 3, 0)::smallint AS items
    FROM generate_series(1, 140000) n;
    COPY (SELECT * FROM sales WHERE id <= 135000) TO '@/sales/a/1.parquet';
    COPY (SELECT * FROM sales WHERE id > 135000) TO '@/sales/2.parquet';
    CREATE FOREIGN TABLE f () SERVER coldfront OPTIONS (path '@/sales/**/*.parquet', filename 'true')";

#[test]
fn queries_agree_with_a_plain_table_in_postgresql_and_in_duckdb() {
    let lake = Lake::new(SALES);
    assert_eq!(lake.columns("f"), "id integer, shop text, total numeric(8,2), day date, items integer, _filename text");
    let queries = [
        "SELECT count(*) FROM #",
        "SELECT shop, count(items), sum(total), max(day) FROM # WHERE id % 2 = 0 GROUP BY 1 ORDER BY 1",
        "SELECT count(*), min(id) FROM # WHERE day >= '2024-05-12' AND total < 100.25 AND items IS NULL AND shop = 'shop 3'",
        "SELECT count(*) FROM # a JOIN (VALUES (5), (139000)) b (id) USING (id)",
        "SELECT id, total FROM # ORDER BY total DESC, id LIMIT 3",
    ];
    for (pushdown, query) in ["never", "always"].into_iter().flat_map(|pushdown| queries.map(|query| (pushdown, query)))
    {
        lake.run(&format!("SET coldfront.pushdown = {pushdown}"));
        assert_eq!(lake.rows(&query.replace('#', "f")), lake.rows(&query.replace('#', "sales")), "{pushdown}: {query}");
    }
    lake.run("RESET coldfront.pushdown");
    let counted = lake.analyze(&queries[1].replace('#', "f"));
    assert_eq!([counted("Engine Runs"), counted("Fallback Runs")], [1, 0]);
    let by_file = "SELECT _filename, count(*) FROM f GROUP BY 1 ORDER BY 2";
    assert_eq!(lake.query(by_file), ["@/sales/2.parquet|5000", "@/sales/a/1.parquet|135000"]);
    let rescanned = "SELECT (SELECT shop FROM f WHERE f.id = wanted) FROM (VALUES (1), (139999), (NULL)) v (wanted)";
    assert_eq!(lake.rows(rescanned), ["shop 1", "shop 6", "NULL"]);
    assert_eq!(lake.query("SELECT f FROM f WHERE id = 3"), ["(3,\"shop 3\",0.75,2024-01-01,,@/sales/a/1.parquet)"]);
    for change in ["INSERT INTO f (id) VALUES (1)", "UPDATE f SET id = 1", "DELETE FROM f", "TRUNCATE f"] {
        lake.error(change, "0A000");
    }
}

#[test]
fn a_foreign_table_is_scanned_as_a_cold_partition_is_and_can_stand_beside_one() {
    let lake = Lake::new(&format!(
        "{PARCEL}; COPY (VALUES (9, date '2019-05-05', 'west', 90)) TO '@/old.parquet';
         CREATE TABLE counted (id int, kg int); INSERT INTO counted VALUES (9, 0)"
    ));
    lake.tier("parcel");
    lake.query(
        "CREATE FOREIGN TABLE f (id int, sent date, depot text, kg int) SERVER coldfront OPTIONS (path '@/old.parquet');
         CREATE TABLE whole (LIKE f) PARTITION BY RANGE (sent);
         ALTER TABLE whole ATTACH PARTITION f DEFAULT",
    );
    assert!(lake.plan("TABLE f").contains("Custom Scan (ColdFront Scan) on"));
    assert_eq!(lake.value("SELECT tableoid::regclass, ctid, kg FROM whole FOR SHARE"), "f|(4294967295,0)|90");
    assert_eq!(lake.value("UPDATE counted c SET kg = f.kg FROM f WHERE f.id = c.id RETURNING c.kg"), "90");
    assert_eq!(lake.value("BEGIN; DECLARE c SCROLL CURSOR FOR SELECT id FROM f; FETCH ALL c; FETCH PRIOR c"), "9");
    lake.run("COMMIT; SET coldfront.pushdown = always");
    let both = "SELECT sum(kg) FROM (SELECT kg FROM parcel UNION ALL SELECT kg FROM whole) all_parcels";
    assert_eq!(lake.number(both), lake.number("SELECT sum(kg) + 90 FROM parcel"));
    assert_eq!(["Engine Runs", "Fallback Runs"].map(lake.analyze(both)), [1, 0]);
    assert!(
        lake.rows("EXPLAIN VERBOSE SELECT count(*) FROM f WHERE kg > random()").join("").contains("Not Pushed Down")
    );
}

/// PostgreSQL's input functions are the oracle. The spellings after `;;` are left to them, and some are invalid.
#[test]
fn cells_are_read_as_postgresql_reads_them_whoever_runs_the_query() {
    let lake = Lake::new("SET TimeZone = 'Asia/Kathmandu'; SET DateStyle = 'ISO, DMY'");
    for (column, spellings) in [
        ("smallint", "0;-32768;+7;007;;32768;1e2;-"),
        ("bigint", "-9223372036854775808;;9223372036854775808"),
        ("real", "0.1;-0.0;1e38;.5;NaN;-Infinity;;1e39;1e-50;1e-40;inf"),
        ("float8", "0.1;5.;2.2250738585072014e-308;;1e309;1e-400;."),
        ("numeric(5,2)", "1;-0.50;999.990;-0;7.;;1000;1e1;.5;NaN;1.2.3"),
        ("numeric(30,3)", "123456789012345678901234567.125;;1234567890123456789012345678"),
        ("numeric", "0.00;-12.3400;123456789012345678901234567890123456789012;;-0.0;01;1e3;+1"),
        ("boolean", "t;FALSE;Yes;0;;on;maybe"),
        ("varchar(3)", "abc;äöü;a\"\\;;abcd"),
        ("uuid", "A0EEBC99-9c0b-4ef8-bb6d-6bb9bd380a11;;a0eebc999c0b4ef8bb6d6bb9bd380a11;a0"),
        ("date", "0001-01-01;2024-02-29;;2023-02-29;0000-01-01;13 Feb 2024;10000-01-01"),
        ("time", "00:00;23:59:59.999999;01:02:03.5;;24:00:00;01:02.5;25:00;23:59:60"),
        ("timestamp", "1969-12-31T23:59:59.25;2024-01-02;2024-01-02 03:04;;2024-01-02 03:04:05+02"),
        (
            "timestamptz",
            "2024-01-02T03:04:05Z;2024-01-02 03:04-03:30;1900-01-02 03:04:05.5+0545;2024-01-02 03:04:05+15;;2024-01-02 03:04:05;2024-01-02 03:04:05+16",
        ),
        (
            "jsonb",
            r#"{"bb":[1,-2.50,{}],"é":"\u00e9\/\u0001\n","c":1,"c":[ ]};"x";true;;1e2;-0;{"a":"\u0000","a":1};"\ud800""#,
        ),
    ] {
        let (plain, others) = spellings.split_once(";;").unwrap();
        let files = std::iter::once(plain).chain(others.split(';'));
        for (spellings, name) in files.flat_map(|spellings| [(spellings, "f.csv"), (spellings, "f.json")]) {
            let line = |cell: &str| match name {
                "f.csv" => format!("\"{}\"\n", cell.replace('"', "\"\"")),
                _ if column == "jsonb" => format!("{{\"v\": {cell}}}\n"),
                _ => format!("{}\n", serde_json::json!({ "v": cell })),
            };
            lake.put(name, spellings.split(';').map(line).collect::<String>());
            lake.query(&format!(
                "DROP FOREIGN TABLE IF EXISTS f; CREATE FOREIGN TABLE f (v {column}) SERVER coldfront OPTIONS (path '@/{name}');
                 DROP TABLE IF EXISTS t; CREATE TABLE t (v {column})"
            ));
            let expected = lake
                .attempt(&format!("INSERT INTO t VALUES ('{}'); TABLE t ORDER BY v", spellings.replace(';', "'), ('")));
            for pushdown in ["never", "always"] {
                let found = lake.attempt(&format!("SET coldfront.pushdown = {pushdown}; TABLE f ORDER BY v"));
                assert_eq!(
                    (found.rows(), found.sqlstate()),
                    (expected.rows(), expected.sqlstate()),
                    "{spellings} in {name}"
                );
            }
            if spellings == plain {
                assert_eq!(["Engine Runs", "Fallback Runs"].map(lake.analyze("TABLE f")), [1, 0], "{column} in {name}");
            }
        }
    }
}

#[test]
fn lists_in_json_and_nanoseconds_reach_duckdb() {
    let lake = Lake::new("SET coldfront.pushdown = always");
    lake.put("f.json", "{\"v\": [\"a\\\"\", null]}\n{\"v\": []}\n{}");
    lake.python(
        "from pyarrow import orc
         rows = pa.table({'v': pa.array([1500, None, 10**18 + 499], pa.timestamp('ns'))})
         pq.write_table(rows, 'f.parquet'); orc.write_table(rows, 'f.orc')",
    );
    let times = ["1970-01-01 00:00:00.000002", "2001-09-09 01:46:40", "NULL"];
    for (name, rows) in [("f.json", ["{}", "{\"a\\\"\",NULL}", "NULL"]), ("f.parquet", times), ("f.orc", times)] {
        assert_eq!(
            lake.query(&format!(
                "CREATE FOREIGN TABLE f () SERVER coldfront OPTIONS (path '@/{name}'); TABLE f ORDER BY v"
            )),
            rows
        );
        assert_eq!(["Engine Runs", "Fallback Runs"].map(lake.analyze("TABLE f")), [1, 0], "{name}");
        lake.run("DROP FOREIGN TABLE f");
    }
}

#[test]
fn only_the_needed_files_row_groups_and_columns_are_read() {
    let lake = Lake::new(SALES);
    lake.put("sales/3.parquet", "never opened");
    for pushdown in ["never", "always"] {
        lake.run(&format!("SET coldfront.pushdown = {pushdown}"));
        for condition in ["_filename = ANY (ARRAY['@/sales/a/1.parquet'])", "_filename LIKE '%/a/%'"] {
            let read = lake.analyze(&lake.sql(&format!("SELECT max(id) FROM f WHERE id > 134000 AND {condition}")));
            let counts = ["Files Read", "Files Skipped", "Row Groups Read", "Row Groups Skipped"].map(&read);
            assert_eq!(counts, [1, 2, 1, 1], "{pushdown}: {condition}");
            assert!(read("Bytes Read") < 120_000);
        }
        lake.error("SELECT count(*) FROM f", "22P04").mentions("3.parquet");
    }
}

#[test]
fn given_columns_are_converted_to_and_a_misfit_is_named_whoever_runs_the_query() {
    let lake = Lake::new(
        "COPY (VALUES (1::int8, '{\"b\": 1,\"a\": 2}'), (40000, '[]')) TO '@/f.parquet';
         CREATE FOREIGN TABLE wide (n numeric, doc jsonb) SERVER coldfront OPTIONS (path '@/f.parquet');
         CREATE FOREIGN TABLE narrow (n smallint, doc text) SERVER coldfront OPTIONS (path '@/f.parquet')",
    );
    for pushdown in ["never", "always"] {
        lake.run(&format!("SET coldfront.pushdown = {pushdown}"));
        assert_eq!(lake.value("SELECT sum(n), max(doc ->> 'a'), min(doc::text COLLATE \"C\") FROM wide"), "40001|2|[]");
        assert_eq!(lake.number("SELECT count(doc) FROM narrow"), 2);
        lake.error("SELECT sum(n) FROM narrow", "22003").mentions("f.parquet\": row 2, column \"n\"");
    }
}

#[test]
fn every_format_can_be_a_foreign_table() {
    let lake = Lake::new(
        "COPY (SELECT 1 AS id, 'a' AS name) TO '@/in/f.csv.gz' (header); COPY (SELECT 1 AS id, 'a' AS name) TO '@/in/f.json'",
    );
    lake.python(
        "import fastavro; from pyarrow import orc
         orc.write_table(pa.table({'id': [1], 'name': ['a']}), 'in/f.orc')
         fields = [{'name': 'id', 'type': 'long'}, {'name': 'name', 'type': ['null', 'string']}]
         fastavro.writer(open('in/f.avro', 'wb'), {'type': 'record', 'name': 'r', 'fields': fields}, [{'id': 1, 'name': 'a'}])",
    );
    lake.run("SET coldfront.pushdown = always");
    for name in ["f.csv.gz", "f.json", "f.orc", "f.avro"] {
        let create =
            format!("CREATE FOREIGN TABLE f () SERVER coldfront OPTIONS (path '@/in/{name}', filename 'true')");
        assert_eq!(lake.query(&format!("{create}; TABLE f")), [format!("1|a|@/in/{name}")]);
        for (query, expected) in [("SELECT sum(id), max(name) FROM f", "1|a"), ("SELECT count(*) FROM f", "1")] {
            assert_eq!(lake.value(query), expected);
            assert_eq!(["Engine Runs", "Fallback Runs"].map(lake.analyze(query)), [1, 0], "{name}: {query}");
        }
        lake.run("DROP FOREIGN TABLE f");
    }
    let later = "CREATE FOREIGN TABLE later (id int) SERVER coldfront OPTIONS (path '@/later/*.csv'); TABLE later";
    assert_eq!(lake.query(later), [""; 0]);
    lake.put("later/1.csv", "7\n");
    assert_eq!(lake.rows("TABLE later"), ["7"]);
    lake.error("CREATE FOREIGN TABLE f () SERVER coldfront OPTIONS (path '@/none/*.csv')", "58P01");
    lake.error("ALTER FOREIGN TABLE later OPTIONS (ADD heder 'true')", "22023").mentions("\"heder\"");
    lake.error("CREATE FOREIGN TABLE f (id int) SERVER coldfront", "HV00J");
}

#[test]
fn a_dump_restores_a_foreign_table_and_its_types() {
    let lake = Lake::new(
        "CREATE TYPE pair AS (a int, b text); COPY (SELECT (1, 'x')::pair AS p) TO '@/p.parquet';
         CREATE FOREIGN TABLE f () SERVER coldfront OPTIONS (path '@/p.parquet', filename 'true')",
    );
    let (copy, dump) = (lake.sibling("restored", ""), lake.directory.join("dump"));
    succeed(lake.server().program("pg_dump").arg(&lake.address.database).arg("-f").arg(&dump));
    succeed(
        lake.server().program("psql").args(["-X", "-v", "ON_ERROR_STOP=1", &copy.address.database, "-f"]).arg(&dump),
    );
    assert_eq!(copy.rows("TABLE f"), lake.rows("TABLE f"));
}

#[test]
fn files_are_listed_measured_previewed_and_deleted() {
    let lake = Lake::new(
        "COPY (SELECT 1 AS id, 'x' AS name) TO '@/out/deep/a.csv' (header); COPY (SELECT 1) TO '@/out/b.csv'",
    );
    let listed = "SELECT path, file_size, now() - last_modified_time < '1 hour', etag <> '' FROM lake_file.list";
    assert_eq!(lake.query(&format!("{listed}('@/out/**/*.csv')")), ["@/out/b.csv|2|t|t", "@/out/deep/a.csv|12|t|t"]);
    assert_eq!(lake.query("SELECT path FROM lake_file.list('@/out/?.csv')"), ["@/out/b.csv"]);
    assert_eq!(lake.query("SELECT count(*) FROM lake_file.list('@/out/**')"), ["2"]);
    assert_eq!(lake.query("SELECT * FROM lake_file.preview('@/out/deep/a.csv')"), ["id|bigint", "name|text"]);
    assert_eq!(
        lake.query(
            "SELECT lake_file.exists('@/out/b.csv'), lake_file.exists('@/out/deep'), lake_file.size('@/out/b.csv')"
        ),
        ["t|f|2"]
    );
    lake.error("SELECT lake_file.size('@/none')", "58P01");
    lake.error("SELECT lake_file.list('@/out/../*')", "22023");

    lake.error("SELECT lake_file.delete('@/out/b.csv')", DENIED).mentions("coldfront.enable_delete_file_function");
    lake.run("SET coldfront.enable_delete_file_function = on");
    lake.error("SELECT lake_file.delete('@/out/*.csv')", "22023");
    lake.query("SELECT lake_file.delete('@/out/b.csv'); SELECT lake_file.delete('@/out/b.csv')");
    assert_eq!(lake.query("SELECT path FROM lake_file.list('@/**')"), ["@/out/deep/a.csv"]);
}

/// The conditions' columns cover what other writers store differently from us.
#[test]
fn other_writers_files_are_pruned_by_page_and_give_the_same_rows() {
    let lake = Lake::new("");
    lake.python(
        "import decimal; numbers = range(60000)
         rows = pa.table({'id': pa.array(numbers), 'small': pa.array([n // 4 - 99 for n in numbers], pa.int16()), 'unsigned': pa.array([n * 70000 for n in numbers], pa.uint32()), 'total': pa.array([decimal.Decimal(n - 30000) / 100 for n in numbers], pa.decimal128(9, 2)), 'word': [None if n % 5 == 0 else 'aé€'[n // 20000] + str(n % 3) for n in numbers], 'list': [[str(n % 7)] * (n % 3) for n in numbers], 'filler': [str(n * 7919) * 9 for n in numbers]})
         pq.write_table(rows, 'indexed.parquet', write_page_index=True, data_page_size=4096, use_dictionary=['word', 'list.list.element'])
         pq.write_table(rows, 'plain.parquet', row_group_size=25000, data_page_size=4096)
         pq.write_table(rows, 'bare.parquet', write_statistics=False, data_page_version='2.0')",
    );
    lake.query("CREATE TABLE plain () WITH (load_from = '@/bare.parquet')");
    for name in ["bare", "plain", "indexed"] {
        lake.query(&format!("DROP FOREIGN TABLE IF EXISTS f; CREATE FOREIGN TABLE f () SERVER coldfront OPTIONS (path '@/{name}.parquet')"));
        for condition in [
            "id IN (0, 24999, 25000, 59999)",
            "small = -99 OR id > 59990",
            "unsigned > 4199000000",
            "total BETWEEN -0.02 AND 0.01",
            "word = '€1' AND id < 40100",
            "word IS NULL AND list @> '{3}' AND small < 0",
        ] {
            let query = format!("SELECT * FROM # WHERE {condition} ORDER BY id");
            for pushdown in ["never", "always"] {
                lake.run(&format!("SET coldfront.pushdown = {pushdown}"));
                assert_eq!(
                    lake.rows(&query.replace('#', "f")),
                    lake.rows(&query.replace('#', "plain")),
                    "{name}: {condition}"
                );
            }
        }
    }
    let read = lake.analyze("SELECT * FROM f WHERE id = 31000")("Bytes Read");
    assert!((read as usize) < lake.get("indexed.parquet").len() / 8, "{read}");
}
