//! What a database records of each tenant, in [`Table::Tenants`], and how a node makes sure that a tenant is still
//! there.
//!
//! Every commit with a tenant's data expects that tenant's *writable* mark. A move or a deletion removes the mark
//! first, so a node that knows nothing of it can store nothing. Reads have no such fence, so each is checked
//! afterwards.

use std::collections::{BTreeMap, BTreeSet};

use bombay_runtime::Shared;
use bombay_runtime::platform::Mutex;
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use super::EngineContext;
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::{self, Tenant};
use crate::store::port::{Commit, Read, Table};
use crate::{Error, Position};

/// The entries of [`Table::Tenants`]. The discriminant is stored as the first byte of the key, before the tenant's
/// name.
#[derive(Clone, Copy)]
pub(crate) enum TenantCell {
    /// Holds a [`Residence`].
    Residence = b'r' as isize,
    /// Present while commits may change the tenant's data.
    Writable = b'w' as isize,
    /// Present while consumers and effects must leave the tenant alone. Holds an [`Attempt`].
    Suspended = b's' as isize,
}

impl TenantCell {
    pub(crate) fn key(self, tenant: &Tenant) -> Vec<u8> {
        self.key_of(tenant.name().unwrap_or_default().as_bytes())
    }

    fn key_of(self, name: &[u8]) -> Vec<u8> {
        [&[self as u8], name].concat()
    }

    pub(crate) fn range(self) -> KeyRange {
        KeyRange::prefix(&[self as u8])
    }

    pub(crate) fn tenant_in(key: &[u8]) -> Result<Tenant, Error> {
        Tenant::named(&String::from_utf8_lossy(key.get(1..).unwrap_or_default()))
    }

    pub(crate) async fn exists(self, store: &dyn Read, tenant: &Tenant) -> Result<bool, Error> {
        Ok(store.get(Table::Tenants, &self.key(tenant)).await?.is_some())
    }
}

/// A random number that tells one attempt at a move or a deletion from all others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Attempt(u64);

impl Attempt {
    pub(crate) fn random() -> Self {
        Self(bombay_runtime::platform::random_u64())
    }
}

/// What one database knows of a tenant. The fields and variants here are the stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Residence {
    pub(crate) place: Place,
    pub(crate) work: Option<Work>,
    /// A random number that changes with each write, so that a commit can expect exactly what was read.
    pub(crate) revision: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Place {
    /// The records that the tenant has brought from another database lie up to the position `since`.
    Here {
        since: Position,
    },
    /// The database with this name knows more.
    Elsewhere(String),
    Deleted,
}

/// What a move or a deletion has begun in one database, and must finish or undo.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Work {
    /// The tenant is copied to the database `to`. The move is decided once its place is no longer here.
    Leaving {
        to: String,
        attempt: Attempt,
    },
    Arriving(Attempt),
    /// The tenant lives here, and the database with this name may still hold its old copy.
    Arrived(String),
    Purging,
}

impl Residence {
    pub(crate) async fn read(store: &dyn Read, tenant: &Tenant) -> Result<Option<Self>, Error> {
        store.get(Table::Tenants, &TenantCell::Residence.key(tenant)).await?.as_deref().map(codec::decode).transpose()
    }
}

/// The tenants that are suspended. There are as many as moves and deletions have begun and not ended.
pub(crate) async fn suspended(store: &dyn Read) -> Result<BTreeMap<Tenant, Attempt>, Error> {
    let entries = store.entries(Table::Tenants, TenantCell::Suspended.range(), usize::MAX).await?;
    entries.iter().map(|(key, attempt)| Ok((TenantCell::tenant_in(key)?, codec::decode(attempt)?))).collect()
}

/// Makes `commit` fail unless `tenant` is writable. Only a commit in which no key starts with its prefix needs this
/// call.
pub(crate) fn fence(tenant: &Tenant, commit: &mut Commit) {
    if !tenant.is_default() {
        commit.expect(Table::Tenants, TenantCell::Writable.key(tenant), Some(Vec::new()));
    }
}

