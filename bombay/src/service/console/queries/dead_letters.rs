//! Lists dead letters, and finds one again by its consumer and position, which is how the browser refers to it.

use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::{PAGE_SIZE, Queries, Text};
use crate::{DeadLetter, Error, Position, Timestamp};

#[derive(Deserialize)]
pub(crate) struct DeadLetterId {
    pub(crate) consumer: String,
    pub(crate) position: Position,
}

#[derive(Deserialize)]
pub(crate) struct DeadLettersQuery {
    /// If this is set, only the dead letters of this consumer are listed.
    consumer: Option<String>,
    /// With `after_position`, this names the last dead letter of the previous page.
    after_consumer: Option<String>,
    after_position: Option<Position>,
}

#[derive(Serialize)]
pub(crate) struct DeadLetterPage {
    letters: Vec<DeadLetterRow>,
    has_more: bool,
}

#[derive(Serialize)]
struct DeadLetterRow {
    consumer: String,
    record: Entry,
    reason: String,
    time: Text<Timestamp>,
    attempts: u32,
    parks_its_key: bool,
    retry_at: Option<Text<Timestamp>>,
}

impl Queries<'_> {
    pub(crate) async fn dead_letters(&self, query: DeadLettersQuery) -> Result<DeadLetterPage, Error> {
        let (only, position) = (query.consumer.as_deref(), query.after_position.unwrap_or_default());
        let after = query.after_consumer.as_deref().or(only).map(|consumer| (consumer, position));
        let found = self.0.dead_letters(only, after, PAGE_SIZE + 1).await?;
        let (has_more, mut letters) = (found.len() > PAGE_SIZE, Vec::new());
        for (consumer, position, stored) in found.into_iter().take(PAGE_SIZE) {
            letters.push(DeadLetterRow {
                consumer,
                record: Entry::brief(self.0.owners(), &self.0.record_at(position).await?),
                retry_at: stored.next_try().map(Text),
                reason: stored.reason,
                time: Text(stored.time),
                attempts: stored.attempts,
                parks_its_key: stored.parks.is_some(),
            });
        }
        Ok(DeadLetterPage { letters, has_more })
    }

    pub(crate) async fn dead_letter(
        &self,
        DeadLetterId { consumer, position }: &DeadLetterId,
    ) -> Result<DeadLetter, Error> {
        self.0.dead_letter(consumer, *position).await
    }
}
