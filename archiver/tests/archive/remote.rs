//! Object stores and the cache, against SeaweedFS and Azurite on loopback.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use coldfront_archiver::*;

use crate::fixtures::*;
use crate::interrupts::interrupted;
use crate::object_stores::*;
use crate::proxy::{Behaviour, Proxy};
use crate::stores::check_objects;

fn s3_credentials((key_id, secret): (&str, &str), endpoint: String) -> Credentials {
    let (key_id, secret, region) = (key_id.into(), secret.into(), "us-east-1".into());
    Credentials::S3 { key_id, secret, session_token: None, region, endpoint: Some(endpoint), url_style: None }
}

fn with(credentials: Credentials) -> StoreOptions {
    StoreOptions { credentials: Some(credentials), ..StoreOptions::default() }
}

/// A lake on S3, reached through a proxy.
struct Remote {
    lake: Lake,
    proxy: Proxy,
}

impl Remote {
    fn new() -> Self {
        let proxy = Proxy::new(ObjectStore::s3().port);
        let store = Store::open(&ObjectStore::s3().new_location(), &with(s3_credentials(S3_KEY, proxy.endpoint())));
        Self { lake: Lake { store: store.unwrap(), ..Lake::new() }, proxy }
    }

    fn reopen(&mut self, change: impl FnOnce(&mut StoreOptions)) {
        let mut options = with(s3_credentials(S3_KEY, self.proxy.endpoint()));
        change(&mut options);
        self.lake.store = Store::open(self.lake.store.url(), &options).unwrap();
    }

    fn export(&self, rows: i64) -> WrittenFile {
        let options = ExportOptions { bloom_filters: vec![2], ..self.lake.options(&key_and_text()) };
        self.lake.export_one_file(&options, &rows_with_keys(0..rows))
    }

    /// Reads and checks all of a file from [`Self::export`], and returns the number of requests that it took.
    #[track_caller]
    fn requests_to_read(&self, written: &WrittenFile) -> usize {
        self.proxy.take_traffic();
        let expected = numbered(&rows_with_keys(0..written.file.rows as i64));
        assert_same(&self.lake.read(written, &key_and_text()), &expected, ());
        self.proxy.take_traffic().requests.len()
    }
}

#[test]
fn s3_holds_objects() {
    let s3 = ObjectStore::s3();
    let location = format!("{}/a läke", s3.new_location());
    check_objects(&Store::open(&location, &with(s3_credentials(S3_KEY, s3.endpoint()))).unwrap());
}

#[test]
fn azure_holds_objects_by_key_and_by_signature() {
    let azure = ObjectStore::azure();
    let (account, endpoint) = (AZURE_ACCOUNT.to_owned(), Some(azure.endpoint()));
    let by_key = Credentials::AzureKey { account: account.clone(), key: AZURE_KEY.into(), endpoint: endpoint.clone() };
    let by_signature = Credentials::AzureSas { account, token: azure.token.as_str().into(), endpoint };
    for credentials in [by_key, by_signature] {
        check_objects(&Store::open(&azure.new_location(), &with(credentials)).unwrap());
    }
}

