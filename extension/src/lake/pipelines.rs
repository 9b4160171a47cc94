//! Pipelines, which run a command once for each new file.
//!
//! A file is recorded in the transaction that runs the command for it, under a lock on its pipeline. So whatever fails
//! or runs at the same time, it is loaded exactly once.

use std::ffi::CString;

use coldfront_archiver::Schedule;
use pgrx::pg_sys::{FunctionCallInfo, Oid};
use pgrx::{PgLogLevel, pg_extern};

use super::access::Access;
use crate::management::required;
use crate::pg::error::{Error, OrRaise, Result, SqlState};
use crate::pg::lock::Lockable;
use crate::pg::record::{self, Stored, record};
use crate::pg::relation::LockMode;
use crate::pg::transaction::{self, Transactions, refuse_if_read_only};
use crate::pg::value::{Timestamp, ToSql};
use crate::pg::{process, roles, spi};
use crate::{pass, worker};

record! {
    #[derive(Clone)]
    pub struct Pipeline in c"pipeline" by c"pipeline_key" {
        pub name: String,
        /// Tells it from an earlier one of the same name.
        pub id: i64,
        pub owner: Oid,
        pub file_pattern: String,
        pub command: String,
        pub search_path: String,
        /// `None` if the command takes one file at a time.
        pub max_batch_size: Option<i32>,
        pub max_batches_per_run: Option<i32>,
        pub schedule: Option<String>,
        /// Whether the schedule applies.
        pub enabled: bool,
        pub created_at: Timestamp,
        pub last_run: Option<Timestamp>,
        pub last_error: Option<String>,
    }
}

record! {
    pub struct ProcessedFile in c"processed_file" by c"processed_file_key" {
        pub pipeline: i64,
        pub path: String,
        pub processed_at: Timestamp,
        pub skipped: bool,
    }
}

/// Keeps others from running, changing or creating a pipeline of this name until the transaction ends.
fn lock(name: &str) -> Option<Stored<Pipeline>> {
    let hash = u32::from_le_bytes(*blake3::hash(name.as_bytes()).as_bytes().first_chunk().expect("32 bytes"));
    Lockable::object(record::relation_oid(c"pipeline"), hash.into()).lock(LockMode::Exclusive).keep_until_commit();
    record::find_one(&[&name])
}

pub(super) fn lock_own(name: Option<String>) -> Result<Stored<Pipeline>> {
    let name = required("the pipeline's name", name)?;
    let check = |found: Option<Stored<Pipeline>>| match found {
        None => Err(Error::new(SqlState::ERRCODE_UNDEFINED_OBJECT, format!("pipeline \"{name}\" does not exist"))),
        Some(found) if roles::acts_as(transaction::current_user(), found.owner) => Ok(found),
        Some(_) => {
            Err(Error::new(SqlState::ERRCODE_INSUFFICIENT_PRIVILEGE, format!("must be owner of pipeline \"{name}\"")))
        }
    };
    // Checked first as well, so that a stranger cannot hold the lock.
    check(record::find_one(&[&name]))?;
    check(lock(&name))
}

fn too_few() -> Error {
    Error::invalid_parameter("max_batch_size and max_batches_per_run must be at least 1")
}

impl Pipeline {
    pub(super) fn insert(&self) -> Result<()> {
        self.schedule.as_deref().map(Schedule::parse).transpose()?;
        if [self.max_batch_size, self.max_batches_per_run].into_iter().flatten().any(|limit| limit < 1) {
            return Err(too_few());
        } else if lock(&self.name).is_some() {
            return Err(Error::new(
                SqlState::ERRCODE_DUPLICATE_OBJECT,
                format!("pipeline \"{}\" already exists", self.name),
            ));
        }
        record::insert(self);
        worker::note_schedule_change();
        Ok(())
    }

    fn is_processed(&self, path: &String) -> bool {
        record::find_one::<ProcessedFile>(&[&self.id, path]).is_some()
    }

    fn mark(&self, path: String, skipped: bool) {
        record::insert(&ProcessedFile { pipeline: self.id, path, processed_at: Timestamp::now(), skipped });
    }

    /// The new files in order, cut into the batches of one run.
    fn batches(&self) -> Result<Vec<Vec<String>>> {
        let mut access = Access::of(self.owner);
        let found = access.find_data(&access.readable(&self.file_pattern)?)?;
        let new: Vec<_> = found.into_iter().map(|file| file.url).filter(|path| !self.is_processed(path)).collect();
        let batches = new.chunks(self.max_batch_size.unwrap_or(1) as usize).map(<[_]>::to_vec);
        Ok(batches.take(self.max_batches_per_run.map_or(usize::MAX, |most| most as usize)).collect())
    }

    fn load(&self, mut paths: Vec<String>) -> Result<()> {
        let is_still_there = lock(&self.name).is_some_and(|now| now.id == self.id);
        paths.retain(|path| is_still_there && !self.is_processed(path));
        let Some(first) = paths.first() else { return Ok(()) };
        let argument: &dyn ToSql = if self.max_batch_size.is_some() { &paths } else { first };
        let search_path = CString::new(self.search_path.as_str()).expect("PostgreSQL's text holds no NUL");
        transaction::as_owner(self.owner, || spi::execute_for_user(&self.command, &search_path, &[argument]))?;
        paths.into_iter().for_each(|path| self.mark(path, false));
        Ok(())
    }

