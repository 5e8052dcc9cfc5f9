//! The store's directory: its lock, its format stamp, and creating it so that a crash at any
//! moment leaves something that opens.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::layout::Database;
use super::mark::Mark;
use crate::store::Access;
use crate::store::port::FORMAT;
use crate::{Error, Position};

const STAMP: &str = "FORMAT";
const LOCK: &str = "LOCK";
const MARK: &str = "MARK";
const DATA: &str = "data";
const UNFINISHED_STAMP: &str = "FORMAT.new";
const UNFINISHED_DATA: &str = "data.new";
/// What may stand in a directory that counts as empty.
const HARMLESS: [&str; 3] = [LOCK, UNFINISHED_STAMP, "lost+found"];

/// A directory that this process alone has open, until it is dropped.
pub(super) struct Directory {
    path: PathBuf,
    _lock: File,
}

impl Directory {
    pub(super) fn claim(path: &Path, access: Access) -> Result<Self, Error> {
        let io_error = |cause| io_error(path, cause);
        if !has_stamp(path)? {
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
        // Asked again under the lock, since another process may have been creating it.
        if !has_stamp(path)? {
            write_stamp(path).map_err(io_error)?;
        }
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    /// Fails if the log ends at `head` though it once went further.
    pub(super) fn open_mark(&self, head: Position) -> Result<Mark, Error> {
        let (mark, reached) = Mark::open(&self.path.join(MARK)).map_err(|cause| io_error(&self.path, cause))?;
        if head < reached {
            let cure = format!("restore a backup, or delete the file {MARK} to go on without the rest");
            return Err(Error::Store(format!(
                "{} is damaged: its log had reached position {reached}, and reads only up to {head}; {cure}",
                self.path.display()
            )));
        }
        Ok(mark)
    }

    pub(super) fn open_database(&self) -> Result<Database, Error> {
        let io_error = |cause| io_error(&self.path, cause);
        let data = self.path.join(DATA);
        if !data.try_exists().map_err(io_error)? {
            // fjall cannot resume an interrupted creation, so it creates under another name.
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

/// An error where the stamp is not one that this release reads.
fn has_stamp(path: &Path) -> Result<bool, Error> {
    let stamp = path.join(STAMP);
    let text = match fs::read_to_string(&stamp) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(false),
        text => text.map_err(|cause| io_error(path, cause))?,
    };
    match text.trim().parse() {
        Ok(FORMAT) => Ok(true),
        Ok(found) if found > FORMAT => Err(Error::NewerFormat { found, supported: FORMAT }),
        _ => Err(Error::Store(format!("{} does not hold a format number", stamp.display()))),
    }
}

fn refuse_foreign_files(path: &Path) -> Result<(), Error> {
    for entry in fs::read_dir(path).map_err(|cause| io_error(path, cause))? {
        let name = entry.map_err(|cause| io_error(path, cause))?.file_name();
        let hidden = name.as_encoded_bytes().starts_with(b".");
        if !hidden && !HARMLESS.iter().any(|harmless| name == *harmless) && !has_stamp(path)? {
            let (path, name) = (path.display(), name.display());
            return Err(Error::NoStore(format!(
                "{path} holds other files, such as `{name}`; name a new or empty directory"
            )));
        }
    }
    Ok(())
}

fn write_stamp(path: &Path) -> io::Result<()> {
    let unfinished = path.join(UNFINISHED_STAMP);
    let mut file = File::create(&unfinished)?;
    writeln!(file, "{FORMAT}")?;
    file.sync_all()?;
    fs::rename(unfinished, path.join(STAMP))?;
    sync_directory(path)
}

/// Synced data is of no use under a directory entry that a power cut can take away.
fn create_durably(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing: Vec<&Path> = path.ancestors().take_while(|ancestor| !ancestor.exists()).collect();
    fs::create_dir_all(&path)?;
    missing.into_iter().filter_map(Path::parent).try_for_each(sync_directory)
}

fn sync_directory(path: &Path) -> io::Result<()> {
    // Windows cannot open a directory as a file, and does not need to.
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

fn io_error(path: &Path, cause: io::Error) -> Error {
    Error::Store(format!("{}: {cause}", path.display()))
}
