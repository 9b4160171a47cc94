//! Runs each table's passes on its schedule, in every database, with no set-up.
//!
//! A launcher, connected to no database, starts a worker for a database when one of its tables is
//! due. The worker runs those passes, says when it is next needed, and exits, so no connection idles.

mod launcher;

use std::cell::Cell;
use std::sync::atomic::Ordering;

use coldfront_archiver::Schedule;
use pgrx::pg_sys::{Datum, Oid};
use pgrx::{PgLogLevel, pg_guard};

pub use launcher::install;

use crate::catalog::policy::{Policy, Run};
use crate::pass::{self, Pass, Trigger, janitor};
use crate::pg::error::Result;
use crate::pg::shared::shared;
use crate::pg::transaction::Transactions;
use crate::pg::value::Timestamp;
use crate::pg::{names, process, record};

thread_local! {
    static HAS_RESCHEDULED: Cell<bool> = const { Cell::new(false) };
}

/// Has the launcher look at this database once the transaction commits.
pub fn note_schedule_change() {
    HAS_RESCHEDULED.set(true);
}

/// Call when a transaction ends. A change that finds no free place is noticed at the database's next visit.
pub fn announce_changes(has_committed: bool) {
    if HAS_RESCHEDULED.take() && has_committed {
        let database = process::current_database().to_u32();
        let mut places = shared().rescheduled_databases.iter();
        places.any(|place| {
            place
                .compare_exchange(0, database, Ordering::SeqCst, Ordering::SeqCst)
                .unwrap_or_else(|held| held ^ database)
                == 0
        });
        process::wake(shared().launcher_pid.load(Ordering::SeqCst));
    }
}

/// When the table's next scheduled pass is due. One that was missed, as while the server was down, is due at once.
pub fn next_run(policy: &Policy) -> Option<Timestamp> {
    let schedule = Schedule::parse(policy.schedule.as_deref().filter(|_| policy.enabled)?).ok()?;
    let last_run = record::find::<Run>(&[&policy.table]).pop().map(|run| run.started_at);
    schedule.next_after(last_run.max(Some(policy.changed_at))?.utc()).map(Timestamp::from)
}

/// The argument is the worker's place among those that may run, shifted left by 32, plus its database.
#[pg_guard]
#[unsafe(no_mangle)]
extern "C-unwind" fn coldfront_worker(argument: Datum) {
    let (place, database) = (argument.value() >> 32, Oid::from(argument.value() as u32));
    process::start_worker(Some(database));
    pass::yield_database();
    match visit(&Transactions::of_worker()) {
        Ok(next_visit) => {
            shared().next_visits[place].store(next_visit.map_or(i64::MAX, |time| time.0), Ordering::SeqCst)
        }
        Err(error) => error.report_as(PgLogLevel::WARNING),
    }
}

/// Runs the passes that are due, and gives the time of the next.
fn visit(transactions: &Transactions) -> Result<Option<Timestamp>> {
    if record::find_relation(c"policy").is_none() {
        return Ok(None);
    }
    let timetable = || {
        let policies = record::find::<Policy>(&[]);
        let mut due: Vec<_> =
            policies.iter().filter_map(|policy| Some((next_run(policy)?, policy.table.to_u32()))).collect();
        due.sort();
        Ok(due)
    };
    transactions.run(|| {
        janitor::tidy();
        Ok(())
    })?;
    let now = Timestamp::now();
    for (_, table) in
        transactions.run(timetable)?.into_iter().take_while(|&(time, _)| time <= now && !pass::is_database_wanted())
    {
        process::reload_settings_if_asked();
        let name = names::relation(table.into());
        process::report_activity(&format!("ColdFront pass on \"{name}\""));
        let Some(mut pass) = Pass::begin(transactions, table.into(), Trigger::Schedule) else { continue };
        pass.run_whole();
        match pass.finish() {
            Ok(postponement) => postponement.into_iter().for_each(|reason| reason.report_as(PgLogLevel::LOG)),
            Err(error) => error
                .hint(format!("The scheduled pass on \"{name}\" failed. See coldfront.tables."))
                .report_as(PgLogLevel::WARNING),
        }
    }
    pass::sweep_abandoned(transactions)?;
    let next_pipeline = crate::lake::pipelines::run_due(transactions)?;
    Ok(transactions.run(timetable)?.first().map(|&(time, _)| time).into_iter().chain(next_pipeline).min())
}
