//! A dead letter's second chance. Its effect and its removal are one commit.

use super::Runner;
use crate::domain::codec;
use crate::engine::consumer::letter::{self, Letter};
use crate::engine::consumer::options::OnFailure;
use crate::engine::consumer::parking::retry_at;
use crate::engine::consumer::{Consumer, Setback};
use crate::store::port::{Commit, Table};
use crate::{Error, Position, Timestamp};

impl<C: Consumer> Runner<C> {
    pub(super) async fn retry(&mut self, position: Position) -> Result<Result<(), Error>, Error> {
        loop {
            if let Some(outcome) = self.try_again(position).await? {
                return Ok(outcome);
            }
        }
    }

    /// `None` if its SQL failed in the commit, which the next try will record.
    async fn try_again(&mut self, position: Position) -> Result<Option<Result<(), Error>>, Error> {
        let mut commit = Commit::default();
        let mut letter = match self.own_letter(position, &mut commit).await? {
            Ok(letter) => letter,
            Err(error) => return Ok(Some(Err(error))),
        };
        if let Some(first) =
            letter.parks.as_ref().and_then(|lane| self.parking.first_in(lane)).filter(|first| *first != position)
        {
            return Ok(Some(Err(Error::Invalid(format!(
                "it waits behind the dead letter at position {first}, which must go first"
            )))));
        }
        let (record, mut work) = (self.core.store.record_at(position).await?, C::Work::default());
        let handled = match self.delivery(record, true) {
            Some(delivery) => self.handle(&mut work, &delivery).await,
            None => Ok(()),
        };
        self.loaded = false;
        letter.attempts = letter.attempts.saturating_add(1);
        let is_held = matches!(handled, Err(Setback::Held(_)));
        let (outcome, parks) = match handled {
            Ok(()) => (Ok(()), false),
            Err(Setback::Interrupted(error)) => return Err(error),
            Err(Setback::Unwanted(reason)) => (Err(Error::Handler(reason)), false),
            Err(Setback::Held(reason)) => (Err(Error::Handler(reason)), true),
            Err(Setback::Failed(error)) => (Err(error), self.parks_after(letter.attempts)),
        };
        self.consumer.finish(&mut work, &mut commit);
        if !parks {
            self.release(&mut letter, position, &mut commit).await?;
        }
        if let Err(error) = &outcome {
            (letter.reason, letter.time) = (error.to_string(), self.core.clock.now());
            letter.retry_at = retry_at(self.options.on_failure, letter.attempts, letter.time)
                .filter(|_| letter.parks.is_some() && !is_held);
            if let Some(lane) = &letter.parks {
                self.parking.retry_later(lane, letter.retry_at);
            }
            letter.store(&self.name, position, &mut commit)?;
        }
        let is_stored = self.commit(commit, self.cursor, self.covers).await?;
        Ok(is_stored.then(|| self.consumer.committed(work)).map(|()| outcome))
    }

    pub(super) async fn discard(&mut self, position: Position) -> Result<Result<(), Error>, Error> {
        let mut commit = Commit::default();
        let mut letter = match self.own_letter(position, &mut commit).await? {
            Ok(letter) => letter,
            Err(error) => return Ok(Err(error)),
        };
        self.loaded = false;
        self.release(&mut letter, position, &mut commit).await?;
        self.commit(commit, self.cursor, self.covers).await.map(|_| Ok(()))
    }

    async fn own_letter(&mut self, position: Position, commit: &mut Commit) -> Result<Result<Letter, Error>, Error> {
        let letter = self.take_letter(position, commit).await?.ok_or(Error::NotFound);
        // Memory may still hold a lane up for it.
        self.loaded &= letter.is_ok();
        Ok(letter.and_then(|letter| if self.covers.has(letter.partition) { Ok(letter) } else { Err(Error::Moved) }))
    }

    /// Reads a letter and removes it in `commit`, which conflicts if the letter has changed by then.
    async fn take_letter(&mut self, position: Position, commit: &mut Commit) -> Result<Option<Letter>, Error> {
        let key = letter::key(&self.name, position);
        let Some(bytes) = self.core.store.get(Table::DeadLetters, &key).await? else { return Ok(None) };
        let letter = codec::decode(&bytes)?;
        commit.expect(Table::DeadLetters, key.clone(), Some(bytes));
        commit.delete(Table::DeadLetters, key);
        Ok(Some(letter))
    }

    /// Lets the letter's lane move on, and with it a consumer that stopped because too much was parked.
    async fn release(&mut self, letter: &mut Letter, position: Position, commit: &mut Commit) -> Result<(), Error> {
        let Some(lane) = letter.parks.take() else { return Ok(()) };
        if self.options.on_failure != OnFailure::Stop {
            self.stopped = None;
        }
        if let Some(next) = self.parking.release(&lane, position)
            && let Some(waiting) = self.take_letter(next, commit).await?
        {
            Letter { retry_at: Some(Timestamp::MIN), ..waiting }.store(&self.name, next, commit)?;
        }
        Ok(())
    }
}
