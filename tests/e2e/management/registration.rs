//! Registering, altering and unregistering a tiered table, and what registration refuses.

use crate::fixtures::{PARCEL, cold_parcel, hot_parcel, parcel_twin};
use crate::harness::{Database, Report, succeed};

#[track_caller]
fn refused(db: &Database, arguments: &str) -> Report {
    let report = db.refuses(&format!("SELECT coldfront.register_tiered_table({arguments})"));
    assert_eq!(db.number("SELECT count(*) FROM coldfront.tables"), 0);
    report
}

#[test]
fn the_policy_is_recorded_with_its_defaults() {
    let db = hot_parcel("SELECT coldfront.register_tiered_table('parcel', hot_period => '90 days')");
    let policy = "SELECT table_name, hot_period, retention_period, schedule, out_of_range_values FROM coldfront.tables";
    assert_eq!(db.rows(policy), ["parcel|90 days|NULL|*/5 * * * *|error"]);
}

#[test]
fn an_unpartitioned_table_is_pointed_to_the_recipe() {
    let db = Database::new();
    db.run("CREATE TABLE orders (placed timestamptz)");
    let report = refused(&db, "'orders', hot_period => '1 day'");
    report.mentions("orders").mentions("partitioned");
    assert!(report.hint.contains("docs/partitioning.md"), "{report}");
}

#[test]
fn the_recipe_for_an_unpartitioned_table_works() {
    let blocks = crate::manual::code_blocks("docs/partitioning.md", "sql");
    let db = Database::new();
    db.run(&blocks[0]);
    db.run("INSERT INTO orders (placed, total) SELECT date '2020-01-01' + n, n FROM generate_series(1, 500) n");
    let (rows, storage) = (db.checksum("orders"), db.value("SELECT pg_relation_filenode('orders')"));

    let recipe = db.server().make_directory("scripts").join("recipe.sql");
    std::fs::write(&recipe, blocks[1..].concat()).unwrap();
    succeed(db.psql().args(["--set=cutoff=2022-01-01", "-f"]).arg(recipe));
    assert_eq!(db.value("SELECT pg_relation_filenode('orders_old')"), storage, "the rows were copied");

    db.flush("orders");
    assert!(db.cold_leaves("orders").contains(&"orders_old".into()));
    assert_eq!(db.checksum("orders"), rows);
    assert_eq!(db.value("INSERT INTO orders (placed) VALUES ('2022-01-02') RETURNING id"), "501");
}

#[test]
fn a_table_that_is_not_ranged_on_time_is_refused() {
    let db = Database::new();
    for (name, key, reason) in [
        ("by_list", "LIST (day)", "range"),
        ("by_hash", "HASH (day)", "range"),
        ("by_number", "RANGE (n)", "timestamp"),
        ("by_expression", "RANGE ((day + 1))", "expression"),
    ] {
        db.run(&format!("CREATE TABLE {name} (n int, day date) PARTITION BY {key}"));
        let report = refused(&db, &format!("'{name}', hot_period => '1 day'"));
        assert!(report.mentions(name).to_string().to_lowercase().contains(reason), "{report}");
    }
}

#[test]
fn what_is_not_a_lasting_table_is_refused() {
    let db = hot_parcel(
        "CREATE VIEW a_view AS TABLE parcel;
         CREATE TEMP TABLE temporary_log (day date) PARTITION BY RANGE (day)",
    );
    for name in ["a_view", "temporary_log", "parcel_jan"] {
        refused(&db, &format!("'{name}', hot_period => '1 day'")).mentions(name);
    }
}

#[test]
fn a_policy_that_cannot_work_is_refused() {
    let db = hot_parcel("");
    for (arguments, culprit) in [
        ("hot_period => '-1 day'", "hot_period"),
        ("hot_period => NULL", "hot_period"),
        ("hot_period => '1 day', schedule => 'often'", "often"),
        ("hot_period => '1 day', schedule => '0 0 * * * *'", "0 0 * * * *"),
        ("hot_period => '1 day', sort_by => '{weight}'", "weight"),
        ("hot_period => '1 day', out_of_range_values => 'ignore'", "ignore"),
        ("hot_period => '1 day', location => 'ftp://localhost/archive'", "ftp"),
    ] {
        refused(&db, &format!("'parcel', {arguments}")).mentions(culprit);
    }
}

#[test]
fn a_name_that_the_views_need_is_not_taken_over() {
    let db = hot_parcel("CREATE TABLE parcel_cold AS SELECT 'mine' AS owner");
    refused(&db, "'parcel', hot_period => '1 day'").mentions("parcel_cold");
    assert_eq!(db.rows("TABLE parcel_cold"), ["mine"]);
}

#[test]
fn a_table_is_registered_once() {
    let db = cold_parcel("");
    db.refuses("SELECT coldfront.register_tiered_table('parcel', hot_period => '2 days')").mentions("already");
    assert_eq!(db.rows("SELECT hot_period FROM coldfront.tables"), ["1 day"]);
}

