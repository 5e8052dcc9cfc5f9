//! The actor loop: one incarnation, from `on_start` to `on_stop`.
//!
//! Plain actors, supervised ones and entities all run here. An incarnation is one run of an actor, between a start and
//! the next stop or restart.
//!
//! Every future that the loop awaits inline adds to the size of each idle actor. So the rare steps are boxed, and
//! `async move` blocks are used in place of `async fn`, which would store each argument twice.

#![allow(clippy::manual_async_fn)]

use alloc::boxed::Box;
use core::convert::Infallible;
use core::pin::pin;
use core::time::Duration;

use super::killable::killable;
use crate::mailbox::{Interruption, Mailbox};
use crate::observe;
use crate::platform::{self, Panic, Shared, catch_panic, catch_panic_async};
use crate::signal::{Envelope, Signal};
use crate::{Actor, BoxError, Context, Exit, MaybeSend, MaybeSync, Msg, StopReason};

/// How long the `on_stop` of a killed actor may take.
const ON_STOP_GRACE: Duration = Duration::from_secs(1);

/// The callbacks for when an incarnation has started, and for whenever it finds its mailbox empty. An entity uses them
/// to report to its registry; other actors pass `()`.
pub(crate) trait LifecycleObserver: MaybeSync {
    fn started(&self) {}
    fn idle(&self) {}
}

impl LifecycleObserver for () {}

/// Runs an actor's incarnations on one mailbox. If the executor drops the task, dropping the runner closes the mailbox,
/// so that no sender or watcher waits for ever.
pub(crate) struct Runner<A: Actor> {
    pub mailbox: Shared<Mailbox<A>>,
    pub cx: Context<A>,
    /// Whether `on_start` has succeeded, so that `on_stop` must run.
    started: bool,
    /// Whether the mailbox has ended, or the entity registry has taken it over, so that `drop` must not close it.
    detached: bool,
}

/// Awaits an actor's start function. An error or a panic in it is a failed start.
pub(crate) async fn build<A: Actor, E: Into<BoxError>>(
    mailbox: &Mailbox<A>,
    start: impl Future<Output = Result<A, E>>,
) -> Result<A, StopReason> {
    flatten(catch_panic_async(killable(mailbox, start)).await)
        .map_err(StopReason::at_start)
        .inspect_err(|reason| observe::ended(mailbox.id(), reason))
}

fn flatten<T>(outcome: Result<Result<T, StopReason>, Panic>) -> Result<T, StopReason> {
    outcome.unwrap_or_else(|panic| Err(StopReason::failed(panic)))
}

impl<A: Actor> Runner<A> {
    pub fn new(mailbox: Shared<Mailbox<A>>) -> Self {
        Self { cx: Context::new(mailbox.clone()), mailbox, started: false, detached: false }
    }

    /// Runs `on_start`, then handles signals until there is a reason to stop. Pass the outcome to `finish_serving`.
    pub fn serve<'a>(
        &'a mut self,
        actor: &'a mut A,
        observer: &'a impl LifecycleObserver,
    ) -> impl Future<Output = Result<Result<(), StopReason>, Panic>> + MaybeSend + 'a {
        catch_panic_async(async move {
            killable(&self.mailbox, Box::pin(actor.on_start(&mut self.cx))).await?;
            self.started = true;
            self.mailbox.mark_started();
            observer.started();
            while !self.cx.stopping {
                match self.cx.inbox.next(|| observer.idle()).await {
                    Ok(()) => {}
                    Err(Interruption::Drained) => break,
                    Err(Interruption::Failure(reason)) => return Err(*reason),
                }
                let Envelope { signal, trace, edge: _edge } = self.cx.inbox.pop();
                match signal {
                    Signal::Message(slot) => {
                        let handler = actor.handle(Msg::unpack(slot), &mut self.cx);
                        killable(&self.mailbox, trace.in_span(self.mailbox.id(), handler)).await?;
                    }
                    Signal::Exit(exit) => Box::pin(self.handle_exit(actor, exit)).await?,
                }
            }
            Ok(())
        })
    }

    async fn handle_exit(&mut self, actor: &mut A, exit: Box<Exit>) -> Result<(), StopReason> {
        killable(&self.mailbox, actor.on_exit(&exit, &mut self.cx)).await?;
        if exit.linked && exit.reason.is_failure() { Err(exit.propagate()) } else { Ok(()) }
    }

    /// Returns every unhandled message to the mailbox, and turns the outcome of `serve` into a stop reason.
    pub fn finish_serving(&mut self, served: Result<Result<(), StopReason>, Panic>) -> StopReason {
        self.cx.inbox.put_back();
        self.cx.stopping = false;
        let reason = flatten(served).err().unwrap_or(StopReason::Stopped);
        let reason = if self.started { reason } else { reason.at_start() };
        observe::ended(self.mailbox.id(), &reason);
        reason
    }

    /// Stops the jobs and the child actors, runs `on_stop` and drops the actor. Returns `reason`, unless that is an
    /// orderly stop and one of these steps fails.
    pub async fn wind_down(&mut self, mut actor: A, mut reason: StopReason) -> StopReason {
        if let Some(mut children) = self.cx.children.take()
            && let Err(killed) = Box::pin(children.stop_all(&self.mailbox)).await
            && !reason.is_failure()
        {
            reason = killed;
        }
        let mut outcome = Ok(());
        if core::mem::take(&mut self.started) {
            let mut hook = pin!(async {
                actor.on_stop(&reason).await;
                Ok::<(), Infallible>(())
            });
            outcome = flatten(catch_panic_async(killable(&self.mailbox, hook.as_mut())).await);
            if let Err(StopReason::Killed) = outcome {
                Box::pin(platform::timeout(ON_STOP_GRACE, catch_panic_async(hook))).await;
            }
        }
        match outcome.and(catch_panic(|| drop(actor)).map_err(StopReason::failed)) {
            Err(failure) if !reason.is_failure() => {
                observe::ended(self.mailbox.id(), &failure);
                failure
            }
            _ => reason,
        }
    }

    /// Tells the watchers that the actor has ended for good. The mailbox must be closed already.
    pub fn end(&mut self, reason: &StopReason) {
        self.detached = true;
        self.mailbox.end(reason);
    }

    /// Keeps `drop` from closing the mailbox, because the next incarnation or the entity registry takes it over.
    pub fn detach(&mut self) {
        self.detached = true;
    }
}

impl<A: Actor> Drop for Runner<A> {
    fn drop(&mut self) {
        if !self.detached {
            self.cx.inbox.put_back();
            self.mailbox.close(&StopReason::Killed);
            self.mailbox.end(&StopReason::Killed);
        }
    }
}
