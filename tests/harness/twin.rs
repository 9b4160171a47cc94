//! The oracle for nearly everything: the same tables twice, once tiered and once in a database that has never
//! seen the extension. Rows, column types, command tags and SQLSTATEs must be equal.

use super::{Database, Outcome, Report, split_statements};

pub struct Twin {
    pub plain: Database,
    pub tiered: Database,
}

impl Twin {
    /// Runs `setup` on both sides, then archives `tables` on the tiered one.
    #[track_caller]
    pub fn new(setup: &str, tables: &[&str]) -> Self {
        let twin = Self::beside(Database::new());
        twin.run(setup);
        for table in tables {
            twin.tiered.tier(table);
        }
        twin
    }

    /// Gives an empty database an empty twin.
    pub fn beside(tiered: Database) -> Self {
        Self { plain: tiered.sibling("plain", ""), tiered }
    }

    /// Gives a database without the extension a copy that has it, which is quicker than filling both.
    pub fn copied_from(plain: Database) -> Self {
        let tiered = plain.copy("tiered");
        tiered.run("CREATE EXTENSION coldfront");
        Self { plain, tiered }
    }

    /// Runs a script on both sides without comparing what it returns.
    #[track_caller]
    pub fn run(&self, script: &str) {
        self.plain.run(script);
        self.tiered.run(script);
    }

    /// Every statement must succeed alike on both sides, rows in any order. Returns the last one's outcome.
    #[track_caller]
    pub fn same(&self, script: &str) -> Outcome {
        self.all_succeed_alike(script, false)
    }

    /// Like [`Self::same`], and rows must come in the same order.
    #[track_caller]
    pub fn same_in_order(&self, script: &str) -> Outcome {
        self.all_succeed_alike(script, true)
    }

    /// One statement must fail with `sqlstate` on both sides.
    #[track_caller]
    pub fn same_error(&self, statement: &str, sqlstate: &str) -> Report {
        self.compare(statement, false).expect_error(statement, sqlstate)
    }

    /// One statement must succeed alike or fail alike. Returns the tiered side's outcome.
    #[track_caller]
    pub fn compare(&self, statement: &str, in_order: bool) -> Outcome {
        let (plain, tiered) = (self.plain.attempt(statement), self.tiered.attempt(statement));
        assert!(plain.agrees_with(&tiered, in_order), "{statement:.2000}\n  plain:  {plain}\n  tiered: {tiered}");
        tiered
    }

    #[track_caller]
    fn all_succeed_alike(&self, script: &str, in_order: bool) -> Outcome {
        let mut last = Outcome::default();
        for statement in split_statements(script) {
            last = self.compare(statement, in_order).expect_success(statement);
        }
        last
    }
}
