//! Retrying and discarding dead letters. A retry's changes and the removal of its dead letter are one commit.
//!
//! The inner `Result` of these methods is the answer to the operator. The outer one is the runner's own failure.

use bombay_runtime::platform::Shared;

use super::Runner;
use crate::engine::consumer::dead_letter::{self, Lack, StoredDeadLetter};
use crate::engine::consumer::options::OnFailure;
use crate::engine::consumer::parking::retry_at;
use crate::engine::consumer::{Consumer, Delivery, HandleError};
use crate::engine::context::residence;
use crate::engine::journal::decoded::Decoded;
use crate::store::port::{Commit, Table};
use crate::{Error, Position, Timestamp};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Attempt {
    /// One that is due, or that an operator asks for.
    Retry,
    /// One at what was unreadable, when a node starts or takes over. It leaves no trace if the record still is.
    Unreadable,
}

impl<C: Consumer> Runner<C> {
    pub(super) async fn retry(&mut self, position: Position, attempt: Attempt) -> Result<Result<(), Error>, Error> {
        loop {
            if let Some(outcome) = self.try_again(position, attempt).await? {
                return Ok(outcome);
            }
        }
    }

    /// Makes one attempt at the dead letter at `position`. Returns `None` if the record's SQL failed in the commit. The
    /// next call then writes that failure into the dead letter.
    async fn try_again(&mut self, position: Position, attempt: Attempt) -> Result<Option<Result<(), Error>>, Error> {
        let mut commit = Commit::default();
        let mut letter = match self.take_own_dead_letter(position, &mut commit).await? {
            Ok(letter) => letter,
            Err(error) => return Ok(Some(Err(error))),
        };
        let (delivery, mut batch) = (self.delivery_at(position, letter.attempts).await?, self.consumer.begin());
        if let Some((key, first)) = letter.parks.as_ref().zip(self.going_first(&letter, position, delivery.as_ref())) {
            self.parking.postpone(key, position);
            let waits = format!("it waits behind the dead letter at position {first}, which must go first");
            return Ok(Some(Err(Error::Invalid(waits))));
        }
        let handled = match &delivery {
            Some(delivery) => self.handle(&mut batch, &mut commit, delivery).await,
            None => Ok(()),
        };
        let lacks = delivery.as_ref().zip(handled.as_ref().err()).and_then(|(delivery, error)| {
            match self.lack(delivery, error)? {
                Lack::Key { .. } if letter.lacks_key() => letter.lacks,
                // Another release has found the key, so the letter keeps its place in that key's queue.
                _ => Some(Lack::Content),
            }
        });
        if attempt == Attempt::Unreadable && lacks == letter.lacks {
            return Ok(Some(Err(Error::Unreadable(letter.reason))));
        }
        self.is_loaded = false;
        // Only loading works out which streams are held up, and puts a letter into the middle of a queue.
        let (mut must_reload, was_unreadable) = (letter.lacks_key(), letter.lacks.is_some());
        letter.count_attempt(lacks);
        let handled = match delivery.as_ref().and_then(|delivery| delivery.routing_error.clone()) {
            Some(error) if lacks == Some(Lack::Content) => Err(HandleError::Failed(error)),
            _ => handled,
        };
        let own_retry = match handled {
            Err(HandleError::Parked(_) | HandleError::Stuck(_)) => Some(None),
            Err(HandleError::RetryAt(at, _)) => Some(Some(at)),
            _ => None,
        };
        let (outcome, parks) = match handled {
            Ok(()) => (Ok(()), false),
            Err(HandleError::Interrupted(error)) => return Err(error),
            Err(HandleError::Unhandled(reason) | HandleError::Unknown(reason)) => (Err(Error::Handler(reason)), false),
            Err(HandleError::Parked(reason) | HandleError::Stuck(reason)) => (Err(Error::Handler(reason)), true),
            Err(HandleError::RetryAt(_, error)) => (Err(error), true),
            Err(HandleError::Failed(error)) => (Err(error), self.parks_after(letter.attempts)),
        };
        self.consumer.complete(&mut batch, &mut commit).await?;
        self.consumer.finish(&mut batch, &mut commit);
        if !parks {
            self.release(&mut letter, position, &mut commit).await?;
        } else if was_unreadable && lacks.is_none() && letter.parks.is_none() {
            // The record has been read for the first time, so its retries are still to come.
            (letter.parks, must_reload) = (delivery.map(|delivery| delivery.ordering_key), true);
        }
        if let Err(error) = &outcome {
            (letter.reason, letter.time) = (error.to_string(), self.context.clock.now());
            letter.retry_at = own_retry
                .unwrap_or(retry_at(self.options.on_failure, letter.attempts, letter.time))
                .filter(|_| letter.parks.is_some());
            if let Some(ordering_key) = &letter.parks {
                self.parking.retry_later(ordering_key, letter.retry_at);
            }
            letter.store(&self.name, position, &mut commit)?;
        }
        let is_stored = self.commit(commit, self.cursor, self.handles).await?;
        self.is_loaded &= !must_reload;
        Ok(is_stored.then(|| self.consumer.committed(batch)).map(|()| outcome))
    }

