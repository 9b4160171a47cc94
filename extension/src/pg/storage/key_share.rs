//! Puts FOR KEY SHARE locks on heap tuples that their lockers cannot see, as heap does when it
//! carries such locks across an update.

use pgrx::pg_sys::{self, MultiXactMember, MultiXactStatus, TransactionId};

use super::page::Page;
use super::relation::Relation;
use super::snapshot::{Outcome, outcome};
use super::tid::Tid;

pub enum Chain {
    /// Every version is locked.
    Locked,
    /// This transaction is changing the key, deleting the row, or holds it FOR UPDATE.
    HeldBy(TransactionId),
    /// The key was changed or the row deleted, and that has committed.
    Gone,
}

/// Must be called before another transaction can put this one's id in a multixact.
pub fn prepare_to_share() {
    // SAFETY: only needs a transaction.
    unsafe { pg_sys::MultiXactIdSetOldestMember() };
}

/// Adds `lockers` to the version that `inserter` wrote at `tid`, and to those that follow it.
pub fn lock_versions(table: Relation, tid: Tid, inserter: TransactionId, lockers: &[TransactionId]) -> Chain {
    prepare_to_share();
    let (mut next, mut result) = (Some((tid, inserter)), Chain::Locked);
    while let Some((tid, inserter)) = next.take() {
        Page::read(table, tid.block, None).edit_header(tid.offset, |header| {
            // SAFETY: tuples in a heap use this member of the union.
            if unsafe { header.t_choice.t_heap.t_xmin } != inserter || outcome(inserter) == Outcome::Aborted {
                return false;
            }
            let mut members = members_that_matter(header);
            for member in &members {
                let is_exclusive = matches!(
                    member.status,
                    MultiXactStatus::MultiXactStatusForUpdate | MultiXactStatus::MultiXactStatusUpdate
                );
                match outcome(member.xid) {
                    Outcome::Running if is_exclusive => result = Chain::HeldBy(member.xid),
                    Outcome::Committed if is_exclusive && is_update(member) => result = Chain::Gone,
                    _ => continue,
                }
                return false;
            }
            let successor = Tid::from(header.t_ctid);
            let updater = members.iter().find(|member| is_update(member)).map(|member| member.xid);
            next = updater.filter(|_| successor != tid && successor != Tid::MOVED).map(|xid| (successor, xid));
            let known = members.len();
            for &xid in lockers {
                if !members.iter().any(|member| member.xid == xid) {
                    members.push(MultiXactMember { xid, status: MultiXactStatus::MultiXactStatusForKeyShare });
                }
            }
            let is_changed = members.len() > known;
            if is_changed {
                set_members(header, &mut members);
            }
            is_changed
        });
    }
    result
}

fn is_update(member: &MultiXactMember) -> bool {
    member.status > MultiXactStatus::MultiXactStatusForUpdate
}

/// The running lockers in a tuple's `xmax`, and its updater unless that has aborted.
fn members_that_matter(header: &pg_sys::HeapTupleHeaderData) -> Vec<MultiXactMember> {
    use MultiXactStatus::*;
    let flags = u32::from(header.t_infomask);
    let changes_key = u32::from(header.t_infomask2) & pg_sys::HEAP_KEYS_UPDATED != 0;
    let only_locked = flags & pg_sys::HEAP_XMAX_LOCK_ONLY != 0;
    // SAFETY: tuples in a heap use this member of the union.
    let xid = unsafe { header.t_choice.t_heap.t_xmax };
    let mut members = if flags & pg_sys::HEAP_XMAX_INVALID != 0 || xid == TransactionId::INVALID {
        Vec::new()
    } else if flags & pg_sys::HEAP_XMAX_IS_MULTI != 0 {
        let mut members = std::ptr::null_mut();
        // SAFETY: the call returns how many members it allocated, or a negative number.
        unsafe {
            let count = pg_sys::GetMultiXactIdMembers(xid, &mut members, false, only_locked);
            (0..count).map(|index| *members.add(index as usize)).collect()
        }
    } else {
        let status = match (only_locked, flags & pg_sys::HEAP_LOCK_MASK, changes_key) {
            (false, _, true) => MultiXactStatusUpdate,
            (false, _, false) => MultiXactStatusNoKeyUpdate,
            (true, pg_sys::HEAP_XMAX_KEYSHR_LOCK, _) => MultiXactStatusForKeyShare,
            (true, pg_sys::HEAP_XMAX_SHR_LOCK, _) => MultiXactStatusForShare,
            (true, _, true) => MultiXactStatusForUpdate,
            (true, _, false) => MultiXactStatusForNoKeyUpdate,
        };
        vec![MultiXactMember { xid, status }]
    };
    members.retain(|member| match outcome(member.xid) {
        Outcome::Ours | Outcome::Running => true,
        Outcome::Committed => is_update(member),
        Outcome::Aborted => false,
    });
    members
}

/// The last member is one of the key-share lockers.
fn set_members(header: &mut pg_sys::HeapTupleHeaderData, members: &mut [MultiXactMember]) {
    use MultiXactStatus::*;
    let has = |statuses: &[Type]| members.iter().any(|member| statuses.contains(&member.status));
    let changes_key = has(&[MultiXactStatusForUpdate, MultiXactStatusUpdate]);
    let mut flags = match changes_key || has(&[MultiXactStatusForNoKeyUpdate, MultiXactStatusNoKeyUpdate]) {
        true => pg_sys::HEAP_XMAX_EXCL_LOCK,
        false if has(&[MultiXactStatusForShare]) => pg_sys::HEAP_XMAX_SHR_LOCK,
        false => pg_sys::HEAP_XMAX_KEYSHR_LOCK,
    };
    if !members.iter().any(is_update) {
        flags |= pg_sys::HEAP_XMAX_LOCK_ONLY;
    }
    header.t_choice.t_heap.t_xmax = match members {
        [only] => only.xid,
        _ => {
            flags |= pg_sys::HEAP_XMAX_IS_MULTI;
            // SAFETY: the members are running transactions, and at most one committed updater.
            unsafe { pg_sys::MultiXactIdCreateFromMembers(members.len() as i32, members.as_mut_ptr()) }
        }
    };
    header.t_infomask = header.t_infomask & !(pg_sys::HEAP_XMAX_BITS as u16) | flags as u16;
    if !changes_key {
        header.t_infomask2 &= !(pg_sys::HEAP_KEYS_UPDATED as u16);
    }
}
