//! The dead letters that a release could not read. Whichever node starts or takes over next tries them again, oldest first and
//! before it reads on in the log.

use super::Runner;
use super::retry::Attempt;
use crate::domain::key_range::KeyRange;
use crate::engine::consumer::dead_letter::{self, Lack, StoredDeadLetter};
use crate::engine::consumer::options::OnFailure;
use crate::engine::consumer::window::Anchor;
use crate::engine::consumer::{Consumer, Delivery, HandleError};
use crate::store::partition::Partitions;
use crate::store::port::Table;
use crate::{Error, Position, Timestamp};

/// How many dead letters are looked at in one step.
const PAGE: usize = 128;

impl<C: Consumer> Runner<C> {
    /// Tries the next page of dead letters, which begins at `from`.
    pub(super) async fn try_unreadable(&mut self, from: Position) -> Result<(), Error> {
        let all = KeyRange::prefix(&dead_letter::prefix(&self.name));
        let range = KeyRange { from: dead_letter::key(&self.name, from), ..all };
        let page = self.context.store.scan(Table::DeadLetters, &range, PAGE).await?;
        for (key, value) in page.items {
            let (position, letter) = (dead_letter::parse_key(&key)?.1, StoredDeadLetter::decode(&value)?);
            if letter.lacks == Some(Lack::Content) && self.handles.has(letter.partition) {
                // A failure is recorded in the dead letter.
                let _ = self.retry(position, Attempt::Unreadable).await?;
                self.load().await?;
            }
            self.untried_from = Some(Position::new(position.get() + 1));
        }
        self.untried_from = self.untried_from.filter(|_| page.more);
        Ok(())
    }

    /// What this release lacks to handle `delivery`, if that is why it ended in `error`.
    pub(super) fn lack(&self, delivery: &Delivery, error: &HandleError) -> Option<Lack> {
        let position = delivery.record.position;
        let is_overtaken = self.window.get(position).is_some_and(|slot| slot.anchor == Anchor::Mark);
        match error {
            _ if delivery.lacks_key() && is_overtaken => Some(Lack::Key { passed: Partitions::NONE }),
            _ if delivery.lacks_key() => {
                let left = self.tenants.left_in(&delivery.record.tenant, position);
                Some(Lack::Key { passed: self.saved.passed(position).without(left) })
            }
            HandleError::Unknown(_) | HandleError::Stuck(_) => Some(Lack::Content),
            HandleError::Failed(error) if error.needs_other_release() => Some(Lack::Content),
            _ => None,
        }
    }

    /// Looks for the ordering key of a dead letter that has none, and that is stored as `bytes`. If the record is still
    /// unreadable, it holds up its stream. Otherwise the node that handles its key stores that in the letter, or deletes
    /// the letter if the record turns out to have been handled.
    pub(super) async fn route_again(
        &mut self,
        position: Position,
        letter: StoredDeadLetter,
        bytes: Vec<u8>,
    ) -> Result<Option<StoredDeadLetter>, Error> {
        let keeps_order = self.options.on_failure != OnFailure::Skip;
        let mut routed = StoredDeadLetter { lacks: Some(Lack::Content), ..letter.clone() };
        match self.delivery_at(position, letter.attempts).await? {
            Some(delivery) if delivery.lacks_key() => {
                if keeps_order {
                    self.parking.hold_stream(&delivery.record);
                }
                return Ok(Some(letter));
            }
            Some(Delivery { ordering_key, partition, routing_error: None, .. }) => {
                (routed.parks, routed.retry_at) = keeps_order.then_some((ordering_key, Timestamp::MIN)).unzip();
                routed.partition = partition;
            }
            _ => {}
        }
        if !self.handles.has(routed.partition) {
            return Ok(Some(letter));
        }
        let key = dead_letter::key(&self.name, position);
        let mut commit = self.fenced();
        commit.expect(Table::DeadLetters, key.clone(), Some(bytes));
        let is_handled = matches!(letter.lacks, Some(Lack::Key { passed }) if passed.has(routed.partition));
        match is_handled {
            true => commit.delete(Table::DeadLetters, key),
            false => routed.clone().store(&self.name, position, &mut commit)?,
        }
        self.context.commit(commit).await?;
        Ok((!is_handled).then_some(routed))
    }
}
