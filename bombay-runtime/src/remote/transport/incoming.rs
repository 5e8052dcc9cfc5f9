//! A call that has arrived. It is answered exactly once: dropping it unanswered tells the caller that it was lost.

use alloc::vec::Vec;
use core::fmt;

use tokio::sync::oneshot;
use zenoh::Wait;
use zenoh::query::Query;

use super::MAX_MESSAGE;
use super::work_queue::{Permit, WorkQueue};

/// Why a call has no reply. It crosses the wire as a Zenoh error reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::remote) enum CallFailure {
    Absent,
    Busy,
    BadKey,
    TooLarge,
    /// No reply came. This is the only failure after which the call may have been handled.
    Lost,
}

impl CallFailure {
    pub(super) fn code(self) -> &'static str {
        match self {
            Self::Absent => "absent",
            Self::Busy => "busy",
            Self::BadKey => "bad-key",
            Self::TooLarge => "too-large",
            Self::Lost => "lost",
        }
    }

    pub(super) fn from_code(code: &[u8]) -> Self {
        let unsent = [Self::Absent, Self::Busy, Self::BadKey, Self::TooLarge];
        unsent.into_iter().find(|failure| failure.code().as_bytes() == code).unwrap_or(Self::Lost)
    }
}

pub(super) type Outcome = Result<Vec<u8>, CallFailure>;

pub(super) enum Caller {
    Local(oneshot::Sender<Outcome>),
    Remote(Query, WorkQueue),
}

/// Sends a call's outcome to its caller, and holds the call's permit until then.
pub(super) struct Responder(Option<(Caller, Permit)>);

impl Responder {
    pub fn new(caller: Caller, permit: Permit) -> Self {
        Self(Some((caller, permit)))
    }

    pub fn finish(&mut self, outcome: Outcome) {
        match self.0.take() {
            Some((Caller::Local(caller), _)) => drop(caller.send(outcome)),
            // The query moves to the replies' thread, because even dropping it sends a message, and so can block.
            Some((Caller::Remote(query, replies), permit)) => replies.push(move |_| {
                let _ = match outcome {
                    Ok(reply) => query.reply(query.key_expr(), reply).wait(),
                    Err(failure) => query.reply_err(failure.code()).wait(),
                };
                drop((query, permit));
            }),
            None => {}
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.finish(Err(CallFailure::Lost));
    }
}

/// A call that this node has received and must answer. If it is dropped unanswered, the caller learns that the outcome
/// is unknown.
pub struct Incoming {
    pub(super) payload: Vec<u8>,
    pub(super) responder: Responder,
}

impl Incoming {
    /// What the caller sent.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// Answers the call without waiting. A reply over 8 MiB is not sent, and the caller learns that the outcome is
    /// unknown.
    pub fn reply(mut self, reply: Vec<u8>) {
        self.responder.finish(if reply.len() <= MAX_MESSAGE { Ok(reply) } else { Err(CallFailure::Lost) });
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").field("bytes", &self.payload.len()).finish_non_exhaustive()
    }
}
