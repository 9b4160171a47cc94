//! The types that queries are generated over: their columns, and their edge values.

use fastrand::Rng;

use crate::harness::literal;

pub struct Domain {
    /// As `coldfront.pushed_functions` names it.
    pub name: &'static str,
    /// The declared types of its columns.
    columns: &'static [&'static str],
    edges: &'static [&'static str],
    /// Draws a value that is not an edge.
    ordinary: Option<fn(&mut Rng) -> String>,
}

const fn domain(name: &'static str, columns: &'static [&'static str], edges: &'static [&'static str]) -> Domain {
    Domain { name, columns, edges, ordinary: None }
}

impl Domain {
    const fn or(self, ordinary: fn(&mut Rng) -> String) -> Self {
        Self { ordinary: Some(ordinary), ..self }
    }

    pub fn named(name: &str) -> &'static Self {
        DOMAINS.iter().find(|domain| domain.name == name).unwrap_or_else(|| panic!("no values of type {name}"))
    }

    /// What a value is cast to.
    pub fn sql_type(&self) -> &str {
        if self.name == "anyenum" { "mood" } else { self.name }
    }

    /// Names and declared types.
    pub fn columns(&self) -> impl Iterator<Item = (String, &'static str)> {
        let stem = self.name.replace("[]", "_array").replace(' ', "_");
        self.columns.iter().enumerate().map(move |(index, declared)| (format!("{stem}_{index}"), *declared))
    }

    pub fn literal(&self, rng: &mut Rng) -> String {
        let text = match self.ordinary {
            _ if rng.usize(..12) == 0 => return format!("NULL::{}", self.sql_type()),
            Some(ordinary) if rng.bool() => ordinary(rng),
            _ => pick(rng, self.edges).to_owned(),
        };
        format!("{}::{}", literal(&text), self.sql_type())
    }

    /// A literal that a column of the declared type can hold.
    pub fn stored_literal(&self, declared: &str, rng: &mut Rng) -> String {
        let digits = match declared {
            "numeric(10,2)" => 7,
            "numeric(32,6)" => 25,
            _ => return format!("{}::{declared}", self.literal(rng)),
        };
        format!("nullif({} % 1e{digits}, 'NaN')", self.literal(rng))
    }
}

pub fn pick<'a, T: ?Sized>(rng: &mut Rng, choices: &[&'a T]) -> &'a T {
    choices[rng.usize(..choices.len())]
}

fn small_integer(rng: &mut Rng) -> String {
    rng.i32(-5..12).to_string()
}

fn decimal(rng: &mut Rng) -> String {
    let bound = 10i64.pow(rng.u32(1..12));
    format!("{}e-{}", rng.i64(-bound..bound), rng.u32(..7))
}

fn date(rng: &mut Rng) -> String {
    let year = if rng.bool() { rng.u32(2020..2026) } else { rng.u32(1850..2150) };
    format!("{year}-{:02}-{:02}", rng.u32(1..=12), rng.u32(1..=28))
}

fn time(rng: &mut Rng) -> String {
    format!("{:02}:{:02}:{:02}.{:06}", rng.u32(..24), rng.u32(..60), rng.u32(..60), rng.u32(..1_000_000))
}

fn timestamp(rng: &mut Rng) -> String {
    format!("{} {}", date(rng), time(rng))
}

fn interval(rng: &mut Rng) -> String {
    format!(
        "{} months {} days {} ms",
        rng.i32(-14..15) * rng.i32(0..2),
        rng.i32(-40..40),
        rng.i64(-99_999_999..99_999_999)
    )
}

fn word(rng: &mut Rng) -> String {
    (0..rng.usize(..7)).map(|_| pick(rng, &["a", "a", "b", "B", " ", "%", "_", "é", ",", "\\"])).collect()
}

