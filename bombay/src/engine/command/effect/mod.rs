//! Runs the handlers of side effects, and stores their answers.
//!
//! A handler that has started runs to its end even if its sender stops waiting, so that its answer is not lost.

mod answer;
pub(crate) mod local;
pub(crate) mod turns;

use std::marker::PhantomData;
use std::pin::pin;

use bombay_runtime::platform::{self, BoxFuture, Shared};
use bombay_runtime::{MaybeSend, MaybeSync};
use futures_util::future::select;

use self::turns::{KeyLocks, Throttle, Throttles};
use crate::Error;
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::bus::interceptor::Deliver;
use crate::domain::codec;
use crate::domain::effect::Performs;
use crate::domain::metadata::ImportKind;
use crate::engine::context::EngineContext;
use crate::engine::journal::idempotency::{Answer, Found, IdempotencyRecord, Unanswered};
use crate::engine::until_stopped;

/// What carries out the commands of one route: the application's handler, or another service.
pub(crate) trait Performer: MaybeSend + MaybeSync + 'static {
    type Input: MaybeSend;

    /// Makes ready for `call`. If this fails, the command counts as not sent.
    fn prepare(&self, call: &Call) -> Result<Self::Input, Error>;

    /// Fails if an attempt cannot even begin now.
    fn check(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Makes one attempt. After an error the command may have had its effect.
    fn perform(&self, input: Self::Input, call: &Call) -> impl Future<Output = Result<Answer, Error>> + MaybeSend;
}

/// The route of the command `C` to the effect `T`, whose commands `H` carries out.
pub(crate) struct EffectRoute<H, T, C> {
    context: Shared<EngineContext>,
    performer: Shared<H>,
    locks: Shared<KeyLocks>,
    throttle: Shared<Throttle>,
    command: PhantomData<fn(T, C)>,
}

impl<H, T: Performs<C>, C: 'static> EffectRoute<H, T, C> {
    pub(crate) fn new(
        context: Shared<EngineContext>,
        performer: H,
        locks: Shared<KeyLocks>,
        throttles: &Throttles,
    ) -> Self {
        let (performer, throttle) = (Shared::new(performer), throttles.of::<C>(&T::SETTINGS));
        Self { context, performer, locks, throttle, command: PhantomData }
    }
}

impl<H: Performer, T: Performs<C>, C: 'static> Deliver for EffectRoute<H, T, C> {
    fn deliver<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let input = self.performer.prepare(call)?;
            let turn = self.locks.lock(call.stream()).await?;
            // Shutting down waits for this receiver, so an effect that has begun can store its answer.
            let mut stop = self.context.stop.subscribe();
            if *stop.borrow() {
                return Err(Error::ShutDown.into());
            }
            call.check_incarnation(self.context.incarnation())?;
            let is_stubbed = is_stubbed(&self.context, call)?;
            call.admit();
            let was = match look_up(&self.context, call).await? {
                Found::Answered(outcome) => return outcome,
                Found::Unanswered(Unanswered::GivenUp) => return Err(Error::GivenUp.into()),
                Found::Unanswered(was) => was,
            };
            if is_stubbed {
                let mut stub = stub::<T, C>()?;
                self.context.keyring.seal_for(call, stub.content()).await?;
                return answer::store(&self.context, call, stub, was).await;
            }
            self.performer.check()?;
            let permit = until_stopped(&mut stop, self.throttle.admit()).await.ok_or(Error::ShutDown)?;
            let running = self.context.start_effect(call.stream(), T::SETTINGS.time_limit)?;

            // A move waits for the effects that are running, and one that begins after that could not store its answer.
            self.context.check_active(&call.envelope().tenant).await?;
            let (context, performer, call) = (self.context.clone(), self.performer.clone(), call.clone());
            let work = async move {
                let _held = (running, turn, stop);
                let state = answer::begin(&context, &call, was, Throttle::is_limited(&T::SETTINGS)).await?;
                let answer = platform::timeout(T::SETTINGS.time_limit, performer.perform(input, &call)).await;
                drop(permit);
                let mut answer = answer.unwrap_or(Err(Error::TimedOut)).map_err(Failure::Unknown)?;
                context.keyring.seal_for(&call, answer.content()).await.map_err(Failure::Unknown)?;
                answer::store(&context, &call, answer, state).await
            };
            RunToEnd { context: &self.context, work: Some(Box::pin(work)) }.finish().await
        })
    }
}

/// Whether the command follows from replayed history, so that it must not reach the outside.
fn is_stubbed(context: &EngineContext, call: &Call) -> Result<bool, Error> {
    let is_replayed = call.envelope().lineage.import == Some(ImportKind::Replay);
    if context.is_replay && !is_replayed {
        let cure = "a replay runs no effect, so open the store without `Options::replay` until it is done";
        return Err(Error::Unavailable(format!("`{}` is left from before the replay; {cure}", call.name())));
    }
    Ok(is_replayed)
}

/// The answer that stands for the handler's in a replay.
pub(crate) fn stub<T: Performs<C>, C>() -> Result<Answer, Error> {
    match T::STUB {
        Some(stub) => Ok(Answer::returning(codec::encode_returned(&stub())?)),
        None if codec::is_unit::<T::Output>() => Ok(Answer::returning(Vec::new())),
        None => Err(Error::Wiring(format!(
            "a replay needs a value for `{}` to `{}`; add `replay = ..` to its `#[effect]`",
            T::SETTINGS.command,
            T::NAME
        ))),
    }
}

/// Looks up the command's id, once no effect for its target runs on another node.
async fn look_up(context: &EngineContext, call: &Call) -> Result<Found, Error> {
    context.await_earlier_holder(call.stream()).await?;
    IdempotencyRecord::of(call).look_up(context, call).await
}

/// When dropped, moves an unfinished effect to a task of its own. That task is cut off only by the drain of a shutdown.
struct RunToEnd<'a> {
    context: &'a EngineContext,
    work: Option<BoxFuture<'static, Outcome>>,
}

impl RunToEnd<'_> {
    async fn finish(mut self) -> Outcome {
        let outcome = self.work.as_mut().ok_or(Error::ShutDown)?.await;
        self.work = None;
        outcome
    }
}

impl Drop for RunToEnd<'_> {
    fn drop(&mut self) {
        let Some(work) = self.work.take() else { return };
        let (mut stop, drain) = (self.context.stop.subscribe(), self.context.effects.drain);
        platform::spawn(async move {
            let drained = async {
                until_stopped(&mut stop, std::future::pending::<()>()).await;
                platform::sleep(drain).await;
            };
            select(work, pin!(drained)).await;
        });
    }
}
