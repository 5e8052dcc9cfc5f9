//! The actor of one aggregate instance.
//!
//! The actor decides on all commands that are queued, commits them together, and only then answers them. Between two
//! such batches its state matches the store. After a failure that may have made the two differ, it drops its state and
//! loads it again.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::slice;

use bombay_runtime::{Actor, Context, Msg, Reply};

use super::Routes;
use super::batch::{Batch, Handled};
use super::cached::{Applied, Cached, exists, life_cycle_refusal};
use super::gates::{GateAnswer, GateQuery};
use super::participant::{Participant, lend};
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::domain::personal::keys::Keys;
use crate::engine::command::conflicts::EXTRA_RETRIES;
use crate::engine::command::side_tables::SideTables;
use crate::engine::journal::fold::StreamInfo;
use crate::engine::journal::idempotency::{self, Answer, FirstOutcome, IdempotencyRecord, Retention};
use crate::engine::panic_to_error;
use crate::store::Access;
use crate::store::port::CommitError;
use crate::{Error, Position, Reason};

/// The most messages that share a commit.
const MAX_BATCH: usize = 256;

pub(super) enum AggregateMsg<R: Routes> {
    Command {
        slot: R::Slot,
        creates: bool,
        call: Call,
        reply: Reply<Outcome>,
    },
    Query(<R::Queries as Msg>::Slot),
    Gates(Box<GateQuery>, Reply<Result<GateAnswer, Error>>),
    /// Asks the actor to hand its state over, and to do nothing until that comes back.
    Lend(Reply<Box<dyn Participant>>),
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

pub(super) struct AggregateActor<R: Routes>(pub(super) Cached<R>);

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
    /// Handles `first` and the messages that are queued behind it.
    async fn run_batch(&mut self, first: AggregateMsg<R>, cx: &mut Context<Self>) {
        // A read-only bus has no heartbeat to tell it that the store has gone back.
        if self.0.context().access == Access::ReadOnly && self.0.context().unseen_writes.are_possible() {
            self.0.live = None;
        }
        self.0.follow_incarnation();
        let rest: Vec<_> = std::iter::from_fn(|| cx.try_next()).take(MAX_BATCH - 1).collect();
        let mut batch = Batch::default();
        // The ids of several commands are looked up side by side, so that they share a round trip to the store.
        let mut looked_up = match rest.is_empty() {
            true => Vec::new(),
            false => {
                let calls = [&first].into_iter().chain(&rest).map(AggregateMsg::call).collect();
                Box::pin(idempotency::first_outcomes(self.0.context(), calls)).await
            }
        }
        .into_iter();
        for message in [first].into_iter().chain(rest) {
            if self.0.incarnation != self.0.context().incarnation() {
                self.flush(&mut batch).await;
                self.0.follow_incarnation();
                looked_up = Vec::new().into_iter();
            }
            let first_outcome = looked_up.next().flatten();
            match message {
                AggregateMsg::Command { slot, creates, call, reply } => {
                    let idempotency = IdempotencyRecord::of(&call);
                    // A repeat is recognised in the store, so the first copy must be committed before it is looked up.
                    if batch.has_idempotency_record(&idempotency.key) {
                        self.flush(&mut batch).await;
                    }
                    let handled = self.command(slot, creates, &call, idempotency, first_outcome, &mut batch).await;
                    batch.add(call, reply, handled);
                }
                AggregateMsg::Query(slot) => {
                    self.flush(&mut batch).await;
                    let (state, keys) = match self.0.read_latest().await {
                        Ok((live, keys)) => (live.readable::<R::Aggregate>(), keys),
                        Err(error) => (Err(error), Keys::default()),
                    };
                    // `answer` sends any failure to the query's caller.
                    let _ = keys.lend(|| {
                        R::answer(Msg::unpack(slot), state);
                        Ok(())
                    });
                }
                AggregateMsg::Gates(query, reply) => {
                    self.flush(&mut batch).await;
                    reply.send(query.answer(&mut self.0).await);
                }
                AggregateMsg::Lend(borrower) => {
                    self.flush(&mut batch).await;
                    let incarnation = self.0.incarnation;
                    Box::pin(lend(&mut self.0, borrower)).await;
                    if self.0.incarnation != incarnation {
                        looked_up = Vec::new().into_iter();
                    }
                }
            }
            if self.must_commit(&batch) {
                self.flush(&mut batch).await;
            }
        }
        self.flush(&mut batch).await;
    }

