//! Files in object stores and on web servers.

use super::web_site::Site;
use super::{DENIED, Lake, ORDERS};
use crate::fixtures::use_s3;
use crate::harness::object_stores::ObjectStore;
use crate::harness::proxy::Proxy;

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
    let site = Site::start(lake.get("o.parquet"));
    let url = format!("{site}/my%20files/o.parquet?key=hunter2");
    assert_eq!(lake.rows(&format!("CREATE TABLE t () WITH (load_from = '{url}'); TABLE t")), lake.rows("TABLE orders"));
    let foreign = format!("CREATE FOREIGN TABLE f () SERVER coldfront OPTIONS (path '{url}'); SELECT count(*) FROM f");
    assert_eq!(lake.number(&foreign), 3);
    assert_eq!(lake.run(&format!("COPY back FROM '{site}/unmeasured.parquet'")).tag, "COPY 3");
    lake.fails(&format!("COPY back FROM '{site}/cut.parquet'"), "58030").mentions("cut.parquet");
    let missing = lake.fails(&format!("COPY back FROM '{site}/none.csv?key=hunter2'"), "58P01");
    assert!(!missing.mentions("none.csv").to_string().contains("hunter2"));
    lake.fails(&format!("COPY back TO '{site}/o.csv'"), "0A000");
}

#[test]
fn only_a_superuser_reaches_an_internal_host_that_is_not_listed() {
    let lake = Lake::new(&format!(
        "{ORDERS}; COPY orders TO '@/o.parquet'; CREATE ROLE clerk LOGIN IN ROLE lake_read; GRANT ALL ON back TO clerk"
    ));
    let [listed, hidden] = [(); 2].map(|()| Site::start(lake.get("o.parquet")));
    let load = |site: &str| format!("COPY back FROM '{site}/unmeasured.parquet'");
    let by_way_of = |site: &str| format!("COPY back FROM '{listed}/moved.parquet?{site}/unmeasured.parquet'");
    let by_name = |site: &Site| format!("http://localhost:{}", site.port);
    let allow = |hosts: &str| {
        lake.run(&format!("ALTER ROLE clerk SET coldfront.allowed_internal_hosts = '{hosts}'"));
        lake.connect_as("clerk")
    };

    let clerk = lake.connect_as("clerk");
    clerk.fails("SET coldfront.allowed_internal_hosts = 'localhost'", DENIED);
    clerk.fails(&load(&listed.to_string()), DENIED).mentions("coldfront.allowed_internal_hosts");
    let clerk = allow(&format!("127.0.0.1:{}", listed.port));
    clerk.run(&by_way_of(&listed.to_string()));
    for site in [hidden.to_string(), by_name(&hidden)] {
        for statement in [load(&site), by_way_of(&site), format!("SELECT lake_file.exists('{site}/f.csv')")] {
            clerk.fails(&statement, DENIED).mentions("is not a public host");
        }
    }
    let clerk = allow(&format!("localhost:{}", listed.port));
    clerk.run(&load(&by_name(&listed)));
    clerk.fails(&load(&by_name(&hidden)), DENIED);
    assert_eq!(hidden.connections(), 0);
    lake.run(&by_way_of(&hidden.to_string()));
    assert_eq!(lake.number("SELECT count(*) FROM back"), 9);
}

#[test]
fn metadata_from_the_web_cannot_lead_a_superuser_to_the_servers_disk() {
    let lake = Lake::new(crate::fixtures::PARCEL);
    lake.tier("parcel");
    let metadata = lake.value("SELECT metadata_location FROM coldfront.iceberg_tables");
    let site = Site::start(std::fs::read(&metadata["file://".len()..]).unwrap());
    let load = format!("CREATE TABLE t () WITH (load_from = '{site}/unmeasured.metadata.json')");
    lake.fails(&load, DENIED).mentions("another kind of store");
}
