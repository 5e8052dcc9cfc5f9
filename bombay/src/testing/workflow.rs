//! Tests of a workflow with no bus and no store: the test plays the rest of the world, on a clock of its own.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::marker::PhantomData;
use std::time::Duration;

use bombay_runtime::platform::Shared;
use nexus::EventOf;

use super::TestClock;
use super::difference::{assert_same, or_fail};
use super::personal::{as_if_sealed, in_the_clear};
use crate::bus::answer::StoredRefusal;
use crate::bus::stream::{self, StreamKind};
use crate::domain::call::Returns;
use crate::domain::key::{id_bytes, stored_key};
use crate::domain::personal::refuse_plain;
use crate::domain::{codec, event};
use crate::engine::consumer::workflow::definition::{AskedBy, ChildOf, Definition, HeardBy, SignalOf, instance_of};
use crate::engine::consumer::workflow::inputs::started;
use crate::engine::consumer::workflow::ledger::Action;
use crate::engine::consumer::workflow::process::{Process, Written};
use crate::engine::consumer::workflow::steps::CommandTypes;
use crate::engine::journal::call::CallOutcome;
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::record::{Body, StoredCommand};
use crate::engine::journal::workflow::{Arrival, End, Ending, Input, Step};
use crate::store::format::Format;
use crate::store::port::Record;
use crate::workflow::{Failed, Journal, Workflow};
use crate::{
    Aggregate, GiveUpCause, IdOf, Metadata, Position, Reason, Stored, Target, Timestamp, TransactionRefusal, Version,
};

/// The most timers that one advance of the clock fires.
const MAX_FIRINGS: usize = 100_000;

/// Asserts that the current code of the workflow `W` takes the steps that `journal` has recorded, so that a running
/// instance with this journal would continue after a deploy.
///
/// ```
/// # use bombay::{BoxError, testing::assert_replays, workflow::{Journal, Workflow}};
/// # fn test<Purchase: Workflow>() -> Result<(), BoxError> {
/// // An earlier release saved this file with `Journal::to_bytes`.
/// let journal = Journal::from_bytes(&std::fs::read("tests/purchase.journal")?)?;
/// assert_replays::<Purchase>(&journal);
/// # Ok(()) }
/// ```
///
/// # Panics
///
/// If the code takes another step. The message names the place in the workflow's function.
#[track_caller]
pub fn assert_replays<W: Workflow>(journal: &Journal) {
    let (instance, entries) = (&journal.0.0, &journal.0.1);
    let owner = or_fail(stream::parts(instance)).owner;
    assert!(owner == W::NAME, "the journal is of the workflow `{owner}`, and not of `{}`", W::NAME);
    assert!(!entries.is_empty(), "the journal is empty");
    if let Err(error) = Process::check_journal(Shared::new(Definition::of::<W>()), instance, entries) {
        panic!("{error}\n\nthe journal:\n{journal}");
    }
}

/// One instance of the workflow `W` under test.
///
/// The function runs until it waits. The test then checks what it has asked for, and answers. Whenever it checks that the
/// function waits or has ended, it also runs the function again over its journal, to find any dependence on the outside.
///
/// ```
/// # use {bombay::testing::*, book::*};
/// # use bombay::workflow::{Failed, Flow};
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Delivered;
/// #[bombay::workflow(name = "purchase", sends(Book: [Shelve]), signals(Delivered))]
/// async fn purchase(flow: Flow<Purchase>, book: Barcode, price: u32) -> Result<u32, Failed> {
///     flow.signal::<Delivered>().await?;
///     flow.ask(&book, Shelve).await?;
///     Ok(price)
/// }
///
/// # fn main() {
/// let waiting = WorkflowTest::<Purchase>::new(&Barcode(7)).start(25).then_waits();
/// waiting.signal(Delivered).answer::<Shelve, _>(()).then_returned(Ok(25));
/// # }
/// ```
#[must_use]
pub struct WorkflowTest<W> {
    definition: Shared<Definition>,
    process: Process,
    now: Timestamp,
    /// The encoded entries of the present run.
    entries: Vec<Vec<u8>>,
    /// The types and the payload of each call that has no answer, by its step.
    calls: BTreeMap<u64, (CommandTypes, Vec<u8>)>,
    /// How many events have been delivered. The count serves as each one's version and position.
    events: u64,
    ending: Option<Ending>,
    workflow: PhantomData<fn(W)>,
}

