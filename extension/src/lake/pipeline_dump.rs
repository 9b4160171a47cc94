//! Carries pipelines and their processed files through `pg_dump`.
//!
//! `coldfront.dumped_pipeline` is always empty. A dump reads a function's rows in its place, as of the snapshot in
//! which it reads the loaded tables, and a restore's rows are taken by a trigger. A restored pipeline is paused: it
//! must not start before its files are back, nor in a copy that was only made to look at.

use pgrx::iter::TableIterator;
use pgrx::prelude::{PgHeapTuple, PgTrigger};
use pgrx::{AllocatedByPostgres, PgLogLevel, name, pg_extern, pg_trigger};
use serde::{Deserialize, Serialize};

use super::pipelines::{Pipeline, ProcessedFile, lock_own};
use crate::pg::error::{Error, OrRaise, Result};
use crate::pg::record::{self, Stored};
use crate::pg::roles;
use crate::pg::snapshot::Snapshot;
use crate::pg::transaction::current_user;
use crate::pg::value::Timestamp;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Pipeline {
        owner: String,
        file_pattern: String,
        command: String,
        search_path: String,
        max_batch_size: Option<i32>,
        max_batches_per_run: Option<i32>,
        schedule: Option<String>,
    },
    File {
        path: String,
        processed_at: i64,
        skipped: bool,
    },
}

/// Each pipeline comes before its files.
#[pg_extern]
fn pipelines_to_dump() -> TableIterator<'static, (name!(pipeline_name, String), name!(entry, String))> {
    let (snapshot, sees_all) =
        (Some(Snapshot::of_statement()), roles::has_privileges_of(current_user(), "pg_read_all_data"));
    let mut rows = Vec::new();
    let pipelines = record::find_as_of::<Pipeline>(snapshot, &[]).into_iter().map(|stored| stored.record);
    for pipeline in pipelines.filter(|it| sees_all || roles::acts_as(current_user(), it.owner)) {
        let Pipeline {
            name,
            id,
            file_pattern,
            command,
            search_path,
            max_batch_size,
            max_batches_per_run,
            schedule,
            ..
        } = pipeline;
        let owner = roles::name(pipeline.owner);
        let definition = Entry::Pipeline {
            owner,
            file_pattern,
            command,
            search_path,
            max_batch_size,
            max_batches_per_run,
            schedule,
        };
        let files =
            record::find_as_of::<ProcessedFile>(snapshot, &[&id]).into_iter().map(|Stored { record: file, .. }| {
                Entry::File { path: file.path, processed_at: file.processed_at.0, skipped: file.skipped }
            });
        let entries = std::iter::once(definition).chain(files);
        rows.extend(entries.map(|entry| (name.clone(), serde_json::to_string(&entry).expect("JSON"))));
    }
    TableIterator::new(rows)
}

#[pg_trigger]
fn restore_pipeline<'a>(
    trigger: &'a PgTrigger<'a>,
) -> Result<Option<PgHeapTuple<'a, AllocatedByPostgres>>, std::convert::Infallible> {
    let column = |name| trigger.new()?.get_by_name::<String>(name).ok()?;
    restore(column("pipeline_name"), &column("entry").unwrap_or_default()).or_raise();
    Ok(None)
}

fn restore(name: Option<String>, entry: &str) -> Result<()> {
    let invalid = |problem: String| Error::invalid_parameter(format!("invalid pipeline in a dump: {problem}"));
    let name = name.ok_or_else(|| invalid("it has no name".into()))?;
    match serde_json::from_str(entry).map_err(|error| invalid(error.to_string()))? {
        Entry::File { path, processed_at, skipped } => {
            record::insert(&ProcessedFile {
                pipeline: lock_own(Some(name))?.id,
                path,
                processed_at: Timestamp(processed_at),
                skipped,
            });
            Ok(())
        }
        Entry::Pipeline {
            owner,
            file_pattern,
            command,
            search_path,
            max_batch_size,
            max_batches_per_run,
            schedule,
        } => {
            if search_path.contains('\0') || command.contains('\0') {
                return Err(invalid("it holds a zero byte".into()));
            }
            let role =
                roles::find(&owner).filter(|&role| role == current_user() || roles::is_superuser(current_user()));
            if role.is_none() {
                let message = format!(
                    "pipeline \"{name}\" now belongs to \"{}\" instead of \"{owner}\"",
                    roles::name(current_user())
                );
                Error::wrong_state(message)
                    .hint("Read its command before you enable it.")
                    .report_as(PgLogLevel::WARNING);
            }
            let pipeline = Pipeline {
                name,
                id: record::next_value(c"serial_number"),
                owner: role.unwrap_or_else(current_user),
                file_pattern,
                command,
                search_path,
                max_batch_size,
                max_batches_per_run,
                schedule,
                enabled: false,
                created_at: Timestamp::now(),
                last_run: None,
                last_error: None,
            };
            pipeline.insert()
        }
    }
}
