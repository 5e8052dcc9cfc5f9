//! Reading the past: an aggregate's events, its state as it once was, and why something happened.

use std::marker::PhantomData;

use bombay_runtime::platform::BoxFuture;

use crate::bus::stream::StreamKind;
use crate::domain::key::id_bytes;
use crate::domain::personal::stored::key_ids;
use crate::engine::journal::fold::Instance;
use crate::engine::journal::record::{self, Body};
use crate::engine::journal::tombstone;
use crate::engine::tenant::databases::Site;
use crate::engine::tenant::tenancy::Tenancy;
use crate::engine::{MAX_ITEMS, panic_to_error};
use crate::store::port::Record;
use crate::{Aggregate, Cause, CauseKind, Error, IdOf, Position, Recorded, StateOf, Timestamp, Version};

/// A request for the events of one aggregate instance. Awaiting it reads them, oldest first; an instance that does not
/// exist has none. It fails with [`Error::TooMany`] if there are more than 10,000, unless a [`limit`](Self::limit) is
/// set.
///
/// See [`Bus::history`](crate::Bus::history) for an example.
#[must_use = "nothing is read until it is awaited"]
pub struct History<'a, A> {
    tenancy: &'a Tenancy,
    stream: Result<Vec<u8>, Error>,
    after: Version,
    limit: Option<usize>,
    aggregate: PhantomData<fn() -> A>,
}

/// A point in an aggregate's past. A [`Version`] or a [`Timestamp`] converts into it.
///
/// See [`Bus::state`](crate::Bus::state) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AsOf {
    /// Just after the event with this version.
    Version(Version),
    /// Just before the aggregate's first event that is later than this time.
    Time(Timestamp),
}

impl From<Version> for AsOf {
    fn from(version: Version) -> Self {
        Self::Version(version)
    }
}

impl From<Timestamp> for AsOf {
    fn from(time: Timestamp) -> Self {
        Self::Time(time)
    }
}

pub(super) fn stream_of<A: Aggregate>(id: &IdOf<A>) -> Result<Vec<u8>, Error> {
    Ok(StreamKind::Aggregate.stream(A::NAME, &id_bytes(id)?))
}

pub(super) fn events<'a, A: Aggregate>(tenancy: &'a Tenancy, id: &IdOf<A>) -> History<'a, A> {
    History { tenancy, stream: stream_of::<A>(id), after: Version::ZERO, limit: None, aggregate: PhantomData }
}

pub(super) async fn state<A: Aggregate>(
    tenancy: &Tenancy,
    stream: Result<Vec<u8>, Error>,
    as_of: AsOf,
) -> Result<StateOf<A>, Error> {
    let stream = &tenancy.tenant()?.key(stream?);
    tenancy.read(|site| state_at::<A>(site, stream, as_of)).await
}

async fn state_at<A: Aggregate>(site: Site, stream: &[u8], as_of: AsOf) -> Result<StateOf<A>, Error> {
    let is_before = |record: &Record, body: &Body| match as_of {
        AsOf::Version(version) => record.version <= version,
        AsOf::Time(time) => body.metadata.time <= time,
    };
    let (store, initial) = (&*site.context.store, || panic_to_error(|| Ok(Instance::<StateOf<A>>::initial())));
    let mut past = initial()?.catch_up(store, stream, is_before).await?;
    past.readable::<A>()?;
    // Only a replay shows which keys the state needs, and only the next can open its values.
    if !past.subjects.is_empty() {
        let (ids, version) = (std::mem::take(&mut past.subjects), past.info.version);
        let keys = site.context.keyring.fetch(&site.tenant, &ids).await?;
        past = initial()?.catch_up_revealing(store, stream, keys, |record, _| record.version <= version).await?;
    }
    let is_ahead = matches!(as_of, AsOf::Version(version) if version > past.info.version);
    if is_ahead { Err(Error::NotFound) } else { Ok(past.state) }
}

pub(super) async fn causes(site: Site, position: Position) -> Result<Vec<Cause>, Error> {
    let (mut chain, mut next) = (Vec::new(), Some(position));
    while let Some(position) = next.filter(|_| chain.len() < MAX_ITEMS) {
        let cause = match site.node.describe(position).await {
            Err(Error::NotFound) if !chain.is_empty() => Cause::placeholder(CauseKind::Purged, position, &site.tenant),
            cause => cause?,
        };
        if cause.metadata.tenant != site.tenant {
            return Err(Error::NotFound);
        }
        next = cause.metadata.cause();
        chain.push(cause);
    }
    Ok(chain)
}

impl<A> History<'_, A> {
    /// Reads only the events after this version.
    pub fn after(self, after: Version) -> Self {
        Self { after, ..self }
    }

    /// Reads at most this many events. One read can return no more than 10,000.
    pub fn limit(self, events: usize) -> Self {
        Self { limit: Some(events), ..self }
    }
}

impl<'a, A: Aggregate> IntoFuture for History<'a, A> {
    type Output = Result<Vec<Recorded<A>>, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (stream, after) = (&self.tenancy.tenant()?.key(self.stream?), self.after);
            let wanted = self.limit.unwrap_or(usize::MAX).min(MAX_ITEMS + 1);
            self.tenancy.read(|site| read_events(site, stream, after, wanted)).await
        })
    }
}

async fn read_events<A: Aggregate>(
    site: Site,
    stream: &[u8],
    mut after: Version,
    wanted: usize,
) -> Result<Vec<Recorded<A>>, Error> {
    let (mut events, mut more) = (Vec::new(), true);
    while more && events.len() < wanted {
        let page = site.context.store.stream(stream, after, wanted - events.len()).await?;
        more = page.more;
        let ids = key_ids(page.items.iter().map(|record| &record.body[..]));
        let keys = site.context.keyring.fetch(&site.tenant, &ids).await?;
        for stored in &page.items {
            if tombstone::is(stored) || stored.version != after.next() {
                return Err(Error::Purged);
            }
            after = stored.version;
            events.push(keys.reveal(|| panic_to_error(|| record::recorded(stored)))?);
        }
    }
    if events.len() > MAX_ITEMS { Err(Error::TooMany(MAX_ITEMS)) } else { Ok(events) }
}
