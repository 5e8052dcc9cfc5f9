//! Events and commands that could not be handled, kept until someone retries or discards them.

use std::fmt::{self, Display};

use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::engine::MAX_ITEMS;
use crate::engine::consumer::dead_letter::{self, StoredDeadLetter};
use crate::engine::consumer::handle::ConsumerRequest;
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::store::partition::Partition;
use crate::store::port::{Commit, Table};
use crate::{Cause, Error, Timestamp};

/// The one store of dead letters, for every saga, projection, sink, live view, schedule and told command.
pub struct DeadLetters<'a>(&'a LocalNode);

/// A record that one consumer could not handle. It prints as a line for an operator.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The consumer's [name](crate::ConsumerStatus::name), or `view:NAME/KEY` for a row that a live view cannot show.
    pub consumer: String,
    /// The record, and its position.
    pub record: Cause,
    /// What went wrong last.
    pub reason: String,
    /// When that was.
    pub time: Timestamp,
    /// How often it has been tried; zero if it has only waited behind another.
    pub attempts: u32,
    /// Whether later records of the same key wait behind it.
    pub parks_its_key: bool,
    /// When it will be tried again without anyone asking.
    pub retry_at: Option<Timestamp>,
    partition: Partition,
}

impl DeadLetter {
    fn key(&self) -> Vec<u8> {
        dead_letter::key(&self.consumer, self.record.position)
    }
}

impl Display for DeadLetter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} at position {} ({}): {}",
            self.consumer.escape_debug(),
            self.record.position,
            self.record,
            self.reason
        )
    }
}

impl<'a> DeadLetters<'a> {
    pub(super) fn new(node: &'a LocalNode) -> Self {
        Self(node)
    }
}

impl DeadLetters<'_> {
    /// Up to `size` letters, at most 10,000, by consumer and then oldest first. Pass a page's last
    /// letter to get the next page.
    pub async fn list(&self, after: Option<&DeadLetter>, size: usize) -> Result<Vec<DeadLetter>, Error> {
        if size > MAX_ITEMS {
            return Err(Error::TooMany(MAX_ITEMS));
        }
        let from = after.map(|letter| KeyRange::after(&letter.key())).unwrap_or_default();
        let mut letters = Vec::new();
        for (key, value) in
            self.0.context.store.entries(Table::DeadLetters, KeyRange { from, until: None }, size).await?
        {
            letters.push(self.read(&key, &value).await?);
        }
        Ok(letters)
    }

    /// Decodes an entry of the dead letters' table, and reads the record that it refers to.
    pub(super) async fn read(&self, key: &[u8], value: &[u8]) -> Result<DeadLetter, Error> {
        let (consumer, position) = dead_letter::parse_key(key)?;
        let stored: StoredDeadLetter = codec::decode(value)?;
        Ok(DeadLetter {
            consumer: consumer.into(),
            record: self.0.describe(position).await?,
            retry_at: stored.next_try(),
            reason: stored.reason,
            time: stored.time,
            attempts: stored.attempts,
            parks_its_key: stored.parks.is_some(),
            partition: stored.partition,
        })
    }

    /// Handles it again now. On success it is gone, and what waited behind it follows in order.
    /// Otherwise it stays, and the error says why.
    ///
    /// A live view's letter is removed and its row rendered again, so it comes back if that still fails.
    pub async fn retry(&self, letter: &DeadLetter) -> Result<(), Error> {
        if letter.consumer.starts_with(dead_letter::VIEW) {
            self.discard(letter).await?;
            for projection in self.0.consumers.iter().filter(|other| other.partitions == letter.partition.into()) {
                self.0
                    .control(
                        ControlRequest::Ask(projection.name.clone(), ConsumerRequest::Reread),
                        projection.partitions,
                    )
                    .await?;
            }
            return Ok(());
        }
        self.ask(letter, ConsumerRequest::Retry(letter.record.position)).await
    }

    async fn ask(&self, letter: &DeadLetter, request: ConsumerRequest) -> Result<(), Error> {
        self.0.control(ControlRequest::Ask(letter.consumer.clone(), request), letter.partition.into()).await.map(drop)
    }

    /// Gives up on it: that consumer never handles the record. What waited behind it follows.
    pub async fn discard(&self, letter: &DeadLetter) -> Result<(), Error> {
        if self.0.consumer(&letter.consumer).is_some() {
            return self.ask(letter, ConsumerRequest::Discard(letter.record.position)).await;
        }
        // A live view's dead letter, or one whose consumer has been removed, has no task that could discard it.
        self.0.context.check_writable()?;
        let mut commit = Commit::default();
        commit.delete(Table::DeadLetters, letter.key());
        self.0.context.commit(commit).await?;
        Ok(())
    }
}
