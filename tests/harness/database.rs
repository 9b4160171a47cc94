//! A new database with the extension, and a superuser's session in it.
//!
//! Tests reuse servers, but one at a time: a transaction left open in any database of a server holds back
//! every snapshot there, and with it what a pass may export.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::rc::Rc;
use std::sync::Mutex;

use super::{Address, Client, Server, identifier, literal};

static IDLE_SERVERS: Mutex<Vec<Server>> = Mutex::new(Vec::new());

pub struct Database {
    session: Client,
    lease: Rc<Lease>,
}

/// One test's sole use of a server.
struct Lease {
    server: Option<Server>,
    reusable: bool,
}

impl Database {
    /// On a server with the default settings. Databases and roles are dropped afterwards; change nothing else.
    pub fn new() -> Self {
        let idle = IDLE_SERVERS.lock().unwrap().pop();
        Self::first(Lease { server: Some(idle.unwrap_or_else(|| Server::new(&[]))), reusable: true })
    }

    /// On a server of its own, which may be configured, restarted and crashed.
    pub fn private(settings: &[&str]) -> Self {
        Self::first(Lease { server: Some(Server::new(settings)), reusable: false })
    }

    fn first(lease: Lease) -> Self {
        let database = Self::create(Rc::new(lease), "test", "");
        database.run("CREATE EXTENSION coldfront");
        database
    }

    /// Another database on the same server, without the extension. `options` are those of `CREATE DATABASE`.
    pub fn sibling(&self, name: &str, options: &str) -> Self {
        Self::create(self.lease.clone(), name, options)
    }

    /// Another database on the same server with the same contents. No other session may be open in this one.
    pub fn copy(&self, name: &str) -> Self {
        let (copy, original) = (identifier(name), identifier(&self.address.database));
        self.run(&format!("CREATE DATABASE {copy} TEMPLATE {original} STRATEGY file_copy"));
        Self { session: self.server().address(name).connect(), lease: self.lease.clone() }
    }

    fn create(lease: Rc<Lease>, name: &str, options: &str) -> Self {
        let server = lease.server.as_ref().unwrap();
        server.admin().run(&format!("CREATE DATABASE {} {options}", identifier(name)));
        Self { session: server.address(name).connect(), lease }
    }

    pub fn server(&self) -> &Server {
        self.lease.server.as_ref().unwrap()
    }

    /// Opens another session.
    pub fn connect(&self) -> Client {
        self.address.connect()
    }

    /// Opens a session as a role that has `LOGIN`.
    pub fn connect_as(&self, role: &str) -> Client {
        Address { user: role.into(), ..self.address.clone() }.connect()
    }

    /// Replaces the session, as is needed after a restart.
    pub fn reconnect(&mut self) {
        self.session = self.connect();
    }

    /// psql, set up to run in this database and to stop at the first error.
    pub fn psql(&self) -> Command {
        let mut psql = self.server().program("psql");
        psql.args(["--no-psqlrc", "--set=ON_ERROR_STOP=1", "--dbname", &self.address.database]);
        psql
    }

    /// Every file in the server's warehouse, with its contents.
    pub fn stored_contents(&self) -> Vec<(PathBuf, Vec<u8>)> {
        self.stored_files().into_iter().map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
    }

    /// Every file in the server's warehouse, sorted.
    pub fn stored_files(&self) -> Vec<PathBuf> {
        let (mut files, mut pending) = (Vec::new(), vec![self.server().warehouse()]);
        while let Some(path) = pending.pop() {
            match path.read_dir() {
                Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) => files.push(path),
            }
        }
        files.sort();
        files
    }
}

impl Deref for Database {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.session
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let server = self.server.take().unwrap();
        if !self.reusable || std::thread::panicking() || server.has_crashed() {
            return;
        }
        let admin = server.admin();
        let clean_up = "
            SELECT format('DROP DATABASE %I WITH (FORCE)', datname) FROM pg_database WHERE oid >= 16384 UNION ALL
            SELECT format('DROP OWNED BY %1$I; DROP ROLE %1$I', rolname) FROM pg_roles WHERE oid >= 16384";
        for script in admin.rows(clean_up) {
            admin.run(&script);
        }
        if !server.has_crashed() {
            server.clear();
            IDLE_SERVERS.lock().unwrap().push(server);
        }
    }
}

/// Shorthands for the extension's own calls. Tables are named as in SQL.
impl Client {
    /// Registers a table with a hot period of one day and no schedule.
    #[track_caller]
    pub fn register(&self, table: &str) {
        let table = literal(table);
        self.run(&format!("SELECT coldfront.register_tiered_table({table}, hot_period => '1 day', schedule => NULL)"));
    }

    /// Runs one pass.
    #[track_caller]
    pub fn archive(&self, table: &str) {
        self.run(&format!("CALL coldfront.archive({})", literal(table)));
    }

    /// Registers a table, and moves every row of its aged leaves to files.
    #[track_caller]
    pub fn tier(&self, table: &str) {
        self.register(table);
        self.flush(table);
    }

    /// Runs passes until PostgreSQL's own catalog shows that the table has cold leaves, all with empty heaps.
    #[track_caller]
    pub fn flush(&self, table: &str) {
        // A pass leaves the rows that some snapshot, such as a background worker's, might not see yet.
        for _ in 0..5 {
            self.archive(table);
            if self.cold_heap_bytes(table) == Some(0) {
                return;
            }
        }
        panic!("{table} was not archived: its cold leaves hold {:?} bytes", self.cold_heap_bytes(table));
    }

    /// The size of the cold leaves' own heaps, or `None` if no leaf is cold.
    pub fn cold_heap_bytes(&self, table: &str) -> Option<i64> {
        self.value(&format!("SELECT sum(pg_relation_size(c.oid)) {}", from_cold_leaves(table))).parse().ok()
    }

    /// The names of the leaves whose access method is `iceberg`, sorted.
    pub fn cold_leaves(&self, table: &str) -> Vec<String> {
        self.rows(&format!("SELECT c.oid::regclass::text {} ORDER BY 1", from_cold_leaves(table)))
    }

    /// The number of rows and a digest of them that does not depend on their order.
    #[track_caller]
    pub fn checksum(&self, table: &str) -> String {
        self.value(&format!("SELECT count(*), sum(hashtextextended(whole_row::text, 0)) FROM {table} whole_row"))
    }
}

fn from_cold_leaves(table: &str) -> String {
    let table = literal(table);
    format!(
        "FROM pg_class c JOIN pg_am a ON a.oid = c.relam
         WHERE amname = 'iceberg' AND relkind = 'r'
           AND (c.oid = {table}::regclass OR c.oid IN (SELECT relid FROM pg_partition_tree({table})))"
    )
}
