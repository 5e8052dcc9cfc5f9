//! A dead letter's second chance. Its effect and its removal are one commit.

use super::Runner;
use crate::domain::codec;
use crate::engine::consumer::letter::{self, Letter};
use crate::engine::consumer::options::OnFailure;
use crate::engine::consumer::parking::retry_at;
use crate::engine::consumer::{Consumer, Delivery, Setback};
use crate::store::port::{Commit, Table};
use crate::{Error, Position, Timestamp};

impl<C: Consumer> Runner<C> {
    pub(super) async fn retry(&mut self, position: Position) -> Result<Result<(), Error>, Error> {
        let mut commit = Commit::default();
        let Some(mut letter) = self.take_letter(position, &mut commit).await? else { return Ok(Err(Error::NotFound)) };
        if let Some(first) =
            letter.parks.as_ref().and_then(|lane| self.parking.first_in(lane)).filter(|first| *first != position)
        {
            return Ok(Err(Error::Invalid(format!(
                "it waits behind the dead letter at position {first}, which must go first"
            ))));
        }
        let record = self.core.store.record_at(position).await?;
        let mut work = C::Work::default();
        let handled = match self.consumer.lane(&record) {
            Some(lane) => Self::handle(&self.consumer, &mut work, &Delivery { record, lane, is_retry: true }).await,
            None => Ok(()),
        };
        self.loaded = false;
        let outcome = match handled {
            Err(Setback::Interrupted(error)) => return Err(error),
            Ok(()) => {
                self.consumer.finish(&mut work, &mut commit);
                self.release(&mut letter, position, &mut commit).await?;
                Ok(())
            }
            Err(Setback::Unwanted(reason)) => {
                self.release(&mut letter, position, &mut commit).await?;
                Err(Error::Handler(reason))
            }
            Err(Setback::Failed(error)) => {
                if self.options.on_failure == OnFailure::Skip {
                    self.release(&mut letter, position, &mut commit).await?;
                }
                Err(error)
            }
        };
        if let Err(error) = &outcome {
            (letter.reason, letter.time) = (error.to_string(), self.core.clock.now());
            letter.attempts = letter.attempts.saturating_add(1);
            letter.retry_at =
                retry_at(self.options.on_failure, letter.attempts, letter.time).filter(|_| letter.parks.is_some());
            if let Some(lane) = &letter.parks {
                self.parking.retry_later(lane, letter.retry_at);
            }
            letter.store(&self.name, position, &mut commit)?;
        }
        self.commit(commit, self.cursor).await?;
        self.consumer.committed(work);
        self.loaded = true;
        Ok(outcome)
    }

    pub(super) async fn discard(&mut self, position: Position) -> Result<Result<(), Error>, Error> {
        let mut commit = Commit::default();
        let Some(mut letter) = self.take_letter(position, &mut commit).await? else { return Ok(Err(Error::NotFound)) };
        self.loaded = false;
        self.release(&mut letter, position, &mut commit).await?;
        self.commit(commit, self.cursor).await?;
        self.loaded = true;
        Ok(Ok(()))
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
