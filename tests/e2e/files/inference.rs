//! `load_from`, `definition_from` and the types that they choose.

use super::{Lake, ORDERS};

#[test]
fn tables_are_made_from_files() {
    let lake = Lake::new(&format!(
        "{ORDERS}; COPY orders TO '@/o.parquet'; COPY orders TO '@/o.dat' (format csv, header, compression gzip)"
    ));
    lake.query(
        "CREATE TABLE heap () WITH (load_from = '@/o.parquet', fillfactor = 50);
         CREATE TABLE cold () USING iceberg WITH (load_from = '@/o.parquet', sort_by = 'id');
         CREATE TEMP TABLE given (id bigint PRIMARY KEY, customer text, total numeric, placed date)
             WITH (load_from = '@/o.dat', format = 'csv', compression = 'gzip');
         CREATE TABLE empty () WITH (definition_from = '@/o.parquet');
         CREATE TABLE empty_cold () USING iceberg WITH (definition_from = '@/o.parquet');
         CREATE TABLE IF NOT EXISTS heap () WITH (load_from = '@/o.parquet')",
    );
    for table in ["heap", "cold", "given"] {
        assert_eq!(lake.rows(&format!("TABLE {table} ORDER BY id")), lake.rows("TABLE orders"));
    }
    for table in ["heap", "cold", "empty", "empty_cold"] {
        assert_eq!(lake.columns(table), lake.columns("orders"));
    }
    assert_eq!(lake.rows("TABLE empty UNION ALL TABLE empty_cold"), [""; 0]);
    assert_eq!(lake.value("SELECT reloptions FROM pg_class WHERE relname = 'heap'"), "{fillfactor=50}");
    lake.flush("cold");
    lake.assert_iceberg_agrees("cold", "id, total");

    lake.error(
        "CREATE TABLE t (id int, customer int, total int, placed date) WITH (load_from = '@/o.parquet')",
        "22P02",
    );
    lake.error("CREATE TABLE t (id int) WITH (definition_from = '@/o.parquet')", "22023");
    lake.error("CREATE TABLE heap () WITH (load_from = '@/o.parquet')", "42P07");
    assert_eq!(lake.value("SELECT to_regclass('t')"), "NULL");
}

#[test]
fn leading_zeros_long_ids_and_decimals_survive() {
    let lake = Lake::new("");
    let first =
        "1,12345678901234567890123,0.1234567890123456789012,+4420,12E3,true,2024-01-02,2024-01-02T03:04:05Z,01/02/2024";
    let last = first.replacen('1', "007", 1);
    lake.put(
        "a.csv",
        format!("zip,id,rate,phone,code,ok,day,at,local\n{}{last}\n", format!("{first}\n").repeat(30_000)),
    );
    assert_eq!(
        lake.query(
            "SET TimeZone = 'UTC'; CREATE TABLE a () WITH (load_from = '@/a.csv'); SELECT * FROM a WHERE zip <> '1'"
        ),
        [
            "007|12345678901234567890123|0.1234567890123456789012|+4420|12E3|t|2024-01-02|2024-01-02 03:04:05+00|01/02/2024"
        ]
    );
    let types = "zip text, id numeric, rate numeric, phone text, code text, ok boolean, day date, at timestamp with time zone, local text";
    assert_eq!(lake.columns("a"), types);

    lake.put(
        "b.json",
        r#"{"id": 9007199254740993, "big": 12345678901234567890123, "rate": 1.10, "zip": "007", "tags": ["a"], "mixed": 1}
           {"id": 2, "rate": 2, "tags": [], "mixed": "x", "deep": {"a": [1.10]}, "nothing": null}"#,
    );
    assert_eq!(
        lake.query("CREATE TABLE b () WITH (load_from = '@/b.json'); TABLE b"),
        [
            "9007199254740993|12345678901234567890123|1.10|007|{a}|1|NULL|NULL",
            "2|NULL|2|NULL|{}|\"x\"|{\"a\": [1.10]}|NULL"
        ]
    );
    assert_eq!(
        lake.columns("b"),
        "id bigint, big numeric, rate numeric, zip text, tags text[], mixed jsonb, deep jsonb, nothing text"
    );
}

