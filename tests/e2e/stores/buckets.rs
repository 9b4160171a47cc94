//! Tables whose files are in S3 or Azure.

use crate::fixtures::{PARCEL_COLUMNS, hot_parcel, more_parcels, set_secret, use_s3};
use crate::harness::object_stores::*;
use crate::harness::proxy::{Behaviour, Proxy};
use crate::harness::{Client, Database, Twin, literal, succeed, wait_until};

/// `parcel` with 20,000 more rows, archived to S3 through a proxy.
fn parcel_behind_proxy(db: Database) -> (Database, Proxy) {
    let proxy = Proxy::new(ObjectStore::s3().port);
    db.run(crate::fixtures::PARCEL);
    db.run(&more_parcels(20_000));
    use_s3(&db, &proxy.endpoint());
    db.tier("parcel");
    (db, proxy)
}

const TOTAL: &str = "SELECT sum(kg), count(DISTINCT depot) FROM parcel";
const EXPECTED_TOTAL: &str = "201990070|10";

#[test]
fn the_demo_works_on_s3() {
    let twin = Twin::new("", &[]);
    for db in [&twin.plain, &twin.tiered] {
        let script = std::fs::File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/workload/events.sql")).unwrap();
        succeed(db.psql().args(["--set=rows=500", "--set=seed=1"]).stdin(script));
    }
    use_s3(&twin.tiered, &ObjectStore::s3().endpoint());
    twin.tiered.tier("events");
    assert_eq!(twin.tiered.checksum("events"), twin.plain.checksum("events"));
    twin.same("SELECT kind, count(*), sum(amount) FROM events GROUP BY 1");
    twin.tiered.run("CALL coldfront.unregister_tiered_table('events')");
    assert_eq!(twin.tiered.checksum("events"), twin.plain.checksum("events"));
}

#[test]
fn with_no_retention_the_bucket_holds_exactly_what_is_referenced() {
    let (db, _proxy) = parcel_behind_proxy(Database::new());
    db.run("SET coldfront.file_retention = 0; SET coldfront.snapshot_retention = 0");
    for change in
        ["UPDATE parcel SET kg = 0 WHERE id % 3 = 0", "TRUNCATE parcel_feb", "DELETE FROM parcel WHERE id = 101"]
    {
        db.run(change);
        db.flush("parcel");
    }
    let endpoint = ObjectStore::s3().endpoint();
    let scan = db.iceberg_with("parcel", PARCEL_COLUMNS, "true", &ObjectStore::iceberg_properties(&endpoint));
    let mut cold = db.rows("TABLE parcel_cold");
    cold.sort();
    assert!(scan.rows == cold && scan.delete_files.len() == 1);
    assert_eq!(scan.files, db.rows("SELECT path FROM coldfront.files ORDER BY path COLLATE \"C\""));

    let location = db.value("SELECT location FROM coldfront.tables");
    let mut referenced =
        [scan.files, scan.delete_files, scan.metadata_files, vec![format!("{location}/owner")]].concat();
    referenced.sort();
    assert_eq!(ObjectStore::s3().list(&location), referenced);
    assert!(!scan.metadata.to_string().contains(S3_KEY.1));
}

#[test]
fn a_table_lives_on_azure() {
    let azure = ObjectStore::azure();
    for secret in [format!("key => '{AZURE_KEY}'"), format!("sas_token => {}", literal(&azure.token))] {
        let twin = Twin::new(crate::fixtures::PARCEL, &[]);
        let db = &twin.tiered;
        db.run(&format!(
            "SELECT coldfront.set_storage_secret_azure('{AZURE_ACCOUNT}', {secret}, endpoint => '{}');
             SET coldfront.warehouse = '{}'; SET coldfront.file_retention = 0; SET coldfront.snapshot_retention = 0",
            azure.endpoint(),
            azure.new_location()
        ));
        db.tier("parcel");
        twin.same("UPDATE parcel SET kg = 5 WHERE id = 1");
        db.flush("parcel");
        twin.same("TABLE parcel");
        assert!(db.rows("SELECT * FROM coldfront.verify('parcel')").is_empty());
        assert_eq!(db.number("SELECT count(*) FROM coldfront.retired_object"), 0);
    }
}

