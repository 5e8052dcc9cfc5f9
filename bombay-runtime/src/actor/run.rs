//! The actor loop: one incarnation, from `on_start` to `on_stop`.
//!
//! Plain actors, supervised ones and entities all run here. Whatever is awaited inline is part of every
//! idle actor's size, so the rare steps are boxed, and `async move` blocks stand in for `async fn`, which
//! would store each argument twice.

#![allow(clippy::manual_async_fn)]

use alloc::boxed::Box;
use core::convert::Infallible;
use core::pin::pin;
use core::time::Duration;

use super::killable::killable;
use crate::mailbox::Mailbox;
use crate::observe;
use crate::platform::{self, Panic, Shared, catch_panic, catch_panic_async};
use crate::signal::{Envelope, Signal};
use crate::{Actor, BoxError, Context, Exit, MaybeSend, MaybeSync, Msg, StopReason};

/// How long the `on_stop` of a killed actor may take.
const ON_STOP_GRACE: Duration = Duration::from_secs(1);

/// Whoever wants to know how an incarnation is doing.
pub(crate) trait LifecycleObserver: MaybeSync {
    fn started(&self) {}
    fn idle(&self) {}
}

impl LifecycleObserver for () {}

/// A task's hold on a mailbox. If the executor drops the task, the mailbox still ends in order.
pub(crate) struct Runner<A: Actor> {
    pub mailbox: Shared<Mailbox<A>>,
    pub cx: Context<A>,
    started: bool,
    detached: bool,
}

/// Awaits an actor's start function.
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

    /// Starts the actor and feeds it until there is a reason to stop. Pass the outcome to `finish_serving`.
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
                let Envelope { signal, trace, edge: _edge } = self.cx.inbox.next(|| observer.idle()).await;
                match signal {
                    Signal::Message(slot) => {
                        let handler = actor.handle(Msg::unpack(slot), &mut self.cx);
                        killable(&self.mailbox, trace.in_span(self.mailbox.id(), handler)).await?;
                    }
                    Signal::Exit(exit) => Box::pin(self.handle_exit(actor, exit)).await?,
                    Signal::Stop => break,
                    Signal::Interrupt(reason) => return Err(*reason),
                }
            }
            Ok(())
        })
    }

    async fn handle_exit(&mut self, actor: &mut A, exit: Box<Exit>) -> Result<(), StopReason> {
        killable(&self.mailbox, actor.on_exit(&exit, &mut self.cx)).await?;
        if exit.linked && exit.reason.is_failure() { Err(exit.propagate()) } else { Ok(()) }
    }

    /// Leaves every unhandled message in the mailbox, and says why the incarnation is ending.
    pub fn finish_serving(&mut self, served: Result<Result<(), StopReason>, Panic>) -> StopReason {
        self.cx.inbox.put_back();
        self.cx.stopping = false;
        let reason = flatten(served).err().unwrap_or(StopReason::Stopped);
        let reason = if self.started { reason } else { reason.at_start() };
        observe::ended(self.mailbox.id(), &reason);
        reason
    }

    /// Ends the jobs and the children, runs `on_stop` and drops the actor. A failure in any of these
    /// replaces an orderly reason.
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

    /// Announces the end of an actor whose mailbox is closed.
    pub fn end(&mut self, reason: &StopReason) {
        self.detached = true;
        self.mailbox.end(reason);
    }

    /// Leaves the mailbox to another task.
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
