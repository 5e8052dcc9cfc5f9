//! The receiving side of remote actors: one task for each served name, which offers messages to the mailbox in order of
//! arrival.
//!
//! That task never waits for the actor. A message that finds no room joins the mailbox's wait queue, among those of
//! local senders, and only its sender is held up. For an ask, the task runs an idle inline actor, as a local asker would.

use alloc::boxed::Box;
use alloc::string::ToString;
use core::fmt;
use core::task::{Context, Waker};
use core::time::Duration;

use tokio::sync::{mpsc, watch};

use super::cbor::malformed;
use super::derived::Lifted;
use super::frame::{Body, Request, Response};
use super::{Ended, Rejection, RemoteMsg};
use crate::platform::{self, Stopwatch};
use crate::remote::transport::{Budget, Permit};
use crate::remote::{Declared, Incoming, Node, NodeError};
use crate::{Actor, ActorRef, SendErrorKind};

/// The limit on unanswered calls to one actor. It is a sixteenth of the node's limit, so that an actor which is stuck
/// leaves room for the others.
const MAX_PENDING: usize = 1024;
const MAX_WATCHES: usize = 1024;

/// The guard that [`Node::serve`] returns. While it exists, the actor is served and kept alive, and the node stays
/// open.
///
/// Dropping the guard frees the name. If the actor ends before that, remote senders and watchers are told that it has
/// ended.
///
/// See [`Node`] for an example.
#[must_use = "the actor is served only until this is dropped"]
pub struct Served {
    _declared: Declared,
}

impl fmt::Debug for Served {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Served")
    }
}

impl Node {
    /// Serves `actor` under `name`, so that every connected node and client can send to it. A name is any text of 1 to
    /// 512 bytes.
    ///
    /// If several nodes serve one name, each message reaches one of them.
    ///
    /// See [`Node`] for an example.
    ///
    /// # Panics
    /// Panics outside a tokio runtime, as `tokio::spawn` does.
    pub fn serve<A: Actor<Msg: RemoteMsg>>(&self, name: &str, actor: &ActorRef<A>) -> Result<Served, NodeError> {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let pending = Budget::new(MAX_PENDING);
        let declared =
            self.serve_bytes(&super::key(name)?, move |call| match pending.try_acquire(call.payload().len()) {
                Some(permit) => drop(sender.send((call, permit))),
                None => reject(call, Rejection::Busy),
            })?;
        let server = ActorServer {
            actor: actor.clone(),
            serving: platform::random_u64().max(1),
            watches: Budget::new(MAX_WATCHES),
            withdrawn: watch::Sender::new(()),
        };
        platform::spawn(async move {
            while let Some((call, permit)) = receiver.recv().await {
                server.receive(call, permit);
            }
        });
        Ok(Served { _declared: declared })
    }
}

struct ActorServer<A: Actor> {
    actor: ActorRef<A>,
    /// A random id that a remote watcher sends back each time it renews its watch. A mismatch shows that another actor
    /// has taken the name in between.
    serving: u64,
    watches: Budget,
    /// Dropped when the name is no longer served, which ends the pending watches.
    withdrawn: watch::Sender<()>,
}

impl<A: Actor<Msg: RemoteMsg>> ActorServer<A> {
    fn receive(&self, call: Incoming, permit: Permit) {
        match Request::decode(call.payload()) {
            Ok(Request { wait, body: Body::Watch(watched) }) => self.watch(call, watched, wait),
            Ok(Request { wait, body: Body::Message { name, args } }) => {
                // The application's `Deserialize` runs here on input from the network. A panic in it must reject only
                // this message, and not end the task.
                let command = platform::catch_panic(|| A::Msg::decode(&name, args).map(Into::into));
                match command.unwrap_or_else(|panic| Err(malformed(panic))) {
                    Ok(lifted) => respond(call, permit, deliver(self.actor.clone(), lifted, wait)),
                    Err(rejection) => reject(call, rejection),
                }
            }
            Err(rejection) => reject(call, rejection),
        }
    }

    fn watch(&self, call: Incoming, watched: u64, wait: Duration) {
        if ![0, self.serving].contains(&watched) {
            return call.reply(Response::Ended(Ended::Unreachable).encode());
        }
        let Some(permit) = self.watches.try_acquire(call.payload().len()) else { return reject(call, Rejection::Busy) };
        let (stopped, mut withdrawn, serving) = (self.actor.stopped(), self.withdrawn.subscribe(), self.serving);
        respond(call, permit, async move {
            let mut reason = None;
            let stopped = async { reason = Some(stopped.await) };
            let over =
                platform::timeout(wait, platform::unless_cancelled(stopped, withdrawn.changed())).await.is_some();
            match reason {
                Some(reason) if reason.is_failure() => Response::Ended(Ended::Failed(reason.to_string())),
                Some(_) => Response::Ended(Ended::Stopped),
                None if over => Response::Ended(Ended::Unreachable),
                None => Response::Alive(serving),
            }
        });
    }
}

async fn deliver<A: Actor>(actor: ActorRef<A>, lifted: Lifted<A::Msg>, wait: Duration) -> Response {
    let clock = Stopwatch::start();
    let tell = actor.tell(lifted.message);
    let sent = if A::INLINE && lifted.answering.is_some() {
        tell.timeout_as_ask(wait).await
    } else {
        tell.timeout(wait).await
    };
    if let Err(error) = sent {
        let stopped = matches!(error.kind(), SendErrorKind::Unavailable(_));
        return Response::Rejected(if stopped { Rejection::Stopped } else { Rejection::Busy });
    }
    drop(actor);
    let Some(answering) = lifted.answering else { return Response::Accepted };
    platform::timeout(wait.saturating_sub(clock.elapsed()), answering).await.unwrap_or(Response::TimedOut)
}

fn respond(call: Incoming, permit: Permit, response: impl Future<Output = Response> + Send + 'static) {
    let mut work = Box::pin(async move {
        // An inline actor's answer is encoded in the first poll, where a panic in its `Serialize` would end the serving task.
        if let Ok(response) = platform::catch_panic_async(response).await {
            call.reply(response.encode());
        }
        drop(permit);
    });
    // Poll once here, so that messages reach the mailbox in order of arrival. Spawned tasks would start in any order.
    if work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        platform::spawn(work);
    }
}

fn reject(call: Incoming, rejection: Rejection) {
    call.reply(Response::Rejected(rejection).encode());
}