impl<W: Workflow> WorkflowTest<W> {
    /// A test of the instance `key`, which has not been started. Its clock stands at the beginning of 2030.
    #[track_caller]
    pub fn new(key: &W::Key) -> Self {
        let definition = Shared::new(Definition::of::<W>());
        let process = Process::new(definition.clone(), or_fail(instance_of::<W>(key)), Version::ZERO);
        let (entries, calls, events, ending, workflow) = Default::default();
        Self { definition, process, now: TestClock::default().now(), entries, calls, events, ending, workflow }
    }

    /// Sets the clock without firing any timer.
    pub fn at(self, now: Timestamp) -> Self {
        Self { now, ..self }
    }

    /// Starts the instance, as a caller would.
    #[track_caller]
    pub fn start(self, input: W::Input) -> Self {
        assert!(self.entries.is_empty(), "the workflow has been started already");
        self.start_with(given(&input))
    }

    #[track_caller]
    fn start_with(self, input: Vec<u8>) -> Self {
        let start = or_fail(started(&self.process.instance, input, None, &Metadata::default()));
        self.feed(start)
    }

    /// Delivers `event`, as if the aggregate instance `id` had recorded it. It may start the instance. Nothing happens if
    /// it is for another instance, or for none.
    #[track_caller]
    pub fn when<A: Aggregate + HeardBy<W>>(mut self, id: &IdOf<A>, event: EventOf<A>) -> Self {
        self.events += 1;
        let (body, _) =
            Body::of_event(or_fail(event::encode(&event)), Metadata { time: self.now, ..Metadata::default() });
        let record = Record {
            position: Position::new(self.events),
            stream: StreamKind::Aggregate.stream(A::NAME, &or_fail(id_bytes(id))),
            version: Version::new(self.events),
            body: or_fail(Body { payload: as_if_sealed(body.payload), ..body }.encode(Format::Two)),
        };
        let decoded = Decoded::new(record.clone());
        let instance = or_fail(self.definition.key_of(&decoded)).map(|key| StreamKind::Saga.stream(W::NAME, &key));
        match or_fail(self.definition.input_of(&decoded)) {
            _ if instance.as_ref() != Some(&self.process.instance) || self.ending.is_some() => self,
            _ if !self.entries.is_empty() => self.feed(Input::Arrived(Arrival::Event(record))),
            Some(input) => self.start_with(input),
            None => self,
        }
    }

    /// Sends a signal.
    #[track_caller]
    pub fn signal<S: SignalOf<W> + Stored>(self, signal: S) -> Self {
        self.feed(Input::Arrived(Arrival::Signal(S::SIGNAL.into(), given(&signal).into())))
    }

    /// Cancels the instance. A call that this gives up may have happened, if it is to an effect.
    #[track_caller]
    pub fn cancel(self) -> Self {
        self.feed(Input::Cancelled)
    }

