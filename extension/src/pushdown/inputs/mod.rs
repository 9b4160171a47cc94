//! Describes a query's tables and joins.
//!
//! An *input* is a relation that the engine does not take apart. PostgreSQL reads its heap rows with an ordinary plan,
//! which filters and projects them. If it has cold leaves, the engine reads their files and does the same to those rows.

mod assembly;

use coldfront_rewriter::Refusal;
use coldfront_rewriter::allow::is_jsonb_accessor;
use coldfront_rewriter::tree::{Column, Expr, JoinKind, Type};
use pgrx::pg_sys::{self, JoinType, Oid};

use super::describe::{Described, Describer, Reach};
use super::expressions::Context;
use super::join_keys::{self, JoinKey, Place};
use super::values::{computed_type, input_type};
use crate::pg::expression::Expression;
use crate::pg::path::{Path, Step};
use crate::pg::planner::{Rel, Restriction};
use crate::pg::syntax::{Syntax, function_name};

const TABLE_OID_COLUMN: i16 = pg_sys::TableOidAttributeNumber as i16;

const JOIN_KINDS: &[(JoinType::Type, JoinKind)] = &[
    (JoinType::JOIN_INNER, JoinKind::Inner),
    (JoinType::JOIN_LEFT, JoinKind::Left),
    (JoinType::JOIN_FULL, JoinKind::Full),
    (JoinType::JOIN_SEMI, JoinKind::Semi),
    (JoinType::JOIN_ANTI, JoinKind::Anti),
];

enum Input {
    /// Read by PostgreSQL alone.
    Heap(Rel),
    /// A table with cold leaves, and what the rows of its files must pass.
    Tiered(Rel, Vec<Expr>),
    /// The results of `unnest`.
    Elements(Rel, Column),
}

/// A value that is read from an input, or from its files.
struct Need {
    input: usize,
    value: Expression,
    column: Column,
    /// For a value of a tiered input, how it follows from the columns of the files.
    from_files: Option<Expr>,
}

#[derive(Default)]
pub struct Inputs {
    inputs: Vec<Input>,
    values: Vec<Need>,
    file_columns: Vec<Need>,
    /// The call in the select list that multiplies the rows, with its array and its elements.
    expansions: Vec<(Expression, Expr, Column)>,
    joined_rows: f64,
    join_keys: Vec<JoinKey>,
}

/// The need that a column stands for, and its place in its source.
fn find<'a>(needs: &'a [Need], column: &Column) -> Option<(&'a Need, Place)> {
    let index = needs.iter().position(|need| need.column.id == column.id)?;
    let input = needs[index].input;
    Some((&needs[index], Place { input, column: needs[..index].iter().filter(|need| need.input == input).count() }))
}

impl Inputs {
    /// If the values of `keys` are few enough to rule out file rows by `tested`, which has to equal one of them.
    fn join_key(&self, keys: &Column, tested: &Column) -> Option<JoinKey> {
        let (_, keys) = find(&self.values, keys)?;
        let Some(Expr::Column(stored)) = &find(&self.values, tested)?.0.from_files else { return None };
        let (stored, tested) = find(&self.file_columns, stored)?;
        let (Input::Heap(small), Input::Tiered(table, _)) = (&self.inputs[keys.input], &self.inputs[tested.input])
        else {
            return None;
        };
        // A partitioned table has statistics of its own only once somebody has analyzed it by name.
        let leaf = table.leaves().find(|leaf| cold_path(*leaf).is_some())?;
        let distinct = leaf.distinct_values(leaf.inherit(stored.value));
        join_keys::is_worth_testing(small.estimated_rows(), distinct).then_some(JoinKey { keys, tested })
    }

    pub fn mark(&self) -> [usize; 4] {
        [self.inputs.len(), self.values.len(), self.file_columns.len(), self.expansions.len()]
    }

    pub fn forget_since(&mut self, [inputs, values, file_columns, expansions]: [usize; 4]) {
        self.expansions.truncate(expansions);
        self.inputs.truncate(inputs);
        self.values.truncate(values);
        self.file_columns.truncate(file_columns);
    }
}

