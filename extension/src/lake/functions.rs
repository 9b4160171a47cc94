//! The functions in the schema `lake_file`.

use pgrx::iter::TableIterator;
use pgrx::{name, pg_extern};

use super::access::Access;
use super::definition::type_name;
use super::files::Files;
use crate::pg::definition::Setting;
use crate::pg::error::{Error, OrRaise, Result, SqlState};
use crate::pg::transaction::refuse_if_read_only;
use crate::pg::value::Timestamp;
use crate::settings;

/// The time travels as the `bigint` that a `timestamptz` is.
#[pg_extern]
fn lake_file_list(
    pattern: &str,
) -> TableIterator<'static, (name!(path, String), name!(size, i64), name!(modified, i64), name!(etag, Option<String>))>
{
    let mut access = Access::of_current_user();
    let found = access.readable(pattern).and_then(|url| access.find(&url)).or_raise();
    TableIterator::new(
        found.into_iter().map(|file| (file.url, file.size as i64, Timestamp::from(file.modified).0, file.etag)),
    )
}

#[pg_extern]
fn lake_file_preview(
    url: Option<&str>,
    format: Option<&str>,
    compression: Option<&str>,
    header: Option<bool>,
    delimiter: Option<&str>,
) -> TableIterator<'static, (name!(column_name, String), name!(column_type, String))> {
    let header = header.map(|header| header.to_string());
    let given =
        [("format", format), ("compression", compression), ("header", header.as_deref()), ("delimiter", delimiter)];
    let settings: Vec<_> = given.into_iter().filter_map(|(name, value)| Some(Setting::new(name, value?))).collect();
    let infer = |url| Files::find(Access::of_current_user(), url, super::options(&settings, &[])?, false)?.infer();
    let columns = url.map_or_else(Vec::new, |url| infer(url).or_raise().columns);
    TableIterator::new(columns.into_iter().map(|(name, sql_type)| (name, type_name(&sql_type, &mut |_, _| ()))))
}

#[pg_extern]
fn lake_file_exists(url: &str) -> bool {
    Access::of_current_user().look_up(url).or_raise().1.is_some()
}

#[pg_extern]
fn lake_file_size(url: &str) -> i64 {
    Access::of_current_user().find_one(url).or_raise().size as i64
}

#[pg_extern]
fn lake_file_delete(url: &str) {
    refuse_if_read_only(c"lake_file.delete()");
    delete(url).or_raise();
}

fn delete(url: &str) -> Result<()> {
    let (store, path) = Access::of_current_user().writable(url)?;
    if !settings::delete_file_function_is_enabled() {
        return Err(Error::new(SqlState::ERRCODE_INSUFFICIENT_PRIVILEGE, "lake_file.delete() is turned off").hint(
            "A superuser can turn on coldfront.enable_delete_file_function for the server, a database or a role.",
        ));
    }
    Ok(store.delete(&path)?)
}
