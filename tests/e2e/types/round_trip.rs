//! Random values of every row of the type table, alone and in arrays, through files and back.

use serde_json::Value;

use crate::harness::{Database, IcebergScan};

const ROWS: usize = 200;

const SETUP: &str = r#"
    CREATE EXTENSION vector; CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION isn;
    CREATE TYPE mood AS ENUM ('sad', 'ok', 'so, "so"');
    CREATE TYPE pair AS (n integer, s text);
    CREATE TYPE nest AS (p pair, ps pair[], at timestamptz, amount numeric(6,2));
    CREATE DOMAIN price AS numeric(8,3) CHECK (VALUE < 99999);
    CREATE FUNCTION below(n float8) RETURNS integer RETURN floor(random() * n);
    CREATE FUNCTION signed(bits integer) RETURNS bigint RETURN trunc((random() - 0.5) * 2 ^ below(bits + 1));
    CREATE FUNCTION letters(alphabet text, n integer) RETURNS text
        RETURN (SELECT coalesce(string_agg(substr(alphabet, 1 + below(length(alphabet)), 1), ''), '') FROM generate_series(1, n));
    CREATE FUNCTION word(n integer) RETURNS text RETURN letters(E'ab "\\,{}()é😀\n\t\b\f\r\x01\x1f\x7f/', below(n + 1));
    CREATE FUNCTION number(whole integer, fraction integer) RETURNS numeric
        RETURN (letters('+-', 1) || '0' || letters('0000123456789', below(whole + 1)) || '.' || letters('0000123456789', below(fraction + 1)))::numeric;
    CREATE FUNCTION instant() RETURNS timestamptz RETURN timestamptz '2000-01-01' + signed(55) * interval '1 us';
    CREATE FUNCTION document(depth integer) RETURNS jsonb LANGUAGE plpgsql AS $$
    DECLARE size integer := below(CASE depth WHEN 1 THEN 70 ELSE 4 END);
    BEGIN
        RETURN CASE below(CASE depth WHEN 0 THEN 5 ELSE 9 END)
            WHEN 0 THEN to_jsonb(word(6)) WHEN 1 THEN to_jsonb(number(9, 9)) WHEN 2 THEN to_jsonb(number(300, 90))
            WHEN 3 THEN 'null' WHEN 4 THEN to_jsonb(random() < 0.5)
            WHEN 5 THEN (SELECT coalesce(jsonb_agg(document(depth - 1)), '[]') FROM generate_series(1, size))
            ELSE (SELECT coalesce(jsonb_object_agg(word(4), document(depth - 1)), '{}') FROM generate_series(1, size))
        END;
    END $$"#;

/// How to get a value back from what pyiceberg saw, where a cast does not.
const FROM_STRUCT: &str = "jsonb_populate_record(NULL::{type}, seen::jsonb)";
const FROM_INTERVAL: &str =
    "make_interval(months => (seen::jsonb -> 'months')::int, days => (seen::jsonb -> 'days')::int)
    + (seen::jsonb ->> 'microseconds' || ' us')::interval";
const CAST: &str = "seen::{type}";

