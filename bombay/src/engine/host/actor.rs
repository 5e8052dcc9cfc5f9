//! The actor of one aggregate instance.
//!
//! It decides on every queued command, commits them together, and only then answers. Between
//! messages its state is durable. Whenever that is in doubt, it drops the state and reloads.

use std::convert::Infallible;

use bombay_runtime::platform::Shared;
use bombay_runtime::{Actor, Context, Msg, Reply};

use super::Routes;
use super::batch::Batch;
use crate::bus::answer::{Failure, Outcome, StoredRefusal};
use crate::bus::call::Call;
use crate::bus::stream::StreamId;
use crate::domain::aggregate::Verdict;
use crate::domain::codec;
use crate::domain::event::Encoded;
use crate::engine::claim::{Answer, Claim, Remember};
use crate::engine::context::Core;
use crate::engine::fold::{self, Instance, OfAggregate, Standing};
use crate::engine::record::Body;
use crate::engine::{guarded, snapshot};
use crate::wiring::Decided;
use crate::{Aggregate, Change, Error, Metadata, Position, Reason, StateOf, Version};

/// The most messages that share a commit.
const TURN: usize = 256;

type Live<R> = Instance<StateOf<<R as Routes>::Aggregate>>;

pub(super) enum AggregateMsg<R: Routes> {
    Command { slot: R::Slot, creates: bool, call: Call, reply: Reply<Outcome> },
    Query(<R::Queries as Msg>::Slot),
}

// Its variants hold slots, whose large commands are boxed already.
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
    core: Shared<Core>,
    stream: StreamId,
    live: Option<Live<R>>,
}

impl<R: Routes> Actor for AggregateActor<R> {
    type Msg = AggregateMsg<R>;
    type Error = Infallible;

    async fn handle(&mut self, message: AggregateMsg<R>, cx: &mut Context<Self>) -> Result<(), Infallible> {
        // Boxed, so that the many idle instances do not each carry this future's size.
        Box::pin(self.turn(message, cx)).await;
        Ok(())
    }

    fn __type_name() -> &'static str {
        std::any::type_name::<R::Aggregate>()
    }
}

impl<R: Routes> AggregateActor<R> {
    pub(super) fn new(core: Shared<Core>, stream: StreamId) -> Self {
        Self { core, stream, live: None }
    }

    async fn turn(&mut self, first: AggregateMsg<R>, cx: &mut Context<Self>) {
        let mut batch = Batch::default();
        let (mut next, mut taken) = (Some(first), 1);
        while let Some(message) = next {
            match message {
                AggregateMsg::Command { slot, creates, call, reply } => {
                    match self.command(slot, creates, &call, &mut batch).await {
                        Ok(Handled::Repeat(outcome)) => reply.send(outcome),
                        Ok(Handled::New(bodies, answer)) => batch.push(bodies, answer, reply),
                        Err(error) => reply.send(Err(error.into())),
                    }
                }
                AggregateMsg::Query(slot) => {
                    self.flush(&mut batch).await;
                    let state =
                        self.load_latest().await.and_then(|live| match exists::<R::Aggregate>(&live.standing) {
                            true => Ok(&live.state),
                            false => Err(Error::NotFound),
                        });
                    R::answer(Msg::unpack(slot), state);
                }
            }
            // A dropped state is reloaded from the store, so the store must have caught up.
            if self.live.is_none() {
                self.flush(&mut batch).await;
            }
            taken += 1;
            next = (taken <= TURN && !batch.is_full()).then(|| cx.try_next()).flatten();
        }
        self.flush(&mut batch).await;
    }

    async fn load(&mut self) -> Result<&mut Live<R>, Error> {
        let live = match self.live.take() {
            Some(live) => live,
            None => {
                let mut live = fold::load::<OfAggregate<R::Aggregate>>(&*self.core.store, &self.stream).await?;
                snapshot::consider::<OfAggregate<R::Aggregate>>(&self.core, &self.stream, &mut live);
                live
            }
        };
        Ok(self.live.insert(live))
    }

    /// Another node may have written since this one did, and a read has no commit that would find out.
    async fn load_latest(&mut self) -> Result<&mut Live<R>, Error> {
        if let Some(live) = self.live.take_if(|_| self.core.placement.is_shared) {
            self.live = Some(live.catch_up(&*self.core.store, &self.stream, |_, _| true).await?);
        }
        self.load().await
    }