/// How the inputs are put together.
pub enum Joins {
    Input(usize),
    Join { kind: JoinKind, sides: Box<[Joins; 2]>, on: Vec<Expr>, afterwards: Vec<Expr> },
    Unnest { input: Box<Joins>, array: Expr, element: usize, conditions: Vec<Expr> },
}

pub struct ColdLeaf {
    pub table: Oid,
    /// PostgreSQL's own way to scan it.
    pub path: Path,
    pub columns: Vec<i16>,
}

/// The files of one input.
pub struct Files {
    pub leaves: Vec<ColdLeaf>,
    pub columns: Vec<Expression>,
}

/// What the engine reads. Each input has a source for the rows from PostgreSQL, and may have the next for its files.
#[derive(Default)]
pub struct Sources {
    pub inputs: Vec<(Path, Option<Files>)>,
    /// The rows that come out of all joins together.
    pub joined_rows: f64,
    pub join_keys: Vec<JoinKey>,
}

impl Sources {
    pub fn count(&self) -> usize {
        self.inputs.iter().map(|(_, files)| 1 + usize::from(files.is_some())).sum()
    }
}

/// The path that reads a relation, without what was added to compute the query's results.
pub fn bare(path: Path) -> Path {
    match path.step() {
        Step::Projection(input) => bare(input.get()),
        Step::Stream(input) if path.target().iter().any(|value| value.returns_set()) => bare(input.get()),
        _ => path,
    }
}

pub fn cold_path(leaf: Rel) -> Option<Path> {
    leaf.table().and_then(|_| leaf.paths().map(bare).find(|path| path.is_cold_scan()))
}

fn has_cold_leaves(table: Rel) -> bool {
    table.is_made_of_tables() && table.leaves().any(|leaf| cold_path(leaf).is_some())
}

pub fn reads_files(rel: Rel) -> bool {
    rel.members().into_iter().any(has_cold_leaves)
}

/// Whether a condition is true or false for a whole leaf, like that of the views over one tier.
fn picks_leaves(condition: Expression) -> bool {
    fn columns(expression: Expression) -> Vec<i16> {
        match expression.syntax() {
            Syntax::Column { number, .. } => vec![number],
            Syntax::Subquery | Syntax::Placeholder(_) => vec![0],
            _ => expression.parts().into_iter().flat_map(columns).collect(),
        }
    }
    let columns = columns(condition);
    !columns.is_empty() && columns.iter().all(|number| *number == TABLE_OID_COLUMN)
}

/// The relation of the `jsonb` column that an expression only looks into, with fixed keys.
fn accessed_relation(expression: Expression) -> Option<i32> {
    let Syntax::Call(call) = expression.syntax() else { return None };
    let (name, is_built_in) = function_name(call.function);
    let (document, keys) = call.arguments.split_first().filter(|_| is_built_in && is_jsonb_accessor(&name))?;
    fn is_fixed(key: &Expression) -> bool {
        match key.syntax() {
            Syntax::Array(steps) => steps.iter().all(is_fixed),
            other => matches!(other, Syntax::Constant(_) | Syntax::Parameter { is_external: true }),
        }
    }
    match document.syntax() {
        _ if !keys.iter().all(is_fixed) => None,
        Syntax::Column { relation, .. } => Some(relation),
        _ => accessed_relation(*document),
    }
}

impl Describer {
    fn add_input(&mut self, input: Input) -> usize {
        self.inputs.inputs.push(input);
        self.inputs.inputs.len() - 1
    }

