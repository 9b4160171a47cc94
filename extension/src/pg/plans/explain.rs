//! What our nodes add to the output of `EXPLAIN`.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering};

use coldfront_archiver::ReadCounters;
use pgrx::pg_sys;

use super::names::c_text;

#[derive(Clone, Copy)]
pub struct Explain(*mut pg_sys::ExplainState);

impl Explain {
    /// # Safety
    /// `raw` is the `EXPLAIN` that is under way, and the value is not kept past the node's callback.
    pub unsafe fn from_raw(raw: *mut pg_sys::ExplainState) -> Self {
        Self(raw)
    }

    pub fn options(&self) -> &pg_sys::ExplainState {
        // SAFETY: as promised to `from_raw`, here and below.
        unsafe { &*self.0 }
    }

    pub fn text(self, label: &CStr, value: &str) {
        // SAFETY: as above.
        unsafe { pg_sys::ExplainPropertyText(label.as_ptr(), c_text(value).as_ptr(), self.0) };
    }

    pub fn count(self, label: &CStr, value: u64) {
        // SAFETY: as above.
        unsafe { pg_sys::ExplainPropertyUInteger(label.as_ptr(), std::ptr::null(), value, self.0) };
    }

    pub fn reads(self, counters: &ReadCounters) {
        labelled(counters).into_iter().for_each(|(label, count)| self.count(label, count.load(Ordering::Relaxed)));
    }
}

pub fn labelled(counters: &ReadCounters) -> [(&'static CStr, &AtomicU64); 6] {
    [
        (c"Files Read", &counters.files_read),
        (c"Files Skipped", &counters.files_skipped),
        (c"Row Groups Read", &counters.row_groups_read),
        (c"Row Groups Skipped", &counters.row_groups_skipped),
        (c"Bytes Read", &counters.bytes_read),
        (c"Bytes From Cache", &counters.bytes_cached),
    ]
}
