//! Finds the quals that look inside an array or a `jsonb`, and what the rows that pass them must hold there.

use std::rc::Rc;

use coldfront_archiver::Comparison;
use coldfront_json::{Json, escape, subscript};
use pgrx::pg_sys::{self, Datum, Oid};

use crate::cold::{Condition, Operand, TestedColumn};
use crate::pg::datum;
use crate::pg::error::Result;
use crate::pg::expression::{self, Expression, Prepared};
use crate::pg::relation::Column;
use crate::pg::syntax::{Application, Syntax};
use crate::pg::type_io::TypeIo;

/// An operand that is still to be evaluated: one value, or an array of them.
pub enum Values<V> {
    One(V, Oid),
    Many(V),
}

pub enum Contents<V> {
    /// An array has any of the values, or all.
    Elements { column: Rc<TestedColumn>, values: Values<V>, all: bool },
    /// `@>` on a `jsonb`.
    Contains(i16, V),
    /// `?`, `?|` or `?&`.
    Keys { number: i16, keys: Values<V>, all: bool },
    /// `->>` or `#>>`, after any `->` and `#>`, equals one of some texts.
    Text { number: i16, steps: Vec<Values<V>>, among: Values<V> },
}

/// What the analysis of a scan's quals knows.
pub trait Context<V> {
    fn column(&self, expression: Expression) -> Option<Column>;

    /// Unless the operand may not be evaluated ahead of the rows.
    fn operand(&mut self, operand: Expression) -> Option<V>;

    fn one(&mut self, operand: Expression) -> Option<Values<V>> {
        self.operand(operand).map(|value| Values::One(value, operand.type_oid()))
    }
}

pub fn analyze<V>(qual: Expression, context: &mut impl Context<V>) -> Result<Option<Contents<V>>> {
    let (Application { function, arguments, collation }, is_any) = match qual.syntax() {
        Syntax::Call(call) => (call, false),
        Syntax::Quantified { comparison, all: false } => (comparison, true),
        _ => return Ok(None),
    };
    let &[left, right] = &arguments[..] else { return Ok(None) };
    let function = function.to_u32();
    let (inside, operand) = match function {
        pg_sys::F_ARRAYCONTAINED | pg_sys::F_JSONB_CONTAINED => (right, left),
        _ if is_any && context.column(right).is_some() => return element(qual, right, left, context),
        _ => (left, right),
    };
    if function == pg_sys::F_TEXTEQ && expression::equates_bytes(collation) {
        return Ok(text(inside, operand, is_any, context));
    }
    let Some(column) = context.column(inside).filter(|_| !is_any) else { return Ok(None) };
    let (number, all) = (column.number, !matches!(function, pg_sys::F_ARRAYOVERLAP | pg_sys::F_JSONB_EXISTS_ANY));
    Ok(match function {
        pg_sys::F_ARRAYCONTAINS | pg_sys::F_ARRAYCONTAINED | pg_sys::F_ARRAYOVERLAP => {
            let column = TestedColumn::of_elements(&column)?.filter(|it| it.supports(Comparison::Eq, collation));
            column.and_then(|column| {
                Some(Contents::Elements { column, values: Values::Many(context.operand(operand)?), all })
            })
        }
        pg_sys::F_JSONB_CONTAINS | pg_sys::F_JSONB_CONTAINED => {
            context.operand(operand).map(|it| Contents::Contains(number, it))
        }
        pg_sys::F_JSONB_EXISTS => context.one(operand).map(|keys| Contents::Keys { number, keys, all }),
        pg_sys::F_JSONB_EXISTS_ANY | pg_sys::F_JSONB_EXISTS_ALL => {
            context.operand(operand).map(|keys| Contents::Keys { number, keys: Values::Many(keys), all })
        }
        _ => None,
    })
}

/// `value = ANY (array)`.
fn element<V>(
    qual: Expression,
    array: Expression,
    value: Expression,
    context: &mut impl Context<V>,
) -> Result<Option<Contents<V>>> {
    let (expression::Shape::Any { operator, collation, .. }, Some(column)) = (qual.shape(), context.column(array))
    else {
        return Ok(None);
    };
    let column = TestedColumn::of_elements(&column)?
        .filter(|column| column.comparison(operator, collation) == Some(Comparison::Eq));
    Ok(column.and_then(|column| Some(Contents::Elements { column, values: context.one(value)?, all: false })))
}

