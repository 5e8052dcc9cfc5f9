//! The commands `export` and `restore`.
//!
//! An export gets its file's name only once it is whole and synced, so a file of that name is always a backup.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::runtime::Handle;

use super::server::stop_signal;
use super::stores::OneStore;
use super::tenants::with_directory;
use crate::{BoxError, Error, Store};

/// The file name that stands for standard input or standard output.
const PIPE: &str = "-";

type Output = Box<dyn Write + Send>;

pub(super) async fn export(path: PathBuf, flags: OneStore) -> Result<(), BoxError> {
    let (store, runtime) = (flags.store(false)?, Handle::current());
    // This only warns of a database that the flags leave out, which would otherwise go without a backup unnoticed.
    with_directory(&flags.all, false, None, async |_| Ok(())).await?;
    // The export comes from the service that has the store open, if there is one, and otherwise from the store itself.
    let write = move |output| {
        #[cfg(unix)]
        if let Some(export) = flags.directory().map(super::export_socket::request).transpose()?.flatten() {
            let copied = Store::copy_export(export, output);
            return copied.map_err(|error| format!("the running service's export did not finish: {error}").into());
        }
        runtime.block_on(store.export(output)).map_err(|error| match error {
            Error::Locked(_) => {
                format!("{error}, which offers no exports; stop it, or have it call `Bus::export`").into()
            }
            error => error.into(),
        })
    };
    write_file(path, write).await
}

/// Has `write` fill a new file or standard output. It runs on a thread of its own, since writing blocks.
pub(super) async fn write_file(
    path: PathBuf,
    write: impl FnOnce(Output) -> Result<(), BoxError> + Send + 'static,
) -> Result<(), BoxError> {
    let write = |output: Output| tokio::task::spawn_blocking(|| write(output));
    if path == Path::new(PIPE) {
        if io::stdout().is_terminal() {
            return Err("an export is not text; send it to a pipe, or name a file".into());
        }
        return write(Box::new(io::stdout())).await?;
    }
    let cannot_create = |cause: io::Error| format!("cannot create {}: {cause}", path.display());
    if path.symlink_metadata().is_ok() {
        return Err(format!("{} exists; an export never replaces a file", path.display()).into());
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let stop = stop_signal()?;
    // The temporary file is deleted when `partial` is dropped, which is why a signal must not end the process at once.
    let partial = tempfile::Builder::new()
        .prefix(".export-")
        .suffix(".partial")
        .make_in(folder, |name| File::create_new(name).map(Arc::new))
        .map_err(cannot_create)?;
    tokio::select! {
        written = write(Box::new(partial.as_file().clone())) => written??,
        () = stop => return Err("the export was interrupted".into()),
    }
    partial.as_file().sync_all().map_err(cannot_create)?;
    partial.persist_noclobber(&path).map_err(|failure| cannot_create(failure.error))?;
    // Windows cannot open a directory as a file, and does not need to.
    if cfg!(unix) {
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(cannot_create)?;
    }
    Ok(())
}

pub(super) async fn restore(path: PathBuf, flags: OneStore) -> Result<(), BoxError> {
    let store = flags.store(true)?;
    import(&path, &store).await?;
    eprintln!("the log is restored up to position {}", store.last_position().await?);
    eprintln!("if the store that it replaces had gone further, run `skip-past` before `serve`");
    Ok(())
}

async fn import(path: &Path, store: &Store) -> Result<(), BoxError> {
    if path == Path::new(PIPE) {
        if io::stdin().is_terminal() {
            return Err("an export is not text; send it through a pipe, or name a file".into());
        }
        return Ok(store.import_once(io::stdin()).await?);
    }
    let cannot_read = |cause| format!("cannot read {}: {cause}", path.display());
    let file = File::open(path).map_err(cannot_read)?;
    // A path can name a pipe too, and only a regular file can be read twice.
    if file.metadata().map_err(cannot_read)?.is_file() {
        Ok(store.import(file).await?)
    } else {
        Ok(store.import_once(file).await?)
    }
}
