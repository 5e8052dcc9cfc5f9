//! Where the bytes of blobs are kept: in memory, in a directory or in an S3 bucket.
//!
//! Each blob has one *object* there, under a random name that is never used again. So a deletion that comes late cannot
//! hit another blob's bytes, and no object has to move or be renamed with its tenant.

pub(crate) mod content;
#[cfg(feature = "blob-directory")]
mod directory;
#[cfg(feature = "service")]
pub(crate) mod headers;
pub(crate) mod memory;
#[cfg(feature = "s3")]
pub(crate) mod s3;

use std::fmt::{self, Display};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bombay_runtime::platform::Shared;
use bombay_runtime::{MaybeSend, MaybeSync};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, ReadBuf};

use self::content::Content;
use super::port::Pending;
use crate::Error;
use crate::domain::blob::{Blob, BlobId};

/// How long the bytes of a blob that has failed or was released are kept, unless the application says.
pub(crate) const DEFAULT_KEEP: Duration = Duration::from_hours(24);
const MINUTE: Duration = Duration::from_mins(1);

/// Where a bus keeps the bytes of its [blobs](Blob). Give it to [`Options::blobs`](crate::Options::blobs).
///
/// ```
/// use bombay::blobs::BlobStore;
/// use std::time::Duration;
///
/// let week = Duration::from_hours(7 * 24);
/// let options = bombay::Options::new("library-data").blobs(BlobStore::directory("scans").delete_after(week));
/// ```
#[derive(Clone)]
#[must_use]
pub struct BlobStore {
    pub(crate) objects: Shared<dyn Objects>,
    pub(crate) upload_within: Duration,
    pub(crate) delete_after: Duration,
    pub(crate) public_url: Option<String>,
}

impl BlobStore {
    pub(crate) fn new(objects: Shared<dyn Objects>) -> Self {
        Self { objects, upload_within: Duration::from_hours(1), delete_after: DEFAULT_KEEP, public_url: None }
    }

    /// Blobs in memory, which last as long as any clone of this value.
    pub fn memory() -> Self {
        Self::new(Shared::new(memory::InMemory::new()))
    }

    /// Blobs in `directory`, which is created if it is missing and the bus has no uploaded blob. All nodes of a cluster
    /// must share it.
    #[cfg(feature = "blob-directory")]
    pub fn directory(directory: impl Into<std::path::PathBuf>) -> Self {
        Self::new(Shared::new(directory::InDirectory::new(directory.into())))
    }

    /// How soon after its declaration a blob's bytes must have landed; an hour by default, and at least a minute.
    pub fn upload_within(self, time: Duration) -> Self {
        Self { upload_within: time.max(MINUTE), ..self }
    }

    /// How long the bytes of a blob are kept after it has failed or was released; a day by default, and at least a
    /// minute. The wait begins only once its time to upload is over.
    ///
    /// Make it longer than the slowest upload, and than the age of any backup that you may restore. The blobs of a
    /// deleted tenant do not wait for it.
    pub fn delete_after(self, time: Duration) -> Self {
        Self { delete_after: time.max(MINUTE), ..self }
    }

    /// The URL under which clients reach the bucket, if that differs from the one that the bus uses. For any other
    /// store it is the URL of the service, without which the URLs of blobs are relative.
    pub fn public_url(self, url: impl Into<String>) -> Self {
        Self { public_url: Some(url.into()), ..self }
    }
}

/// The bytes of a blob, as they come from its store.
///
/// ```
/// # async fn example(library: book::Library, id: bombay::blobs::BlobId) -> Result<(), bombay::BoxError> {
/// use tokio::io::AsyncReadExt;
///
/// let mut content = Vec::new();
/// library.blobs().read(id).await?.read_to_end(&mut content).await?;
/// # Ok(()) }
/// ```
pub struct BlobReader(pub(crate) Pin<Box<dyn AsyncRead + Send>>);

impl AsyncRead for BlobReader {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.0.as_mut().poll_read(task, buffer)
    }
}

/// The name of an object. Its text is a path of two parts, so that no folder grows too large.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct ObjectName(pub(crate) BlobId);

impl Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02x}/{}", self.0.0 >> 120, self.0)
    }
}

/// An object, with the blob that it is for.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a> {
    pub(crate) name: ObjectName,
    pub(crate) blob: &'a Blob,
}

/// What a store has under an object's name.
#[derive(Debug, PartialEq)]
pub(crate) enum Found {
    Nothing,
    Declared,
    /// Something else than was declared. The text says how it differs.
    #[cfg_attr(not(any(feature = "blob-directory", feature = "s3")), expect(dead_code))]
    Other(&'static str),
}

/// What a URL lets its holder do with an object.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg(feature = "service")]
pub(crate) enum Transfer {
    Upload,
    Download,
}

/// A URL, and the headers that a request to it must have.
#[cfg(feature = "service")]
pub(crate) struct SignedUrl {
    pub(crate) url: String,
    pub(crate) headers: Vec<(&'static str, String)>,
}

/// How clients get at a store's objects.
#[cfg(feature = "service")]
pub(crate) enum Reached<'a> {
    /// At the store, by URLs that it signs.
    #[cfg(feature = "s3")]
    Directly(&'a s3::Bucket),
    /// At a service, which signs its URLs with this key. A store that only one process can reach needs none.
    ThroughService(Option<&'a [u8]>),
}

/// A store of objects.
pub(crate) trait Objects: MaybeSend + MaybeSync {
    /// Fails unless the store can be used. It runs at each start, and `is_in_use` says that it must have objects.
    fn check<'a>(&'a self, public_url: Option<&'a str>, is_in_use: bool) -> Pending<'a, ()>;

    /// Stores all of `content` durably, or nothing if that fails.
    fn put<'a>(&'a self, object: Object<'a>, content: Content<'a>) -> Pending<'a, ()>;

    fn find<'a>(&'a self, object: Object<'a>) -> Pending<'a, Found>;

    fn get<'a>(&'a self, object: Object<'a>) -> Pending<'a, BlobReader>;

    /// Deletes the object and what unfinished uploads have left of it. It succeeds if there is none.
    fn delete(&self, name: ObjectName) -> Pending<'_, ()>;

    #[cfg(feature = "service")]
    fn reached(&self) -> Reached<'_> {
        Reached::ThroughService(None)
    }
}

#[cfg(any(feature = "blob-directory", feature = "s3", feature = "simulation"))]
pub(crate) fn failure(cause: impl Display) -> Error {
    Error::Store(format!("the blob store: {cause}"))
}

/// Why a store that must have objects, and has none, is refused. It is most likely another than was meant.
#[cfg(any(feature = "blob-directory", feature = "s3"))]
const EMPTY: &str = "is missing or empty, and the database has blobs; name, mount or restore the right one or, to go on \
                     without their bytes, put any file there";

/// The error for a confirmed blob whose object is gone.
fn lost(object: Object<'_>) -> Error {
    Error::Unreadable(format!("the blob {}: the blob store has no object `{}`", object.blob.id, object.name))
}
