//! Translates operations on arrays, which are DuckDB's lists.

use super::compare::{Comparison, check_comparable, has_one_spelling};
use super::expression::{Site, exactly};
use super::sql::{self, Sql};
use super::{Operand, Refusal, Translated, Translator, physical};
use crate::Value;
use crate::allow::{self, Form};
use crate::engine::{Kernel, Physical, kernel};
use crate::tree::{Call, Collation, Expr, Type};

/// The longest constant array that is written out. DuckDB hashes an `IN` list, and evaluates other terms one by one.
const LONGEST_IN_LIST: usize = 5000;
const LONGEST_CHAIN: usize = 64;

/// The instance of a generic function of [`crate::exact`] for a physical type of element.
macro_rules! kernel_for {
    ($module:ident::$function:ident, $element:expr) => {
        match $element {
            Physical::Boolean => Ok(kernel!($module::$function::<bool>)),
            Physical::Integer => Ok(kernel!($module::$function::<i32>)),
            Physical::BigInt => Ok(kernel!($module::$function::<i64>)),
            Physical::HugeInt => Ok(kernel!($module::$function::<i128>)),
            Physical::Varchar => Ok(kernel!($module::$function::<&str>)),
            other => Err(Refusal::new(format!("searching a list of {other}"))),
        }
    };
}
pub(super) use kernel_for;

pub fn element_type(array: &Operand) -> Translated<&Type> {
    match &array.ty {
        Type::Array(element) => Ok(element),
        _ => Err(Refusal::new("an array of this type")),
    }
}

/// What the elements are compared as, if that is as they are.
fn searchable(array: &Operand, collation: Collation, ordered: bool) -> Translated<Physical> {
    let element = element_type(array)?;
    check_comparable(element, collation, ordered)?;
    match physical(&array.ty) {
        Ok(Physical::List(physical)) if has_one_spelling(element) => Ok(*physical),
        _ => Err(Refusal::new(format!("searching an array of {}", element.name()))),
    }
}

