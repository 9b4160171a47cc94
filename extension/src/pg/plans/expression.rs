//! A safe view of the few kinds of planned expression that can prune files.

use pgrx::pg_sys::{self, Datum, NodeTag, Oid};

use super::{compat, list};

#[derive(Clone, Copy)]
pub struct Expression(*mut pg_sys::Node);

pub enum Shape {
    Column {
        relation: i32,
        number: i16,
    },
    /// A constant or a client's parameter, whose evaluation cannot fail. Any other parameter may run a subquery.
    Value,
    Operator {
        operator: Oid,
        collation: Oid,
        left: Expression,
        right: Expression,
    },
    /// `left <operator> ANY (right)`.
    Any {
        operator: Oid,
        collation: Oid,
        left: Expression,
        right: Expression,
    },
    NullTest {
        operand: Expression,
        is_null: bool,
    },
    And(Vec<Expression>),
    Or(Vec<Expression>),
    Other,
}

impl Expression {
    /// # Safety
    /// `list` is a list of expressions that stay valid while the results are used.
    pub unsafe fn list(list: *const pg_sys::List) -> Vec<Self> {
        // SAFETY: as the caller promised.
        unsafe { list::pointers(list).map(Self).collect() }
    }

    /// # Safety
    /// As for `list`.
    pub unsafe fn from_raw(raw: *mut pg_sys::Expr) -> Self {
        Self(raw.cast())
    }

    pub fn raw(self) -> *mut pg_sys::Node {
        self.0
    }

    /// Looks through relabellings, which change no value.
    pub fn shape(self) -> Shape {
        // SAFETY: each node is read as what its tag says.
        unsafe {
            match (*self.0).type_ {
                NodeTag::T_RelabelType => Self((*self.0.cast::<pg_sys::RelabelType>()).arg.cast()).shape(),
                NodeTag::T_Var => {
                    let column = &*self.0.cast::<pg_sys::Var>();
                    Shape::Column { relation: column.varno, number: column.varattno }
                }
                NodeTag::T_Const => Shape::Value,
                NodeTag::T_Param if (*self.0.cast::<pg_sys::Param>()).paramkind == pg_sys::ParamKind::PARAM_EXTERN => {
                    Shape::Value
                }
                NodeTag::T_OpExpr => {
                    let call = &*self.0.cast::<pg_sys::OpExpr>();
                    let &[left, right] = &Self::list(call.args)[..] else { return Shape::Other };
                    Shape::Operator { operator: call.opno, collation: call.inputcollid, left, right }
                }
                NodeTag::T_ScalarArrayOpExpr => {
                    let call = &*self.0.cast::<pg_sys::ScalarArrayOpExpr>();
                    let (&[left, right], true) = (&Self::list(call.args)[..], call.useOr) else { return Shape::Other };
                    Shape::Any { operator: call.opno, collation: call.inputcollid, left, right }
                }
                NodeTag::T_NullTest => {
                    let test = &*self.0.cast::<pg_sys::NullTest>();
                    let is_null = test.nulltesttype == pg_sys::NullTestType::IS_NULL;
                    if test.argisrow {
                        Shape::Other
                    } else {
                        Shape::NullTest { operand: Self(test.arg.cast()), is_null }
                    }
                }
                NodeTag::T_BoolExpr => {
                    let joined = &*self.0.cast::<pg_sys::BoolExpr>();
                    match joined.boolop {
                        pg_sys::BoolExprType::AND_EXPR => Shape::And(Self::list(joined.args)),
                        pg_sys::BoolExprType::OR_EXPR => Shape::Or(Self::list(joined.args)),
                        _ => Shape::Other,
                    }
                }
                _ => Shape::Other,
            }
        }
    }

    pub fn type_oid(self) -> Oid {
        // SAFETY: the expression is valid.
        unsafe { pg_sys::exprType(self.0) }
    }

    /// Whether it has one value throughout a scan of `relation`.
    pub fn is_fixed_for(self, relation: i32) -> bool {
        // SAFETY: the expression is valid.
        unsafe {
            let mut columns = std::ptr::null_mut();
            pg_sys::pull_varattnos(self.0, relation as pg_sys::Index, &mut columns);
            columns.is_null() && !pg_sys::contain_volatile_functions(self.0) && !pg_sys::contain_subplans(self.0)
        }
    }

