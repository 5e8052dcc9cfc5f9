//! One batch of a consumer: reading the records after its cursor, handling them, and committing with the checkpoint.

use std::collections::BTreeSet;
use std::time::Duration;

use bombay_runtime::platform::{Shared, Stopwatch};

use super::Runner;
use crate::engine::consumer::dead_letter::{self, StoredDeadLetter};
use crate::engine::consumer::options::OnFailure;
use crate::engine::consumer::parking::retry_at;
use crate::engine::consumer::tail::Wanted;
use crate::engine::consumer::{Consumer, Delivery, HandleError};
use crate::engine::journal::decoded::Decoded;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Table};
use crate::{Error, Position, Timestamp};

/// How far the cursor may run ahead of the stored checkpoint, over records that change nothing, before the checkpoint
/// is saved anyway.
const MAX_UNSAVED: u64 = 10_000;
/// After this long, a batch with side effects commits what it has done, so that a crash repeats little.
const MAX_DURATION: Duration = Duration::from_secs(1);

pub(super) enum Taken {
    Handled,
    DeadLetter,
    /// The record is left for later, and the batch ends before it.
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
        let (deliveries, mut cursor) = self.read(self.cursor, end, self.batch_size).await?;
        // Only a batch that succeeds undoes this.
        let size = std::mem::replace(&mut self.batch_size, deliveries.len().div_ceil(4).max(1));
        let (mut batch, mut commit) = (self.consumer.begin(), Commit::default());
        let free: Vec<&Delivery> = deliveries.iter().filter(|delivery| self.holding_up(delivery).is_none()).collect();
        self.consumer.prepare(&mut batch, &free).await;

