//! The actor of one aggregate instance.
//!
//! The actor decides on all commands that are queued, commits them together, and only then answers them. Between two
//! such batches its state matches the store. After a failure that may have made the two differ, it drops its state and
//! loads it again.

use std::convert::Infallible;

use bombay_runtime::platform::Shared;
use bombay_runtime::{Actor, Context, Msg, Reply};

use super::Routes;
use super::batch::Batch;
use crate::bus::answer::{Failure, Outcome, StoredRefusal};
use crate::bus::call::Call;
use crate::bus::stream::StreamId;
use crate::domain::aggregate::Verdict;
use crate::domain::event::Encoded;
use crate::domain::order::Incarnation;
use crate::engine::context::EngineContext;
use crate::engine::journal::fold::{Instance, OfAggregate, StreamInfo};
use crate::engine::journal::idempotency::{self, Answer, FirstOutcome, IdempotencyRecord, Retention};
use crate::engine::journal::record::Body;
use crate::engine::journal::snapshot;
use crate::engine::panic_to_error;
use crate::store::Access;
use crate::store::port::CommitError;
use crate::wiring::Decided;
use crate::{Aggregate, Change, Error, Metadata, Position, Reason, StateOf, Version};

/// The most messages that share a commit.
const MAX_BATCH: usize = 256;

type Live<R> = Instance<StateOf<<R as Routes>::Aggregate>>;

pub(super) enum AggregateMsg<R: Routes> {
    Command { slot: R::Slot, creates: bool, call: Call, reply: Reply<Outcome> },
    Query(<R::Queries as Msg>::Slot),
}

impl<R: Routes> AggregateMsg<R> {
    fn call(&self) -> Option<Call> {
        if let Self::Command { call, .. } = self { Some(call.clone()) } else { None }
    }
}

// A mailbox stores each message as its `Slot` type, in which large variants are boxed. This enum can be its own slot,
// since its variants hold slots already.
impl<R: Routes> Msg for AggregateMsg<R> {
    type Slot = Self;

    fn pack(self) -> Self {
        self
    }

    fn unpack(slot: Self) -> Self {
        slot
    }
}

pub(super) struct AggregateActor<R: Routes> {
    context: Shared<EngineContext>,
    stream: StreamId,
    /// `None` until the state is loaded, and again after a failure.
    live: Option<Live<R>>,
    /// The store's incarnation from before `live` was loaded.
    incarnation: Incarnation,
}

impl<R: Routes> Actor for AggregateActor<R> {
    type Msg = AggregateMsg<R>;
    type Error = Infallible;

    async fn handle(&mut self, message: AggregateMsg<R>, cx: &mut Context<Self>) -> Result<(), Infallible> {
        // The future is boxed, so that the many idle instances do not each reserve room for it.
        Box::pin(self.run_batch(message, cx)).await;
        Ok(())
    }

    fn __type_name() -> &'static str {
        std::any::type_name::<R::Aggregate>()
    }
}

impl<R: Routes> AggregateActor<R> {
    pub(super) fn new(context: Shared<EngineContext>, stream: StreamId) -> Self {
        Self { incarnation: context.incarnation(), context, stream, live: None }
    }

    /// Handles `first` and the messages that are queued behind it.
    async fn run_batch(&mut self, first: AggregateMsg<R>, cx: &mut Context<Self>) {
        // A read-only bus has no heartbeat to tell it that the store has gone back.
        if self.context.access == Access::ReadOnly && self.context.unseen_writes.are_possible() {
            self.live = None;
        }
        self.follow_incarnation();
        let rest: Vec<_> = std::iter::from_fn(|| cx.try_next()).take(MAX_BATCH - 1).collect();
        let mut batch = Batch::default();
        // The ids of several commands are looked up side by side, so that they share a round trip to the store.
        let mut looked_up = match rest.is_empty() {
            true => Vec::new(),
            false => {
                let calls = [&first].into_iter().chain(&rest).map(AggregateMsg::call).collect();
                Box::pin(idempotency::first_outcomes(&self.context, calls)).await
            }
        }
        .into_iter();
        for message in [first].into_iter().chain(rest) {
            if self.incarnation != self.context.incarnation() {
                self.flush(&mut batch).await;
                self.follow_incarnation();
                looked_up = Vec::new().into_iter();
            }
            let first_outcome = looked_up.next().flatten();
            match message {
                AggregateMsg::Command { slot, creates, call, reply } => {
                    match self.command(slot, creates, &call, first_outcome, &mut batch).await {
                        Ok(Handled::Repeat(outcome)) => reply.send(outcome),
                        Ok(Handled::New(bodies, answer)) => batch.push(bodies, answer, reply),
                        Err(error) => reply.send(Err(error.into())),
                    }
                }
                AggregateMsg::Query(slot) => {
                    self.flush(&mut batch).await;
                    let state = self.load_latest().await.and_then(|live| match exists::<R::Aggregate>(&live.info) {
                        true => Ok(&live.state),
                        false => Err(Error::NotFound),
                    });
                    R::answer(Msg::unpack(slot), state);
                }
            }
            // If a failure has dropped the state, the next message loads it from the store, so the batch's events must
            // be committed first.
            if self.live.is_none() || batch.is_full() {
                self.flush(&mut batch).await;
            }
        }
        self.flush(&mut batch).await;
    }

