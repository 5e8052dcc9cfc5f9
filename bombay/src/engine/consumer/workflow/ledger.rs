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
