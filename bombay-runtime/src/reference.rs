//! Strong and weak references. The actor stops when the count of strong ones reaches zero.

use core::fmt;
use core::time::Duration;

use crate::mailbox::{Control, Mailbox};
use crate::platform::{self, MaybeSend, MaybeSync, Shared};
use crate::send::{Door, SendContext};
use crate::{Actor, ActorId, Ask, Msg, Recipient, Reply, SendError, StopReason, Tell};

/// The address of an actor. It is cheap to clone and stays valid across restarts.
///
/// When the last `ActorRef` to an actor is dropped, the actor handles the messages that it has accepted and stops.
///
/// See [`Actor`] for an example.
pub struct ActorRef<A: Actor>(pub(crate) Shared<Mailbox<A>>);

impl<A: Actor> ActorRef<A> {
    pub(crate) fn share(mailbox: &Shared<Mailbox<A>>) -> Self {
        mailbox.retain();
        Self(mailbox.clone())
    }

    /// Sends a message, waiting for room if the mailbox is full.
    ///
    /// ```
    /// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}, std::time::Duration};
    /// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
    /// # struct Counter(u64);
    /// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
    /// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
    /// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
    /// # let counter = bombay::spawn(Counter(0));
    /// counter.tell(CounterMsg::Add(1)).await?;
    /// counter.tell(CounterMsg::Add(2)).timeout(Duration::from_secs(5)).await?;
    /// assert_eq!(counter.ask(CounterMsg::Get).await?, 3);
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// A cancelled send withdraws its message unless it has been accepted. See [`Tell`].
    #[inline]
    pub fn tell(&self, message: A::Msg) -> Tell<&Mailbox<A>> {
        Tell::new(&*self.0, message.pack())
    }

    /// Sends a message if there is room now, and otherwise hands it back.
    ///
    /// See [`SendError`] for an example.
    #[inline]
    pub fn try_tell(&self, message: A::Msg) -> Result<(), SendError<A::Msg>> {
        let slot = message.pack();
        (&*self.0).offer(|| slot, SendContext::default()).map(drop)
    }

    /// Sends the message that `question` builds around a reply port, and waits for the answer.
    ///
    /// ```
    /// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}, std::time::Duration};
    /// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
    /// # struct Counter(u64);
    /// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
    /// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
    /// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
    /// let counter = bombay::spawn(Counter(7));
    /// assert_eq!(counter.ask(CounterMsg::Get).await?, 7);
    ///
    /// // A closure can fill in a variant's other fields.
    /// let asking = counter.ask(|reply| CounterMsg::Get(reply));
    /// assert_eq!(asking.timeout(Duration::from_secs(5)).await?, 7);
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// A message that was accepted is still handled, and its answer is discarded. See [`Ask`].
    #[inline]
    pub fn ask<T, M: Into<A::Msg>>(&self, question: impl FnOnce(Reply<T>) -> M) -> Ask<&Mailbox<A>, T> {
        Ask::new(|reply| self.tell(question(reply).into()))
    }

    /// Stops the actor once it has handled the messages that it has accepted. New messages are refused, and a
    /// supervisor does not restart the actor.
    ///
    /// See [`SendError`] for an example.
    pub fn stop(&self) {
        self.0.stop_here();
    }

    /// Stops the actor now. A running handler is cancelled at its next await, queued messages become dead letters, and
    /// `on_stop` may run for at most one second. A supervisor does not restart the actor.
    ///
    /// See [`on_dead_letter`](Self::on_dead_letter) for an example.
    pub fn kill(&self) {
        self.0.kill();
    }

    /// Stops the actor and everything that it supervises, children first, and waits until they have ended.
    /// Whatever still runs after `limit` is killed.
    ///
    /// ```
    /// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}, std::time::Duration};
    /// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
    /// # struct Counter(u64);
    /// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
    /// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
    /// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
    /// let counter = bombay::spawn(Counter(0));
    /// let reason = counter.shutdown(Duration::from_secs(5)).await;
    /// assert!(matches!(reason, StopReason::Stopped));
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    /// If the future is dropped after it has been polled, the actor goes on stopping, but is not killed after `limit`.
    pub async fn shutdown(&self, limit: Duration) -> StopReason {
        self.stop();
        if platform::timeout(limit, self.stopped()).await.is_none() {
            self.kill();
        }
        self.stopped().await
    }

