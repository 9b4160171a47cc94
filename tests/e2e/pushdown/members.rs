//! Members of `jsonb` documents that files store as columns give the documents' answers, and spare reading them.

use super::*;

/// Values of every type and of several spellings.
const VALUES: &[&str] = &[
    r#""x""#,
    r#""""#,
    r#""1""#,
    r#""null""#,
    r#""q\"\\\n\u00e9""#,
    r#""|""#,
    r#""{}""#,
    "1",
    "1.0",
    "1.00",
    "-0.5",
    "100",
    "true",
    "false",
    "null",
    "[]",
    "[1, 2]",
    r#"["x"]"#,
    r#"[{"b": 1}]"#,
    "{}",
    r#"{"b": 1}"#,
    r#"{"b": {"c": "x"}, "0": 2}"#,
];
const KEYS: &[&str] = &["a", "b", "0", "", "we\"ird\\ é", "x", "rare", "late", "absent"];

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Four cold leaves and a hot one. The first has regular documents, the second also long values and documents that are
/// no objects, the third keys that never repeat, and the fourth only NULLs.
fn documents() -> Twin {
    let values = VALUES.iter().map(|value| quoted(value)).collect::<Vec<_>>().join(", ");
    let leaves: String = (0..4)
        .map(|leaf| {
            format!(
                "CREATE TABLE docs_{leaf} PARTITION OF docs FOR VALUES FROM ('202{leaf}-01-01') TO ('202{}-01-01');",
                leaf + 1
            )
        })
        .collect();
    let setup = format!(
        r#"CREATE FUNCTION pick(n int, salt int) RETURNS jsonb LANGUAGE sql
           RETURN (ARRAY[{values}]::jsonb[])[1 + abs(hashint4(n * 31 + salt) % {})];
           CREATE FUNCTION member(key text, n int, salt int, one_in int) RETURNS jsonb LANGUAGE sql
           RETURN CASE WHEN hashint4(n * 37 + salt) % one_in = 0 THEN jsonb_build_object(key, pick(n, salt)) ELSE '{{}}' END;
           CREATE TABLE docs (n int, day date, doc jsonb) PARTITION BY RANGE (day);
           {leaves}
           CREATE TABLE docs_now PARTITION OF docs FOR VALUES FROM ('2024-01-01') TO (MAXVALUE);
           INSERT INTO docs
           SELECT n, make_date(2020 + n / 500, 1, 1), CASE
               WHEN n % 41 = 0 OR n / 500 = 3 THEN NULL
               WHEN n / 500 IN (1, 4) AND n % 7 = 0 THEN pick(n, 0)
               WHEN n = 999 THEN jsonb_build_array('x', repeat('y', 2000))
               ELSE member('a', n, 1, 1) || member('b', n, 2, 2) || member('0', n, 3, 2) || member('', n, 4, 3)
                    || member('we"ird\ é', n, 5, 2) || member('rare', n, 6, 400)
                    || CASE WHEN n / 500 = 2 THEN (SELECT jsonb_object_agg(n || ':' || k, k) FROM generate_series(1, 20) k) ELSE '{{}}' END
               END
           FROM generate_series(0, 2100) n;
           -- After the sample, which then knows nothing of the long value.
           INSERT INTO docs SELECT n, '2021-06-01', jsonb_build_object('late', CASE n WHEN 9017 THEN repeat('z', 1500) ELSE 'x' END)
           FROM generate_series(3000, 9020) n;"#,
        VALUES.len()
    );
    Twin::new(&setup, &["docs"])
}

fn tests(random: &mut fastrand::Rng) -> Vec<String> {
    let mut key = || KEYS[random.usize(..KEYS.len())];
    let (outer, inner) = (key(), key());
    let (value, other) = (VALUES[random.usize(..VALUES.len())], VALUES[random.usize(..VALUES.len())]);
    let shown = format!("({}::jsonb #>> '{{}}')", quoted(value));
    let (outer_key, inner_key) = (serde_json::json!(outer), serde_json::json!(inner));
    let (outer, inner) = (quoted(outer), quoted(inner));
    vec![
        format!("doc -> {outer}"),
        format!("doc ->> {outer}"),
        format!("doc -> {outer} ->> {inner}"),
        format!("doc #> ARRAY[{outer}, {inner}]"),
        format!("doc #>> ARRAY[{outer}, {inner}]"),
        format!("doc ? {outer}"),
        format!("doc -> {outer} ? {inner}"),
        format!("doc ?| ARRAY[{outer}, {inner}]"),
        format!("doc ?& ARRAY[{outer}, {inner}, NULL]"),
        format!("doc ?& ARRAY[{outer}, {inner}]"),
        format!("doc ->> {outer} = {shown}"),
        format!("doc #>> ARRAY[{outer}, {inner}] IN ({shown}, '1')"),
        format!("doc @> {}", quoted(value)),
        format!("doc @> {}", quoted(&format!("{{{outer_key}: {value}}}"))),
        format!("{} <@ doc", quoted(&format!("{{{outer_key}: {value}, \"b\": {other}}}"))),
        format!("doc @> {}", quoted(&format!("{{{outer_key}: {{{inner_key}: {value}}}}}"))),
    ]
}

