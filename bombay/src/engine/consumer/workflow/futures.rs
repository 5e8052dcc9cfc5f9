//! The futures of a workflow's steps.
//!
//! A step gets its number when it is made, and opens when it is first polled. Dropping an open step cancels it.

use std::marker::PhantomData;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bombay_runtime::platform::Shared;

use super::steps::{Command, CommandTypes, Opened, Place, Resolution, SharedSteps, Steps};
use crate::domain::codec;
use crate::domain::digest::{Digest, Lists};
use crate::domain::failed::{CallError, Failed};
use crate::engine::journal::call::CallOutcome;
use crate::engine::journal::workflow::{Arrival, Awaited, Step};
use crate::{CallOptions, Error, GiveUpCause, Refusal, Retry, Stored, Timestamp};

/// What all kinds of step have in common.
pub(super) struct StepHandle {
    steps: SharedSteps,
    number: u64,
    place: Place,
    is_shielded: bool,
    has_begun: bool,
}

impl StepHandle {
    #[track_caller]
    pub(super) fn new(steps: &SharedSteps) -> Self {
        let next_step = &mut steps.lock().next_step;
        let number = std::mem::replace(next_step, *next_step + 1);
        Self { steps: steps.clone(), number, place: Location::caller(), is_shielded: false, has_begun: false }
    }

    /// The value of `result`. An error stops the instance, so the step then never returns.
    pub(super) fn or_stop<T>(&self, result: Result<T, Error>) -> Poll<T> {
        result.map_or_else(
            |error| {
                self.steps.lock().turn.error.get_or_insert((self.place, error));
                Poll::Pending
            },
            Poll::Ready,
        )
    }

    /// At the first poll, opens the step that `describe` gives. Returns false if the instance is cancelled.
    fn begin(&mut self, describe: impl FnOnce(&Steps, Place) -> Result<Opened, Error>) -> Poll<bool> {
        if std::mem::replace(&mut self.has_begun, true) {
            return Poll::Ready(true);
        }
        let mut steps = self.steps.lock();
        let is_open = describe(&steps, self.place).and_then(|opened| steps.open(self.number, opened, self.is_shielded));
        drop(steps);
        self.or_stop(is_open)
    }

    /// Closes the step once an input has resolved it.
    fn resolution(&self, task: &Context<'_>) -> Poll<Resolution> {
        let (mut waker, mut steps) = (Some(task.waker().clone()), self.steps.lock());
        let Some(open) = steps.open.get_mut(&self.number) else { return Poll::Pending };
        if open.resolution.is_none() {
            std::mem::swap(&mut open.waker, &mut waker);
            drop(steps);
            return Poll::Pending;
        }
        steps.close(self.number).and_then(|open| open.resolution).map_or(Poll::Pending, Poll::Ready)
    }

    fn close(&self) {
        let closed = self.steps.lock().close(self.number);
        drop(closed);
    }
}

impl Drop for StepHandle {
    fn drop(&mut self) {
        self.close();
    }
}

/// A workflow's command to an aggregate or effect, from [`Flow::ask`](super::flow::Flow::ask). `T` is what an effect
/// returns, and `R` the type of the target's refusals.
///
/// See [`Flow::ask`](crate::workflow::Flow::ask) for an example.
#[must_use = "a command is sent only when it is awaited"]
pub struct Call<T, R> {
    step: StepHandle,
    pub(super) request: Result<CallRequest, Error>,
    options: CallOptions,
    answer: PhantomData<fn() -> (T, R)>,
}

/// The target's stream, the encoded command and its type.
pub(super) type CallRequest = (Vec<u8>, Vec<u8>, CommandTypes);

impl<T, R> Call<T, R> {
    pub(super) fn new(step: StepHandle, request: Result<CallRequest, Error>) -> Self {
        Self { step, request, options: CallOptions::default(), answer: PhantomData }
    }

    /// Gives the call up if it has no answer after `limit`, all its attempts together. By default there is no limit.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { options: self.options.timeout(limit), ..self }
    }

    /// Sets the retry policy, in place of the effect's own or [`Retry::FOREVER`].
    pub fn retry(self, retry: Retry) -> Self {
        Self { options: self.options.retry(retry), ..self }
    }

    /// Lets the call go on even if the workflow is cancelled. A call that compensates needs this.
    pub fn shielded(mut self) -> Self {
        self.step.is_shielded = true;
        self
    }
}

impl<T: Stored, R: Refusal> Future for Call<T, R> {
    type Output = Result<T, CallError<R>>;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { step, request, options, .. } = self.get_mut();
        let is_open = step.begin(|steps, place| {
            let (target, payload, types) = std::mem::replace(request, Err(Error::NotFound))?;
            let shape = types.shape(&steps.definition);
            let (digest, give_up_at) =
                (Digest::of(&payload, Lists::Ordered)?, options.timeout.map(|limit| steps.clock + limit));
            let step = Step::Call { target: target.into(), command: types.name(), shape, digest, give_up_at };
            let command = Command { types, retry: options.retry };
            Ok(Opened { step, place, payload, command: Some(command) })
        });
        let resolution = if ready!(is_open) { ready!(step.resolution(task)) } else { Resolution::Cancelled };
        step.or_stop(match resolution {
            Resolution::Answered(CallOutcome::Returned(value)) => codec::decode_returned(&value).map(Ok),
            Resolution::Answered(CallOutcome::Refused(reason)) => {
                reason.try_map(|refusal| refusal.read()).map(|reason| Err(CallError::Refused(reason)))
            }
            Resolution::Answered(CallOutcome::GivenUp { cause, may_have_happened }) => {
                Ok(Err(CallError::GivenUp { cause, may_have_happened }))
            }
            _ => Ok(Err(CallError::GivenUp { cause: GiveUpCause::Cancelled, may_have_happened: false })),
        })
    }
}

