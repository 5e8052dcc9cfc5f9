//! Lists dead letters. The browser refers to one by its consumer and its position.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::{PAGE_SIZE, Queries, Text};
use crate::engine::consumer::dead_letter::{StoredDeadLetter, row_of_view};
use crate::{Error, Position, Timestamp};

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::service) struct DeadLetterId {
    pub(in crate::service) consumer: String,
    pub(in crate::service) position: Text<u64>,
}

impl DeadLetterId {
    pub(in crate::service) fn position(&self) -> Position {
        Position::new(self.position.0)
    }
}

impl Display for DeadLetterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{} of {}", self.position.0, self.consumer)
    }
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
pub(super) struct DeadLetterRow {
    consumer: String,
    pub(super) record: Entry,
    /// The key of the row, if a view could not show that.
    row: Option<String>,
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
        let found = self.node.dead_letters(only, after, PAGE_SIZE + 1).await?;
        let (has_more, mut letters) = (found.len() > PAGE_SIZE, Vec::new());
        for letter in found.into_iter().take(PAGE_SIZE) {
            letters.extend(self.letter_row(letter).await?);
        }
        Ok(DeadLetterPage { letters, has_more })
    }

    /// It is `None` if the letter's record has gone, as it does while its tenant is deleted.
    pub(super) async fn letter_row(
        &self,
        (consumer, position, stored): (String, Position, StoredDeadLetter),
    ) -> Result<Option<DeadLetterRow>, Error> {
        let record = match self.node.record_at(position).await {
            Err(Error::NotFound) => return Ok(None),
            record => self.brief(&record?).await,
        };
        Ok(Some(DeadLetterRow {
            row: row_of_view(&consumer).map(|(_, key)| key.into()),
            consumer,
            record,
            retry_at: stored.next_try().map(Text),
            reason: stored.reason,
            time: Text(stored.time),
            attempts: stored.attempts,
            parks_its_key: stored.parks.is_some(),
        }))
    }
}
