//! The serving side of the transport. Nothing here waits, because one waiting Zenoh callback stalls its whole link.

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use core::panic::AssertUnwindSafe;
use core::time::Duration;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{PoisonError, RwLock};

use zenoh::Wait;
use zenoh::query::Query;

use super::incoming::{CallFailure, Caller, Responder};
use super::session::Core;
use super::{Declared, Incoming, Node, check_key};
use crate::remote::NodeError;

/// The time limit of a call that is relayed for a client. Zenoh does not pass on the client's own limit.
const RELAY_TIMEOUT: Duration = Duration::from_secs(30);

type Handler = Arc<dyn Fn(Incoming) + Send + Sync>;

/// The handler of each key that this node serves. Each handler belongs to a `Declared`, so `MAX_DECLARED` bounds this
/// map.
#[derive(Default)]
pub(super) struct Handlers(RwLock<HashMap<String, Handler>>);

impl Handlers {
    pub fn find(&self, key: &str) -> Option<Handler> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
    }
}

struct Registration(Arc<Core>, String);

impl Drop for Registration {
    fn drop(&mut self) {
        // The handler is dropped after the lock is released, since it may own another registration, whose drop locks
        // again.
        let _handler = self.0.handlers.0.write().unwrap_or_else(PoisonError::into_inner).remove(&self.1);
    }
}

impl Node {
    /// Serves `key`: each call to it is passed to `handler`. The handler must not block, because it runs on Zenoh's
    /// thread, or on the caller's thread if the caller is on this node. If several nodes serve the same key, each call
    /// reaches only one of them.
    #[doc(hidden)]
    pub fn serve_bytes(
        &self,
        key: &str,
        handler: impl Fn(Incoming) + Send + Sync + 'static,
    ) -> Result<Declared, NodeError> {
        check_key(key)?;
        let core = self.core();
        match core.handlers.0.write().unwrap_or_else(PoisonError::into_inner).entry(key.into()) {
            Entry::Occupied(_) => return Err(NodeError::Taken),
            Entry::Vacant(entry) => entry.insert(Arc::new(handler)),
        };
        core.directory.changed.notify_waiters();
        let address = format!("{}/{key}", core.address);
        let registration = Registration(core.clone(), key.into());
        self.declare(registration, move |session| session.liveliness().declare_token(address).wait())
    }
}

impl Core {
    /// Handles a Zenoh query whose key starts after a prefix of `skip` bytes. Only a query to the gateway, the address
    /// that outside clients use, is relayed to another node, so no call can loop.
    pub(super) fn receive(&self, query: Query, skip: usize, is_gateway: bool) {
        let Some(permit) = self.incoming.try_acquire(query.payload().map_or(0, |payload| payload.len())) else {
            // Refuse on this thread, because queueing even the refusal would need a permit.
            return drop(query.reply_err(CallFailure::Busy.code()).wait());
        };
        let payload = query.payload().map(|payload| payload.to_bytes().into_owned()).unwrap_or_default();
        let full = query.key_expr().clone();
        let mut responder = Responder::new(Caller::Remote(query, self.replies.clone()), permit);
        let Some(key) = full.as_str().get(skip..).filter(|key| !full.contains('*') && check_key(key).is_ok()) else {
            return responder.finish(Err(CallFailure::BadKey));
        };
        if let Some(handler) = self.handlers.find(key) {
            ignore_panic(|| handler(Incoming { payload, responder }));
        } else if is_gateway {
            self.send(key, payload, RELAY_TIMEOUT, responder);
        } else {
            responder.finish(Err(CallFailure::Absent));
        }
    }
}

/// Runs `handler` and discards its panic, which on Zenoh's thread would end the task that reads the link.
pub(super) fn ignore_panic(handler: impl FnOnce()) {
    drop(std::panic::catch_unwind(AssertUnwindSafe(handler)));
}
