//! Which lanes of a consumer are held up by a dead letter, and what waits in them. Pure state.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::options::OnFailure;
use crate::engine::clock::backoff;
use crate::{Position, Timestamp};

const LONGEST_DELAY: Duration = Duration::from_secs(3_600);

#[derive(Default)]
pub(super) struct Parking {
    lanes: BTreeMap<Vec<u8>, Lane>,
    parked: usize,
}

struct Lane {
    /// Never empty. Only the first may be retried.
    waiting: VecDeque<Position>,
    retry_at: Timestamp,
}

impl Parking {
    pub(super) fn parked(&self) -> usize {
        self.parked
    }

    pub(super) fn first_in(&self, lane: &[u8]) -> Option<Position> {
        self.lanes.get(lane)?.waiting.front().copied()
    }

    /// Positions must come in rising order. `retry_at` counts only for the first in a lane.
    pub(super) fn park(&mut self, lane: Vec<u8>, position: Position, retry_at: Option<Timestamp>) {
        let empty = Lane { waiting: VecDeque::new(), retry_at: retry_at.unwrap_or(Timestamp::MAX) };
        self.lanes.entry(lane).or_insert(empty).waiting.push_back(position);
        self.parked += 1;
    }

    pub(super) fn retry_later(&mut self, lane: &[u8], retry_at: Option<Timestamp>) {
        if let Some(lane) = self.lanes.get_mut(lane) {
            lane.retry_at = retry_at.unwrap_or(Timestamp::MAX);
        }
    }

    /// Takes `position` out of its lane, and returns the record whose turn has now come.
    pub(super) fn release(&mut self, name: &[u8], position: Position) -> Option<Position> {
        let lane = self.lanes.get_mut(name)?;
        let index = lane.waiting.binary_search(&position).ok()?;
        lane.waiting.remove(index);
        self.parked -= 1;
        let Some(next) = lane.waiting.front().copied() else {
            self.lanes.remove(name);
            return None;
        };
        (index == 0).then(|| {
            lane.retry_at = Timestamp::MIN;
            next
        })
    }

    /// The earliest retry; `Timestamp::MAX` if there is none.
    pub(super) fn next_retry(&self) -> (Timestamp, Position) {
        let retries = self.lanes.values().filter_map(|lane| Some((lane.retry_at, *lane.waiting.front()?)));
        retries.min().unwrap_or((Timestamp::MAX, Position::ZERO))
    }
}

/// When to try a record again that has now failed `attempts` times.
pub(super) fn retry_at(policy: OnFailure, attempts: u32, now: Timestamp) -> Option<Timestamp> {
    match policy {
        OnFailure::Retry { delay, max } if attempts <= max => Some(now + backoff(delay, attempts, LONGEST_DELAY)),
        _ => None,
    }
}
