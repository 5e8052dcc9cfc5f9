//! Pages of the whole log and of one entity's stream, newest first.

use serde::{Deserialize, Serialize};

use super::entity::EntityQuery;
use super::entry::Entry;
use super::{PAGE_SIZE, Queries, Text};
use crate::engine::api::inspect::Record;
use crate::{Error, Position, Version};

#[derive(Deserialize)]
pub(crate) struct LogQuery {
    /// The newest position on the page. By default it is the end of the log.
    until: Option<Position>,
}

/// One page of the log, numbered by position, or of a stream, numbered by version.
#[derive(Serialize)]
pub(crate) struct Listing {
    entries: Vec<Entry>,
    last: Text<u64>,
    /// `older` and `newer` are the values of `until` that ask for the neighbouring pages.
    older: Option<Text<u64>>,
    newer: Option<Text<u64>>,
}

/// The range of positions or versions on the page that ends at `until`. Returns `(after, until)`, where `after` is
/// excluded and `until` is included.
fn window(until: Option<u64>, last: u64) -> (u64, u64) {
    let until = until.unwrap_or(last).min(last);
    (until.saturating_sub(PAGE_SIZE as u64), until)
}

impl Listing {
    fn new(mut entries: Vec<Entry>, (after, until): (u64, u64), last: u64) -> Self {
        entries.reverse();
        let newer = (until < last).then(|| Text(until.saturating_add(PAGE_SIZE as u64).min(last)));
        Self { entries, last: Text(last), older: (after > 0).then_some(Text(after)), newer }
    }
}

impl Queries<'_> {
    pub(crate) async fn log(&self, query: LogQuery) -> Result<Listing, Error> {
        let head = self.node.head().await?.get();
        let (after, until) = window(query.until.map(Position::get), head);
        let (mut records, mut entries) = (Vec::new(), Vec::new());
        self.each_record((after, until), |record| records.push(record)).await?;
        for record in &records {
            entries.push(self.brief(record).await);
        }
        // The neighbouring pages begin at the nearest record, since a rewind leaves a wide gap in the positions.
        let older = self.node.last_position_up_to(Position::new(after)).await?.get();
        let next = self.node.log(Position::new(until), 1).await?.pop();
        Ok(Listing::new(entries, (older, next.map_or(until, |next| next.position.get() - 1)), head))
    }

    /// Gives `take` each record above the position `after`, up to `until`.
    pub(super) async fn each_record(
        &self,
        (mut after, until): (u64, u64),
        mut take: impl FnMut(Record),
    ) -> Result<(), Error> {
        // The store returns fewer records than asked for when they are large, so one read may not be enough.
        while after < until {
            let page = self.node.log(Position::new(after), (until - after) as usize).await?;
            after = page.last().map_or(until, |record| record.position.get());
            page.into_iter().filter(|record| record.position.get() <= until).for_each(&mut take);
        }
        Ok(())
    }

    pub(crate) async fn history(&self, query: EntityQuery) -> Result<Listing, Error> {
        let stream = self.subject(&query)?.stream;
        let last = self.version_at(&stream, Position::new(u64::MAX)).await?.get();
        let (after, until) = window(query.until.map(Version::get), last);
        let (mut entries, mut cursor) = (Vec::new(), after);
        while cursor < until {
            let page = self.node.stream(&stream, Version::new(cursor), (until - cursor) as usize).await?;
            cursor = page.last().map_or(until, |record| record.version.get());
            for record in &page {
                entries.push(self.brief(record).await);
            }
        }
        Ok(Listing::new(entries, (after, until), last))
    }

    /// The version that a stream had at `position`. An exponential search finds it in at most 128 reads of one record.
    pub(super) async fn version_at(&self, stream: &[u8], position: Position) -> Result<Version, Error> {
        let (mut reached, mut beyond) = (0u64, None);
        loop {
            let probe = beyond.map_or(reached.saturating_mul(2).max(1), |beyond| reached.midpoint(beyond));
            if probe == reached {
                return Ok(Version::new(reached));
            }
            match self.node.stream(stream, Version::new(probe - 1), 1).await?.first() {
                Some(record) if record.position <= position => reached = probe,
                _ => beyond = Some(probe),
            }
        }
    }
}
