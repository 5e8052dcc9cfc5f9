//! One run of a workflow's function: gives it an input, and polls it until it waits for the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use bombay_runtime::platform::{BoxFuture, Mutex, Shared};

use super::definition::Definition;
use super::ledger::JournalSize;
use super::steps::{Opened, Place, SharedSteps, Steps, Turn};
use crate::domain::intents::MAX_INTENTS;
use crate::engine::journal::workflow::{End, Ending, Entry, Input, Start, Step};
use crate::engine::panic_to_error;
use crate::{Error, Timestamp};

/// How often the function is polled for one input. Only a future that keeps waking itself needs more than a few.
const MAX_POLLS: usize = 10_000;

pub(super) struct Run {
    /// `None` once the function has ended. The lock only makes a run `Sync`.
    function: Mutex<Option<BoxFuture<'static, Result<Ending, Error>>>>,
    steps: SharedSteps,
    woken: Arc<Woken>,
    /// Whether a combinator has polled a step with a waker of its own. Such a combinator keeps the run's waker, as a
    /// timer or a socket would, so a kept waker no longer shows a mistake.
    has_own_wakers: bool,
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// What the function has made of one input.
pub(super) struct Progress {
    pub(super) turn: Turn,
    pub(super) end: Option<End>,
}

/// When an input happened, and what the run's journal holds before it.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub(super) time: Timestamp,
    /// The time on the bus's clock.
    pub(super) clock: Timestamp,
    pub(super) size: JournalSize,
}

impl Run {
    pub(super) fn new(definition: &Shared<Definition>, key: &[u8], start: &Start) -> Result<Self, Error> {
        let steps = Shared::new(Mutex::new(Steps::new(definition.clone(), start)));
        let function = panic_to_error(|| (definition.begin)(steps.clone(), key, &start.input))?;
        Ok(Self { function: Mutex::new(Some(function)), steps, woken: Arc::default(), has_own_wakers: false })
    }

    /// Runs the function on `input`. `replayed_changes` is given if the input is an entry of the journal already.
    pub(super) fn advance(
        &mut self,
        input: &Input,
        moment: Moment,
        replayed_changes: Option<Vec<String>>,
    ) -> Result<Progress, Error> {
        let wakers = {
            let mut steps = self.steps.lock();
            (steps.now, steps.clock, steps.size) = (steps.now.max(moment.time), moment.clock, moment.size);
            steps.turn = Turn { replayed_changes, ..Turn::default() };
            steps.accept(input)
        };
        wakers.into_iter().for_each(Waker::wake);
        let mut function = self.function.lock().take().ok_or(Error::NotFound)?;
        let polled = panic_to_error(|| {
            let ending = self.poll(&mut function)?;
            let continues = self.steps.lock().turn.next_input.is_some();
            let end = ending.map(End::Finished).or(continues.then_some(End::ContinuedAsNew));
            // Dropping a function that has ended closes its steps.
            *self.function.lock() = end.is_none().then_some(function);
            Ok(end)
        });
        let end = polled.map_err(|error| self.after_last_step(&error.to_string()))?;
        let mut turn = std::mem::take(&mut self.steps.lock().turn);
        if let Some((place, error)) = turn.error.take() {
            return Err(at(place, &error.to_string()));
        }
        turn.closed.sort_unstable();
        // A wait that has found its event or signal there already leads to nothing, so it does not count.
        let is_over =
            |number, step: &Step| matches!(step, Step::Wait { .. }) && turn.closed.binary_search(number).is_ok();
        if let Some((_, opened)) =
            turn.opened.iter().filter(|(number, new)| !is_over(*number, &new.step)).nth(MAX_INTENTS)
        {
            return Err(at(opened.place, &format!("it opens more than {MAX_INTENTS} steps at once")));
        }
        if end.is_none() && self.waits_for_something_else() {
            return Err(self.after_last_step("it awaits something that is no step of its `flow`"));
        }
        Ok(Progress { turn, end })
    }

