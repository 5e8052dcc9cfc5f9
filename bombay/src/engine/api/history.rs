//! Reading the past: an aggregate's events, its state as it once was, and why something happened.

use std::marker::PhantomData;

use bombay_runtime::platform::BoxFuture;

use crate::bus::stream::StreamKind;
use crate::domain::key::id_bytes;
use crate::engine::command::aggregate::exists;
use crate::engine::context::EngineContext;
use crate::engine::journal::fold::Instance;
use crate::engine::journal::record;
use crate::engine::node::LocalNode;
use crate::engine::{MAX_ITEMS, panic_to_error};
use crate::{Aggregate, Cause, Error, IdOf, Position, Recorded, StateOf, Timestamp, Version};

/// A request for the events of one aggregate instance. Awaiting it reads them, oldest first; an instance that does not
/// exist has none. It fails with [`Error::TooMany`] if there are more than 10,000, unless a [`limit`](Self::limit) is
/// set.
#[must_use = "nothing is read until it is awaited"]
pub struct History<'a, A> {
    context: &'a EngineContext,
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

pub(super) fn events<'a, A: Aggregate>(context: &'a EngineContext, id: &IdOf<A>) -> History<'a, A> {
    History { context, stream: stream_of::<A>(id), after: Version::ZERO, limit: None, aggregate: PhantomData }
}

pub(super) async fn state<A: Aggregate>(
    context: &EngineContext,
    stream: Result<Vec<u8>, Error>,
    as_of: AsOf,
) -> Result<StateOf<A>, Error> {
    let initial = panic_to_error(|| Ok(Instance::<StateOf<A>>::initial()))?;
    let past = initial
        .catch_up(&*context.store, &stream?, |record, body| match as_of {
            AsOf::Version(version) => record.version <= version,
            AsOf::Time(time) => body.metadata.time <= time,
        })
        .await?;
    let is_ahead = matches!(as_of, AsOf::Version(version) if version > past.info.version);
    if exists::<A>(&past.info) && !is_ahead { Ok(past.state) } else { Err(Error::NotFound) }
}

pub(super) async fn causes(node: &LocalNode, position: Position) -> Result<Vec<Cause>, Error> {
    let (mut chain, mut next) = (Vec::new(), Some(position));
    while let Some(position) = next.filter(|_| chain.len() < MAX_ITEMS) {
        let cause = node.describe(position).await?;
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
            let (stream, wanted) = (self.stream?, self.limit.unwrap_or(usize::MAX).min(MAX_ITEMS + 1));
            let (mut events, mut after, mut more) = (Vec::new(), self.after, true);
            while more && events.len() < wanted {
                let page = self.context.store.stream(&stream, after, wanted - events.len()).await?;
                more = page.more;
                for stored in &page.items {
                    after = stored.version;
                    events.push(panic_to_error(|| record::recorded(stored))?);
                }
            }
            if events.len() > MAX_ITEMS { Err(Error::TooMany(MAX_ITEMS)) } else { Ok(events) }
        })
    }
}