/// The type, what Iceberg calls it, a random value, and the way back.
const TYPES: &[(&str, &str, &str, &str)] = &[
    ("boolean", "boolean", "random() < 0.5", CAST),
    ("smallint", "int", "signed(16)", CAST),
    ("integer", "int", "signed(32)", CAST),
    ("bigint", "long", "signed(64)", CAST),
    ("oid", "long", "signed(32) + 2147483648", CAST),
    ("regclass", "long", "(1247 + below(20))::oid", "seen::oid::regclass"),
    ("real", "float", "number(20, 20)", CAST),
    ("double precision", "double", "number(40, 40)", CAST),
    ("numeric(1)", "decimal(2, 0)", "number(1, 0)", CAST),
    ("numeric(9,2)", "decimal(9, 2)", "number(7, 2)", CAST),
    ("numeric(18,7)", "decimal(18, 7)", "number(11, 7)", CAST),
    ("numeric(38,0)", "decimal(38, 0)", "number(38, 0)", CAST),
    ("numeric(38,13)", "decimal(38, 13)", "number(25, 13)", CAST),
    ("numeric(38,38)", "decimal(38, 38)", "number(0, 38)", CAST),
    ("numeric(4,-3)", "decimal(7, 0)", "number(6, 0)", CAST),
    ("numeric(3,8)", "decimal(8, 8)", "number(0, 3) / 100000", CAST),
    ("numeric(39,2)", "string", "number(37, 2)", CAST),
    ("numeric", "string", "number(300, 100)", CAST),
    ("money", "string", "signed(63) / 100.0", CAST),
    ("text", "string", "word(200)", CAST),
    ("varchar(9)", "string", "word(9)", CAST),
    ("char(5)", "string", "word(5)", CAST),
    ("name", "string", "word(12)", CAST),
    ("\"char\"", "string", "letters('abc', 1)", CAST),
    ("bytea", "binary", "substr(sha256(convert_to(word(9), 'UTF8')), below(40))", CAST),
    ("uuid", "uuid", "md5(word(9))", CAST),
    ("date", "date", "instant()", CAST),
    ("time", "time", "instant()", CAST),
    ("timetz", "string", "instant()::time || '+05:' || below(60)", CAST),
    ("timestamp", "timestamp", "instant()", CAST),
    ("timestamptz", "timestamptz", "instant()", CAST),
    (
        "interval",
        "struct<int,int,long>",
        "signed(30) || ' mon ' || signed(30) || ' day ' || signed(31) || ' us'",
        FROM_INTERVAL,
    ),
    ("json", "string", "jsonb_pretty(document(1))", CAST),
    ("jsonb", "string", "document(3)", CAST),
    ("xml", "string", "xmlelement(name a, below(9))", CAST),
    ("mood", "string", "(enum_range(NULL::mood))[1 + below(3)]", CAST),
    ("price", "decimal(8, 3)", "number(4, 3)", CAST),
    ("pair", "struct<int,string>", "ROW(nullif(below(3), 0), word(200))", FROM_STRUCT),
    (
        "nest",
        "struct<struct<int,string>,list<struct<int,string>>,timestamptz,decimal(6, 2)>",
        "ROW(ROW(below(9), word(3)), ARRAY[NULL, ROW(1, word(3))::pair], instant(), number(4, 2))",
        FROM_STRUCT,
    ),
    ("tstzrange", "string", "tstzrange(instant(), NULL)", CAST),
    ("nummultirange", "string", "nummultirange(numrange(NULL, number(5, 5)))", CAST),
    ("inet", "string", "inet '10.0.0.0/8' + below(1e6)", CAST),
    ("macaddr", "string", "left(md5(word(9)), 12)", CAST),
    ("bit(11)", "string", "below(2048)", CAST),
    ("varbit", "string", "letters('01', below(40))", CAST),
    ("tsvector", "string", "to_tsvector('simple', word(20))", CAST),
    ("box", "string", "box(point(random(), random()), point(0, 0))", CAST),
    ("vector", "list<float>", "ARRAY(SELECT number(9, 9) FROM generate_series(0, below(40)))", CAST),
    ("halfvec(2)", "list<float>", "ARRAY[number(4, 9), number(0, 9)]", CAST),
    ("sparsevec", "string", "ARRAY[0, number(4, 4)]::vector", CAST),
    ("hstore", "string", "hstore(word(5), word(5))", CAST),
    ("citext", "string", "upper(word(9))", CAST),
    ("isbn13", "string", "'978-0-393-04002-9'", CAST),
];

