//! One batch of a consumer: reading the records after its cursor, handling them, and committing with the checkpoint.

use std::collections::BTreeSet;

use bombay_runtime::platform::Shared;

use super::Runner;
use super::tenants::{Marking, Stop};
use crate::engine::consumer::dead_letter::{self, StoredDeadLetter};
use crate::engine::consumer::options::OnFailure;
use crate::engine::consumer::parking::retry_at;
use crate::engine::consumer::{Consumer, Delivery, HandleError};
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::tombstone;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Table};
use crate::{Error, Position, Timestamp};

/// How far the cursor may run ahead of the stored checkpoint, over records that change nothing, before the checkpoint
/// is saved anyway.
const MAX_UNSAVED: u64 = 10_000;

pub(super) enum Taken {
    Handled,
    DeadLetter,
    /// The consumer has stopped at the record: for its tenant or, if that is the default one, for all.
    Left,
}

/// How many of the deliveries that are `earlier` than `last` stand before its transaction. All do if it is in none.
fn before_transaction(earlier: &[Delivery], last: &Delivery) -> usize {
    let Ok(last) = last.record.body() else { return earlier.len() };
    let is_same = |it: &&Delivery| it.record.body().is_ok_and(|it| last.metadata.shares_transaction_with(&it.metadata));
    earlier.len() - earlier.iter().rev().take_while(is_same).count()
}

impl<C: Consumer> Runner<C> {
    /// Handles one batch. `end` is the log's last position from before the batch is read. A position up to `end` that
    /// has no record will never get one, so the cursor may pass it.
    pub(super) async fn advance(&mut self, end: Position) -> Result<(), Error> {
        let (deliveries, until) = self.read(self.cursor, end, self.batch_size).await?;
        let (mut batch, mut commit) = (self.consumer.begin(), Commit::default());
        let Some(taken) = self.take_all(&deliveries, &mut batch, &mut commit).await? else { return Ok(()) };
        let cursor = deliveries.get(taken).map_or(until, |left| left.record.position.previous());
        let touched = deliveries[..taken].iter().map(|delivery| delivery.partition).collect();
        self.commit_batch(batch, commit, cursor, touched).await
    }

    /// Takes the first of `deliveries` into a batch, and returns how many. With `None`, the batch must be dropped.
    pub(super) async fn take_all(
        &mut self,
        deliveries: &[Delivery],
        batch: &mut C::Batch,
        commit: &mut Commit,
    ) -> Result<Option<usize>, Error> {
        // It grows back slowly, since each batch that is too large may take the store's whole time limit to fail.
        let size = std::mem::replace(&mut self.batch_size, deliveries.len().div_ceil(4).max(1));
        self.size_after_success = Some(size.saturating_add(size / 8 + 1).min(self.options.commit_every));
        let is_free = |it: &&Delivery| self.holding_up(it).is_none() && !self.has_tenant_stopped(it);
        let free: Vec<&Delivery> = deliveries.iter().filter(is_free).collect();
        self.consumer.prepare(batch, &free).await;

        // From here until the commit succeeds, memory is ahead of the store, so any failure must lead to a reload.
        self.is_loaded = false;
        let mut failed_keys = BTreeSet::new();
        for (handled, delivery) in deliveries.iter().enumerate() {
            let overtakes = C::COMMITS_DEAD_LETTERS_FIRST
                && failed_keys.contains(&delivery.ordering_key)
                && self.parking.first_in(&delivery.ordering_key).is_none();
            if overtakes {
                return Ok(Some(handled));
            }
            if !self.has_tenant_stopped(delivery) {
                match self.take(delivery, batch, commit).await? {
                    Taken::Handled => continue,
                    Taken::DeadLetter => {
                        failed_keys.insert(&delivery.ordering_key);
                        continue;
                    }
                    Taken::Left if self.must_redo_without_transaction(&deliveries[..handled], delivery) => {
                        return Ok(None);
                    }
                    Taken::Left if self.stopped.is_some() => return Ok(Some(handled)),
                    Taken::Left => {}
                }
            }
            let marking = Marking { consumer: &self.name, handles: self.handles, saved: &self.saved };
            self.tenants.leave(&delivery.record.tenant, delivery.record.position.previous(), marking, commit)?;
        }
        Ok(Some(deliveries.len()))
    }

