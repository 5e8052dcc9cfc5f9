//! The sending side of remote actors: a reference that finds its actor by name on each send.

use alloc::string::ToString;
use alloc::sync::Arc;
use core::fmt;
use core::marker::PhantomData;
use core::time::Duration;

use super::frame::{Body, DEFAULT_WAIT, MAX_WAIT, Request, Response};
use super::{Ended, Rejection, RemoteError, RemoteMsg, cbor};
use crate::remote::transport::CallFailure;
use crate::remote::{Node, NodeError};
use crate::{Reply, platform};

/// Added to a call's time limit, so that the other node's own report of a timeout can still arrive.
const GRACE: Duration = Duration::from_secs(5);
/// How often a watch is renewed. A dropped watch counts against the other node's limit for at most this long.
const WATCH_PERIOD: Duration = Duration::from_secs(5);
const WATCH_RETRY: Duration = Duration::from_millis(250);

/// A reference to whichever actor is served under a name, on any node. The reference is cheap to clone, and keeps its
/// own node open.
///
/// Messages sent through one node are accepted in the order in which their sends were first polled. Each is accepted at
/// most once, because a send is never retried automatically.
///
/// See [`Node`] for an example.
pub struct RemoteRef<M> {
    node: Node,
    key: Arc<str>,
    limit: Duration,
    message: PhantomData<fn(M)>,
}

impl Node {
    /// Returns a reference to the actor that some node serves under `name`, now or later. A name is any text of 1 to
    /// 512 bytes.
    ///
    /// See [`Node`] for an example.
    pub fn actor<M: RemoteMsg>(&self, name: &str) -> Result<RemoteRef<M>, NodeError> {
        Ok(RemoteRef { node: self.clone(), key: super::key(name)?.into(), limit: DEFAULT_WAIT, message: PhantomData })
    }
}

impl<M: RemoteMsg> RemoteRef<M> {
    /// Sets how long a send may wait in total, for room in the mailbox and for the answer: 10 seconds by default, and
    /// at most 10 minutes. If the other node does not respond at all, the send fails 5 seconds after this limit.
    #[must_use]
    pub fn timeout(self, limit: Duration) -> Self {
        Self { limit: limit.min(MAX_WAIT), ..self }
    }

    /// Waits until this node or a connected node serves the name. Returns `false` if none does within the time limit.
    pub async fn reachable(&self) -> bool {
        platform::timeout(self.limit, self.node.served(&self.key)).await.is_some()
    }

    /// Sends a message, and waits until it is in the actor's mailbox. If the message holds a reply port, it waits
    /// until the answer has been passed to that port.
    ///
    /// See [`Node`] for an example.
    ///
    /// # Cancel safety
    /// The message of a cancelled send may still be accepted, once.
    pub async fn tell(&self, message: M) -> Result<(), RemoteError<M>> {
        let encoded = message.encode().and_then(|(name, args)| Ok((name, args.map(cbor::bounded).transpose()?)));
        let response = match encoded {
            Ok((name, args)) => {
                self.request(self.limit, Body::Message { name: name.into(), args: args.as_deref() }).await
            }
            Err(rejection) => Some(Response::Rejected(rejection)),
        };
        match response {
            Some(Response::Accepted) => Ok(()),
            Some(Response::Answered(value)) => {
                message.answer(&value).map_err(|cause| RemoteError::BadAnswer(cause.to_string()))
            }
            Some(Response::Rejected(rejection)) => Err(RemoteError::NotSent(rejection, message)),
            Some(Response::NoReply) => Err(RemoteError::NoReply),
            Some(Response::TimedOut) => Err(RemoteError::TimedOut),
            Some(Response::BadAnswer(detail)) => Err(RemoteError::BadAnswer(detail)),
            Some(Response::Alive(_) | Response::Ended(_)) | None => Err(RemoteError::Unknown),
        }
    }

    /// Sends the message that `question` builds around a reply port, and waits for the answer.
    ///
    /// See [`Node`] for an example.
    ///
    /// # Cancel safety
    /// The message of a cancelled ask may still be handled, once, and its answer is discarded.
    pub async fn ask<T>(&self, question: impl FnOnce(Reply<T>) -> M) -> Result<T, RemoteError<M>> {
        let (reply, answer) = Reply::channel();
        self.tell(question(reply)).await?;
        // `tell` has passed the answer to the port by now, unless `question` did not put the port in the message.
        platform::timeout(Duration::ZERO, answer).await.and_then(Result::ok).ok_or(RemoteError::NoReply)
    }

    /// Waits until the actor that has the name now has ended for good or is unreachable. A restart is not reported. To
    /// get the result as a message to a local actor, await this in [`Context::background`](crate::Context::background).
    ///
    /// See [`Ended`] for an example.
    ///
    /// # Cancel safety
    /// Dropping the future ends the watch.
    pub async fn stopped(&self) -> Ended {
        let mut watched = 0;
        loop {
            match self.request(WATCH_PERIOD, Body::Watch(watched)).await {
                Some(Response::Alive(serving)) => watched = serving,
                Some(Response::Rejected(Rejection::Busy)) => platform::sleep(WATCH_RETRY).await,
                Some(Response::Ended(ended)) => return ended,
                _ => return Ended::Unreachable,
            }
        }
    }

    /// Sends one request, and returns the response, or `None` if the outcome is unknown.
    async fn request(&self, wait: Duration, body: Body<'_>) -> Option<Response> {
        let rejection = match self.node.call(&self.key, Request { wait, body }.encode(), wait + GRACE).await {
            Ok(response) => return Response::decode(&response),
            Err(CallFailure::Lost) => return None,
            Err(CallFailure::Absent | CallFailure::BadKey) => Rejection::Unreachable,
            Err(CallFailure::Busy) => Rejection::Busy,
            Err(CallFailure::TooLarge) => Rejection::TooLarge,
        };
        Some(Response::Rejected(rejection))
    }
}

impl<M> Clone for RemoteRef<M> {
    fn clone(&self) -> Self {
        Self { node: self.node.clone(), key: self.key.clone(), ..*self }
    }
}

impl<M> fmt::Debug for RemoteRef<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RemoteRef").field(&self.key).finish()
    }
}
