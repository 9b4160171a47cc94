//! Files as people and spreadsheets save them.

use super::{BAD_FILE, Lake};

const CLEAN: &str = "id,name,price,zip\n1,Zoë,1.50,01234\n2,\"two\nlines\",20.25,99999\n3,,,\n";
const COLUMNS: &str = "id bigint, name text, price numeric, zip text";
const ROWS: [&str; 3] = ["1|Zoë|1.50|01234", "2|two\nlines|20.25|99999", "3|NULL|NULL|NULL"];

fn with_endings(ending: &str) -> String {
    CLEAN.replace('\n', ending).replace(&format!("two{ending}"), "two\n")
}

#[test]
fn each_form_gives_the_clean_files_result() {
    let lake = Lake::new(&format!("CREATE TABLE given ({COLUMNS})"));
    let utf16: Vec<u8> =
        format!("\u{feff}{}", CLEAN.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        ("clean.csv", CLEAN.to_owned()),
        ("mark.csv", format!("\u{feff}{CLEAN}")),
        ("crlf.csv", with_endings("\r\n")),
        ("cr.csv", with_endings("\r")),
        ("unended.csv", CLEAN.trim_end().to_owned()),
        ("semicolons.csv", CLEAN.replace(',', ";")),
        ("excel.csv", format!("sep=;\n{}", CLEAN.replace(',', ";"))),
        ("tabs.csv", CLEAN.replace(',', "\t")),
        ("tabs.tsv", CLEAN.replace(',', "\t")),
        ("blank.csv", format!("\n{}\n \r\n", CLEAN.replace("\n3", "\n\n3"))),
        ("title.csv", format!("Prices for May\n\n{CLEAN}")),
        ("padded title.csv", format!("Prices for May,,,\n,,,\n{CLEAN}")),
        ("title with a comma.csv", format!("Prices, May 2024\n{CLEAN}")),
        ("empty rows.csv", format!("{},,,\n , , ,\n\"\",\"\",\"\",\"\"\n", CLEAN.replace("\n3", "\n,,,\n3"))),
        ("trailing.csv", with_endings(",\n")),
        ("trailing semicolons.csv", with_endings(",,\r\n").replace(',', ";")),
        ("trailing in rows.csv", with_endings(",\n").replacen("zip,", "zip", 1)),
        ("spaced.csv", with_endings("  \r\n").replace(',', " , ") + "  \r\n "),
        ("case.csv", CLEAN.replace("id,name,price", "ID, Name ,PRICE")),
        ("Crème brûlée [1] 100%/LIST.CSV", CLEAN.to_owned()),
    ];
    for (name, contents) in texts.map(|(name, text)| (name, text.into_bytes())).into_iter().chain([("wide.csv", utf16)])
    {
        lake.put(name, contents);
        assert_eq!(lake.query(&format!("TRUNCATE given; COPY given FROM '@/{name}'; TABLE given")), ROWS, "{name}");
        assert_eq!(lake.query(&format!("CREATE TABLE t () WITH (load_from = '@/{name}'); TABLE t")), ROWS, "{name}");
        assert_eq!(lake.columns("t"), COLUMNS, "{name}");
        let foreign = format!("CREATE FOREIGN TABLE f () SERVER coldfront OPTIONS (path '@/{name}'); TABLE f");
        assert_eq!(lake.query(&foreign), ROWS, "{name}");
        lake.run("DROP TABLE t; DROP FOREIGN TABLE f");
    }
    lake.put("quoted.csv", "\"id\",\"name\",\"price\",\"zip\"\n\"1\",\"\",\"\",\"007\"\n");
    assert_eq!(lake.query("TRUNCATE given; COPY given FROM '@/quoted.csv'; TABLE given"), ["1||NULL|007"]);
    lake.put("messy.JSONL", "\u{feff}{\"ID\": 1, \"zip\": \"007\", \"other\": []}\r\n\r\n{\"price\": 1.50, \"id\": 2}");
    assert_eq!(
        lake.query("TRUNCATE given; COPY given FROM '@/messy.JSONL'; TABLE given"),
        ["1|NULL|NULL|007", "2|NULL|1.50|NULL"]
    );
}