    /// If a failure has dropped the state, the next message loads it from the store, so the batch's events must be
    /// committed first.
    fn must_commit(&self, batch: &Batch) -> bool {
        !batch.is_empty() && (self.0.live.is_none() || batch.is_full())
    }

    async fn command(
        &mut self,
        slot: R::Slot,
        creates: bool,
        call: &Call,
        idempotency: IdempotencyRecord,
        looked_up: Option<FirstOutcome>,
        batch: &mut Batch,
    ) -> Result<Handled, Error> {
        call.check_incarnation(self.0.incarnation)?;
        let first_outcome = match looked_up {
            Some(first_outcome) => first_outcome,
            None => idempotency.first_outcome(self.0.context(), call).await,
        };
        if let Some(outcome) = first_outcome? {
            return Ok(Handled::Repeat(outcome));
        }
        // `NotFound` is answered without a commit, so like a query it needs the latest state.
        let is_absent = self.0.live.as_ref().is_some_and(|live| !exists::<R::Aggregate>(&live.info));
        let live = if is_absent && !creates { self.0.load_latest().await? } else { self.0.load().await? };
        let StreamInfo { version, position, .. } = live.info;
        batch.start_from(version, position);
        if let Some(reason) = life_cycle_refusal::<R::Aggregate, _>(&live.info, creates) {
            // Since the lookup above, another copy of this very command may have created or ended the aggregate. Then
            // the command is a repeat, and must not be refused.
            let context = self.0.context();
            let may_be_repeat = context.unseen_writes.are_possible() && reason != Reason::NotFound;
            let earlier = if may_be_repeat { idempotency.first_outcome(context, call).await? } else { None };
            if may_be_repeat && earlier.is_none() {
                context.confirm(self.0.incarnation).await?;
            } else if reason == Reason::NotFound && context.unseen_writes.are_possible() {
                // While a store is being restored its tables are empty, and this call fails.
                context.store.refresh().await?;
            }
            return Ok(earlier.map_or(Handled::New(Vec::new(), Answer::Refused(reason)), Handled::Repeat));
        }
        // The fences are taken before any event is stamped. A lease that arrives later may raise this node's logical
        // clock, and events stamped before that would sort before those of the partition's last holder.
        if batch.commit.fences.is_empty() {
            batch.commit.fences.extend(self.0.host.unique.fence_for(&self.0.stream).await?);
        }
        let mut ran = self.run(slot, call, batch).await;
        if let Err(refused @ Failure::Refused(_)) = ran {
            ran = Err(self.0.context().keyring.seal_refusal(call, refused).await);
        }
        let (bodies, answer, side_tables) = match ran {
            Ok((Applied { bodies, version, .. }, side_tables)) => {
                let events = bodies.len() as u32;
                (bodies, Answer::Accepted(version, events), side_tables)
            }
            Err(Failure::Refused(reason)) => (Vec::new(), Answer::Refused(reason), SideTables::default()),
            Err(Failure::NotSent(error) | Failure::Unknown(error)) => return Err(error),
        };
        let retention = if bodies.is_empty() { Retention::Limited } else { Retention::Forever };
        let stored = idempotency.store(self.0.context(), call, answer.clone(), retention, &mut batch.commit);
        stored.inspect_err(|_| self.0.live = None)?;
        batch.side_tables.merge(side_tables);
        Ok(Handled::New(bodies, answer))
    }