#[test]
fn registration_says_what_is_wrong_with_the_location() {
    let (db, s3) = (hot_parcel(""), ObjectStore::s3());
    let register = |url: &str| format!("SELECT coldfront.register_tiered_table('parcel', location => '{url}')");
    let location = s3.new_location();
    assert!(
        db.fails(&register(&location), "55000").mentions("no storage secret").hint.contains("set_storage_secret()")
    );
    assert!(db.fails(&register("az://box"), "55000").hint.contains("set_storage_secret_azure()"));
    for (key, cause) in [((S3_KEY.0, "hunter2"), "SignatureDoesNotMatch"), (S3_READ_ONLY_KEY, "AccessDenied")] {
        set_secret(&db, key, &s3.endpoint(), "s3://");
        db.fails(&register(&location), "58030").mentions(&location).mentions(cause);
    }
    let log = db.server().log();
    assert!(log.contains("AccessDenied") && !log.contains("hunter2") && !log.contains(S3_READ_ONLY_KEY.1));
    assert!(db.rows("TABLE coldfront.tables").is_empty());
}

#[test]
fn a_bucket_may_be_chosen_by_members_of_lake_write() {
    let db = hot_parcel("CREATE ROLE keeper LOGIN; ALTER TABLE parcel OWNER TO keeper");
    set_secret(&db, S3_KEY, &ObjectStore::s3().endpoint(), "s3://");
    let register =
        format!("SELECT coldfront.register_tiered_table('parcel', location => '{}')", ObjectStore::s3().new_location());
    let keeper = db.connect_as("keeper");
    keeper.fails(&register, "42501");
    db.run("GRANT lake_write TO keeper");
    keeper.run(&register);
}

#[test]
fn the_longest_scope_wins_and_open_sessions_follow_a_rotation() {
    let (db, first) = parcel_behind_proxy(Database::private(&["coldfront.cache_size = 0"]));
    let (second, reader) = (Proxy::new(ObjectStore::s3().port), db.connect());
    let location = db.value("SELECT location FROM coldfront.tables");
    let used = || {
        drop((first.take_traffic(), second.take_traffic()));
        assert_eq!(reader.value(TOTAL), EXPECTED_TOTAL);
        [&first, &second].map(|proxy| !proxy.take_traffic().requests.is_empty())
    };
    set_secret(&db, S3_OTHER_KEY, &second.endpoint(), &location[..location.len() - 1]);
    assert_eq!(used(), [true, false], "a scope ends at a slash");
    set_secret(&db, S3_OTHER_KEY, &second.endpoint(), &location);
    assert_eq!(used(), [false, true]);

    set_secret(&db, (S3_OTHER_KEY.0, "revoked"), &second.endpoint(), &location);
    reader.fails(TOTAL, "58030").mentions(".parquet");
    assert_eq!(reader.number("SELECT kg FROM parcel WHERE sent > '2021-03-01'"), 40);
    db.run(&format!("SELECT coldfront.drop_storage_secret('{location}')"));
    assert_eq!(used(), [true, false]);
    let plan = reader.rows(&format!("EXPLAIN (ANALYZE, VERBOSE) {TOTAL}")).concat();
    assert!(!plan.contains(S3_KEY.0) && !plan.contains(S3_KEY.1));
}

#[test]
fn the_environment_is_used_only_by_choice() {
    let (mut db, s3) = (Database::private(&[]), ObjectStore::s3());
    let endpoint = s3.endpoint();
    db.server().stop();
    db.server().start_with_environment(&[
        ("AWS_ACCESS_KEY_ID", S3_KEY.0),
        ("AWS_SECRET_ACCESS_KEY", S3_KEY.1),
        ("AWS_ENDPOINT", &endpoint),
        ("AWS_ALLOW_HTTP", "true"),
    ]);
    db.reconnect();
    db.run(&format!("{} SET coldfront.warehouse = '{}'", crate::fixtures::PARCEL, s3.new_location()));
    db.fails("SELECT coldfront.register_tiered_table('parcel')", "55000");
    db.run("SET coldfront.ambient_credentials = on");
    db.tier("parcel");
    assert_eq!(db.number("SELECT sum(kg) FROM parcel"), 70);
    db.run("RESET coldfront.ambient_credentials");
    db.fails("SELECT sum(kg) FROM parcel", "55000");
}