    async fn command(
        &mut self,
        slot: R::Slot,
        creates: bool,
        call: &Call,
        batch: &mut Batch,
    ) -> Result<Handled, Error> {
        let claim = Claim::of(call)?;
        if batch.claims(&claim.key) {
            self.flush(batch).await;
        }
        if let Some(outcome) = claim.earlier(&self.core, call).await? {
            return Ok(Handled::Repeat(outcome));
        }
        // `NotFound` is answered without a commit, so like a query it must not rest on old news.
        let is_absent = self.live.as_ref().is_some_and(|live| !exists::<R::Aggregate>(&live.standing));
        let live = if is_absent && !creates { self.load_latest().await? } else { self.load().await? };
        let Standing { version, position, .. } = live.standing;
        batch.start_from(version, position);
        if let Some(reason) =
            self.live.as_ref().and_then(|live| life_cycle_refusal::<R::Aggregate, _>(&live.standing, creates))
        {
            // Since the first look, another node may have created or ended it for a copy of this very command.
            let is_in_doubt = self.core.placement.is_shared && reason != Reason::NotFound;
            let earlier = if is_in_doubt { claim.earlier(&self.core, call).await? } else { None };
            return Ok(earlier.map_or(Handled::New(Vec::new(), Answer::Refused(reason)), Handled::Repeat));
        }
        // Before any stamp. A lease that came only later might bring with it a logical clock that is ahead of them.
        if batch.commit.fences.is_empty() {
            batch.commit.fences = self.core.placement.fences_for(&self.stream)?;
        }
        let (bodies, answer) = guarded(|| self.decide(R::unpack(slot), call))?;
        let remember = if bodies.is_empty() { Remember::ForAWhile } else { Remember::ForGood };
        let claimed = claim.store(&self.core, call, answer.clone(), remember, &mut batch.commit);
        claimed.inspect_err(|_| self.live = None)?;
        Ok(Handled::New(bodies, answer))
    }

    /// Leaves no state behind if it fails after the first event is applied.
    fn decide(&mut self, command: R, call: &Call) -> Result<(Vec<Vec<u8>>, Answer), Error> {
        let refused = |refusal| Ok((Vec::new(), Answer::Refused(Reason::Domain(StoredRefusal::of(&refusal)?))));
        let live = self.live.as_ref().ok_or(Error::NotFound)?;
        let mut decided = Decided::nothing();
        command.decide(&live.state, &mut decided);
        let events = match decided.0 {
            Verdict::Events(events) if events.is_empty() => {
                return Ok((Vec::new(), Answer::Accepted(live.standing.version, 0)));
            }
            Verdict::Events(events) => events,
            Verdict::Refused(refusal) => return refused(refusal),
            Verdict::Failed(error) => return Err(error),
        };
        let metadata = self.core.stamp_call(call);
        let (after, bodies) = match R::Aggregate::POLICY {
            None => {
                let live = self.live.take().ok_or(Error::NotFound)?;
                self.record(live, events, metadata)?
            }
            Some(policy) => {
                let copy = live.copy_with(policy.copy);
                let (after, bodies) = self.record(copy, events, metadata.clone())?;
                let ends = after.standing.ended_at.is_some();
                if let Err(refusal) =
                    (policy.check)(&Change { before: &live.state, after: &after.state, ends, metadata: &metadata })
                {
                    return refused(refusal);
                }
                (after, bodies)
            }
        };
        let answer = Answer::Accepted(self.live.insert(after).standing.version, bodies.len() as u32);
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
                metadata.hlc = self.core.logical.ceiling();
            }
            let (body, event) = Body::of_event(encoded, metadata);
            live = live.apply(&event);
            bodies.push(codec::encode(&body)?);
            metadata = body.metadata;
        }
        Ok((live, bodies))
    }

    async fn flush(&mut self, batch: &mut Batch) {
        if batch.is_empty() {
            return;
        }
        let mut batch = std::mem::take(batch);
        let events = batch.events();
        let last = match batch.take_commit(&self.stream) {
            Some(commit) => self.core.commit(commit).await.map_err(Failure::from),
            None => Ok(Position::ZERO),
        };
        match (&last, &mut self.live) {
            (Ok(last), Some(live)) if events > 0 => {
                live.standing.position = *last;
                snapshot::consider::<OfAggregate<R::Aggregate>>(&self.core, &self.stream, live);
            }
            (Ok(_), _) => {}
            (Err(_), _) => self.live = None,
        }
        batch.answer(&self.stream, &last.map(|last| Position::new(last.get() - events)));
    }
}

enum Handled {
    Repeat(Outcome),
    New(Vec<Vec<u8>>, Answer),
}

pub(in crate::engine) fn exists<A: Aggregate>(standing: &Standing) -> bool {
    A::ALWAYS_EXISTS || standing.version != Version::ZERO
}

/// These are not stored: two of them hold for good, and an absent aggregate stores nothing.
pub(crate) fn life_cycle_refusal<A: Aggregate, R>(standing: &Standing, creates: bool) -> Option<Reason<R>> {
    match creates {
        true if standing.version != Version::ZERO => Some(Reason::KeyReused),
        false if !exists::<A>(standing) => Some(Reason::NotFound),
        _ if standing.ended_at.is_some() => Some(Reason::Ended),
        _ => None,
    }
}
