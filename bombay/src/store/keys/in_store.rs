//! Keys in a store of their own, in memory or in PostgreSQL. Each key is a mark, and the list of the forgotten is the log.

use bombay_runtime::platform::{Mutex, Shared};

use super::{Erasure, IfMissing, KeyTable, Slot};
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::personal::stored::KeyId;
use crate::store::port::{Commit, CommitError, Note, Pending, Port, Read, Table};
use crate::store::{Access, Store};
use crate::{Error, Position};

/// What the key of a mark with a key starts with.
const KEY: &[u8] = b"subject key ";
const LIST: &[u8] = b"forgotten";
const LIST_PAGE: usize = 256;

pub(super) struct InStore {
    store: Store,
    port: Mutex<Shared<dyn Port>>,
}

fn key(id: &[u8]) -> Vec<u8> {
    [KEY, id].concat()
}

pub(crate) async fn is_key_store(store: &dyn Read) -> Result<bool, Error> {
    Ok(store.count(Table::Marks, &KeyRange::prefix(KEY), 1).await? > 0)
}

impl InStore {
    pub(super) async fn open(store: &Store, access: Access) -> Result<Self, Error> {
        let port = store.open(access).await.map_err(|error| match error {
            Error::Store(cause) => Error::Store(format!("in the key store, {cause}")),
            error => error,
        })?;
        if port.count(Table::Claims, &KeyRange::default(), 1).await? > 0 {
            port.close().await;
            return Err(Error::KeyStore("the store for them has a bus's data; give them a schema of their own".into()));
        }
        Ok(Self { store: store.clone(), port: Mutex::new(port) })
    }

    fn port(&self) -> Shared<dyn Port> {
        self.port.lock().clone()
    }

    /// Returns false if `commit` has conflicted.
    async fn commit(&self, commit: Commit) -> Result<bool, Error> {
        let port = self.port();
        let committed = match port.commit(commit.clone()).await {
            // The server has been restarted. No lease manager looks after this store, so it is opened again.
            Err(CommitError::Outdated) => {
                let fresh = self.store.open(Access::ReadWrite).await?;
                drop(std::mem::replace(&mut *self.port.lock(), fresh.clone()));
                fresh.commit(commit).await
            }
            committed => committed,
        };
        match committed {
            Err(CommitError::Conflict) => Ok(false),
            committed => Ok(committed.map(|_| true)?),
        }
    }
}

impl KeyTable for InStore {
    fn get(&self, id: KeyId, _: IfMissing) -> Pending<'_, Option<Slot>> {
        Box::pin(async move {
            self.port().get(Table::Marks, &key(&id.0)).await?.as_deref().map(codec::decode_exact).transpose()
        })
    }

    fn swap(&self, id: KeyId, from: Option<Slot>, to: Slot) -> Pending<'_, bool> {
        Box::pin(async move {
            let mut commit = Commit::default();
            commit.expect(Table::Marks, key(&id.0), from.as_ref().map(codec::encode).transpose()?);
            commit.put(Table::Marks, key(&id.0), codec::encode(&to)?);
            self.commit(commit).await
        })
    }

    fn ids(&self, first_byte: u8) -> Pending<'_, Vec<KeyId>> {
        Box::pin(async move {
            let entries = self.port().entries(Table::Marks, KeyRange::prefix(&key(&[first_byte])), usize::MAX).await?;
            Ok(entries.iter().filter_map(|(key, _)| key.last_chunk().copied().map(KeyId)).collect())
        })
    }

    fn append(&self, erasure: Erasure) -> Pending<'_, ()> {
        Box::pin(async move {
            let notes = vec![Note { stream: LIST.into(), body: codec::encode(&erasure)? }];
            self.commit(Commit { notes, ..Commit::default() }).await?.then_some(()).ok_or(Error::Conflict)
        })
    }

    fn erasures(&self, after: u64) -> Pending<'_, Vec<(u64, Erasure)>> {
        Box::pin(async move {
            let records = self.port().log(Position::new(after), LIST_PAGE).await?.items;
            records.iter().map(|record| Ok((record.position.get(), codec::decode(&record.body)?))).collect()
        })
    }

    fn close(&self) -> Pending<'_, ()> {
        Box::pin(async {
            self.port().close().await;
            Ok(())
        })
    }
}
