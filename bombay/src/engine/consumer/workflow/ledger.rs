//! What a run's journal says without the workflow's code: which steps are open, and what each entry asks to be done.
//!
//! An operator can therefore end an instance, and cancel its steps, even if its function no longer runs.

use std::collections::BTreeMap;

use super::steps::Opened;
use crate::engine::journal::workflow::{End, Entry, Input, Message, Parent, Start, Step};
use crate::{Timestamp, Version};

/// The bounds on one run's journal, and so on the time and memory that it takes to run the function again.
pub(super) const MAX_ENTRIES: usize = 10_000;
pub(super) const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Ledger {
    /// The journal's last version.
    pub(crate) version: Version,
    /// The start of the present run, without its input and what it has carried over.
    pub(crate) start: Option<Start>,
    pub(crate) open: BTreeMap<u64, OpenStep>,
    pub(super) size: JournalSize,
}

/// How much a run's journal holds. An event or signal that is carried over from the run before counts as an entry.
#[derive(Clone, Copy, Default)]
pub(super) struct JournalSize {
    pub(super) entries: usize,
    pub(super) bytes: usize,
}

impl JournalSize {
    pub(super) fn before(start: &Start) -> Self {
        Self { entries: start.carried.len(), bytes: 0 }
    }
}

pub(crate) struct OpenStep {
    pub(crate) step: Step,
    opened_by: Version,
    is_withdrawn: bool,
}

/// Something that must be done in the commit that stores an entry.
pub(crate) enum Action {
    /// Make the call of the step with this number.
    Call(u64, Opened),
    /// Give up the call of the step with this number.
    Withdraw(u64, Step),
    SetTimer(u64, Timestamp),
    /// Cancel the timer of the step with this number, which the entry with this version has set for this time.
    ClearTimer(u64, Version, Timestamp),
    /// Send a message to the instance with this stream.
    Send(Vec<u8>, Message),
}

impl Ledger {
    /// What follows from `entry`, the next one of `instance`. `opened` has the details of its new steps.
    pub(super) fn actions(&self, instance: &[u8], entry: &Entry, opened: BTreeMap<u64, Opened>) -> Vec<Action> {
        let parent = |step| Some(Parent { instance: instance.to_vec().into(), step });
        let resolved = match entry.input {
            Input::Fired(step) | Input::Answered(step, _) | Input::ChildEnded(step, _) => Some(step),
            _ => None,
        };
        let mut actions = Vec::new();
        let is_cancelled =
            |number: &u64| entry.closed.binary_search(number).is_ok() || entry.withdrawn.contains(number);
        for (&number, open) in self
            .open
            .iter()
            .filter(|(number, open)| !open.is_withdrawn && Some(**number) != resolved && is_cancelled(number))
        {
            actions.extend(match &open.step {
                Step::Call { .. } => Some(Action::Withdraw(number, open.step.clone())),
                Step::Wait { until, .. } => until.map(|at| Action::ClearTimer(number, open.opened_by, at)),
                Step::Child(child) => Some(Action::Send(child.to_vec(), Message::Cancel(parent(number)))),
                Step::Spawn(_) => None,
            });
        }
        for (number, opened) in opened {
            actions.extend(match &opened.step {
                Step::Spawn(child) => Some(Action::Send(child.to_vec(), Message::Start(opened.payload.into(), None))),
                // The step was opened and dropped in one turn, as by losing a race at once, so nothing is sent for it.
                _ if is_cancelled(&number) => None,
                Step::Call { .. } => Some(Action::Call(number, opened)),
                Step::Wait { until, .. } => until.map(|at| Action::SetTimer(number, at)),
                Step::Child(child) => {
                    Some(Action::Send(child.to_vec(), Message::Start(opened.payload.into(), parent(number))))
                }
            });
        }
        let start = if let Input::Started(start) = &entry.input { Some(start) } else { self.start.as_ref() };
        if let (Some(End::Finished(ending)), Some(parent)) = (&entry.end, start.and_then(|start| start.parent.as_ref()))
        {
            actions.push(Action::Send(parent.instance.to_vec(), Message::ChildEnded(parent.step, ending.clone())));
        }
        actions
    }

