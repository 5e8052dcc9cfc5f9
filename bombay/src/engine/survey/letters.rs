//! Dead letters by their consumer and position, which is all that a browser can keep of one.

use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::{PAGE, Survey, Text};
use crate::engine::wiring::CommandBus;
use crate::store::partition::Partition;
use crate::{Cause, CauseKind, DeadLetter, Error, Metadata, Position, Timestamp};

#[derive(Deserialize)]
pub(crate) struct LetterId {
    pub(crate) consumer: String,
    pub(crate) position: Position,
}

#[derive(Deserialize)]
pub(crate) struct LettersQuery {
    /// Lists this consumer's only.
    consumer: Option<String>,
    /// The last letter of the page before.
    after_consumer: Option<String>,
    after_position: Option<Position>,
}

#[derive(Serialize)]
pub(crate) struct Letters {
    letters: Vec<Letter>,
    has_more: bool,
}

#[derive(Serialize)]
struct Letter {
    consumer: String,
    record: Entry,
    reason: String,
    time: Text<Timestamp>,
    attempts: u32,
    parks_its_key: bool,
    retry_at: Option<Text<Timestamp>>,
}

/// A letter that only marks a place in the list.
fn bookmark(consumer: &str, position: Position) -> DeadLetter {
    let (owner, id, name, reason) = Default::default();
    DeadLetter {
        consumer: consumer.into(),
        record: Cause { position, kind: CauseKind::Event, owner, id, name, metadata: Metadata::default() },
        reason,
        time: Timestamp::MIN,
        attempts: 0,
        parks_its_key: false,
        retry_at: None,
        partition: Partition::of(&[]),
    }
}

impl<B: CommandBus> Survey<'_, B> {
    pub(crate) async fn letters(&self, query: LettersQuery) -> Result<Letters, Error> {
        let after = query.after_consumer.as_ref().or(query.consumer.as_ref());
        let after = after.map(|consumer| bookmark(consumer, query.after_position.unwrap_or_default()));
        let mut found = self.0.dead_letters().list(after.as_ref(), PAGE + 1).await?;
        found.retain(|letter| query.consumer.as_ref().is_none_or(|only| *only == letter.consumer));
        let (has_more, mut letters) = (found.len() > PAGE, Vec::new());
        for letter in found.into_iter().take(PAGE) {
            letters.push(Letter {
                record: Entry::brief(&self.engine().owners, &self.store().record_at(letter.record.position).await?),
                consumer: letter.consumer,
                reason: letter.reason,
                time: Text(letter.time),
                attempts: letter.attempts,
                parks_its_key: letter.parks_its_key,
                retry_at: letter.retry_at.map(Text),
            });
        }
        Ok(Letters { letters, has_more })
    }

    pub(crate) async fn letter(&self, LetterId { consumer, position }: &LetterId) -> Result<DeadLetter, Error> {
        let before = bookmark(consumer, Position::new(position.get().saturating_sub(1)));
        let next = self.0.dead_letters().list(Some(&before), 1).await?.pop();
        next.filter(|letter| letter.consumer == *consumer && letter.record.position == *position).ok_or(Error::NotFound)
    }
}
