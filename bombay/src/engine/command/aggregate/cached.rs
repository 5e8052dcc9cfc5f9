//! The state of one aggregate instance in memory, and running a command on it. Its actor does that, and so does a
//! transaction that has borrowed the state.

use std::collections::BTreeSet;

use bombay_runtime::platform::Shared;
use nexus::EventOf;

use super::{Hosted, Routes};
use crate::bus::answer::{Failure, StoredRefusal};
use crate::bus::call::Call;
use crate::bus::stream::StreamId;
use crate::domain::aggregate::Verdict;
use crate::domain::event::{self, Encoded};
use crate::domain::order::Incarnation;
use crate::domain::personal::keys::Keys;
use crate::domain::personal::stored::{self, KeyId};
use crate::domain::tenant::Tenant;
use crate::engine::command::blobs::listing::{BlobChange, Listed};
use crate::engine::command::unique::ValueChange;
use crate::engine::context::EngineContext;
use crate::engine::journal::fold::{Instance, OfAggregate, StreamInfo};
use crate::engine::journal::record::Body;
use crate::engine::journal::snapshot;
use crate::engine::panic_to_error;
use crate::{Aggregate, Change, Error, Metadata, Position, Reason, Refusal, Sender, StateOf, Version};

type Live<R> = Instance<StateOf<<R as Routes>::Aggregate>>;

pub(super) struct Cached<R: Routes> {
    pub(super) host: Shared<Hosted<R>>,
    pub(super) stream: StreamId,
    /// `None` until the state is loaded, and again after a failure.
    pub(super) live: Option<Live<R>>,
    /// The store's incarnation from before `live` was loaded.
    pub(super) incarnation: Incarnation,
    /// Set when another node has probably added to the stream, so that the next load looks.
    pub(super) is_behind: bool,
}

/// The events that a handler has decided on, before they are applied.
pub(super) struct Decision<A: Aggregate> {
    events: Vec<Encoded<EventOf<A>>>,
    metadata: Metadata,
    /// The keys for the personal values of the state and of the events.
    keys: Keys,
}

impl<A: Aggregate> Decision<A> {
    /// Whether the handler has made personal values of its own.
    pub(super) fn needs_sealing(&self) -> bool {
        self.events.iter().any(|event| stored::has_plain(&event.payload))
    }
}

/// What a command has done to the state, and what must be committed for it.
pub(crate) struct Applied {
    pub(crate) bodies: Vec<Vec<u8>>,
    /// The stream's version after the command.
    pub(crate) version: Version,
    pub(crate) unique_changes: Vec<ValueChange>,
    pub(crate) blob_changes: Vec<BlobChange>,
}

impl<R: Routes> Cached<R> {
    pub(super) fn new(host: Shared<Hosted<R>>, stream: StreamId) -> Self {
        Self { incarnation: host.context.incarnation(), host, stream, live: None, is_behind: false }
    }

    pub(super) fn context(&self) -> &Shared<EngineContext> {
        &self.host.context
    }

    /// Drops the state if the store may have gone back since it was loaded.
    pub(super) fn follow_incarnation(&mut self) {
        let incarnation = self.context().incarnation();
        if std::mem::replace(&mut self.incarnation, incarnation) != incarnation {
            self.live = None;
        }
    }

    pub(super) async fn load(&mut self) -> Result<&mut Live<R>, Error> {
        let live = match (self.live.take(), std::mem::take(&mut self.is_behind)) {
            (Some(live), false) => live,
            (known, _) => Box::pin(read::<R>(&self.host.context, &self.stream, known)).await?,
        };
        Ok(self.live.insert(live))
    }

    /// Loads the state, including any events that this process has not seen. An answer that is given without a commit
    /// needs this, since no conflict would reveal a stale state.
    pub(super) async fn load_latest(&mut self) -> Result<&mut Live<R>, Error> {
        // A purge does not go through the actor.
        let may_be_purged =
            self.context().purges && self.live.as_ref().is_some_and(|live| live.info.ended_at.is_some());
        self.is_behind = may_be_purged || self.context().unseen_writes.are_possible();
        self.load().await
    }