#[test]
fn calls_on_an_unregistered_table_say_so() {
    let db = hot_parcel("");
    for call in [
        "SELECT coldfront.alter_tiered_table('parcel', hot_period => '1 day')",
        "CALL coldfront.archive('parcel')",
        "CALL coldfront.archive_partition('parcel_jan')",
        "CALL coldfront.unregister_tiered_table('parcel')",
    ] {
        db.refuses(call).mentions("parcel");
    }
}

#[test]
fn only_the_owner_manages_a_table() {
    let db = hot_parcel("CREATE ROLE keeper LOGIN; CREATE ROLE clerk LOGIN; GRANT ALL ON SCHEMA public TO PUBLIC");
    for table in ["parcel", "parcel_jan", "parcel_feb", "parcel_now"] {
        db.run(&format!("ALTER TABLE {table} OWNER TO keeper; GRANT ALL ON {table} TO clerk"));
    }
    let (keeper, clerk) = (db.connect_as("keeper"), db.connect_as("clerk"));
    clerk.fails("SELECT coldfront.register_tiered_table('parcel', hot_period => '1 day')", "42501");
    keeper.tier("parcel");
    for call in [
        "SELECT coldfront.alter_tiered_table('parcel', enabled => false)",
        "CALL coldfront.archive('parcel')",
        "CALL coldfront.archive_partition('parcel_now')",
        "CALL coldfront.restore_partition('parcel_jan')",
        "CALL coldfront.unregister_tiered_table('parcel')",
    ] {
        clerk.fails(call, "42501");
    }
    assert_eq!(clerk.value("SELECT sum(kg) FROM parcel"), "70");
}

#[test]
fn altering_changes_only_what_is_named() {
    let db = hot_parcel("SELECT coldfront.register_tiered_table('parcel', '100 years', schedule => '0 3 1 1 *')");
    db.archive("parcel");
    assert!(db.cold_leaves("parcel").is_empty());

    db.run("SELECT coldfront.alter_tiered_table('parcel', hot_period => '30 days')");
    db.refuses("SELECT coldfront.alter_tiered_table('parcel', schedule => 'often')");
    assert_eq!(db.rows("SELECT hot_period, schedule FROM coldfront.tables"), ["30 days|0 3 1 1 *"]);
    db.flush("parcel");

    db.run("SELECT coldfront.alter_tiered_table('parcel', enabled => false)");
    assert_eq!(db.rows("SELECT status LIKE 'paused%', next_run FROM coldfront.tables"), ["t|NULL"]);
}

#[test]
fn unregistering_leaves_a_plain_table() {
    let twin = parcel_twin("");
    twin.tiered.run("CALL coldfront.unregister_tiered_table('parcel')");
    assert_eq!(twin.tiered.number("SELECT count(*) FROM coldfront.tables"), 0);
    twin.tiered.run("DROP EXTENSION coldfront");
    twin.same(
        "TABLE parcel;
         SELECT relname, amname FROM pg_class LEFT JOIN pg_am a ON a.oid = relam WHERE relname ~ '^parcel';
         SELECT conname FROM pg_constraint WHERE conrelid::regclass::text ~ '^parcel';
         SET enable_seqscan = off;
         SELECT kg FROM parcel WHERE id = 2",
    );
}

#[test]
fn awkward_names_are_only_names() {
    let db = Database::new();
    let table = r#""Odd; 'schema'"."../a ""table"" %s é""#;
    db.run(&format!(
        r#"CREATE SCHEMA "Odd; 'schema'";
           CREATE TABLE {table} ("when?" date, "select; --" text) PARTITION BY RANGE ("when?");
           CREATE TABLE "it's / old" PARTITION OF {table} FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
           INSERT INTO {table} VALUES ('2020-05-05', 'kept')"#
    ));
    db.tier(table);
    assert_eq!(db.rows(&format!("TABLE {table}")), ["2020-05-05|kept"]);
    assert_eq!(db.iceberg(table, "*").rows, ["2020-05-05|kept"]);
    db.run(&format!("CALL coldfront.unregister_tiered_table({})", crate::harness::literal(table)));
    assert_eq!(db.rows(&format!("TABLE {table}")), ["2020-05-05|kept"]);
}

#[test]
fn a_database_that_is_not_utf8_is_refused() {
    let db = Database::new().sibling("latin", "ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0");
    db.run(&format!("CREATE EXTENSION coldfront; {PARCEL}"));
    db.fails("SELECT coldfront.register_tiered_table('parcel')", "0A000").mentions("UTF8");
    db.fails("CREATE TABLE log (line text) USING iceberg", "0A000").mentions("UTF8");
}

#[test]
fn a_session_remembers_no_files_of_an_extension_that_was_dropped() {
    let db = hot_parcel("");
    for depot in ["first", "second"] {
        db.run(&format!("UPDATE parcel SET depot = '{depot}'"));
        db.tier("parcel");
        assert_eq!(db.rows("SELECT DISTINCT depot FROM parcel"), [depot]);
        db.run("CALL coldfront.unregister_tiered_table('parcel')");
        db.run("DROP EXTENSION coldfront; CREATE EXTENSION coldfront");
    }
}
