//! Stores that a side effect begins, and how it has ended.

use std::time::Duration;

use bombay_runtime::platform::Stopwatch;

use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::engine::context::EngineContext;
use crate::engine::journal::idempotency::{Answer, Found, IdempotencyRecord, Retention, Unanswered};
use crate::engine::time::backoff::Backoff;
use crate::store::port::{Commit, CommitError};
use crate::{Error, Position};

/// For how long the answer to a call is kept in memory while the store does not take it.
const PATIENCE: Duration = Duration::from_secs(60);

/// Records that an attempt at a saga's or workflow's call begins, and returns the call's state. It conflicts if the call
/// has just been given up.
///
/// That takes a commit, so it is left out for a call with no time limit, which counts as begun from the start. The look-up
/// that found it in the state `was` then stands for the check, unless the call `has_waited` for its turn since.
pub(super) async fn begin(
    context: &EngineContext,
    call: &Call,
    was: Unanswered,
    has_waited: bool,
) -> Result<Unanswered, Error> {
    if !call.envelope().reply_to.as_ref().is_some_and(|reply_to| has_waited || reply_to.give_up_at.is_some()) {
        return Ok(was);
    }
    let mut commit = Commit { incarnation: call.envelope().incarnation, ..Commit::default() };
    IdempotencyRecord::of(call).advance(was, Unanswered::Begun, &mut commit);
    context.commit(commit).await?;
    Ok(Unanswered::Begun)
}

/// Stores the handler's answer. The effect has happened, so a failure is reported as `Unknown`, never as `NotSent`.
pub(super) async fn store(context: &EngineContext, call: &Call, answer: Answer, was: Unanswered) -> Outcome {
    if call.envelope().reply_to.is_some() {
        return store_for_sender(context, call, answer, was).await;
    }
    let mut commit = Commit::default();
    let record = IdempotencyRecord::of(call);
    record.store(context, call, answer.clone(), Retention::Limited, &mut commit).map_err(Failure::Unknown)?;
    context.commit(commit).await.map_err(|error| Failure::Unknown(error.into()))?;
    answer.into_outcome(call.stream(), Position::ZERO, false)
}

/// Stores the answer to a call, also if that has been given up meanwhile. It then has no further attempt that could
/// bring the answer again, so a failure of the store is waited out.
async fn store_for_sender(context: &EngineContext, call: &Call, answer: Answer, mut was: Unanswered) -> Outcome {
    let (mut incarnation, waited, mut backoff) = (call.envelope().incarnation, Stopwatch::start(), Backoff::default());
    loop {
        let mut commit = Commit { incarnation, ..Commit::default() };
        let record = IdempotencyRecord::of(call);
        record.answer_call(context, call, answer.clone(), was, &mut commit).map_err(Failure::Unknown)?;
        let Err(error) = context.commit(commit).await else {
            return answer.into_outcome(call.stream(), Position::ZERO, false);
        };
        let is_paused = matches!(error, CommitError::Refused(Error::Paused(_)));
        if is_paused || waited.elapsed() > PATIENCE || context.fatal.borrow().is_some() {
            return Err(Failure::Unknown(error.into()));
        }
        if error != CommitError::Conflict {
            backoff.record("the answer of an effect", error.into());
            backoff.pause().await;
        }
        let now = context.incarnation();
        match IdempotencyRecord::of(call).look_up(context, call).await {
            Ok(Found::Answered(outcome)) => return outcome,
            // The store may have gone back to before the call was made.
            Ok(Found::Unanswered(Unanswered::New)) if incarnation != Some(now) => {
                return Err(Failure::Unknown(Error::Store("it has been restored".into())));
            }
            Ok(Found::Unanswered(state)) => (was, incarnation) = (state, Some(now)),
            Err(_) => backoff.pause().await,
        }
    }
}
