//! Runs side-effect handlers: one command at a time for each id, with its answer stored afterwards.

use std::collections::HashMap;
use std::marker::PhantomData;

use bombay_runtime::platform::{self, BoxFuture, Mutex, Shared};
use bombay_runtime::{MaybeSend, MaybeSync};

use crate::bus::answer::{Failure, Outcome, StoredRefusal};
use crate::bus::call::Call;
use crate::bus::interceptor::Deliver;
use crate::bus::stream::StreamId;
use crate::domain::codec;
use crate::domain::key::stored_key;
use crate::engine::context::EngineContext;
use crate::engine::journal::idempotency::{Answer, IdempotencyRecord, Retention};
use crate::store::port::Commit;
use crate::{Effect, EffectError, Error, Position, Reason, Receipt, Stored, Version};

/// The most commands that may be running or waiting at one effect handler. A further one fails as busy.
const MAX_IN_FLIGHT: usize = 10_000;

/// A fair lock for each target id that has a command in flight, so that commands to one id run one at a time.
pub(crate) struct KeyLocks(Mutex<Queues>);

#[derive(Default)]
struct Queues {
    by_stream: HashMap<StreamId, Shared<tokio::sync::Mutex<()>>>,
    in_flight: usize,
}

/// One command's place among those in flight.
struct Ticket<'a> {
    locks: &'a KeyLocks,
    stream: &'a StreamId,
    /// `None` if too many commands were in flight.
    lock: Option<Shared<tokio::sync::Mutex<()>>>,
}

impl KeyLocks {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Queues::default()))
    }

    fn join<'a>(&'a self, stream: &'a StreamId) -> Ticket<'a> {
        let mut queues = self.0.lock();
        queues.in_flight += 1;
        let has_room = queues.in_flight <= MAX_IN_FLIGHT;
        Ticket {
            locks: self,
            stream,
            lock: has_room.then(|| queues.by_stream.entry(stream.clone()).or_default().clone()),
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut queues = self.locks.0.lock();
        queues.in_flight -= 1;
        // A count of two means this ticket and the map, so no other command waits for the lock.
        if self.lock.take().is_some_and(|lock| Shared::strong_count(&lock) == 2) {
            queues.by_stream.remove(self.stream);
        }
    }
}

/// The route of the command `C` to the effect handler `T`. The handler is kept in `P`, the bus's `CommandBus::Parts`.
pub(crate) struct EffectRoute<P, T, C> {
    pub(crate) context: Shared<EngineContext>,
    pub(crate) parts: Shared<P>,
    pub(crate) target: fn(&P) -> &T,
    pub(crate) locks: Shared<KeyLocks>,
    pub(crate) command: PhantomData<fn(C)>,
}

impl<P: MaybeSend + MaybeSync, T: Effect<C>, C: Stored + MaybeSend> Deliver for EffectRoute<P, T, C> {
    fn deliver<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let (id, command) = (stored_key(call.target_id_bytes())?, codec::decode(call.payload())?);
            let ticket = self.locks.join(call.stream());
            let lock = ticket.lock.as_ref().ok_or(Error::Busy)?;
            let _guard = lock.lock().await;
            // Shutting down waits for this receiver, so an effect that has begun can store its answer.
            let stop = self.context.stop.subscribe();
            if *stop.borrow() {
                return Err(Error::ShutDown.into());
            }
            call.check_incarnation(self.context.incarnation())?;
            call.admit();
            let idempotency = IdempotencyRecord::of(call);
            if let Some(outcome) = idempotency.first_outcome(&self.context, call).await? {
                return outcome;
            }
            let performing =
                platform::timeout(T::TIME_LIMIT, (self.target)(&self.parts).perform(id, command, call.id()));
            let answer = match performing.await.ok_or(Failure::Unknown(Error::TimedOut))? {
                Ok(()) => Answer::Accepted(Version::ZERO, 0),
                Err(EffectError::Refused(refusal)) => Answer::Refused(Reason::Domain(StoredRefusal::of(&refusal)?)),
                Err(EffectError::Failed(cause)) => return Err(Failure::Unknown(Error::of_handler(&*cause))),
            };
            // The effect has happened, so from here on every failure must be reported as `Unknown`, and never as
            // `NotSent`.
            let mut commit = Commit::default();
            idempotency
                .store(&self.context, call, answer.clone(), Retention::Limited, &mut commit)
                .map_err(Failure::Unknown)?;
            self.context.commit_detached(commit).await.map_err(|error| Failure::Unknown(error.into()))?;
            match answer {
                Answer::Refused(reason) => Err(Failure::Refused(reason)),
                Answer::Accepted(version, events) => Ok(Receipt {
                    stream: call.stream().clone(),
                    version,
                    position: Position::ZERO,
                    events,
                    repeat: false,
                }),
            }
        })
    }
}