    fn note_run(&self, error: Option<&Error>) {
        if let Some(mut stored) = lock(&self.name).filter(|now| now.id == self.id) {
            (stored.record.last_run, stored.record.last_error) = (Some(Timestamp::now()), error.map(Error::to_string));
            stored.save();
        }
    }

    fn run_in_this_transaction(&self) -> Result<()> {
        self.batches()?.into_iter().try_for_each(|paths| self.load(paths))?;
        self.note_run(None);
        Ok(())
    }

    /// Commits each batch, and stops at the first that fails, so that files are loaded in order.
    fn run(&self, transactions: &Transactions) -> Result<()> {
        let outcome = transactions.run(|| self.batches()).and_then(|batches| {
            batches.into_iter().take_while(|_| !pass::is_database_wanted()).try_for_each(|paths| {
                let context =
                    format!("pipeline \"{}\" failed on the batch that starts with \"{}\"", self.name, paths[0]);
                transactions.run(|| self.load(paths)).map_err(|error| error.within(context))
            })
        });
        transactions.run(|| {
            self.note_run(outcome.as_ref().err());
            Ok(())
        })?;
        outcome
    }

    fn next_run(&self) -> Option<Timestamp> {
        let schedule = Schedule::parse(self.schedule.as_deref().filter(|_| self.enabled)?).ok()?;
        schedule.next_after(self.last_run.unwrap_or(self.created_at).utc()).map(Timestamp::from)
    }
}

/// Runs the pipelines that are due, and gives the time of the next.
pub fn run_due(transactions: &Transactions) -> Result<Option<Timestamp>> {
    let all =
        || transactions.run(|| Ok(record::find::<Pipeline>(&[]).into_iter().map(|it| it.record).collect::<Vec<_>>()));
    for pipeline in all()?.iter().filter(|it| it.next_run().is_some_and(|time| time <= Timestamp::now())) {
        process::report_activity(&format!("ColdFront pipeline \"{}\"", pipeline.name));
        if let Err(error) = pipeline.run(transactions) {
            error
                .hint("See coldfront.pipelines. The batch is tried again at the next run.")
                .report_as(PgLogLevel::WARNING);
        }
    }
    Ok(all()?.iter().filter_map(Pipeline::next_run).min())
}

#[pg_extern]
#[expect(clippy::too_many_arguments, reason = "the SQL interface")]
fn create_file_list_pipeline(
    name: Option<String>,
    file_pattern: Option<String>,
    command: Option<String>,
    batched: Option<bool>,
    max_batch_size: Option<i32>,
    schedule: Option<String>,
    execute_immediately: Option<bool>,
    max_batches_per_run: Option<i32>,
) {
    refuse_if_read_only(c"coldfront.create_file_list_pipeline()");
    let create = || {
        let pipeline = Pipeline {
            name: required("the pipeline's name", name)?,
            id: record::next_value(c"serial_number"),
            owner: transaction::current_user(),
            file_pattern: required("file_pattern", file_pattern)?,
            command: required("command", command)?,
            search_path: process::search_path(),
            max_batch_size: required("batched", batched)?.then(|| max_batch_size.unwrap_or(i32::MAX)),
            max_batches_per_run,
            schedule,
            enabled: true,
            created_at: Timestamp::now(),
            last_run: None,
            last_error: None,
        };
        Access::of_current_user().readable(&pipeline.file_pattern)?;
        if max_batch_size.is_some_and(|size| size < 1) {
            return Err(too_few());
        }
        pipeline.insert()?;
        let (one, many) = (String::new(), Vec::<String>::new());
        spi::check_for_user(&pipeline.command, &[if pipeline.max_batch_size.is_some() { &many } else { &one }]);
        if required("execute_immediately", execute_immediately)? { pipeline.run_in_this_transaction() } else { Ok(()) }
    };
    create().or_raise();
}

#[pg_extern]
fn execute_pipeline(name: Option<String>, call: FunctionCallInfo) {
    refuse_if_read_only(c"coldfront.execute_pipeline()");
    let pipeline = lock_own(name).or_raise().record;
    // SAFETY: this is the procedure's own call information.
    match unsafe { Transactions::of_procedure(call, c"coldfront.execute_pipeline()") } {
        Ok(transactions) => pipeline.run(&transactions),
        Err(_) => pipeline.run_in_this_transaction(),
    }
    .or_raise();
}

#[pg_extern]
fn skip_file(name: Option<String>, path: Option<String>) {
    refuse_if_read_only(c"coldfront.skip_file()");
    let (pipeline, path) = (lock_own(name).or_raise(), required("path", path).or_raise());
    if !pipeline.is_processed(&path) {
        pipeline.mark(path, true);
    }
}

#[pg_extern]
fn enable_pipeline(name: Option<String>, enabled: Option<bool>) {
    refuse_if_read_only(c"coldfront.enable_pipeline()");
    let mut pipeline = lock_own(name).or_raise();
    pipeline.enabled = required("enabled", enabled).or_raise();
    pipeline.save();
    worker::note_schedule_change();
}

#[pg_extern]
fn drop_pipeline(name: Option<String>) {
    refuse_if_read_only(c"coldfront.drop_pipeline()");
    let pipeline = lock_own(name).or_raise().delete();
    record::find::<ProcessedFile>(&[&pipeline.id]).into_iter().for_each(|file| drop(file.delete()));
}
