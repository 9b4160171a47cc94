//! Decides which databases need a worker, and starts them.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use pgrx::bgworkers::{BackgroundWorkerBuilder, BackgroundWorkerStatus, BgWorkerStartTime, DynamicBackgroundWorker};
use pgrx::pg_guard;
use pgrx::pg_sys::{Datum, Oid};

use crate::pg::process;
use crate::pg::shared::shared;
use crate::pg::value::Timestamp;
use crate::{settings, stores};

/// How often we look for new databases.
const NAP: Duration = Duration::from_secs(10);
/// The pause after a worker that failed, or that found a table busy with a pass that someone called.
const RETRY: Duration = Duration::from_secs(5);
/// Every database is visited this often, in case a change of schedule went unannounced, as by a prepared transaction.
const LONGEST_ABSENCE: Duration = Duration::from_secs(3600);

fn after(pause: Duration) -> Timestamp {
    Timestamp(Timestamp::now().0 + pause.as_micros() as i64)
}

fn described(name: &str, function: &str) -> BackgroundWorkerBuilder {
    BackgroundWorkerBuilder::new(name).set_library("coldfront").set_function(function).enable_spi_access()
}

pub fn install() {
    // On a standby it only tends the cache, until that is promoted.
    described("ColdFront launcher", "coldfront_launcher")
        .set_start_time(BgWorkerStartTime::ConsistentState)
        .set_restart_time(Some(RETRY))
        .load();
}

#[derive(Default)]
struct Launcher {
    /// When each database that has no worker needs one.
    visits: HashMap<Oid, Timestamp>,
    /// By place in `Shared::next_visits`.
    workers: HashMap<usize, (Oid, DynamicBackgroundWorker)>,
}

#[pg_guard]
#[unsafe(no_mangle)]
extern "C-unwind" fn coldfront_launcher(_argument: Datum) {
    process::start_worker(None);
    shared().launcher_pid.store(process::own_pid(), Ordering::SeqCst);
    let (mut launcher, mut trimmed_at) = (Launcher::default(), None::<Instant>);
    loop {
        if process::reload_settings_if_asked() || trimmed_at.is_none_or(|time| time.elapsed() > LONGEST_ABSENCE) {
            stores::trim_cache();
            trimmed_at = Some(Instant::now());
        }
        process::sleep(if process::is_standby() || !settings::run_schedules() { NAP } else { launcher.dispatch() });
    }
}

impl Launcher {
    /// Starts the workers that are due, and gives how long to sleep. A worker that ends wakes us.
    fn dispatch(&mut self) -> Duration {
        self.collect_workers();
        let (now, databases) = (Timestamp::now(), process::connectable_databases());
        self.visits.retain(|database, _| databases.contains(database));
        for &database in databases.iter().filter(|&database| self.workers.values().all(|(busy, _)| busy != database)) {
            self.visits.entry(database).or_insert(now);
        }
        for place in &shared().rescheduled_databases {
            self.visits.insert(place.swap(0, Ordering::SeqCst).into(), now);
        }
        self.visits.remove(&Oid::INVALID);
        for place in 0..shared().next_visits.len() {
            let idle =
                self.visits.iter().filter(|(database, _)| self.workers.values().all(|(busy, _)| busy != *database));
            let Some((&database, &time)) = idle.min_by_key(|(_, time)| **time) else { break };
            if time > now {
                return NAP.min(Duration::from_micros((time.0 - now.0) as u64) + Duration::from_millis(1));
            } else if !self.workers.contains_key(&place) {
                self.start_worker(place, database);
            }
        }
        Duration::from_secs(1)
    }

    fn collect_workers(&mut self) {
        let has_ended = |_: &usize, (_, worker): &mut (Oid, DynamicBackgroundWorker)| {
            matches!(worker.pid(), Err(BackgroundWorkerStatus::Stopped))
        };
        for (place, (database, _)) in self.workers.extract_if(has_ended) {
            let asked_for = Timestamp(shared().next_visits[place].load(Ordering::SeqCst));
            let time = if asked_for > Timestamp::now() { asked_for.min(after(LONGEST_ABSENCE)) } else { after(RETRY) };
            // There is an entry already if its schedules changed meanwhile.
            self.visits.entry(database).or_insert(time);
        }
    }

    fn start_worker(&mut self, place: usize, database: Oid) {
        shared().next_visits[place].store(0, Ordering::SeqCst);
        let argument = Datum::from(place << 32 | database.to_u32() as usize);
        match described("ColdFront worker", "coldfront_worker")
            .set_argument(Some(argument))
            .set_notify_pid(process::own_pid())
            .load_dynamic()
        {
            Ok(worker) => {
                self.visits.remove(&database);
                self.workers.insert(place, (database, worker));
            }
            Err(_) => {
                pgrx::log!("ColdFront could not start a worker; consider raising max_worker_processes");
                self.visits.insert(database, after(RETRY));
            }
        }
    }
}
