//! One tenant's [`Residence`] in one database, as it was last read. Every change expects that it is still the same, so
//! of two processes that work on one tenant, at most one gets on.

use bombay_runtime::platform;

use crate::bus::lineage;
use crate::bus::stream::StreamKind;
use crate::domain::codec;
use crate::domain::metadata::{ImportKind, Lineage};
use crate::domain::tenant::Tenant;
use crate::engine::context::residence::{Attempt, Place, Residence, TenantCell, Work};
use crate::engine::journal::BUS;
use crate::engine::journal::record::Body;
use crate::engine::time::clock::Clock;
use crate::store::format::Format;
use crate::store::port::{Cell, Commit, Note, Port, Table};
use crate::{Error, Metadata, Position};

pub(super) struct Stay<'a> {
    /// The database's place among all, and its name.
    pub(super) database: (usize, &'a str),
    pub(super) store: &'a dyn Port,
    pub(super) tenant: &'a Tenant,
    pub(super) residence: Option<Residence>,
}

/// What a database's nodes may do with a tenant.
#[derive(Clone, Copy)]
pub(super) enum Mode {
    /// Everything.
    Active,
    /// Take commands, and finish what is under way. Consumers and effects begin nothing.
    Draining(Attempt),
    /// Nothing but read.
    Frozen(Attempt),
    /// Nothing, and there is nothing of it here.
    Gone,
}

impl<'a> Stay<'a> {
    pub(super) async fn read(
        database: (usize, &'a str),
        store: &'a dyn Port,
        tenant: &'a Tenant,
    ) -> Result<Self, Error> {
        Ok(Self { database, store, tenant, residence: Residence::read(store, tenant).await? })
    }

    pub(super) fn place(&self) -> Option<&Place> {
        self.residence.as_ref().map(|residence| &residence.place)
    }

    pub(super) fn work(&self) -> Option<&Work> {
        self.residence.as_ref()?.work.as_ref()
    }

    /// An empty commit that conflicts once the residence has changed.
    pub(super) fn guard(&self) -> Result<Commit, Error> {
        let (mut commit, stored) = (Commit::default(), self.residence.as_ref().map(codec::encode).transpose()?);
        commit.expect(Table::Tenants, TenantCell::Residence.key(self.tenant), stored);
        Ok(commit)
    }

    /// Stores `commit` together with a new residence, and returns the log's last position.
    pub(super) async fn store(
        &mut self,
        place: Place,
        work: Option<Work>,
        mut commit: Commit,
    ) -> Result<Position, Error> {
        let residence = Residence { place, work, revision: platform::random_u64() };
        commit.merge(self.guard()?);
        commit.put(Table::Tenants, TenantCell::Residence.key(self.tenant), codec::encode(&residence)?);
        let head = self.store.commit(commit).await?;
        self.residence = Some(residence);
        Ok(head)
    }

    /// Like [`store`](Self::store), but also sets the mode, and tells the consumers of that by a note in the log.
    pub(super) async fn change(&mut self, place: Place, work: Option<Work>, mode: Mode) -> Result<Position, Error> {
        let (name, suspension) = match mode {
            Mode::Active => ("released", None),
            Mode::Draining(attempt) => ("suspended", Some(attempt)),
            Mode::Frozen(attempt) => ("frozen", Some(attempt)),
            Mode::Gone => ("purged", None),
        };
        let mut commit = Commit { notes: vec![note(self.tenant, name, self.store).await?], ..Commit::default() };
        let is_writable = matches!(mode, Mode::Active | Mode::Draining(_));
        let cells = [
            (TenantCell::Writable, is_writable.then(Vec::new)),
            (TenantCell::Suspended, suspension.as_ref().map(codec::encode).transpose()?),
        ];
        commit.writes.extend(cells.map(|(cell, value)| Cell {
            table: Table::Tenants,
            key: cell.key(self.tenant),
            value,
        }));
        self.store(place, work, commit).await
    }

    /// Makes this the home of a new tenant. That needs no note, since no consumer can have met the tenant.
    pub(super) async fn create(&mut self) -> Result<(), Error> {
        let mut commit = Commit::default();
        commit.put(Table::Tenants, TenantCell::Writable.key(self.tenant), Vec::new());
        self.store(Place::Here { since: Position::ZERO }, None, commit).await.map(drop)
    }
}

/// The note that says what has become of `tenant`, in the words `name`.
pub(super) async fn note(tenant: &Tenant, name: &str, store: &dyn Port) -> Result<Note, Error> {
    // A replay may go on in a log that ends with replayed history, and this note must not change that.
    let last = store.log(store.refresh().await?.previous(), 1).await?.items.pop();
    let import =
        last.and_then(|last| Body::of(&last).ok()?.metadata.lineage.import.filter(|kind| *kind == ImportKind::Replay));
    let (hlc, lineage) = (store.highest_hlc().await?, Lineage { import, ..lineage::root(None) });
    let metadata = Metadata { time: Clock::Platform.now(), hlc, lineage, ..Metadata::default() };
    let stream = StreamKind::Tenant.stream(BUS, tenant.name().unwrap_or_default().as_bytes());
    Body::new(name, Vec::new(), metadata).into_note(stream, Format::Two)
}