    /// Adds the next entry, which is encoded in `bytes` bytes.
    pub(super) fn add(&mut self, entry: &Entry, bytes: usize) {
        if let Input::Started(start) = &entry.input {
            self.start =
                Some(Start { input: Default::default(), carried: Vec::new(), parent: start.parent.clone(), ..*start });
            (self.open, self.size) = (BTreeMap::new(), JournalSize::before(start));
        }
        self.version = self.version.next();
        self.size = JournalSize { entries: self.size.entries + 1, bytes: self.size.bytes + bytes };
        for (number, step) in &entry.opened {
            self.open.insert(*number, OpenStep { step: step.clone(), opened_by: self.version, is_withdrawn: false });
        }
        for number in &entry.withdrawn {
            self.open.entry(*number).and_modify(|open| open.is_withdrawn = true);
        }
        entry.closed.iter().for_each(|number| drop(self.open.remove(number)));
    }

    pub(super) fn is_full(&self) -> bool {
        self.size.entries > MAX_ENTRIES || self.size.bytes > MAX_BYTES
    }
}

#[cfg(test)]
mod tests {
    use std::panic::Location;

    use serde_bytes::ByteBuf;

    use super::*;
    use crate::engine::journal::workflow::{Arrival, Awaited};

    fn entry(input: Input) -> Entry {
        let (opened, closed, withdrawn, changes, end) = Default::default();
        Entry { input, time: Timestamp::MIN, opened, closed, withdrawn, changes, end }
    }

    fn started(carried: usize) -> Entry {
        let (input, carried) = (ByteBuf::new(), vec![Arrival::Signal("poke".into(), ByteBuf::new()); carried]);
        entry(Input::Started(Start {
            input,
            seed: 0,
            first_step: 1,
            parent: None,
            depth: 0,
            carried,
            is_cancelled: false,
        }))
    }

    fn sleep() -> Step {
        Step::Wait { what: Awaited::Time, until: Some(Timestamp::MAX) }
    }

    fn child() -> Step {
        Step::Child(ByteBuf::from("child"))
    }

    /// A ledger whose open steps are a sleep, with the number 1, and a child.
    fn waiting() -> Ledger {
        let mut ledger = Ledger::default();
        ledger.add(&Entry { opened: vec![(1, sleep()), (2, child())], ..started(0) }, 0);
        ledger
    }

    #[test]
    fn a_step_that_has_ended_is_not_cancelled_with_those_that_it_has_beaten() {
        let actions =
            |input| waiting().actions(b"parent", &Entry { closed: vec![1, 2], ..entry(input) }, BTreeMap::new());
        assert!(matches!(actions(Input::Fired(1))[..], [Action::Send(_, Message::Cancel(_))]));
        assert!(matches!(actions(Input::ChildEnded(2, Ok(ByteBuf::new())))[..], [Action::ClearTimer(1, ..)]));
    }

    #[test]
    fn a_step_is_cancelled_only_once() {
        let (mut ledger, cancelled) = (waiting(), Entry { withdrawn: vec![2], ..entry(Input::Cancelled) });
        let actions = ledger.actions(b"parent", &cancelled, BTreeMap::new());
        assert!(matches!(actions[..], [Action::Send(_, Message::Cancel(_))]));
        ledger.add(&cancelled, 0);
        assert!(ledger.actions(b"parent", &cancelled, BTreeMap::new()).is_empty());
    }

    #[test]
    fn nothing_is_done_for_a_step_that_is_opened_and_dropped_in_one_turn() {
        let opened = |step| Opened { step, place: Location::caller(), payload: Vec::new(), command: None };
        let steps = BTreeMap::from([(1, opened(sleep())), (2, opened(child())), (3, opened(sleep()))]);
        let actions = Ledger::default().actions(b"parent", &Entry { closed: vec![1, 2], ..started(0) }, steps);
        assert!(matches!(actions[..], [Action::SetTimer(3, _)]));
    }

    #[test]
    fn a_journal_is_full_beyond_either_bound_and_what_a_run_carries_over_counts() {
        let mut ledger = Ledger::default();
        for (carried, bytes) in [(MAX_ENTRIES - 1, 1), (0, MAX_BYTES)] {
            ledger.add(&started(carried), bytes);
            assert!(!ledger.is_full());
            ledger.add(&entry(Input::Cancelled), 1);
            assert!(ledger.is_full());
        }
    }
}
