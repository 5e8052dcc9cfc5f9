//! An open key store, with the keys that this process has in memory.
//!
//! Those are used only for a lease after the list of the forgotten was last read. So once a lease has passed since an entry
//! was added, no process still uses that key, even one that is cut off or frozen.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bombay_runtime::platform::{self, Mutex, Shared, Stopwatch};
use futures_util::future::try_join_all;
use tokio::sync::watch;
use zeroize::Zeroizing;

use super::cipher::{KEY_BYTES, Key};
use super::master::DynKeyService;
use super::{Erasure, IfMissing, KeyStore, KeyTable, ListCursor, Slot};
use crate::Error;
use crate::domain::personal::keys::{Cipher, SubjectKey};
use crate::domain::personal::stored::{KeyId, TAG_BYTES};

/// The keys in memory are dropped once they are this many.
const MAX_CACHED: usize = 100_000;
/// How many keys are read at once.
const SIDE_BY_SIDE: usize = 256;
const MAX_WRAPPED_BYTES: usize = 448;
/// The id of the key that tokens are made with. It is the first key of a store, and no subject's.
const TOKEN_KEY: KeyId = KeyId([0; 16]);

pub(crate) struct KeyCache {
    table: Box<dyn KeyTable>,
    master: Shared<dyn DynKeyService>,
    random: fn(&mut [u8]) -> Result<(), Error>,
    pub(crate) lease: Duration,
    pub(crate) token_key: Arc<dyn Cipher>,
    cached: Mutex<Cached>,
    /// Held by the task that reads the list, for which the others wait.
    renewing: tokio::sync::Mutex<()>,
    /// Counts the times that keys have been dropped because their subjects are, or may be, forgotten.
    evictions: watch::Sender<u64>,
}

#[derive(Default)]
struct Cached {
    keys: HashMap<KeyId, SubjectKey>,
    /// The last entry of the list that has been read, and when that read began.
    seen: ListCursor,
    renewed: Option<Stopwatch>,
}

fn unreachable_service(cause: bombay_runtime::BoxError) -> Error {
    Error::Store(format!("the key service: {}", Error::of_handler(&*cause)))
}

impl KeyCache {
    pub(super) async fn open(table: Box<dyn KeyTable>, store: &KeyStore, if_missing: IfMissing) -> Result<Self, Error> {
        let mut cache = Self {
            table,
            master: store.master.clone(),
            random: store.random,
            lease: store.lease,
            token_key: Arc::new(Key(Zeroizing::new([0; KEY_BYTES]))),
            cached: Mutex::default(),
            renewing: tokio::sync::Mutex::default(),
            evictions: watch::Sender::new(0),
        };
        let error = match cache.load(TOKEN_KEY, if_missing).await {
            Ok(SubjectKey::Live(key)) => {
                cache.token_key = key;
                return Ok(cache);
            }
            Ok(_) => match cache.table.get(TOKEN_KEY, IfMissing::Fail).await {
                Ok(Some(_)) => Error::KeyStore(format!("the master key is not that of {}", store.describe())),
                Ok(None) => Error::KeyStore(format!(
                    "{} has none; name the one that belongs to the data, or restore it",
                    store.describe()
                )),
                Err(error) => error,
            },
            Err(error) => error,
        };
        cache.close().await;
        Err(error)
    }

    pub(crate) async fn close(&self) {
        drop(self.table.close().await);
    }

    /// A number that tells this key store from all others.
    pub(crate) fn identity(&self) -> Vec<u8> {
        let mut tag = vec![0; TAG_BYTES];
        self.token_key.seal(b"identity", &mut tag);
        tag
    }

    /// Says that the keys of the entries up to `cursor` are known to be destroyed, so that those need not be read.
    pub(crate) fn start_after(&self, cursor: ListCursor) {
        self.cached.lock().seen = cursor;
    }

    fn seen(&self) -> ListCursor {
        self.cached.lock().seen
    }

    pub(crate) fn evictions(&self) -> watch::Receiver<u64> {
        self.evictions.subscribe()
    }

    /// Has the list read before a key is next used.
    pub(crate) fn end_lease(&self) {
        self.cached.lock().renewed = None;
    }