#[test]
fn what_is_ambiguous_names_the_option_to_set() {
    let lake = Lake::new("CREATE TABLE pair (a int, b int); CREATE TABLE words (name text, city text)");
    let load = |options: &str| format!("CREATE TEMP TABLE t () WITH (load_from = '@/f.csv'{options}) ON COMMIT DROP");
    for (contents, option, setting, rows) in [
        (&b"name,city\nAda,London\n"[..], "header", "header = true", ["Ada|London"]),
        (b"1,5;2\n", "delimiter", "delimiter = ';'", ["1,5|2"]),
        (b"n,name\n1,Zo\xeb\n", "encoding", "encoding = 'WIN1252'", ["1|Zoë"]),
        (b"n,m\n1,2\n\nThe end\n", "", "", [""]),
    ] {
        lake.put("f.csv", contents);
        lake.error(&load(""), BAD_FILE).mentions("f.csv").mentions(option);
        if !setting.is_empty() {
            assert_eq!(lake.query(&format!("BEGIN; {}; TABLE t", load(&format!(", {setting}")))), rows);
            lake.run("COMMIT");
        }
    }
    lake.put("f.csv", "name,city\nAda,London\n");
    lake.error("COPY words FROM '@/f.csv'", BAD_FILE).mentions("\"header\"");
    lake.put("f.csv", "b,a\n1,2\n");
    lake.error("COPY pair FROM '@/f.csv'", BAD_FILE).mentions("\"match_by\"");
    assert_eq!(lake.query("COPY pair FROM '@/f.csv' (match_by name); TABLE pair"), ["2|1"]);
    lake.put("f.csv", "made,today\nx,y\n3,4\n");
    assert_eq!(lake.query("TRUNCATE pair; COPY pair FROM '@/f.csv' (skip_rows 1, header); TABLE pair"), ["3|4"]);
    for (contents, reason) in [("{\n\"a\": 1\n}", "line 1"), ("[{\"a\": 1},\n2]", "line 2"), ("[]\n[]", "line 2")] {
        lake.put("f.json", contents);
        lake.error("COPY pair FROM '@/f.json'", BAD_FILE).mentions(reason).mentions("one object");
    }
    lake.put("f.json", "{\"x\": 1}");
    lake.error("COPY pair FROM '@/f.json'", BAD_FILE).mentions("none of its keys");
}

#[test]
fn json_may_be_one_array() {
    let lake = Lake::new("CREATE TABLE t (id int, note text)");
    let whole = "\r\n[\r\n {\"id\": 1,\r\n  \"note\": \"],\\\"{\\\\\"},\r\n {\"note\": [1, {}]}\r\n]\r\n";
    lake.put("f.json", whole);
    assert_eq!(lake.query("COPY t FROM '@/f.json'; TABLE t"), ["1|],\"{\\", "NULL|[1, {}]"]);
    for length in 3..whole.trim_end().len() {
        lake.put("f.json", &whole[..length]);
        lake.error("COPY t FROM '@/f.json'", BAD_FILE).mentions("never closed");
    }
}

#[test]
fn local_dates_and_numbers_are_read_as_an_option_says_and_never_guessed() {
    let lake = Lake::new("CREATE TABLE t (day date, at timestamp, price numeric, pieces int)");
    lake.put("f.csv", "day;at;price;pieces\n01.02.2024;3/4/69 10:30;-1.234,50;1.000\n");
    lake.error("COPY t FROM '@/f.csv'", BAD_FILE).mentions("column \"day\"").mentions("\"date_order\"");
    lake.error("COPY t FROM '@/f.csv' (date_order dmy)", BAD_FILE).mentions("\"decimal_mark\"");
    let row = ["2024-02-01|2069-04-03 10:30:00|-1234.50|1000"];
    assert_eq!(lake.query("COPY t FROM '@/f.csv' (date_order dmy, decimal_mark ','); TABLE t"), row);
    let foreign =
        "CREATE FOREIGN TABLE f () SERVER coldfront OPTIONS (path '@/f.csv', date_order 'DMY', decimal_mark ',')";
    assert_eq!(lake.query(&format!("{foreign}; SET coldfront.pushdown = always; TABLE f")), row);
    assert_eq!(lake.value("SELECT sum(pieces) FROM f"), "1000");
    lake.put("f.csv", "1.5\n");
    lake.error("COPY t (price) FROM '@/f.csv' (decimal_mark ',')", BAD_FILE).mentions("decimal point");
    lake.put("f.json", "{\"day\": \"1/2/2024\"}");
    lake.error("COPY t FROM '@/f.json'", BAD_FILE).mentions("\"date_order\"");
    assert_eq!(
        lake.query("CREATE TABLE j () WITH (load_from = '@/f.json', date_order = 'MDY'); TABLE j"),
        ["2024-01-02"]
    );
}

#[test]
fn an_exported_row_of_nulls_is_not_taken_for_a_blank_line() {
    let lake = Lake::new("");
    for (columns, other) in [
        ("a text, b int, c date", "' x ', 1, NULL"),
        ("a text, b int", "'', NULL"),
        ("a text, \" b\" text", "'', ' '"),
        ("a int", "1"),
        ("a text", "' '"),
    ] {
        lake.run(&format!(
            "DROP TABLE IF EXISTS t, back; CREATE TABLE t ({columns}); CREATE TABLE back (LIKE t);
             INSERT INTO t DEFAULT VALUES; INSERT INTO t VALUES ({other}); INSERT INTO t DEFAULT VALUES"
        ));
        for file in [
            ".parquet'",
            ".json'",
            ".csv'",
            ".csv' (header)",
            ".tsv' (header, null 'NA')",
            ".csv' (header, force_quote *)",
        ] {
            let to_read = file.replace(", force_quote *", "");
            let back =
                lake.query(&format!("COPY t TO '@/t{file}; TRUNCATE back; COPY back FROM '@/t{to_read}; TABLE back"));
            assert_eq!(back, lake.rows("TABLE t"), "{columns} as {file}");
        }
    }
    lake.put("f.csv", "a,b\n 1, x\n,\n");
    let loaded = lake.run(&lake.sql("CREATE TABLE pair (a int, b text); COPY pair FROM '@/f.csv'"));
    loaded.notices[0].mentions("f.csv\": 1").mentions("\"empty_rows\"");
    assert_eq!(
        lake.query("COPY pair FROM '@/f.csv' (empty_rows keep, trim); TABLE pair"),
        ["1| x", "1|x", "NULL|NULL"]
    );
    lake.put("f.csv", "a,b\r\n,\r\n");
    assert_eq!(lake.query("CREATE TABLE words () WITH (load_from = '@/f.csv', header = true); TABLE words"), [""; 0]);
}

