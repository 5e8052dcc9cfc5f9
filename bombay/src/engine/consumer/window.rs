//! The sliding window of a consumer that calls the outside: which records it holds, and which of them may start.
//!
//! Ordering keys run side by side, and each key's records one at a time, in the order of their positions. A record
//! stays in the window until its outcome is committed. This file does no I/O; `runner/sliding.rs` does.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use bombay_runtime::platform::{Shared, Stopwatch};

use super::{Delivery, HandleError};
use crate::Position;
use crate::store::port::Commit;

/// The window takes no further page of the log once it has this many records, or `MAX_BYTES` of their bodies.
const MAX_RECORDS: usize = 16_384;
const MAX_BYTES: usize = 16 << 20;
/// The most dead letters that are being retried at once. They have room of their own.
const MAX_RETRIES: usize = 256;

/// What keeps a record from being forgotten in a crash.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Anchor {
    /// The checkpoint has not passed it.
    Checkpoint,
    /// It was overtaken, and the checkpoint has passed it. See `overtaken.rs`.
    Mark,
    /// It is a dead letter that is being retried.
    DeadLetter,
}

/// How a call ended, and what is to be committed with that.
pub(super) struct Outcome {
    pub(super) result: Result<(), HandleError>,
    pub(super) writes: Commit,
}

enum State {
    Waiting,
    Running,
    /// Its turn came, but it must not be called: it is unreadable, or it is behind a dead letter.
    Held,
    Finished(Box<Outcome>),
}

pub(super) struct Slot {
    pub(super) delivery: Shared<Delivery>,
    pub(super) anchor: Anchor,
    state: State,
}

impl Slot {
    pub(super) fn is_running(&self) -> bool {
        matches!(self.state, State::Running)
    }

    pub(super) fn has_failed(&self) -> bool {
        matches!(&self.state, State::Finished(outcome) if outcome.result.is_err())
    }

    pub(super) fn is_finished(&self) -> bool {
        matches!(self.state, State::Finished(_))
    }
}

/// The records of one ordering key.
#[derive(Default)]
struct Queue {
    /// Those that have not succeeded. Only the first may run, so a failure holds up the rest until it is committed.
    open: BTreeSet<Position>,
    /// How many have succeeded, and wait for their commit.
    succeeded: usize,
}

#[derive(Default)]
pub(super) struct Window {
    slots: BTreeMap<Position, Slot>,
    queues: HashMap<Vec<u8>, Queue>,
    /// The keys that have a call under way, each with the time since it began.
    busy: HashMap<Vec<u8>, Stopwatch>,
    /// The records whose turn may have come.
    ready: BTreeSet<Position>,
    bytes: usize,
    retries: usize,
    /// The sum of all queues' `succeeded`.
    succeeded: usize,
}

impl Window {
    /// Forgets every record. A call that is under way keeps its key busy until it ends, and its outcome is ignored.
    pub(super) fn clear(&mut self) {
        *self = Self { busy: std::mem::take(&mut self.busy), ..Self::default() };
    }

    pub(super) fn has_room(&self) -> bool {
        self.slots.len() < MAX_RECORDS && self.bytes < MAX_BYTES
    }

    pub(super) fn has_room_for_retry(&self) -> bool {
        self.retries < MAX_RETRIES
    }

    pub(super) fn is_retrying(&self) -> bool {
        self.retries > 0
    }

    /// How many records have succeeded, and wait for their commit.
    pub(super) fn succeeded(&self) -> usize {
        self.succeeded
    }

    pub(super) fn running(&self) -> usize {
        self.busy.len()
    }

    /// For how long the oldest call has been under way.
    pub(super) fn longest_call(&self) -> Option<Duration> {
        self.busy.values().map(Stopwatch::elapsed).max()
    }

    pub(super) fn get(&self, position: Position) -> Option<&Slot> {
        self.slots.get(&position)
    }

    /// The records above `after` that are no dead letters, oldest first.
    pub(super) fn after(&self, after: Position) -> impl DoubleEndedIterator<Item = &Slot> {
        self.slots.range(after.next()..).map(|(_, slot)| slot).filter(|slot| slot.anchor != Anchor::DeadLetter)
    }

    /// The last record, other than a dead letter, that only waits for a commit.
    pub(super) fn last_to_commit(&self) -> Option<Position> {
        let last = self.after(Position::ZERO).rfind(|slot| matches!(slot.state, State::Finished(_) | State::Held));
        last.map(|slot| slot.delivery.record.position)
    }

    /// Whether a record of `key` has succeeded, and that is not committed yet.
    pub(super) fn has_uncommitted(&self, key: &[u8]) -> bool {
        self.queues.get(key).is_some_and(|queue| queue.succeeded > 0)
    }

