//! Spawns an actor without a supervisor, so that it is never restarted.

use alloc::boxed::Box;

use super::{Runner, build};
use crate::mailbox::{DEFAULT_CAPACITY, Mailbox};
use crate::{Actor, ActorRef, MaybeSend, StopReason, platform};

/// The options for spawning an actor, such as the capacity of its mailbox.
///
/// See [`spawn_with`] for an example.
#[derive(Debug, Clone)]
#[must_use]
pub struct SpawnOptions {
    pub(crate) mailbox: usize,
}

impl Default for SpawnOptions {
    fn default() -> Self {
        Self { mailbox: DEFAULT_CAPACITY }
    }
}

impl SpawnOptions {
    /// Sets how many messages may be queued: 64 by default, and at least 1. Unused capacity takes no memory.
    pub fn mailbox(mut self, capacity: usize) -> Self {
        self.mailbox = capacity;
        self
    }
}

/// Starts `actor` with a mailbox of 64 messages. It gets a task of its own, unless it is [inline](Actor::INLINE).
///
/// See [`Actor`] for an example.
///
/// # Panics
/// Panics outside a tokio runtime, as `tokio::spawn` does. Under `single-thread`, panics outside [`run`](crate::run).
pub fn spawn<A: Actor>(mut actor: A) -> ActorRef<A> {
    let mailbox = Mailbox::new(DEFAULT_CAPACITY);
    let mut runner = Runner::new(mailbox.clone());
    launch::<A>(async move {
        let served = runner.serve(&mut actor, &()).await;
        let reason = runner.finish_serving(served);
        Box::pin(finish(&mut runner, Some(actor), reason)).await;
    });
    ActorRef(mailbox)
}

/// Starts the actor that `start` builds. Messages are queued while `start` runs, and become dead letters if `start`
/// fails.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// # #[derive(Msg)] #[msg(crate = bombay)] enum CounterMsg { Add(u64), Get(Reply<u64>) }
/// # struct Counter(u64);
/// # impl Actor for Counter { type Msg = CounterMsg; type Error = BoxError;
/// #     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), BoxError> {
/// #         Ok(match msg { CounterMsg::Add(n) => self.0 += n, CounterMsg::Get(to) => to.send(self.0) }) } }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let options = SpawnOptions::default().mailbox(1024);
/// let counter = bombay::spawn_with(options, async { Ok(Counter("42".parse()?)) });
/// counter.started().await?;
/// assert_eq!(counter.ask(CounterMsg::Get).await?, 42);
/// # Ok(()) }
/// ```
///
/// # Panics
/// Panics outside a tokio runtime, as `tokio::spawn` does. Under `single-thread`, panics outside [`run`](crate::run).
pub fn spawn_with<A: Actor>(
    options: SpawnOptions,
    start: impl Future<Output = Result<A, A::Error>> + MaybeSend + 'static,
) -> ActorRef<A> {
    let mailbox = Mailbox::new(options.mailbox);
    let mut runner = Runner::new(mailbox.clone());
    let start = Box::pin(start);
    launch::<A>(async move {
        let mut actor = match build(&runner.mailbox, start).await {
            Ok(actor) => actor,
            Err(reason) => return Box::pin(finish(&mut runner, None, reason)).await,
        };
        let served = runner.serve(&mut actor, &()).await;
        let reason = runner.finish_serving(served);
        Box::pin(finish(&mut runner, Some(actor), reason)).await;
    });
    ActorRef(mailbox)
}

/// Starts the future that runs an actor of type `A`. The caller must hold no lock, since an inline actor starts at once.
pub(crate) fn launch<A: Actor>(run: impl Future<Output = ()> + MaybeSend + 'static) {
    if A::INLINE { platform::inline::start_here(run) } else { platform::spawn(run) }
}

async fn finish<A: Actor>(runner: &mut Runner<A>, actor: Option<A>, mut reason: StopReason) {
    runner.mailbox.close(&reason);
    if let Some(actor) = actor {
        reason = runner.wind_down(actor, reason).await;
    }
    runner.end(&reason);
}
