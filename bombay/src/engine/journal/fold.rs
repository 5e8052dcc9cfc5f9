//! Rebuilds the state of an aggregate or saga from its stream.
//!
//! The domain's `AggregateState::apply` is called here. It takes the state by value, so after a panic there is no
//! half-changed state left to use.

use std::collections::BTreeSet;
use std::marker::PhantomData;

use bombay_runtime::platform;
use nexus::AggregateState;
use serde::{Deserialize, Serialize};

use super::record::{Body, StoredIntent};
use super::tombstone;
use crate::domain::event;
use crate::domain::personal::keys::Keys;
use crate::domain::personal::stored::{self, KeyId};
use crate::engine::panic_to_error;
use crate::store::port::{Port, Record};
use crate::wiring::Snapshots;
use crate::{Aggregate, Error, Event, Position, Saga, StateOf, Timestamp, Version};

const PAGE: usize = 512;

/// An aggregate or a saga: something whose state is folded from a stream of its own.
pub(crate) trait EventSourced: 'static {
    type State: AggregateState<Event: Event>;
    const SNAPSHOTS: Option<Snapshots<Self::State>>;
}

pub(crate) struct OfAggregate<A>(PhantomData<fn(A)>);

impl<A: Aggregate> EventSourced for OfAggregate<A> {
    type State = StateOf<A>;
    const SNAPSHOTS: Option<Snapshots<StateOf<A>>> = A::SNAPSHOTS;
}

pub(crate) struct OfSaga<S>(PhantomData<fn(S)>);

impl<S: Saga> EventSourced for OfSaga<S> {
    type State = StateOf<S>;
    const SNAPSHOTS: Option<Snapshots<StateOf<S>>> = S::SNAPSHOTS;
}

/// What Bombay itself knows of a stream, beside the domain's state. Its fields are stored in snapshots.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct StreamInfo {
    pub(crate) version: Version,
    /// The position in the log of the stream's last durable event.
    pub(crate) position: Position,
    /// The version of the event that ended the aggregate, or that last finished the saga.
    pub(crate) ended_at: Option<Version>,
    pub(crate) deadlines: Vec<Deadline>,
    /// Whether the stream's last record is a tombstone. No snapshot is taken then.
    #[serde(skip)]
    pub(crate) is_purged: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Deadline {
    pub(crate) name: String,
    pub(crate) at: Timestamp,
    pub(crate) set_by: Version,
}

pub(crate) struct Instance<S> {
    pub(crate) state: S,
    pub(crate) info: StreamInfo,
    /// The stream's version at the last snapshot that was read, or that a task began to take.
    pub(crate) snapshot_at: Version,
    /// The keys of the personal values that the state may have.
    pub(crate) subjects: BTreeSet<KeyId>,
}

impl<S: AggregateState<Event: Event>> Instance<S> {
    pub(crate) fn initial() -> Self {
        Self { state: S::initial(), info: StreamInfo::default(), snapshot_at: Version::ZERO, subjects: BTreeSet::new() }
    }

    /// An instance as its `tombstone` leaves it: ended, and with nothing in its state.
    fn purged(tombstone: &Record) -> Self {
        let Record { version, position, .. } = *tombstone;
        let info = StreamInfo { version, position, ended_at: Some(version), deadlines: Vec::new(), is_purged: true };
        Self { info, snapshot_at: version, ..Self::initial() }
    }

    pub(crate) fn copy_with(&self, copy: fn(&S) -> S) -> Self {
        Self {
            state: copy(&self.state),
            info: self.info.clone(),
            snapshot_at: self.snapshot_at,
            subjects: self.subjects.clone(),
        }
    }

    pub(crate) fn apply(mut self, event: &S::Event) -> Self {
        self.state = self.state.apply(event);
        (self.info.version, self.info.is_purged) = (self.info.version.next(), false);
        if event::ends(event) {
            self.info.ended_at = Some(self.info.version);
        }
        self
    }

    /// Applies the intents of the saga event that was just applied: sets or cancels deadlines, or finishes the saga.
    pub(crate) fn apply_intents(&mut self, intents: &[StoredIntent]) {
        let StreamInfo { version, deadlines, ended_at, .. } = &mut self.info;
        for intent in intents {
            match intent {
                StoredIntent::SetDeadline { name, at, .. } => {
                    deadlines.retain(|pending| pending.name != *name);
                    deadlines.push(Deadline { name: name.clone(), at: *at, set_by: *version });
                }
                StoredIntent::CancelDeadline(name) => deadlines.retain(|pending| pending.name != *name),
                StoredIntent::Finish => {
                    deadlines.clear();
                    *ended_at = Some(*version);
                    self.state = S::initial();
                }
                StoredIntent::Send(_) | StoredIntent::Undelivered(..) | StoredIntent::IdSeed(_) => {}
            }
        }
    }

    pub(crate) fn replay(self, body: &Body) -> Result<Self, Error> {
        let mut instance = self.apply(&body.event()?);
        instance.apply_intents(&body.intents);
        instance.subjects.extend(stored::key_ids([&body.payload[..]]));
        Ok(instance)
    }

    /// Replays the stream's events after the current version, and stops before the first that is not `wanted`.
    pub(crate) fn catch_up(
        self,
        store: &dyn Port,
        stream: &[u8],
        wanted: impl FnMut(&Record, &Body) -> bool,
    ) -> impl Future<Output = Result<Self, Error>> {
        self.catch_up_revealing(store, stream, Keys::default(), wanted)
    }

    /// Like [`catch_up`](Self::catch_up), for a reader, who can open the state's personal values with `keys`.
    pub(crate) async fn catch_up_revealing(
        mut self,
        store: &dyn Port,
        stream: &[u8],
        keys: Keys,
        mut wanted: impl FnMut(&Record, &Body) -> bool,
    ) -> Result<Self, Error> {
        let mut read = self.info.version;
        loop {
            let page = store.stream(stream, read, PAGE).await?;
            for record in &page.items {
                read = record.version;
                if tombstone::is(record) {
                    self = panic_to_error(|| Ok(Self::purged(record)))?;
                    continue;
                } else if record.version != self.info.version.next() {
                    // A purge has not deleted these yet, if a tombstone follows.
                    continue;
                }
                let body = Body::of(record)?;
                if !wanted(record, &body) {
                    return Ok(self);
                }
                self =
                    keys.reveal(|| panic_to_error(|| self.replay(&body))).map_err(|error| error.at(record.position))?;
                self.info.position = record.position;
            }
            if !page.more && read != self.info.version {
                return Err(Error::Unreadable(format!("a stream that lacks its version {}", self.info.version.next())));
            } else if !page.more {
                return Ok(self);
            }
            platform::yield_now().await;
        }
    }
}
