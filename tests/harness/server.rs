//! A private PostgreSQL server in a temporary directory, reachable only through a Unix socket there.
//!
//! A janitor process stops the server and removes the directory when its standard input closes. That happens
//! when the `Server` is dropped, and also when the test process exits or is killed.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::{Address, Client, environment, literal, wait_until};

/// Autovacuum is off because its snapshots would keep a pass from exporting the newest rows, and schedules so that no
/// test depends on the time of day.
const SETTINGS: &str = "
    shared_preload_libraries = 'coldfront'
    listen_addresses = ''
    port = 5432
    fsync = off
    autovacuum = off
    coldfront.run_schedules = off
    jit = off
    restart_after_crash = off
    max_prepared_transactions = 4
    max_worker_processes = 16
    statement_timeout = '120s'
    timezone = 'UTC'
    log_checkpoints = off
    log_line_prefix = '%m [%p] %d '
";

const JANITOR: &str = r#"read -r _; "$1" stop --silent --mode immediate --pgdata "$2/data"; rm -rf "$2""#;

pub struct Server {
    directory: PathBuf,
    janitor: Child,
}

impl Server {
    /// Starts a new server. `settings` are lines of `postgresql.conf`, and override the defaults.
    pub fn new(settings: &[&str]) -> Self {
        let server = Self::empty();
        succeed(Command::new("cp").arg("-a").arg(template()).arg(server.data_directory()));
        server.configure(&[SETTINGS, &format!("coldfront.warehouse = {}", literal(&server.warehouse_url()))]);
        server.adopt_and_start(settings);
        server
    }

    /// Starts a streaming standby of this server. It shares the warehouse.
    pub fn standby(&self, settings: &[&str]) -> Self {
        self.base_backup(&["--write-recovery-conf"], settings)
    }

    /// Starts an independent server from a base backup of this one. It shares the warehouse.
    pub fn copy(&self, settings: &[&str]) -> Self {
        self.base_backup(&[], settings)
    }

    fn base_backup(&self, options: &[&str], settings: &[&str]) -> Self {
        let server = Self::empty();
        let mut backup = self.program("pg_basebackup");
        succeed(backup.args(["--checkpoint=fast", "--no-sync"]).args(options).arg("-D").arg(server.data_directory()));
        server.adopt_and_start(settings);
        server
    }

