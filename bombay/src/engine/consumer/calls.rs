//! Makes the [calls](crate::engine::journal::call) that are in the log: one attempt each time that the runner asks.
//!
//! A call that fails waits as a dead letter for its next attempt, and holds up only its sender's later calls to the same
//! target. The target's commit tells the sender the answer, and the timer enforces the time limit wherever the call is.

use std::pin::pin;

use futures_util::future::{Either, select};

use super::dispatch::Dispatcher;
use super::sending::{check_chain, send};
use super::{Delivery, HandleError};
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::{Call, Envelope, Origin};
use crate::bus::lineage;
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::engine::journal::call::{CallTerms, OpenCall, echo};
use crate::engine::journal::idempotency::{Answer, Found, IdempotencyRecord, Unanswered};
use crate::engine::journal::record::{Body, StoredCommand, StoredIntent};
use crate::engine::time::backoff;
use crate::store::port::{Commit, CommitError, Record};
use crate::{Error, GiveUpCause, Position, Retry, Timestamp};

pub(super) fn is_call(record: &Record) -> bool {
    StreamKind::Call.is_of(&record.stream)
}

/// A note that holds a call, decoded.
struct Noted<'a> {
    open: OpenCall,
    command: &'a StoredCommand,
    retry: Option<Retry>,
}

impl<'a> Noted<'a> {
    /// `None` for the note that a call has been given up.
    fn read(record: &Record, body: &'a Body) -> Result<Option<Self>, Error> {
        let ([StoredIntent::Send(command)], Some(id)) = (&body.intents[..], &body.metadata.command_id) else {
            return Ok(None);
        };
        let CallTerms { reply_to, retry } = codec::decode(&body.payload)?;
        let open = OpenCall {
            id: id.clone(),
            tenant: body.metadata.tenant.clone(),
            target: stream::split_calls(&record.stream).1.into(),
            command: echo(&reply_to, command.clone()),
            reply_to,
            cause: (lineage::caused_by(record.position, &body.metadata), body.metadata.hlc),
        };
        Ok(Some(Self { open, command, retry }))
    }
}

impl Dispatcher {
    pub(super) async fn make_call(&self, delivery: &Delivery) -> Result<(), HandleError> {
        let body = delivery.record.body()?;
        let Some(noted) = Noted::read(&delivery.record, body)? else { return Ok(()) };
        if check_chain(&body.metadata).is_err() {
            self.give_up(delivery, &noted.open, GiveUpCause::Failed("its chain of causes is too long".into())).await?;
            return check_chain(&body.metadata);
        }
        let signature = self.router.by_name(&noted.command.target, &noted.command.command);
        let retry = noted.retry.or(signature.ok().map(|signature| signature.retry)).unwrap_or(Retry::FOREVER);
        let attempt = self.attempt(delivery, body, &noted);
        // A call that is past its time limit leaves the window, so that calls which hang cannot keep it full.
        let time_limit = self.context.clock.reached(noted.open.reply_to.give_up_at.unwrap_or(Timestamp::MAX));
        let error = match select(pin!(time_limit), pin!(attempt)).await {
            Either::Left(_) => None,
            Either::Right((Ok(()), _)) => return Ok(()),
            Either::Right((Err(error), _)) => Some(error),
        };
        let Some(error) = error else { return self.give_up(delivery, &noted.open, GiveUpCause::TimedOut).await };
        if noted.open.has_ended(&self.context).await? {
            return Ok(());
        }
        let (failures, last) = (delivery.failures.saturating_add(1), error.to_string());
        match self.name_in_error(noted.command, error) {
            HandleError::Failed(_) if retry.attempts.is_some_and(|most| failures >= most) => {
                self.give_up(delivery, &noted.open, GiveUpCause::Failed(last)).await
            }
            HandleError::Failed(error) => {
                let pause = backoff::exponential(retry.first, failures, retry.longest);
                Err(HandleError::RetryAt(self.context.clock.now() + pause, error))
            }
            interrupted => Err(interrupted),
        }
    }

    /// Sends the call once, and succeeds if it has been answered.
    async fn attempt(&self, delivery: &Delivery, body: &Body, noted: &Noted<'_>) -> Result<(), Error> {
        let (position, origin) = (delivery.record.position, Origin::Saga(self.saga.unwrap_or_default()));
        let envelope = Envelope {
            reply_to: Some(Box::new(noted.open.reply_to.clone())),
            ..Envelope::caused_by(position, &body.metadata, delivery.incarnation, origin, noted.open.id.clone())
        };
        let call = self.router.call_of(noted.command, envelope)?;
        match send(&self.router, delivery, &call).await? {
            Err(Failure::NotSent(error) | Failure::Unknown(error)) => Err(error),
            Ok(_) if call.is_admitted() => Ok(()),
            outcome => self.answer_in_place_of_target(&call, outcome).await,
        }
    }

    /// Stores an answer that the target has not stored itself: one from an interceptor, or a refusal such as `NotFound`.
    async fn answer_in_place_of_target(&self, call: &Call, outcome: Outcome) -> Result<(), Error> {
        let answer = match outcome {
            Err(Failure::Refused(reason)) => Answer::Refused(reason),
            outcome => Answer::returning(outcome.map(|receipt| receipt.value.into()).unwrap_or_default()),
        };
        loop {
            let record = IdempotencyRecord::of(call);
            let Found::Unanswered(was @ (Unanswered::New | Unanswered::Begun)) =
                record.look_up(&self.context, call).await?
            else {
                return Ok(());
            };
            let mut commit = Commit { incarnation: call.envelope().incarnation, ..Commit::default() };
            record.answer_call(&self.context, call, answer.clone(), was, &mut commit)?;
            match self.context.commit(commit).await {
                Err(CommitError::Conflict) => call.check_incarnation(self.context.incarnation())?,
                committed => return Ok(committed.map(drop)?),
            }
        }
    }

    async fn give_up(&self, delivery: &Delivery, call: &OpenCall, cause: GiveUpCause) -> Result<(), HandleError> {
        let writes = call.give_up(&self.context, cause).await?;
        if !writes.is_empty() {
            let committed = self.context.commit(Commit { incarnation: Some(delivery.incarnation), ..writes }).await;
            // After a conflict the call has begun or ended meanwhile, which the next try finds.
            committed.map_err(|error| HandleError::Interrupted(error.into()))?;
        }
        Ok(())
    }

    /// If the dead letter at `position` is a call, gives it up in `commit`, so that its sender does not wait for ever.
    pub(super) async fn discard_call(&self, position: Position, commit: &mut Commit) -> Result<(), Error> {
        let record = self.context.store.record_at(position).await?;
        if is_call(&record)
            && let Ok(body) = Body::of(&record)
            && let Ok(Some(noted)) = Noted::read(&record, &body)
        {
            commit.merge(noted.open.give_up(&self.context, GiveUpCause::Discarded).await?);
        }
        Ok(())
    }
}
