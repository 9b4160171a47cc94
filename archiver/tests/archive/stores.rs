use std::fs;

use coldfront_archiver::*;

use crate::fixtures::*;

/// What every kind of store must do. It starts and ends empty.
pub fn check_objects(store: &Store) {
    let paths = |directory| store.list(directory).unwrap().into_iter().map(|object| object.path).collect::<Vec<_>>();
    store.check_writable().unwrap();
    assert_eq!(paths(""), [""; 0]);

    store.put("a/b ü+%41.txt", "first").unwrap();
    store.put("a/b ü+%41.txt", "second").unwrap();
    assert!(store.put_if_absent("owner", "one").unwrap() && !store.put_if_absent("owner", "two").unwrap());
    assert_eq!((store.get("a/b ü+%41.txt").unwrap(), store.get("owner").unwrap()), ("second".into(), "one".into()));
    assert_eq!(paths(""), ["a/b ü+%41.txt", "owner"]);
    assert_eq!(paths("a"), ["a/b ü+%41.txt"]);
    assert_eq!((store.list("a").unwrap()[0].size, store.size("owner").unwrap()), (6, 3));

    // Large enough for several parts.
    let (source, mut large) = (Lake::new(), vec![0; (17 << 20) + 1]);
    fastrand::Rng::with_seed(1).fill(&mut large);
    source.store.put("large", large.clone()).unwrap();
    source.store.copy_to("large", store).unwrap();
    assert!(store.get("large").unwrap() == large);

    for path in ["a/b ü+%41.txt", "owner", "large", "large"] {
        store.delete(path).unwrap();
    }
    assert!(matches!(store.get("owner"), Err(Error::Missing { url }) if url == store.url_of("owner")));
    assert_eq!(paths(""), [""; 0]);
}

#[test]
fn a_directory_holds_objects() {
    check_objects(&Lake::new().store);
}

#[test]
fn what_a_crash_leaves_can_be_listed_and_deleted() {
    let lake = Lake::new();
    lake.store.put("data/whole", "x").unwrap();
    fs::write(lake.on_disk("data/half.parquet#1"), "x").unwrap();
    assert_eq!(lake.paths(), ["data/half.parquet#1", "data/whole"]);
    lake.store.delete("data/half.parquet#1").unwrap();
    assert_eq!(lake.paths(), ["data/whole"]);
}

#[test]
fn locations_are_normalised_or_refused() {
    let open = |url| Store::open(url, &StoreOptions::default());
    let store = open("file:///tmp//a b/").unwrap();
    assert_eq!((store.url(), store.url_of("data/x").as_str()), ("file:///tmp/a b", "file:///tmp/a b/data/x"));
    assert_eq!((store.path_of("file:///tmp/a b/c"), store.path_of("file:///tmp/a bc")), (Some("c"), None));
    assert!(matches!(store.get("../x"), Err(Error::InvalidLocation { .. })));

    let local =
        ["", "/tmp/lake", "file://", "file:///", "file://lake", "file://host/lake", "file:///a/../b", "file:///a#b"];
    let remote = [
        "ftp://host/lake",
        "s3://",
        "s3://a b/c",
        "s3://key:hunter2@bucket/x",
        "az://c/x?sig=hunter2",
        "s3://no-secret/x",
    ];
    for url in local.into_iter().chain(remote) {
        let error = open(url).unwrap_err();
        assert!(
            matches!(error, Error::InvalidLocation { .. }) && !error.to_string().contains("hunter2"),
            "{url}: {error}"
        );
    }
}

#[test]
fn a_directory_that_cannot_be_made_fails_with_its_name() {
    let (lake, fields) = (Lake::new(), key_and_text());
    fs::write(lake.on_disk(""), "a file is in the way").unwrap();
    let export = lake.start_export(&lake.options(&fields), &rows_with_keys(0..10)).and_then(Export::finish);
    for error in [lake.store.check_writable().unwrap_err(), export.unwrap_err()] {
        assert!(matches!(&error, Error::Store { url, .. } if url.starts_with(lake.store.url())), "{error}");
    }
}
