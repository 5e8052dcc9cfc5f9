//! One batch of a consumer: reading the records after its cursor, handling them, and committing with the checkpoint.

use std::collections::BTreeSet;
use std::time::Duration;

use bombay_runtime::platform::Stopwatch;

use super::Runner;
use crate::engine::consumer::dead_letter::{self, StoredDeadLetter};
use crate::engine::consumer::options::OnFailure;
use crate::engine::consumer::parking::retry_at;
use crate::engine::consumer::{Consumer, Delivery, HandleError};
use crate::engine::journal::record::Body;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Record, Table};
use crate::{Error, Position};

/// How far the cursor may run ahead of the stored checkpoint, over records that change nothing, before the checkpoint
/// is saved anyway.
const MAX_UNSAVED: u64 = 10_000;
/// After this long, a batch with side effects commits what it has done, so that a crash repeats little.
const MAX_DURATION: Duration = Duration::from_secs(1);

enum Taken {
    Handled,
    DeadLetter,
    /// The record is left for later, and the batch ends before it.
    Left,
}

impl<C: Consumer> Runner<C> {
    /// Handles one batch. `end` is the log's last position from before the batch is read. A position up to `end` that
    /// has no record will never get one, so the cursor may pass it.
    pub(super) async fn advance(&mut self, end: Position) -> Result<(), Error> {
        let (deliveries, mut cursor) = self.read(end).await?;
        // A side effect cannot be taken back, so it must not follow from a record that a failover could still lose.
        if let Some(last) = deliveries.last().filter(|_| C::HAS_SIDE_EFFECTS) {
            self.context.confirm_log(self.incarnation, last.record.position).await?;
        }
        let (mut batch, mut commit) = (C::Batch::default(), Commit::default());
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
                    cursor = Position::new(position.get() - 1);
                    break;
                }
            }
            handled += 1;
        }
        self.consumer.finish(&mut batch, &mut commit);

        let is_far_ahead = self.unsaved(cursor) >= MAX_UNSAVED;
        if commit.is_empty() && !is_far_ahead && !(C::HAS_SIDE_EFFECTS && handled > 0) {
            (self.cursor, self.is_loaded) = (cursor, true);
            return Ok(());
        }
        let touched =
            if is_far_ahead { self.handles } else { deliveries.iter().map(|delivery| delivery.partition).collect() };
        if self.commit(commit, cursor, touched).await? {
            self.consumer.committed(batch);
        }
        Ok(())
    }

    /// Handles the record or makes it a dead letter.
    async fn take(&mut self, delivery: &Delivery, batch: &mut C::Batch, commit: &mut Commit) -> Result<Taken, Error> {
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
            Some(first) => {
                self.dead_letter(delivery, true, format!("it waits behind the dead letter at position {first}"), 0)
            }
            None => {
                let Err(error) = self.handle(batch, delivery).await else { return Ok(Taken::Handled) };
                let lacks = self.lack(delivery, &error);
                let letter = match error {
                    HandleError::Interrupted(error) => return Err(error),
                    HandleError::Unhandled(reason) | HandleError::Unknown(reason) => {
                        self.dead_letter(delivery, false, reason, 1)
                    }
                    HandleError::Parked(reason) => {
                        StoredDeadLetter { retry_at: None, ..self.dead_letter(delivery, true, reason, 1) }
                    }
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
    fn holding_up(&self, delivery: &Delivery) -> Option<Position> {
        let same_key = self.parking.first_in(&delivery.ordering_key);
        same_key.or_else(|| self.parking.unrouted_before(&delivery.record).filter(|_| delivery.routing_error.is_none()))
    }

    /// Reads the records that this runner is to handle, and returns them with the position at which the batch ends.
    async fn read(&mut self, end: Position) -> Result<(Vec<Delivery>, Position), Error> {
        let page = self.context.store.log(self.cursor, self.options.commit_every).await?;
        let (mut deliveries, mut last) = (Vec::new(), self.cursor);
        for record in page.items {
            last = record.position;
            let Some(delivery) = self.delivery(record, false) else { continue };
            let is_mine = self.handles.has(delivery.partition) && last > self.saved.of(delivery.partition);
            if !is_mine && !delivery.lacks_key() {
                continue;
            }
            let names = &self.options.commit_after;
            let ends_batch =
                !names.is_empty() && Body::of(&delivery.record).is_ok_and(|body| names.contains(&body.name));
            deliveries.push(delivery);
            if ends_batch {
                return Ok((deliveries, last));
            }
        }
        Ok((deliveries, if page.more { last } else { last.max(end) }))
    }

    pub(super) fn delivery(&self, record: Record, is_retry: bool) -> Option<Delivery> {
        let (ordering_key, routing_error) = match self.consumer.ordering_key(&record) {
            Ok(ordering_key) => (ordering_key?, None),
            Err(error) => (record.stream.clone(), Some(error)),
        };
        let partition = self.consumer.pinned_to().unwrap_or_else(|| Partition::of(&ordering_key));
        Some(Delivery {
            record,
            incarnation: self.incarnation,
            ordering_key,
            partition,
            routing_error,
            is_retry,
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