    /// Decides on the command and applies its events. Also returns what it changes beside its stream.
    async fn run(&mut self, slot: R::Slot, call: &Call, batch: &Batch) -> Result<(Applied, SideTables), Failure> {
        let keys = self.0.context().keyring.fetch(&call.envelope().tenant, &self.0.key_ids([call.payload()])).await?;
        let mut decision = self.0.decide(R::unpack(slot), call, self.0.context().stamp_call(call), keys)?;
        if decision.needs_sealing() {
            Box::pin(self.0.seal(&mut decision, call)).await?;
        }
        let applied = panic_to_error(|| Ok(self.0.apply(decision, call)))??;
        if SideTables::are_untouched_by(call, &applied) {
            return Ok((applied, SideTables::default()));
        }
        match Box::pin(batch.side_tables.after(self.0.context(), slice::from_ref(call), slice::from_ref(&applied)))
            .await
        {
            Ok(side_tables) => Ok((applied, side_tables)),
            Err((_, failure)) => {
                // The events have been applied, and a state need not be `Clone`.
                self.0.live = None;
                Err(failure)
            }
        }
    }

    /// Commits the batch, and then answers its commands.
    async fn flush(&mut self, batch: &mut Batch) {
        if !batch.is_empty()
            && let Some(lost) = self.commit(std::mem::take(batch), true).await
        {
            Box::pin(self.decide_again(lost.into_commands().collect())).await;
        }
    }

    /// Decides again on commands whose commit has lost a race for an entry of a side table. If they went back to their
    /// senders for that, the commands that are queued behind them would overtake them.
    async fn decide_again(&mut self, mut commands: VecDeque<(Call, Reply<Outcome>)>) {
        let mut retries = EXTRA_RETRIES;
        while !commands.is_empty() {
            let mut batch = Batch::default();
            while !self.must_commit(&batch)
                && let Some((call, reply)) = commands.pop_front()
            {
                let idempotency = IdempotencyRecord::of(&call);
                if batch.has_idempotency_record(&idempotency.key) {
                    commands.push_front((call, reply));
                    break;
                }
                let handled = match self.0.host.decode(&call).map(|(command, creates)| (command.pack(), creates)) {
                    Ok((slot, creates)) => self.command(slot, creates, &call, idempotency, None, &mut batch).await,
                    Err(error) => Err(error),
                };
                batch.add(call, reply, handled);
            }
            if let Some(lost) = self.commit(batch, retries > 0).await {
                retries -= 1;
                commands = lost.into_commands().chain(commands).collect();
            }
        }
    }

    /// Commits the batch and answers it. With `may_retry`, it returns a batch that may have lost a race instead.
    async fn commit(&mut self, mut batch: Batch, may_retry: bool) -> Option<Batch> {
        let may_retry = may_retry && !batch.side_tables.is_empty();
        let (events, notes) = (batch.events(), batch.commit.notes.len() as u64);
        let last = match batch.take_commit(&self.0.stream, self.0.incarnation) {
            Some(commit) => self.0.context().commit(commit).await.map_err(Failure::from),
            None => Ok(Position::ZERO),
        };
        // The notes that answer calls stand after the events.
        let last = last.map(|last| Position::new(last.get() - notes));
        match last {
            Ok(last) if events > 0 => self.0.committed(last),
            Ok(_) => {}
            Err(_) => self.0.live = None,
        }
        if may_retry && last == Err(Error::Conflict.into()) && self.0.incarnation == self.0.context().incarnation() {
            return Some(batch);
        }
        batch.answer(&self.0.stream, &last.map(|last| Position::new(last.get() - events)));
        None
    }
}

impl From<CommitError> for Failure {
    fn from(error: CommitError) -> Self {
        match error {
            CommitError::Unknown(cause) => Self::Unknown(cause),
            error => Self::NotSent(error.into()),
        }
    }
}