    fn empty() -> Self {
        let directory = tempfile::Builder::new().prefix("coldfront-").tempdir().unwrap().keep();
        give_to_server_user(&directory);
        fs::set_permissions(&directory, fs::metadata(template()).unwrap().permissions()).unwrap();
        let janitor = as_server_user(Path::new("/bin/sh"))
            .args(["-c", JANITOR, "janitor"])
            .args([&installed("pg_ctl"), &directory])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0) // Out of reach of the Ctrl-C that it must clean up after.
            .spawn()
            .unwrap();
        let server = Self { directory, janitor };
        server.make_directory("warehouse");
        server
    }

    fn adopt_and_start(&self, settings: &[&str]) {
        self.configure(&[&format!("unix_socket_directories = {}", literal(self.directory.to_str().unwrap()))]);
        self.configure(settings);
        self.start();
    }

    /// Appends lines to `postgresql.conf`, for the next start or reload.
    pub fn configure(&self, settings: &[&str]) {
        let mut file = fs::File::options().append(true).open(self.data_directory().join("postgresql.conf")).unwrap();
        writeln!(file, "{}", settings.join("\n")).unwrap();
    }

    pub fn start(&self) {
        self.start_with_environment(&[]);
    }

    /// The server otherwise inherits no variable, so that it cannot pick up anyone's cloud credentials.
    pub fn start_with_environment(&self, variables: &[(&str, &str)]) {
        let mut start = self.program("pg_ctl");
        succeed(start.envs(variables.iter().copied()).args(["start", "--log"]).arg(self.directory.join("log")));
    }

    pub fn stop(&self) {
        succeed(self.program("pg_ctl").args(["stop", "--mode=fast"]));
    }

    /// Stops every process at once, without a checkpoint, so that the next start has to recover.
    pub fn crash(&self) {
        succeed(self.program("pg_ctl").args(["stop", "--mode=immediate"]));
    }

    pub fn promote(&self) {
        succeed(self.program("pg_ctl").arg("promote"));
    }

    /// Waits until this standby has replayed all that `primary` has written.
    pub fn catch_up_with(&self, primary: &Server) {
        // A commit flushes the log, and only what is flushed is sent.
        let written = primary.admin().value("SELECT pg_current_xact_id(); SELECT pg_current_wal_flush_lsn()");
        self.admin().wait_for(&format!("SELECT pg_last_wal_replay_lsn() >= '{written}'"));
    }

    /// One of PostgreSQL's programs, such as `pg_dump`, set up to work on this server.
    pub fn program(&self, name: &str) -> Command {
        let mut command = as_server_user(&installed(name));
        command.current_dir(&self.directory).env("PGDATA", self.data_directory());
        command.env("PGHOST", &self.directory).env("PGPORT", "5432").env("PGUSER", "postgres");
        command
    }

    pub fn address(&self, database: &str) -> Address {
        Address { socket_directory: self.directory.clone(), database: database.into(), user: "postgres".into() }
    }

    /// A superuser's session in the database `postgres`.
    pub fn admin(&self) -> Client {
        self.address("postgres").connect()
    }

    pub fn data_directory(&self) -> PathBuf {
        self.directory.join("data")
    }

    pub fn warehouse(&self) -> PathBuf {
        self.directory.join("warehouse")
    }

    pub fn warehouse_url(&self) -> String {
        format!("file://{}", self.warehouse().display())
    }

    /// Makes a directory that the server can write to, and that goes away with it.
    pub fn make_directory(&self, name: &str) -> PathBuf {
        let path = self.directory.join(name);
        fs::create_dir_all(&path).unwrap();
        give_to_server_user(&path);
        path
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.directory.join("log")).unwrap_or_default()).into_owned()
    }

    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log says \"{text}\""), || self.log().contains(text));
    }

    /// Empties the log and the warehouse for the next test.
    pub(super) fn clear(&self) {
        fs::write(self.directory.join("log"), "").unwrap();
        fs::remove_dir_all(self.warehouse()).unwrap();
        self.make_directory("warehouse");
    }

    /// No bug sends signal 9, so a test may use it to stage a crash.
    pub(super) fn has_crashed(&self) -> bool {
        let is_crash = |line: &str| line.contains("terminated by signal") && !line.contains("signal 9:");
        self.log().lines().any(|line| is_crash(line) || line.contains("PANIC:"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let crashed = self.has_crashed();
        if crashed || std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("---- the end of the server's log ----");
            lines[lines.len().saturating_sub(40)..].iter().for_each(|line| eprintln!("{line:.400}"));
        }
        self.janitor.wait().unwrap();
        assert!(!crashed || std::thread::panicking(), "the server crashed");
    }
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&[&output.stderr[..], &output.stdout].concat())
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn installed(program: &str) -> PathBuf {
    environment("COLDFRONT_STAGE").join("bin").join(program)
}

fn template() -> PathBuf {
    environment("COLDFRONT_STAGE").join("template")
}

/// Servers run as the template's owner, who is never root.
fn server_user() -> (u32, u32) {
    let template = fs::metadata(template()).expect("the server is not staged: run `make stage`");
    (template.uid(), template.gid())
}

fn give_to_server_user(path: &Path) {
    let (user, group) = server_user();
    chown(path, Some(user), Some(group)).unwrap();
}

fn as_server_user(program: &Path) -> Command {
    let (user, group) = server_user();
    let mut command = Command::new(program);
    command.uid(user).gid(group).current_dir("/").env_clear().env("PATH", "/usr/bin:/bin");
    command
}
