//! Stores that are reached by name and over TLS: S3 in both styles of address, and Google's dialect of it.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::fixtures::PARCEL;
use crate::harness::object_stores::{BUCKET, OPEN_BUCKET, ObjectStore, S3_DOMAIN, S3_KEY};
use crate::harness::{Database, environment, literal};

/// A private server whose every HTTPS request goes to `tests/python/tls_front.py`.
struct Front {
    db: Database,
    directory: PathBuf,
    proxy: String,
    process: Child,
}

impl Front {
    fn new() -> Self {
        let db = Database::private(&["coldfront.cache_size = 0", "coldfront.store_timeout = '2min'"]);
        let directory = db.server().make_directory("front");
        let mut command = Command::new(environment("COLDFRONT_PYTHON"));
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/python/tls_front.py"));
        command.arg(ObjectStore::s3().port.to_string()).arg(&directory);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next().expect("the front needs openssl 3");
        let mut front = Self { db, directory, proxy: format!("http://127.0.0.1:{}", port.unwrap()), process };
        front.db.run(PARCEL);
        front.restart(true);
        front
    }

    fn restart(&mut self, trusts_the_authority: bool) {
        let authority = self.directory.join("authority.pem");
        let mut variables = vec![("HTTPS_PROXY", self.proxy.as_str())];
        variables.extend(trusts_the_authority.then(|| ("SSL_CERT_FILE", authority.to_str().unwrap())));
        self.db.server().stop();
        self.db.server().start_with_environment(&variables);
        self.db.reconnect();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.directory.join(name)).unwrap()
    }

    /// Writes, in one piece and in parts, reads, lists and deletes.
    fn assert_a_table_lives_at(&self, warehouse: &str) {
        let db = &self.db;
        db.run(&format!(
            "SET coldfront.warehouse = '{warehouse}';
             SET coldfront.file_retention = 0; SET coldfront.snapshot_retention = 0"
        ));
        db.run(
            "INSERT INTO parcel
             SELECT n, '2021-02-03', (SELECT string_agg(encode(sha512((n * 100 + m)::text::bytea), 'base64'), '')
                                      FROM generate_series(1, 20) m), n
             FROM generate_series(10, 8000) n",
        );
        let expected = db.checksum("parcel");
        db.tier("parcel");
        db.run("UPDATE parcel SET kg = kg WHERE id = 1");
        db.flush("parcel");
        assert_eq!(db.checksum("parcel"), expected);
        assert!(db.rows("SELECT * FROM coldfront.verify('parcel')").is_empty());
        assert_eq!(db.number("SELECT count(*) FROM coldfront.retired_object"), 0);
        assert!(self.read("requests").contains("partNumber=2"), "no file was sent in parts");
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        // Waiting closes its input first.
        drop(self.process.wait());
    }
}

fn set_s3_secret(db: &Database, host: &str, style: &str) {
    let (key_id, secret) = S3_KEY;
    db.run(&format!("SELECT coldfront.set_storage_secret('{key_id}', '{secret}', '{host}', url_style => '{style}')"));
}

#[test]
fn s3_works_in_both_styles_of_address() {
    let front = Front::new();
    set_s3_secret(&front.db, S3_DOMAIN, "vhost");
    front.assert_a_table_lives_at(&ObjectStore::s3().new_location());
    let by_host = front.read("requests");
    assert!(by_host.lines().all(|request| request.contains(&format!(" {BUCKET}.{S3_DOMAIN}/"))), "{by_host}");

    set_s3_secret(&front.db, S3_DOMAIN, "path");
    assert_eq!(front.db.number("SELECT kg FROM parcel WHERE id = 50"), 50);
    assert!(front.read("requests")[by_host.len()..].starts_with(&format!("GET {S3_DOMAIN}/{BUCKET}/")));
}

#[test]
fn a_certificate_must_be_trusted_and_name_the_store() {
    let mut front = Front::new();
    let register =
        format!("SELECT coldfront.register_tiered_table('parcel', location => '{}')", ObjectStore::s3().new_location());
    for (trusts_the_authority, host, complaint) in
        [(true, "other.test", "not valid for name"), (false, S3_DOMAIN, "UnknownIssuer")]
    {
        front.restart(trusts_the_authority);
        set_s3_secret(&front.db, host, "path");
        front.db.fails(&register, "58030").mentions(complaint);
    }
    assert!(!front.directory.join("requests").exists(), "a request was sent all the same");
}

#[test]
fn google_cloud_storage_works_with_a_service_accounts_key() {
    let front = Front::new();
    let (db, warehouse) = (&front.db, format!("gs://{OPEN_BUCKET}/tables"));
    let use_key = |file| {
        let key =
            serde_json::json!({"private_key": front.read(file), "private_key_id": "1", "client_email": "a@b.test"});
        db.run(&format!("SELECT coldfront.set_storage_secret_gcs({}, '{S3_DOMAIN}')", literal(&key.to_string())));
    };
    use_key("account.pem");
    front.assert_a_table_lives_at(&warehouse);
    use_key("stranger.pem");
    let error = db.fails("TABLE parcel", "58030");
    assert!(error.message.contains(&warehouse) && !error.message.contains("PRIVATE KEY"), "{}", error.message);
}
