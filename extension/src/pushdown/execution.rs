//! Runs the node: in the engine if it can, and otherwise by PostgreSQL's own plan.
//!
//! The engine's errors never reach the user. If it fails, PostgreSQL's plan gives the answer, or the error, that
//! PostgreSQL would have given all along. Only a file that cannot be read is reported at once.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use coldfront_archiver::ReadCounters;
use coldfront_rewriter::engine::{self, Event, Run};
use coldfront_rewriter::{Value, narrow, translate};
use pgrx::pg_sys::Oid;

use super::design::{Design, Origin, SourceDesign};
use super::feeding::Feeder;
use super::join_keys::JoinKey;
use super::returned::{Returned, Skipped};
use super::session::{self, Admission};
use super::values::{self, Carrier, Values};
use crate::pg::compat;
use crate::pg::engine_node::{Child, Node};
use crate::pg::error::{Error, Result, check_for_interrupts};
use crate::pg::explain::Explain;
use crate::pg::expression::Prepared;
use crate::pg::memory::Scratch;
use crate::pg::slot::{RowBuffer, Slot};
use crate::pg::transaction::current_user;
use crate::types::Decoder;

/// How long a cancellation can go unnoticed.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// A result, or the reason why PostgreSQL's plan has to take over.
type Attempt<T> = Result<Result<T, String>>;

enum State {
    NotStarted,
    Engine(Box<InEngine>),
    Fallback(Child, Skipped),
    Finished,
}

struct InEngine {
    run: Run,
    decoders: Vec<Decoder>,
    /// The rows of the decoders' arrays that are still to be returned.
    pending: std::ops::Range<usize>,
    row: RowBuffer,
    returned: Returned,
    _admission: Rc<Admission>,
}

pub struct Execution {
    node: Node,
    design: Design,
    children: Vec<Child>,
    constants: Vec<(Prepared, Oid)>,
    feeders: Vec<Feeder>,
    fallback: Option<Child>,
    state: State,
    scratch: Scratch,
    counters: Arc<ReadCounters>,
    /// The text keys that have had too many values, as often as each has.
    varied_keys: Vec<usize>,
    engine_runs: u64,
    fallback_runs: u64,
    fallback_reason: Option<String>,
}

impl Execution {
    pub fn new(node: Node, children: Vec<Child>) -> Result<Self> {
        Ok(Self {
            node,
            design: serde_json::from_str(&node.design()).expect("the planner has read the design once"),
            children,
            constants: node.constants(),
            feeders: Vec::new(),
            fallback: None,
            state: State::NotStarted,
            scratch: Scratch::new(c"ColdFront DuckDB"),
            counters: Arc::default(),
            varied_keys: Vec::new(),
            engine_runs: 0,
            fallback_runs: 0,
            fallback_reason: None,
        })
    }

    pub fn restart(&mut self) {
        self.state = State::NotStarted;
    }

    pub fn next(&mut self) -> Result<Option<Slot>> {
        loop {
            check_for_interrupts();
            let node = self.node;
            let outcome = match &mut self.state {
                State::Finished => return Ok(None),
                State::NotStarted => self.start()?.map(|started| self.state = State::Engine(started)),
                State::Engine(engine) => match engine.pending.next() {
                    Some(index) => match node.with_row_memory(|| engine.finish_row(node, index))? {
                        Some(row) => return Ok(Some(row)),
                        None => continue,
                    },
                    None => self.advance()?,
                },
                State::Fallback(plan, skipped) => match plan.next() {
                    Some(row) if node.with_row_memory(|| skipped.take(row))? => continue,
                    Some(row) => return Ok(Some(node.pass_on(row))),
                    None if skipped.is_empty() => return Ok(None),
                    None => return Err(cannot_resume(self.fallback_reason.as_deref().unwrap_or_default())),
                },
            };
            outcome.or_else(|reason| self.fall_back(reason))?;
        }
    }

    fn start(&mut self) -> Attempt<Box<InEngine>> {
        let node = self.node;
        let feeders = self.design.sources.iter().map(|source| Feeder::new(source, &self.children));
        self.feeders = feeders.collect::<Result<_>>()?;
        let has_join_keys = self.pass_join_keys()?;
        self.scratch.reset();
        let values = Values((0..self.constants.len()).map(|slot| self.value(slot)).collect());
        let width =
            |source: &SourceDesign| matches!(source.origin, Origin::Files { .. }).then_some(source.columns.len());
        let (query, readings) =
            narrow(&self.design.query, &self.design.sources.iter().map(width).collect::<Vec<_>>(), &values);
        let sources =
            self.feeders.iter().zip(&self.design.sources).zip(&readings).map(|((feeder, design), reading)| {
                feeder.source(&design.origin, reading.as_ref(), node.snapshot(), &self.counters)
            });
        let sources = self.scratch.run(|| sources.collect::<Result<Option<Vec<_>>>>())?;
        let Some(sources) = sources else { return Ok(Err("a file holds a column in an older form".into())) };
        // Where the keys of a join have ruled them out, PostgreSQL's plan would read them all.
        if !has_join_keys && sources.iter().all(|source| source.units.as_ref().is_none_or(Vec::is_empty)) {
            return Ok(Err("no file has rows for this query".into()));
        }
        if !self.design.functions.iter().all(|function| compat::may_execute((*function).into(), current_user())) {
            return Ok(Err("the user may not execute one of the functions".into()));
        }
        let Some(admission) = Admission::request() else {
            return Ok(Err("coldfront.max_engine_sessions is reached".into()));
        };
        if values.0.contains(&None) {
            return Ok(Err("a parameter has no form in the engine".into()));
        }
        let statement = match translate(&query, sources.len(), &values, &self.varied_keys) {
            Ok(statement) => statement,
            Err(refusal) => return Ok(Err(refusal.0)),
        };
        self.design.sql.clone_from(&statement.sql);

        let slot = node.scan_slot();
        let outputs = slot
            .columns()
            .iter()
            .map(|column| Carrier::of_value(column.type_oid, column.typmod))
            .collect::<Result<Vec<_>>>()?;
        let decoders = outputs.iter().map(Carrier::decoder).collect::<Result<_>>()?;
        let types = outputs.iter().map(|output| output.field.kind.arrow()).collect();
        let run = match session::engine()?.start(statement, sources, types) {
            Ok(run) => run,
            Err(error) => return Ok(Err(error.to_string())),
        };
        self.engine_runs += 1;
        let row = RowBuffer::new(outputs.len());
        Ok(Ok(Box::new(InEngine {
            run,
            decoders,
            pending: 0..0,
            row,
            returned: Returned::default(),
            _admission: admission,
        })))
    }

