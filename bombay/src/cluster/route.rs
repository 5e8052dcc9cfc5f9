//! Takes a command to the node that holds its partition, and to the next holder if that node has gone.
//!
//! Sending a command again is always safe, since it keeps its id.

use std::time::Duration;

use bombay_runtime::platform::Stopwatch;

use super::member::Member;
use super::wire::{Command, Request};
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::{Call, Origin};
use crate::bus::stream::StreamKind;
use crate::store::partition::Partition;
use crate::{Error, Reason};

/// How long a command may wait for its turn at an effect, on top of its time limit and the cluster's `patience`.
const EFFECT_ALLOWANCE: Duration = Duration::from_secs(30);

/// Whether a request that failed with `error` may succeed on another node, or on the same node a little later.
pub(super) fn may_succeed_elsewhere(error: &Error) -> bool {
    matches!(error, Error::Moved | Error::ShutDown | Error::Unavailable(_))
}

impl Member {
    /// Sends the command to its partition's holder, and retries until it is answered or the time `patience` has passed.
    /// Only then is the call marked as admitted, which lets a `tell` return. Otherwise the sender's next `tell` could
    /// overtake this one while a lease moves.
    pub(super) async fn route(&self, call: &Call, patience: Duration) -> Outcome {
        let (waited, mut may_have_run, mut attempt) = (Stopwatch::start(), false, 0);
        let outcome = loop {
            let outcome = self.attempt(call, patience.saturating_sub(waited.elapsed())).await;
            may_have_run |= matches!(outcome, Err(Failure::Unknown(_)));
            let cause = match outcome {
                Err(Failure::NotSent(cause) | Failure::Unknown(cause)) => cause,
                // `NotFound` leaves no idempotency record, so an earlier attempt that is still on its way may yet take
                // effect.
                Err(Failure::Refused(Reason::NotFound)) if may_have_run && call.origin() == Origin::Caller => {
                    break Err(Failure::Unknown(Error::Unavailable("an earlier attempt got no answer".into())));
                }
                answered => break answered,
            };
            if may_succeed_elsewhere(&cause) {
                self.pause(attempt).await;
                attempt += 1;
                if waited.elapsed() < patience {
                    continue;
                }
            }
            let cause = if matches!(cause, Error::Moved | Error::ShutDown) {
                Error::Unavailable(cause.to_string())
            } else {
                cause
            };
            break Err(if may_have_run { Failure::Unknown(cause) } else { Failure::NotSent(cause) });
        };
        if !matches!(outcome, Err(Failure::NotSent(_))) {
            call.admit();
        }
        outcome
    }

    async fn attempt(&self, call: &Call, patience: Duration) -> Outcome {
        let (context, partition) = (&self.context, Partition::of(call.stream()));
        // A transaction runs where it was sent, and reserves its aggregates from there.
        let holder = match call.is_transaction() {
            true => Some(context.placement.node),
            false => context.placement.assignment().lease(partition).holder,
        };
        match holder {
            None => Err(Error::Unavailable("its partition has no holder".into()).into()),
            Some(node) if node == context.placement.node => self.node.router.send_here(&call.for_attempt()).await,
            Some(node) => {
                let limit = if call.signature().kind == StreamKind::Effect {
                    patience
                        .saturating_add(EFFECT_ALLOWANCE)
                        .saturating_add(call.signature().time_limit.max(EFFECT_ALLOWANCE))
                } else {
                    patience
                };
                let request = Request::command(Command::of(call, context.hlc.tick(), limit));
                self.call(node, partition, &request, limit).await?.into_outcome(call.stream())
            }
        }
    }
}
