//! PostgreSQL's heavyweight locks.

use pgrx::pg_sys::{self, LockAcquireResult, LockTagType, Oid, TransactionId};

use super::compat;
use super::process::current_database;
use super::relation::{LockMode, Relation};
use super::tid::Tid;

/// Something that can be locked.
#[derive(Clone, Copy)]
pub struct Lockable(pg_sys::LOCKTAG);

impl Lockable {
    fn new(kind: LockTagType::Type, database: Oid, second: u32, third: u32, fourth: u16) -> Self {
        Self(pg_sys::LOCKTAG {
            locktag_field1: database.to_u32(),
            locktag_field2: second,
            locktag_field3: third,
            locktag_field4: fourth,
            locktag_type: kind as u8,
            locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
        })
    }

    /// Only for asking about a relation's locks. To take one use [`lock_relation`], which also refreshes caches.
    pub fn relation(oid: Oid) -> Self {
        Self::new(LockTagType::LOCKTAG_RELATION, current_database(), oid.to_u32(), 0, 0)
    }

    pub fn tuple(table: Relation, tid: Tid) -> Self {
        Self::new(LockTagType::LOCKTAG_TUPLE, current_database(), table.oid().to_u32(), tid.block, tid.offset)
    }

    /// A row of one of our catalog tables.
    pub fn object(catalog: Oid, id: Oid) -> Self {
        Self::new(LockTagType::LOCKTAG_OBJECT, current_database(), catalog.to_u32(), id.to_u32(), 0)
    }

    pub fn database() -> Self {
        let (catalog, id) = (pg_sys::DatabaseRelationId.to_u32(), current_database().to_u32());
        Self::new(LockTagType::LOCKTAG_OBJECT, Oid::INVALID, catalog, id, 0)
    }

    fn acquire(self, mode: LockMode, for_session: bool, wait: bool) -> Option<Held> {
        // SAFETY: the tag is complete.
        let result = unsafe { pg_sys::LockAcquire(&self.0, mode as i32, for_session, !wait) };
        (result != LockAcquireResult::LOCKACQUIRE_NOT_AVAIL).then(|| Held { tag: self.0, mode, for_session })
    }

    pub fn lock(self, mode: LockMode) -> Held {
        self.acquire(mode, false, true).expect("we waited")
    }

    pub fn try_lock(self, mode: LockMode) -> Option<Held> {
        self.acquire(mode, false, false)
    }

    /// A lock that lasts across commits. An abort releases it.
    pub fn lock_for_session(self, mode: LockMode, wait: bool) -> Option<Held> {
        self.acquire(mode, true, wait)
    }

    pub fn is_held(self, mode: LockMode) -> bool {
        // SAFETY: the tag is complete.
        unsafe { compat::lock_held_by_me(&self.0, mode as i32) }
    }
}

/// A lock that is released when this is dropped.
pub struct Held {
    tag: pg_sys::LOCKTAG,
    mode: LockMode,
    for_session: bool,
}

impl Held {
    pub fn keep_until_commit(self) {
        std::mem::forget(self);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: we hold it. After an error the abort releases it.
            unsafe { pg_sys::LockRelease(&self.tag, self.mode as i32, self.for_session) };
        }
    }
}

/// One of these relations that another session is waiting to lock in at least this mode.
///
/// It takes no lock and allocates nothing, so a signal handler may ask. The answer may be a moment out of date.
pub fn awaited_relation(relations: &[Oid], weakest: LockMode) -> Option<Oid> {
    let awaited_by = |process: *mut pg_sys::PGPROC| {
        // SAFETY: processes and locks are in shared memory, which is reused but never unmapped.
        let (tag, mode) = unsafe {
            let lock = (&raw const (*process).waitLock).read_volatile();
            if lock.is_null() || process == pg_sys::MyProc {
                return None;
            }
            ((&raw const (*lock).tag).read_volatile(), (&raw const (*process).waitLockMode).read_volatile())
        };
        let is_ours = tag.locktag_type == LockTagType::LOCKTAG_RELATION as u8
            && tag.locktag_field1 == current_database().to_u32();
        Some(Oid::from(tag.locktag_field2)).filter(|oid| is_ours && mode >= weakest as i32 && relations.contains(oid))
    };
    // SAFETY: the array of processes is made before any backend starts, and has that many.
    unsafe {
        let all = pg_sys::ProcGlobal;
        (0..(*all).allProcCount as usize).find_map(|number| awaited_by((*all).allProcs.add(number)))
    }
}

/// Until the transaction ends.
pub fn lock_relation(oid: Oid, mode: LockMode) {
    // SAFETY: a relation that is gone is locked all the same.
    unsafe { pg_sys::LockRelationOid(oid, mode as i32) };
}

pub fn try_lock_relation(oid: Oid, mode: LockMode) -> bool {
    // SAFETY: as above.
    unsafe { pg_sys::ConditionalLockRelationOid(oid, mode as i32) }
}

/// Waits for the end of the transaction that holds a row.
pub fn wait_for_transaction(xid: TransactionId, table: Relation, row: Tid) {
    // SAFETY: the relation is open; it and the row only appear in messages.
    unsafe { pg_sys::XactLockTableWait(xid, table.raw(), &mut row.into(), pg_sys::XLTW_Oper::XLTW_Lock) };
}