    /// Registers the inputs of a relation. A single table may leave some of its conditions to PostgreSQL, and so may
    /// inner joins.
    pub fn joins(&mut self, rel: Rel, leftovers: Option<&mut Vec<Expression>>) -> Described<Joins> {
        if rel.is_lateral() {
            return Err(Refusal::new("a lateral reference"));
        }
        if !reads_files(rel) {
            if !rel.can_be_read_twice() {
                return Err(Refusal::new("a join to a sample, a volatile function or a subquery with subplans"));
            }
            return Ok(Joins::Input(self.add_input(Input::Heap(rel))));
        }
        if rel.is_made_of_tables() {
            let input = self.add_input(Input::Tiered(rel, Vec::new()));
            self.inputs.inputs[input] = Input::Tiered(rel, self.restrictions(rel, input, leftovers)?);
            return Ok(Joins::Input(input));
        }
        let join = rel.join().ok_or_else(|| Refusal::new("a join of this form"))?;
        let kind = JOIN_KINDS.iter().find(|(listed, _)| *listed == join.kind).expect("only these kinds are noted").1;
        self.inputs.joined_rows += rel.estimated_rows();
        let mut leftovers = leftovers.filter(|_| kind == JoinKind::Inner);
        // A table's own conditions may be policies, which have to be tested before it is joined.
        let mut side = |describer: &mut Self, rel: Rel| {
            describer.joins(rel, leftovers.as_deref_mut().filter(|_| rel.number() == 0))
        };
        let left = side(self, join.left)?;
        if join.right.is_lateral() && kind == JoinKind::Inner {
            return self.unnest(left, join.right, join.on);
        }
        let first_on_right = self.inputs.inputs.len();
        let sides = Box::new([left, side(self, join.right)?]);
        let on = self.conditions(&join.on, Reach::Rows, leftovers)?;
        if on.is_empty() {
            // Rather than return every pair of rows, this gives the reason why no condition could be taken.
            self.conditions(&join.on, Reach::Rows, None)?;
        }
        for [one, other] in on.iter().filter_map(join_keys::equated) {
            let key = self.inputs.join_key(one, other).or_else(|| self.inputs.join_key(other, one));
            let key = key.filter(|key| join_keys::needs_partner(kind, key.tested.input >= first_on_right));
            self.inputs.join_keys.extend(key);
        }
        Ok(Joins::Join { kind, sides, on, afterwards: self.conditions(&join.afterwards, Reach::Rows, None)? })
    }

    /// The array that a call of `unnest` expands, and a column for its elements.
    fn elements(&mut self, call: Option<Expression>) -> Described<(Expr, Column)> {
        let call = match call.map(Expression::syntax) {
            Some(Syntax::Expansion(call)) if function_name(call.function) == ("unnest".into(), true) => call,
            _ => return Err(Refusal::new("a lateral reference or set-returning function other than unnest")),
        };
        self.functions.insert(call.function.to_u32());
        // A composite would be spread over several columns.
        match computed_type(call.arguments[0].type_oid()) {
            Type::Array(element) if !matches!(*element, Type::Opaque | Type::Array(_)) => {
                Ok((self.checked(call.arguments[0], Reach::Rows)?, self.new_column(*element)))
            }
            _ => Err(Refusal::new("unnest of this type")),
        }
    }

    /// The elements of an `unnest` in the select list. Several would have to advance in step.
    fn expansion(&mut self, call: Expression) -> Described<Column> {
        if self.inputs.expansions.is_empty() {
            let (array, element) = self.elements(Some(call))?;
            self.inputs.expansions.push((call, array, element));
        }
        match &self.inputs.expansions[..] {
            [(known, _, element)] if known.is_same_as(call) => Ok(element.clone()),
            _ => Err(Refusal::new("several set-returning functions")),
        }
    }

    fn unnest(&mut self, input: Joins, elements: Rel, mut conditions: Vec<Expression>) -> Described<Joins> {
        let (array, element) = self.elements(elements.function())?;
        self.add_input(Input::Elements(elements, element.clone()));
        conditions.extend(elements.restrictions().iter().map(|restriction| restriction.clause));
        let conditions = self.conditions(&conditions, Reach::Rows, None)?;
        Ok(Joins::Unnest { input: Box::new(input), array, element: element.id, conditions })
    }