    /// Answers the oldest open call of the command `C` with `value`, which is `()` for an aggregate. Write
    /// `answer::<Pay, _>(reference)`. If the command is in a transaction, this accepts all of that.
    #[track_caller]
    pub fn answer<C: AskedBy<W, To: Returns<C, K>> + 'static, K>(
        self,
        value: <C::To as Returns<C, K>>::Output,
    ) -> Self {
        let (step, _) = self.call_of::<C>();
        self.feed(Input::Answered(step, CallOutcome::Returned(as_if_sealed(or_fail(codec::encode_returned(&value))))))
    }

    /// Refuses the oldest open call of the command `C`. `reason` is the target's own refusal or a [`Reason`]. If the
    /// command is in a transaction, that is refused because of it.
    #[track_caller]
    pub fn refuse<C: AskedBy<W> + 'static>(self, reason: impl Into<Reason<<C::To as Target>::Refusal>>) -> Self {
        let seal = |refusal: StoredRefusal| StoredRefusal { payload: as_if_sealed(refusal.payload), ..refusal };
        let ((step, part), mut reason) =
            (self.call_of::<C>(), or_fail(reason.into().try_map(|it| StoredRefusal::of(&it).map(seal))));
        if let Some((index, StoredCommand { target, command, .. })) = part {
            reason = or_fail(TransactionRefusal::new(index, target, command, reason).into_reason());
        }
        self.feed(Input::Answered(step, CallOutcome::Refused(reason)))
    }

    /// Gives up the oldest open call of the command `C`, as if it had used up its attempts.
    #[track_caller]
    pub fn give_up<C: AskedBy<W> + 'static>(self, may_have_happened: bool) -> Self {
        let (step, cause) = (self.call_of::<C>().0, GiveUpCause::Failed("the test has given it up".into()));
        self.feed(Input::Answered(step, CallOutcome::GivenUp { cause, may_have_happened }))
    }

    /// Ends the child `key`, for which the function waits, with `result`.
    #[track_caller]
    pub fn end_child<C: Workflow + ChildOf<W>>(self, key: &C::Key, result: Result<C::Output, Failed>) -> Self {
        let child = or_fail(instance_of::<C>(key));
        let step = self
            .process
            .ledger
            .open
            .iter()
            .find(|(_, open)| matches!(&open.step, Step::Child(known) if *known == child));
        let Some((&step, _)) = step else {
            panic!("the workflow does not wait for the child {key:?}{}", self.so_far())
        };
        self.feed(Input::ChildEnded(step, result.map(|value| given(&value).into())))
    }

    /// Moves the clock forward by `duration`. Each timer and time limit on the way acts at its own time. A call to an
    /// effect that runs out of time may have happened.
    #[track_caller]
    pub fn advance(mut self, duration: Duration) -> Self {
        let end = self.now + duration;
        for _ in 0..=MAX_FIRINGS {
            let timers = self.process.ledger.open.iter().filter_map(|(number, open)| match &open.step {
                Step::Call { give_up_at, .. } => {
                    Some(((*give_up_at)?, given_up(*number, &open.step, GiveUpCause::TimedOut)))
                }
                Step::Wait { until, .. } => Some(((*until)?, Input::Fired(*number))),
                _ => None,
            });
            let Some((at, input)) = timers.filter(|(at, _)| *at <= end).min_by_key(|(at, _)| *at) else {
                return Self { now: end, ..self };
            };
            self.now = self.now.max(at);
            self = self.feed(input);
        }
        panic!("more than {MAX_FIRINGS} timers fired; does the workflow sleep again without moving on?")
    }

    /// The oldest open call of the command `C`, with its target's id.
    #[track_caller]
    pub fn asked<C: AskedBy<W> + Stored>(&self) -> (IdOf<C::To>, C) {
        let (step, part) = self.call_of::<C>();
        if let Some((_, part)) = part {
            return (or_fail(stored_key(&part.id)), shown(&part.payload));
        }
        let Step::Call { target, .. } = &self.process.ledger.open[&step].step else { unreachable!("it is a call") };
        (or_fail(stored_key(or_fail(stream::parts(target)).id)), shown(&self.calls[&step].1))
    }

    /// Asserts that the oldest open call of this type is `command` to the instance `id`.
    #[track_caller]
    pub fn then_asked<C: AskedBy<W> + Stored + Debug + PartialEq>(self, id: &IdOf<C::To>, command: C) -> Self {
        assert_same("the commands", &(id.clone(), command), &self.asked::<C>());
        self
    }

    /// Asserts that the instance is running, and has no open call.
    #[track_caller]
    pub fn then_waits(self) -> Self {
        assert!(!self.entries.is_empty(), "the workflow has not been started");
        assert!(self.ending.is_none(), "the workflow has ended{}", self.so_far());
        assert!(self.calls.is_empty(), "the workflow has an open call{}", self.so_far());
        assert_replays::<W>(&self.journal());
        self
    }

    /// Asserts that the function has returned `expected`.
    #[track_caller]
    pub fn then_returned(&self, expected: Result<W::Output, Failed>)
    where
        W::Output: Debug + PartialEq,
    {
        let Some(ending) = self.ending.clone() else { panic!("the workflow has not ended{}", self.so_far()) };
        assert_same("the workflow's results", &expected, &ending.map(|value| shown(&value)));
        assert_replays::<W>(&self.journal());
    }

    /// The journal of the present run.
    pub fn journal(&self) -> Journal {
        Journal::new(self.process.instance.clone(), self.entries.clone())
    }

    fn so_far(&self) -> String {
        format!("\n\nits journal:\n{}", self.journal())
    }

    /// The step of the oldest open call of `C`. If that is a transaction, also the command and its index there.
    #[track_caller]
    fn call_of<C: 'static>(&self) -> (u64, Option<(usize, StoredCommand)>) {
        let index_in = |types: &CommandTypes| types.all().iter().position(|command| command.id == TypeId::of::<C>());
        let found = self.calls.iter().find_map(|(step, call)| Some((*step, call, index_in(&call.0)?)));
        let Some((step, (types, payload), index)) = found else {
            panic!("the workflow has no open call of `{}`{}", type_name::<C>(), self.so_far())
        };
        match types {
            CommandTypes::One(_) => (step, None),
            CommandTypes::Transaction(_) => {
                (step, Some((index, or_fail(codec::decode::<Vec<_>>(payload)).swap_remove(index))))
            }
        }
    }

    #[track_caller]
    fn feed(mut self, input: Input) -> Self {
        let is_start = matches!(input, Input::Started(_));
        assert!(is_start || !self.entries.is_empty(), "the workflow has not been started");
        assert!(self.ending.is_none(), "the workflow has ended{}", self.so_far());
        let written = match self.process.advance(input, self.now, self.now) {
            Ok(written) => written,
            Err(error) => panic!("the workflow has stopped: {error}{}", self.so_far()),
        };
        let mut withdrawn = Vec::new();
        for Written { entry, encoded, actions, .. } in written {
            if matches!(entry.input, Input::Started(_)) {
                self.entries.clear();
            }
            or_fail(refuse_plain(&encoded));
            self.entries.push(encoded);
            if let Some(End::Finished(ending)) = entry.end {
                self.ending = Some(ending);
            }
            for action in actions {
                match action {
                    Action::Call(step, opened) => {
                        or_fail(refuse_plain(&opened.payload));
                        self.calls.extend(opened.command.map(|command| (step, (command.types, opened.payload))));
                    }
                    Action::Withdraw(number, step) => withdrawn.push((number, step)),
                    _ => {}
                }
            }
        }
        self.calls.retain(|step, _| self.process.ledger.open.contains_key(step));
        for (number, step) in withdrawn {
            if self.calls.contains_key(&number) {
                self = self.feed(given_up(number, &step, GiveUpCause::Cancelled));
            }
        }
        self
    }
}

/// The input that says that a call has been given up. Only one to an effect can then have happened.
fn given_up(number: u64, step: &Step, cause: GiveUpCause) -> Input {
    let may_have_happened =
        matches!(step, Step::Call { target, .. } if target.first() == Some(&(StreamKind::Effect as u8)));
    Input::Answered(number, CallOutcome::GivenUp { cause, may_have_happened })
}

/// Encodes a value that the test gives to the workflow.
#[track_caller]
fn given<T: Stored>(value: &T) -> Vec<u8> {
    as_if_sealed(or_fail(codec::encode_value(value)))
}

/// Decodes a value that the workflow has made, for the test to look at.
#[track_caller]
fn shown<T: Stored>(bytes: &[u8]) -> T {
    or_fail(codec::decode(&in_the_clear(bytes)))
}