#[test]
fn google_cloud_storage_is_asked_for_the_object() {
    let proxy = Proxy::new(ObjectStore::s3().port);
    proxy.behave(Behaviour::Answer(404, String::new()));
    let open = |key: &str| {
        let credentials = Credentials::Gcs { service_account_key: key.into(), endpoint: Some(proxy.endpoint()) };
        Store::open("gs://bucket/table", &with(credentials)).unwrap()
    };
    let unsigned = r#"{"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": true}"#;
    assert!(matches!(open(unsigned).get("owner"), Err(Error::Missing { url }) if url == "gs://bucket/table/owner"));
    assert_eq!(proxy.take_traffic().requests, ["GET /bucket/table%2Fowner HTTP/1.1"]);

    let message = open(r#""hunter2""#).get("owner").unwrap_err().to_string();
    assert!(message.contains("service account key is not valid") && !message.contains("hunter2"), "{message}");
}

#[test]
fn a_long_listing_is_complete() {
    let s3 = ObjectStore::s3();
    let store = Store::open(&s3.new_location(), &with(s3_credentials(S3_KEY, s3.endpoint()))).unwrap();
    let paths: Vec<String> = (0..1003).map(|number| format!("data/{number:04}")).collect();
    paths.iter().for_each(|path| store.put(path, "").unwrap());
    assert_same(&store.list("data").unwrap().into_iter().map(|object| object.path).collect::<Vec<_>>(), &paths, ());
}

#[test]
fn a_refusal_says_why_and_holds_no_secret() {
    let (s3, azure) = (ObjectStore::s3(), ObjectStore::azure());
    let echo = Proxy::new(s3.port);
    let echoed = "<Error><Code>Odd</Code><Message>no hunter2</Message><Request>token hunter%32</Request></Error>";
    echo.behave(Behaviour::Answer(403, echoed.into()));
    let signature = |endpoint| Credentials::AzureSas {
        account: AZURE_ACCOUNT.into(),
        token: "sv=2019-12-12&sp=w&ss=b&srt=o&se=2099-01-01&sig=hunter2%2B".into(),
        endpoint: Some(endpoint),
    };
    let hanging_up = Proxy::new(s3.port);
    hanging_up.behave(Behaviour::HangUp(u32::MAX));
    let cases = [
        (s3.new_location(), s3_credentials((S3_KEY.0, "hunter2"), s3.endpoint()), "SignatureDoesNotMatch"),
        (s3.new_location(), s3_credentials(("hunter2", "hunter2"), s3.endpoint()), "InvalidAccessKeyId"),
        (s3.new_location(), s3_credentials(S3_READ_ONLY_KEY, s3.endpoint()), "AccessDenied"),
        ("s3://absent/table".into(), s3_credentials(S3_KEY, s3.endpoint()), "s3://absent/table"),
        (s3.new_location(), s3_credentials(("id", "hunter2"), echo.endpoint()), "Odd: no [secret]"),
        (s3.new_location(), s3_credentials(("id\n", "hunter2"), s3.endpoint()), "printable"),
        (s3.new_location(), s3_credentials(S3_KEY, "http://me:hunter2@127.0.0.1".into()), "endpoint"),
        (s3.new_location(), s3_credentials(S3_KEY, "127.0.0.1".into()), "endpoint"),
        (azure.new_location(), s3_credentials(S3_KEY, s3.endpoint()), "another kind"),
        (azure.new_location(), signature(azure.endpoint()), "Authorization"),
        (azure.new_location(), signature(hanging_up.endpoint()), "az://"),
    ];
    for (location, credentials, expected) in cases {
        let options = StoreOptions {
            timeout: Duration::from_secs(if expected == "az://" { 1 } else { 30 }),
            ..with(credentials)
        };
        let store = Store::open(&location, &options);
        let error = store.clone().and_then(|store| store.check_writable()).unwrap_err();
        assert!(error.to_string().contains(expected) && error.to_string().contains(&location), "{error}");
        assert!(!format!("{error} {error:?} {:?}", store.ok()).contains("hunter"), "{error:?}");
    }
}

#[test]
fn a_dropped_connection_is_retried_and_silence_times_out() {
    let mut remote = Remote::new();
    remote.lake.store.put("object", "bytes").unwrap();
    remote.proxy.behave(Behaviour::HangUp(2));
    assert_eq!(remote.lake.store.get("object").unwrap(), "bytes");

    remote.proxy.behave(Behaviour::Silent);
    assert!(matches!(interrupted(|| remote.lake.store.get("object")), Err(Error::Interrupted)));
    remote.reopen(|options| options.timeout = Duration::from_millis(200));
    let message = remote.lake.store.get("object").unwrap_err().to_string();
    assert!(message.starts_with(&format!("could not access \"{}\"", remote.lake.store.url_of("object"))), "{message}");
}

#[test]
fn a_table_is_exported_and_published() {
    let remote = Remote::new();
    let written = remote.export(1000);
    let file = PublishedFile { file: written.file, deleted: [FIRST_ROW_ID].into_iter().collect(), reader: None };
    let uuid = uuid::Uuid::new_v4();
    let state = TableState {
        uuid,
        fields: key_and_text(),
        last_field_id: 2,
        sort_by: vec![],
        rows_identity: String::new(),
        files: vec![file],
    };
    let publication = publish(&remote.lake.store, None, &state, Duration::ZERO).unwrap();
    let contents = inspect_publication(&remote.lake.store, &publication.metadata_path).unwrap();
    assert_eq!((contents.rows, Vec::from_iter(contents.referenced)), (999, remote.lake.paths()));

    remote.proxy.take_traffic();
    assert!(!publish(&remote.lake.store, Some(&publication.metadata_path), &state, Duration::ZERO).unwrap().changed);
    assert_eq!(remote.proxy.take_traffic().requests.len(), 1);
}

#[test]
fn an_abandoned_upload_is_aborted() {
    let (remote, fields) = (Remote::new(), [Field::new(1, "noise", Kind::Binary)]);
    let mut rng = fastrand::Rng::with_seed(1);
    let mut noise = vec![0; 4 << 20];
    let rows: Vec<_> =
        (0..8).map(|_| (rng.fill(&mut noise), vec![crate::model::Value::text(noise.clone())]).1).collect();
    let export =
        remote.lake.start_export(&ExportOptions { memory_limit: 0, ..remote.lake.options(&fields) }, &rows).unwrap();
    let sees = |method: &str| {
        let is_of_upload = |line: &String| line.starts_with(method) && line.contains("uploadId=");
        eventually(|| remote.proxy.take_traffic().requests.iter().any(is_of_upload))
    };
    assert!(sees("PUT"));
    drop(export);
    assert!(sees("DELETE"));
    assert_eq!(remote.lake.paths(), [""; 0]);
}

#[test]
fn a_truncated_object_is_damaged() {
    let remote = Remote::new();
    let written = remote.export(20_000);
    let bytes = remote.lake.store.get(&written.file.path).unwrap();
    for length in [10, bytes.len() - 1] {
        remote.lake.store.put(&written.file.path, bytes.slice(..length)).unwrap();
        let error = remote.lake.open(&written).row_groups(&ReadCounters::default()).unwrap_err();
        assert!(matches!(error, Error::Damaged { .. }), "{error}");
    }
}

#[test]
fn a_lookup_takes_few_requests_and_none_when_repeated() {
    let mut remote = Remote::new();
    let cache = Cache::new(remote.lake.directory.path().join("cache"), 1 << 30);
    remote.reopen(|options| options.cache = Some(cache));
    let written = remote.export(100_000);
    let look_up = || {
        let (file, counters) = (remote.lake.open(&written), Arc::<ReadCounters>::default());
        let filter = Filter::Compare(1, Comparison::Eq, Scalar::Int(54_321));
        remote.proxy.take_traffic();
        let batches = file.read(&[1, 2], &file.select(&filter, &counters).unwrap(), Some(&filter), &counters).unwrap();
        assert_eq!(batches.map(|batch| batch.unwrap().rows()).sum::<usize>(), 1);
        (remote.proxy.take_traffic(), counters.bytes_read.load(Relaxed), counters.bytes_cached.load(Relaxed))
    };
    let (traffic, read, _) = look_up();
    assert!(traffic.requests.len() <= 5 && traffic.bytes_received < written.file.bytes / 4, "{traffic:?}");
    let (traffic, read_again, cached) = look_up();
    assert_eq!((traffic.requests.len(), read_again, cached), (0, read, read));
}

fn cache_files(directory: &Path) -> Vec<std::path::PathBuf> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_cache_may_be_damaged_deleted_or_unusable() {
    let mut remote = Remote::new();
    let directory = remote.lake.directory.path().join("cache");
    remote.reopen(|options| options.cache = Some(Cache::new(&directory, 64 << 20)));
    let written = remote.export(30_000);
    let fetches_then_hits =
        |remote: &Remote| remote.requests_to_read(&written) > 0 && remote.requests_to_read(&written) == 0;
    assert!(fetches_then_hits(&remote));

    for path in cache_files(&directory) {
        let mut bytes = fs::read(&path).unwrap();
        bytes.iter_mut().skip(4096).step_by(1000).for_each(|byte| *byte ^= 1);
        fs::write(path, bytes).unwrap();
    }
    assert!(fetches_then_hits(&remote));
    cache_files(&directory).iter().for_each(|path| fs::write(path, "junk").unwrap());
    assert!(fetches_then_hits(&remote));
    fs::remove_dir_all(&directory).unwrap();
    assert!(fetches_then_hits(&remote));

    remote.lake.store.delete(&written.file.path).unwrap();
    assert!(matches!(remote.lake.open(&written).verify(&written.checksum), Err(Error::Missing { .. })));

    fs::remove_dir_all(&directory).unwrap();
    fs::write(&directory, "a file is in the way").unwrap();
    assert!(remote.requests_to_read(&remote.export(100)) > 0);
}

#[test]
fn the_cache_keeps_to_its_size_and_age() {
    let mut remote = Remote::new();
    let directory = remote.lake.directory.path().join("cache");
    let size = || cache_files(&directory).iter().map(|path| fs::metadata(path).unwrap().len()).sum::<u64>();
    let written = remote.export(60_000);
    for limit in [16 << 20, 300_000, 0] {
        let cache = Cache::new(&directory, limit);
        cache.trim(Duration::MAX);
        remote.reopen(|options| options.cache = Some(cache.clone()));
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| remote.requests_to_read(&written)))));
        assert!(size() <= limit && size() >= (limit / 2).min(written.file.bytes / 2), "{} of {limit}", size());
    }

    let cache = Cache::new(&directory, 16 << 20);
    remote.reopen(|options| options.cache = Some(cache.clone()));
    remote.requests_to_read(&written);
    fs::write(directory.join("not ours"), "x").unwrap();
    cache.trim(Duration::from_secs(3600));
    assert_eq!(remote.requests_to_read(&written), 0);
    cache.trim(Duration::ZERO);
    assert_eq!(cache_files(&directory), [directory.join("not ours")]);
}
