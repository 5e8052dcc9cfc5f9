//! Where events are stored: in memory, in a directory (the embedded store) or in PostgreSQL.
//!
//! A [`Store`] only says where. Opening it gives a [`Port`], the one interface through which the engine uses every kind
//! of store.

pub(crate) mod blobs;
#[cfg(test)]
mod conformance;
#[cfg(any(feature = "fjall", feature = "blob-directory", feature = "personal"))]
mod durable;
#[cfg(feature = "fjall")]
mod embedded;
pub(crate) mod export;
pub(crate) mod faults;
pub(crate) mod format;
mod group;
#[cfg(any(feature = "fjall", feature = "postgres"))]
mod just_written;
#[cfg(feature = "personal")]
pub(crate) mod keys;
pub(crate) mod leases;
pub(crate) mod memory;
pub(crate) mod pages;
pub(crate) mod partition;
pub(crate) mod port;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
pub(crate) mod timeline;

use std::fmt;
#[cfg(feature = "fjall")]
use std::path::{Path, PathBuf};

use bombay_runtime::platform::Shared;

use self::blobs::BlobStore;
use self::faults::Faults;
use self::format::Format;
use self::memory::Memory;
use self::port::Port;
use crate::{Error, Position};

/// Where a bus keeps its events. A path converts into the embedded store in that directory.
///
/// ```
/// # use book::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// let store = bombay::Store::memory();
/// let library = Library::open(store.clone()).await?;
/// library.ask(&Barcode(7), Shelve).await?;
/// library.shutdown().await?;
///
/// let reopened = Library::open(store).await?;
/// assert_eq!(reopened.history::<Book>(&Barcode(7)).await?.len(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[doc(alias = "EventStore")]
pub struct Store {
    backend: Backend,
    faults: Option<Faults>,
}

#[derive(Clone)]
enum Backend {
    Memory(Shared<Memory>, BlobStore),
    #[cfg(feature = "fjall")]
    Directory(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(crate::Postgres),
    #[cfg(feature = "simulation")]
    Simulated(Shared<dyn Port>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    ReadWrite,
    ReadOnly,
}

/// What opening a store for writing does to its format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FormatChange {
    /// A store that does not exist yet is created in this format. One that exists keeps its own.
    CreateIn(Format),
    /// The store is raised to this format, unless it is in a newer one.
    UpgradeTo(Format),
}

impl FormatChange {
    /// The format that the store is to have, if it is `found` in this one.
    #[cfg(any(feature = "fjall", feature = "postgres"))]
    fn apply(self, found: Option<Format>) -> Format {
        match self {
            Self::CreateIn(format) => found.unwrap_or(format),
            Self::UpgradeTo(format) => found.map_or(format, |found| found.max(format)),
        }
    }
}

impl Store {
    #[cfg(feature = "service")]
    pub(crate) const NEWEST_FORMAT: u32 = Format::NEWEST as u32;
    #[cfg(feature = "service")]
    pub(crate) const EXPORT_LACKS_BLOBS: &str = export::LACKS_BLOBS;

    /// A store in memory, which grows with what is stored in it. Its data lasts as long as any clone of the `Store`, so
    /// a test can shut a bus down and open another on the same data.
    ///
    /// See [`Store`](crate::Store) for an example.
    pub fn memory() -> Self {
        Self { backend: Backend::Memory(Shared::new(Memory::new()), BlobStore::memory()), faults: None }
    }

