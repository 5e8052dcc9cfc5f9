//! How far every consumer has got, and how many dead letters each has.

use serde::Serialize;

use super::{Queries, Text};
use crate::wiring::CommandBus;
use crate::{Error, Position, Timestamp};

/// Counting dead letters stops at this number, since every open console polls this query.
const MAX_COUNTED: usize = 1_000;

#[derive(Serialize)]
pub(crate) struct Progress {
    now: Text<Timestamp>,
    head: Text<Position>,
    consumers: Vec<Consumer>,
    letters: usize,
    /// Whether counting stopped at [`MAX_COUNTED`], so that there may be more dead letters than the counts say.
    has_more_letters: bool,
}

#[derive(Serialize)]
struct Consumer {
    name: String,
    position: Text<Position>,
    lag: Text<u64>,
    parked: usize,
    letters: usize,
    trouble: Option<Text<Error>>,
}

impl<B: CommandBus> Queries<'_, B> {
    pub(crate) async fn progress(&self) -> Result<Progress, Error> {
        let statuses = self.0.consumers().await?;
        let mut letters = self.inspector().dead_letter_consumers(MAX_COUNTED + 1).await?;
        let has_more_letters = letters.len() > MAX_COUNTED;
        letters.truncate(MAX_COUNTED);
        let consumers = statuses.into_iter().map(|status| Consumer {
            letters: letters.iter().filter(|consumer| **consumer == status.name).count(),
            name: status.name,
            position: Text(status.position),
            lag: Text(status.lag),
            parked: status.parked,
            trouble: status.trouble.map(Text),
        });
        Ok(Progress {
            now: Text(self.0.now()),
            head: Text(self.inspector().head().await?),
            consumers: consumers.collect(),
            letters: letters.len(),
            has_more_letters,
        })
    }
}
