//! What a plan carries from planning to execution. Plans are copied and cached, so it travels as text.

use std::collections::{BTreeMap, BTreeSet};

use coldfront_rewriter::tree::Query;
use coldfront_rewriter::{Refusal, translate};
use serde::{Deserialize, Serialize};

use super::describe::{Described, Description};
use super::inputs::Files;
use super::join_keys::JoinKey;
use crate::pg::engine_node::Blueprint;
use crate::pg::expression::Expression;

#[derive(Serialize, Deserialize)]
pub struct Design {
    pub query: Query,
    /// For `EXPLAIN`. Each run makes its own, for the parameters' values and the session's time zone.
    pub sql: String,
    /// For `EXPLAIN`: why the steps above stayed in PostgreSQL.
    pub held_back: Option<String>,
    /// What the user must be allowed to execute.
    pub functions: BTreeSet<u32>,
    /// For each input, the rows from its child plan and then any from its files.
    pub sources: Vec<SourceDesign>,
    pub join_keys: Vec<JoinKey>,
}

#[derive(Serialize, Deserialize)]
pub struct SourceDesign {
    /// Which child plan it belongs to.
    pub input: usize,
    /// Types and their modifiers.
    pub columns: Vec<(u32, i32)>,
    pub origin: Origin,
}

#[derive(Serialize, Deserialize)]
pub enum Origin {
    Child {
        estimated_rows: f64,
    },
    /// Each leaf, by its OID, has numbers of its own for the columns.
    Files {
        column_numbers: BTreeMap<u32, Vec<i16>>,
    },
}

fn source(input: usize, values: &[Expression], origin: Origin) -> SourceDesign {
    SourceDesign {
        input,
        columns: values.iter().map(|value| (value.type_oid().to_u32(), value.type_modifier())).collect(),
        origin,
    }
}

/// Has the rewriter try the whole query, and packs it up.
pub fn blueprint(description: Description, held_back: Option<String>) -> Described<Blueprint> {
    let Description { query, values, constants, outputs, leftover_conditions, sources, functions } = description;
    let sql = translate(&query, sources.count(), &values, &[])?.sql;
    let (mut design, mut inputs) =
        (Design { query, sql, held_back, functions, sources: Vec::new(), join_keys: sources.join_keys }, Vec::new());
    for (input, (heap, files)) in sources.inputs.into_iter().enumerate() {
        design.sources.push(source(input, &heap.target(), Origin::Child { estimated_rows: heap.rows() }));
        inputs.push(heap);
        if let Some(Files { leaves, columns }) = files {
            let column_numbers = leaves.into_iter().map(|leaf| (leaf.table.to_u32(), leaf.columns)).collect();
            design.sources.push(source(input, &columns, Origin::Files { column_numbers }));
        }
    }
    // Reading JSON has a limit on depth that writing it does not.
    let design = serde_json::to_string(&design).ok().filter(|text| serde_json::from_str::<Design>(text).is_ok());
    let design = design.ok_or_else(|| Refusal::new("a deeply nested query"))?;
    Ok(Blueprint { design, constants, outputs, conditions: leftover_conditions, inputs })
}
