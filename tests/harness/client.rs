//! One session. Scripts are sent a statement at a time, as psql sends them, so `CALL` and `VACUUM` work anywhere.

use std::cell::{OnceCell, RefCell};
use std::path::PathBuf;

use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;
use serde_json::Value;

use super::wire::Wire;
use super::{Outcome, Report, wait_until};

/// Where and as whom to connect. Unlike a [`Client`], it can be shared between threads.
#[derive(Clone, Debug)]
pub struct Address {
    pub socket_directory: PathBuf,
    pub database: String,
    pub user: String,
}

impl Address {
    pub fn try_connect(&self) -> Result<Client, String> {
        let parameters = [("user", self.user.as_str()), ("database", &self.database), ("client_encoding", "UTF8")];
        let wire = Wire::open(&self.socket_directory.join(".s.PGSQL.5432"), &parameters)?;
        Ok(Client { address: self.clone(), wire: RefCell::new(wire), observer: OnceCell::new() })
    }

    #[track_caller]
    pub fn connect(&self) -> Client {
        self.try_connect().unwrap_or_else(|error| panic!("cannot connect to {self:?}: {error}"))
    }

    /// The same, for libpq.
    pub fn conninfo(&self) -> String {
        format!("host={} port=5432 dbname={} user={}", self.socket_directory.display(), self.database, self.user)
    }
}

pub struct Client {
    pub address: Address,
    wire: RefCell<Wire>,
    /// A second session, which watches this one wait.
    observer: OnceCell<Box<Client>>,
}

/// Text that does not parse stays whole, for the server to refuse.
pub fn split_statements(script: &str) -> Vec<&str> {
    let statements = pg_query::split_with_parser(script).unwrap_or_else(|_| vec![script]);
    statements.into_iter().map(str::trim).collect()
}

impl Client {
    /// Runs a script that must succeed, and returns what its last statement gave.
    #[track_caller]
    pub fn run(&self, script: &str) -> Outcome {
        let mut last = Outcome::default();
        for statement in split_statements(script) {
            last = self.attempt(statement).expect_success(statement);
        }
        last
    }

    /// Runs one statement, which may fail.
    pub fn attempt(&self, statement: &str) -> Outcome {
        self.send(statement);
        self.collect()
    }

    /// Runs one statement that must fail with `sqlstate`.
    #[track_caller]
    pub fn fails(&self, statement: &str, sqlstate: &str) -> Report {
        self.attempt(statement).expect_error(statement, sqlstate)
    }

    /// Runs one statement that must fail as a user's mistake does, not as a bug or a typo in the test would.
    #[track_caller]
    pub fn refuses(&self, statement: &str) -> Report {
        let outcome = self.attempt(statement);
        let is_deliberate = |sqlstate| !["XX000", "42601", "42883", "08006"].contains(&sqlstate);
        assert!(outcome.sqlstate().is_some_and(is_deliberate), "expected a refusal, got {outcome}\n  in: {statement}");
        outcome.error.unwrap()
    }

    /// Runs one statement that would not end by itself, under a short `statement_timeout` that must end it.
    #[track_caller]
    pub fn times_out(&self, statement: &str) {
        self.run("SET statement_timeout = '300ms'");
        self.fails(statement, "57014").mentions("statement timeout");
        // On a busy machine even this can take too long.
        wait_until("the session works again", || self.attempt("RESET statement_timeout").error.is_none());
    }

    /// The last statement's rows, each as `1|north|NULL`.
    #[track_caller]
    pub fn rows(&self, script: &str) -> Vec<String> {
        self.run(script).rows()
    }

    /// The last statement's only row.
    #[track_caller]
    pub fn value(&self, script: &str) -> String {
        self.run(script).value()
    }

    #[track_caller]
    pub fn number(&self, script: &str) -> i64 {
        let value = self.value(script);
        value.parse().unwrap_or_else(|_| panic!("\"{value}\" is not an integer\n  in: {script}"))
    }

