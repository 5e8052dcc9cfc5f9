//! What a running actor can do besides changing its state.

use alloc::boxed::Box;
use core::task::Poll;

use super::children::Children;
use crate::mailbox::{Inbox, Mailbox};
use crate::platform::{Shared, WeakShared};
use crate::{Actor, ActorId, ActorRef, LimitReached, StopReason, Supervision, Supervisor};

/// The handle that an actor's methods receive, with which the actor can stop itself, start timers and children, and
/// watch other actors.
///
/// See [`after`](Self::after), [`supervisor`](Self::supervisor) and [`watch`](Self::watch) for examples.
pub struct Context<A: Actor> {
    pub(crate) inbox: Inbox<A>,
    /// Allocated on first use, because most actors start no jobs and no children.
    pub(super) children: Option<Box<Children>>,
    /// Set by `stop`. The actor loop checks it after each handler.
    pub(super) stopping: bool,
}

impl<A: Actor> Context<A> {
    pub(super) fn new(mailbox: Shared<Mailbox<A>>) -> Self {
        Self { inbox: Inbox::new(mailbox), children: None, stopping: false }
    }

    /// The id of this actor.
    pub fn id(&self) -> ActorId {
        self.inbox.mailbox.id()
    }

    /// Returns a strong reference to this actor. An actor that stores this reference keeps itself alive, so store a
    /// [`WeakRef`](crate::WeakRef) instead.
    pub fn myself(&self) -> ActorRef<A> {
        ActorRef::share(&self.inbox.mailbox)
    }

    /// Stops this actor when the current handler returns. Queued messages stay in the mailbox if the actor is then
    /// restarted, and otherwise become dead letters. To handle them before stopping, call `cx.myself().stop()` instead.
    ///
    /// See [`after`](Self::after) for an example.
    pub fn stop(&mut self) {
        self.stopping = true;
    }

    /// Takes the next queued message without waiting, so that a handler can process several as a batch. Returns `None`
    /// if no message is queued, or if a system signal, such as a kill or an exit notice, comes first. A message that is
    /// taken counts as handled.
    ///
    /// ```
    /// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
    /// # #[derive(Msg)] #[msg(crate = bombay)] enum LogMsg { Line(String) }
    /// # struct Log;
    /// # impl Actor for Log { type Msg = LogMsg; type Error = BoxError;
    /// async fn handle(&mut self, first: LogMsg, cx: &mut Context<Self>) -> Result<(), BoxError> {
    ///     let queued = std::iter::from_fn(|| cx.try_next()).take(99);
    ///     let batch: String = [first].into_iter().chain(queued).map(|LogMsg::Line(line)| line).collect();
    ///     print!("{batch}");
    ///     Ok(())
    /// }
    /// # }
    /// # fn main() -> Result<(), BoxError> {
    /// # Ok(()) }
    /// ```
    pub fn try_next(&mut self) -> Option<A::Msg> {
        match self.inbox.poll_next_if(None, Ok) {
            Poll::Ready(Some((message, ..))) => Some(message),
            _ => None,
        }
    }

    /// Creates a supervisor for this actor's children. When this actor stops or restarts, the children are stopped
    /// before its `on_stop` runs. If the supervisor gives up, this actor fails with [`GaveUp`](crate::GaveUp).
    ///
    /// ```
    /// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
    /// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
    /// # struct Counter(u64);
    /// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
    /// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
    /// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
    /// # #[derive(Msg)] #[msg(crate = bombay)] enum ParentMsg { Ping }
    /// # struct Parent { child: Option<ActorRef<Counter>> }
    /// # impl Actor for Parent { type Msg = ParentMsg; type Error = BoxError;
    /// # async fn handle(&mut self, msg: ParentMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
    /// #     Ok(drop(msg)) }
    /// async fn on_start(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
    ///     let children = cx.supervisor(Supervision::one_for_one());
    ///     self.child = Some(children.spawn(|| async { Ok(Counter(0)) }));
    ///     Ok(())
    /// }
    /// # }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
    /// # bombay::spawn(Parent { child: None }).started().await?;
    /// # Ok(()) }
    /// ```
    pub fn supervisor(&mut self, policy: Supervision) -> Supervisor {
        let owner: WeakShared<Mailbox<A>> = Shared::downgrade(&self.inbox.mailbox);
        let supervisor = Supervisor::owned_by(Some(owner), policy);
        if let Err(limit) = self.children().add_supervisor(&supervisor) {
            supervisor.group().close(&StopReason::failed(limit.clone()));
            self.fail_on_limit(limit);
        }
        supervisor
    }

    /// Watches `other`: [`Actor::on_exit`] is called once when `other` has ended for good, or at once if it already
    /// has. A restart of either actor is not reported. If `other` has 65,536 watchers already, this actor fails.
    ///
    /// ```
    /// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
    /// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
    /// # struct Counter(u64);
    /// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
    /// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
    /// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
    /// # #[derive(Msg)] #[msg(crate = bombay)] enum MonitorMsg { Ping }
    /// # struct Monitor { worker: ActorRef<Counter> }
    /// # impl Actor for Monitor { type Msg = MonitorMsg; type Error = BoxError;
    /// # async fn handle(&mut self, msg: MonitorMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
    /// #     Ok(drop(msg)) }
    /// async fn on_start(&mut self, cx: &mut Context<Self>) -> Result<(), BoxError> {
    ///     cx.watch(&self.worker);
    ///     Ok(())
    /// }
    ///
    /// async fn on_exit(&mut self, exit: &Exit, cx: &mut Context<Self>) -> Result<(), BoxError> {
    ///     assert_eq!(exit.actor, self.worker.id());
    ///     cx.stop();
    ///     Ok(())
    /// }
    /// # }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
    /// # let worker = bombay::spawn(Counter(0));
    /// # let monitor = bombay::spawn(Monitor { worker: worker.clone() });
    /// # worker.stop();
    /// # assert!(!monitor.stopped().await.is_failure());
    /// # Ok(()) }
    /// ```
    pub fn watch<B: Actor>(&mut self, other: &ActorRef<B>) {
        if let Err(limit) = other.0.watched_by(&self.inbox.mailbox, false) {
            self.fail_on_limit(limit);
        }
    }

    /// Links this actor and `other`: they watch each other, and if either ends with a failure, the other fails too. The
    /// [`Fault`](crate::Fault) of such a failure is the [`Exit`](crate::Exit) of the actor that failed first, however
    /// many links lie between them.
    ///
    /// See [`watch`](Self::watch) for an example of the same kind.
    pub fn link<B: Actor>(&mut self, other: &ActorRef<B>) {
        let own = &self.inbox.mailbox;
        if let Err(limit) = other.0.watched_by(own, true).and_then(|()| own.watched_by(&other.0, true)) {
            self.fail_on_limit(limit);
        }
    }

    /// Undoes `watch` or `link`. An [`Exit`](crate::Exit) that is queued already still arrives.
    pub fn unwatch<B: Actor>(&mut self, other: &ActorRef<B>) {
        other.0.unwatched_by(self.id(), false);
        self.inbox.mailbox.unwatched_by(other.id(), true);
    }

    pub(super) fn children(&mut self) -> &mut Children {
        self.children.get_or_insert_with(|| Box::new(Children::new()))
    }

    /// Fails the incarnation with `limit` as its error, once the current handler has returned.
    pub(super) fn fail_on_limit(&self, limit: LimitReached) {
        self.inbox.mailbox.interrupt(&StopReason::failed(limit));
    }
}
