//! How far every consumer has got, how many dead letters each has, and whether the log has lately gone back.

use std::time::Duration;

use serde::Serialize;

use super::{Queries, Text};
use crate::engine::journal::rewind::Rewind;
use crate::{Error, Position, Timestamp};

/// Counting dead letters stops at this number, since every open console polls this query.
const MAX_COUNTED: usize = 1_000;
/// For how long a rewind is reported. Its note stays in the log for good.
const REWIND_SHOWN_FOR: Duration = Duration::from_hours(7 * 24);

#[derive(Serialize)]
pub(crate) struct Progress {
    now: Text<Timestamp>,
    head: Text<Position>,
    consumers: Vec<Consumer>,
    letters: usize,
    /// Whether counting stopped at [`MAX_COUNTED`], so that there may be more dead letters than the counts say.
    has_more_letters: bool,
    rewind: Option<RecentRewind>,
}

#[derive(Serialize)]
struct RecentRewind {
    position: Text<Position>,
    time: Text<Timestamp>,
    text: Text<Rewind>,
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

impl Queries<'_> {
    pub(crate) async fn progress(&self) -> Result<Progress, Error> {
        let statuses = self.0.consumers().await?;
        let mut letters = self.0.dead_letter_consumers(MAX_COUNTED + 1).await?;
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
        let rewind = self.0.latest_rewind().await?.filter(|(_, time, _)| self.0.now() < *time + REWIND_SHOWN_FOR);
        Ok(Progress {
            rewind: rewind.map(|(position, time, rewind)| RecentRewind {
                position: Text(position),
                time: Text(time),
                text: Text(rewind),
            }),
            now: Text(self.0.now()),
            head: Text(self.0.head().await?),
            consumers: consumers.collect(),
            letters: letters.len(),
            has_more_letters,
        })
    }
}
