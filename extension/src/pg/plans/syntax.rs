//! A safe view of every kind of planned expression that can be pushed down.

use std::ffi::c_void;

use pgrx::pg_sys::{self, Datum, NodeTag, Oid};
use pgrx::{is_a, pg_guard};

use super::expression::Expression;
use super::list;
use super::names::owned_text;

/// A function, or the function behind an operator, and what it is applied to.
pub struct Application {
    pub function: Oid,
    pub arguments: Vec<Expression>,
    pub collation: Oid,
}

pub struct AggregateCall {
    /// With the direct arguments first.
    pub application: Application,
    /// The equality that `DISTINCT` goes by.
    pub distinct_by: Option<Oid>,
    /// The operators of `ORDER BY` or `WITHIN GROUP`.
    pub order_by: Vec<Oid>,
    pub is_ordered_set: bool,
    pub filter: Option<Expression>,
}

pub enum Syntax {
    Column {
        relation: i32,
        number: i16,
    },
    /// An expression that the planner computes below an outer join, and hands up like a column.
    Placeholder(u32),
    Constant(Option<Datum>),
    /// One that the client or the calling function supplies, or one that another part of the plan computes.
    Parameter {
        is_external: bool,
    },
    Call(Application),
    /// A call of a set-returning function.
    Expansion(Application),
    Quantified {
        comparison: Application,
        all: bool,
    },
    Distinct(Application),
    NullIf(Application),
    And(Vec<Expression>),
    Or(Vec<Expression>),
    Not(Expression),
    /// `IS [NOT] TRUE` or `FALSE`, and without a value `IS [NOT] NULL` or `UNKNOWN`.
    Is {
        operand: Expression,
        value: Option<bool>,
        negated: bool,
    },
    Case {
        subject: Option<Expression>,
        arms: Vec<(Expression, Expression)>,
        otherwise: Expression,
    },
    /// Stands for the subject of the nearest `CASE`.
    CaseSubject,
    Coalesce(Vec<Expression>),
    Extreme {
        greatest: bool,
        arguments: Vec<Expression>,
        collation: Oid,
    },
    Relabel(Expression),
    /// A cast by way of the value's text.
    CastThroughText(Expression),
    /// A cast of every element, and whether that leaves them as they are.
    ArrayCast {
        array: Expression,
        only_relabels: bool,
    },
    Array(Vec<Expression>),
    Subscript {
        container: Expression,
        index: Expression,
    },
    Slice {
        container: Expression,
        lower: Option<Expression>,
        upper: Option<Expression>,
    },
    Aggregate(AggregateCall),
    /// One that runs for each row.
    Subquery,
    /// A window function or `GROUPING`, which only the plan node made for it can evaluate.
    NodeBound,
    Other,
}

/// # Safety
/// `raw` is null or an expression that outlives the result.
pub(super) unsafe fn optional<T>(raw: *mut T) -> Option<Expression> {
    // SAFETY: as the caller promised.
    (!raw.is_null()).then(|| unsafe { Expression::from_raw(raw.cast()) })
}

