//! Foreign tables on files, and the functions in `lake_file`.

use super::{DENIED, Lake};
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
    lake.error("INSERT INTO f (id) VALUES (1)", "0A000");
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
        assert_eq!(lake.value("SELECT count(*), max(name) FROM f"), "1|a");
        assert_eq!(lake.value("SELECT count(*) FROM f"), "1");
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
