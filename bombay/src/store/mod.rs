//! Where events are stored: in memory, in a directory (the embedded store) or in PostgreSQL.
//!
//! A [`Store`] only says where. Opening it gives a [`Port`], the one interface through which the engine uses every kind
//! of store.

#[cfg(test)]
mod conformance;
#[cfg(feature = "fjall")]
mod embedded;
pub(crate) mod export;
pub(crate) mod faults;
mod group;
pub(crate) mod leases;
pub(crate) mod memory;
pub(crate) mod partition;
pub(crate) mod port;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;

use std::fmt;
#[cfg(feature = "fjall")]
use std::path::{Path, PathBuf};

use bombay_runtime::platform::Shared;

use self::faults::Faults;
use self::memory::Memory;
use self::port::Port;
use crate::Error;

/// Where a bus keeps its events. A path converts into the embedded store in that directory.
#[derive(Clone)]
pub struct Store {
    backend: Backend,
    faults: Option<Faults>,
}

#[derive(Clone)]
enum Backend {
    Memory(Shared<Memory>),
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

impl Store {
    /// A store in memory, which grows with what is stored in it. Its data lasts as long as any clone of the `Store`, so
    /// a test can shut a bus down and open another on the same data.
    pub fn memory() -> Self {
        Self { backend: Backend::Memory(Shared::new(Memory::new())), faults: None }
    }

    /// The embedded store in `directory`, which is created if it is missing or empty.
    /// One bus at a time can have it open.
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

    /// Opens the store for writing, which creates it or runs its pending migrations, and closes it again.
    #[cfg(feature = "service")]
    pub(crate) async fn migrate(&self) -> Result<(), Error> {
        self.open(Access::ReadWrite).await?.close().await;
        Ok(())
    }

    #[cfg_attr(not(any(feature = "fjall", feature = "postgres")), expect(unused_variables))]
    pub(crate) async fn open(&self, access: Access) -> Result<Shared<dyn Port>, Error> {
        let port: Shared<dyn Port> = match &self.backend {
            Backend::Memory(memory) => memory.clone(),
            #[cfg(feature = "fjall")]
            Backend::Directory(directory) => Shared::new(embedded::EmbeddedStore::open(directory, access).await?),
            #[cfg(feature = "postgres")]
            Backend::Postgres(settings) => Shared::new(postgres::PostgresStore::open(settings, access).await?),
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
            Backend::Memory(_) => f.write_str("Store::memory()"),
            #[cfg(feature = "fjall")]
            Backend::Directory(directory) => write!(f, "Store::directory({directory:?})"),
            #[cfg(feature = "postgres")]
            Backend::Postgres(settings) => settings.fmt(f),
            #[cfg(feature = "simulation")]
            Backend::Simulated(_) => f.write_str("a simulated store"),
        }
    }
}
