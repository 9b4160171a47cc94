//! Object stores on loopback: SeaweedFS for S3, and Azurite for Azure.
//!
//! Each starts when it is first used and serves the whole test process, so tests keep apart by their prefixes. A
//! janitor stops it and removes its directory when its standard input closes, which is when the process ends.
//!
//! The archive's own tests include this file too, so it uses nothing else of the harness.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

/// The one bucket or container of each store.
pub const BUCKET: &str = "lake";
/// On S3, a second one that needs no signature.
pub const OPEN_BUCKET: &str = "open";
/// S3 takes the names below this one for those of buckets.
pub const S3_DOMAIN: &str = "store.test";

/// Key ids and secrets: two that may write, and one that may only read.
pub const S3_KEY: (&str, &str) = ("first-key-id", "first-secret-5f3a9c");
pub const S3_OTHER_KEY: (&str, &str) = ("other-key-id", "other-secret-77d0e1");
pub const S3_READ_ONLY_KEY: (&str, &str) = ("reader-key-id", "reader-secret-02bb48");

pub const AZURE_ACCOUNT: &str = "coldfront";
pub const AZURE_KEY: &str = "YSBrZXkgZm9yIHRlc3RzIG9uIGxvb3BiYWNr";

const JANITOR: &str = r#""$@" >log 2>&1 </dev/null & read -r _; kill -9 $!; wait; rm -rf "$PWD" $SOCKETS"#;

/// Creates the container with an access signature for the account, and prints one for the container.
const AZURE_SET_UP: &str = r#"
    const [account, key, endpoint, container] = process.argv.slice(1);
    const [sp, se, sv] = ['racwdl', '2099-01-01T00:00:00Z', '2019-12-12'];
    const sign = (fields, lines) => {
        const sig = require('crypto').createHmac('sha256', Buffer.from(key, 'base64')).update(lines.join('\n'));
        return new URLSearchParams({sp, se, sv, ...fields, sig: sig.digest('base64')}).toString();
    };
    const forAccount = sign({ss: 'b', srt: 'c'}, [account, sp, 'b', 'c', '', se, '', '', sv, '']);
    const resource = `/blob/${account}/${container}`;
    const forContainer = sign({sr: 'c'}, [sp, '', se, resource, '', '', '', sv, 'c', '', '', '', '', '', '']);
    fetch(`${endpoint}/${container}?restype=container&${forAccount}`, {method: 'PUT'})
        .then(answer => answer.ok ? process.stdout.write(forContainer) : process.exit(1));
"#;

pub struct ObjectStore {
    pub port: u16,
    /// For Azure, a shared access signature that allows everything in the container.
    pub token: String,
    scheme: &'static str,
    /// For SeaweedFS, the port of its own interface to the same objects.
    filer_port: u16,
    /// For SeaweedFS, the port of its Iceberg REST catalog.
    pub catalog_port: u16,
    /// How SeaweedFS's shell finds it.
    shell_options: Vec<String>,
    directory: PathBuf,
    _janitor: Child,
}

