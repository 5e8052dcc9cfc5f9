//! The calling end. A call is reported as not sent only if no handler has seen it, or ever will.

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;
use std::sync::{Mutex, PoisonError};

use tokio::sync::oneshot;
use zenoh::query::{ConsolidationMode, Reply};
use zenoh::sample::Locality;
use zenoh::{Session, Wait};

use super::incoming::{Caller, Miss, Outcome, Return};
use super::serve::contain;
use super::session::Core;
use super::{Incoming, MAX_MESSAGE, Node, check_key};
use crate::platform;

/// Zenoh keeps a timer for each query until its limit has passed, even after the reply.
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

/// Why a call has no reply.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    /// No handler has seen the call.
    #[error("the call was not sent: {0}")]
    NotSent(String),
    /// A handler may have seen the call.
    #[error("the outcome of the call is unknown: {0}")]
    Unknown(String),
}

/// A call in the lane. Whoever takes it first decides: the lane sends it, the caller withdraws it.
pub(super) struct Queued(Mutex<Option<Incoming>>);

/// Withdraws the call when it is dropped, with the caller's future or with a stopped lane.
struct Withdraw(Option<Arc<Queued>>);

impl Withdraw {
    fn take(&self) -> Option<Incoming> {
        self.0.as_ref()?.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl Drop for Withdraw {
    fn drop(&mut self) {
        self.take();
    }
}

impl Node {
    /// Sends at most 8 MiB to one server of `key`, this node if it is one, and waits for the reply.
    ///
    /// # Cancel safety
    /// A cancelled call is withdrawn if it is still queued, and otherwise may be handled.
    #[doc(hidden)]
    pub async fn call_bytes(&self, key: &str, payload: Vec<u8>, timeout: Duration) -> Result<Vec<u8>, CallError> {
        self.call(key, payload, timeout).await.map_err(|miss| match miss {
            Miss::Absent if self.core().is_closing() => CallError::NotSent("the node is closed".into()),
            Miss::Absent => CallError::NotSent(format!("no node in reach serves `{key}`")),
            Miss::Busy => CallError::NotSent("a node or its link is busy".into()),
            Miss::BadKey => CallError::NotSent("the key is not made of plain chunks".into()),
            Miss::TooLarge => CallError::NotSent(format!("the payload is over {MAX_MESSAGE} bytes")),
            Miss::Lost => CallError::Unknown("no reply came in time, or the link or the handler is gone".into()),
        })
    }

    pub(in crate::remote) async fn call(&self, key: &str, payload: Vec<u8>, timeout: Duration) -> Outcome {
        let (core, timeout) = (self.core(), timeout.min(MAX_TIMEOUT));
        check_key(key).map_err(|_| Miss::BadKey)?;
        if payload.len() > MAX_MESSAGE {
            return Err(Miss::TooLarge);
        }
        if core.is_closing() {
            return Err(Miss::Absent);
        }
        let (caller, outcome) = oneshot::channel();
        let back = Return::new(Caller::Here(caller), core.outgoing.take(payload.len()).ok_or(Miss::Busy)?);
        let withdraw = Withdraw(match core.handlers.find(key) {
            Some(handler) => {
                contain(|| handler(Incoming { payload, back }));
                None
            }
            None => core.send(key, payload, timeout, back),
        });
        match platform::timeout(timeout, outcome).await {
            Some(outcome) => outcome.unwrap_or(Err(Miss::Lost)),
            None if withdraw.take().is_some() => Err(Miss::Busy),
            None => Err(Miss::Lost),
        }
    }

    /// Waits until this node or one in reach serves `key`.
    pub(in crate::remote) async fn served(&self, key: &str) {
        let core = self.core();
        loop {
            let changed = core.directory.changed.notified();
            if !core.is_closing() && (core.handlers.find(key).is_some() || core.directory.find(key).is_some()) {
                return;
            }
            changed.await;
        }
    }
}

impl Core {
    /// Queues a call to another node.
    pub(super) fn send(&self, key: &str, payload: Vec<u8>, timeout: Duration, mut back: Return) -> Option<Arc<Queued>> {
        let refusal = match (self.directory.find(key), self.queued.take(0)) {
            _ if payload.len() > MAX_MESSAGE => Miss::TooLarge,
            (None, _) => Miss::Absent,
            (_, None) => Miss::Busy,
            (Some(address), Some(share)) => {
                let queued = Arc::new(Queued(Mutex::new(Some(Incoming { payload, back }))));
                let in_lane = Withdraw(Some(queued.clone()));
                self.calls.push(move |session| {
                    if let Some(call) = in_lane.take() {
                        query(session, &address, call, timeout);
                    }
                    drop(share);
                });
                return Some(queued);
            }
        };
        back.finish(Err(refusal));
        None
    }
}

fn query(session: &Session, address: &str, Incoming { payload, mut back }: Incoming, timeout: Duration) {
    let on_reply = move |reply: Reply| {
        back.finish(match reply.result() {
            Ok(sample) => Ok(sample.payload().to_bytes().into_owned()),
            Err(error) => Err(Miss::from_code(&error.payload().to_bytes())),
        });
    };
    // Any consolidation would hold the reply back until the query ends.
    let get = session.get(address).payload(payload).consolidation(ConsolidationMode::None);
    let _ = get.allowed_destination(Locality::Remote).timeout(timeout).callback_mut(on_reply).wait();
}