/// Reads an arrival, if it is the one that a step waits for.
type Take<T> = Box<dyn Fn(&Arrival) -> Result<Option<T>, Error> + Send + Sync>;

/// A workflow's wait for an [event](super::flow::Flow::event) or a [signal](super::flow::Flow::signal).
///
/// See [`Flow::event`](crate::workflow::Flow::event) for an example.
#[must_use = "nothing is waited for until this is awaited"]
pub struct Wait<T> {
    step: StepHandle,
    what: Awaited,
    take: Take<T>,
    until: Timestamp,
    /// The number of the first arrival that the step has not looked at.
    unseen: u64,
}

impl<T> Wait<T> {
    pub(super) fn new(step: StepHandle, what: Awaited, take: Take<T>) -> Self {
        Self { step, what, take, until: Timestamp::MAX, unseen: 0 }
    }

    /// Fails with [`Failed::TimedOut`] if nothing has come within `limit` from [now](super::flow::Flow::now).
    pub fn timeout(self, limit: Duration) -> Self {
        let now = self.step.steps.lock().now;
        self.until(now + limit)
    }

    /// Fails with [`Failed::TimedOut`] if nothing has come by `time`.
    pub fn until(self, time: Timestamp) -> Self {
        Self { until: time, ..self }
    }

    /// Lets the wait go on even if the workflow is cancelled.
    pub fn shielded(mut self) -> Self {
        self.step.is_shielded = true;
        self
    }

    /// The next arrival to look at, unless the step was over before it came.
    fn next_arrival(&mut self) -> Option<(u64, Shared<Arrival>)> {
        let steps = self.step.steps.lock();
        let before = match steps.open.get(&self.step.number)?.resolution {
            None => u64::MAX,
            Some(Resolution::Fired(before)) => before,
            Some(_) => 0,
        };
        let (number, arrival) = steps.arrivals.range(self.unseen..).next().filter(|(number, _)| **number < before)?;
        self.unseen = number + 1;
        Some((*number, arrival.clone()))
    }
}

impl<T> Future for Wait<T> {
    type Output = Result<T, Failed>;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let wait = self.get_mut();
        let step =
            || Step::Wait { what: wait.what.clone(), until: (wait.until != Timestamp::MAX).then_some(wait.until) };
        if !ready!(wait.step.begin(|_, place| Ok(Opened { step: step(), place, payload: Vec::new(), command: None }))) {
            return Poll::Ready(Err(Failed::Cancelled));
        }
        while let Some((number, arrival)) = wait.next_arrival() {
            if let Some(taken) = ready!(wait.step.or_stop((wait.take)(&arrival))) {
                wait.step.steps.lock().arrivals.remove(&number);
                wait.step.close();
                return Poll::Ready(Ok(taken));
            }
        }
        wait.step.resolution(task).map(|resolution| match resolution {
            Resolution::Fired(_) => Err(Failed::TimedOut),
            _ => Err(Failed::Cancelled),
        })
    }
}

/// A workflow's [sleep](super::flow::Flow::sleep). It fails only if the workflow is cancelled.
///
/// See [`Flow`](crate::workflow::Flow) for an example.
#[must_use = "nothing is waited for until this is awaited"]
pub struct Sleep(pub(super) Wait<()>);

impl Sleep {
    /// Lets the sleep go on even if the workflow is cancelled.
    pub fn shielded(self) -> Self {
        Self(self.0.shielded())
    }
}

impl Future for Sleep {
    type Output = Result<(), Failed>;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.get_mut().0)
            .poll(task)
            .map(|woken| if woken == Err(Failed::TimedOut) { Ok(()) } else { woken })
    }
}

/// A workflow's [child](super::flow::Flow::child), which gives the child's result.
///
/// See [`Flow::child`](crate::workflow::Flow::child) for an example.
#[must_use = "a child is started only when it is awaited"]
pub struct Child<T> {
    step: StepHandle,
    /// The child's stream and its encoded input.
    request: Result<(Vec<u8>, Vec<u8>), Error>,
    is_detached: bool,
    result: PhantomData<fn() -> T>,
}

impl<T> Child<T> {
    pub(super) fn new(step: StepHandle, request: Result<(Vec<u8>, Vec<u8>), Error>) -> Self {
        Self { step, request, is_detached: false, result: PhantomData }
    }

    /// Only starts the child, unless its key has been started already, and does not wait for it. It then outlives its
    /// parent, and is not cancelled with it.
    pub fn detached(self) -> Child<()> {
        Child { step: self.step, request: self.request, is_detached: true, result: PhantomData }
    }

    /// Lets the child go on even if the workflow is cancelled.
    pub fn shielded(mut self) -> Self {
        self.step.is_shielded = true;
        self
    }
}

impl<T: Stored> Future for Child<T> {
    type Output = Result<T, Failed>;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { step, request, is_detached, .. } = self.get_mut();
        let is_open = step.begin(|_, place| {
            let (child, payload) = std::mem::replace(request, Err(Error::NotFound))?;
            let step = if *is_detached { Step::Spawn(child.into()) } else { Step::Child(child.into()) };
            Ok(Opened { step, place, payload, command: None })
        });
        let ending = match ready!(is_open) {
            true if *is_detached => {
                step.close();
                Ok(Default::default())
            }
            true if let Resolution::ChildEnded(ending) = ready!(step.resolution(task)) => ending,
            _ => Err(Failed::Cancelled),
        };
        step.or_stop(ending.map_or_else(|failed| Ok(Err(failed)), |value| codec::decode_returned(&value).map(Ok)))
    }
}