    /// Drops the state if the store may have gone back since it was loaded.
    fn follow_incarnation(&mut self) {
        let incarnation = self.context.incarnation();
        if std::mem::replace(&mut self.incarnation, incarnation) != incarnation {
            self.live = None;
        }
    }

    async fn load(&mut self) -> Result<&mut Live<R>, Error> {
        let live = match self.live.take() {
            Some(live) => live,
            None => {
                let mut live = snapshot::load::<OfAggregate<R::Aggregate>>(&*self.context.store, &self.stream).await?;
                snapshot::take_if_due::<OfAggregate<R::Aggregate>>(&self.context, &self.stream, &mut live);
                live
            }
        };
        Ok(self.live.insert(live))
    }

    /// Loads the state, including any events that this process has not seen. An answer that is given without a commit
    /// needs this, since no conflict would reveal a stale state.
    async fn load_latest(&mut self) -> Result<&mut Live<R>, Error> {
        if let Some(live) = self.live.take_if(|_| self.context.unseen_writes.are_possible()) {
            self.live = Some(live.catch_up(&*self.context.store, &self.stream, |_, _| true).await?);
        }
        self.load().await
    }

    async fn command(
        &mut self,
        slot: R::Slot,
        creates: bool,
        call: &Call,
        looked_up: Option<FirstOutcome>,
        batch: &mut Batch,
    ) -> Result<Handled, Error> {
        call.check_incarnation(self.incarnation)?;
        let idempotency = IdempotencyRecord::of(call);
        // A repeat is recognised in the store, so the first copy must be committed before the repeat is looked up.
        if batch.has_idempotency_record(&idempotency.key) {
            self.flush(batch).await;
        }
        let first_outcome = match looked_up {
            Some(first_outcome) => first_outcome,
            None => idempotency.first_outcome(&self.context, call).await,
        };
        if let Some(outcome) = first_outcome? {
            return Ok(Handled::Repeat(outcome));
        }
        // `NotFound` is answered without a commit, so like a query it needs the latest state.
        let is_absent = self.live.as_ref().is_some_and(|live| !exists::<R::Aggregate>(&live.info));
        let live = if is_absent && !creates { self.load_latest().await? } else { self.load().await? };
        let StreamInfo { version, position, .. } = live.info;
        batch.start_from(version, position);
        if let Some(reason) =
            self.live.as_ref().and_then(|live| life_cycle_refusal::<R::Aggregate, _>(&live.info, creates))
        {
            // Since the lookup above, another copy of this very command may have created or ended the aggregate. Then
            // the command is a repeat, and must not be refused.
            let may_be_repeat = self.context.unseen_writes.are_possible() && reason != Reason::NotFound;
            let earlier = if may_be_repeat { idempotency.first_outcome(&self.context, call).await? } else { None };
            if may_be_repeat && earlier.is_none() {
                self.context.confirm(self.incarnation).await?;
            } else if reason == Reason::NotFound && self.context.unseen_writes.are_possible() {
                // While a store is being restored its tables are empty, and this call fails.
                self.context.store.refresh().await?;
            }
            return Ok(earlier.map_or(Handled::New(Vec::new(), Answer::Refused(reason)), Handled::Repeat));
        }
        // The fences are taken before any event is stamped. A lease that arrives later may raise this node's logical
        // clock, and events stamped before that would sort before those of the partition's last holder.
        if batch.commit.fences.is_empty() {
            batch.commit.fences = self.context.placement.fences_for(&self.stream)?;
        }
        let (bodies, answer) = panic_to_error(|| self.decide(R::unpack(slot), call))?;
        let retention = if bodies.is_empty() { Retention::Limited } else { Retention::Forever };
        let stored = idempotency.store(&self.context, call, answer.clone(), retention, &mut batch.commit);
        stored.inspect_err(|_| self.live = None)?;
        Ok(Handled::New(bodies, answer))
    }

