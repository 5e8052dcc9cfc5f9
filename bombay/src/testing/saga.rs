//! Given-when-then tests for a saga, on a clock of its own, with no bus and no store.

use std::any::TypeId;
use std::fmt::Debug;
use std::time::Duration;

use nexus::{AggregateState, EventOf, React};

use super::TestClock;
use super::difference::{assert_same, or_fail};
use crate::domain::intents::Intent;
use crate::domain::key::stored_key;
use crate::domain::saga::{Reaction, react};
use crate::domain::{codec, event};
use crate::wiring::{DeadlineHandler, Sends};
use crate::{
    Aggregate, Answered, Error, GiveUpCause, GivenUp, IdOf, Intents, Metadata, Position, Reason, Recorded, Refused,
    Saga, StateOf, Stored, Target, Timestamp, Version,
};

/// The most deadlines that one advance of the clock fires.
const MAX_FIRINGS: usize = 100_000;

/// One instance of the saga `S` under test.
///
/// Each call of a `when` or `advance` method is a step, and each `then` method checks the last step. A failed check
/// panics, and shows how the outcome differs from the expected one.
///
/// ```
/// # use {bombay::testing::*, book::*};
/// let book = Barcode(7);
/// SagaTest::<Loan>::given(book.clone(), [])
///     .when::<Book, _>(&book, BookEvent::Lent { member: "ann".into() })
///     .then_nothing_sent()
///     .advance(THREE_WEEKS)
///     .then([LoanEvent::RanOut])
///     .then_sent(&book, MarkOverdue);
/// ```
pub struct SagaTest<S: Saga> {
    key: S::CorrelationKey,
    state: StateOf<S>,
    now: Timestamp,
    /// The pending deadlines, each with its time, its stored name and its encoded value.
    deadlines: Vec<(Timestamp, &'static str, Vec<u8>)>,
    /// How many events `when` has delivered. The count serves as each one's version and position.
    inputs: u64,
    recorded: Vec<EventOf<S>>,
    sent: Vec<SentCommand>,
}

struct SentCommand {
    command: TypeId,
    type_name: &'static str,
    id: Vec<u8>,
    payload: Vec<u8>,
}

impl<S: Saga> SagaTest<S> {
    /// Starts a test of the saga instance `key`. `history` is the saga's own earlier events: they are applied, and the
    /// deadlines that they set are pending. The test's clock starts at the beginning of 2030.
    #[track_caller]
    pub fn given(key: S::CorrelationKey, history: impl IntoIterator<Item = EventOf<S>>) -> Self {
        let (state, now) = (StateOf::<S>::initial(), TestClock::default().now());
        let test = Self { key, state, now, deadlines: Vec::new(), inputs: 0, recorded: Vec::new(), sent: Vec::new() };
        test.record(history.into_iter().map(|event| event::encode(&event)).collect()).next_step()
    }

    /// Sets the clock without firing any deadline.
    #[must_use]
    pub fn at(self, now: Timestamp) -> Self {
        Self { now, ..self }
    }

    /// Delivers `event` to the saga, as if the aggregate instance `id` had recorded it. Nothing happens if the event
    /// correlates to another saga instance, or to none. If the saga follows several aggregates, name the one that is
    /// meant: `when::<Fine, _>(..)`.
    #[must_use = "check the outcome with `then`"]
    #[track_caller]
    pub fn when<A: Aggregate, const N: usize>(mut self, id: &IdOf<A>, event: EventOf<A>) -> Self
    where
        S: React<Recorded<A>, N>,
    {
        self.inputs += 1;
        let (version, position) = (Version::new(self.inputs), Position::new(self.inputs));
        let input = Recorded {
            id: id.clone(),
            event,
            version,
            position,
            metadata: Metadata { time: self.now, ..Metadata::default() },
        };
        let is_routed = S::correlate(&input).as_ref() == Some(&self.key);
        let reaction = if is_routed { react::<S, _, N>(&self.state, &input) } else { Ok(Vec::new()) };
        self.next_step().record(reaction)
    }

    /// Tells the saga that the target instance `id` has refused the saga's `command`. `reason` is the target's own
    /// refusal or a [`Reason`].
    #[must_use = "check the outcome with `then`"]
    #[track_caller]
    pub fn when_refused<T: Target, C: Send + Sync + 'static, const N: usize>(
        self,
        id: &T::Id,
        command: C,
        reason: impl Into<Reason<T::Refusal>>,
    ) -> Self
    where
        S: Sends<C, To = T> + React<Refused<T, C>, N>,
    {
        let reaction =
            react::<S, _, N>(&self.state, &Refused { id: id.clone(), command, reason: reason.into(), time: self.now });
        self.next_step().record(reaction)
    }

    /// Tells the saga that the target instance `id` has carried out the saga's `command`, and returned `value`.
    #[must_use = "check the outcome with `then`"]
    #[track_caller]
    pub fn when_answered<T: Target, C: Send + Sync + 'static, V: Send + Sync + 'static, const N: usize>(
        self,
        id: &T::Id,
        command: C,
        value: V,
    ) -> Self
    where
        S: Sends<C, To = T> + React<Answered<T, C, V>, N>,
    {
        let answered = Answered { id: id.clone(), command, value, is_late: false, time: self.now };
        let reaction = react::<S, _, N>(&self.state, &answered);
        self.next_step().record(reaction)
    }