impl Translator<'_> {
    pub(super) fn array(&mut self, element: &Type, items: &[Expr]) -> Translated<Operand> {
        let ty = element.clone().array();
        let items: Vec<_> = self.expressions(items)?.into_iter().map(|item| self.with_own_scale(item).sql).collect();
        Ok(Operand::new(sql::cast(sql::call("list_value", items), &physical(&ty)?), ty))
    }

    /// An element as it comes out of its list, in the form that its type has elsewhere.
    pub(super) fn element(&mut self, stored: Sql, ty: &Type) -> Operand {
        match ty {
            Type::Decimal { .. } => {
                let printed = sql::cast(stored, &Physical::Varchar);
                Operand::new(self.invoke(kernel!(input::numeric), [printed]), Type::Numeric)
            }
            Type::Interval => self.interval_from_parts(stored),
            _ => Operand::new(stored, ty.clone()),
        }
    }

    pub(super) fn subscript(&mut self, array: &Expr, index: &Expr) -> Translated<Operand> {
        let (array, index) = (self.expression(array)?, self.expression(index)?);
        let ty = element_type(&array)?.clone();
        let index = self.invoke(kernel!(list::subscript), [index.sql]);
        Ok(self.element(sql::call("list_extract", [array.sql, index]), &ty))
    }

    pub(super) fn slice(&mut self, array: &Expr, lower: Option<&Expr>, upper: Option<&Expr>) -> Translated<Operand> {
        let array = self.expression(array)?;
        physical(&array.ty)?;
        let mut bound = |bound: Option<&Expr>, lowest: i32, omitted: i32| match bound {
            Some(bound) => {
                let arguments = [self.expression(bound)?.sql, sql::number(lowest)];
                Ok(self.invoke(kernel!(list::slice_bound), arguments))
            }
            None => Ok(sql::number(omitted)),
        };
        let (lower, upper) = (bound(lower, 1, 1)?, bound(upper, 0, i32::MAX)?);
        Ok(array.map(|list| sql::call("list_slice", [list, lower, upper])))
    }

    /// The elements of an array that is written out or constant. A parameter stands in as one element.
    fn listed(&mut self, array: &Expr) -> Translated<Option<(Type, Vec<Operand>)>> {
        let (element, items) = match array {
            Expr::Array { element, items } => (element, self.expressions(items)?),
            Expr::Constant { slot, ty: Type::Array(element) } => {
                let values = match self.bindings.value(*slot) {
                    Some(Value::List(values)) if values.len() <= LONGEST_IN_LIST => {
                        values.iter().cloned().map(Some).collect()
                    }
                    Some(Value::Null) | None => vec![None],
                    Some(_) => return Ok(None),
                };
                (&**element, values.into_iter().map(|value| self.constant(value, element)).collect::<Translated<_>>()?)
            }
            _ => return Ok(None),
        };
        Ok(Some((element.clone(), items)))
    }

    /// `ANY` and `ALL`.
    pub(super) fn quantified(&mut self, call: &Call, all: bool) -> Translated<Operand> {
        let [value_expr, array_expr] = &call.arguments[..] else { return Err(Refusal::new("ANY without an array")) };
        let value = self.expression(value_expr)?;
        let listed = self.listed(array_expr)?;
        let array = if listed.is_some() { None } else { Some(self.expression(array_expr)?) };
        let element = match (&listed, &array) {
            (Some((element, _)), _) => element,
            (None, array) => element_type(array.as_ref().expect("an array that is not listed is translated"))?,
        };
        let entry = allow::find(call, [&value.ty, element])?;
        // A comparison holds for all unless its opposite holds for any.
        let any = match entry.form {
            Form::Compare(comparison) => Some(if all { comparison.negated() } else { comparison }),
            _ => None,
        };
        let found = match (listed, any) {
            // The value is still evaluated, and may fail.
            (Some((_, items)), _) if items.is_empty() => {
                sql::case([(sql::is_null(value.sql), sql::boolean(false))], Some(sql::boolean(false)))
            }
            (Some((_, items)), Some(Comparison::EQUAL)) => {
                let mut keys = self.keys([value].into_iter().chain(items).collect(), call.collation, false)?;
                let list = keys.split_off(1);
                sql::is_in(keys.remove(0), list)
            }
            (Some((_, items)), _) if items.len() <= LONGEST_CHAIN => {
                let term = |item| Ok(self.translated_call(call, vec![value.clone(), item])?.sql);
                let terms = items.into_iter().map(term).collect::<Translated<_>>()?;
                return Ok(Operand::boolean(if all { sql::and(terms) } else { sql::or(terms) }));
            }
            (_, Some(comparison)) => {
                let array = array.map_or_else(|| self.expression(array_expr), Ok)?;
                self.search(value, array, comparison, call.collation)?
            }
            (_, None) => return Err(Refusal::new(format!("{} over the elements of an array", entry.name))),
        };
        Ok(Operand::boolean(if all { sql::not(found) } else { found }))
    }

    fn search(&mut self, value: Operand, array: Operand, by: Comparison, collation: Collation) -> Translated<Sql> {
        let mut element = searchable(&array, collation, by.needs_order())?;
        match (&value.ty, element_type(&array)?) {
            (Type::Int8, Type::Int2 | Type::Int4) => element = Physical::BigInt,
            (Type::Int2 | Type::Int4, Type::Int2 | Type::Int4 | Type::Int8) => {}
            (one, other) if one == other => {}
            (one, other) => return Err(Refusal::new(format!("searching {}[] for {}", other.name(), one.name()))),
        }
        let kernel = kernel_for!(list::any, &element)?;
        let list = array.into_physical(&Physical::List(Box::new(element.clone())));
        Ok(self.invoke(kernel, [value.into_physical(&element), list, sql::number(by.0)]))
    }

    fn of_two_arrays(&mut self, site: Site, kernel: fn(&Physical) -> Translated<Kernel>) -> Translated<Operand> {
        let [left, right] = exactly(site.arguments)?;
        let kernel = kernel(&searchable(&left, site.collation, false)?)?;
        Ok(Operand::boolean(self.invoke(kernel, [left.sql, right.sql])))
    }
}

pub fn contains(translator: &mut Translator, site: Site) -> Translated<Operand> {
    translator.of_two_arrays(site, |element| kernel_for!(list::contains, element))
}

pub fn contained(translator: &mut Translator, mut site: Site) -> Translated<Operand> {
    site.arguments.reverse();
    contains(translator, site)
}

pub fn overlaps(translator: &mut Translator, site: Site) -> Translated<Operand> {
    translator.of_two_arrays(site, |element| kernel_for!(list::overlaps, element))
}

pub fn equal(translator: &mut Translator, site: Site) -> Translated<Operand> {
    translator.of_two_arrays(site, |element| kernel_for!(list::equal, element))
}

pub fn unequal(translator: &mut Translator, site: Site) -> Translated<Operand> {
    Ok(equal(translator, site)?.map(sql::not))
}

pub fn cardinality(_: &mut Translator, site: Site) -> Translated<Operand> {
    let [array] = exactly(site.arguments)?;
    Ok(Operand::new(sql::cast(sql::call("len", [array.sql]), &Physical::Integer), Type::Int4))
}

pub fn length(translator: &mut Translator, site: Site) -> Translated<Operand> {
    let [array, dimension] = exactly(site.arguments)?;
    Ok(Operand::new(
        translator.invoke(kernel!(list::length), [sql::call("len", [array.sql]), dimension.sql]),
        Type::Int4,
    ))
}
