//! Runs side-effect handlers: one command at a time for each id, with its answer stored afterwards.

use std::collections::HashMap;
use std::marker::PhantomData;

use bombay_runtime::platform::{self, BoxFuture, Mutex, Shared};
use bombay_runtime::{MaybeSend, MaybeSync};

use super::claim::{Answer, Claim, Remember};
use super::context::Core;
use crate::bus::answer::{Failure, Outcome, StoredRefusal};
use crate::bus::call::Call;
use crate::bus::interceptor::Deliver;
use crate::bus::stream::StreamId;
use crate::domain::codec;
use crate::domain::key::stored_key;
use crate::store::port::Commit;
use crate::{Effect, EffectError, Error, Position, Reason, Receipt, Stored, Version};

/// Commands that may be running or waiting at one target. Past it they fail as busy.
const IN_FLIGHT: usize = 10_000;

/// A fair lock for each id that has a command in flight.
pub(super) struct Turns(Mutex<Queues>);

#[derive(Default)]
struct Queues {
    by_stream: HashMap<StreamId, Shared<tokio::sync::Mutex<()>>>,
    in_flight: usize,
}

struct Turn<'a> {
    turns: &'a Turns,
    stream: &'a StreamId,
    lock: Option<Shared<tokio::sync::Mutex<()>>>,
}

impl Turns {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Queues::default()))
    }

    fn join<'a>(&'a self, stream: &'a StreamId) -> Turn<'a> {
        let mut queues = self.0.lock();
        queues.in_flight += 1;
        let lock = (queues.in_flight <= IN_FLIGHT).then(|| queues.by_stream.entry(stream.clone()).or_default().clone());
        Turn { turns: self, stream, lock }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut queues = self.turns.0.lock();
        queues.in_flight -= 1;
        if self.lock.take().is_some_and(|lock| Shared::strong_count(&lock) == 2) {
            queues.by_stream.remove(self.stream);
        }
    }
}

pub(super) struct Perform<P, T, C> {
    pub(super) core: Shared<Core>,
    pub(super) parts: Shared<P>,
    pub(super) target: fn(&P) -> &T,
    pub(super) turns: Shared<Turns>,
    pub(super) command: PhantomData<fn(C)>,
}

impl<P: MaybeSend + MaybeSync, T: Effect<C>, C: Stored + MaybeSend> Deliver for Perform<P, T, C> {
    fn deliver<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let (id, command) = (stored_key(call.target_id_bytes())?, codec::decode(&call.0.payload)?);
            let turn = self.turns.join(&call.0.stream);
            let lock = turn.lock.as_ref().ok_or(Error::Busy)?;
            let _mine = lock.lock().await;
            // Shutting down waits for this receiver, so an effect that has begun can store its answer.
            let stop = self.core.stop.subscribe();
            if *stop.borrow() {
                return Err(Error::ShutDown.into());
            }
            call.admit();
            let claim = Claim::of(call)?;
            if let Some(outcome) = claim.earlier(&self.core, call).await? {
                return outcome;
            }
            let performing =
                platform::timeout(T::TIME_LIMIT, (self.target)(&self.parts).perform(id, command, call.id()));
            let answer = match performing.await.ok_or(Failure::Unknown(Error::TimedOut))? {
                Ok(()) => Answer::Accepted(Version::ZERO, 0),
                Err(EffectError::Refused(refusal)) => Answer::Refused(Reason::Domain(StoredRefusal::of(&refusal)?)),
                Err(EffectError::Failed(cause)) => return Err(Failure::Unknown(Error::of_handler(&*cause))),
            };
            // The effect has happened, so from here on no failure may say that it has not.
            let mut commit = Commit::default();
            claim
                .store(&self.core, call, answer.clone(), Remember::ForAWhile, &mut commit)
                .map_err(Failure::Unknown)?;
            self.core.commit_detached(commit).await.map_err(|error| Failure::Unknown(error.into()))?;
            match answer {
                Answer::Refused(reason) => Err(Failure::Refused(reason)),
                Answer::Accepted(version, events) => Ok(Receipt {
                    stream: call.0.stream.clone(),
                    version,
                    position: Position::ZERO,
                    events,
                    repeat: false,
                }),
            }
        })
    }
}
