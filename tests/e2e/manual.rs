//! The SQL in the README and the walk-through runs as it is written, and the manual's links and lists are whole.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::object_stores::{ObjectStore, S3_KEY};
use crate::harness::{Database, split_statements};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// A page's blocks of code in one language.
pub fn code_blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(in_repository(page)).unwrap();
    let until_its_end = |rest: &str| rest.split("```").next().unwrap().to_owned();
    let blocks: Vec<_> = text.split(&format!("```{language}\n")).skip(1).map(until_its_end).collect();
    assert!(!blocks.is_empty(), "{page} has no {language}");
    blocks
}

/// Puts one of our own in the place of what a reader would fill in.
#[track_caller]
fn fill_in(text: String, placeholder: &str, value: &str) -> String {
    assert!(text.contains(placeholder), "the page no longer has {placeholder}");
    text.replace(placeholder, value)
}

#[test]
fn the_readme_archives_a_table() {
    let warehouse = Database::new();
    let settings = code_blocks("README.md", "ini").concat();
    let settings = fill_in(settings, "file:///srv/archive", &warehouse.server().warehouse_url());
    let db = Database::private(&[&settings]).sibling("readme", "");
    let script = code_blocks("README.md", "sql").concat();
    let outcomes: Vec<_> = split_statements(&script).into_iter().map(|statement| db.run(statement)).collect();

    assert!(outcomes.iter().any(|outcome| outcome.tag == "UPDATE 1"));
    assert_eq!(db.cold_leaves("events"), ["events_2024"]);
    assert!(warehouse.stored_files().iter().any(|file| file.extension().is_some_and(|it| it == "parquet")));
}

#[test]
fn the_walk_through_leads_to_s3_and_back() {
    let (db, store) = (Database::private(&[]).sibling("shop", ""), ObjectStore::s3());
    let (location, (key_id, secret)) = (store.new_location(), S3_KEY);
    let script = code_blocks("docs/walkthrough.md", "sql").concat();
    let script = fill_in(script, "s3://my-bucket/lake", &location);
    let secret = format!("'{key_id}', '{secret}', endpoint => '{}'", store.endpoint());
    let script = fill_in(script, "'my-key-id', 'my-secret', region => 'eu-west-1'", &secret);

    let mut before_restoring = String::new();
    for statement in split_statements(&script) {
        if statement.contains("unregister_tiered_table") {
            assert!(db.cold_leaves("orders").len() >= 12);
            let (files, stored) = (db.rows("SELECT path FROM coldfront.files"), store.list(&location));
            assert!(files.len() >= 12 && files.iter().all(|file| stored.contains(file)));
            before_restoring = db.checksum("orders");
        }
        let outcome = db.run(statement);
        if statement.contains("pg_reload_conf") {
            db.wait_for(&format!("SELECT current_setting('coldfront.warehouse') = '{location}'"));
        } else if statement.contains("coldfront.verify") {
            assert!(outcome.values.is_empty(), "{outcome}");
        } else if statement.contains("EXPLAIN") {
            assert!(outcome.rows().concat().contains("ColdFront DuckDB"), "{outcome}");
        }
    }
    assert_eq!((db.checksum("orders"), db.cold_leaves("orders")), (before_restoring, vec![]));
}

fn pages() -> Vec<PathBuf> {
    let files = fs::read_dir(in_repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == "md")).collect()
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let is_kept = |character: &char| character.is_alphanumeric() || " -_".contains(*character);
    let anchor_of =
        |title: &str| title.trim().to_lowercase().chars().filter(is_kept).collect::<String>().replace(' ', "-");
    fs::read_to_string(page)
        .unwrap()
        .lines()
        .any(|line| line.starts_with('#') && anchor_of(line.trim_start_matches('#')) == anchor)
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_every_page() {
    let mut broken = Vec::new();
    for page in pages().into_iter().chain([in_repository("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        // The charts are the benchmark's to write.
        for link in links.filter(|link| !link.contains("://") && !link.ends_with(".svg")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || has_heading(&target, anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    let readme = fs::read_to_string(in_repository("README.md")).unwrap();
    let links = pages().into_iter().map(|page| format!("(docs/{})", page.file_name().unwrap().display()));
    broken.extend(links.filter(|link| !readme.contains(link)).map(|link| format!("README.md lacks {link}")));
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_reference_names_every_setting_function_and_view() {
    let names = Database::new().rows(
        "SELECT substr(name, 11) FROM pg_settings WHERE name LIKE 'coldfront.%'
         UNION ALL
         SELECT proname FROM pg_proc WHERE pronamespace = 'coldfront'::regnamespace AND obj_description(oid, 'pg_proc') !~ '^internal'
         UNION ALL
         SELECT relname FROM pg_class WHERE relnamespace = 'coldfront'::regnamespace AND obj_description(oid, 'pg_class') !~ '^(internal|catalog)'",
    );
    let reference = fs::read_to_string(in_repository("docs/reference.md")).unwrap();
    let words: Vec<_> = reference.split(|character: char| !character.is_alphanumeric() && character != '_').collect();
    let missing: Vec<_> = names.iter().filter(|name| !words.contains(&name.as_str())).collect();
    assert!(missing.is_empty(), "docs/reference.md lacks {missing:?}");
}
