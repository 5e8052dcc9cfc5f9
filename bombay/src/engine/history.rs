//! Reading an aggregate's past: its events, and its state as it once was.

use std::marker::PhantomData;

use bombay_runtime::MaybeSend;
use bombay_runtime::platform::BoxFuture;

use super::fold::Instance;
use super::handle::Bus;
use super::host::exists;
use super::record;
use super::running::Engine;
use super::wiring::{CommandBus, HostedBy};
use super::{MAX_ITEMS, guarded};
use crate::bus::stream::Kind;
use crate::domain::key::id_bytes;
use crate::{Aggregate, Error, IdOf, Recorded, StateOf, Timestamp, Version};

/// The events of one aggregate. Awaiting it reads them, oldest first; an absent aggregate has
/// none. More than 10,000 is [`Error::TooMany`], unless a [`limit`](Self::limit) is set.
#[must_use = "nothing is read until it is awaited"]
pub struct History<'a, A> {
    engine: &'a Engine,
    stream: Result<Vec<u8>, Error>,
    after: Version,
    limit: Option<usize>,
    aggregate: PhantomData<fn() -> A>,
}

/// A point in an aggregate's past. A [`Version`] or a [`Timestamp`] converts into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AsOf {
    /// Just after the event with this version.
    Version(Version),
    /// Just before its first event that is later than this.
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

fn stream_of<A: Aggregate>(id: &IdOf<A>) -> Result<Vec<u8>, Error> {
    Ok(Kind::Aggregate.stream(A::NAME, &id_bytes(id)?))
}

impl<B: CommandBus> Bus<B> {
    /// Reads an aggregate's events.
    pub fn history<A: HostedBy<B>>(&self, id: &IdOf<A>) -> History<'_, A> {
        History {
            engine: &self.engine,
            stream: stream_of::<A>(id),
            after: Version::ZERO,
            limit: None,
            aggregate: PhantomData,
        }
    }

    /// An aggregate's state as it was, replayed from its first event. [`Error::NotFound`] if it
    /// did not exist then, or has not reached that version.
    pub fn state<A: HostedBy<B>>(
        &self,
        id: &IdOf<A>,
        as_of: impl Into<AsOf>,
    ) -> impl Future<Output = Result<StateOf<A>, Error>> + MaybeSend {
        let (store, stream, as_of) = (&self.engine.core.store, stream_of::<A>(id), as_of.into());
        async move {
            let initial = guarded(|| Ok(Instance::<StateOf<A>>::initial()))?;
            let past = initial
                .catch_up(&**store, &stream?, |record, body| match as_of {
                    AsOf::Version(version) => record.version <= version,
                    AsOf::Time(time) => body.metadata.time <= time,
                })
                .await?;
            let is_ahead = matches!(as_of, AsOf::Version(version) if version > past.standing.version);
            if exists::<A>(&past.standing) && !is_ahead { Ok(past.state) } else { Err(Error::NotFound) }
        }
    }
}

impl<A> History<'_, A> {
    /// Starts after this version.
    pub fn after(self, after: Version) -> Self {
        Self { after, ..self }
    }

    /// Stops after this many events, at most 10,000.
    pub fn limit(self, events: usize) -> Self {
        Self { limit: Some(events), ..self }
    }
}

impl<'a, A: Aggregate> IntoFuture for History<'a, A> {
    type Output = Result<Vec<Recorded<A>>, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let (stream, wanted) = (self.stream?, self.limit.unwrap_or(usize::MAX).min(MAX_ITEMS + 1));
            let (mut events, mut after, mut more) = (Vec::new(), self.after, true);
            while more && events.len() < wanted {
                let page = self.engine.core.store.stream(&stream, after, wanted - events.len()).await?;
                more = page.more;
                for stored in &page.items {
                    after = stored.version;
                    events.push(guarded(|| record::recorded(stored))?);
                }
            }
            if events.len() > MAX_ITEMS { Err(Error::TooMany(MAX_ITEMS)) } else { Ok(events) }
        })
    }
}
