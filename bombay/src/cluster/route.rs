//! Takes a command to the holder of its partition, and on to the next if that one has gone.
//!
//! Sending it again is always safe, since it keeps its id.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bombay_runtime::platform::{Shared, Stopwatch};

use super::member::Member;
use super::wire::{Command, Request};
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::{Call, Details, Origin};
use crate::bus::stream::Kind;
use crate::store::partition::Partition;
use crate::{Error, Reason};

/// A side effect may take this much longer than the patience.
const EFFECT: Duration = Duration::from_secs(60);

/// Whether another node, or this one a little later, may do better.
pub(super) fn is_about_the_node(error: &Error) -> bool {
    matches!(error, Error::Moved | Error::ShutDown | Error::Unavailable(_))
}

impl Member {
    /// The call counts as admitted only once it is answered, so that a sender's order survives a handover.
    pub(super) async fn route(&self, call: &Call, patience: Duration) -> Outcome {
        let (waited, mut may_have_run, mut attempt) = (Stopwatch::start(), false, 0);
        let outcome = loop {
            let outcome = self.attempt(call, patience.saturating_sub(waited.elapsed())).await;
            may_have_run |= matches!(outcome, Err(Failure::Unknown(_)));
            let cause = match outcome {
                Err(Failure::NotSent(cause) | Failure::Unknown(cause)) => cause,
                // This refusal is not stored, so it does not stop an earlier copy that is still on its way.
                Err(Failure::Refused(Reason::NotFound)) if may_have_run && call.origin() == Origin::Caller => {
                    break Err(Failure::Unknown(Error::Unavailable("an earlier attempt got no answer".into())));
                }
                answered => break answered,
            };
            if is_about_the_node(&cause) {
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
        let (core, partition) = (&self.station.core, Partition::of(&call.0.stream));
        let holder = core.placement.share.borrow().lease(partition).holder;
        match holder {
            None => Err(Error::Unavailable("its partition has no holder".into()).into()),
            Some(node) if node == core.placement.node => self.station.router.send_here(&copy(call)).await,
            Some(node) => {
                let limit =
                    if call.0.signature.kind == Kind::Effect { patience.saturating_add(EFFECT) } else { patience };
                let request = Request::command(Command::of(call, core.logical.ceiling(), limit));
                self.call(node, partition, &request, limit).await?.into_outcome(&call.0.stream)
            }
        }
    }
}

fn copy(Call(call): &Call) -> Call {
    Call(Shared::new(Details {
        stream: call.stream.clone(),
        payload: call.payload.clone(),
        id: call.id.clone(),
        principal: call.principal.clone(),
        unclaimed: AtomicBool::new(call.unclaimed.swap(false, Relaxed)),
        admitted: AtomicBool::new(false),
        ..**call
    }))
}