#[test]
fn members_give_what_the_documents_do() {
    let (twin, mut random) = (documents(), fastrand::Rng::with_seed(8));
    let long = "doc ->> 'late' = repeat('z', 1500)".to_owned();
    for (index, test) in (0..12).flat_map(|_| tests(&mut random)).chain([long, "doc ->> 'late'".into()]).enumerate() {
        twin.run("SET coldfront.pushdown = always");
        answered_by_engine(&twin, &format!("SELECT ({test})::text, count(*), sum(n) FROM docs GROUP BY 1"));
        if twin.plain.value(&format!("SELECT pg_typeof({test}) FROM docs LIMIT 1")) == "boolean" {
            twin.run(&format!("SET coldfront.pushdown = {}", ["always", "never"][index / 16 % 2]));
            twin.same(&format!("SELECT n, doc FROM docs WHERE {test}"));
            twin.same(&format!("SELECT count(*), sum(n) FROM docs WHERE {test} OR n = 5"));
        }
    }
}

#[test]
fn a_frequent_member_is_read_without_its_documents() {
    let twin = Twin::new(
        "CREATE TABLE visit (n int, day date, doc jsonb) PARTITION BY RANGE (day);
         CREATE TABLE visit_old PARTITION OF visit FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
         INSERT INTO visit
         SELECT n, '2020-05-05', jsonb_build_object('place', jsonb_build_object('city', 'city ' || n / 4000),
                                                    'note', md5(n::text) || md5(n || 'a') || md5(n || 'b'), 'only ' || n, 1)
         FROM generate_series(0, 39999) n",
        &["visit"],
    );
    twin.run("SET coldfront.pushdown = always");
    let bytes = |query: &str| {
        twin.same(query);
        twin.tiered.analyze(query)("Bytes Read")
    };
    let documents = bytes("SELECT count(doc ->> 'only 7') FROM visit");
    let is_spared = |when: &str| {
        for query in [
            "SELECT doc #>> '{place,city}', count(*) FROM visit GROUP BY 1",
            r#"SELECT sum(n) FROM visit WHERE doc @> '{"place": {"city": "city 3"}}'"#,
        ] {
            assert!(bytes(query) * 20 < documents, "{query} {when}");
        }
    };
    is_spared("after archiving");
    twin.run("DELETE FROM visit WHERE n % 3 = 0");
    twin.tiered.run("CALL coldfront.compact('visit')");
    is_spared("after compaction");

    // Their statistics serve PostgreSQL's own scan too.
    twin.run("SET coldfront.pushdown = never");
    assert!(bytes("SELECT doc FROM visit WHERE doc -> 'place' ->> 'city' = 'city 3'") * 2 < documents);
    assert_eq!(twin.tiered.analyze("SELECT * FROM visit WHERE doc #>> '{place,city}' = 'town'")("Row Groups Read"), 0);
}

#[test]
fn keys_may_be_parameters_and_the_column_newer_than_its_files() {
    let twin = sales("");
    twin.run(r#"ALTER TABLE sale ADD extra jsonb DEFAULT '{"k": "old"}'; UPDATE sale SET extra = '["k"]' WHERE id % 50 = 0;
                SET plan_cache_mode = force_generic_plan;
                PREPARE by_key(text) AS SELECT doc ->> $1, extra ->> $1, extra ? $1, count(*) FROM sale GROUP BY 1, 2, 3"#);
    for key in ["'k'", "'p'", "'in'", "NULL"] {
        twin.same(&format!("EXECUTE by_key({key})"));
        assert_eq!(runs(&twin.tiered, &format!("EXECUTE by_key({key})")), (1, 0));
    }
}
