//! Files that are cut short, damaged or past a limit.

use super::{BAD_FILE, Lake};

const TOO_LARGE: &str = "54000";
const SAMPLES: [&str; 7] =
    ["f.parquet", "f.csv.gz", "f.json.zst", "plain.orc", "zlib.orc", "null.avro", "deflate.avro"];

fn with_samples() -> Lake {
    let lake = Lake::new(
        "CREATE TABLE t AS SELECT n::int8 AS id, md5(n::text) AS name, ARRAY[n, 1]::int8[] AS list FROM generate_series(1, 50) n;
         COPY t TO '@/f.parquet'; COPY t TO '@/f.csv.gz'; COPY t TO '@/f.json.zst'; TRUNCATE t",
    );
    lake.python(
        "import fastavro; from pyarrow import orc
         rows = pq.read_table('f.parquet')
         orc.write_table(rows, 'plain.orc'); orc.write_table(rows, 'zlib.orc', compression='zlib')
         types = {'id': 'long', 'name': 'string', 'list': {'type': 'array', 'items': 'long'}}
         schema = {'type': 'record', 'name': 'r', 'fields': [{'name': name, 'type': types[name]} for name in types]}
         for codec in ('null', 'deflate'): fastavro.writer(open(codec + '.avro', 'wb'), schema, rows.to_pylist(), codec, sync_marker=b's' * 16)",
    );
    lake
}

#[test]
fn a_file_that_is_cut_short_is_an_error_that_names_it() {
    let lake = with_samples();
    for name in SAMPLES {
        let whole = lake.get(name);
        for length in [3, whole.len() / 2, whole.len() - 17, whole.len() - 1] {
            lake.put(&format!("cut-{name}"), &whole[..length]);
            let error = lake.refuses(&lake.sql(&format!("COPY t FROM '@/cut-{name}'")));
            assert_eq!(error.mentions(&format!("cut-{name}")).sqlstate, BAD_FILE, "{error}");
        }
    }
    lake.put("cut.csv", "1,a,{}\n2,\"b");
    lake.error("COPY t FROM '@/cut.csv' (delimiter ',')", BAD_FILE).mentions("cut.csv\": line 2");
    lake.put("cut.json", "{\"id\": 1}\n{\"id\": 2");
    lake.error("COPY t FROM '@/cut.json'", BAD_FILE).mentions("cut.json\": line 2");
    assert_eq!(lake.number("SELECT count(*) FROM t"), 0);
}

/// Not every change can be noticed in a format without checksums.
#[test]
fn changed_bytes_never_crash_the_server() {
    let lake = with_samples();
    let mut random = fastrand::Rng::with_seed(9);
    for name in SAMPLES {
        let (whole, mut noticed) = (lake.get(name), 0);
        for round in 0..300 {
            let mut changed = whole.clone();
            let start = random.usize(..whole.len());
            let run = changed[start..].iter_mut().take(if round % 2 == 0 { 1 } else { 5 });
            run.for_each(|byte| *byte = if round % 4 == 1 { 0xff } else { random.u8(..) });
            lake.put(&format!("bad-{name}"), changed);
            if let Some(error) = lake.attempt(&lake.sql(&format!("COPY t FROM '@/bad-{name}'"))).error {
                assert_ne!(error.mentions(&format!("bad-{name}")).sqlstate, "XX000", "round {round}: {error}");
                noticed += 1;
            }
        }
        assert!(noticed > 50, "{name}: {noticed}");
    }
}

/// Only a query with a condition reads the page index, which lies just before the footer.
#[test]
fn a_changed_page_index_never_crashes_the_server() {
    let lake =
        Lake::new("CREATE FOREIGN TABLE f (id bigint, name text) SERVER coldfront OPTIONS (path '@/bad.parquet')");
    lake.python("pq.write_table(pa.table({'id': range(9000), 'name': ['a'] * 9000}), 'f.parquet', write_page_index=True, data_page_size=1, store_schema=False)");
    let (whole, mut random, mut noticed) = (lake.get("f.parquet"), fastrand::Rng::with_seed(9), 0);
    for round in 0..300 {
        let (mut changed, start) = (whole.clone(), whole.len() - random.usize(8..1000));
        changed[start..]
            .iter_mut()
            .take(1 + round % 5)
            .for_each(|byte| *byte = if round % 2 == 0 { 0xf9 } else { random.u8(..) });
        lake.put("bad.parquet", changed);
        if let Some(error) = lake.attempt("SELECT * FROM f WHERE id = 5000").error {
            assert_ne!(error.mentions("bad.parquet").sqlstate, "XX000", "round {round}: {error}");
            noticed += 1;
        }
    }
    assert!(noticed > 50, "{noticed}");
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let lake = Lake::new("CREATE TABLE t (v text); CREATE TABLE lists (v int[])");
    lake.python(
        "import fastavro, functools; from pyarrow import orc
         endless = pa.compress(b'x' * 2**24, 'zstd').to_pybytes() * 1000
         open('row.csv.zst', 'wb').write(endless); open('row.json.zst', 'wb').write(endless)
         pq.write_table(pa.table({'v': ['x' * (65 << 20)]}), 'row.parquet', compression='zstd')
         deep = pa.table({'v': [functools.reduce(lambda inner, _: {'a': inner}, range(40), 1)]})
         pq.write_table(deep, 'deep.parquet', store_schema=False); orc.write_table(deep, 'deep.orc')
         schema = {'type': 'record', 'name': 'r', 'fields': [{'name': 'v', 'type': 'string'}]}
         file = open('block.avro', 'wb'); writer = fastavro.write.Writer(file, schema, 'zstandard', sync_marker=b's' * 16)
         writer.flush(); file.write(b'\\2'); fastavro.schemaless_writer(file, 'bytes', endless); file.write(b's' * 16); file.close()",
    );
    lake.put("wide.csv", ",".repeat(2000));
    for (name, limit) in [
        ("row.csv.zst", "64 MB"),
        ("row.json.zst", "64 MB"),
        ("row.parquet", "64 MB"),
        ("block.avro", "512 MB"),
        ("deep.parquet", "32 deep"),
        ("deep.orc", "32 deep"),
        ("wide.csv", "1600 columns"),
    ] {
        lake.error(&format!("COPY t FROM '@/{name}'"), TOO_LARGE).mentions(name).mentions(limit);
    }
    lake.python(
        "from pyarrow import orc
         orc.write_table(pa.table({'v': [[7] * n for n in (60000, 1, 50000, 3, 40000)]}), 'lists.orc')
         data = open('lists.orc', 'rb').read(); start = data.index(b'\\x5e\\x04\\xea\\x60')
         open('lists.orc', 'wb').write(data[:start] + b'\\x28' + data[start + 1:])",
    );
    lake.error("COPY lists FROM '@/lists.orc'", TOO_LARGE).mentions("elements");
    lake.put("deep.json", format!("{{\"v\": {}{}}}", "[".repeat(100_000), "]".repeat(100_000)));
    lake.error("COPY lists FROM '@/deep.json'", "22000").mentions("deep.json");
    lake.error("CREATE TABLE d () WITH (load_from = '@/deep.json')", "54001").mentions("deep.json");
}

#[test]
fn an_import_without_end_can_be_cancelled() {
    let lake = Lake::new("CREATE TABLE t (v int)");
    lake.python("open('blank.json.zst', 'wb').write(pa.compress(b'\\n' * 2**24, 'zstd').to_pybytes() * 10000)");
    lake.times_out(&lake.sql("COPY t FROM '@/blank.json.zst'"));
}
