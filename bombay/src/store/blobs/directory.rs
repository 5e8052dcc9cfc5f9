//! Objects as files in a directory.
//!
//! An upload is written to a folder for its object under `partial`, and gets its name only once it is checked and
//! synced. Deleting the object removes that folder too, with whatever a killed process has left in it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;

use super::content::Content;
use super::{BlobReader, EMPTY, Found, Object, ObjectName, Objects, failure, lost};
use crate::Error;
use crate::store::durable::{create_durably, sync_directory};
use crate::store::port::Pending;

const PARTIAL: &str = "partial";
/// The file with the key that signs the URLs of every service on this directory.
const KEY_FILE: &str = "signing-key";
const KEY_BYTES: usize = 32;
const ATTEMPTS_TO_BEGIN: usize = 16;

pub(super) struct InDirectory {
    root: PathBuf,
    /// It is read at the start.
    key: OnceLock<Vec<u8>>,
}

impl InDirectory {
    pub(super) fn new(root: PathBuf) -> Self {
        Self { root, key: OnceLock::new() }
    }

    fn file(&self, name: ObjectName) -> PathBuf {
        self.root.join(name.to_string())
    }

    fn partial(&self, name: ObjectName) -> PathBuf {
        self.root.join(PARTIAL).join(name.0.to_string())
    }

    fn failure(&self, cause: io::Error) -> Error {
        failure(format_args!("{}: {cause}", self.root.display()))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        tokio::task::spawn_blocking(work).await.map_err(failure)?.map_err(|cause| self.failure(cause))
    }

    /// Fails if the directory is not there. A volume that is not mounted must not pass for one without the object.
    async fn require_root(&self) -> Result<(), Error> {
        tokio::fs::metadata(self.root.join(KEY_FILE)).await.map(drop).map_err(|cause| self.failure(cause))
    }
}

/// Gives `None` in place of the error that a file does not exist.
fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(None) } else { Err(cause) })
}

/// Creates the directory and its key unless they are there, and returns the key.
fn open(root: &Path, is_in_use: bool) -> io::Result<Vec<u8>> {
    if is_in_use && if_present(fs::read_dir(root))?.is_none_or(|mut entries| entries.next().is_none()) {
        return Err(io::Error::other(format!("it {EMPTY}")));
    }
    let path = root.join(KEY_FILE);
    create_durably(&root.join(PARTIAL))?;
    if !path.try_exists()? {
        let (mut file, mut key) = (NamedTempFile::new_in(root)?, [0; KEY_BYTES]);
        getrandom::fill(&mut key).map_err(|cause| io::Error::other(cause.to_string()))?;
        file.write_all(&key)?;
        file.as_file().sync_all()?;
        // Of several nodes that start together, all use the key of the first.
        match file.persist_noclobber(&path) {
            Err(refused) if refused.error.kind() != ErrorKind::AlreadyExists => return Err(refused.error),
            _ => sync_directory(root)?,
        }
    }
    let key = fs::read(path)?;
    let damaged = || io::Error::other(format!("`{KEY_FILE}` is damaged; delete it, and a new one is made"));
    (key.len() == KEY_BYTES).then_some(key).ok_or_else(damaged)
}

/// Creates the file that an upload is written to.
fn begin(partial: &Path) -> io::Result<NamedTempFile> {
    let create = || fs::create_dir_all(partial).and_then(|()| NamedTempFile::new_in(partial));
    // Each upload of the same bytes that finishes removes the folder, and may do so between these two steps.
    (1..ATTEMPTS_TO_BEGIN).map(|_| create()).find(Result::is_ok).unwrap_or_else(create)
}

/// Gives a whole upload its name.
fn finish(upload: TempPath, partial: &Path, file: &Path) -> io::Result<()> {
    let folder = file.parent().ok_or(ErrorKind::NotFound)?;
    fs::create_dir_all(folder)?;
    // Another upload of the same bytes may have finished first, and removed this one.
    if let Err(refused) = upload.persist(file)
        && !file.try_exists()?
    {
        return Err(refused.error);
    }
    // Only space is lost if this fails, and only until the object is deleted.
    let _ = fs::remove_dir_all(partial);
    sync_name(file)
}

/// Makes the name of an object's file durable, and that of its folder.
fn sync_name(file: &Path) -> io::Result<()> {
    file.ancestors().skip(1).take(2).try_for_each(sync_directory)
}

impl Objects for InDirectory {
    fn check(&self, _: Option<&str>, is_in_use: bool) -> Pending<'_, ()> {
        let root = self.root.clone();
        Box::pin(async move { self.blocking(move || open(&root, is_in_use)).await.map(|key| _ = self.key.set(key)) })
    }

    fn put<'a>(&'a self, object: Object<'a>, mut content: Content<'a>) -> Pending<'a, ()> {
        Box::pin(async move {
            self.require_root().await?;
            let (partial, file, folder) =
                (self.partial(object.name), self.file(object.name), self.partial(object.name));
            let (output, upload) = self.blocking(move || begin(&folder)).await?.into_parts();
            let mut output = tokio::fs::File::from_std(output);
            while let Some(piece) = content.next().await? {
                output.write_all(&piece).await.map_err(|cause| self.failure(cause))?;
            }
            // `sync_all` does not report the failure of the last write, and `flush` does.
            output.flush().await.and(output.sync_all().await).map_err(|cause| self.failure(cause))?;
            self.blocking(move || finish(upload, &partial, &file)).await
        })
    }

    fn find<'a>(&'a self, object: Object<'a>) -> Pending<'a, Found> {
        let (file, size) = (self.file(object.name), object.blob.size);
        let find = move || match if_present(fs::metadata(&file))? {
            None => Ok(Found::Nothing),
            // The upload may have been killed between its rename and the sync of that.
            Some(found) if found.len() == size => sync_name(&file).map(|()| Found::Declared),
            Some(_) => Ok(Found::Other("it has another size")),
        };
        Box::pin(async { self.require_root().await.and(self.blocking(find).await) })
    }

    fn get<'a>(&'a self, object: Object<'a>) -> Pending<'a, BlobReader> {
        let file = self.file(object.name);
        Box::pin(async move {
            let file = self.blocking(move || if_present(File::open(file))).await?.ok_or_else(|| lost(object))?;
            Ok(BlobReader(Box::pin(tokio::fs::File::from_std(file))))
        })
    }

    fn delete(&self, name: ObjectName) -> Pending<'_, ()> {
        let (partial, file) = (self.partial(name), self.file(name));
        // The partial uploads go first, so that none of them gets the name afterwards.
        let delete = move || {
            if_present(fs::remove_dir_all(&partial))?;
            if_present(fs::remove_file(&file))?;
            [partial.parent(), file.parent()]
                .into_iter()
                .flatten()
                .try_for_each(|it| if_present(sync_directory(it)).map(drop))
        };
        Box::pin(async {
            self.require_root().await?;
            self.blocking(delete).await
        })
    }

    #[cfg(feature = "service")]
    fn reached(&self) -> super::Reached<'_> {
        super::Reached::ThroughService(self.key.get().map(Vec::as_slice))
    }
}
