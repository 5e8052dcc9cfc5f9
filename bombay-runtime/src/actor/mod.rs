//! Actors: the trait that a user writes, and the one loop that runs it.

mod children;
mod context;
mod job;
mod killable;
mod query;
mod run;
mod spawn;

use core::future::ready;

pub use context::Context;
pub use job::Job;
pub(crate) use run::{LifecycleObserver, Runner, build};
pub(crate) use spawn::launch;
pub use spawn::{SpawnOptions, spawn, spawn_with};

use crate::platform::FitsTier;
use crate::{BoxError, Exit, MaybeSend, Msg, StopReason};

/// An actor: a value that owns its state and is reached only through messages. Implement each method as an `async fn`.
///
/// An error or a panic in any method ends the actor's current run, called an incarnation, and nothing else in the
/// program. A supervised actor then starts afresh, with the same references and the messages that were still queued.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// # use std::convert::Infallible;
/// struct Counter(u64);
///
/// #[derive(Msg)]
/// # #[msg(crate = bombay)]
/// enum CounterMsg {
///     Add(u64),
///     Get(Reply<u64>),
/// }
///
/// impl Actor for Counter {
///     type Msg = CounterMsg;
///     type Error = Infallible;
///
///     async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), Infallible> {
///         match msg {
///             CounterMsg::Add(amount) => self.0 += amount,
///             CounterMsg::Get(reply) => reply.send(self.0),
///         }
///         Ok(())
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let counter = bombay::spawn(Counter(0));
/// counter.tell(CounterMsg::Add(2)).await?;
/// assert_eq!(counter.ask(CounterMsg::Get).await?, 2);
/// # Ok(()) }
/// ```
pub trait Actor: Sized + MaybeSend + 'static {
    /// The enum of all the actor's messages.
    type Msg: Msg<Slot: MaybeSend> + FitsTier<Self> + MaybeSend + 'static; // `Send` unless `single-thread`

    /// The error that the actor fails with: any error type, or `Infallible`.
    type Error: Into<BoxError> + MaybeSend + 'static;

    /// Whether a caller that finds this actor idle runs it, instead of waking its task and waiting. That makes `ask`,
    /// `spawn` and `stop` about twice as fast. A `tell` never runs the actor.
    ///
    /// The caller runs one message, up to the first `await` that has to wait. The actor goes on in a task of its own.
    /// Order, bounds, supervision and the catching of panics are the same as for any actor.
    ///
    /// Leave this off if the actor computes for long or blocks, since its caller would too, and no timeout could end
    /// that. A caller must also not hold a lock that the actor takes. Under `single-thread`, this has no effect.
    ///
    /// ```
    /// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
    /// # #[derive(Msg)] #[msg(crate = bombay)]
    /// # enum TicketMsg { Next(Reply<u64>) }
    /// struct Tickets(u64);
    ///
    /// impl Actor for Tickets {
    ///     type Msg = TicketMsg;
    ///     type Error = std::convert::Infallible;
    ///     const INLINE: bool = true;
    ///
    ///     async fn handle(&mut self, msg: TicketMsg, _: &mut Context<Self>) -> Result<(), Self::Error> {
    ///         let TicketMsg::Next(reply) = msg;
    ///         self.0 += 1;
    ///         reply.send(self.0);
    ///         Ok(())
    ///     }
    /// }
    /// # fn main() {}
    /// ```
    const INLINE: bool = false;

    /// Handles one message. Messages come one at a time, in each sender's order.
    fn handle(
        &mut self,
        msg: Self::Msg,
        cx: &mut Context<Self>,
    ) -> impl Future<Output = Result<(), Self::Error>> + MaybeSend; // `Send` unless `single-thread`

    /// Runs each time the actor starts or restarts, before it handles any message.
    ///
    /// See [`Context::supervisor`] for an example.
    fn on_start(&mut self, cx: &mut Context<Self>) -> impl Future<Output = Result<(), Self::Error>> + MaybeSend {
        let _ = cx;
        ready(Ok(()))
    }

    /// Runs when a watched or linked actor has ended. If a linked actor has failed, this actor fails too once the
    /// method returns.
    ///
    /// See [`Context::watch`] for an example.
    fn on_exit(
        &mut self,
        exit: &Exit,
        cx: &mut Context<Self>,
    ) -> impl Future<Output = Result<(), Self::Error>> + MaybeSend {
        let _ = (exit, cx);
        ready(Ok(()))
    }

    /// Runs each time the actor stops or is about to restart, after its children have stopped. It does not run if
    /// `on_start` failed.
    ///
    /// After a panic or a kill, the state is as the interrupted handler left it.
    fn on_stop(&mut self, reason: &StopReason) -> impl Future<Output = ()> + MaybeSend {
        let _ = reason;
        ready(())
    }

    /// The actor's name in logs and metrics. The actor that hosts an aggregate overrides this with the name of the
    /// user's type.
    #[doc(hidden)]
    fn __type_name() -> &'static str {
        core::any::type_name::<Self>()
    }
}