    /// The embedded store in `directory`, which is created if it is missing or empty.
    /// One bus at a time can have it open.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let temporary = tempfile::tempdir()?;
    /// # let path = temporary.path();
    /// let library = Library::open(bombay::Store::directory(path)).await?;
    /// assert!(matches!(Library::open(path).await, Err(bombay::Error::Locked(_))));
    /// library.shutdown().await?;
    /// # Ok(()) }
    /// ```
    #[cfg(feature = "fjall")]
    pub fn directory(directory: impl Into<PathBuf>) -> Self {
        Self { backend: Backend::Directory(directory.into()), faults: None }
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn simulated(port: Shared<dyn Port>) -> Self {
        Self { backend: Backend::Simulated(port), faults: None }
    }

    #[doc(hidden)]
    pub fn with_faults(self, faults: &Faults) -> Self {
        Self { faults: Some(faults.clone()), ..self }
    }

    /// Raises the store to the format with this number, after which releases of Bombay that do not know the format
    /// refuse to open it. No record is rewritten, and a store in that format or a newer one stays as it is.
    ///
    /// On PostgreSQL, nodes of this release may keep running, and it fails while a node of an older one does. An
    /// embedded store must not be open.
    ///
    /// ```
    /// # async fn example() -> Result<(), bombay::Error> {
    /// bombay::Store::directory("library-data").upgrade_to(2).await?;
    /// # Ok(()) }
    /// ```
    pub async fn upgrade_to(&self, format: u32) -> Result<(), Error> {
        let unknown = || Error::Invalid(format!("there is no format {format}; the newest is {}", Format::NEWEST));
        let format = Format::numbered(format).ok().flatten().ok_or_else(unknown)?;
        self.last_position().await?;
        self.open_with(Access::ReadWrite, FormatChange::UpgradeTo(format)).await?.close().await;
        Ok(())
    }

    /// Opens the store for writing, which creates it or runs its pending migrations, and then runs the application's
    /// `own`. Returns its format.
    #[cfg(feature = "service")]
    pub(crate) async fn migrate(&self, own: &[port::Migration]) -> Result<u32, Error> {
        let port = self.open(Access::ReadWrite).await?;
        let migrated = match own.first().map(|first| port.format().require(Format::Two, &first.name)) {
            Some(Ok(())) => port.migrate(own).await,
            fit => fit.unwrap_or(Ok(())),
        };
        port.close().await;
        migrated.map(|()| port.format() as u32)
    }

    /// The same store for `serve`. If its schema has two roles, opening it fails unless the URL has the application's.
    #[cfg(feature = "service")]
    pub(crate) fn for_app(self) -> Self {
        #[cfg(feature = "postgres")]
        return self.with_role(postgres::roles::Role::App);
        #[cfg(not(feature = "postgres"))]
        self
    }

    /// The same store for a migration. If its schema has two roles, or gets them by `app_role`, opening it fails unless
    /// the URL has the owner's.
    #[cfg(feature = "service")]
    #[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
    pub(crate) fn for_owner(self, app_role: Option<String>) -> Self {
        #[cfg(feature = "postgres")]
        return self.with_role(postgres::roles::Role::Owner { app_role });
        #[cfg(not(feature = "postgres"))]
        self
    }

    #[cfg(all(feature = "service", feature = "postgres"))]
    fn with_role(mut self, role: postgres::roles::Role) -> Self {
        if let Backend::Postgres(settings) = &mut self.backend {
            settings.role = role;
        }
        self
    }

    /// Whether `path` lies in the directory of an embedded store.
    #[cfg(feature = "personal")]
    pub(crate) fn contains(&self, path: &std::path::Path) -> bool {
        let absolute = |path: &std::path::Path| std::path::absolute(path).ok();
        let directory: Option<std::path::PathBuf> = match &self.backend {
            #[cfg(feature = "fjall")]
            Backend::Directory(directory) => absolute(directory),
            #[allow(unreachable_patterns, reason = "which backends there are depends on the features")]
            _ => None,
        };
        directory.zip(absolute(path)).is_some_and(|(directory, path)| path.starts_with(directory))
    }

    /// Where a bus on this store keeps its blobs unless it is told otherwise. Nodes that share a database have no
    /// place in common.
    pub(crate) fn default_blobs(&self) -> Option<BlobStore> {
        match &self.backend {
            Backend::Memory(_, blobs) => Some(blobs.clone()),
            #[cfg(all(feature = "fjall", feature = "blob-directory"))]
            Backend::Directory(directory) => Some(BlobStore::directory(directory.join("blobs"))),
            #[allow(unreachable_patterns, reason = "which backends there are depends on the features")]
            _ => None,
        }
    }

    /// The log's last position. Fails if there is no store yet, so that a mistyped name does not create one.
    pub(crate) async fn last_position(&self) -> Result<Position, Error> {
        let port = self.open(Access::ReadOnly).await?;
        let head = *port.head().borrow();
        port.close().await;
        Ok(head)
    }

    pub(crate) async fn open(&self, access: Access) -> Result<Shared<dyn Port>, Error> {
        self.open_with(access, FormatChange::CreateIn(Format::NEWEST)).await
    }

    #[cfg_attr(not(any(feature = "fjall", feature = "postgres")), expect(unused_variables))]
    async fn open_with(&self, access: Access, change: FormatChange) -> Result<Shared<dyn Port>, Error> {
        let port: Shared<dyn Port> = match &self.backend {
            Backend::Memory(memory, _) => memory.clone(),
            #[cfg(feature = "fjall")]
            Backend::Directory(directory) => {
                Shared::new(embedded::EmbeddedStore::open(directory, access, change).await?)
            }
            #[cfg(feature = "postgres")]
            Backend::Postgres(settings) => Shared::new(postgres::PostgresStore::open(settings, access, change).await?),
            #[cfg(feature = "simulation")]
            Backend::Simulated(port) => port.clone(),
        };
        Ok(match &self.faults {
            Some(faults) => faults.wrap(port),
            None => port,
        })
    }
}

#[cfg(feature = "fjall")]
impl<P: AsRef<Path>> From<P> for Store {
    fn from(directory: P) -> Self {
        Self::directory(directory.as_ref())
    }
}

#[cfg(feature = "postgres")]
impl From<crate::Postgres> for Store {
    fn from(settings: crate::Postgres) -> Self {
        Self { backend: Backend::Postgres(settings), faults: None }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.backend {
            Backend::Memory(..) => f.write_str("Store::memory()"),
            #[cfg(feature = "fjall")]
            Backend::Directory(directory) => write!(f, "Store::directory({directory:?})"),
            #[cfg(feature = "postgres")]
            Backend::Postgres(settings) => settings.fmt(f),
            #[cfg(feature = "simulation")]
            Backend::Simulated(_) => f.write_str("a simulated store"),
        }
    }
}