impl Expression {
    pub fn syntax(self) -> Syntax {
        macro_rules! node {
            ($type:ident) => {
                &*self.raw().cast::<pg_sys::$type>()
            };
        }
        // SAFETY: each node is read as what its tag says, and its parts live as long as it does.
        unsafe {
            let one = |raw| Self::from_raw(raw);
            let applied =
                |function, arguments, collation| Application { function, arguments: Self::list(arguments), collation };
            let operator = || {
                let call = node!(OpExpr);
                applied(pg_sys::get_opcode(call.opno), call.args, call.inputcollid)
            };
            match (*self.raw()).type_ {
                NodeTag::T_Var => Syntax::Column { relation: node!(Var).varno, number: node!(Var).varattno },
                NodeTag::T_PlaceHolderVar => Syntax::Placeholder(node!(PlaceHolderVar).phid),
                NodeTag::T_Const => Syntax::Constant((!node!(Const).constisnull).then_some(node!(Const).constvalue)),
                NodeTag::T_Param => {
                    Syntax::Parameter { is_external: node!(Param).paramkind == pg_sys::ParamKind::PARAM_EXTERN }
                }
                NodeTag::T_FuncExpr => {
                    let call = node!(FuncExpr);
                    let application = applied(call.funcid, call.args, call.inputcollid);
                    if call.funcretset { Syntax::Expansion(application) } else { Syntax::Call(application) }
                }
                NodeTag::T_OpExpr if node!(OpExpr).opretset => Syntax::Expansion(operator()),
                NodeTag::T_OpExpr => Syntax::Call(operator()),
                NodeTag::T_DistinctExpr => Syntax::Distinct(operator()),
                NodeTag::T_NullIfExpr => Syntax::NullIf(operator()),
                NodeTag::T_ScalarArrayOpExpr => {
                    let call = node!(ScalarArrayOpExpr);
                    let comparison = applied(pg_sys::get_opcode(call.opno), call.args, call.inputcollid);
                    Syntax::Quantified { comparison, all: !call.useOr }
                }
                NodeTag::T_BoolExpr => match (node!(BoolExpr).boolop, Self::list(node!(BoolExpr).args)) {
                    (pg_sys::BoolExprType::AND_EXPR, terms) => Syntax::And(terms),
                    (pg_sys::BoolExprType::OR_EXPR, terms) => Syntax::Or(terms),
                    (_, terms) => Syntax::Not(terms[0]),
                },
                NodeTag::T_NullTest if !node!(NullTest).argisrow => {
                    let negated = node!(NullTest).nulltesttype == pg_sys::NullTestType::IS_NOT_NULL;
                    Syntax::Is { operand: one(node!(NullTest).arg), value: None, negated }
                }
                NodeTag::T_BooleanTest => {
                    use pg_sys::BoolTestType::*;
                    let test = node!(BooleanTest).booltesttype;
                    let value =
                        (!matches!(test, IS_UNKNOWN | IS_NOT_UNKNOWN)).then_some(matches!(test, IS_TRUE | IS_NOT_TRUE));
                    let negated = matches!(test, IS_NOT_TRUE | IS_NOT_FALSE | IS_NOT_UNKNOWN);
                    Syntax::Is { operand: one(node!(BooleanTest).arg), value, negated }
                }
                NodeTag::T_CaseExpr => {
                    let case = node!(CaseExpr);
                    let arms =
                        list::pointers::<pg_sys::CaseWhen>(case.args).map(|arm| (one((*arm).expr), one((*arm).result)));
                    Syntax::Case { subject: optional(case.arg), arms: arms.collect(), otherwise: one(case.defresult) }
                }
                NodeTag::T_CaseTestExpr => Syntax::CaseSubject,
                NodeTag::T_CoalesceExpr => Syntax::Coalesce(Self::list(node!(CoalesceExpr).args)),
                NodeTag::T_MinMaxExpr => {
                    let call = node!(MinMaxExpr);
                    let greatest = call.op == pg_sys::MinMaxOp::IS_GREATEST;
                    Syntax::Extreme { greatest, arguments: Self::list(call.args), collation: call.inputcollid }
                }
                NodeTag::T_RelabelType => Syntax::Relabel(one(node!(RelabelType).arg)),
                NodeTag::T_CoerceViaIO => Syntax::CastThroughText(one(node!(CoerceViaIO).arg)),
                NodeTag::T_ArrayCoerceExpr => {
                    let cast = node!(ArrayCoerceExpr);
                    let relabelled = |operand: Self| matches!(operand.syntax(), Syntax::CaseSubject);
                    let only_relabels =
                        matches!(one(cast.elemexpr).syntax(), Syntax::Relabel(operand) if relabelled(operand));
                    Syntax::ArrayCast { array: one(cast.arg), only_relabels }
                }
                NodeTag::T_ArrayExpr if !node!(ArrayExpr).multidims => {
                    Syntax::Array(Self::list(node!(ArrayExpr).elements))
                }
                NodeTag::T_SubscriptingRef if node!(SubscriptingRef).refassgnexpr.is_null() => {
                    let access = node!(SubscriptingRef);
                    let bounds = |bounds| {
                        list::pointers::<pg_sys::Expr>(bounds).map(|bound| optional(bound)).collect::<Vec<_>>()
                    };
                    let container = one(access.refexpr);
                    match (&bounds(access.reflowerindexpr)[..], &bounds(access.refupperindexpr)[..]) {
                        ([], &[Some(index)]) => Syntax::Subscript { container, index },
                        (&[lower], &[upper]) => Syntax::Slice { container, lower, upper },
                        _ => Syntax::Other,
                    }
                }
                NodeTag::T_Aggref => {
                    let call = node!(Aggref);
                    let mut application = applied(call.aggfnoid, call.aggdirectargs, call.inputcollid);
                    let entries = list::pointers::<pg_sys::TargetEntry>(call.args);
                    application.arguments.extend(entries.map(|entry| one((*entry).expr)));
                    let clauses = |clauses| list::pointers::<pg_sys::SortGroupClause>(clauses);
                    Syntax::Aggregate(AggregateCall {
                        application,
                        distinct_by: clauses(call.aggdistinct).next().map(|clause| (*clause).eqop),
                        order_by: clauses(call.aggorder).map(|clause| (*clause).sortop).collect(),
                        is_ordered_set: call.aggkind as u8 != b'n',
                        filter: optional(call.aggfilter),
                    })
                }
                NodeTag::T_SubPlan | NodeTag::T_AlternativeSubPlan => Syntax::Subquery,
                NodeTag::T_WindowFunc | NodeTag::T_GroupingFunc => Syntax::NodeBound,
                _ => Syntax::Other,
            }
        }
    }