impl ObjectStore {
    pub fn s3() -> &'static Self {
        static STORE: LazyLock<ObjectStore> = LazyLock::new(start_seaweedfs);
        &STORE
    }

    pub fn azure() -> &'static Self {
        static STORE: LazyLock<ObjectStore> = LazyLock::new(start_azurite);
        &STORE
    }

    pub fn endpoint(&self) -> String {
        let account = if self.scheme == "az" { format!("/{AZURE_ACCOUNT}") } else { String::new() };
        format!("http://127.0.0.1:{}{account}", self.port)
    }

    /// What pyiceberg needs in order to read from S3 at this endpoint.
    pub fn iceberg_properties(endpoint: &str) -> [(&str, &str); 4] {
        let (key_id, secret) = S3_KEY;
        [
            ("s3.endpoint", endpoint),
            ("s3.access-key-id", key_id),
            ("s3.secret-access-key", secret),
            ("s3.region", "us-east-1"),
        ]
    }

    /// Makes a bucket for tables in SeaweedFS's catalog. Its name is the prefix in that catalog's paths.
    pub fn create_table_bucket(&self, name: &str) {
        let mut shell = Command::new(tool("seaweedfs/bin/weed"));
        shell.arg("shell").args(&self.shell_options).current_dir(&self.directory).env_clear();
        let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        writeln!(shell.stdin.take().unwrap(), "s3tables.bucket -create -name {name} -account 000000000000").unwrap();
        let output = shell.wait_with_output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("arn:"), "{output:?}");
    }

    /// A URL that no other test uses.
    pub fn new_location(&self) -> String {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        format!("{}://{BUCKET}/test-{}", self.scheme, NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// The URLs of the S3 objects below a location, sorted.
    pub fn list(&self, location: &str) -> Vec<String> {
        let path = format!("/buckets/{}/?limit=100000", location.strip_prefix("s3://").unwrap());
        let mut listing = serde_json::Value::Null;
        self.wait_until(|| {
            let answer = http(self.filer_port, "GET", &path, "");
            answer.and_then(|body| serde_json::from_str(&body).ok()).map(|parsed| listing = parsed).is_some()
        });
        let mut urls = Vec::new();
        for entry in listing["Entries"].as_array().into_iter().flatten() {
            let url = entry["FullPath"].as_str().unwrap().replacen("/buckets/", "s3://", 1);
            let is_directory = entry["Mode"].as_u64().unwrap() >> 31 == 1;
            urls.extend(if is_directory { self.list(&url) } else { vec![url] });
        }
        urls.sort();
        urls
    }

    fn start(scheme: &'static str, port: u16, prepare: impl FnOnce(&Path, &mut Command)) -> Self {
        let directory = tempfile::Builder::new().prefix("coldfront-store-").tempdir().unwrap().keep();
        let mut command = Command::new("/bin/sh");
        command.args(["-c", JANITOR, "janitor"]).current_dir(&directory).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", &directory);
        prepare(&directory, &mut command);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Self {
            port,
            token: String::new(),
            scheme,
            filer_port: 0,
            catalog_port: 0,
            shell_options: vec![],
            directory,
            _janitor: command.spawn().unwrap(),
        }
    }

    fn wait_until(&self, mut is_ready: impl FnMut() -> bool) {
        for _ in 0..1500 {
            if is_ready() {
                return;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        panic!("the store does not answer:\n{}", fs::read_to_string(self.directory.join("log")).unwrap_or_default());
    }
}

fn start_seaweedfs() -> ObjectStore {
    let services = ["s3", "filer", "master", "volume"];
    let ports: [u16; 9] = free_ports();
    let mut store = ObjectStore::start("s3", ports[0], |directory, command| {
        let identity = |(key, secret): (&str, &str), actions: &[&str]| serde_json::json!({"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions});
        let (write, read) = (["Read", "List", "Write"], ["Read", "List"]);
        let anyone = serde_json::json!({"name": "anonymous", "actions": write.map(|it| format!("{it}:{OPEN_BUCKET}"))});
        let identities =
            [identity(S3_KEY, &write), identity(S3_OTHER_KEY, &write), identity(S3_READ_ONLY_KEY, &read), anyone];
        fs::write(directory.join("keys.json"), serde_json::json!({"identities": identities}).to_string()).unwrap();

        command.arg(tool("seaweedfs/bin/weed")).args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]);
        command.args([
            "-master.telemetry=false",
            "-master.peers=none",
            "-master.volumeSizeLimitMB=1024",
            "-volume.max=50",
        ]);
        command.args([
            "-volume.minFreeSpace=0",
            "-s3",
            "-s3.config=keys.json",
            &format!("-s3.port.iceberg={}", ports[8]),
        ]);
        command.arg(format!("-s3.domainName={S3_DOMAIN}"));
        command.args(["-filer.localSocket=filer.socket", "-s3.localSocket=s3.socket"]);
        let sockets =
            services.iter().zip(&ports[4..]).map(|(name, port)| format!("/tmp/seaweedfs-{name}-grpc-{port}.sock"));
        command.env("SOCKETS", sockets.collect::<Vec<_>>().join(" "));
        for (index, service) in services.iter().enumerate() {
            command.arg(format!("-{service}.port={}", ports[index]));
            command.arg(format!("-{service}.port.grpc={}", ports[index + services.len()]));
        }
    });
    (store.filer_port, store.catalog_port) = (ports[1], ports[8]);
    let address = |index: usize| format!("-{}=127.0.0.1:{}.{}", services[index], ports[index], ports[index + 4]);
    store.shell_options = vec![address(1), address(2)];
    store.wait_until(|| http(store.port, "GET", "/healthz", "").is_some());
    // The first write makes the bucket. The second stalls until the master is 15 seconds old, as a test's would.
    for bucket in [BUCKET, BUCKET, OPEN_BUCKET] {
        store.wait_until(|| http(ports[1], "PUT", &format!("/buckets/{bucket}/ready"), &"x".repeat(4096)).is_some());
    }
    store
}

fn start_azurite() -> ObjectStore {
    let [port] = free_ports();
    let mut store = ObjectStore::start("az", port, |_, command| {
        command.arg(tool("azurite/node_modules/.bin/azurite-blob"));
        command.args(["--blobHost", "127.0.0.1", "--blobPort", &port.to_string()]);
        command.args(["--disableTelemetry", "--inMemoryPersistence", "--silent", "--skipApiVersionCheck"]);
        command.env("AZURITE_ACCOUNTS", format!("{AZURE_ACCOUNT}:{AZURE_KEY}"));
    });
    store.wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    let output = Command::new("node")
        .args(["-e", AZURE_SET_UP, AZURE_ACCOUNT, AZURE_KEY, &store.endpoint(), BUCKET])
        .output()
        .unwrap();
    assert!(output.status.success(), "cannot make a container: {}", String::from_utf8_lossy(&output.stderr));
    store.token = String::from_utf8(output.stdout).unwrap();
    store
}

fn tool(path: &str) -> PathBuf {
    let cache = std::env::var_os("COLDFRONT_CACHE").expect("COLDFRONT_CACHE is not set: source scripts/env.sh");
    let path = Path::new(&cache).join(path);
    assert!(path.exists(), "{} is missing: run `make stores`", path.display());
    path
}

/// From below the range that the system hands to outgoing connections, which could take one before the store starts.
fn free_ports<const COUNT: usize>() -> [u16; COUNT] {
    let listen = || std::iter::repeat_with(|| TcpListener::bind(("127.0.0.1", fastrand::u16(20_000..32_000))));
    let listeners: [TcpListener; COUNT] = std::array::from_fn(|_| listen().flatten().next().unwrap());
    listeners.each_ref().map(|listener| listener.local_addr().unwrap().port())
}

/// The body of the answer, if the request succeeded.
fn http(port: u16, method: &str, path: &str, body: &str) -> Option<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    // SeaweedFS does not always close the connection, so what has arrived by then counts.
    stream.set_read_timeout(Some(Duration::from_secs(3))).ok()?;
    let headers = format!("Connection: close\r\nAccept: application/json\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{method} {path} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes()).ok()?;
    let mut answer = String::new();
    drop(stream.read_to_string(&mut answer));
    let (head, body) = answer.split_once("\r\n\r\n")?;
    head.starts_with("HTTP/1.0 2").then(|| body.to_owned())
}