    /// Adds a record, unless it is in the window already.
    pub(super) fn insert(&mut self, delivery: Delivery, anchor: Anchor) {
        let position = delivery.record.position;
        if self.slots.contains_key(&position) {
            return;
        }
        self.bytes += delivery.record.body.len();
        self.retries += usize::from(anchor == Anchor::DeadLetter);
        self.queues.entry(delivery.ordering_key.clone()).or_default().open.insert(position);
        self.slots.insert(position, Slot { delivery: Shared::new(delivery), anchor, state: State::Waiting });
        self.ready.insert(position);
    }

    /// Takes the oldest record whose turn has come. From `halt` on, only dead letters have their turn. The caller must
    /// [`start`](Self::start) the record or [`hold`](Self::hold) it.
    pub(super) fn next(&mut self, halt: Option<Position>) -> Option<&Slot> {
        loop {
            let is_retry = |position| self.slots.get(position).is_some_and(|slot| slot.anchor == Anchor::DeadLetter);
            let position =
                *self.ready.iter().find(|position| halt.is_none_or(|halt| **position < halt) || is_retry(position))?;
            self.ready.remove(&position);
            if self.slots.get(&position).is_some_and(|slot| self.has_turn(slot)) {
                return self.slots.get(&position);
            }
        }
    }

    fn has_turn(&self, Slot { delivery, anchor, state }: &Slot) -> bool {
        let key = &delivery.ordering_key;
        let is_first = self.queues.get(key).and_then(|queue| queue.open.first()) == Some(&delivery.record.position);
        // A retry may ask the store whether a later record has taken effect, so that must be committed first.
        let must_wait = self.busy.contains_key(key) || (*anchor == Anchor::DeadLetter && self.has_uncommitted(key));
        matches!(state, State::Waiting) && is_first && !must_wait
    }

    pub(super) fn start(&mut self, delivery: &Delivery) {
        self.busy.insert(delivery.ordering_key.clone(), Stopwatch::start());
        self.set(delivery.record.position, State::Running);
    }

    pub(super) fn hold(&mut self, position: Position) {
        self.set(position, State::Held);
    }

    /// Whether the call for `delivery` was started since the window was last cleared.
    pub(super) fn expects(&self, delivery: &Shared<Delivery>) -> bool {
        self.slots.get(&delivery.record.position).is_some_and(|slot| Shared::ptr_eq(&slot.delivery, delivery))
    }

    /// Notes that the call for `delivery` has ended. Without an `outcome`, the record waits for another turn.
    pub(super) fn finish(&mut self, delivery: &Shared<Delivery>, outcome: Option<Outcome>) {
        let (key, position) = (&delivery.ordering_key, delivery.record.position);
        self.busy.remove(key);
        if self.expects(delivery) {
            if outcome.as_ref().is_some_and(|outcome| outcome.result.is_ok())
                && let Some(queue) = self.queues.get_mut(key)
            {
                queue.open.remove(&position);
                queue.succeeded += 1;
                self.succeeded += 1;
            }
            self.set(position, outcome.map_or(State::Waiting, |outcome| State::Finished(Box::new(outcome))));
        }
        self.offer_turn(key);
    }

    /// Takes the outcome of the record at `position`, if it has one. Unless the record is then removed, it waits for
    /// another turn.
    pub(super) fn take_outcome(&mut self, position: Position) -> Option<Outcome> {
        let slot = self.slots.get_mut(&position).filter(|slot| !slot.is_running())?;
        self.ready.insert(position);
        let State::Finished(outcome) = std::mem::replace(&mut slot.state, State::Waiting) else { return None };
        let queue = self.queues.get_mut(&slot.delivery.ordering_key)?;
        if queue.open.insert(position) {
            queue.succeeded -= 1;
            self.succeeded -= 1;
        }
        Some(*outcome)
    }

    pub(super) fn keep_by_mark(&mut self, position: Position) {
        self.slots.entry(position).and_modify(|slot| slot.anchor = Anchor::Mark);
    }

    pub(super) fn remove(&mut self, position: Position) {
        self.take_outcome(position);
        let Some(Slot { delivery, anchor, .. }) = self.slots.remove(&position) else { return };
        self.ready.remove(&position);
        self.bytes -= delivery.record.body.len();
        self.retries -= usize::from(anchor == Anchor::DeadLetter);
        if let Some(queue) = self.queues.get_mut(&delivery.ordering_key) {
            queue.open.remove(&position);
            if queue.open.is_empty() && queue.succeeded == 0 {
                self.queues.remove(&delivery.ordering_key);
            }
        }
        self.offer_turn(&delivery.ordering_key);
    }

    fn set(&mut self, position: Position, state: State) {
        self.slots.entry(position).and_modify(|slot| slot.state = state);
    }

    fn offer_turn(&mut self, key: &[u8]) {
        self.ready.extend(self.queues.get(key).and_then(|queue| queue.open.first()));
    }
}