    /// Gives sources of files the keys that they are joined to, and says whether any got some.
    fn pass_join_keys(&mut self) -> Result<bool> {
        let last_source =
            |input| self.design.sources.iter().rposition(|it| it.input == input).expect("an input's source");
        for JoinKey { keys, tested } in &self.design.join_keys {
            let files = last_source(tested.input);
            if self.feeders[files].has_cold_leaves()? {
                let keys = self.feeders[last_source(keys.input)].keys(keys.column, &mut self.scratch)?;
                self.feeders[files].join_keys.extend(keys.map(|keys| (tested.column, keys)));
            }
        }
        Ok(self.feeders.iter().any(|feeder| !feeder.join_keys.is_empty()))
    }

    fn value(&self, slot: usize) -> Option<Value> {
        let (constant, type_oid) = &self.constants[slot];
        self.scratch.run(|| values::value(constant.evaluate(), *type_oid))
    }

    /// The most rows that a `LIMIT` above will fetch, or a negative number.
    fn row_bound(&self) -> i64 {
        self.design.query.top.as_ref().and_then(|top| top.rows(|slot| self.value(slot))).unwrap_or(-1)
    }

    /// Waits for the engine once, and does what it asks.
    fn advance(&mut self) -> Attempt<()> {
        let State::Engine(engine) = &mut self.state else { unreachable!("only a running engine advances") };
        match engine.run.wait(POLL_INTERVAL) {
            Event::Waiting => {}
            Event::Rows(rows) => {
                engine.decoders.iter_mut().zip(&rows.columns).for_each(|(decoder, column)| decoder.bind(column));
                engine.pending = 0..rows.count;
            }
            Event::Hungry(source) => {
                let Some((batch, is_last)) = self.feeders[source].next(&mut self.scratch)? else {
                    return Ok(Err("a row holds a value that has no form in the engine".into()));
                };
                engine.run.feed(source, batch, is_last);
            }
            Event::Finished => self.state = State::Finished,
            Event::Failed(engine::Error::VariedKey(key)) if engine.returned.is_empty() => {
                self.varied_keys.push(key);
                self.restart();
                self.children.iter().for_each(|child| child.restart());
            }
            Event::Failed(engine::Error::Read(error)) => match error.downcast::<coldfront_archiver::Error>() {
                Ok(error) => return Err((*error).into()),
                Err(error) => return Ok(Err(error.to_string())),
            },
            Event::Failed(error) => return Ok(Err(error.to_string())),
        }
        Ok(Ok(()))
    }

    fn fall_back(&mut self, reason: String) -> Result<()> {
        let skipped = match std::mem::replace(&mut self.state, State::Finished) {
            State::Engine(engine) => engine.returned.into_skipped()?.ok_or_else(|| cannot_resume(&reason))?,
            _ => Skipped::NONE,
        };
        let plan = *self.fallback.get_or_insert_with(|| self.node.start_fallback());
        plan.expect_at_most(self.row_bound());
        self.state = State::Fallback(plan, skipped);
        self.fallback_runs += 1;
        self.fallback_reason = Some(reason);
        Ok(())
    }

    pub fn explain(&self, explain: Explain) {
        if explain.options().verbose {
            explain.text(c"DuckDB SQL", &self.design.sql);
            self.design.held_back.iter().for_each(|reason| explain.text(c"Not Pushed Down", reason));
        }
        if explain.options().analyze {
            explain.count(c"Engine Runs", self.engine_runs);
            explain.count(c"Fallback Runs", self.fallback_runs);
            self.fallback_reason.iter().for_each(|reason| explain.text(c"Fallback Reason", reason));
            explain.reads(&self.counters);
        }
    }
}

impl InEngine {
    fn finish_row(&mut self, node: Node, index: usize) -> Result<Option<Slot>> {
        for (column, decoder) in self.decoders.iter().enumerate() {
            self.row.set(column, decoder.get(index)?);
        }
        node.scan_slot().store_values(self.row.values());
        Ok(node.finish_row().inspect(|row| self.returned.remember(*row)))
    }
}

fn cannot_resume(reason: &str) -> Error {
    Error::unsupported("could not finish in PostgreSQL a query that had begun to return rows from DuckDB")
        .detail(format!("DuckDB stopped because {reason}."))
        .hint("Set coldfront.pushdown to never, and run the query again.")
}