    pub(crate) async fn keys(
        &self,
        ids: &BTreeSet<KeyId>,
        if_missing: IfMissing,
    ) -> Result<BTreeMap<KeyId, SubjectKey>, Error> {
        if !self.cached.lock().is_leased(self.lease) {
            Box::pin(self.renew(self.lease)).await?;
        }
        let mut keys = BTreeMap::new();
        {
            let cached = self.cached.lock();
            keys.extend(ids.iter().filter_map(|id| Some((*id, cached.keys.get(id)?.clone()))));
        }
        let lacking: Vec<_> = ids.iter().copied().filter(|id| !keys.contains_key(id)).collect();
        for ids in lacking.chunks(SIDE_BY_SIDE) {
            keys.extend(ids.iter().copied().zip(Box::pin(self.load_all(ids, if_missing)).await?));
        }
        Ok(keys)
    }

    /// The key `id`, or `None` if its subject has been forgotten.
    pub(crate) async fn unless_destroyed(&self, id: KeyId) -> Result<Option<SubjectKey>, Error> {
        let key = self.keys(&[id].into(), IfMissing::Fail).await?.remove(&id);
        Ok(key.filter(|key| !matches!(key, SubjectKey::Destroyed)))
    }

    async fn load_all(&self, ids: &[KeyId], if_missing: IfMissing) -> Result<Vec<SubjectKey>, Error> {
        let evictions = *self.evictions.borrow();
        let keys = try_join_all(Vec::from_iter(ids.iter().map(|id| self.load(*id, if_missing)))).await?;
        let mut cached = self.cached.lock();
        // A key that was destroyed during the read must not be kept.
        if evictions == *self.evictions.borrow() {
            if cached.keys.len() >= MAX_CACHED {
                cached.keys.clear();
            }
            let known = ids.iter().zip(&keys).filter(|(_, key)| !matches!(key, SubjectKey::Unusable(_)));
            cached.keys.extend(known.map(|(id, key)| (*id, key.clone())));
        }
        Ok(keys)
    }

    async fn load(&self, id: KeyId, if_missing: IfMissing) -> Result<SubjectKey, Error> {
        let unusable =
            |why: &str| SubjectKey::Unusable(Error::KeyStore(format!("the key {} {why}", hex::encode(id.0))));
        loop {
            let key = match self.table.get(id, if_missing).await? {
                Some(Slot::Destroyed) => return Ok(SubjectKey::Destroyed),
                Some(Slot::Wrapped(wrapped)) => match self.unwrap(id, &wrapped).await? {
                    Some(key) => key,
                    None => return Ok(unusable("is under another master key")),
                },
                None if if_missing == IfMissing::Fail => {
                    return Ok(unusable("is not in the key store, which may be older than the data"));
                }
                None => {
                    let mut key = Key(Zeroizing::new([0; KEY_BYTES]));
                    (self.random)(&mut *key.0)?;
                    if !self.table.swap(id, None, self.wrap(id, &key).await?).await? {
                        continue;
                    }
                    key
                }
            };
            return Ok(SubjectKey::Live(Arc::new(key)));
        }
    }

    async fn wrap(&self, id: KeyId, key: &Key) -> Result<Slot, Error> {
        match self.master.dyn_wrap(&id.0, &*key.0).await.map_err(unreachable_service)? {
            wrapped if wrapped.len() <= MAX_WRAPPED_BYTES => Ok(Slot::Wrapped(wrapped)),
            _ => {
                Err(Error::KeyStore(format!("the key service has wrapped one in more than {MAX_WRAPPED_BYTES} bytes")))
            }
        }
    }

    async fn unwrap(&self, id: KeyId, wrapped: &[u8]) -> Result<Option<Key>, Error> {
        let key = self.master.dyn_unwrap(&id.0, wrapped).await.map_err(unreachable_service)?.map(Zeroizing::new);
        Ok(key.and_then(|key| key[..].try_into().ok()).map(|key| Key(Zeroizing::new(key))))
    }

    /// Renews the lease several times within its length. If that fails, the keys in memory are dropped when it ends.
    pub(crate) async fn keep_lease(&self) {
        let mut has_lapsed = false;
        loop {
            platform::sleep(self.lease / 4).await;
            let renewed = platform::timeout(self.lease / 2, self.renew(self.lease / 8)).await;
            let is_leased = self.cached.lock().is_leased(self.lease * 3 / 4);
            if !is_leased && !has_lapsed {
                let error = renewed.and_then(Result::err).unwrap_or(Error::TimedOut);
                tracing::warn!(%error, "the key store cannot be read, so personal values are not shown");
                self.evict(|keys| keys.clear());
            }
            has_lapsed = !is_leased;
        }
    }