    fn has_tenant_stopped(&self, Delivery { record, .. }: &Delivery) -> bool {
        self.tenants.has_stopped_at(&record.tenant, record.position)
    }

    /// A consumer that stops at `failed` must not commit the `earlier` events of the same transaction. If there are
    /// any, this arranges that the next batch ends before them.
    fn must_redo_without_transaction(&mut self, earlier: &[Delivery], failed: &Delivery) -> bool {
        let before = before_transaction(earlier, failed);
        if self.options.on_failure != OnFailure::Stop || C::HAS_SIDE_EFFECTS || before == earlier.len() {
            return false;
        }
        match self.tenants.stopped.get_mut(&failed.record.tenant) {
            Some(stop) => stop.from = earlier[before].record.position,
            None => (self.stopped, self.batch_size) = (self.stopped.take().filter(|_| before == 0), before.max(1)),
        }
        self.size_after_success = None;
        true
    }

    /// Commits `batch`, in which records of the `touched` partitions were taken, and moves the cursor to `cursor`.
    pub(super) async fn commit_batch(
        &mut self,
        mut batch: C::Batch,
        mut commit: Commit,
        cursor: Position,
        touched: Partitions,
    ) -> Result<(), Error> {
        let next_size = self.size_after_success.take();
        self.consumer.complete(&mut batch, &mut commit).await?;
        self.consumer.finish(&mut batch, &mut commit);
        let is_far_ahead = self.unsaved(cursor) >= MAX_UNSAVED && self.handles != Partitions::NONE;
        let is_done = if commit.is_empty() && !is_far_ahead && !(C::HAS_SIDE_EFFECTS && touched != Partitions::NONE) {
            (self.cursor, self.is_loaded) = (cursor, true);
            true
        } else {
            self.commit(commit, cursor, if is_far_ahead { self.handles } else { touched }).await?
        };
        self.batch_size = next_size.unwrap_or(self.batch_size);
        if is_done {
            self.consumer.committed(batch);
        }
        Ok(())
    }

    /// Handles the record or makes it a dead letter.
    pub(super) async fn take(
        &mut self,
        delivery: &Delivery,
        batch: &mut C::Batch,
        commit: &mut Commit,
    ) -> Result<Taken, Error> {
        let (position, policy) = (delivery.record.position, self.options.on_failure);
        if let Some(error) = &delivery.routing_error
            && (policy == OnFailure::Stop || self.may_be_for_any_node(delivery))
        {
            return Ok(self.stop(delivery, format!("at position {position}: {error}"), false));
        }
        // A release that could read the record may have made it a dead letter in a partition that has passed it.
        if delivery.lacks_key()
            && self.context.store.get(Table::DeadLetters, &dead_letter::key(&self.name, position)).await?.is_some()
        {
            return Ok(Taken::Handled);
        }
        let letter = match self.holding_up(delivery) {
            Some(_) if self.consumer.hurries(&delivery.record) => {
                self.parking.retry_later(&delivery.ordering_key, Some(Timestamp::MIN));
                return Ok(Taken::Handled);
            }
            Some(first) => {
                self.dead_letter(delivery, true, format!("it waits behind the dead letter at position {first}"), 0)
            }
            None => {
                let Err(error) = self.handle(batch, commit, delivery).await else { return Ok(Taken::Handled) };
                let lacks = self.lack(delivery, &error);
                let letter = match error {
                    HandleError::Interrupted(error) => return Err(error),
                    HandleError::Unhandled(reason) | HandleError::Unknown(reason) => {
                        self.dead_letter(delivery, false, reason, 1)
                    }
                    HandleError::Parked(reason) | HandleError::Stuck(reason) => {
                        StoredDeadLetter { retry_at: None, ..self.dead_letter(delivery, true, reason, 1) }
                    }
                    HandleError::RetryAt(at, error) => StoredDeadLetter {
                        retry_at: Some(at),
                        ..self.dead_letter(delivery, true, error.to_string(), 1)
                    },
                    HandleError::Failed(error) if policy == OnFailure::Stop => {
                        return Ok(self.stop(delivery, format!("at position {position}: {error}"), false));
                    }
                    HandleError::Failed(error) => self.dead_letter(delivery, self.parks_after(1), error.to_string(), 1),
                };
                StoredDeadLetter { lacks, ..letter }
            }
        };
        let holds_stream = letter.lacks_key() && policy != OnFailure::Skip;
        let tenant = &delivery.record.tenant;
        if (holds_stream || letter.parks.is_some()) && self.parking.is_full(tenant, self.options.max_parked) {
            let reason =
                format!("{} events are parked; retry or discard its dead letters", self.parking.parked_of(tenant));
            return Ok(self.stop(delivery, reason, true));
        }
        if let Some(ordering_key) = &letter.parks {
            self.parking.park(tenant, ordering_key.clone(), position, letter.retry_at);
        } else if holds_stream {
            self.parking.hold_stream(&delivery.record);
        }
        tracing::warn!(consumer = self.name, tenant = tenant.name(), %position, reason = letter.reason, "a dead letter");
        letter.store(&self.name, position, commit).map(|()| Taken::DeadLetter)
    }

