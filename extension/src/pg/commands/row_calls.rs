//! The functions that PostgreSQL calls for each row written: a guard's check and the trigger that clamps.

use pgrx::pg_sys::{self, Datum, FunctionCallInfo, Oid};
use pgrx::{Internal, pg_extern, pg_func_extra};

use super::error::{Error, SqlState};
use super::list;
use super::relation::{Columns, Relation};
use crate::ddl::{clamping, guards};

#[pg_extern]
fn is_storable(fcinfo: FunctionCallInfo) -> bool {
    guards::is_storable(FunctionCall(fcinfo))
}

#[pg_extern]
fn clamp_value(fcinfo: FunctionCallInfo) -> Internal {
    clamping::clamp_value(FunctionCall(fcinfo)).into()
}

#[pg_extern]
fn clamp_row(fcinfo: FunctionCallInfo) -> Internal {
    let mut trigger = TriggerCall::before_row(FunctionCall(fcinfo));
    clamping::clamp_row(&mut trigger);
    Some(Datum::from(trigger.row)).into()
}

/// The call that is under way.
#[derive(Clone, Copy)]
pub struct FunctionCall(FunctionCallInfo);

impl FunctionCall {
    /// The only argument of a strict function.
    pub fn argument(self) -> Datum {
        // SAFETY: the call is under way, and was declared with an argument.
        unsafe { pgrx::pg_getarg_datum_raw(self.0, 0) }
    }

    /// The type and modifier of that argument.
    pub fn argument_type(self) -> (Oid, i32) {
        // SAFETY: the call is under way, and its expression's tag is checked before it is read.
        unsafe {
            let function = (*self.0).flinfo;
            let call = (*function).fn_expr;
            let is_call = pgrx::is_a(call, pg_sys::NodeTag::T_FuncExpr);
            let argument = is_call.then(|| list::pointers((*call.cast::<pg_sys::FuncExpr>()).args).next()).flatten();
            (pg_sys::get_fn_expr_argtype(function, 0), argument.map_or(-1, |argument| pg_sys::exprTypmod(argument)))
        }
    }

    /// A value that is made by the statement's first call and kept for the others. A function has only one.
    pub fn cached<'a, T>(self, make: impl FnOnce() -> T) -> &'a T {
        // SAFETY: the value lives as long as the call record, which outlives the call.
        unsafe { &*pg_func_extra(self.0, make).into_pg() }
    }
}

/// A trigger's view of a row that is about to be written.
pub struct TriggerCall {
    call: FunctionCall,
    table: Relation<'static>,
    row: pg_sys::HeapTuple,
}

impl TriggerCall {
    fn before_row(call: FunctionCall) -> Self {
        // SAFETY: the call is under way, and is known to be a trigger's before its context is read.
        unsafe {
            let data = pgrx::called_as_trigger(call.0).then(|| &*(*call.0).context.cast::<pg_sys::TriggerData>());
            let Some(data) =
                data.filter(|data| pgrx::trigger_fired_before(data.tg_event) && !data.tg_trigtuple.is_null())
            else {
                let state = SqlState::ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED;
                Error::new(state, "coldfront.clamp_row() must be fired before each row").raise()
            };
            let row = if pgrx::trigger_fired_by_update(data.tg_event) { data.tg_newtuple } else { data.tg_trigtuple };
            Self { call, table: Relation::from_raw(data.tg_relation), row }
        }
    }

    pub fn call(&self) -> FunctionCall {
        self.call
    }

    pub fn columns(&self) -> Columns<'static> {
        self.table.columns()
    }

    pub fn get(&self, column: i16) -> Option<Datum> {
        let mut is_null = false;
        // SAFETY: the row is of this table; a number that is not one of its columns gives NULL.
        let value = unsafe { pg_sys::SPI_getbinval(self.row, self.columns().raw(), column.into(), &mut is_null) };
        (!is_null).then_some(value)
    }

    pub fn set(&mut self, column: i16, value: Option<Datum>) {
        let (mut column, mut is_null, mut value) = (column.into(), value.is_none(), value.unwrap_or(Datum::null()));
        let columns = self.columns().raw();
        // SAFETY: the row is of this table, and each array has the one entry that is announced.
        self.row = unsafe {
            pg_sys::heap_modify_tuple_by_cols(self.row, columns, 1, &raw mut column, &raw mut value, &raw mut is_null)
        };
    }
}