    /// Repeats a query until it returns true.
    #[track_caller]
    pub fn wait_for(&self, query: &str) {
        wait_until(query, || self.rows(query) == ["t"]);
    }

    /// Runs `COPY ... FROM STDIN`, which may fail.
    pub fn copy_in(&self, statement: &str, data: impl Into<Vec<u8>>) -> Outcome {
        self.wire.borrow_mut().copy_input = data.into();
        self.attempt(statement)
    }

    /// Prepares a statement by the extended protocol. The server infers the types that are not given.
    #[track_caller]
    pub fn prepare(&self, name: &str, statement: &str, parameter_types: &[u32]) {
        self.wire.borrow_mut().send(|out| {
            frontend::parse(name, statement, parameter_types.iter().copied(), out).unwrap();
            frontend::sync(out);
        });
        self.collect().expect_success(statement);
    }

    /// Runs a prepared statement, which may fail, with parameters in text form.
    pub fn execute(&self, name: &str, parameters: &[Option<&str>]) -> Outcome {
        self.wire.borrow_mut().send(|out| {
            let write_value = |value: &Option<&str>, out: &mut bytes::BytesMut| {
                out.extend_from_slice(value.unwrap_or_default().as_bytes());
                Ok(if value.is_some() { IsNull::No } else { IsNull::Yes })
            };
            assert!(frontend::bind("", name, [], parameters, write_value, [], out).is_ok());
            frontend::describe(b'P', "", out).unwrap();
            frontend::execute("", 0, out).unwrap();
            frontend::sync(out);
        });
        self.collect()
    }

    /// Starts one statement without waiting for it.
    pub fn send(&self, statement: &str) {
        self.wire.borrow_mut().send(|out| frontend::query(statement, out).unwrap());
    }

    /// Waits for the statement that was sent.
    pub fn collect(&self) -> Outcome {
        self.wire.borrow_mut().finish()
    }

    /// Whether the statement that was sent has ended. Does not wait.
    pub fn has_finished(&self) -> bool {
        self.wire.borrow_mut().has_finished()
    }

    /// Waits until the statement that was sent either waits for a lock (true) or ends (false).
    pub fn is_blocked(&self) -> bool {
        let observer = self.observer.get_or_init(|| {
            Box::new(Address { database: "postgres".into(), user: "postgres".into(), ..self.address.clone() }.connect())
        });
        let waits = format!("SELECT pg_blocking_pids({}) <> '{{}}'", self.pid());
        let mut blocked = false;
        wait_until("the statement ends or waits for a lock", || {
            self.has_finished() || {
                blocked = observer.value(&waits) == "t";
                blocked
            }
        });
        blocked
    }

    pub fn is_in_transaction(&self) -> bool {
        self.wire.borrow().in_transaction
    }

    pub fn pid(&self) -> i32 {
        self.wire.borrow().backend_pid
    }

    /// The text of `EXPLAIN (COSTS OFF)`.
    #[track_caller]
    pub fn plan(&self, query: &str) -> String {
        self.rows(&format!("EXPLAIN (COSTS OFF) {query}")).join("\n")
    }

    /// Runs `EXPLAIN ANALYZE`, and returns a function that sums a property, such as "Files Read", over all nodes.
    #[track_caller]
    pub fn analyze(&self, query: &str) -> impl Fn(&str) -> u64 + use<> {
        fn values(node: &Value, property: &str) -> Vec<u64> {
            let children = node["Plans"].as_array().into_iter().flatten();
            children.flat_map(|child| values(child, property)).chain(node[property].as_u64()).collect()
        }
        let json = self.value(&format!("EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {query}"));
        let explained: Value = serde_json::from_str(&json).unwrap();
        move |property| {
            let found = values(&explained[0]["Plan"], property);
            assert!(!found.is_empty(), "no node has \"{property}\" in {json}");
            found.iter().sum()
        }
    }
}
