//! Rebuilds the state of an aggregate or saga from its stream.
//!
//! This is where the kernel's `apply` is called. A state that it panicked on is gone for good.

use std::marker::PhantomData;

use bombay_runtime::platform;
use nexus::AggregateState;
use serde::{Deserialize, Serialize};

use super::record::{Body, Step};
use super::{guarded, snapshot};
use crate::domain::event;
use crate::store::port::{Port, Record};
use crate::wiring::Snapshots;
use crate::{Aggregate, Error, Event, Position, Saga, StateOf, Timestamp, Version};

const PAGE: usize = 512;

/// What has a stream of its own.
pub(super) trait Sourced: 'static {
    type State: AggregateState<Event: Event>;
    const SNAPSHOTS: Option<Snapshots<Self::State>>;
}

pub(super) struct OfAggregate<A>(PhantomData<fn(A)>);

impl<A: Aggregate> Sourced for OfAggregate<A> {
    type State = StateOf<A>;
    const SNAPSHOTS: Option<Snapshots<StateOf<A>>> = A::SNAPSHOTS;
}

pub(super) struct OfSaga<S>(PhantomData<fn(S)>);

impl<S: Saga> Sourced for OfSaga<S> {
    type State = StateOf<S>;
    const SNAPSHOTS: Option<Snapshots<StateOf<S>>> = S::SNAPSHOTS;
}

/// What Bombay itself keeps of a stream, beside the domain's state. Snapshots store it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub(super) version: Version,
    /// Of the last durable event.
    pub(super) position: Position,
    /// The event that ended the aggregate, or that last finished the saga.
    pub(crate) ended_at: Option<Version>,
    pub(super) deadlines: Vec<Deadline>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Deadline {
    pub(super) name: String,
    pub(super) at: Timestamp,
    pub(super) set_by: Version,
}

pub(crate) struct Instance<S> {
    pub(crate) state: S,
    pub(crate) standing: Standing,
    /// The version of the last snapshot that was read or started.
    pub(super) snapshot_at: Version,
}

impl<S: AggregateState<Event: Event>> Instance<S> {
    pub(crate) fn initial() -> Self {
        Self { state: S::initial(), standing: Standing::default(), snapshot_at: Version::ZERO }
    }

    pub(crate) fn copy_with(&self, copy: fn(&S) -> S) -> Self {
        Self { state: copy(&self.state), standing: self.standing.clone(), snapshot_at: self.snapshot_at }
    }

    pub(crate) fn apply(mut self, event: &S::Event) -> Self {
        self.state = self.state.apply(event);
        self.standing.version = self.standing.version.next();
        if event::ends(event) {
            self.standing.ended_at = Some(self.standing.version);
        }
        self
    }

    /// Takes in the steps of the saga event that was just applied.
    pub(super) fn follow(&mut self, steps: &[Step]) {
        let Standing { version, deadlines, ended_at, .. } = &mut self.standing;
        for step in steps {
            match step {
                Step::SetDeadline { name, at, .. } => {
                    deadlines.retain(|pending| pending.name != *name);
                    deadlines.push(Deadline { name: name.clone(), at: *at, set_by: *version });
                }
                Step::CancelDeadline(name) => deadlines.retain(|pending| pending.name != *name),
                Step::Finish => {
                    deadlines.clear();
                    *ended_at = Some(*version);
                    self.state = S::initial();
                }
                Step::Send(_) | Step::Undelivered(..) => {}
            }
        }
    }

    pub(super) fn replay(self, body: &Body) -> Result<Self, Error> {
        let mut instance = self.apply(&body.event()?);
        instance.follow(&body.steps);
        Ok(instance)
    }

    /// Replays the rest of the stream, or as much of it as is `wanted`.
    pub(super) async fn catch_up(
        mut self,
        store: &dyn Port,
        stream: &[u8],
        wanted: impl Fn(&Record, &Body) -> bool,
    ) -> Result<Self, Error> {
        loop {
            let page = store.stream(stream, self.standing.version, PAGE).await?;
            for record in &page.items {
                let expected = self.standing.version.next();
                if record.version != expected {
                    return Err(Error::Unreadable(format!("a stream that lacks its version {expected}")));
                }
                let body = Body::of(record)?;
                if !wanted(record, &body) {
                    return Ok(self);
                }
                self = guarded(|| self.replay(&body)).map_err(|error| error.at(record.position))?;
                self.standing.position = record.position;
            }
            if !page.more {
                return Ok(self);
            }
            platform::yield_now().await;
        }
    }
}

pub(super) async fn load<T: Sourced>(store: &dyn Port, stream: &[u8]) -> Result<Instance<T::State>, Error> {
    let start = match snapshot::read::<T>(store, stream).await? {
        Some(instance) => instance,
        None => guarded(|| Ok(Instance::initial()))?,
    };
    start.catch_up(store, stream, |_, _| true).await
}
