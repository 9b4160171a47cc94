//! The `coldfront.*` settings.

use std::ffi::{CStr, CString};
use std::time::Duration;

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, PostgresGucEnum};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PostgresGucEnum)]
pub enum Pushdown {
    #[name = c"auto"]
    Auto,
    #[name = c"always"]
    Always,
    #[name = c"never"]
    Never,
}

/// Any role may set `max_threads`, and must not use up the threads of the whole machine.
const MOST_THREADS: i32 = 256;

static WAREHOUSE: GucSetting<Option<CString>> = GucSetting::<Option<CString>>::new(None);
static PUSHDOWN: GucSetting<Pushdown> = GucSetting::<Pushdown>::new(Pushdown::Auto);
static MEMORY_LIMIT_KB: GucSetting<i32> = GucSetting::<i32>::new(1024 * 1024);
static MAX_THREADS: GucSetting<i32> = GucSetting::<i32>::new(0);
static MAX_ENGINE_SESSIONS: GucSetting<i32> = GucSetting::<i32>::new(8);
static RUN_SCHEDULES: GucSetting<bool> = GucSetting::<bool>::new(true);
static LOCK_BUDGET_MS: GucSetting<i32> = GucSetting::<i32>::new(100);
static SNAPSHOT_RETENTION_S: GucSetting<i32> = GucSetting::<i32>::new(24 * 3600);
static FILE_RETENTION_S: GucSetting<i32> = GucSetting::<i32>::new(35 * 24 * 3600);
static STORE_TIMEOUT_MS: GucSetting<i32> = GucSetting::<i32>::new(30_000);
static AMBIENT_CREDENTIALS: GucSetting<bool> = GucSetting::<bool>::new(false);
static CACHE_SIZE_KB: GucSetting<i32> = GucSetting::<i32>::new(10 * 1024 * 1024);
static CACHE_DIRECTORY: GucSetting<Option<CString>> = GucSetting::<Option<CString>>::new(None);
static ENABLE_DELETE_FILE_FUNCTION: GucSetting<bool> = GucSetting::<bool>::new(false);
static ALLOWED_INTERNAL_HOSTS: GucSetting<Option<CString>> = GucSetting::<Option<CString>>::new(None);

