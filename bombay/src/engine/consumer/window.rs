//! The sliding window of a consumer that calls the outside: which records it holds, and which of them may start.
//!
//! Ordering keys run side by side, and each key's records one at a time, in the order of their positions. A record
//! stays in the window until its outcome is committed. This file does no I/O; `runner/sliding.rs` does.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use bombay_runtime::platform::{Shared, Stopwatch};

use super::{Delivery, HandleError};
use crate::Position;
use crate::domain::tenant::Tenant;
use crate::store::port::Commit;

/// The window takes no further page of the log once it has this many records, or `MAX_BYTES` of their bodies.
const MAX_RECORDS: usize = 16_384;
const MAX_BYTES: usize = 16 << 20;
/// A tenant with more than this [`weight`] in a full window is set aside.
const GOOD_PART: usize = MAX_RECORDS / 8;
/// The most weight, with the records of the tenants that have been set aside.
const MAX_OVERFLOW: usize = 4 * MAX_RECORDS;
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

/// What one named tenant has of the window. A tenant that has nothing has no entry.
#[derive(Default)]
struct Share {
    /// The sum of its records' [`weight`]s.
    weight: usize,
    /// How many of its records are no dead letters.
    records: usize,
    running: usize,
    /// The records whose turn came while the tenant had as many calls as it may.
    deferred: BTreeSet<Position>,
}

/// How much of the window a record takes, by its number or by its bytes. The whole window is [`MAX_RECORDS`].
fn weight(delivery: &Delivery) -> usize {
    1 + delivery.record.body.len() / (MAX_BYTES / MAX_RECORDS)
}

#[derive(Default)]
pub(super) struct Window {
    shares: BTreeMap<Tenant, Share>,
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
        let running = |(tenant, share): (_, Share)| {
            (share.running > 0).then(|| (tenant, Share { running: share.running, ..Share::default() }))
        };
        let shares = std::mem::take(&mut self.shares).into_iter().filter_map(running).collect();
        *self = Self { busy: std::mem::take(&mut self.busy), shares, ..Self::default() };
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
        self.change_share(&delivery, |share| {
            share.weight += weight(&delivery);
            share.records += usize::from(anchor != Anchor::DeadLetter);
        });
        self.bytes += delivery.record.body.len();
        self.retries += usize::from(anchor == Anchor::DeadLetter);
        self.queues.entry(delivery.ordering_key.clone()).or_default().open.insert(position);
        self.slots.insert(position, Slot { delivery: Shared::new(delivery), anchor, state: State::Waiting });
        self.ready.insert(position);
    }

    /// Takes the oldest record whose turn has come. From `halt` on, only dead letters have their turn. The caller must
    /// [`start`](Self::start) the record, [`hold`](Self::hold) it or [`defer`](Self::defer) it, or later call
    /// [`offer_all`](Self::offer_all).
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
        self.change_share(delivery, |share| share.running += 1);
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
        let mut deferred = Vec::new();
        self.change_share(delivery, |share| {
            share.running -= 1;
            // Two get another turn, since the tenant's share may have grown.
            let count = if share.running == 0 { usize::MAX } else { 2 };
            deferred.extend(std::iter::from_fn(|| share.deferred.pop_first()).take(count));
        });
        self.ready.extend(deferred);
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
        self.change_share(&delivery, |share| {
            share.weight -= weight(&delivery);
            share.records -= usize::from(anchor != Anchor::DeadLetter);
            share.deferred.remove(&position);
        });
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

/// How the window is shared among tenants. The default tenant has no limit of its own.
impl Window {
    fn change_share(&mut self, delivery: &Delivery, change: impl FnOnce(&mut Share)) {
        let tenant = &delivery.record.tenant;
        if !tenant.is_default() {
            let share = self.shares.entry(tenant.clone()).or_default();
            change(share);
            if share.weight + share.running == 0 {
                self.shares.remove(tenant);
            }
        }
    }

    pub(super) fn tenants(&self) -> impl Iterator<Item = &Tenant> {
        self.shares.keys()
    }

    pub(super) fn has_records_of(&self, tenant: &Tenant) -> bool {
        self.shares.get(tenant).is_some_and(|share| share.records > 0)
    }

    pub(super) fn positions_of(&self, tenant: &Tenant) -> Vec<Position> {
        self.slots.iter().filter(|(_, slot)| slot.delivery.record.tenant == *tenant).map(|(at, _)| *at).collect()
    }

    pub(super) fn running_of(&self, tenant: &Tenant) -> usize {
        self.shares.get(tenant).map_or(0, |share| share.running)
    }

    /// A tenant may have two thirds of the calls that the others leave of the `most`.
    pub(super) fn has_had_its_share(&self, tenant: &Tenant, most: usize) -> bool {
        let own = self.running_of(tenant);
        own > 0 && own >= (most.saturating_sub(self.running() - own) * 2).div_ceil(3)
    }

    /// Gives the record another turn when a call of its tenant has ended.
    pub(super) fn defer(&mut self, delivery: &Delivery) {
        self.change_share(delivery, |share| _ = share.deferred.insert(delivery.record.position));
    }

    pub(super) fn offer_all(&mut self) {
        self.ready.extend(self.slots.keys());
    }

    /// The tenant with the most records among those that are not set aside, if they take a good part of the window.
    pub(super) fn largest_tenant(&self, is_aside: impl Fn(&Tenant) -> bool) -> Option<&Tenant> {
        let largest = self.shares.iter().filter(|(tenant, _)| !is_aside(tenant)).max_by_key(|(_, share)| share.weight);
        largest.filter(|(_, share)| share.weight > GOOD_PART).map(|(tenant, _)| tenant)
    }

    /// The weight of all records. What a tenant that has been set aside still has counts only up to a [`GOOD_PART`], so
    /// that it keeps nobody waiting, unless the window has grown to [`MAX_OVERFLOW`].
    fn load(&self, is_aside: impl Fn(&Tenant) -> bool) -> usize {
        let all = self.slots.len() + self.bytes / (MAX_BYTES / MAX_RECORDS);
        let aside = self
            .shares
            .iter()
            .filter(|(tenant, share)| all < MAX_OVERFLOW && share.weight > GOOD_PART && is_aside(tenant));
        all.saturating_sub(aside.map(|(_, share)| share.weight - GOOD_PART).sum())
    }

    pub(super) fn has_room(&self, is_aside: impl Fn(&Tenant) -> bool) -> bool {
        (self.slots.len() < MAX_RECORDS && self.bytes < MAX_BYTES) || self.load(is_aside) < MAX_RECORDS
    }

    /// How many more records a tenant that catches up may have: with its own, a third of what the others leave.
    pub(super) fn room_for(&self, tenant: &Tenant, is_aside: impl Fn(&Tenant) -> bool) -> usize {
        let own = self.shares.get(tenant).map_or(0, |share| share.weight);
        let others = self.load(|other| other != tenant && is_aside(other)).saturating_sub(own);
        (MAX_RECORDS.saturating_sub(others) / 3).saturating_sub(own)
    }
}