    /// Waits until the actor has started for the first time, or has ended without doing so.
    ///
    /// See [`spawn_with`](crate::spawn_with) for an example.
    pub async fn started(&self) -> Result<(), StopReason> {
        self.0.started().await.unwrap_or(Err(StopReason::Killed))
    }

    /// Waits until the actor has ended for good. The future does not keep it alive.
    ///
    /// See [`StopReason`] for an example.
    pub fn stopped(&self) -> impl Future<Output = StopReason> + use<A> {
        // An inline actor has mostly ended by the time `stop` returns, and then this needs no reply port.
        let ended = self.0.end_reason().ok_or_else(|| self.0.ended());
        async {
            match ended {
                Ok(reason) => reason,
                Err(answer) => answer.await.unwrap_or(StopReason::Killed),
            }
        }
    }

    /// Returns a [`Recipient`]: a reference that hides the actor's type and takes only messages of type `M`.
    ///
    /// `M` is the message enum itself, or the field of a variant marked `#[msg(from)]`. If you write the `From` and
    /// `TryFrom` conversions by hand, each must undo the other. Otherwise a failed send panics when it converts the
    /// message back to an `M` for the error.
    ///
    /// See [`Recipient`] for an example.
    pub fn recipient<M: TryFrom<A::Msg>>(&self) -> Recipient<M>
    where
        A::Msg: From<M>,
    {
        Recipient::share(self.0.clone())
    }

    /// Sets the dead-letter hook, replacing any earlier one. `hook` is called, in order, with each message that the
    /// actor accepted and will never handle. Without a hook such messages are dropped.
    ///
    /// ```
    /// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
    /// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
    /// # struct Counter(u64);
    /// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
    /// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
    /// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
    /// let counter = bombay::spawn(Counter(0));
    /// let (dead_letters, received) = std::sync::mpsc::channel();
    /// counter.on_dead_letter(move |message, _reason| _ = dead_letters.send(message));
    ///
    /// counter.try_tell(CounterMsg::Add(2))?;
    /// counter.kill();
    /// counter.stopped().await;
    /// assert!(matches!(received.try_recv(), Ok(CounterMsg::Add(2))));
    /// # Ok(()) }
    /// ```
    pub fn on_dead_letter(&self, hook: impl Fn(A::Msg, &StopReason) + MaybeSend + MaybeSync + 'static) {
        self.0.set_dead_letters(Shared::new(hook));
    }

    /// The id of the actor.
    pub fn id(&self) -> ActorId {
        self.0.id()
    }

    /// A reference that does not keep the actor alive.
    ///
    /// See [`WeakRef`] for an example.
    pub fn downgrade(&self) -> WeakRef<A> {
        WeakRef(self.0.clone())
    }
}

impl<A: Actor> Clone for ActorRef<A> {
    fn clone(&self) -> Self {
        Self::share(&self.0)
    }
}

impl<A: Actor> Drop for ActorRef<A> {
    fn drop(&mut self) {
        self.0.release();
    }
}

impl<A: Actor> fmt::Debug for ActorRef<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ActorRef").field(&self.id()).finish()
    }
}

/// The address of an actor, which does not keep the actor alive.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
/// # struct Counter(u64);
/// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
/// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
/// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let counter = bombay::spawn(Counter(0));
/// let weak = counter.downgrade();
/// assert!(weak.upgrade().is_some());
///
/// counter.stop();
/// assert!(weak.upgrade().is_none());
/// # Ok(()) }
/// ```
pub struct WeakRef<A: Actor>(Shared<Mailbox<A>>);

impl<A: Actor> WeakRef<A> {
    /// Returns a strong reference, or `None` if the actor has stopped accepting messages.
    pub fn upgrade(&self) -> Option<ActorRef<A>> {
        (!self.0.is_refusing_sends()).then(|| ActorRef::share(&self.0))
    }

    /// The id of the actor.
    pub fn id(&self) -> ActorId {
        self.0.id()
    }
}

impl<A: Actor> Clone for WeakRef<A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<A: Actor> fmt::Debug for WeakRef<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WeakRef").field(&self.id()).finish()
    }
}
