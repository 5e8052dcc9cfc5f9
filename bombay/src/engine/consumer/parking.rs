//! Which ordering keys of a consumer are held up by a dead letter, and which records wait behind it. It does no I/O.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::options::OnFailure;
use crate::engine::time::backoff;
use crate::store::port::Record;
use crate::{Position, Timestamp};

const LONGEST_DELAY: Duration = Duration::from_secs(3_600);

#[derive(Default)]
pub(super) struct Parking {
    /// The parked records of each ordering key.
    queues: BTreeMap<Vec<u8>, Queue>,
    parked: usize,
    /// For each stream, the first of its records whose ordering key this release cannot work out.
    unrouted: BTreeMap<Vec<u8>, Position>,
}

struct Queue {
    /// The key's parked records, oldest first. There is at least one, and only the first may be retried.
    waiting: VecDeque<Position>,
    retry_at: Timestamp,
}

impl Parking {
    pub(super) fn parked(&self) -> usize {
        self.parked
    }

    /// The dead letter that holds up `key`, if there is one.
    pub(super) fn first_in(&self, key: &[u8]) -> Option<Position> {
        self.queues.get(key)?.waiting.front().copied()
    }

    /// Adds the record at `position` to the queue of `key`. A key's records must be added in the order of their
    /// positions. `retry_at` is ignored for a record that waits behind another.
    pub(super) fn park(&mut self, key: Vec<u8>, position: Position, retry_at: Option<Timestamp>) {
        let empty = Queue { waiting: VecDeque::new(), retry_at: retry_at.unwrap_or(Timestamp::MAX) };
        self.queues.entry(key).or_insert(empty).waiting.push_back(position);
        self.parked += 1;
    }

    pub(super) fn retry_later(&mut self, key: &[u8], retry_at: Option<Timestamp>) {
        if let Some(queue) = self.queues.get_mut(key) {
            queue.retry_at = retry_at.unwrap_or(Timestamp::MAX);
        }
    }

    /// Takes `position` out of its key's queue. If it was the first, this returns the next record, which is now due.
    pub(super) fn release(&mut self, key: &[u8], position: Position) -> Option<Position> {
        let queue = self.queues.get_mut(key)?;
        let index = queue.waiting.binary_search(&position).ok()?;
        queue.waiting.remove(index);
        self.parked -= 1;
        let Some(next) = queue.waiting.front().copied() else {
            self.queues.remove(key);
            return None;
        };
        (index == 0).then(|| {
            queue.retry_at = Timestamp::MIN;
            next
        })
    }

    /// Holds up the records of `stream` after `position`. They must be added in the order of their positions.
    pub(super) fn hold_stream(&mut self, stream: Vec<u8>, position: Position) {
        self.unrouted.entry(stream).or_insert(position);
        self.parked += 1;
    }

    /// The dead letter without an ordering key that holds up `record`, if there is one.
    pub(super) fn unrouted_before(&self, record: &Record) -> Option<Position> {
        self.unrouted.get(&record.stream).copied().filter(|first| *first < record.position)
    }

    /// The time and the record of the earliest retry. The time is `Timestamp::MAX` if none is planned.
    pub(super) fn next_retry(&self) -> (Timestamp, Position) {
        let retries = self.queues.values().filter_map(|queue| Some((queue.retry_at, *queue.waiting.front()?)));
        retries.min().unwrap_or((Timestamp::MAX, Position::ZERO))
    }
}

/// When to retry a record that has now failed `attempts` times; `None` if it is left to an operator.
pub(super) fn retry_at(policy: OnFailure, attempts: u32, now: Timestamp) -> Option<Timestamp> {
    match policy {
        OnFailure::Retry { delay, max } if attempts <= max => {
            Some(now + backoff::exponential(delay, attempts, LONGEST_DELAY))
        }
        _ => None,
    }
}