fn document(rng: &mut Rng) -> String {
    fn value(rng: &mut Rng, depth: usize) -> String {
        let (kind, count) = (rng.usize(..if depth == 0 { 1 } else { 4 }), rng.usize(..4));
        let mut items = |key: fn(&mut Rng) -> &'static str| {
            (0..count).map(|_| format!("{}{}", key(rng), value(rng, depth - 1))).collect::<Vec<_>>().join(" ,")
        };
        match kind {
            0 => pick(
                rng,
                &["1", "1.0", "10", "-2.50", "true", "false", "null", r#""a""#, r#""b""#, r#""1.0""#, r#""x\"}\\""#],
            )
            .into(),
            1 => format!("[{}]", items(|_| "")),
            _ => format!(
                "{{ {}}}",
                items(|rng| pick(rng, &[r#""a":"#, r#""b" : "#, r#""0":"#, r#""\u00e9":"#, r#""":"#]))
            ),
        }
    }
    value(rng, 3)
}

#[rustfmt::skip]
const FLOATS: &[&str] = &["0", "-0", "1", "-1", "0.5", "-2.5", "1.5", "0.1", "1e-30", "3e38", "16777217", "2147483647.5", "NaN", "Infinity", "-Infinity"];

#[rustfmt::skip]
const TIMESTAMPS: &[&str] = &[
    "1970-01-01", "1969-12-31 23:59:59.5", "2000-01-01", "2024-02-29 12:00", "2024-01-31 23:59:59.999999",
    "2024-03-10 02:30", "2024-03-10 07:00", "2024-11-03 01:30", "2024-11-03 05:30", "2024-11-03 06:30",
    "2024-03-31 01:00", "2024-10-27 02:30", "2024-10-06 02:15", "2018-11-04 00:30", "2011-12-30 12:00", "2021-01-03",
    "1883-11-18 12:02", "0044-03-15 10:20:30 BC", "0001-12-31 BC", "0001-01-01", "9999-12-31 23:00", "4713-01-01 BC",
];

#[rustfmt::skip]
const DOCUMENTS: &[&str] = &[
    "{}", "[]", "null", "true", "10", "-2.50", "1e2", "32767.5", r#""a""#, r#"["a", "b", 1, null, ["a"]]"#, r#"{"a": 1.50}"#,
    r#"{"a": 1.5, "b": {"a": [1, {"b": "c"}]}}"#, r#"{"a": 1, "a": {"b": 2}}"#, r#"{"a\nb": "line\nbreak \u00e9 \ud83d\ude00"}"#,
    r#"{"a": 123456789012345678901234567890123456789012.10}"#, r#" { "b" : [ ] , "\u0061" : "\/" } "#, r#"{"\u0001\u007f": 0.00}"#,
];

#[rustfmt::skip]
pub const DOMAINS: &[Domain] = &[
    domain("boolean", &["boolean", "boolean"], &["true", "false"]),
    domain("smallint", &["smallint", "smallint"], &["0", "1", "-1", "181", "32767", "-32768"]).or(small_integer),
    domain("integer", &["integer", "integer"], &["0", "1", "-1", "2", "46341", "2147483647", "-2147483648"]).or(small_integer),
    domain("bigint", &["bigint", "bigint"], &["0", "-1", "4294967296", "9007199254740993", "9223372036854775807", "-9223372036854775808"]).or(small_integer),
    domain("real", &["real", "real"], FLOATS).or(decimal),
    domain("double precision", &["float8", "float8"], FLOATS).or(decimal),
    domain("numeric", &["numeric(10,2)", "numeric(32,6)", "numeric"], &[
        "0", "0.00", "1", "1.0", "-1", "0.5", "-2.5", "2.5", "1.005", "3", "10000", "9999", "0.0001", "0.00009999",
        "99999999999999999999999999999999999999", "1e-30", "1e50", "NaN", "-Infinity",
    ]).or(decimal),
    domain("text", &["text", "varchar(60)", r#"text COLLATE "C""#], &[
        "", "a", "b", "0", "-1", "A b", " a ", "é", "straße", "😀x", "a%", "%a%", "_", "%b_%a", "\\%", "a\nb", "\u{1}\u{7f}", "42", " 17 ",
        "+8", "1.50", "-.5e1", "1e400", "1e-46", "0x1F", "1_000", "NaN", "true", "F", "2024-02-29", "2023-02-29", "2024-03-10 02:30:00",
        "2024-11-03T01:30:00.25-05:30", "1969-12-31T23:59:59Z", "A0EEBC99-9c0b-4ef8-bb6d-6bb9bd380a11",
    ]).or(word),
    domain("bpchar", &["char(4)", "bpchar"], &["", " ", "a", "a ", "a\t", " a", "b", "é"]),
    domain("bytea", &["bytea", "bytea"], &["", "\\x00", "\\x0001", "\\x7f", "\\x80", "\\xff"]),
    domain("uuid", &["uuid", "uuid"], &["00000000-0000-0000-0000-000000000000", "7fffffff-0000-0000-0000-000000000001", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
    domain("anyenum", &["mood", "mood"], &["sad", "fine", "happy"]),
    domain("date", &["date", "date"], TIMESTAMPS).or(date),
    domain("time", &["time", "time"], &["00:00", "12:00", "23:59:59.999999", "24:00"]).or(time),
    domain("timestamp", &["timestamp", "timestamp"], TIMESTAMPS).or(timestamp),
    domain("timestamptz", &["timestamptz", "timestamptz"], TIMESTAMPS).or(timestamp),
    domain("interval", &["interval", "interval"], &[
        "0", "1 day", "24 hours", "1 month", "30 days", "-1 month", "1 year -1 day", "15 minutes", "7 microseconds",
        "1 day -1 hour", "100000 years", "2147483647 days",
    ]).or(interval),
    domain("json", &["json", "json"], DOCUMENTS).or(document),
    domain("jsonb", &["jsonb", "jsonb"], DOCUMENTS).or(document),
    domain("boolean[]", &["boolean[]"], &["{}", "{t}", "{f,NULL}", "{t,f}"]),
    domain("smallint[]", &["smallint[]"], &["{}", "{1}", "{NULL,1}", "{1,-32768,2}"]),
    domain("integer[]", &["integer[]", "integer[]"], &["{}", "{NULL}", "{1}", "{1,1}", "{1,NULL,3}", "{3,2,1,0,-1}", "{2147483647}"]),
    domain("bigint[]", &["bigint[]"], &["{}", "{0}", "{1,NULL}", "{4294967296,1,0}"]),
    domain("double precision[]", &["float8[]"], &["{}", "{0.5,-0}", "{NaN,NULL,1}"]),
    domain("numeric[]", &["numeric(8,2)[]", "numeric[]"], &["{}", "{0.5,-0.25}", "{1,NULL,1.0}"]),
    domain("text[]", &["text[]", "text[]"], &[
        "{}", "{NULL}", "{a}", "{b}", "{a,b}", "{b,a}", "{a,NULL}", "{0}", "{-1}", "{+1}", "{a,0}", "{b,a,-1,b}", r#"{""," 1",é}"#,
    ]),
    domain("date[]", &["date[]"], &["{}", "{2000-01-01}", "{1970-01-01,NULL,2000-01-01}"]),
    domain("timestamp[]", &["timestamp[]"], &["{}", "{1970-01-01,NULL,2000-01-01}"]),
    domain("timestamptz[]", &["timestamptz[]"], &["{}", "{2000-01-01}", "{1970-01-01,NULL,2000-01-01}"]),
    domain("interval[]", &["interval[]"], &["{}", "{1 day,NULL,24:00}"]),
];