    /// A table's conditions. Each sees only the rows that its policies, and any barrier below it, let through.
    fn restrictions(
        &mut self,
        table: Rel,
        input: usize,
        mut leftovers: Option<&mut Vec<Expression>>,
    ) -> Described<Vec<Expr>> {
        let mut restrictions = table.restrictions();
        // The planner may have answered such a condition for every leaf, and pruned those that fail it.
        let is_open = |leaf: Rel| leaf.restrictions().iter().any(|restriction| picks_leaves(restriction.clause));
        restrictions.retain(|restriction| !picks_leaves(restriction.clause) || table.leaves().any(is_open));
        let level = |restriction: &Restriction| restriction.security_level;
        restrictions.sort_by_key(level);
        let mut levels = Vec::new();
        for group in restrictions.chunk_by(|one, other| level(one) == level(other)) {
            let clauses: Vec<_> = group.iter().map(|restriction| restriction.clause).collect();
            match &mut leftovers {
                Some(leftovers) if !leftovers.is_empty() => leftovers.extend(clauses),
                _ => levels.push(self.conditions(&clauses, Reach::Files(input), leftovers.as_deref_mut())?),
            }
        }
        let guarded = |later, earlier| {
            vec![Expr::Case {
                arms: vec![(Expr::And(earlier), Expr::And(later))],
                otherwise: Box::new(Expr::Boolean(false)),
            }]
        };
        Ok(levels.into_iter().rev().reduce(guarded).unwrap_or_default())
    }

    fn need(&mut self, input: usize, value: Expression, reach: Reach) -> Described<Column> {
        let is_file_column = matches!(reach, Reach::Files(_));
        let known = if is_file_column { &self.inputs.file_columns } else { &self.inputs.values };
        if let Some(need) = known.iter().find(|need| need.input == input && need.value.is_same_as(value)) {
            return Ok(need.column.clone());
        }
        let has_files = !is_file_column && matches!(self.inputs.inputs[input], Input::Tiered(..));
        let from_files = has_files.then(|| self.expression(value, Context::new(Reach::Files(input)))).transpose()?;
        let column = self.new_column(input_type(value)?);
        let known = if is_file_column { &mut self.inputs.file_columns } else { &mut self.inputs.values };
        known.push(Need { input, value, column: column.clone(), from_files });
        Ok(column)
    }

    pub fn file_column(&mut self, input: usize, expression: Expression) -> Described<Option<Column>> {
        match expression.syntax() {
            Syntax::Column { number: 1.., .. } => self.need(input, expression.at_scan(), Reach::Files(input)).map(Some),
            Syntax::Column { .. } => Err(Refusal::new("a system column or a whole row")),
            _ => Ok(None),
        }
    }

    /// The column of an input that holds a value.
    ///
    /// That includes parts of a `jsonb` column, so that PostgreSQL need not print whole documents for the engine.
    pub fn input_column(&mut self, expression: Expression) -> Described<Option<Column>> {
        let syntax = expression.syntax();
        if matches!(syntax, Syntax::Expansion(_)) {
            return self.expansion(expression).map(Some);
        }
        let is_this = |other: &Expression| match (&syntax, other.syntax()) {
            (Syntax::Column { relation, number }, Syntax::Column { relation: other, number: same }) => {
                (*relation, *number) == (other, same)
            }
            (Syntax::Placeholder(id), Syntax::Placeholder(other)) => *id == other,
            _ => false,
        };
        let is_column = matches!(syntax, Syntax::Column { .. } | Syntax::Placeholder(_));
        let relation =
            if let Syntax::Column { relation, .. } = syntax { Some(relation) } else { accessed_relation(expression) };
        for (index, input) in self.inputs.inputs.iter().enumerate() {
            let value = match input {
                Input::Elements(rel, column) if is_column && relation == Some(rel.number()) => {
                    return Ok(Some(column.clone()));
                }
                Input::Heap(rel) | Input::Tiered(rel, _) if relation == Some(rel.number()) => {
                    Some(expression.at_scan())
                }
                Input::Heap(rel) if is_column => rel.columns().into_iter().find(is_this),
                _ => None,
            };
            if let Some(value) = value {
                return self.need(index, value, Reach::Rows).map(Some);
            }
        }
        if is_column { Err(Refusal::new("a subquery's expression below an outer join")) } else { Ok(None) }
    }
}