fn text<V>(
    mut selected: Expression,
    among: Expression,
    is_any: bool,
    context: &mut impl Context<V>,
) -> Option<Contents<V>> {
    let mut steps = Vec::new();
    while let Syntax::Call(Application { function, arguments, .. }) = selected.syntax() {
        steps.push(match function.to_u32() {
            pg_sys::F_JSONB_OBJECT_FIELD | pg_sys::F_JSONB_OBJECT_FIELD_TEXT => context.one(arguments[1])?,
            pg_sys::F_JSONB_EXTRACT_PATH | pg_sys::F_JSONB_EXTRACT_PATH_TEXT => {
                Values::Many(context.operand(arguments[1])?)
            }
            _ => return None,
        });
        selected = arguments[0];
    }
    steps.reverse();
    let number = context.column(selected).filter(|_| !steps.is_empty())?.number;
    let among = if is_any { Values::Many(context.operand(among)?) } else { context.one(among)? };
    Some(Contents::Text { number, steps, among })
}

impl Values<Prepared> {
    /// Those that are not NULL. `None` if the operand itself is.
    fn evaluate(&self) -> Option<Vec<Operand>> {
        let (type_oid, values) = match self {
            Self::One(value, type_oid) => (*type_oid, vec![value.evaluate()?]),
            Self::Many(array) => array.evaluate_array()?,
        };
        Some(values.into_iter().map(|value| Operand { value, type_oid }).collect())
    }

    fn texts(&self) -> Option<Vec<String>> {
        let text = |value: Datum| String::from_utf8_lossy(datum::payload(value)).into_owned();
        Some(self.evaluate()?.into_iter().map(|operand| text(operand.value)).collect())
    }
}

impl Contents<Prepared> {
    /// All these operators are strict, so no row passes with a NULL operand.
    pub fn evaluate(&self) -> Condition {
        self.condition().unwrap_or(Condition::FALSE)
    }

    fn condition(&self) -> Option<Condition> {
        let joined = |all: bool, parts| if all { Condition::All(parts) } else { Condition::Any(parts) };
        Some(match self {
            Self::Elements { column, values, all: false } => Condition::Has(Rc::clone(column), values.evaluate()?),
            Self::Elements { column, values, all: true } => Condition::All(
                values.evaluate()?.into_iter().map(|value| Condition::Has(Rc::clone(column), vec![value])).collect(),
            ),
            &Self::Contains(number, ref wanted) => {
                let wanted = String::from_utf8_lossy(TypeIo::printer(pg_sys::JSONBOID).write(wanted.evaluate()?));
                let member = |(keys, value): (_, Json)| {
                    let has_one_spelling = value.is_scalar() && !value.is_number();
                    Condition::Member { number, keys, among: has_one_spelling.then(|| vec![value.source().to_owned()]) }
                };
                Condition::All(Json::new(&wanted).leaves().into_iter().flatten().map(member).collect())
            }
            &Self::Keys { number, ref keys, all } => {
                let has_key = |key| Condition::Member { number, keys: vec![key], among: None };
                Condition::Any(vec![
                    joined(all, keys.texts()?.into_iter().map(has_key).collect()),
                    Condition::IsNoObject(number),
                ])
            }
            &Self::Text { number, ref steps, ref among } => {
                let mut keys = Vec::new();
                for step in steps {
                    let more = step.texts()?;
                    // A step of a path that reads as a number may also pick an element of an array.
                    if matches!(step, Values::Many(_)) && more.iter().any(|key| subscript(key).is_some()) {
                        return Some(Condition::TRUE);
                    }
                    keys.extend(more);
                }
                // A string shows its content, and any other value its source.
                let spellings = among.texts()?.into_iter().flat_map(|text| [format!("\"{}\"", escape(&text)), text]);
                if keys.is_empty() {
                    Condition::TRUE
                } else {
                    Condition::Member { number, keys, among: Some(spellings.collect()) }
                }
            }
        })
    }
}
