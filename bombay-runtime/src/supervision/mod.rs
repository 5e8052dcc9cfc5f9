//! Supervision: restarts actors that fail, and notifies the watchers of an actor that ends.
//!
//! A restart replaces the actor's state and nothing else. Its mailbox, and so its references, queued
//! messages, links and watchers, last until it ends for good.

mod child;
mod group;
mod policy;
mod watchers;

use core::fmt;
use core::time::Duration;

pub(crate) use group::Group;
pub use policy::{Restart, Supervision};
pub(crate) use watchers::Watchers;

use crate::mailbox::{Control, Mailbox};
use crate::platform::{Shared, WeakShared};
use crate::{Actor, ActorId, ActorRef, MaybeSend, SpawnOptions, StopReason};

/// Spawns actors as its children, and restarts them when they fail. A supervisor is cheap to clone.
///
/// A supervisor keeps its children alive. Once its last clone is dropped, the children are still restarted, but each
/// stops when the last reference to it is dropped. To build a supervision tree, give an actor a supervisor of its own
/// with [`Context::supervisor`](crate::Context::supervisor).
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// # #[derive(Msg)] #[msg(crate = bombay)] enum CartMsg { Add(&'static str), Count(Reply<usize>) }
/// # #[derive(Default)] struct Cart;
/// # impl Cart { async fn load(_: u64) -> Result<Self, BoxError> { Ok(Cart) } }
/// # impl Actor for Cart {
/// #     type Msg = CartMsg;
/// #     type Error = BoxError;
/// #     async fn handle(&mut self, _: CartMsg, _: &mut Context<Self>) -> Result<(), BoxError> { Ok(()) }
/// # }
/// # async fn example() -> Result<(), BoxError> {
/// let supervisor = Supervisor::new(Supervision::one_for_one());
/// let cart = supervisor.spawn(|| Cart::load(7));
/// cart.tell(CartMsg::Add("tea")).await?;
/// supervisor.shutdown(std::time::Duration::from_secs(5)).await;
/// # Ok(()) }
/// # fn main() {}
/// ```
#[derive(Clone)]
pub struct Supervisor(Shared<ReleaseOnDrop>);

/// Stops keeping the children alive when the last `Supervisor` is dropped. The children hold the group too, so its
/// reference count cannot tell when that is.
struct ReleaseOnDrop(Shared<Group>);

impl Drop for ReleaseOnDrop {
    fn drop(&mut self) {
        self.0.release();
    }
}

/// The error with which a supervisor gives up, because its children failed more often than its restart budget allows.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}, std::time::Duration};
/// # #[derive(Msg)] #[msg(crate = bombay)] enum ParserMsg { Parse(&'static str) }
/// # struct Parser;
/// # impl Actor for Parser { type Msg = ParserMsg; type Error = BoxError;
/// #     async fn handle(&mut self, msg: ParserMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
/// #         Ok(match msg { ParserMsg::Parse(text) => _ = text.parse::<u8>()? }) } }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let supervisor = Supervisor::new(Supervision::one_for_one().budget(0, Duration::from_secs(60)));
/// let parser = supervisor.spawn(|| async { Ok(Parser) });
/// parser.tell(ParserMsg::Parse("not a number")).await?;
///
/// let reason = supervisor.stopped().await;
/// let gave_up = reason.fault().and_then(Fault::downcast_ref::<GaveUp>).expect("no restart is allowed");
/// assert_eq!(gave_up.child, parser.id());
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, thiserror::Error)]
#[error("the restart budget ran out when {child} {reason}")]
#[non_exhaustive]
pub struct GaveUp {
    /// The child whose failure exceeded the budget.
    pub child: ActorId,
    /// Why that child ended.
    pub reason: StopReason,
}

impl Supervisor {
    /// Creates a supervisor at the root of a tree. If the supervisor gives up, it stops its children, and
    /// [`stopped`](Self::stopped) returns the reason.
    pub fn new(policy: Supervision) -> Self {
        Self::owned_by(None, policy)
    }

    pub(crate) fn owned_by(owner: Option<WeakShared<dyn Control>>, policy: Supervision) -> Self {
        Self(Shared::new(ReleaseOnDrop(Shared::new(Group::new(policy, owner)))))
    }

    pub(crate) fn group(&self) -> &Shared<Group> {
        &self.0.0
    }

    /// Starts the actor that `start` builds, and builds it again after each failure.
    ///
    /// If the supervisor has stopped, or has 65,536 children, the actor returned has already ended.
    ///
    /// See [`Supervisor`] for an example.
    ///
    /// # Panics
    /// Panics outside a tokio runtime, as `tokio::spawn` does.
    pub fn spawn<A: Actor, F>(&self, start: impl FnMut() -> F + MaybeSend + 'static) -> ActorRef<A>
    where
        F: Future<Output = Result<A, A::Error>> + MaybeSend + 'static,
    {
        self.spawn_with(SpawnOptions::default(), Restart::OnFailure, start)
    }

    /// Like [`spawn`](Self::spawn), with a choice of options and of when to restart.
    ///
    /// See [`Restart`] for an example.
    pub fn spawn_with<A: Actor, F>(
        &self,
        options: SpawnOptions,
        restart: Restart,
        start: impl FnMut() -> F + MaybeSend + 'static,
    ) -> ActorRef<A>
    where
        F: Future<Output = Result<A, A::Error>> + MaybeSend + 'static,
    {
        let mailbox = Mailbox::new(options.mailbox);
        match self.group().add_child(mailbox.clone(), restart) {
            Ok(record) => child::launch(self.group().clone(), mailbox.clone(), record, start),
            Err(reason) => {
                mailbox.close(&reason);
                mailbox.end(&reason);
            }
        }
        ActorRef(mailbox)
    }

    /// Stops the children in the reverse order of spawning, and waits until they have ended. Each child first handles
    /// the messages that it has accepted. Children that still run after `limit` are killed.
    ///
    /// # Cancel safety
    /// Once the future has been polled, the shutdown continues even if the future is dropped.
    pub async fn shutdown(&self, limit: Duration) {
        self.group().close(&StopReason::Stopped);
        self.group().stop_children_in_background(limit);
        self.group().wait_until_empty().await;
    }

    /// Waits until the supervisor was shut down or has given up, and its children have ended.
    pub async fn stopped(&self) -> StopReason {
        self.group().ended().await.unwrap_or(StopReason::Killed)
    }
}

impl fmt::Debug for Supervisor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Supervisor").field(&self.group().policy).finish()
    }
}
