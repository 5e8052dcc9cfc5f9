//! Pages of the whole log and of one entity's stream, newest first.

use serde::{Deserialize, Serialize};

use super::entry::{EntityKind, Entry};
use super::{PAGE_SIZE, Queries, Text};
use crate::bus::stream::StreamKind;
use crate::domain::key::check_id;
use crate::domain::tenant::Tenant;
use crate::engine::api::inspect::partition_of_stream;
use crate::engine::panic_to_error;
use crate::{Error, Position, Version};

#[derive(Deserialize)]
pub(crate) struct LogQuery {
    /// The newest position on the page. By default it is the end of the log.
    until: Option<Position>,
}

#[derive(Deserialize)]
pub(crate) struct HistoryQuery {
    #[serde(default)]
    tenant: Tenant,
    kind: EntityKind,
    owner: String,
    id: String,
    /// The newest version on the page. By default it is the end of the stream.
    until: Option<Version>,
}

/// One page of the log, numbered by position, or of a stream, numbered by version.
#[derive(Serialize)]
pub(crate) struct Listing {
    entries: Vec<Entry>,
    last: Text<u64>,
    /// `older` and `newer` are the values of `until` that ask for the neighbouring pages.
    older: Option<Text<u64>>,
    newer: Option<Text<u64>>,
    partition: Option<usize>,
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
        Self { entries, last: Text(last), older: (after > 0).then_some(Text(after)), newer, partition: None }
    }
}

impl Queries<'_> {
    pub(crate) async fn log(&self, query: LogQuery) -> Result<Listing, Error> {
        let head = self.0.head().await?.get();
        let (after, until) = window(query.until.map(Position::get), head);
        let (mut entries, mut cursor) = (Vec::new(), after);
        // The store returns fewer records than asked for when they are large, so one read may not be enough.
        while cursor < until {
            let page = self.0.log(Position::new(cursor), (until - cursor) as usize).await?;
            cursor = page.last().map_or(until, |record| record.position.get());
            let inside = page.iter().filter(|record| record.position.get() <= until);
            entries.extend(inside.map(|record| Entry::brief(self.0.owners(), record)));
        }
        // The neighbouring pages begin at the nearest record, since a rewind leaves a wide gap in the positions.
        let older = self.0.last_position_up_to(Position::new(after)).await?.get();
        let next = self.0.log(Position::new(until), 1).await?.pop();
        Ok(Listing::new(entries, (older, next.map_or(until, |next| next.position.get() - 1)), head))
    }

    pub(crate) async fn history(&self, query: HistoryQuery) -> Result<Listing, Error> {
        let stream = self.stream_of(&query)?;
        let last = self.version_at(&stream, Position::new(u64::MAX)).await?.get();
        let (after, until) = window(query.until.map(Version::get), last);
        let (mut entries, mut cursor) = (Vec::new(), after);
        while cursor < until {
            let page = self.0.stream(&stream, Version::new(cursor), (until - cursor) as usize).await?;
            cursor = page.last().map_or(until, |record| record.version.get());
            entries.extend(page.iter().map(|record| Entry::brief(self.0.owners(), record)));
        }
        Ok(Listing { partition: Some(partition_of_stream(&stream)), ..Listing::new(entries, (after, until), last) })
    }

    fn stream_of(&self, HistoryQuery { tenant, kind, owner: name, id, .. }: &HistoryQuery) -> Result<Vec<u8>, Error> {
        let (kind, noun) = match kind {
            EntityKind::Aggregate => (StreamKind::Aggregate, "aggregate"),
            EntityKind::Saga => (StreamKind::Saga, "saga"),
        };
        let owner = self.0.owners().find(kind, name);
        let owner = owner.ok_or_else(|| Error::Invalid(format!("the bus has no {noun} `{name}`")))?;
        let bytes = panic_to_error(|| Ok((owner.parse_id)(id)))?;
        let bytes = bytes.ok_or_else(|| Error::Invalid(format!("`{id}` is no id of the {noun} `{name}`")))?;
        check_id(&bytes)?;
        Ok(tenant.key(kind.stream(name, &bytes)))
    }

    /// The version that a stream had at `position`. An exponential search finds it in at most 128 reads of one record.
    pub(super) async fn version_at(&self, stream: &[u8], position: Position) -> Result<Version, Error> {
        let (mut reached, mut beyond) = (0u64, None);
        loop {
            let probe = beyond.map_or(reached.saturating_mul(2).max(1), |beyond| reached.midpoint(beyond));
            if probe == reached {
                return Ok(Version::new(reached));
            }
            match self.0.stream(stream, Version::new(probe - 1), 1).await?.first() {
                Some(record) if record.position <= position => reached = probe,
                _ => beyond = Some(probe),
            }
        }
    }
}
