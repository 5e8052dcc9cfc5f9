//! Dead letters by their consumer and position, which is all that a browser can keep of one.

use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::{PAGE, Survey, Text};
use crate::domain::codec;
use crate::engine::consumer::letter;
use crate::engine::wiring::CommandBus;
use crate::store::port::{Span, Table};
use crate::{DeadLetter, Error, Position, Timestamp};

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

impl<B: CommandBus> Survey<'_, B> {
    pub(crate) async fn letters(&self, query: LettersQuery) -> Result<Letters, Error> {
        let mut span = query.consumer.as_deref().map(|only| Span::prefix(&letter::prefix(only))).unwrap_or_default();
        if let Some(consumer) = query.after_consumer.or(query.consumer) {
            span.from = span.from.max(Span::after(&letter::key(&consumer, query.after_position.unwrap_or_default())));
        }
        let found = self.store().entries(Table::DeadLetters, span, PAGE + 1).await?;
        let (has_more, mut letters) = (found.len() > PAGE, Vec::new());
        for (key, value) in found.into_iter().take(PAGE) {
            let ((consumer, position), stored) = (letter::parse_key(&key)?, codec::decode::<letter::Letter>(&value)?);
            letters.push(Letter {
                consumer: consumer.into(),
                record: Entry::brief(&self.engine().owners, &self.store().record_at(position).await?),
                retry_at: stored.next_try().map(Text),
                reason: stored.reason,
                time: Text(stored.time),
                attempts: stored.attempts,
                parks_its_key: stored.parks.is_some(),
            });
        }
        Ok(Letters { letters, has_more })
    }

    pub(crate) async fn letter(&self, LetterId { consumer, position }: &LetterId) -> Result<DeadLetter, Error> {
        let key = letter::key(consumer, *position);
        let value = self.store().get(Table::DeadLetters, &key).await?.ok_or(Error::NotFound)?;
        self.0.dead_letters().read(&key, &value).await
    }
}