#[test]
fn sessions_share_a_cache_that_backups_skip_and_anyone_may_delete() {
    let (db, proxy) = parcel_behind_proxy(Database::private(&[]));
    let requests = || {
        proxy.take_traffic();
        assert_eq!(db.connect().value(TOTAL), EXPECTED_TOTAL);
        proxy.take_traffic().requests.len()
    };
    assert!(requests() > 0 && requests() == 0);
    let in_data_directory = "base/pgsql_tmp_coldfront_cache";
    assert!(!db.server().copy(&[]).data_directory().join(in_data_directory).exists());

    let cache = db.server().data_directory().join(in_data_directory);
    std::fs::remove_dir_all(&cache).unwrap();
    assert!(requests() > 0 && requests() == 0);
    db.run("ALTER SYSTEM SET coldfront.cache_size = 0; SELECT pg_reload_conf()");
    wait_until("the cache is emptied", || cache.read_dir().unwrap().count() == 0);
    assert!(requests() > 0 && requests() > 0);
}

#[test]
fn a_cache_that_runs_out_of_room_midway_is_never_trusted() {
    let (db, proxy) = parcel_behind_proxy(Database::private(&["coldfront.cache_size = '1MB'"]));
    let (whole, cache) =
        ("SELECT md5(string_agg(parcel::text, '' ORDER BY id)) FROM parcel", "base/pgsql_tmp_coldfront_cache");
    let (cache, expected) = (db.server().data_directory().join(cache), db.value(whole));
    let requests = |session: &Client| {
        proxy.take_traffic();
        assert_eq!(session.value(whole), expected);
        proxy.take_traffic().requests.len()
    };
    // Writes past this size fail as on a full disk: within a header, within a small block, and between blocks.
    for room in [20, 4200, 200_000] {
        std::fs::remove_dir_all(&cache).unwrap();
        let cramped = db.connect();
        let limit = format!("COPY (SELECT WHERE false) TO PROGRAM 'prlimit --pid {} --fsize={room}'", cramped.pid());
        db.run(&format!("CHECKPOINT; {limit}"));
        assert!(requests(&cramped) > 0 && requests(&cramped) > 0);
        assert!(requests(&db.connect()) > 0 && requests(&db.connect()) == 0);
    }
}

#[test]
fn row_groups_that_are_fetched_ahead_are_read_once_and_in_order() {
    let (db, proxy) = (Database::private(&["coldfront.cache_size = 0"]), Proxy::new(ObjectStore::s3().port));
    let twin = Twin::beside(db);
    twin.run(&format!("{} {}", crate::fixtures::PARCEL, more_parcels(60_000)));
    use_s3(&twin.tiered, &proxy.endpoint());
    // So little memory makes many row groups.
    twin.tiered.run("SET coldfront.memory_limit = '16MB'");
    twin.tiered.tier("parcel");
    twin.run("RESET coldfront.memory_limit; DELETE FROM parcel WHERE id % 1000 = 0");
    for mode in ["always", "never"] {
        twin.tiered.run(&format!("SET coldfront.pushdown = {mode}"));
        twin.same("SELECT depot, count(*), sum(kg) FROM parcel WHERE kg > 5000 GROUP BY 1");
    }
    twin.same_in_order(
        "BEGIN; DECLARE rows SCROLL CURSOR FOR SELECT id FROM parcel_jan WHERE id >= 100;
         MOVE 30000 IN rows; FETCH BACKWARD 15000 FROM rows; FETCH ALL FROM rows; COMMIT",
    );
    assert!(twin.tiered.analyze("SELECT kg FROM parcel_jan")("Row Groups Read") > 6);
}

#[test]
fn a_silent_store_times_out_and_can_be_cancelled() {
    let (db, proxy) = parcel_behind_proxy(Database::private(&[]));
    proxy.behave(Behaviour::Silent);
    db.run("SET coldfront.store_timeout = '200ms'");
    db.fails(TOTAL, "58030").mentions(".parquet");
    db.fails("CALL coldfront.archive('parcel')", "58030");
    assert_eq!(db.value("SELECT status FROM coldfront.tables"), "failing");
    db.run("SET coldfront.store_timeout = '1h'");
    db.times_out(TOTAL);
    proxy.behave(Behaviour::Forward);
    assert_eq!(db.value(TOTAL), EXPECTED_TOTAL);
}

#[test]
fn files_can_be_copied_from_a_directory_to_a_bucket() {
    let db = hot_parcel("");
    db.tier("parcel");
    set_secret(&db, S3_KEY, &ObjectStore::s3().endpoint(), "s3://");
    db.run(&format!("SELECT coldfront.claim_storage('parcel', copy_to => '{}')", ObjectStore::s3().new_location()));
    db.stored_files().iter().for_each(|path| std::fs::remove_file(path).unwrap());
    assert_eq!(db.number("SELECT sum(kg) FROM parcel"), 70);
    assert!(db.rows("SELECT * FROM coldfront.verify('parcel')").is_empty());
}