    /// Makes the expression runnable for as long as `parent` is.
    ///
    /// # Safety
    /// `parent` is an initialised node of the plan that the expression belongs to.
    pub unsafe fn prepare(self, parent: *mut pg_sys::PlanState) -> Prepared {
        // SAFETY: as the caller promised.
        unsafe {
            let _query = super::memory::SwitchedTo::new((*(*parent).state).es_query_cxt);
            Prepared { state: pg_sys::ExecInitExpr(self.0.cast(), parent), context: (*parent).ps_ExprContext }
        }
    }
}

pub struct Prepared {
    state: *mut pg_sys::ExprState,
    context: *mut pg_sys::ExprContext,
}

impl Prepared {
    /// The result is in the current memory context, or is a parameter's own value.
    pub fn evaluate(&self) -> Option<Datum> {
        let mut is_null = false;
        // SAFETY: `prepare` made both.
        let value = unsafe { pg_sys::ExecEvalExpr(self.state, self.context, &mut is_null) };
        (!is_null).then_some(value)
    }

    /// For an array: its element type, and the elements that are not NULL.
    pub fn evaluate_array(&self) -> Option<(Oid, Vec<Datum>)> {
        let (mut length, mut by_value, mut alignment) = (0, false, 0);
        let (mut values, mut nulls, mut count) = (std::ptr::null_mut(), std::ptr::null_mut(), 0);
        // SAFETY: the expression's type is checked, and PostgreSQL fills in `count` values and flags.
        unsafe {
            assert_ne!(pg_sys::get_base_element_type(pg_sys::exprType((*self.state).expr.cast())), Oid::INVALID);
            let array = pg_sys::pg_detoast_datum(self.evaluate()?.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
            let element = (*array).elemtype;
            pg_sys::get_typlenbyvalalign(element, &mut length, &mut by_value, &mut alignment);
            pg_sys::deconstruct_array(
                array,
                element,
                length.into(),
                by_value,
                alignment,
                &mut values,
                &mut nulls,
                &mut count,
            );
            Some((
                element,
                (0..count as usize).filter(|&index| !*nulls.add(index)).map(|index| *values.add(index)).collect(),
            ))
        }
    }
}

/// The column numbers of `relation` that the expressions read: 0 for the whole row, and negative for system columns.
///
/// # Safety
/// `expressions` is null or a list of expressions or target entries.
pub unsafe fn columns_read(expressions: *mut pg_sys::List, relation: pg_sys::Index) -> Vec<i16> {
    let mut set = std::ptr::null_mut();
    // SAFETY: as the caller promised.
    let members = unsafe {
        pg_sys::pull_varattnos(expressions.cast(), relation, &mut set);
        list::members(set)
    };
    members.into_iter().map(|member| (member + pg_sys::FirstLowInvalidHeapAttributeNumber) as i16).collect()
}

/// The B-tree operator family that orders a type by default.
pub fn default_order(type_oid: Oid) -> Oid {
    // SAFETY: the type cache keeps its entries for ever.
    unsafe {
        (*pg_sys::lookup_type_cache(pg_sys::getBaseType(type_oid), pg_sys::TYPECACHE_BTREE_OPFAMILY as i32)).btree_opf
    }
}

/// The operator's B-tree strategy number in a family, from 1 for `<` to 5 for `>`, or else 0.
pub fn strategy(operator: Oid, family: Oid) -> i32 {
    // SAFETY: a cache lookup.
    unsafe { pg_sys::get_op_opfamily_strategy(operator, family) }
}

/// Whether strings are equal under the collation only if their bytes are.
pub fn equates_bytes(collation: Oid) -> bool {
    // SAFETY: a cache lookup.
    collation != Oid::INVALID && unsafe { pg_sys::get_collation_isdeterministic(collation) }
}

pub fn orders_bytes(collation: Oid) -> bool {
    collation != Oid::INVALID && compat::collation_is_c(collation)
}