    /// The record of the dead letter at `position`, if retrying that would call the consumer.
    pub(super) async fn retry_to_call(&mut self, position: Position) -> Result<Option<Delivery>, Error> {
        let letter = self.take_dead_letter(position, &mut Commit::default()).await?;
        let is_open =
            |letter: &StoredDeadLetter| self.handles.has(letter.partition) && !self.tenants.holds(&letter.tenant, true);
        let Some(letter) = letter.filter(is_open) else { return Ok(None) };
        let delivery =
            self.delivery_at(position, letter.attempts).await?.filter(|delivery| delivery.routing_error.is_none());
        Ok(delivery.filter(|delivery| self.going_first(&letter, position, Some(delivery)).is_none()))
    }

    /// The record at `position` for a retry, or `None` if it is no longer for this consumer or has been purged.
    pub(super) async fn delivery_at(&mut self, position: Position, failures: u32) -> Result<Option<Delivery>, Error> {
        let record = match self.context.store.record_at(position).await {
            Err(Error::NotFound) => return Ok(None),
            record => record?,
        };
        Ok(self.delivery(Shared::new(Decoded::new(record)), true).map(|delivery| Delivery { failures, ..delivery }))
    }

    /// The dead letter that `letter`, which is at `position`, waits behind.
    fn going_first(
        &self,
        letter: &StoredDeadLetter,
        position: Position,
        delivery: Option<&Delivery>,
    ) -> Option<Position> {
        let first_of_key = self.parking.first_in(letter.parks.as_ref()?).filter(|first| *first != position);
        first_of_key.or_else(|| self.parking.unrouted_before(&delivery?.record))
    }

    pub(super) async fn discard(&mut self, position: Position) -> Result<Result<(), Error>, Error> {
        let mut commit = Commit::default();
        let mut letter = match self.take_own_dead_letter(position, &mut commit).await? {
            Ok(letter) => letter,
            Err(error) => return Ok(Err(error)),
        };
        match self.consumer.discarding(position, &mut commit).await {
            Err(refusal @ Error::Invalid(_)) => return Ok(Err(refusal)),
            discarding => discarding?,
        }
        self.is_loaded = false;
        self.release(&mut letter, position, &mut commit).await?;
        self.commit(commit, self.cursor, self.handles).await?;
        self.is_loaded &= !letter.lacks_key();
        Ok(Ok(()))
    }

    /// As `take_dead_letter`, but it is an error if there is no such dead letter, another node holds its partition, or
    /// its tenant is suspended. A call that has ended before the suspension is still committed.
    async fn take_own_dead_letter(
        &mut self,
        position: Position,
        commit: &mut Commit,
    ) -> Result<Result<StoredDeadLetter, Error>, Error> {
        let letter = self.take_dead_letter(position, commit).await?.ok_or(Error::NotFound);
        // If the dead letter is gone, `parking` may still hold up its ordering key, so the runner must reload.
        self.is_loaded &= letter.is_ok();
        let has_ended = self.window.get(position).is_some_and(|slot| slot.is_finished());
        Ok(letter.and_then(|letter| {
            let is_paused =
                self.tenants.holds(&letter.tenant, true) && !(has_ended && self.tenants.is_writable(&letter.tenant));
            match self.handles.has(letter.partition) {
                false => Err(Error::Moved),
                true if is_paused => Err(residence::paused(&letter.tenant)),
                true => Ok(letter),
            }
        }))
    }

    /// Reads a dead letter and removes it in `commit`, which conflicts if the dead letter has changed by then.
    async fn take_dead_letter(
        &mut self,
        position: Position,
        commit: &mut Commit,
    ) -> Result<Option<StoredDeadLetter>, Error> {
        let key = dead_letter::key(&self.name, position);
        let Some(bytes) = self.context.store.get(Table::DeadLetters, &key).await? else { return Ok(None) };
        let letter = StoredDeadLetter::decode(&bytes)?;
        residence::fence(&letter.tenant, commit);
        commit.expect(Table::DeadLetters, key.clone(), Some(bytes));
        commit.delete(Table::DeadLetters, key);
        Ok(Some(letter))
    }

    /// Stops `letter` from holding up its ordering key: the next record that waits behind it becomes due. This also
    /// resumes a consumer that stopped because too many records were parked.
    async fn release(
        &mut self,
        letter: &mut StoredDeadLetter,
        position: Position,
        commit: &mut Commit,
    ) -> Result<(), Error> {
        if self.options.on_failure != OnFailure::Stop && (letter.parks.is_some() || letter.lacks_key()) {
            self.stopped.take_if(|_| letter.tenant.is_default());
            // Going on costs a read of the log, so a tenant waits until that is worth it.
            let has_room = self.parking.parked_of(&letter.tenant) <= self.options.max_parked / 2 + 1;
            self.tenants
                .resume(|tenant, stop| *tenant == letter.tenant && has_room && (stop.is_full || letter.lacks_key()));
        }
        let Some(ordering_key) = letter.parks.take() else { return Ok(()) };
        if let Some(next) = self.parking.release(&ordering_key, position)
            && let Some(waiting) = self.take_dead_letter(next, commit).await?
        {
            StoredDeadLetter { retry_at: Some(Timestamp::MIN), ..waiting }.store(&self.name, next, commit)?;
        }
        Ok(())
    }
}
