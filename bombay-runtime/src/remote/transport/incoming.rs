//! A call that has arrived. It is answered exactly once, if only by being dropped.

use alloc::vec::Vec;
use core::fmt;

use tokio::sync::oneshot;
use zenoh::Wait;
use zenoh::query::Query;

use super::MAX_MESSAGE;
use super::lane::{Lane, Share};

/// Why a call has no reply. It crosses the wire as a Zenoh error reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::remote) enum Miss {
    Absent,
    Busy,
    BadKey,
    TooLarge,
    /// The only one after which the call may have been handled.
    Lost,
}

impl Miss {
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
        unsent.into_iter().find(|miss| miss.code().as_bytes() == code).unwrap_or(Self::Lost)
    }
}

pub(super) type Outcome = Result<Vec<u8>, Miss>;

pub(super) enum Caller {
    Here(oneshot::Sender<Outcome>),
    Elsewhere(Query, Lane),
}

/// The way back to a caller.
pub(super) struct Return(Option<(Caller, Share)>);

impl Return {
    pub fn new(caller: Caller, share: Share) -> Self {
        Self(Some((caller, share)))
    }

    pub fn finish(&mut self, outcome: Outcome) {
        match self.0.take() {
            Some((Caller::Here(caller), _)) => drop(caller.send(outcome)),
            // Even dropping a query sends a message, and so can block.
            Some((Caller::Elsewhere(query, lane), share)) => lane.push(move |_| {
                let _ = match outcome {
                    Ok(reply) => query.reply(query.key_expr(), reply).wait(),
                    Err(miss) => query.reply_err(miss.code()).wait(),
                };
                drop((query, share));
            }),
            None => {}
        }
    }
}

impl Drop for Return {
    fn drop(&mut self) {
        self.finish(Err(Miss::Lost));
    }
}

/// A call to answer. If it is dropped, the caller learns that the outcome is unknown.
pub struct Incoming {
    pub(super) payload: Vec<u8>,
    pub(super) back: Return,
}

impl Incoming {
    /// What the caller sent.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// Answers with at most 8 MiB, without waiting.
    pub fn reply(mut self, reply: Vec<u8>) {
        self.back.finish(if reply.len() <= MAX_MESSAGE { Ok(reply) } else { Err(Miss::Lost) });
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").field("bytes", &self.payload.len()).finish_non_exhaustive()
    }
}