    fn poll(&self, function: &mut BoxFuture<'static, Result<Ending, Error>>) -> Result<Option<Ending>, Error> {
        let waker = Waker::from(self.woken.clone());
        for _ in 0..MAX_POLLS {
            self.woken.0.store(false, Relaxed);
            if let Poll::Ready(ending) = function.as_mut().poll(&mut Context::from_waker(&waker)) {
                return ending.map(Some);
            }
            if !self.woken.0.load(Relaxed) {
                return Ok(None);
            }
        }
        Err(Error::Handler("it awaits something that keeps waking itself".into()))
    }

    /// Whether no step waits, or something beside the steps has kept the run's waker, as a timer or a socket would.
    fn waits_for_something_else(&mut self) -> bool {
        let (steps, own) = (self.steps.lock(), Arc::as_ptr(&self.woken).cast::<()>());
        let wakers = || steps.open.values().filter_map(|open| open.waker.as_ref());
        self.has_own_wakers |= wakers().any(|waker| waker.data() != own);
        let waiting = wakers().count();
        waiting == 0 || (!self.has_own_wakers && Arc::strong_count(&self.woken) > 1 + waiting)
    }

    /// An error at a place of which only the step before it is known.
    pub(super) fn after_last_step(&self, what: &str) -> Error {
        Error::Handler(match self.steps.lock().last_place {
            Some(place) => format!("after the step at {place}: {what}"),
            None => format!("at its start: {what}"),
        })
    }

    /// Runs the function on an entry of its journal, and fails unless it does what the entry has recorded.
    pub(super) fn replay(&mut self, entry: &Entry, size: JournalSize) -> Result<(), Error> {
        let moment = Moment { time: entry.time, clock: entry.time, size };
        let Progress { turn, end } = self.advance(&entry.input, moment, Some(entry.changes.clone()))?;
        let mismatch = |what: String| format!("the code no longer matches the journal: {what}");
        let mut recorded = entry.opened.iter();
        for (number, opened) in &turn.opened {
            let step = &opened.step;
            let difference = match recorded.next() {
                None => format!("step {number} is {step}, and the journal has no such step"),
                Some((known, _)) if known != number => {
                    format!("step {number} is {step}, and the journal has step {known}")
                }
                Some((_, known)) if is_same(opened, known) => continue,
                Some((_, known)) if known.to_string() == step.to_string() => {
                    format!("step {number} is {step}, with another id or content than in the journal")
                }
                Some((_, known)) => format!("step {number} is {step}, and in the journal {known}"),
            };
            return Err(at(opened.place, &mismatch(difference)));
        }
        let kind = |end: &Option<End>| end.as_ref().map(std::mem::discriminant);
        let difference = match recorded.next() {
            Some((number, step)) => format!("it lacks step {number}, {step}"),
            None if kind(&end) != kind(&entry.end) => "it ends at another place".into(),
            None if turn.closed != entry.closed => "it waits for other steps".into(),
            None => return Ok(()),
        };
        Err(self.after_last_step(&mismatch(difference)))
    }

    /// The start of the run that follows this one, with `input`.
    pub(super) fn successor(&self, start: &Start, input: Vec<u8>) -> Start {
        let mut steps = self.steps.lock();
        Start {
            input: input.into(),
            seed: steps.draw(),
            first_step: steps.next_step,
            parent: start.parent.clone(),
            depth: start.depth,
            carried: steps.arrivals.values().map(|arrival| (**arrival).clone()).collect(),
            is_cancelled: steps.is_cancelled,
        }
    }
}

fn at(place: Place, what: &str) -> Error {
    Error::Handler(format!("at {place}: {what}"))
}

/// Times are not compared, so a changed time limit applies to new steps and leaves open ones as they are.
fn is_same(opened: &Opened, recorded: &Step) -> bool {
    match (&opened.step, recorded) {
        (
            Step::Call { target, command, shape, digest, .. },
            Step::Call { target: known_target, command: known, shape: known_shape, digest: known_digest, .. },
        ) => {
            let is_renamed = opened.command.as_ref().is_some_and(|command| command.types.was_named(known));
            target == known_target
                && (command == known || is_renamed)
                && (digest == known_digest || shape != known_shape)
        }
        (Step::Wait { what, .. }, Step::Wait { what: known, .. }) => what == known,
        (Step::Child(child), Step::Child(known)) | (Step::Spawn(child), Step::Spawn(known)) => child == known,
        _ => false,
    }
}
