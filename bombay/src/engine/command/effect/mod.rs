//! Runs the handlers of side effects, and stores their answers.
//!
//! A handler that has started runs to its end even if its sender stops waiting, so that its answer is not lost.

mod answer;
pub(crate) mod turns;

use std::marker::PhantomData;
use std::pin::pin;

use bombay_runtime::platform::{self, BoxFuture, Shared, catch_panic_async};
use bombay_runtime::{MaybeSend, MaybeSync};
use futures_util::future::select;

use self::turns::Throttles;
use self::turns::{KeyLocks, Throttle};
use super::accumulators::{AccumulatorKeeper, OfEffect};
use super::expires::Expires;
use super::swap::Antecedent;
use crate::bus::answer::{Failure, Outcome, StoredRefusal};
use crate::bus::call::Call;
use crate::bus::call::Envelope;
use crate::bus::call::Origin;
use crate::bus::interceptor::Deliver;
use crate::domain::accumulator::handle::Accumulators;
use crate::domain::codec;
use crate::domain::effect::Performs;
use crate::domain::key::stored_key;
use crate::domain::metadata::ImportKind;
use crate::engine::context::EngineContext;
use crate::engine::journal::idempotency::{Answer, Found, IdempotencyRecord, Unanswered};
use crate::engine::until_stopped;
use crate::{EffectError, Error, Reason, Stored};

/// The route of the command `C` to the effect handler `T`. The handler is kept in `P`, the bus's `CommandBus::Parts`.
pub(crate) struct EffectRoute<P, T, C> {
    context: Shared<EngineContext>,
    parts: Shared<P>,
    target: fn(&P) -> &T,
    locks: Shared<KeyLocks>,
    throttle: Shared<Throttle>,
    accumulators: Shared<AccumulatorKeeper>,
    command: PhantomData<fn(C)>,
}

impl<P, T: Performs<C>, C: 'static> EffectRoute<P, T, C> {
    pub(crate) fn new(
        accumulators: Shared<AccumulatorKeeper>,
        parts: Shared<P>,
        target: fn(&P) -> &T,
        locks: Shared<KeyLocks>,
        throttles: &Throttles,
    ) -> Self {
        let (context, throttle) = (accumulators.context().clone(), throttles.of::<C>(&T::SETTINGS));
        Self { context, parts, target, locks, throttle, accumulators, command: PhantomData }
    }
}

impl<P: MaybeSend + MaybeSync + 'static, T: Performs<C>, C: Stored + MaybeSend> Deliver for EffectRoute<P, T, C> {
    fn deliver<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let (id, command) = (stored_key(call.target_id_bytes())?, codec::decode(call.payload())?);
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
                return answer::store(&self.context, call, stub::<T, C>()?, was).await;
            }
            let permit = until_stopped(&mut stop, self.throttle.admit()).await.ok_or(Error::ShutDown)?;
            let running = self.context.start_effect(call.stream(), T::SETTINGS.time_limit)?;

            // A move waits for the effects that are running, and one that begins after that could not store its answer.
            self.context.check_active(&call.envelope().tenant).await?;
            let (context, parts, target, call) = (self.context.clone(), self.parts.clone(), self.target, call.clone());
            let accumulators = self.accumulators.clone();
            let work = async move {
                let _held = (running, turn, stop);
                let state = answer::begin(&context, &call, was, Throttle::is_limited(&T::SETTINGS)).await?;
                let answer = perform(target(&parts), id, command, &call, &accumulators).await;
                drop(permit);
                answer::store(&context, &call, answer?, state).await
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

/// Runs the handler. It may have had its effect, so every failure is reported as `Unknown`, and never as `NotSent`.
async fn perform<T: Performs<C>, C>(
    target: &T,
    id: T::Id,
    command: C,
    call: &Call,
    keeper: &AccumulatorKeeper,
) -> Result<Answer, Failure> {
    let &Envelope { ref tenant, lineage, after_hlc, incarnation, .. } = call.envelope();
    let key = call.id().for_effect(tenant, call.origin() == Origin::Caller);
    let accumulators = OfEffect { keeper, tenant, following: Some(Antecedent { lineage, after_hlc, incarnation }) };
    let performing = catch_panic_async(async { target.run(id, command, &key, &Accumulators(&accumulators)).await });
    let answer = match platform::timeout(T::SETTINGS.time_limit, performing).await {
        Some(Ok(Ok(value))) => codec::encode_returned(&value).map(Answer::returning),
        Some(Ok(Err(EffectError::Refused(refusal)))) => {
            StoredRefusal::of(&refusal).map(|refusal| Answer::Refused(Reason::Domain(refusal)))
        }
        Some(Ok(Err(EffectError::Failed(cause)))) => Err(Error::of_handler(&*cause)),
        Some(Err(panic)) => Err(Error::Panicked(panic.to_string())),
        None => Err(Error::TimedOut),
    };
    answer.map_err(Failure::Unknown)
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
