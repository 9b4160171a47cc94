//! Plan nodes that one of ours runs.

use pgrx::pg_sys;

use super::slot::Slot;

/// A scan node whose raw rows we take, ignoring what it projects.
pub struct ChildScan(*mut pg_sys::ScanState);

impl ChildScan {
    /// # Safety
    /// `node` is an initialised scan node, which nothing else runs or ends.
    pub unsafe fn from_raw(node: *mut pg_sys::PlanState) -> Self {
        Self(node.cast())
    }

    /// Moves in the executor's current direction.
    pub fn next(&self) -> Option<Slot> {
        // SAFETY: the node is initialised, and its scan slot holds the row that it has just returned.
        unsafe {
            let row = pg_sys::ExecProcNode(self.0.cast()).as_ref()?;
            (u32::from(row.tts_flags) & pg_sys::TTS_FLAG_EMPTY == 0).then(|| Slot::from_raw((*self.0).ss_ScanTupleSlot))
        }
    }

    /// Also takes up new values of parameters.
    pub fn restart(&self) {
        // SAFETY: the node is initialised.
        unsafe { pg_sys::ExecReScan(self.0.cast()) };
    }

    pub fn end(self) {
        // SAFETY: the node is initialised.
        unsafe { pg_sys::ExecEndNode(self.0.cast()) };
    }
}
