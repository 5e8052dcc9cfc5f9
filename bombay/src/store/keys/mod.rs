//! Where the keys of personal values are kept, with the list of the subjects that have been forgotten.
//!
//! That is apart from the data, so that no backup of the data has a key. A [`KeyStore`] only says where. Opening it gives a
//! [`KeyCache`], through which the engine uses it.

pub(crate) mod cache;
mod cipher;
mod directory;
mod in_store;
mod master;
mod slot_file;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use bombay_runtime::Shared;
use serde::{Deserialize, Serialize};

use self::cache::KeyCache;
pub(crate) use self::in_store::is_key_store;
use self::master::DynKeyService;
pub use self::master::{KeyService, MasterKey};
use super::port::Pending;
use super::{Access, Store};
use crate::Error;
use crate::domain::personal::stored::KeyId;
use crate::domain::tenant::Tenant;

/// For how long a process trusts the keys in its memory after it has last read the list of the forgotten. `forget` waits
/// this long, and so needs no answer from any other node.
const LEASE: Duration = Duration::from_secs(1);
/// The same for keys in memory, which only tests use.
const SHORT_LEASE: Duration = Duration::from_millis(100);

/// Where a bus keeps the keys of its [personal values](crate::Personal), for [`Options::keys`](crate::Options::keys).
///
/// Keep it apart from the data and from the data's backups. All nodes of a cluster share one, and so do services that pass
/// personal values to each other.
///
/// ```no_run
/// use bombay::personal::{KeyStore, MasterKey};
///
/// let keys = KeyStore::directory("shop-keys", MasterKey::from_env("SHOP_MASTER_KEY")?);
/// let options = bombay::Options::new("shop-data").keys(keys);
/// # Ok::<(), bombay::Error>(())
/// ```
#[derive(Clone)]
pub struct KeyStore {
    place: Place,
    master: Shared<dyn DynKeyService>,
    lease: Duration,
    random: fn(&mut [u8]) -> Result<(), Error>,
}

#[derive(Clone, Debug)]
enum Place {
    Directory(PathBuf),
    Store(Store),
}

impl KeyStore {
    fn new(place: Place, master: impl KeyService) -> Self {
        let random = |bytes: &mut [u8]| getrandom::fill(bytes).map_err(|cause| Error::KeyStore(cause.to_string()));
        Self { place, master: Shared::new(master), lease: LEASE, random }
    }

    /// Keys in memory, for tests. They last as long as any clone of this.
    pub fn memory() -> Self {
        Self { lease: SHORT_LEASE, ..Self::new(Place::Store(Store::memory()), MasterKey::for_memory()) }
    }

    /// Keys in `directory`, which is created if it is missing. A forgotten subject's key is overwritten there. Processes
    /// on one machine can share it.
    pub fn directory(directory: impl Into<PathBuf>, master: impl KeyService) -> Self {
        Self::new(Place::Directory(directory.into()), master)
    }

    /// Keys in a PostgreSQL schema of their own, best in another database than the data. PostgreSQL keeps a deleted key in
    /// its files and its WAL for a while, where only a [rotation](Self::rotate) of the master key makes it useless.
    #[cfg(feature = "postgres")]
    pub fn postgres(settings: crate::Postgres, master: impl KeyService) -> Self {
        Self::new(Place::Store(settings.into()), master)
    }

    /// Keys in memory that follow from the simulation's seed, with the lease of a real store.
    #[cfg(feature = "simulation")]
    pub(crate) fn simulated() -> Self {
        Self::simulated_in(Store::memory())
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn simulated_in(store: Store) -> Self {
        let random = |bytes: &mut [u8]| {
            bytes.fill_with(|| bombay_runtime::platform::random_u64() as u8);
            Ok(())
        };
        Self { random, ..Self::new(Place::Store(store), MasterKey::for_memory()) }
    }

    /// Wraps every key anew under the present master key, and returns how many subjects have one. Buses may be running,
    /// if all of them have that master key first. Afterwards no former one is needed.
    pub async fn rotate(&self) -> Result<u64, Error> {
        let cache = self.open(Access::ReadWrite, IfMissing::Fail).await?;
        let rotated = cache.rotate().await;
        cache.close().await;
        rotated
    }

    /// The same keys for `serve`; see [`Store::for_app`].
    #[cfg(feature = "service")]
    pub(crate) fn for_app(self) -> Self {
        match self.place {
            Place::Store(store) => Self { place: Place::Store(store.for_app()), ..self },
            Place::Directory(_) => self,
        }
    }

    /// Fails if a copy of the directory of `data` would have the keys too.
    pub(crate) fn check_apart_from(&self, data: &Store) -> Result<(), Error> {
        match &self.place {
            Place::Directory(path) if data.contains(path) => {
                Err(Error::KeyStore(format!("{} is in the data's directory; keep them apart", path.display())))
            }
            _ => Ok(()),
        }
    }

    /// Where it is, for a message.
    fn describe(&self) -> String {
        match &self.place {
            Place::Directory(path) => format!("the key store in {}", path.display()),
            Place::Store(_) => "the key store".into(),
        }
    }

    pub(crate) async fn open(&self, access: Access, if_missing: IfMissing) -> Result<KeyCache, Error> {
        let table: Box<dyn KeyTable> = match &self.place {
            Place::Directory(path) => Box::new(directory::Directory::open(path, if_missing).await?),
            Place::Store(store) => Box::new(in_store::InStore::open(store, access).await?),
        };
        KeyCache::open(table, self, if_missing).await
    }
}

impl fmt::Debug for KeyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyStore").field(&self.place).finish()
    }
}

/// What to do about a key, or a whole key store, that does not exist.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfMissing {
    Create,
    Fail,
}

/// What is stored under a key's id. The variants are the stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Slot {
    /// The key, as the master key has wrapped it.
    Wrapped(#[serde(with = "serde_bytes")] Vec<u8>),
    Destroyed,
}

/// An entry of the list of the forgotten. The fields are the stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Erasure {
    pub(crate) id: KeyId,
    pub(crate) tenant: Tenant,
    pub(crate) subject: String,
}

/// A place in that list: an entry's number, from 1, and its key, by which a list that has gone back is noticed.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ListCursor(u64, KeyId);

/// A place for keys and for the list. What it has acknowledged is durable.
trait KeyTable: Send + Sync {
    /// With [`IfMissing::Create`] the caller is about to seal with the key, so one that is found must be durable too.
    fn get(&self, id: KeyId, purpose: IfMissing) -> Pending<'_, Option<Slot>>;

    /// Stores `to`, unless the slot is no longer as `from` has it. Returns whether it did.
    fn swap(&self, id: KeyId, from: Option<Slot>, to: Slot) -> Pending<'_, bool>;

    /// The keys whose ids start with this byte.
    fn ids(&self, first_byte: u8) -> Pending<'_, Vec<KeyId>>;

    fn append(&self, erasure: Erasure) -> Pending<'_, ()>;

    /// The first entries of the list after the one with this number, each with its own. There are none only at its end.
    fn erasures(&self, after: u64) -> Pending<'_, Vec<(u64, Erasure)>>;

    fn close(&self) -> Pending<'_, ()> {
        Box::pin(async { Ok(()) })
    }
}