    /// The dead letter that must be handled before `delivery`, if there is one.
    pub(super) fn holding_up(&self, delivery: &Delivery) -> Option<Position> {
        let same_key = self.parking.first_in(&delivery.ordering_key).filter(|first| *first < delivery.record.position);
        let same_key = same_key.filter(|_| !self.consumer.jumps_queue(&delivery.record));
        same_key.or_else(|| self.parking.unrouted_before(&delivery.record).filter(|_| delivery.routing_error.is_none()))
    }

    pub(super) fn ends_batch(&self, delivery: &Delivery) -> bool {
        let names = &self.options.commit_after;
        !names.is_empty() && delivery.record.body().is_ok_and(|body| names.contains(&body.name))
    }

    pub(super) fn delivery(&self, record: Shared<Decoded>, is_retry: bool) -> Option<Delivery> {
        let (bare_key, routing_error) = match self.consumer.ordering_key(&record) {
            Ok(None) => return None,
            _ if tombstone::is(&record) => (self.consumer.key_of_tombstone(&record)?, None),
            Ok(Some(ordering_key)) => (ordering_key, None),
            Err(error) => (record.bare_stream().into(), Some(error)),
        };
        let partition = self.pin.unwrap_or_else(|| Partition::of_bare(&bare_key).shifted(record.tenant.name()));
        let ordering_key = record.tenant.key(bare_key);
        Some(Delivery {
            record,
            incarnation: self.incarnation,
            ordering_key,
            partition,
            routing_error,
            is_retry,
            failures: 0,
            followed: self.saved.followed(),
            watchdog: self.watchdog.clone(),
        })
    }

    /// Whether the record must stop the consumer on this node. An unreadable record's partition is unknown. A node with
    /// newer code could read the record, find that it is in one of this node's partitions and skip it, and then nobody
    /// would handle it.
    fn may_be_for_any_node(&self, delivery: &Delivery) -> bool {
        self.handles != Partitions::ALL && delivery.lacks_key()
    }

    /// Whether a record that has failed `attempts` times still holds up the later records of its ordering key.
    pub(super) fn parks_after(&self, attempts: u32) -> bool {
        let policy = self.options.on_failure;
        policy != OnFailure::Skip
            && (self.consumer.keeps_order() || retry_at(policy, attempts, self.context.clock.now()).is_some())
    }

    fn dead_letter(&self, delivery: &Delivery, parks: bool, reason: String, attempts: u32) -> StoredDeadLetter {
        let time = self.context.clock.now();
        let retry_at = retry_at(self.options.on_failure, attempts, time).filter(|_| parks && attempts > 0);
        StoredDeadLetter {
            parks: parks.then(|| delivery.ordering_key.clone()),
            partition: delivery.partition,
            tenant: delivery.record.tenant.clone(),
            reason,
            time,
            attempts,
            retry_at,
            lacks: None,
            viewer: None,
        }
    }

    fn stop(&mut self, Delivery { record, .. }: &Delivery, reason: String, is_full: bool) -> Taken {
        tracing::error!(consumer = self.name, tenant = record.tenant.name(), reason, "stopped");
        if record.tenant.is_default() {
            self.stopped = Some(reason);
        } else {
            // A window has no order among its keys, so none of the tenant's records may start there.
            let from = if self.concurrency.is_some() { Position::ZERO } else { record.position };
            self.tenants.stopped.insert(record.tenant.clone(), Stop { from, reason, is_full });
        }
        Taken::Left
    }
}
