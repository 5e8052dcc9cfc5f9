//! Which ordering keys of a consumer are held up by a dead letter, and which records wait behind it. It does no I/O.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::options::OnFailure;
use crate::domain::tenant::Tenant;
use crate::engine::journal::decoded::Decoded;
use crate::engine::time::backoff;
use crate::store::port::Record;
use crate::{Position, Timestamp};

const LONGEST_DELAY: Duration = Duration::from_secs(3_600);

/// Once all tenants together have parked this many times what one may, none that has parked a record may park another.
const FULL_TENANTS: usize = 16;

#[derive(Default)]
pub(super) struct Parking {
    /// The parked records of each ordering key.
    queues: BTreeMap<Vec<u8>, Queue>,
    /// The planned retries: the time and the first record of each queue.
    retries: BTreeSet<(Timestamp, Position)>,
    parked: usize,
    /// How many records each tenant has parked, if any.
    by_tenant: BTreeMap<Tenant, usize>,
    /// For each stream, the first of its records whose ordering key this release cannot work out.
    unrouted: BTreeMap<Vec<u8>, Position>,
}

struct Queue {
    tenant: Tenant,
    /// The key's parked records, oldest first. There is at least one, and only the first may be retried.
    waiting: VecDeque<Position>,
    retry_at: Timestamp,
}

impl Parking {
    pub(super) fn parked(&self) -> usize {
        self.parked
    }

    pub(super) fn parked_of(&self, tenant: &Tenant) -> usize {
        self.by_tenant.get(tenant).copied().unwrap_or(0)
    }

    pub(super) fn by_tenant(&self) -> impl Iterator<Item = (&Tenant, usize)> {
        self.by_tenant.iter().map(|(tenant, parked)| (tenant, *parked))
    }

    /// Whether `tenant` may park no further record, where each may have `max_parked`.
    pub(super) fn is_full(&self, tenant: &Tenant, max_parked: usize) -> bool {
        let own = self.parked_of(tenant);
        own >= max_parked || (own > 0 && self.parked >= max_parked.saturating_mul(FULL_TENANTS))
    }

    fn count(&mut self, tenant: &Tenant) {
        self.parked += 1;
        *self.by_tenant.entry(tenant.clone()).or_default() += 1;
    }

    /// The dead letter that holds up `key`, if there is one.
    pub(super) fn first_in(&self, key: &[u8]) -> Option<Position> {
        self.queues.get(key)?.waiting.front().copied()
    }

    /// Adds the record at `position` to the queue of `key`. `retry_at` is ignored for a record that waits behind another.
    pub(super) fn park(&mut self, tenant: &Tenant, key: Vec<u8>, position: Position, retry_at: Option<Timestamp>) {
        let empty = Queue { tenant: tenant.clone(), waiting: VecDeque::new(), retry_at: Timestamp::MAX };
        let tenant = self.queues.entry(key.clone()).or_insert(empty).tenant.clone();
        self.count(&tenant);
        self.change(&key, |queue| {
            let index = queue.waiting.partition_point(|earlier| *earlier < position);
            queue.waiting.insert(index, position);
            if index == 0 {
                queue.retry_at = retry_at.unwrap_or(Timestamp::MAX);
            }
        });
    }

    pub(super) fn retry_later(&mut self, key: &[u8], retry_at: Option<Timestamp>) {
        self.change(key, |queue| queue.retry_at = retry_at.unwrap_or(Timestamp::MAX));
    }

    /// Cancels the planned retry of the record at `position`, which is under way or has to wait.
    pub(super) fn postpone(&mut self, key: &[u8], position: Position) {
        if self.first_in(key) == Some(position) {
            self.retry_later(key, None);
        }
    }

    /// Takes `position` out of its key's queue. If it was the first, this returns the next record, which is now due.
    pub(super) fn release(&mut self, key: &[u8], position: Position) -> Option<Position> {
        let Queue { tenant, waiting, .. } = self.queues.get(key)?;
        let index = waiting.binary_search(&position).ok()?;
        self.parked -= 1;
        match self.by_tenant.get_mut(tenant) {
            Some(parked) if *parked > 1 => *parked -= 1,
            _ => _ = self.by_tenant.remove(tenant),
        }
        self.change(key, |queue| {
            queue.waiting.remove(index);
            if index == 0 {
                queue.retry_at = Timestamp::MIN;
            }
        });
        self.first_in(key).filter(|_| index == 0)
    }

    /// Changes the queue of `key`, and keeps `retries` in step with it.
    fn change(&mut self, key: &[u8], change: impl FnOnce(&mut Queue)) {
        let Some(queue) = self.queues.get_mut(key) else { return };
        let planned = |queue: &Queue| Some((queue.retry_at, *queue.waiting.front()?));
        planned(queue).inspect(|retry| _ = self.retries.remove(retry));
        change(queue);
        match planned(queue) {
            Some(retry) => _ = self.retries.insert(retry),
            None => _ = self.queues.remove(key),
        }
    }

    /// Holds up the later records of the stream of `record`. Records must be added in the order of their positions.
    pub(super) fn hold_stream(&mut self, record: &Decoded) {
        self.unrouted.entry(record.stream.clone()).or_insert(record.position);
        self.count(&record.tenant);
    }

    /// The dead letter without an ordering key that holds up `record`, if there is one.
    pub(super) fn unrouted_before(&self, record: &Record) -> Option<Position> {
        self.unrouted.get(&record.stream).copied().filter(|first| *first < record.position)
    }

    /// The time and the record of the earliest retry. The time is `Timestamp::MAX` if none is planned.
    pub(super) fn next_retry(&self) -> (Timestamp, Position) {
        self.retries.first().copied().unwrap_or((Timestamp::MAX, Position::ZERO))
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