#[test]
fn a_blank_line_is_a_row_only_in_a_file_of_one_column() {
    let lake =
        Lake::new("CREATE TABLE one (v text); INSERT INTO one VALUES (NULL), (''), ('a;b'), (' '), ('\\.'), (NULL)");
    assert_eq!(
        lake.query("COPY one TO '@/one.csv'; CREATE TABLE back (v text); COPY back FROM '@/one.csv'; TABLE back"),
        lake.rows("TABLE one")
    );
}

#[test]
fn files_under_one_wildcard_may_differ_in_their_columns() {
    let lake = Lake::new("CREATE TABLE pair (id int, kg numeric)");
    for (format, header) in [("csv", "(header)"), ("parquet", ""), ("json", "")] {
        lake.query(&format!(
            "COPY (SELECT 1 AS id, 5 AS kg) TO '@/a.{format}' {header};
             COPY (SELECT 2.5::numeric(3,1) AS \"KG\", 2 AS id) TO '@/b.{}' {header};
             COPY (SELECT 3 AS id, 'new' AS note) TO '@/c.{format}' {header}",
            format.to_uppercase()
        ));
        let expected = ["1|5|NULL", "2|2.5|NULL", "3|NULL|new"];
        assert_eq!(lake.query(&format!("CREATE TABLE t () WITH (load_from = '@/*.{format}'); TABLE t")), expected);
        let foreign = format!("CREATE FOREIGN TABLE f () SERVER coldfront OPTIONS (path '@/*.{format}'); TABLE f");
        assert_eq!(lake.query(&foreign), expected);
        lake.run("DROP TABLE t; DROP FOREIGN TABLE f");
        if format != "json" {
            lake.error(&format!("COPY pair FROM '@/*.{format}'"), BAD_FILE).mentions("/b.").mentions("\"match_by\"");
        }
        let by_name = format!("TRUNCATE pair; COPY pair FROM '@/*.{format}' (match_by name); TABLE pair");
        assert_eq!(lake.query(&by_name), ["1|5", "2|2.5", "3|NULL"]);
    }
}

#[test]
fn names_that_a_table_cannot_have_still_find_their_columns() {
    let lake = Lake::new("");
    let long = "k".repeat(70);
    lake.put("f.json", format!("{{\"xmin\": 1, \"a\": 2, \"A\": 3, \"{long}\": 4}}"));
    lake.put("f.csv", format!("XMIN,a,A,{long}\n1,2,3,4"));
    lake.python(&format!("pq.write_table(pa.table({{'xmin': [1], 'a': [2], 'A': [3], '{long}': [4]}}), 'f.pq')"));
    for name in ["f.json", "*.csv", "*.pq"] {
        assert_eq!(
            lake.query(&format!("CREATE TABLE t () WITH (load_from = '@/{name}'); TABLE t")),
            ["1|2|3|4"],
            "{name}"
        );
        assert!(lake.columns("t").starts_with("xmin_ bigint, a bigint"));
        lake.run("DROP TABLE t");
    }
    assert_eq!(lake.query("CREATE TABLE one (a int); COPY one FROM '@/f.json'; TABLE one"), ["2"]);
}

#[test]
fn what_lies_beside_the_data_is_passed_over_or_named() {
    let lake = Lake::new("CREATE TABLE t (n int); COPY (SELECT 1) TO '@/out/part-0.snappy.parquet'");
    for name in ["_SUCCESS", ".part-0.crc", "_temporary/0/part-1.parquet"] {
        lake.put(&format!("out/{name}"), "");
    }
    assert_eq!(lake.query("COPY t FROM '@/out/**'; TABLE t"), ["1"]);
    lake.error("COPY t FROM '@/out' (format parquet)", "58P01").mentions("wildcard");
    lake.error("COPY t FROM '@/out/*.parquet' (format csv)", "0A000").mentions("a Parquet file");
    lake.python("import zipfile; zipfile.ZipFile('book.xlsx', 'w').writestr('sheet', '1')");
    lake.error("COPY t FROM '@/book.xlsx' (format csv)", "0A000").mentions("spreadsheet");
}
