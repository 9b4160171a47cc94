//! Runs our own SQL as the current user.
//!
//! The search path is always `pg_catalog`, so a user's objects cannot stand in for the ones that
//! we mean. Values travel as parameters, and names through `pg::names`.

use std::ffi::{CStr, CString};

use pgrx::pg_sys::{self, Oid};

use super::error::{Error, Result};
use super::snapshot::{ActiveSnapshot, Snapshot};
use super::transaction::{self, LocalSettings};
use super::value::{FromSql, ToSql};

pub struct Row(pg_sys::HeapTuple, pg_sys::TupleDesc);

impl Row {
    /// The column at this position, from 0. Its SQL type must be exactly `T`'s.
    pub fn get<T: FromSql>(&self, column: usize) -> T {
        let number = column as i32 + 1;
        let mut is_null = false;
        // SAFETY: the row lives until `run` disconnects, and the type is checked before the value is read.
        unsafe {
            assert_eq!(pg_sys::SPI_gettypeid(self.1, number), T::TYPE, "the type of column {column}");
            let datum = pg_sys::SPI_getbinval(self.0, self.1, number, &mut is_null);
            T::from_sql((!is_null).then_some(datum))
        }
    }
}

/// Reads what is committed now, and this transaction's own changes, at any isolation level.
pub fn select<T>(sql: &str, arguments: &[&dyn ToSql], read: impl FnMut(&Row) -> T) -> Vec<T> {
    transaction::make_changes_visible();
    select_as_of(ActiveSnapshot::latest().get(), sql, arguments, read)
}

pub fn select_as_of<T>(snapshot: Snapshot, sql: &str, arguments: &[&dyn ToSql], read: impl FnMut(&Row) -> T) -> Vec<T> {
    let _active = ActiveSnapshot::push(snapshot);
    run(sql, arguments, true, read)
}

/// The first column of the first row, if there is one.
pub fn value<T: FromSql>(sql: &str, arguments: &[&dyn ToSql]) -> Option<T> {
    select(sql, arguments, |row| row.get(0)).into_iter().next()
}

/// Runs a statement that changes something.
pub fn execute(sql: &str, arguments: &[&dyn ToSql]) {
    let _active = ActiveSnapshot::latest();
    run(sql, arguments, false, |_| ());
}

/// Runs SQL that a user wrote, under the user's search path.
pub fn execute_for_user(sql: &str, search_path: &CStr, arguments: &[&dyn ToSql]) -> Result<()> {
    let _active = ActiveSnapshot::latest();
    let refused = || Error::unsupported("the command must not control transactions, or copy to or from the client");
    run_under(search_path, sql, arguments, false, |_| ()).map(drop).ok_or_else(refused)
}

/// Raises the error, if any, that parsing a user's SQL gives.
pub fn check_for_user(sql: &str, arguments: &[&dyn ToSql]) {
    let mut types: Vec<Oid> = arguments.iter().map(|argument| argument.type_oid()).collect();
    // SAFETY: there is a type for each argument, and disconnecting frees the plan.
    unsafe {
        pg_sys::SPI_connect();
        pg_sys::SPI_prepare(super::names::c_text(sql).as_ptr(), types.len() as i32, types.as_mut_ptr());
        pg_sys::SPI_finish();
    }
}

fn run<T>(sql: &str, arguments: &[&dyn ToSql], read_only: bool, read: impl FnMut(&Row) -> T) -> Vec<T> {
    run_under(c"pg_catalog, pg_temp", sql, arguments, read_only, read).unwrap_or_else(|| panic!("SPI refused {sql:?}"))
}

/// `None` for a statement that cannot run in this way.
fn run_under<T>(
    search_path: &CStr,
    sql: &str,
    arguments: &[&dyn ToSql],
    read_only: bool,
    mut read: impl FnMut(&Row) -> T,
) -> Option<Vec<T>> {
    let sql = CString::new(sql).expect("SQL holds no NUL");
    let _settings = LocalSettings::new(&[(c"search_path", search_path)]);
    // SAFETY: the three arrays have one entry per argument. After an error, aborting the
    // (sub)transaction closes the connection.
    unsafe {
        pg_sys::SPI_connect();
        let mut types: Vec<Oid> = arguments.iter().map(|argument| argument.type_oid()).collect();
        let (mut values, nulls): (Vec<_>, Vec<_>) = arguments
            .iter()
            .map(|argument| argument.to_sql().map_or((pg_sys::Datum::null(), b'n'), |datum| (datum, b' ')))
            .unzip();
        let status = pg_sys::SPI_execute_with_args(
            sql.as_ptr(),
            arguments.len() as i32,
            types.as_mut_ptr(),
            values.as_mut_ptr(),
            nulls.as_ptr().cast(),
            read_only,
            0,
        );
        let rows = pg_sys::SPI_tuptable.as_ref().map_or_else(Vec::new, |table| {
            (0..table.numvals as usize).map(|row| read(&Row(*table.vals.add(row), table.tupdesc))).collect()
        });
        pg_sys::SPI_finish();
        (status > 0).then_some(rows)
    }
}
