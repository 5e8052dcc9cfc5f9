//! Given-when-then tests for an aggregate, with no bus and no store.

use nexus::EventOf;

use super::TestClock;
use super::difference::{assert_same, or_fail};
use crate::domain::aggregate::Verdict;
use crate::domain::event;
use crate::domain::metadata::{ImportKind, Lineage};
use crate::domain::sender::Facts;
use crate::engine::command::aggregate::life_cycle_refusal;
use crate::engine::journal::fold::Instance;
use crate::wiring::{Decided, Handles};
use crate::{Aggregate, Change, Metadata, Reason, Sender, StateOf, Timestamp};

/// One instance of the aggregate `A` under test.
///
/// The aggregate behaves as on a bus: events are encoded and decoded again, an absent or ended aggregate refuses
/// commands, and the gates and the policy are checked. Unique rules are not, since there is no other instance. A failed
/// `then` method panics, and shows how the outcome differs from the expected one.
///
/// ```
/// # use {bombay::testing::*, book::*};
/// AggregateTest::<Book>::given([BookEvent::Shelved])
///     .when(Lend { member: "ann".into() })
///     .then([BookEvent::Lent { member: "ann".into() }])
///     .when(Lend { member: "bob".into() })
///     .then_refused(OnLoan);
///
/// AggregateTest::<Book>::given([]).when(Return).then_refused(bombay::Reason::NotFound);
/// ```
pub struct AggregateTest<A: Aggregate> {
    instance: Instance<StateOf<A>>,
    principal: Option<String>,
    facts: Facts,
    time: Timestamp,
    is_imported: bool,
    outcome: Result<Vec<EventOf<A>>, Reason<A::Refusal>>,
}

impl<A: Aggregate> AggregateTest<A> {
    /// Starts a test of an instance that has recorded the events in `history`. Pass `[]` for an instance that does not
    /// exist yet.
    #[track_caller]
    pub fn given(history: impl IntoIterator<Item = EventOf<A>>) -> Self {
        let mut instance = Instance::initial();
        for event in history {
            instance = instance.apply(&or_fail(event::encode(&event)).event);
        }
        let (principal, facts, is_imported) = Default::default();
        Self { instance, principal, facts, time: TestClock::default().now(), is_imported, outcome: Ok(Vec::new()) }
    }

    /// Makes all later commands of the test come from `principal`, who has none of an earlier principal's facts.
    ///
    /// ```
    /// # use {bombay::testing::*, book::*};
    /// let test = AggregateTest::<Book>::given([BookEvent::Shelved])
    ///     .principal("desk-1")
    ///     .fact("branch", "north")
    ///     .when(Lend { member: "ann".into() });
    /// assert_eq!(test.state().borrower.as_deref(), Some("ann"));
    /// ```
    #[must_use]
    pub fn principal(self, principal: impl Into<String>) -> Self {
        let facts = if self.principal.is_some() { Facts::new() } else { self.facts };
        Self { principal: Some(principal.into()), facts, ..self }
    }

    /// Gives the sender of all later commands a fact.
    ///
    /// See [`principal`](Self::principal) for an example.
    #[must_use]
    pub fn fact(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.facts.insert(name.into(), value.into());
        self
    }

    /// Sets the time at which all later commands are sent. At first it is the beginning of 2030.
    #[must_use]
    pub fn at(self, time: Timestamp) -> Self {
        Self { time, ..self }
    }

    /// Makes all later commands imported history.
    #[must_use]
    pub fn imported(self) -> Self {
        Self { is_imported: true, ..self }
    }

    /// Runs the gates and the handler of `command`, and applies the events unless the command is refused.
    #[must_use = "check the outcome with `then` or `then_refused`"]
    #[track_caller]
    pub fn when<C>(self, command: C) -> Self
    where
        A: Handles<C>,
    {
        if let Some(reason) = life_cycle_refusal::<A, _>(&self.instance.info, A::CREATES) {
            return Self { outcome: Err(reason), ..self };
        }
        let metadata = &Metadata {
            time: self.time,
            lineage: Lineage { import: self.is_imported.then_some(ImportKind::Replay), ..Lineage::default() },
            command: Some(A::COMMAND.into()),
            principal: self.principal.clone(),
            ..Metadata::default()
        };
        let sender = &Sender::of(metadata, Some(&self.facts));
        let decided = Decided::<A>::__of(&self.instance.state, command, sender);
        let events: Vec<_> = match decided.0 {
            Verdict::Events(events) => events.into_iter().map(|encoded| encoded.event).collect(),
            Verdict::Refused(refusal) => return Self { outcome: Err(Reason::Domain(refusal)), ..self },
            Verdict::Failed(error) => or_fail(Err(error)),
        };
        let Some(policy) = A::POLICY.filter(|_| !events.is_empty()) else {
            return Self { instance: events.iter().fold(self.instance, Instance::apply), outcome: Ok(events), ..self };
        };
        let after = events.iter().fold(self.instance.copy_with(policy.copy), Instance::apply);
        match (policy.check)(&Change {
            before: &self.instance.state,
            after: &after.state,
            ends: after.info.ended_at.is_some(),
            metadata,
            sender,
        }) {
            Ok(()) => Self { instance: after, outcome: Ok(events), ..self },
            Err(refusal) => Self { outcome: Err(Reason::Domain(refusal)), ..self },
        }
    }

    /// Asserts that the last command was accepted, with exactly these events.
    #[track_caller]
    pub fn then(self, expected: impl IntoIterator<Item = EventOf<A>>) -> Self
    where
        EventOf<A>: PartialEq,
    {
        let expected: Vec<_> = expected.into_iter().collect();
        match &self.outcome {
            Ok(events) => assert_same("the events", &expected, events),
            Err(reason) => panic!("the command was refused ({reason}), and should have recorded {expected:#?}"),
        }
        self
    }

    /// Asserts that the last command was refused, with the domain's own refusal or with a [`Reason`].
    #[track_caller]
    pub fn then_refused(self, expected: impl Into<Reason<A::Refusal>>) -> Self
    where
        A::Refusal: PartialEq,
    {
        let expected = expected.into();
        match &self.outcome {
            Ok(events) => panic!("the command should have been refused ({expected}), and recorded {events:#?}"),
            Err(reason) => assert_same("the refusals", &expected, reason),
        }
        self
    }

    /// The aggregate's current state.
    ///
    /// See [`principal`](Self::principal) for an example.
    pub fn state(&self) -> &StateOf<A> {
        &self.instance.state
    }
}
