//! Short ways to write trees, and to run them over arrays.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::DataType;
use coldfront_rewriter::engine::{Engine, Error, Event, Limits, Run, Source, Unit};
use coldfront_rewriter::tree::{Aggregate, Call, Casing, Collation, Column, Expr, Key, Query, Relation, Type};
use coldfront_rewriter::{Bindings, Value, Zone, translate};
use tempfile::TempDir;

pub const C: Collation = Collation { deterministic: true, byte_order: true, casing: Casing::Ascii };

/// Values for slots, in a session whose zone is an hour ahead of UTC.
pub struct Slots(pub Vec<Value>);

impl Bindings for Slots {
    fn value(&self, slot: usize) -> Option<&Value> {
        self.0.get(slot)
    }

    fn zone(&self, name: Option<&str>) -> Option<Zone> {
        name.is_none().then(|| Zone::new(3600, [], i64::MAX))
    }
}

pub fn column(id: usize, ty: Type) -> Expr {
    Expr::Column(Column { id, ty })
}

pub fn constant(slot: usize, ty: Type) -> Expr {
    Expr::Constant { slot, ty }
}

pub fn applied<const N: usize>(function: &str, arguments: [Expr; N], result: Type) -> Call {
    Call { function: function.into(), arguments: arguments.into(), result, collation: C }
}

pub fn call<const N: usize>(function: &str, arguments: [Expr; N], result: Type) -> Expr {
    Expr::Call(applied(function, arguments, result))
}

/// The first source, whose columns are numbered from 0.
pub fn scan<const N: usize>(types: [Type; N]) -> Relation {
    Relation::Scan { source: 0, columns: types.into_iter().enumerate().map(|(id, ty)| Column { id, ty }).collect() }
}

pub fn select<const N: usize>(outputs: [Expr; N], from: Relation) -> Query {
    Query { from, outputs: outputs.into(), top: None }
}

/// One aggregate for each group, and nothing else.
pub fn aggregated(aggregate: Call, keys: Vec<Expr>, input: Relation) -> Query {
    let output = column(100, aggregate.result.clone());
    let keys = (101..).zip(keys.into_iter().map(|value| Key { value, collation: C, is_padded: false })).collect();
    let aggregates = vec![(100, Aggregate { call: aggregate, distinct: false, filter: None })];
    select([output], Relation::Group { input: Box::new(input), keys, dependents: Vec::new(), aggregates })
}

pub fn batch<const N: usize>(columns: [ArrayRef; N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|column| ("column", column, true))).unwrap()
}

pub fn source_of(first: &RecordBatch, units: Option<Vec<Unit>>) -> Source {
    Source { schema: Arc::clone(first.schema_ref()), estimated_rows: first.num_rows(), units }
}

pub fn source(rows: RecordBatch) -> Source {
    source_of(&rows.clone(), Some(vec![Box::new(std::iter::once(Ok(rows)))]))
}

pub struct Session {
    engine: Engine,
    pub directory: TempDir,
}

impl Session {
    pub fn new() -> Self {
        Self::limited(256 << 20, None)
    }

    pub fn limited(memory_bytes: u64, spill_bytes: Option<u64>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let limits = Limits { memory_bytes, threads: 2, spill_directory: directory.path().join("spill"), spill_bytes };
        Self { engine: Engine::new(limits), directory }
    }

    pub fn start(&self, query: &Query, values: Vec<Value>, source: Source, types: &[DataType]) -> Run {
        self.engine.start(translate(query, 1, &Slots(values), &[]).unwrap(), vec![source], types.to_vec()).unwrap()
    }

    /// The rows as `a|b`, sorted.
    pub fn rows(
        &self,
        query: &Query,
        values: Vec<Value>,
        source: Source,
        types: &[DataType],
    ) -> Result<Vec<String>, Error> {
        collect(self.start(query, values, source, types), |_, _| unreachable!("no source is fed"))
    }
}

pub fn collect(mut run: Run, mut feed: impl FnMut(&mut Run, usize)) -> Result<Vec<String>, Error> {
    let (mut printed, options) = (Vec::new(), FormatOptions::new().with_null("NULL"));
    loop {
        match run.wait(Duration::from_secs(1)) {
            Event::Rows(rows) => {
                let columns: Vec<_> =
                    rows.columns.iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
                let print =
                    |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|");
                printed.extend((0..rows.count).map(print));
            }
            Event::Hungry(source) => feed(&mut run, source),
            Event::Waiting => {}
            Event::Finished => break,
            Event::Failed(error) => return Err(error),
        }
    }
    printed.sort();
    Ok(printed)
}