    /// The expressions directly inside this one.
    pub fn parts(self) -> Vec<Self> {
        #[pg_guard]
        unsafe extern "C-unwind" fn collect(node: *mut pg_sys::Node, parts: *mut c_void) -> bool {
            // SAFETY: PostgreSQL passes a part of the expression, and our vector.
            unsafe {
                if is_a(node, NodeTag::T_List) {
                    return pg_sys::expression_tree_walker(node, Some(collect), parts);
                }
                (*parts.cast::<Vec<Expression>>()).extend(optional(node));
            }
            false
        }

        let mut parts = Vec::new();
        // SAFETY: the expression is valid, and the vector outlives the walk, which checks the stack's depth.
        unsafe { pg_sys::expression_tree_walker(self.raw(), Some(collect), (&raw mut parts).cast()) };
        parts
    }

    pub fn type_modifier(self) -> i32 {
        // SAFETY: the expression is valid.
        unsafe { pg_sys::exprTypmod(self.raw()) }
    }

    pub fn collation(self) -> Oid {
        // SAFETY: the expression is valid.
        unsafe { pg_sys::exprCollation(self.raw()) }
    }

    pub fn is_same_as(self, other: Self) -> bool {
        // SAFETY: both are valid.
        unsafe { pg_sys::equal(self.raw().cast(), other.raw().cast()) }
    }

    pub fn is_volatile(self) -> bool {
        // SAFETY: the expression is valid.
        unsafe { pg_sys::contain_volatile_functions(self.raw()) }
    }

    pub fn returns_set(self) -> bool {
        // SAFETY: the expression is valid.
        unsafe { pg_sys::expression_returns_set(self.raw()) }
    }

    /// A copy whose columns are read at their own relation, before any outer join can make them NULL.
    pub fn at_scan(self) -> Self {
        fn reset(expression: Expression) {
            if let Syntax::Column { relation, number } = expression.syntax() {
                let (type_oid, modifier) = (expression.type_oid(), expression.type_modifier());
                // SAFETY: the node is a column in our own copy.
                unsafe {
                    *expression.raw().cast() =
                        *pg_sys::makeVar(relation, number, type_oid, modifier, expression.collation(), 0);
                }
            }
            expression.parts().into_iter().for_each(reset);
        }

        let copy = self.copy();
        reset(copy);
        copy
    }

    pub fn copy(self) -> Self {
        // SAFETY: the copy of an expression is one.
        unsafe { Self::from_raw(pg_sys::copyObjectImpl(self.raw().cast()).cast()) }
    }
}

/// A function's name, and whether it is PostgreSQL's own.
pub fn function_name(function: Oid) -> (String, bool) {
    // SAFETY: a cache lookup, which returns a string or null.
    let name = unsafe { owned_text(pg_sys::get_func_name(function)) };
    (name.unwrap_or_default(), function.to_u32() < pg_sys::FirstGenbkiObjectId)
}

/// Whether the type, such as `record`, stands for others.
pub fn is_pseudo_type(type_oid: Oid) -> bool {
    // SAFETY: a cache lookup.
    unsafe { pg_sys::get_typtype(type_oid) as u8 == pg_sys::TYPTYPE_PSEUDO }
}

/// The operator's name, if it belongs to this extension.
pub fn operator_name_in(extension: &std::ffi::CStr, operator: Oid) -> Option<String> {
    // SAFETY: catalog look-ups, which take any OID and any name.
    unsafe {
        let extension = pg_sys::get_extension_oid(extension.as_ptr(), true);
        let is_member = extension != Oid::INVALID
            && pg_sys::getExtensionOfObject(pg_sys::OperatorRelationId, operator) == extension;
        is_member.then(|| owned_text(pg_sys::get_opname(operator)))?
    }
}