/// Gives `commit` one fence for each tenant whose data it changes, and returns the keys of those fences.
pub(super) fn add_fences(commit: &mut Commit) -> BTreeSet<Vec<u8>> {
    let given = commit
        .expects
        .extract_if(.., |cell| cell.table == Table::Tenants && cell.key.first() == Some(&(TenantCell::Writable as u8)));
    let mut keys: BTreeSet<_> = given.map(|cell| cell.key).collect();
    let streams = commit.appends.iter().map(|it| &it.stream).chain(commit.notes.iter().map(|it| &it.stream));
    // The keys of the due queue start with a time, which could pass for a prefix. The same holds for a unique rule's
    // id.
    let cells = commit.writes.iter().filter(|cell| !matches!(cell.table, Table::Due | Table::Unique));
    let names = streams.chain(cells.map(|cell| &cell.key)).filter_map(|key| tenant::name_in(key));
    keys.extend(names.map(|name| TenantCell::Writable.key_of(name)));
    keys.iter().for_each(|key| commit.expect(Table::Tenants, key.clone(), Some(Vec::new())));
    keys
}

pub(crate) fn paused(tenant: &Tenant) -> Error {
    Error::Paused(tenant.name().unwrap_or_default().into())
}

impl EngineContext {
    /// Fails with [`Error::Paused`] if one of the `fences` from [`add_fences`] no longer holds.
    pub(super) async fn check_fences(&self, fences: &BTreeSet<Vec<u8>>) -> Result<(), Error> {
        let marks = try_join_all(fences.iter().map(|key| self.store.get(Table::Tenants, key))).await?;
        match fences.iter().zip(marks).find(|(_, mark)| mark.is_none()) {
            Some((key, _)) => Err(paused(&TenantCell::tenant_in(key)?)),
            None => Ok(()),
        }
    }

    /// Fails with [`Error::Paused`] unless work that cannot be undone may begin for `tenant`.
    pub(crate) async fn check_active(&self, tenant: &Tenant) -> Result<(), Error> {
        if tenant.is_default() {
            return Ok(());
        }
        // In this order, a tenant that leaves between the two reads is noticed by one of them.
        let is_active = !TenantCell::Suspended.exists(&*self.store, tenant).await?
            && TenantCell::Writable.exists(&*self.store, tenant).await?;
        if is_active { Ok(()) } else { Err(paused(tenant)) }
    }
}

/// One tenant in the database where it was last found.
#[derive(Clone)]
pub(crate) struct Home {
    pub(crate) context: Shared<EngineContext>,
    pub(crate) tenant: Tenant,
    /// As in [`Place::Here`]. It is `None` for a tenant that does not exist yet, and so has no data in any database.
    pub(crate) since: Option<Position>,
}

impl Home {
    /// Whether the tenant has stayed here since it was found. If not, what has been read meanwhile may be incomplete.
    pub(crate) async fn is_current(&self) -> Result<bool, Error> {
        if self.tenant.is_default() {
            return Ok(true);
        }
        let place = Residence::read(&*self.context.store, &self.tenant).await?.map(|residence| residence.place);
        Ok(place == self.since.map(|since| Place::Here { since }))
    }
}

/// The position of the last note that has suspended or released a tenant, among those that this node has read.
#[derive(Default)]
pub(crate) struct TenantNews {
    latest: Mutex<Position>,
    changed: Notify,
}

impl TenantNews {
    pub(crate) fn latest(&self) -> Position {
        *self.latest.lock()
    }

    pub(crate) fn changed(&self) -> Notified<'_> {
        self.changed.notified()
    }

    /// Returns whether the note at `position` is news.
    pub(crate) fn announce(&self, position: Position) -> bool {
        let before = {
            let mut latest = self.latest.lock();
            let now = position.max(*latest);
            std::mem::replace(&mut *latest, now)
        };
        (before < position).then(|| self.changed.notify_waiters()).is_some()
    }
}
