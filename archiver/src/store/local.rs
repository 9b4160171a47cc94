//! What `object_store` leaves undone on local disk: it syncs nothing, and it hides the staging files (`name#1`) that
//! a crash leaves behind.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use object_store::path::Path;

use super::StoredObject;

fn on_disk(key: &Path) -> PathBuf {
    PathBuf::from(format!("/{key}"))
}

/// Syncs a file and every directory above it, since any of them may just have been created.
pub(super) fn sync(key: &Path, store_directory: &Path) -> io::Result<()> {
    let store_directory = on_disk(store_directory);
    for path in on_disk(key).ancestors() {
        match File::open(path).and_then(|file| file.sync_all()) {
            // A directory that we cannot open, or whose file system cannot sync, is not one that we wrote to.
            Err(error)
                if !path.starts_with(&store_directory)
                    && matches!(
                        error.kind(),
                        ErrorKind::PermissionDenied | ErrorKind::InvalidInput | ErrorKind::ReadOnlyFilesystem
                    ) => {}
            other => other?,
        }
    }
    Ok(())
}

/// Has the kernel begin to write out an unfinished object, so that little is left for [`sync`] to wait for. This is only
/// a hint: a failure to write is reported by the sync.
pub(super) fn start_writing_back(key: &Path) {
    if let Ok(staged) = File::open(format!("/{key}#1")) {
        // SAFETY: the descriptor is open.
        unsafe { libc::sync_file_range(staged.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    }
}

pub(super) fn is_unfinished(path: &str) -> bool {
    path.contains('#')
}

pub(super) fn delete(key: &Path) -> io::Result<()> {
    unless_gone(fs::remove_file(on_disk(key))).map(drop)
}

pub(super) fn remove_empty_directories(directory: &Path) {
    let directory = on_disk(directory);
    fs::read_dir(&directory).into_iter().flatten().flatten().for_each(|entry| drop(fs::remove_dir(entry.path())));
    drop(fs::remove_dir(directory));
}

/// The files below a directory, by their keys. Links are not followed, so a clean-up cannot stray outside it.
pub(super) fn list(directory: &Path) -> io::Result<Vec<StoredObject>> {
    let mut found = Vec::new();
    let mut directories = vec![on_disk(directory)];
    while let Some(directory) = directories.pop() {
        for entry in unless_gone(fs::read_dir(directory))?.into_iter().flatten() {
            let entry = entry?;
            let Some(metadata) = unless_gone(entry.metadata())? else { continue };
            if metadata.is_dir() {
                directories.push(entry.path());
            } else if let Some(path) = entry.path().to_str() {
                let modified = metadata.modified()?.into();
                found.push(StoredObject { path: path[1..].to_owned(), size: metadata.len(), modified });
            }
        }
    }
    Ok(found)
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