#[test]
fn each_type_in_a_file_has_its_postgresql_type() {
    let lake = Lake::new("SET TimeZone = 'UTC'");
    let cases = [
        ("pa.array([-128], pa.int8())", "smallint", "-128"),
        ("pa.array([65535], pa.uint16())", "integer", "65535"),
        ("pa.array([2**32 - 1], pa.uint32())", "bigint", "4294967295"),
        ("pa.array([2**64 - 1], pa.uint64())", "numeric(20,0)", "18446744073709551615"),
        ("pa.array([1.5]).cast(pa.float16())", "real", "1.5"),
        ("pa.array(['-0.05']).cast(pa.decimal256(50, 2))", "numeric(50,2)", "-0.05"),
        ("pa.array([b'ab'], pa.binary(2))", "bytea", "\\x6162"),
        ("pa.array([-719163], pa.date32())", "date", "0001-12-31 BC"),
        ("pa.array([1500], pa.time64('ns'))", "time without time zone", "00:00:00.000002"),
        ("pa.array([-1600], pa.timestamp('ns'))", "timestamp without time zone", "1969-12-31 23:59:59.999998"),
        ("pa.array([1], pa.timestamp('ms', 'Asia/Tokyo'))", "timestamp with time zone", "1970-01-01 00:00:00.001+00"),
        ("pa.array([bytes(16)], pa.uuid())", "uuid", "00000000-0000-0000-0000-000000000000"),
        ("pa.array(['{\"b\":1,  \"a\":2}'], pa.json_())", "json", "{\"b\":1,  \"a\":2}"),
        ("pa.array([['a\"', None]])", "text[]", "{\"a\\\"\",NULL}"),
        ("pa.array([[[1], [2, None]]])", "jsonb", "[[1], [2, null]]"),
        ("pa.array([[(1, 'x')]], pa.map_(pa.int32(), pa.string()))", "jsonb", "{\"1\": \"x\"}"),
        ("pa.array([[{'x': 1, 'y': {'z': 'a b'}}]])", "lake_struct.x_y_", "{\"(1,\\\"(\\\"\\\"a b\\\"\\\")\\\")\"}"),
    ];
    let columns: Vec<_> = cases.iter().enumerate().map(|(index, (array, ..))| format!("'c{index}': {array}")).collect();
    lake.python(&format!("pq.write_table(pa.table({{{}}}), 'all.parquet')", columns.join(", ")));
    let preview = lake.query("SELECT column_type FROM lake_file.preview('@/all.parquet')");
    assert_eq!(lake.number("SELECT count(*) FROM pg_type WHERE typnamespace = 'lake_struct'::regnamespace"), 0);
    lake.query("CREATE TABLE t () WITH (load_from = '@/all.parquet'); CREATE TABLE u () WITH (definition_from = '@/all.parquet')");
    for (index, (array, type_name, value)) in cases.iter().enumerate() {
        assert!(preview[index].starts_with(type_name), "{array} is {}", preview[index]);
        assert!(lake.columns("t").contains(&format!("c{index} {}", preview[index])), "{array}");
        assert_eq!(lake.value(&format!("SELECT c{index} FROM t")), *value);
    }
    assert_eq!(lake.columns("u"), lake.columns("t"));
}

/// No library at hand writes these, so the footer of a file of plain bytes is given their annotation.
#[test]
fn intervals_enums_and_bson_are_read_by_their_annotation() {
    let lake = Lake::new("");
    let bson = "b'\\x18\\0\\0\\0\\x10a\\0\\x07\\0\\0\\0\\x04b\\0\\x09\\0\\0\\0\\x080\\0\\x01\\0\\0'";
    for (array, annotation, expected) in [
        ("pa.array([struct.pack('<III', 14, 3, 1500)], pa.binary(12))", 21, "interval|1 year 2 mons 3 days 00:00:01.5"),
        ("pa.array([b'red'])", 4, "text|red"),
        (&format!("pa.array([{bson}])"), 20, "jsonb|{\"a\": 7, \"b\": [true]}"),
    ] {
        lake.python(&format!(
            "import struct
             pq.write_table(pa.table({{'vv': {array}}}), 'f.parquet', store_schema=False)
             data = open('f.parquet', 'rb').read()
             body = data[:-8].replace(b'\\x18\\x02vv\\0', b'\\x18\\x02vv\\x25' + bytes([2 * {annotation}, 0]), 1)
             open('f.parquet', 'wb').write(body + struct.pack('<I', struct.unpack('<I', data[-8:-4])[0] + 2) + b'PAR1')"
        ));
        assert_eq!(
            lake.query("CREATE TABLE t () WITH (load_from = '@/f.parquet'); SELECT pg_typeof(vv), vv FROM t"),
            [expected]
        );
        lake.run("DROP TABLE t");
    }
}
