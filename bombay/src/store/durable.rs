//! Changes to directories that survive a power cut.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Creates the directory and syncs the parent of each new one. Otherwise a power cut could lose the directory, and the
/// synced data with it.
pub(super) fn create_durably(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing: Vec<&Path> = path.ancestors().take_while(|ancestor| !ancestor.exists()).collect();
    fs::create_dir_all(&path)?;
    missing.into_iter().filter_map(Path::parent).try_for_each(sync_directory)
}

pub(super) fn sync_directory(path: &Path) -> io::Result<()> {
    // Windows cannot open a directory as a file, and does not need to.
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}
