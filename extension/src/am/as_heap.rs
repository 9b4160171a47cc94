//! Lets heap's index build and CLUSTER run on a delta. They refuse a relation whose routine is not heap's own.

use std::cell::Cell;

use pgrx::pg_sys::{self, Datum, Oid};

use crate::pg::heap;
use crate::pg::relation::Relation;

thread_local! {
    static DISGUISED: Cell<pg_sys::Relation> = const { Cell::new(std::ptr::null_mut()) };
}

pub fn install() {
    // SAFETY: registered once, while the postmaster loads us.
    unsafe { pg_sys::CacheRegisterRelcacheCallback(Some(disguise_again), Datum::null()) };
}

/// An invalidation, as by a concurrent GRANT, rebuilds the entry with its real routine.
extern "C-unwind" fn disguise_again(_: Datum, _: Oid) {
    // SAFETY: a disguised relation is open.
    if let Some(relation) = unsafe { DISGUISED.get().as_mut() } {
        relation.rd_tableam = heap::methods();
    }
}

#[inline]
pub fn is_disguised(relation: Relation) -> bool {
    DISGUISED.get() == relation.raw()
}

pub fn as_heap<T>(relation: Relation, body: impl FnOnce() -> T) -> T {
    struct Restore(pg_sys::Relation);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: still open, even after an error: the abort that closes it comes after unwinding.
            unsafe { (*DISGUISED.replace(self.0)).rd_tableam = &*super::ROUTINE };
        }
    }

    let _restore = Restore(DISGUISED.replace(relation.raw()));
    disguise_again(Datum::null(), Oid::INVALID);
    body()
}
