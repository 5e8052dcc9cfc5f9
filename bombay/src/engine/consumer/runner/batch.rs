//! One batch of a consumer: the records after its cursor, and the commit that passes them.

use super::Runner;
use crate::engine::consumer::letter::Letter;
use crate::engine::consumer::options::OnFailure;
use crate::engine::consumer::parking::retry_at;
use crate::engine::consumer::{Consumer, Delivery, Setback};
use crate::engine::record::Body;
use crate::store::port::Commit;
use crate::{Error, Position};

/// How far the cursor may run ahead of the checkpoint over records that change nothing.
const UNSAVED: u64 = 10_000;

impl<C: Consumer> Runner<C> {
    /// `end` was the log's head before this read, so an unused position up to it stays unused.
    pub(super) async fn advance(&mut self, end: Position) -> Result<(), Error> {
        let (deliveries, mut cursor) = self.read(end).await?;
        let mut work = C::Work::default();
        let free: Vec<&Delivery> = deliveries.iter().filter(|delivery| self.parked_lane(delivery).is_none()).collect();
        self.consumer.prepare(&mut work, &free).await;

        let mut commit = Commit::default();
        // What is in memory now runs ahead of the store, until the commit is through.
        self.loaded = false;
        let mut handled = false;
        for delivery in &deliveries {
            let position = delivery.record.position;
            let letter = match self.parked_lane(delivery) {
                Some((lane, first)) => {
                    self.letter(Some(lane), format!("it waits behind the dead letter at position {first}"), 0)
                }
                None => match Self::handle(&self.consumer, &mut work, delivery).await {
                    Ok(()) => {
                        handled = true;
                        continue;
                    }
                    Err(Setback::Interrupted(error)) => return Err(error),
                    Err(Setback::Unwanted(reason)) => self.letter(None, reason, 1),
                    Err(Setback::Failed(error)) if self.options.on_failure == OnFailure::Stop => {
                        cursor = self.stop_before(position, &format!("at position {position}: {error}"));
                        break;
                    }
                    Err(Setback::Failed(error)) => {
                        let parks = (self.options.on_failure != OnFailure::Skip).then_some(&delivery.lane[..]);
                        self.letter(parks, error.to_string(), 1)
                    }
                },
            };
            if let Some(lane) = &letter.parks {
                if self.parking.parked() >= self.options.max_parked {
                    let reason =
                        format!("{} events are parked; retry or discard its dead letters", self.parking.parked());
                    cursor = self.stop_before(position, &reason);
                    break;
                }
                self.parking.park(lane.clone(), position, letter.retry_at);
            }
            tracing::warn!(consumer = self.name, %position, reason = letter.reason, "a dead letter");
            letter.store(&self.name, position, &mut commit)?;
        }
        self.consumer.finish(&mut work, &mut commit);

        let far_ahead = cursor.get() - self.saved.unwrap_or_default().get() >= UNSAVED;
        if !commit.is_empty() || far_ahead || (handled && C::ACTS_OUTSIDE) {
            self.commit(commit, cursor).await?;
            self.consumer.committed(work);
        }
        (self.cursor, self.loaded) = (cursor, true);
        Ok(())
    }

    /// The records that are routed here, and the position that the batch ends at.
    async fn read(&mut self, end: Position) -> Result<(Vec<Delivery>, Position), Error> {
        let page = self.core.store.log(self.cursor, self.options.commit_every).await?;
        let (mut deliveries, mut last) = (Vec::new(), self.cursor);
        for record in page.items {
            last = record.position;
            let Some(lane) = self.consumer.lane(&record) else { continue };
            let names = &self.options.commit_after;
            let ends_batch = !names.is_empty() && Body::of(&record).is_ok_and(|body| names.contains(&body.name));
            deliveries.push(Delivery { record, lane, is_retry: false });
            if ends_batch {
                return Ok((deliveries, last));
            }
        }
        Ok((deliveries, if page.more { last } else { last.max(end) }))
    }

    /// A record whose lane could not be worked out parks its source's stream, so both are checked.
    fn parked_lane<'a>(&self, delivery: &'a Delivery) -> Option<(&'a [u8], Position)> {
        [&delivery.lane, &delivery.record.stream]
            .into_iter()
            .find_map(|lane| Some((&lane[..], self.parking.first_in(lane)?)))
    }

    fn letter(&self, parks: Option<&[u8]>, reason: String, attempts: u32) -> Letter {
        let time = self.core.clock.now();
        let retry_at = retry_at(self.options.on_failure, attempts, time).filter(|_| parks.is_some() && attempts > 0);
        Letter { parks: parks.map(<[u8]>::to_vec), reason, time, attempts, retry_at }
    }

    fn stop_before(&mut self, position: Position, reason: &str) -> Position {
        tracing::error!(consumer = self.name, reason, "stopped");
        self.stopped = Some(reason.into());
        Position::new(position.get() - 1)
    }
}