    /// The keys that it takes to read the state, and what else is `encoded`.
    pub(super) fn key_ids<'a>(&self, encoded: impl IntoIterator<Item = &'a [u8]>) -> BTreeSet<KeyId> {
        let mut ids = stored::key_ids(encoded);
        ids.extend(self.live.iter().flat_map(|live| &live.subjects));
        ids
    }

    /// Like [`load_latest`](Self::load_latest), with the keys for the state's personal values.
    pub(super) async fn read_latest(&mut self) -> Result<(&Live<R>, Keys), Error> {
        self.load_latest().await?;
        let live = self.live.as_ref().ok_or(Error::NotFound)?;
        let tenant = if live.subjects.is_empty() { Tenant::DEFAULT } else { Tenant::of(&self.stream) };
        Ok((live, self.context().keyring.fetch(&tenant, &live.subjects).await?))
    }

    /// Seals the values that the handler has made, so that the state gets the events as a replay would.
    pub(super) async fn seal(&self, decision: &mut Decision<R::Aggregate>, call: &Call) -> Result<(), Error> {
        let keyring = &self.context().keyring;
        for Encoded { kind, payload, event } in &mut decision.events {
            keyring.seal_for(call, payload).await?;
            *event = panic_to_error(|| event::decode(kind.name, kind.version, payload))?;
        }
        let ids = self.key_ids(decision.events.iter().map(|event| &event.payload[..]));
        decision.keys = keyring.fetch(&call.envelope().tenant, &ids).await?;
        Ok(())
    }

    /// Runs the gates and the handler of `command`, whose events will get `metadata`. The state does not change.
    pub(super) fn decide(
        &self,
        command: R,
        call: &Call,
        metadata: Metadata,
        keys: Keys,
    ) -> Result<Decision<R::Aggregate>, Failure> {
        let live = self.live.as_ref().ok_or(Error::NotFound)?;
        let sender = Sender::of(&metadata, call.all_facts());
        match keys.lend(|| panic_to_error(|| Ok(command.decide(&live.state, &sender))))?.0 {
            Verdict::Events(events) => Ok(Decision { events, metadata, keys }),
            Verdict::Refused(refusal) => Err(panic_to_error(|| Ok(refused(&refusal)))?),
            Verdict::Failed(error) => Err(error.into()),
        }
    }

    /// Applies the events, unless the policy refuses them. After any other failure, and after a panic, the state may be
    /// gone, and is then loaded again.
    pub(super) fn apply(&mut self, decision: Decision<R::Aggregate>, call: &Call) -> Result<Applied, Failure> {
        let (Decision { events, metadata, keys }, live) = (decision, self.live.as_ref().ok_or(Error::NotFound)?);
        if events.is_empty() {
            let (bodies, unique_changes, blob_changes) = Default::default();
            return Ok(Applied { bodies, version: live.info.version, unique_changes, blob_changes });
        }
        let held_before = self.host.unique.held_by::<R::Aggregate>(live, &keys)?;
        let listed_before = Listed::by::<R::Aggregate>(live);
        let (after, bodies) = match R::Aggregate::POLICY {
            None => {
                let live = self.live.take().ok_or(Error::NotFound)?;
                self.record(live, events, metadata)?
            }
            Some(policy) => {
                let (after, bodies) = self.record(live.copy_with(policy.copy), events, metadata.clone())?;
                let (ends, sender) = (after.info.ended_at.is_some(), &Sender::of(&metadata, call.all_facts()));
                let change = Change { before: &live.state, after: &after.state, ends, metadata: &metadata, sender };
                keys.lend(|| Ok((policy.check)(&change)))?.map_err(|refusal| refused(&refusal))?;
                (after, bodies)
            }
        };
        let unique_changes = self.host.unique.changes::<R::Aggregate>(&self.stream, held_before, &after, &keys)?;
        let blob_changes = listed_before.changes::<R::Aggregate>(&after.state)?;
        Ok(Applied { bodies, version: self.live.insert(after).info.version, unique_changes, blob_changes })
    }

    fn record(
        &self,
        mut live: Live<R>,
        events: Vec<Encoded<EventOf<R::Aggregate>>>,
        mut metadata: Metadata,
    ) -> Result<(Live<R>, Vec<Vec<u8>>), Error> {
        let (context, mut bodies) = (self.context(), Vec::with_capacity(events.len()));
        for encoded in events {
            if !bodies.is_empty() {
                metadata.hlc = context.hlc.tick();
            }
            let (body, event) = Body::of_event(encoded, metadata);
            live = live.apply(&event);
            live.subjects.extend(stored::key_ids([&body.payload[..]]));
            bodies.push(body.encode(context.store.format())?);
            metadata = body.metadata;
        }
        Ok((live, bodies))
    }

    /// Notes that the events which were applied are durable, the last of them at `position`.
    pub(super) fn committed(&mut self, position: Position) {
        if let Some(live) = &mut self.live {
            live.info.position = position;
            snapshot::take_if_due::<OfAggregate<R::Aggregate>>(&self.host.context, &self.stream, live);
        }
    }
}