pub fn define() {
    use GucContext::{Sighup, Suset, Userset};
    let integer = |name: &'static CStr, about: &'static CStr, setting, min, context, unit| {
        GucRegistry::define_int_guc(name, about, c"", setting, min, i32::MAX, context, unit);
    };
    let no_unit = GucFlags::default();
    GucRegistry::define_string_guc(
        c"coldfront.warehouse",
        c"The URL under which tables keep their files.",
        c"",
        &WAREHOUSE,
        Suset,
        no_unit,
    );
    GucRegistry::define_enum_guc(
        c"coldfront.pushdown",
        c"When queries run in DuckDB.",
        c"",
        &PUSHDOWN,
        Userset,
        no_unit,
    );
    let about = c"The memory that one backend may use for a query in DuckDB or for an export.";
    integer(c"coldfront.memory_limit", about, &MEMORY_LIMIT_KB, 1024, Userset, GucFlags::UNIT_KB);
    let about = c"The threads that one backend may use; 0 means one per core, up to 8.";
    GucRegistry::define_int_guc(c"coldfront.max_threads", about, c"", &MAX_THREADS, 0, MOST_THREADS, Userset, no_unit);
    let about = c"The queries that may run in DuckDB at once.";
    integer(c"coldfront.max_engine_sessions", about, &MAX_ENGINE_SESSIONS, 0, Sighup, no_unit);
    let about = c"Whether background workers start what is scheduled.";
    GucRegistry::define_bool_guc(c"coldfront.run_schedules", about, c"", &RUN_SCHEDULES, Sighup, no_unit);
    let about = c"The longest that a client waits while a pass asks for a lock.";
    integer(c"coldfront.lock_budget", about, &LOCK_BUDGET_MS, 1, Userset, GucFlags::UNIT_MS);
    let about = c"How long old Iceberg snapshots are kept.";
    integer(c"coldfront.snapshot_retention", about, &SNAPSHOT_RETENTION_S, 0, Suset, GucFlags::UNIT_S);
    let about = c"How long files that are no longer needed are kept, for standbys and point-in-time recovery.";
    integer(c"coldfront.file_retention", about, &FILE_RETENTION_S, 0, Suset, GucFlags::UNIT_S);
    let about = c"The longest wait for an object store to answer a request.";
    integer(c"coldfront.store_timeout", about, &STORE_TIMEOUT_MS, 1, Userset, GucFlags::UNIT_MS);
    let about = c"Where no storage secret applies, use the credentials of the environment or the cloud instance.";
    GucRegistry::define_bool_guc(c"coldfront.ambient_credentials", about, c"", &AMBIENT_CREDENTIALS, Suset, no_unit);
    let about = c"The local disk space for blocks of remote files; 0 turns the cache off.";
    integer(c"coldfront.cache_size", about, &CACHE_SIZE_KB, 0, Sighup, GucFlags::UNIT_KB);
    let about = c"Where the cache is kept; by default in a part of the data directory that backups skip.";
    let (context, flags) = (GucContext::Postmaster, GucFlags::SUPERUSER_ONLY);
    GucRegistry::define_string_guc(c"coldfront.cache_directory", about, c"", &CACHE_DIRECTORY, context, flags);
    let (name, about) = (c"coldfront.enable_delete_file_function", c"Lets lake_file.delete() delete files.");
    GucRegistry::define_bool_guc(name, about, c"", &ENABLE_DELETE_FILE_FUNCTION, Suset, no_unit);
    let about = c"The web servers without a public address that roles other than superusers may read files from.";
    GucRegistry::define_string_guc(
        c"coldfront.allowed_internal_hosts",
        about,
        c"",
        &ALLOWED_INTERNAL_HOSTS,
        Suset,
        no_unit,
    );
    crate::pg::process::reserve_settings(c"coldfront");
}

pub fn warehouse() -> Option<String> {
    text_unless_empty(&WAREHOUSE)
}

fn text_unless_empty(setting: &GucSetting<Option<CString>>) -> Option<String> {
    setting.get().map(|text| text.to_string_lossy().into_owned()).filter(|text| !text.is_empty())
}

pub fn pushdown() -> Pushdown {
    PUSHDOWN.get()
}

/// In bytes.
pub fn memory_limit() -> usize {
    MEMORY_LIMIT_KB.get() as usize * 1024
}

pub fn max_threads() -> usize {
    match MAX_THREADS.get() {
        0 => std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8)),
        threads => threads as usize,
    }
}

pub fn max_engine_sessions() -> usize {
    MAX_ENGINE_SESSIONS.get() as usize
}

pub fn run_schedules() -> bool {
    RUN_SCHEDULES.get()
}

pub fn lock_budget() -> Duration {
    Duration::from_millis(LOCK_BUDGET_MS.get() as u64)
}

pub fn snapshot_retention() -> Duration {
    Duration::from_secs(SNAPSHOT_RETENTION_S.get() as u64)
}

pub fn file_retention() -> Duration {
    Duration::from_secs(FILE_RETENTION_S.get() as u64)
}

pub fn store_timeout() -> Duration {
    Duration::from_millis(STORE_TIMEOUT_MS.get() as u64)
}

pub fn ambient_credentials() -> bool {
    AMBIENT_CREDENTIALS.get()
}

/// In bytes.
pub fn cache_size() -> u64 {
    CACHE_SIZE_KB.get() as u64 * 1024
}

pub fn cache_directory() -> Option<String> {
    text_unless_empty(&CACHE_DIRECTORY)
}

pub fn allowed_internal_hosts() -> String {
    text_unless_empty(&ALLOWED_INTERNAL_HOSTS).unwrap_or_default()
}

pub fn delete_file_function_is_enabled() -> bool {
    ENABLE_DELETE_FILE_FUNCTION.get()
}