/// The types of a table's columns, each as `list<struct<int,string>>`.
pub fn iceberg_types(scan: &IcebergScan) -> Vec<String> {
    fn name(kind: &Value) -> String {
        match kind["type"].as_str() {
            Some("list") => format!("list<{}>", name(&kind["element"])),
            Some(_) => format!("struct<{}>", field_types(kind).join(",")),
            None => kind.as_str().unwrap().to_owned(),
        }
    }
    fn field_types(kind: &Value) -> Vec<String> {
        kind["fields"].as_array().unwrap().iter().map(|field| name(&field["type"])).collect()
    }
    field_types(scan.schema())
}

/// A table `original` with a column `one_N` and an array `many_N` for each type, and `sample`, an archived copy.
fn archived_samples() -> Database {
    let db = Database::new();
    db.run(SETUP);
    let columns = TYPES.iter().enumerate().map(|(n, (name, _, value, _))| {
        let sometimes = format!("CASE WHEN below(8) > 0 THEN ({value})::{name} END");
        format!("({sometimes})::{name} one_{n}, ARRAY(SELECT {sometimes} FROM generate_series(1, (id + {n}) % 11))::{name}[] many_{n}")
    });
    let columns: Vec<_> = columns.collect();
    db.run("SELECT setseed(0.42)");
    for (part, columns) in columns.chunks(TYPES_PER_TABLE).enumerate() {
        db.run(&format!(
            "CREATE TABLE original_{part} AS SELECT id, date '2020-01-01' at, {} FROM generate_series(1, {ROWS}) id;
             CREATE TABLE sample_{part} (LIKE original_{part}) PARTITION BY RANGE (at);
             CREATE TABLE sample_{part}_old PARTITION OF sample_{part} FOR VALUES FROM (MINVALUE) TO ('2021-01-01');
             INSERT INTO sample_{part} TABLE original_{part}",
            columns.join(", ")
        ));
        db.tier(&format!("sample_{part}"));
    }
    db
}

const TYPES_PER_TABLE: usize = 18;

#[test]
fn every_type_comes_back_byte_for_byte_and_pyiceberg_agrees() {
    let db = archived_samples();
    for (part, types) in TYPES.chunks(TYPES_PER_TABLE).enumerate() {
        let scan = db.iceberg(&format!("sample_{part}"), "*");
        let expected = types.iter().flat_map(|(_, kind, ..)| [kind.to_string(), format!("list<{kind}>")]);
        assert_eq!(iceberg_types(&scan)[2..], expected.collect::<Vec<_>>());

        db.run("DROP TABLE IF EXISTS outside; CREATE TABLE outside (cells text[])");
        db.prepare(
            "",
            "INSERT INTO outside SELECT string_to_array(unnest(string_to_array($1, '§')), '|', 'NULL')",
            &[],
        );
        db.execute("", &[Some(&scan.rows.join("§"))]).expect_success("loading what pyiceberg saw");

        for (index, (name, _, _, way_back)) in types.iter().enumerate() {
            let n = part * TYPES_PER_TABLE + index;
            let same_bytes = format!(
                "SELECT count(*) FROM original_{part} o JOIN sample_{part} s USING (id)
                 WHERE record_image_eq(ROW(o.one_{n}, o.many_{n}), ROW(s.one_{n}, s.many_{n}))"
            );
            assert_eq!(db.number(&same_bytes), ROWS as i64, "{name} changed");

            let (way_back, cell) = (way_back.replace("{type}", name), 3 + 2 * index);
            let restored = format!("CASE WHEN seen IS NOT NULL THEN {way_back} END");
            let same_outside = format!(
                "SELECT count(*) FROM original_{part} JOIN outside ON cells[1]::int = id, LATERAL (SELECT cells[{cell}]) s (seen)
                 WHERE ROW(one_{n}, many_{n})::text = ROW({restored},
                     ARRAY(SELECT {restored} FROM json_array_elements_text(cells[{cell} + 1]::json) e (seen)))::text"
            );
            assert_eq!(db.number(&same_outside), ROWS as i64, "pyiceberg disagrees about {name}");
        }
    }
}