    /// Runs the command's handler and the policy, applies the events, and returns their bodies with the answer.
    /// If it fails while applying an event, the state is gone and will be loaded again.
    fn decide(&mut self, command: R, call: &Call) -> Result<(Vec<Vec<u8>>, Answer), Error> {
        let refused = |refusal| Ok((Vec::new(), Answer::Refused(Reason::Domain(StoredRefusal::of(&refusal)?))));
        let live = self.live.as_ref().ok_or(Error::NotFound)?;
        let mut decided = Decided::nothing();
        command.decide(&live.state, &mut decided);
        let events = match decided.0 {
            Verdict::Events(events) if events.is_empty() => {
                return Ok((Vec::new(), Answer::Accepted(live.info.version, 0)));
            }
            Verdict::Events(events) => events,
            Verdict::Refused(refusal) => return refused(refusal),
            Verdict::Failed(error) => return Err(error),
        };
        let metadata = self.context.stamp_call(call);
        let (after, bodies) = match R::Aggregate::POLICY {
            None => {
                let live = self.live.take().ok_or(Error::NotFound)?;
                self.record(live, events, metadata)?
            }
            Some(policy) => {
                let copy = live.copy_with(policy.copy);
                let (after, bodies) = self.record(copy, events, metadata.clone())?;
                let ends = after.info.ended_at.is_some();
                if let Err(refusal) =
                    (policy.check)(&Change { before: &live.state, after: &after.state, ends, metadata: &metadata })
                {
                    return refused(refusal);
                }
                (after, bodies)
            }
        };
        let answer = Answer::Accepted(self.live.insert(after).info.version, bodies.len() as u32);
        Ok((bodies, answer))
    }

    fn record(
        &self,
        mut live: Live<R>,
        events: Vec<Encoded<nexus::EventOf<R::Aggregate>>>,
        mut metadata: Metadata,
    ) -> Result<(Live<R>, Vec<Vec<u8>>), Error> {
        let mut bodies = Vec::with_capacity(events.len());
        for encoded in events {
            if !bodies.is_empty() {
                metadata.hlc = self.context.hlc.tick();
            }
            let (body, event) = Body::of_event(encoded, metadata);
            live = live.apply(&event);
            bodies.push(body.encode(self.context.store.format())?);
            metadata = body.metadata;
        }
        Ok((live, bodies))
    }

    /// Commits the batch, and then answers its commands.
    async fn flush(&mut self, batch: &mut Batch) {
        if batch.is_empty() {
            return;
        }
        let mut batch = std::mem::take(batch);
        let (events, notes) = (batch.events(), batch.commit.notes.len() as u64);
        let last = match batch.take_commit(&self.stream, self.incarnation) {
            Some(commit) => self.context.commit(commit).await.map_err(Failure::from),
            None => Ok(Position::ZERO),
        };
        // The notes that answer calls stand after the events.
        let last = last.map(|last| Position::new(last.get() - notes));
        match (&last, &mut self.live) {
            (Ok(last), Some(live)) if events > 0 => {
                live.info.position = *last;
                snapshot::take_if_due::<OfAggregate<R::Aggregate>>(&self.context, &self.stream, live);
            }
            (Ok(_), _) => {}
            (Err(_), _) => self.live = None,
        }
        batch.answer(&self.stream, &last.map(|last| Position::new(last.get() - events)));
    }
}

enum Handled {
    /// The command's id has been seen, and this was its first outcome.
    Repeat(Outcome),
    /// The bodies of the command's events, and the answer to give once they are durable.
    New(Vec<Vec<u8>>, Answer),
}

impl From<CommitError> for Failure {
    fn from(error: CommitError) -> Self {
        match error {
            CommitError::Unknown(cause) => Self::Unknown(cause),
            error => Self::NotSent(error.into()),
        }
    }
}

pub(crate) fn exists<A: Aggregate>(info: &StreamInfo) -> bool {
    A::ALWAYS_EXISTS || info.version != Version::ZERO
}

/// Refuses a command that creates an existing aggregate, or that goes to an absent or ended one. These refusals get no
/// idempotency record: `KeyReused` and `Ended` can never change, and nothing is stored for an aggregate that does not
/// exist.
pub(crate) fn life_cycle_refusal<A: Aggregate, R>(info: &StreamInfo, creates: bool) -> Option<Reason<R>> {
    match creates {
        true if info.version != Version::ZERO => Some(Reason::KeyReused),
        false if !exists::<A>(info) => Some(Reason::NotFound),
        _ if info.ended_at.is_some() => Some(Reason::Ended),
        _ => None,
    }
}
