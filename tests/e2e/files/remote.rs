//! Files in object stores and on web servers.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::{Lake, ORDERS};
use crate::harness::object_stores::ObjectStore;
use crate::harness::proxy::Proxy;
use crate::object_stores::use_s3;

#[test]
fn files_on_s3_are_written_listed_read_through_the_cache_and_deleted() {
    let (lake, store) = (Lake::new(ORDERS), ObjectStore::s3());
    let (proxy, base) = (Proxy::new(store.port), store.new_location());
    use_s3(&lake, &proxy.endpoint());
    let query = |script: &str| lake.rows(&script.replace('@', &base));
    for name in ["Été 1.parquet", "deep/o.csv.gz", "o.json"] {
        assert_eq!(
            query(&format!("TRUNCATE back; COPY orders TO '@/{name}'; COPY back FROM '@/{name}'; TABLE back")),
            lake.rows("TABLE orders")
        );
    }
    assert_eq!(
        query("SELECT replace(path, '@', ''), etag IS NULL FROM lake_file.list('@/*')"),
        ["/o.json|f", "/Été 1.parquet|f"]
    );

    let rows =
        |count: u32| format!("SELECT n, md5(n::text) || md5(n || 'x') AS hash FROM generate_series(1, {count}) n");
    lake.fails(&format!("COPY ({} WHERE 1 / (200000 - n) >= 0) TO '{base}/big.csv'", rows(200_000)), "22012");
    assert_eq!(query("SELECT lake_file.exists('@/big.csv')"), ["f"]);
    query(&format!("COPY ({}) TO '@/big/1.parquet'", rows(140_000)));
    query("CREATE FOREIGN TABLE f () SERVER coldfront OPTIONS (path '@/big/*.parquet')");
    let total = "SELECT sum(n), count(hash) FROM f";
    assert_eq!(lake.value(total), "9800070000|140000");
    proxy.take_traffic();
    assert_eq!(lake.value(total), "9800070000|140000");
    assert!(proxy.take_traffic().bytes_received < 10_000);
    let read = lake.analyze(total);
    assert_eq!(read("Bytes Read"), read("Bytes From Cache"));
    query(&format!("COPY ({}) TO '@/big/1.parquet'", rows(3)));
    assert_eq!(lake.value(total), "6|3");

    query(
        "SET coldfront.enable_delete_file_function = on; SELECT lake_file.delete('@/o.json'), lake_file.delete('@/none')",
    );
    assert_eq!(query("SELECT lake_file.exists('@/o.json'), lake_file.size('@/deep/o.csv.gz') > 0"), ["f|t"]);
}

#[test]
fn a_file_is_read_from_a_web_server_that_knows_no_ranges() {
    let lake = Lake::new(&format!("{ORDERS}; COPY orders TO '@/o.parquet'"));
    let (listener, contents) = (TcpListener::bind("127.0.0.1:0").unwrap(), lake.get("o.parquet"));
    let site = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let request: Vec<_> =
                BufReader::new(&connection).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let is_known =
                request.first().is_some_and(|line| line.starts_with("GET /my%20files/o.parquet?key=hunter2 "));
            let (status, body) = if is_known { ("200 OK", &contents[..]) } else { ("404 Not Found", &[][..]) };
            let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
            drop(connection.write_all(&[head.as_bytes(), body].concat()));
        }
    });
    let url = format!("{site}/my%20files/o.parquet?key=hunter2");
    assert_eq!(lake.rows(&format!("CREATE TABLE t () WITH (load_from = '{url}'); TABLE t")), lake.rows("TABLE orders"));
    let foreign = format!("CREATE FOREIGN TABLE f () SERVER coldfront OPTIONS (path '{url}'); SELECT count(*) FROM f");
    assert_eq!(lake.number(&foreign), 3);
    let missing = lake.fails(&format!("COPY back FROM '{site}/none.csv?key=hunter2'"), "58P01");
    assert!(!missing.mentions("none.csv").to_string().contains("hunter2"));
    lake.fails(&format!("COPY back TO '{site}/o.csv'"), "0A000");
}