    /// Tells the saga that its `command` to the instance `id` has been given up, because its time limit has passed.
    #[must_use = "check the outcome with `then`"]
    #[track_caller]
    pub fn when_given_up<T: Target, C: Send + Sync + 'static, const N: usize>(
        self,
        id: &T::Id,
        command: C,
        may_have_happened: bool,
    ) -> Self
    where
        S: Sends<C, To = T> + React<GivenUp<T, C>, N>,
    {
        let given_up =
            GivenUp { id: id.clone(), command, cause: GiveUpCause::TimedOut, may_have_happened, time: self.now };
        let reaction = react::<S, _, N>(&self.state, &given_up);
        self.next_step().record(reaction)
    }

    /// Moves the test's clock forward by `duration`. Each deadline that falls due on the way fires at its own time.
    #[must_use = "check the outcome with `then`"]
    #[track_caller]
    pub fn advance(self, duration: Duration) -> Self {
        let end = self.now + duration;
        self.advance_to(end)
    }

    /// Like [`advance`](Self::advance), but moves the clock forward to the time `end`.
    #[must_use = "check the outcome with `then`"]
    #[track_caller]
    pub fn advance_to(mut self, end: Timestamp) -> Self {
        self = self.next_step();
        for _ in 0..=MAX_FIRINGS {
            self.deadlines.sort_by_key(|(at, ..)| *at);
            let Some((at, name, stored)) = self.deadlines.first().filter(|(at, ..)| *at <= end).cloned() else {
                return Self { now: self.now.max(end), ..self };
            };
            self.deadlines.remove(0);
            self.now = self.now.max(at);
            let handler =
                DeadlineHandler::<S>::named(name).ok_or(Error::Wiring(format!("the deadline `{name}` has no handler")));
            let reaction = (or_fail(handler).react)(&self.state, &stored, at, self.now);
            self = self.record(reaction);
        }
        panic!("more than {MAX_FIRINGS} deadlines fired; does one set itself again without moving on?")
    }

    /// Asserts that the saga recorded exactly these events in the last step.
    #[track_caller]
    pub fn then(self, expected: impl IntoIterator<Item = EventOf<S>>) -> Self
    where
        EventOf<S>: PartialEq,
    {
        assert_same("the saga's events", &expected.into_iter().collect(), &self.recorded);
        self
    }

    /// Asserts that the last step sent `command` to the instance `id`. Each call checks the next command that was sent,
    /// so call this once for each command, in the order of sending.
    #[track_caller]
    pub fn then_sent<C: Stored + Debug + PartialEq>(mut self, id: &IdOf<S::To>, command: C) -> Self
    where
        S: Sends<C>,
    {
        assert!(!self.sent.is_empty(), "the saga sent no further command, and should have sent {command:#?}");
        let sent = self.sent.remove(0);
        assert!(
            sent.command == TypeId::of::<C>(),
            "the saga sent a `{}`, and should have sent {command:#?}",
            sent.type_name
        );
        assert_same(
            "the commands",
            &(id.clone(), command),
            &(or_fail(stored_key(&sent.id)), or_fail(codec::decode(&sent.payload))),
        );
        self
    }

    /// Asserts that the last step sent no command, apart from those that [`then_sent`](Self::then_sent) has checked.
    #[track_caller]
    pub fn then_nothing_sent(self) -> Self {
        let types: Vec<&str> = self.sent.iter().map(|sent| sent.type_name).collect();
        assert!(types.is_empty(), "the saga also sent {types:?}");
        self
    }

    /// The saga's current state.
    pub fn state(&self) -> &StateOf<S> {
        &self.state
    }

    fn next_step(self) -> Self {
        Self { recorded: Vec::new(), sent: Vec::new(), ..self }
    }

    #[track_caller]
    fn record(mut self, reaction: Reaction<S>) -> Self {
        for event in or_fail(reaction).into_iter().map(|encoded| encoded.event) {
            self.state = self.state.apply(&event);
            let enrich = |intent| Intents::collect(|next| S::enrich(&self.state, &self.key, &event, intent, next));
            for intent in or_fail(S::intent_for(&event).map_or(Ok(Vec::new()), enrich)) {
                match intent {
                    Intent::Send { command, type_name, id, payload, .. } => {
                        self.sent.push(SentCommand { command, type_name, id, payload })
                    }
                    Intent::SetDeadline { name, at, payload } => {
                        self.deadlines.retain(|(_, pending, _)| *pending != name);
                        self.deadlines.push((at, name, payload));
                    }
                    Intent::CancelDeadline { name } => self.deadlines.retain(|(_, pending, _)| *pending != name),
                    Intent::Finish => (self.state, self.deadlines) = (StateOf::<S>::initial(), Vec::new()),
                }
            }
            self.recorded.push(event);
        }
        self
    }
}