        // From here until the commit succeeds, memory is ahead of the store, so any failure must lead to a reload.
        self.is_loaded = false;
        let (taken, mut handled, mut failed_keys) = (Stopwatch::start(), 0, BTreeSet::new());
        for delivery in &deliveries {
            let position = delivery.record.position;
            let is_enough =
                C::HAS_SIDE_EFFECTS && handled > 0 && (taken.elapsed() > MAX_DURATION || self.context.is_stopping());
            let overtakes = C::COMMITS_DEAD_LETTERS_FIRST
                && failed_keys.contains(&delivery.ordering_key)
                && self.parking.first_in(&delivery.ordering_key).is_none();
            let must_end = is_enough || overtakes;
            match if must_end { Taken::Left } else { self.take(delivery, &mut batch, &mut commit).await? } {
                Taken::Handled => {}
                Taken::DeadLetter => _ = failed_keys.insert(&delivery.ordering_key),
                Taken::Left => {
                    // A consumer that stops at a failure must not commit a part of a transaction, so the batch is
                    // dropped. A shorter one takes what is before the transaction.
                    let before = before_transaction(&deliveries[..handled], delivery);
                    let has_failed = self.stopped.is_some() && self.options.on_failure == OnFailure::Stop;
                    if has_failed && !C::HAS_SIDE_EFFECTS && before < handled {
                        self.stopped = self.stopped.take().filter(|_| before == 0);
                        self.batch_size = before.max(1);
                        return Ok(());
                    }
                    cursor = position.previous();
                    break;
                }
            }
            handled += 1;
        }
        let touched = deliveries[..handled].iter().map(|delivery| delivery.partition).collect();
        self.commit_batch(batch, commit, cursor, touched).await?;
        // It grows back slowly, since each batch that is too large may take the store's whole time limit to fail.
        self.batch_size = size.saturating_add(size / 8 + 1).min(self.options.commit_every);
        Ok(())
    }

    /// Commits `batch`, in which records of the `touched` partitions were taken, and moves the cursor to `cursor`.
    pub(super) async fn commit_batch(
        &mut self,
        mut batch: C::Batch,
        mut commit: Commit,
        cursor: Position,
        touched: Partitions,
    ) -> Result<(), Error> {
        self.consumer.complete(&mut batch, &mut commit).await?;
        self.consumer.finish(&mut batch, &mut commit);
        let is_far_ahead = self.unsaved(cursor) >= MAX_UNSAVED && self.handles != Partitions::NONE;
        if commit.is_empty() && !is_far_ahead && !(C::HAS_SIDE_EFFECTS && touched != Partitions::NONE) {
            (self.cursor, self.is_loaded) = (cursor, true);
        } else if !self.commit(commit, cursor, if is_far_ahead { self.handles } else { touched }).await? {
            return Ok(());
        }
        self.consumer.committed(batch);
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
            return Ok(self.stop(format!("at position {position}: {error}")));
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
                        return Ok(self.stop(format!("at position {position}: {error}")));
                    }
                    HandleError::Failed(error) => self.dead_letter(delivery, self.parks_after(1), error.to_string(), 1),
                };
                StoredDeadLetter { lacks, ..letter }
            }
        };
        let holds_stream = letter.lacks_key() && policy != OnFailure::Skip;
        if (holds_stream || letter.parks.is_some()) && self.parking.parked() >= self.options.max_parked {
            return Ok(
                self.stop(format!("{} events are parked; retry or discard its dead letters", self.parking.parked()))
            );
        }
        if let Some(ordering_key) = &letter.parks {
            self.parking.park(ordering_key.clone(), position, letter.retry_at);
        } else if holds_stream {
            self.parking.hold_stream(delivery.record.stream.clone(), position);
        }
        tracing::warn!(consumer = self.name, %position, reason = letter.reason, "a dead letter");
        letter.store(&self.name, position, commit).map(|()| Taken::DeadLetter)
    }

    /// The dead letter that must be handled before `delivery`, if there is one.
    pub(super) fn holding_up(&self, delivery: &Delivery) -> Option<Position> {
        let same_key = self.parking.first_in(&delivery.ordering_key).filter(|first| *first < delivery.record.position);
        let same_key = same_key.filter(|_| !self.consumer.jumps_queue(&delivery.record));
        same_key.or_else(|| self.parking.unrouted_before(&delivery.record).filter(|_| delivery.routing_error.is_none()))
    }

    /// Reads up to `limit` records above `after`. Returns those that this runner is to handle, and the position up to
    /// which it has read.
    pub(super) async fn read(
        &mut self,
        after: Position,
        end: Position,
        limit: usize,
    ) -> Result<(Vec<Delivery>, Position), Error> {
        let mut span =
            self.tail.read(&self.context, Wanted { incarnation: self.incarnation, after, end, limit }).await?;
        let (mut deliveries, mut last) = (Vec::new(), span.records.last().cloned());
        for delivery in span.records.into_iter().filter_map(|record| self.own_delivery(record)) {
            let ends_at = self.ends_batch(&delivery).then(|| delivery.record.clone());
            deliveries.push(delivery);
            if let Some(record) = ends_at {
                (span.until, last) = (record.position, Some(record));
                break;
            }
        }
        // A batch takes all events of a transaction or none, so that no reader of a view sees half of it. The position
        // `end` is that of a commit's last record.
        if let Some(last) = last.filter(|last| !C::HAS_SIDE_EFFECTS && last.position == span.until && span.until != end)
        {
            let rest = self.tail.rest_of_transaction(&self.context, self.incarnation, &last).await?;
            span.until = rest.last().map_or(span.until, |record| record.position);
            deliveries.extend(rest.into_iter().filter_map(|record| self.own_delivery(record)));
        }
        // A side effect cannot be taken back, so it must not follow from a record that a failover could still lose.
        if let Some(last) = deliveries.last().filter(|_| C::HAS_SIDE_EFFECTS) {
            self.context.confirm_log(self.incarnation, last.record.position).await?;
        }
        Ok((deliveries, span.until))
    }

    /// The delivery of `record`, if this runner is to handle it.
    fn own_delivery(&self, record: Shared<Decoded>) -> Option<Delivery> {
        self.delivery(record, false).filter(|delivery @ Delivery { record, partition, .. }| {
            (self.handles.has(*partition) && record.position > self.saved.of(*partition)) || delivery.lacks_key()
        })
    }

    pub(super) fn ends_batch(&self, delivery: &Delivery) -> bool {
        let names = &self.options.commit_after;
        !names.is_empty() && delivery.record.body().is_ok_and(|body| names.contains(&body.name))
    }

    pub(super) fn delivery(&self, record: Shared<Decoded>, is_retry: bool) -> Option<Delivery> {
        let (ordering_key, routing_error) = match self.consumer.ordering_key(&record) {
            Ok(ordering_key) => (ordering_key?, None),
            Err(error) => (record.stream.clone(), Some(error)),
        };
        let partition = self.pin.unwrap_or_else(|| Partition::of(&ordering_key));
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
            reason,
            time,
            attempts,
            retry_at,
            lacks: None,
        }
    }

    fn stop(&mut self, reason: String) -> Taken {
        tracing::error!(consumer = self.name, reason, "stopped");
        self.stopped = Some(reason);
        Taken::Left
    }
}
