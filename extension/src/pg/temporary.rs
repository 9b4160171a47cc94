//! Where PostgreSQL keeps temporary files, and how large they may grow.

use std::path::PathBuf;

/// Created if it is missing. Backups skip it, and a restart empties it.
pub fn directory() -> std::io::Result<PathBuf> {
    let directory = std::path::absolute("base/pgsql_tmp")?;
    std::fs::create_dir_all(&directory)?;
    Ok(directory)
}

/// `temp_file_limit`, in bytes.
pub fn limit() -> Option<u64> {
    // SAFETY: a setting that only the backend's thread uses.
    u64::try_from(unsafe { pgrx::pg_sys::temp_file_limit }).ok().map(|kilobytes| kilobytes * 1024)
}
