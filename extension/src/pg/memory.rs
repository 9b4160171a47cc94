//! Memory contexts, and Rust values whose life is tied to one.

use std::ffi::{CStr, c_void};

use pgrx::{pg_guard, pg_sys};

/// Makes a context current until it is dropped.
pub struct SwitchedTo(pg_sys::MemoryContext);

impl SwitchedTo {
    /// # Safety
    /// The context, and the one that is current now, must outlive the guard.
    #[inline]
    pub unsafe fn new(context: pg_sys::MemoryContext) -> Self {
        // SAFETY: only the backend's thread uses this variable.
        unsafe { Self(std::ptr::replace(&raw mut pg_sys::CurrentMemoryContext, context)) }
    }
}

impl Drop for SwitchedTo {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `new` was promised that the previous context is still there.
        unsafe { pg_sys::CurrentMemoryContext = self.0 };
    }
}

/// A context that Rust owns, for short-lived allocations such as one row's values.
///
/// It hangs under `TopMemoryContext`, so that nothing but our `Drop` deletes it, in whatever order
/// an abort cleans up.
pub struct Scratch(pg_sys::MemoryContext);

impl Scratch {
    pub fn new(name: &'static CStr) -> Self {
        // SAFETY: the name is static, as PostgreSQL requires.
        Self(unsafe {
            pg_sys::AllocSetContextCreateInternal(
                pg_sys::TopMemoryContext,
                name.as_ptr(),
                pg_sys::ALLOCSET_DEFAULT_MINSIZE as usize,
                pg_sys::ALLOCSET_DEFAULT_INITSIZE as usize,
                pg_sys::ALLOCSET_DEFAULT_MAXSIZE as usize,
            )
        })
    }

    /// Runs `body` with this context current.
    #[inline]
    pub fn run<T>(&self, body: impl FnOnce() -> T) -> T {
        // SAFETY: `self` outlives the guard.
        let _current = unsafe { SwitchedTo::new(self.0) };
        body()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        // SAFETY: we own the context.
        unsafe { (*self.0).isReset && (*self.0).firstchild.is_null() }
    }

    /// Frees everything that was allocated here.
    #[inline]
    pub fn reset(&mut self) {
        if !self.is_empty() {
            // SAFETY: we own the context, and `&mut self` shows that no `run` is under way.
            unsafe { pg_sys::MemoryContextReset(self.0) };
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: we own the context; deleting one cannot fail.
        unsafe { pg_sys::MemoryContextDelete(self.0) };
    }
}

/// While this lives, the allocator keeps up to so many freed bytes for reuse. An export frees each batch as it makes
/// another, and having the kernel supply zeroed pages for each would take a quarter of its time.
pub struct ReusedMemory(());

impl ReusedMemory {
    pub fn up_to(bytes: usize) -> Self {
        allocator::keep(bytes);
        Self(())
    }
}

impl Drop for ReusedMemory {
    fn drop(&mut self) {
        allocator::give_back();
    }
}

#[cfg(target_env = "gnu")]
mod allocator {
    /// Left alone, glibc raises its thresholds to these as a process frees large blocks. Once set, they stay put.
    const LARGEST_FROM_HEAP: i32 = 32 << 20;
    const MOST_KEPT: usize = 64 << 20;

    pub fn keep(bytes: usize) {
        // SAFETY: these only tune the allocator.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST_FROM_HEAP);
            libc::mallopt(libc::M_TRIM_THRESHOLD, bytes.try_into().unwrap_or(i32::MAX));
        }
    }

    pub fn give_back() {
        keep(MOST_KEPT);
        // SAFETY: it only releases memory that is free.
        unsafe { libc::malloc_trim(0) };
    }
}

#[cfg(not(target_env = "gnu"))]
mod allocator {
    pub fn keep(_: usize) {}

    pub fn give_back() {}
}

/// Moves `value` to the heap until the current context is reset or deleted, as after an error.
///
/// Taking the value out of the option ends it early. Its `Drop` may run during an abort, so it
/// must leave locks, buffers and relations alone.
pub fn tie_to_current_context<T>(value: T) -> *mut Option<T> {
    #[pg_guard]
    unsafe extern "C-unwind" fn release<T>(boxed: *mut c_void) {
        // SAFETY: this is the box made below, and PostgreSQL calls a reset callback once.
        drop(unsafe { Box::from_raw(boxed.cast::<Option<T>>()) });
    }

    // SAFETY: the callback is allocated in the context that calls it.
    unsafe {
        let callback = zeroed::<pg_sys::MemoryContextCallback>();
        let boxed = Box::into_raw(Box::new(Some(value)));
        (*callback).func = Some(release::<T>);
        (*callback).arg = boxed.cast();
        pg_sys::MemoryContextRegisterResetCallback(pg_sys::CurrentMemoryContext, callback);
        boxed
    }
}

/// Zeroed room for one `T` in the current context.
pub fn zeroed<T>() -> *mut T {
    // SAFETY: allocating has no precondition on the backend's thread.
    unsafe { pg_sys::palloc0(size_of::<T>()).cast() }
}

pub fn current_context_is_named(name: &CStr) -> bool {
    // SAFETY: there is always a current context, and each has a name.
    unsafe { CStr::from_ptr((*pg_sys::CurrentMemoryContext).name) == name }
}

/// Asks the processor to bring these bytes into its cache, the last first. Any address is harmless.
#[inline]
pub fn prefetch_backwards(start: *const u8, bytes: usize) {
    const CACHE_LINE: usize = 64;
    for line in (0..bytes / CACHE_LINE).rev().map(|line| start.wrapping_add(line * CACHE_LINE)) {
        // SAFETY: a prefetch reads nothing and cannot fault.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(line.cast());
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
    }
}
