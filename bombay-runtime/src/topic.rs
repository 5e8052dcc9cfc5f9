//! Publish and subscribe. A topic has no queue or task: a publisher sends straight to each mailbox, so its
//! messages keep their order at every subscriber.

use alloc::collections::BTreeMap;
use core::fmt;

use crate::limit::Pruning;
use crate::platform::{Mutex, Shared};
use crate::recipient::Inlet;
use crate::send::SendContext;
use crate::{Actor, ActorId, ActorRef, LimitReached, Tell};

/// A publish-subscribe channel that sends a clone of each message to every subscribed actor. A topic is cheap to clone,
/// and has at most 65,536 subscribers.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { #[msg(from)] Add(u64), Get(Reply<u64>) }
/// # struct Counter(u64);
/// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
/// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
/// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// // `CounterMsg` has the variant `#[msg(from)] Add(u64)`.
/// let (sales, counter) = (Topic::<u64>::new(), bombay::spawn(Counter(0)));
/// sales.subscribe(&counter)?;
///
/// assert_eq!(sales.publish(25).await, 1);
/// assert_eq!(counter.ask(CounterMsg::Get).await?, 25);
/// # Ok(()) }
/// ```
pub struct Topic<M>(Shared<Mutex<Subscribers<M>>>);

struct Subscribers<M> {
    /// Copy-on-write, so that a publisher can go through the subscribers without holding the lock.
    inlets: Shared<BTreeMap<ActorId, Shared<dyn Inlet<M>>>>,
    pruning: Pruning,
}

impl<M> Topic<M> {
    /// Creates a topic without subscribers.
    pub fn new() -> Self {
        Self(Shared::new(Mutex::new(Subscribers { inlets: Shared::default(), pruning: Pruning::default() })))
    }

    /// Subscribes `actor` until it ends or is unsubscribed. Subscribing it again has no effect, and a subscription does
    /// not keep the actor alive.
    ///
    /// `M` is the actor's message enum, or the field of one of its variants, as for [`ActorRef::recipient`].
    pub fn subscribe<A: Actor<Msg: From<M>>>(&self, actor: &ActorRef<A>) -> Result<(), LimitReached>
    where
        M: TryFrom<A::Msg>,
    {
        let Subscribers { inlets, pruning } = &mut *self.0.lock();
        if !inlets.contains_key(&actor.id()) {
            let inlets = Shared::make_mut(inlets);
            pruning.make_room("subscribers of one topic", inlets.len(), || {
                inlets.retain(|_, inlet| !inlet.is_refusing_sends());
                inlets.len()
            })?;
            inlets.insert(actor.id(), actor.0.clone());
        }
        Ok(())
    }

    /// Ends a subscription. A message that is being published may still arrive.
    pub fn unsubscribe(&self, actor: ActorId) {
        let removed = Shared::make_mut(&mut self.0.lock().inlets).remove(&actor);
        drop(removed);
    }
}

impl<M: Clone> Topic<M> {
    /// Sends to each subscriber in turn, waiting for room, and returns how many accepted the message.
    ///
    /// # Cancel safety
    /// The subscribers that were reached keep the message, and the others never get it.
    pub async fn publish(&self, message: M) -> usize {
        let inlets = self.0.lock().inlets.clone();
        let mut accepted = 0;
        for inlet in inlets.values() {
            accepted += usize::from(Tell::new(&**inlet, message.clone()).await.is_ok());
        }
        accepted
    }

    /// Sends to each subscriber whose mailbox has room now, and returns how many accepted the message.
    pub fn try_publish(&self, message: M) -> usize {
        let inlets = self.0.lock().inlets.clone();
        inlets.values().filter(|inlet| inlet.offer(message.clone(), SendContext::default()).is_ok()).count()
    }
}

impl<M> Default for Topic<M> {
    fn default() -> Self {
        Self::new()
    }
}

impl<M> Clone for Topic<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> fmt::Debug for Topic<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topic").finish_non_exhaustive()
    }
}
