//! One batch of a consumer: the records after its cursor, and the commit that passes them.

use std::collections::BTreeSet;
use std::time::Duration;

use bombay_runtime::platform::Stopwatch;

use super::Runner;
use crate::engine::consumer::letter::Letter;
use crate::engine::consumer::options::OnFailure;
use crate::engine::consumer::parking::retry_at;
use crate::engine::consumer::{Consumer, Delivery, Setback};
use crate::engine::record::Body;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::{Commit, Record};
use crate::{Error, Position};

/// How far the cursor may run ahead of the checkpoint over records that change nothing.
const UNSAVED: u64 = 10_000;
/// A batch of slow records commits what it has done after this long.
const LONGEST: Duration = Duration::from_secs(1);

enum Taken {
    Handled,
    DeadLetter,
    /// The batch ends before the record.
    Not,
}

impl<C: Consumer> Runner<C> {
    /// `end` was the log's head before this read, so an unused position up to it stays unused.
    pub(super) async fn advance(&mut self, end: Position) -> Result<(), Error> {
        let (deliveries, mut cursor) = self.read(end).await?;
        let (mut work, mut commit) = (C::Work::default(), Commit::default());
        let free: Vec<&Delivery> =
            deliveries.iter().filter(|delivery| self.parking.first_in(&delivery.lane).is_none()).collect();
        self.consumer.prepare(&mut work, &free).await;

        // What is in memory now runs ahead of the store, until the commit is through.
        self.loaded = false;
        let (taken, mut handled, mut failed_lanes) = (Stopwatch::start(), 0, BTreeSet::new());
        for delivery in &deliveries {
            let position = delivery.record.position;
            let is_enough = C::ACTS_OUTSIDE && handled > 0 && (taken.elapsed() > LONGEST || *self.core.stop.borrow());
            let overtakes = C::COMMITS_LETTERS_FIRST
                && failed_lanes.contains(&delivery.lane)
                && self.parking.first_in(&delivery.lane).is_none();
            match if is_enough || overtakes { Taken::Not } else { self.take(delivery, &mut work, &mut commit).await? } {
                Taken::Handled => {}
                Taken::DeadLetter => _ = failed_lanes.insert(&delivery.lane),
                Taken::Not => {
                    cursor = Position::new(position.get() - 1);
                    break;
                }
            }
            handled += 1;
        }
        self.consumer.finish(&mut work, &mut commit);

        let is_far_ahead = self.unsaved(cursor) >= UNSAVED;
        if commit.is_empty() && !is_far_ahead && !(C::ACTS_OUTSIDE && handled > 0) {
            (self.cursor, self.loaded) = (cursor, true);
            return Ok(());
        }
        let touched =
            if is_far_ahead { self.covers } else { deliveries.iter().map(|delivery| delivery.partition).collect() };
        if self.commit(commit, cursor, touched).await? {
            self.consumer.committed(work);
        }
        Ok(())
    }

    /// Handles the record or makes it a dead letter.
    async fn take(&mut self, delivery: &Delivery, work: &mut C::Work, commit: &mut Commit) -> Result<Taken, Error> {
        let (position, policy) = (delivery.record.position, self.options.on_failure);
        if let Some(error) = &delivery.unplaced
            && (policy == OnFailure::Stop || self.may_be_for_any_node(error))
        {
            return Ok(self.stop(format!("at position {position}: {error}")));
        }
        let letter = match self.parking.first_in(&delivery.lane) {
            Some(first) => {
                self.letter(delivery, true, format!("it waits behind the dead letter at position {first}"), 0)
            }
            None => match self.handle(work, delivery).await {
                Ok(()) => return Ok(Taken::Handled),
                Err(Setback::Interrupted(error)) => return Err(error),
                Err(Setback::Unwanted(reason)) => self.letter(delivery, false, reason, 1),
                Err(Setback::Held(reason)) => Letter { retry_at: None, ..self.letter(delivery, true, reason, 1) },
                Err(Setback::Failed(error)) if policy == OnFailure::Stop => {
                    return Ok(self.stop(format!("at position {position}: {error}")));
                }
                Err(Setback::Failed(error)) => self.letter(delivery, self.parks_after(1), error.to_string(), 1),
            },
        };
        if let Some(lane) = &letter.parks {
            if self.parking.parked() >= self.options.max_parked {
                return Ok(self
                    .stop(format!("{} events are parked; retry or discard its dead letters", self.parking.parked())));
            }
            self.parking.park(lane.clone(), position, letter.retry_at);
        }
        tracing::warn!(consumer = self.name, %position, reason = letter.reason, "a dead letter");
        letter.store(&self.name, position, commit).map(|()| Taken::DeadLetter)
    }

    /// The records that are routed here, and the position that the batch ends at.
    async fn read(&mut self, end: Position) -> Result<(Vec<Delivery>, Position), Error> {
        let page = self.core.store.log(self.cursor, self.options.commit_every).await?;
        let (mut deliveries, mut last) = (Vec::new(), self.cursor);
        for record in page.items {
            last = record.position;
            let Some(delivery) = self.delivery(record, false) else { continue };
            let is_mine = self.covers.has(delivery.partition) && last > self.saved.of(delivery.partition);
            if !is_mine && !delivery.unplaced.as_ref().is_some_and(|error| self.may_be_for_any_node(error)) {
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
        let (lane, unplaced) = match self.consumer.lane(&record) {
            Ok(lane) => (lane?, None),
            Err(error) => (record.stream.clone(), Some(error)),
        };
        let partition = self.consumer.pinned().unwrap_or_else(|| Partition::of(&lane));
        Some(Delivery { record, lane, partition, unplaced, is_retry })
    }

    /// A node with newer code may read the record and find that it belongs here, so it cannot be passed over.
    fn may_be_for_any_node(&self, error: &Error) -> bool {
        self.covers != Partitions::ALL && matches!(error, Error::Unreadable(_))
    }

    /// Whether a record that has failed this often still holds up its lane.
    pub(super) fn parks_after(&self, attempts: u32) -> bool {
        let policy = self.options.on_failure;
        policy != OnFailure::Skip
            && (self.consumer.keeps_order() || retry_at(policy, attempts, self.core.clock.now()).is_some())
    }

    fn letter(&self, delivery: &Delivery, parks: bool, reason: String, attempts: u32) -> Letter {
        let time = self.core.clock.now();
        let retry_at = retry_at(self.options.on_failure, attempts, time).filter(|_| parks && attempts > 0);
        Letter {
            parks: parks.then(|| delivery.lane.clone()),
            partition: delivery.partition,
            reason,
            time,
            attempts,
            retry_at,
        }
    }

    fn stop(&mut self, reason: String) -> Taken {
        tracing::error!(consumer = self.name, reason, "stopped");
        self.stopped = Some(reason);
        Taken::Not
    }
}
