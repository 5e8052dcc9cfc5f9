//! The calling side of the transport. A call is reported as not sent only if no handler has seen it, or ever will.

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

use super::incoming::{CallFailure, Caller, Outcome, Responder};
use super::serve::ignore_panic;
use super::session::Core;
use super::{Incoming, MAX_MESSAGE, Node, check_key};
use crate::platform;

/// Caps a call's time limit, because Zenoh keeps a timer for each query until its limit has passed, even after the
/// reply.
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

/// A call that waits in the work queue. The worker takes the call out to send it, and the caller takes it out to
/// withdraw it; only the first of them gets it.
pub(super) struct Queued(Mutex<Option<Incoming>>);

/// Withdraws a queued call when dropped, which happens when the caller is cancelled or the work queue has stopped.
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
    /// Sends `payload`, of at most 8 MiB, to one node that serves `key`, and waits for the reply. If this node serves
    /// `key`, it handles the call itself.
    ///
    /// # Cancel safety
    /// A cancelled call is withdrawn if it is still queued, and otherwise may be handled.
    #[doc(hidden)]
    pub async fn call_bytes(&self, key: &str, payload: Vec<u8>, timeout: Duration) -> Result<Vec<u8>, CallError> {
        self.call(key, payload, timeout).await.map_err(|failure| match failure {
            CallFailure::Absent if self.core().is_closing() => CallError::NotSent("the node is closed".into()),
            CallFailure::Absent => CallError::NotSent(format!("no node in reach serves `{key}`")),
            CallFailure::Busy => CallError::NotSent("a node or its link is busy".into()),
            CallFailure::BadKey => CallError::NotSent("the key is not made of plain chunks".into()),
            CallFailure::TooLarge => CallError::NotSent(format!("the payload is over {MAX_MESSAGE} bytes")),
            CallFailure::Lost => CallError::Unknown("no reply came in time, or the link or the handler is gone".into()),
        })
    }

    pub(in crate::remote) async fn call(&self, key: &str, payload: Vec<u8>, timeout: Duration) -> Outcome {
        let (core, timeout) = (self.core(), timeout.min(MAX_TIMEOUT));
        check_key(key).map_err(|_| CallFailure::BadKey)?;
        if payload.len() > MAX_MESSAGE {
            return Err(CallFailure::TooLarge);
        }
        if core.is_closing() {
            return Err(CallFailure::Absent);
        }
        let (caller, outcome) = oneshot::channel();
        let responder =
            Responder::new(Caller::Local(caller), core.outgoing.try_acquire(payload.len()).ok_or(CallFailure::Busy)?);
        let withdraw = Withdraw(match core.handlers.find(key) {
            Some(handler) => {
                ignore_panic(|| handler(Incoming { payload, responder }));
                None
            }
            None => core.send(key, payload, timeout, responder),
        });
        match platform::timeout(timeout, outcome).await {
            Some(outcome) => outcome.unwrap_or(Err(CallFailure::Lost)),
            None if withdraw.take().is_some() => Err(CallFailure::Busy),
            None => Err(CallFailure::Lost),
        }
    }

    /// Whether this node or a connected node serves `key`.
    #[doc(hidden)]
    pub fn is_served(&self, key: &str) -> bool {
        let core = self.core();
        !core.is_closing() && (core.handlers.find(key).is_some() || core.directory.find(key).is_some())
    }

    /// Has the next call to `key` go to another node than the last one did, if several serve it.
    #[doc(hidden)]
    pub fn try_another(&self, key: &str) {
        self.core().directory.pass_over(key);
    }

    /// Waits until [`is_served`](Self::is_served) holds.
    pub(in crate::remote) async fn served(&self, key: &str) {
        loop {
            let changed = self.core().directory.changed.notified();
            if self.is_served(key) {
                return;
            }
            changed.await;
        }
    }
}

impl Core {
    /// Queues a call to another node. If it cannot be queued, this tells `responder` why and returns `None`.
    pub(super) fn send(
        &self,
        key: &str,
        payload: Vec<u8>,
        timeout: Duration,
        mut responder: Responder,
    ) -> Option<Arc<Queued>> {
        let refusal = match (self.directory.find(key), self.queued.try_acquire(0)) {
            _ if payload.len() > MAX_MESSAGE => CallFailure::TooLarge,
            (None, _) => CallFailure::Absent,
            (_, None) => CallFailure::Busy,
            (Some(address), Some(permit)) => {
                let queued = Arc::new(Queued(Mutex::new(Some(Incoming { payload, responder }))));
                let in_queue = Withdraw(Some(queued.clone()));
                self.calls.push(move |session| {
                    if let Some(call) = in_queue.take() {
                        query(session, &address, call, timeout);
                    }
                    drop(permit);
                });
                return Some(queued);
            }
        };
        responder.finish(Err(refusal));
        None
    }
}

fn query(session: &Session, address: &str, Incoming { payload, mut responder }: Incoming, timeout: Duration) {
    let on_reply = move |reply: Reply| {
        responder.finish(match reply.result() {
            Ok(sample) => Ok(sample.payload().to_bytes().into_owned()),
            Err(error) => Err(CallFailure::from_code(&error.payload().to_bytes())),
        });
    };
    // With any consolidation mode, Zenoh would hold the reply back until the query ends.
    let get = session.get(address).payload(payload).consolidation(ConsolidationMode::None);
    let _ = get.allowed_destination(Locality::Remote).timeout(timeout).callback_mut(on_reply).wait();
}