    /// Reads the new entries of the list and drops their keys, unless that was done less than `max_age` ago.
    async fn renew(&self, max_age: Duration) -> Result<(), Error> {
        let began = Stopwatch::start();
        let _alone = self.renewing.lock().await;
        if self.cached.lock().is_leased(max_age.max(began.elapsed())) {
            return Ok(());
        }
        let began = Stopwatch::start();
        loop {
            let Some(entries) = self.entries_after(self.seen()).await? else {
                tracing::error!("the key store has gone back in time");
                self.evict(|keys| keys.clear());
                self.start_after(ListCursor::default());
                continue;
            };
            let Some((last, _)) = entries.last() else { break };
            // Whoever has added an entry may have crashed before destroying its key.
            try_join_all(Vec::from_iter(entries.iter().map(|(_, erasure)| self.destroy(erasure.id)))).await?;
            self.evict(|keys| entries.iter().for_each(|(_, erasure)| _ = keys.remove(&erasure.id)));
            self.start_after(*last);
        }
        self.cached.lock().renewed = Some(began);
        Ok(())
    }

    fn evict(&self, drop_keys: impl FnOnce(&mut HashMap<KeyId, SubjectKey>)) {
        let mut cached = self.cached.lock();
        drop_keys(&mut cached.keys);
        self.evictions.send_modify(|count| *count += 1);
    }

    /// The next entries of the list, each with its cursor. It is `None` if the list no longer has the entry at `cursor`.
    pub(crate) async fn entries_after(&self, cursor: ListCursor) -> Result<Option<Vec<(ListCursor, Erasure)>>, Error> {
        let read = async |after| {
            let entries = self.table.erasures(after).await?.into_iter();
            Ok::<_, Error>(Vec::from_iter(entries.map(|(number, erasure)| (ListCursor(number, erasure.id), erasure))))
        };
        let mut entries = read(cursor.0.saturating_sub(1)).await?;
        if cursor == ListCursor::default() {
            return Ok(Some(entries));
        } else if entries.is_empty() || entries.remove(0).0 != cursor {
            return Ok(None);
        }
        // A page may end at any entry.
        if entries.is_empty() { read(cursor.0).await.map(Some) } else { Ok(Some(entries)) }
    }

    /// Adds `erasure` to the list, and destroys its key. Returns whether there was one.
    pub(crate) async fn forget(&self, erasure: &Erasure) -> Result<bool, Error> {
        let slot = self.table.get(erasure.id, IfMissing::Fail).await?;
        self.table.append(erasure.clone()).await?;
        self.destroy(erasure.id).await?;
        self.renew(Duration::ZERO).await?;
        Ok(matches!(slot, Some(Slot::Wrapped(_))))
    }

    async fn destroy(&self, id: KeyId) -> Result<(), Error> {
        loop {
            let slot = self.table.get(id, IfMissing::Create).await?;
            if slot == Some(Slot::Destroyed) || self.table.swap(id, slot, Slot::Destroyed).await? {
                return Ok(());
            }
        }
    }

    pub(super) async fn rotate(&self) -> Result<u64, Error> {
        // A backup that has been restored may have keys which the list has seen destroyed.
        self.renew(Duration::ZERO).await?;
        let mut count = 0;
        for first_byte in 0..=u8::MAX {
            let mut ids = self.table.ids(first_byte).await?;
            ids.retain(|id| *id != TOKEN_KEY);
            for ids in ids.chunks(SIDE_BY_SIDE) {
                count +=
                    try_join_all(Vec::from_iter(ids.iter().map(|id| self.wrap_anew(*id)))).await?.iter().sum::<u64>();
            }
        }
        // This one comes last. Until the rotation is complete, no bus then opens without the former master key.
        self.wrap_anew(TOKEN_KEY).await.map(|_| count)
    }

    /// Returns 1 if the key is live, and 0 otherwise.
    async fn wrap_anew(&self, id: KeyId) -> Result<u64, Error> {
        while let Some(Slot::Wrapped(wrapped)) = self.table.get(id, IfMissing::Fail).await? {
            let unknown =
                || Error::KeyStore(format!("the key {} is under a master key that was not given", hex::encode(id.0)));
            let key = self.unwrap(id, &wrapped).await?.ok_or_else(unknown)?;
            if self.table.swap(id, Some(Slot::Wrapped(wrapped)), self.wrap(id, &key).await?).await? {
                return Ok(1);
            }
        }
        Ok(0)
    }
}

impl Cached {
    fn is_leased(&self, lease: Duration) -> bool {
        self.renewed.as_ref().is_some_and(|renewed| renewed.elapsed() < lease)
    }
}