/// Brings the `known` state, or else the latest snapshot, up to the end of its stream.
///
/// A transaction on another node may have written the last event, with that node's logical clock. So this node's clock
/// is moved past that event, or the next one could sort before it.
async fn read<R: Routes>(
    context: &Shared<EngineContext>,
    stream: &[u8],
    known: Option<Live<R>>,
) -> Result<Live<R>, Error> {
    let (store, is_known, mut last_hlc) = (&*context.store, known.is_some(), None);
    let start = match known {
        Some(known) => known,
        None => snapshot::latest::<OfAggregate<R::Aggregate>>(store, stream).await?,
    };
    let note_hlc = |_: &_, body: &Body| {
        last_hlc = Some(body.metadata.hlc);
        true
    };
    let mut live = start.catch_up(store, stream, note_hlc).await?;
    if context.unseen_writes.are_possible() {
        if let Some(before_last) = live.info.version.get().checked_sub(1).filter(|_| !is_known && last_hlc.is_none())
            && let Some(last) = store.stream(stream, Version::new(before_last), 1).await?.items.pop()
        {
            last_hlc = Some(Body::of(&last)?.metadata.hlc);
        }
        last_hlc.into_iter().for_each(|hlc| context.hlc.observe(hlc));
    }
    if !is_known {
        snapshot::take_if_due::<OfAggregate<R::Aggregate>>(context, stream, &mut live);
    }
    Ok(live)
}

pub(crate) fn refused(refusal: &impl Refusal) -> Failure {
    StoredRefusal::of(refusal).map_or_else(Failure::NotSent, |refusal| Failure::Refused(Reason::Domain(refusal)))
}

/// Runs a `check` of the application's whose refusal is not stored. It can read personal values with `keys`, and so can
/// whoever gets that refusal.
pub(crate) fn check_with<R: Refusal>(keys: &Keys, check: impl FnOnce() -> Result<(), R>) -> Result<(), Failure> {
    let refusal = panic_to_error(|| keys.lend(|| Ok(check()))?.err().as_ref().map(StoredRefusal::of).transpose())?;
    refusal.map_or(Ok(()), |refusal| {
        Err(Failure::Refused(Reason::Domain(StoredRefusal { keys: keys.clone(), ..refusal })))
    })
}

impl<S> Instance<S> {
    /// The state, if there is one to answer a query with.
    pub(crate) fn readable<A: Aggregate>(&self) -> Result<&S, Error> {
        match exists::<A>(&self.info) {
            true if self.info.is_purged => Err(Error::Purged),
            true => Ok(&self.state),
            false => Err(Error::NotFound),
        }
    }
}

pub(crate) fn exists<A: Aggregate>(info: &StreamInfo) -> bool {
    A::ALWAYS_EXISTS || info.version != Version::ZERO
}

/// Refuses a command that creates an existing aggregate, or that goes to an absent or ended one. Outside a transaction
/// these refusals get no idempotency record: `KeyReused` and `Ended` can never change, and nothing is stored for an
/// aggregate that does not exist.
pub(crate) fn life_cycle_refusal<A: Aggregate, R>(info: &StreamInfo, creates: bool) -> Option<Reason<R>> {
    match creates {
        true if info.version != Version::ZERO => Some(Reason::KeyReused),
        false if !exists::<A>(info) => Some(Reason::NotFound),
        _ if info.ended_at.is_some() => Some(Reason::Ended),
        _ => None,
    }
}
