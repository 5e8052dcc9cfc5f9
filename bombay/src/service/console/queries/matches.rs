//! The records of the log that match a filter, newest first.
//!
//! The log has no index but its positions, so this reads it backwards, a stretch for each request. Only a time narrows the
//! stretch, by bisection.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::entry::Entry;
use super::search::hex_id;
use super::{PAGE_SIZE, Queries, Text};
use crate::bus::stream;
use crate::domain::tenant::Tenant;
use crate::engine::api::inspect::Record;
use crate::engine::journal::record::Body;
use crate::{Error, Position, Timestamp};

/// The most positions that are read for one request, and for one step of it.
pub(super) const MAX_SCANNED: u64 = 20_000;
const STEP: u64 = 1_000;
/// The records of several nodes are not quite in the order of their times.
const DISORDER: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
pub(crate) struct MatchesQuery {
    tenant: Option<Tenant>,
    /// The name of an aggregate, saga or workflow.
    owner: Option<String>,
    /// The name of an event, deadline or command.
    name: Option<String>,
    /// A correlation id or a trace id.
    correlation: Option<String>,
    from: Option<Text<Timestamp>>,
    /// The first time that no longer matches.
    to: Option<Text<Timestamp>>,
    /// Whether to read the whole log, and not only the part that was written between those times.
    #[serde(default)]
    whole: bool,
    /// The positions to read: above `after`, and up to `until`.
    after: Option<u64>,
    until: Option<u64>,
}

#[derive(Serialize)]
pub(crate) struct Matches {
    entries: Vec<Entry>,
    head: Text<u64>,
    /// The `until` with which the search goes on, unless it has reached its end.
    older: Option<Text<u64>>,
}

impl MatchesQuery {
    fn admits(&self, record: &Record, correlation: Option<u128>) -> bool {
        let is_owned = |owner: &String| stream::parts(&record.stream).is_ok_and(|parts| parts.owner == owner);
        let has_content = |Body { name, metadata, .. }: Body| {
            self.name.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(&name))
                && correlation.is_none_or(|id| [metadata.correlation_id(), metadata.trace_id()].contains(&id))
                && self.from.is_none_or(|from| from.0 <= metadata.time)
                && self.to.is_none_or(|to| metadata.time < to.0)
        };
        self.tenant.as_ref().is_none_or(|tenant| tenant.owns(&record.stream))
            && self.owner.as_ref().is_none_or(is_owned)
            && Body::of(record).is_ok_and(has_content)
    }
}

impl Queries<'_> {
    pub(crate) async fn matches(&self, query: MatchesQuery) -> Result<Matches, Error> {
        let no_id = || Error::Invalid("a correlation id has 32 hexadecimal digits".into());
        let correlation = query.correlation.as_deref().map(|text| hex_id(text).ok_or_else(no_id)).transpose()?;
        let head = self.node.head().await?.get();
        let (mut floor, mut until) = (query.after.unwrap_or(0), query.until.unwrap_or(head).min(head));
        if let Some(from) = query.from.filter(|_| !query.whole) {
            floor = floor.max(self.last_before(from.0 - DISORDER, head).await?);
        }
        if let Some(to) = query.to.filter(|_| !query.whole) {
            until = until.min(self.last_before(to.0 + DISORDER, head).await?);
        }
        let mut entries = Vec::new();
        for _ in 0..MAX_SCANNED / STEP {
            // This steps over the wide gaps that a rewind or a purge leaves.
            until = self.node.last_position_up_to(Position::new(until)).await?.get();
            if until <= floor || entries.len() == PAGE_SIZE {
                break;
            }
            let (after, room) = (until.saturating_sub(STEP).max(floor), PAGE_SIZE - entries.len());
            let mut newest = VecDeque::new();
            self.each_record((after, until), |record| {
                newest.extend(query.admits(&record, correlation).then_some(record));
                newest.drain(..newest.len().saturating_sub(room));
            })
            .await?;
            until = newest.front().filter(|_| newest.len() == room).map_or(after, |it| it.position.previous().get());
            for record in newest.iter().rev() {
                entries.push(self.brief(record).await);
            }
            tokio::task::yield_now().await;
        }
        Ok(Matches { entries, head: Text(head), older: (until > floor).then_some(Text(until)) })
    }

    /// The last position before the records that have `time` or a later one.
    async fn last_before(&self, time: Timestamp, head: u64) -> Result<u64, Error> {
        let (mut low, mut high) = (0, head);
        while low < high {
            let middle = low.midpoint(high);
            let next = self.node.log(Position::new(middle), 1).await?.pop();
            match next.filter(|next| Body::of(next).is_ok_and(|body| body.metadata.time < time)) {
                Some(earlier) => low = earlier.position.get(),
                None => high = middle,
            }
        }
        Ok(low)
    }
}
