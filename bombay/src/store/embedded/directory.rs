//! The embedded store's directory: its lock file, its format file and its database.
//!
//! Each is created in such a way that a crash at any moment leaves a directory that can be opened.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::high_water_mark::HighWaterMark;
use super::layout::Database;
use crate::store::durable::{create_durably, sync_directory};
use crate::store::format::Format;
use crate::store::{Access, FormatChange};
use crate::{Error, Position};

const FORMAT_FILE: &str = "FORMAT";
const LOCK: &str = "LOCK";
const MARK: &str = "MARK";
const DATA: &str = "data";
const UNFINISHED_FORMAT_FILE: &str = "FORMAT.new";
const UNFINISHED_DATA: &str = "data.new";
/// A directory that holds only these entries, or hidden ones, counts as empty.
const IGNORED_ENTRIES: [&str; 3] = [LOCK, UNFINISHED_FORMAT_FILE, "lost+found"];

/// A store's directory, locked against other processes and buses until this value is dropped.
pub(super) struct Directory {
    path: PathBuf,
    pub(super) format: Format,
    _lock: Lock,
}

/// An exclusive lock on a file.
struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing the file is not enough: a child process that another thread is starting has a copy of it for a
        // moment, and would keep the store locked.
        let _ = self.0.unlock();
    }
}

impl Directory {
    pub(super) fn lock(path: &Path, access: Access, change: FormatChange) -> Result<Self, Error> {
        let io_error = |cause| io_error(path, cause);
        if read_format(path)?.is_none() {
            if access == Access::ReadOnly {
                return Err(Error::NoStore(format!("nothing has been stored in {}", path.display())));
            }
            create_durably(path).map_err(io_error)?;
            refuse_foreign_files(path)?;
        }
        let lock = File::create(path.join(LOCK)).map_err(io_error)?;
        lock.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => Error::Locked(path.display().to_string()),
            TryLockError::Error(cause) => io_error(cause),
        })?;
        let lock = Lock(lock);
        // Check again under the lock, since another process may have created the store in the meantime.
        let found = read_format(path)?;
        let format = change.apply(found);
        if found != Some(format) {
            write_format_file(path, format).map_err(io_error)?;
        }
        if found.is_none() {
            tracing::info!(directory = %path.display(), "a new, empty store was created");
        }
        Ok(Self { path: path.to_owned(), format, _lock: lock })
    }

    /// Opens the high-water mark, the file that holds the highest position ever synced. Fails if that is beyond `head`,
    /// the log's last position, since synced records have then been lost.
    pub(super) fn open_high_water_mark(&self, head: Position) -> Result<HighWaterMark, Error> {
        let (mark, reached) =
            HighWaterMark::open(&self.path.join(MARK)).map_err(|cause| io_error(&self.path, cause))?;
        if head < reached {
            let remedy = format!("restore a backup, or delete the file {MARK} to go on without the rest");
            return Err(Error::Store(format!(
                "{} is damaged: its log had reached position {reached}, and reads only up to {head}; {remedy}",
                self.path.display()
            )));
        }
        Ok(mark)
    }

    pub(super) fn open_database(&self) -> Result<Database, Error> {
        let io_error = |cause| io_error(&self.path, cause);
        let data = self.path.join(DATA);
        if !data.try_exists().map_err(io_error)? {
            // fjall cannot resume an interrupted creation, so the database is created under another name and then
            // renamed.
            let unfinished = self.path.join(UNFINISHED_DATA);
            if unfinished.try_exists().map_err(io_error)? {
                fs::remove_dir_all(&unfinished).map_err(io_error)?;
            }
            drop(Database::open(&unfinished)?);
            fs::rename(&unfinished, &data).and_then(|()| sync_directory(&self.path)).map_err(io_error)?;
        }
        Database::open(&data)
    }
}

/// The format that the directory's format file names, if it has that file. Fails if this release cannot read the format.
fn read_format(path: &Path) -> Result<Option<Format>, Error> {
    let format_file = path.join(FORMAT_FILE);
    let text = match fs::read_to_string(&format_file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        text => text.map_err(|cause| io_error(path, cause))?,
    };
    let format = text.trim().parse().map_or(Ok(None), Format::numbered)?;
    format.ok_or_else(|| Error::Store(format!("{} does not hold a format number", format_file.display()))).map(Some)
}

fn refuse_foreign_files(path: &Path) -> Result<(), Error> {
    for entry in fs::read_dir(path).map_err(|cause| io_error(path, cause))? {
        let name = entry.map_err(|cause| io_error(path, cause))?.file_name();
        let hidden = name.as_encoded_bytes().starts_with(b".");
        if !hidden && !IGNORED_ENTRIES.iter().any(|ignored| name == *ignored) && read_format(path)?.is_none() {
            let (path, name) = (path.display(), name.display());
            return Err(Error::NoStore(format!(
                "{path} holds other files, such as `{name}`; name a new or empty directory"
            )));
        }
    }
    Ok(())
}

fn write_format_file(path: &Path, format: Format) -> io::Result<()> {
    let unfinished = path.join(UNFINISHED_FORMAT_FILE);
    let mut file = File::create(&unfinished)?;
    writeln!(file, "{format}")?;
    file.sync_all()?;
    fs::rename(unfinished, path.join(FORMAT_FILE))?;
    sync_directory(path)
}

fn io_error(path: &Path, cause: io::Error) -> Error {
    Error::Store(format!("{}: {cause}", path.display()))
}

#[cfg(all(test, unix))]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_child_process_with_a_copy_of_the_lock_file_does_not_keep_the_store_locked() {
        let folder = tempfile::tempdir().unwrap();
        let lock = || Directory::lock(folder.path(), Access::ReadWrite, FormatChange::CreateIn(Format::NEWEST));
        let directory = lock().unwrap();
        let copy = directory._lock.0.try_clone().unwrap();
        let mut child = Command::new("cat").stdin(Stdio::piped()).stdout(copy).spawn().unwrap();
        assert!(matches!(lock(), Err(Error::Locked(_))));
        drop(directory);
        let reopened = lock().map(drop);
        child.wait().unwrap();
        assert_eq!(reopened, Ok(()));
    }
}
