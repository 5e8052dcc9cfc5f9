//! The end of the log, which a node reads once and shares among its consumers.
//!
//! A consumer that is far behind reads pages of its own. It takes no lock and evicts nothing, so it slows no other.

use std::collections::VecDeque;

use bombay_runtime::platform::{Mutex, Shared};

use crate::domain::order::Incarnation;
use crate::engine::context::EngineContext;
use crate::engine::journal::decoded::Decoded;
use crate::{Error, Position};

/// The tail keeps at most this many records, and `MAX_BYTES` of their bodies. The oldest go first.
const MAX_RECORDS: usize = 4_096;
const MAX_BYTES: usize = 16 << 20;
/// How many records are added to the tail by one read.
const PAGE: usize = 1_024;

/// Consecutive records of the log.
pub(super) struct Span {
    pub(super) records: Vec<Shared<Decoded>>,
    /// There is no other record up to this position.
    pub(super) until: Position,
}

#[derive(Default)]
pub(crate) struct Tail {
    kept: Mutex<Kept>,
    /// Held by the consumer that reads on, for which the others wait.
    reading: tokio::sync::Mutex<()>,
}

/// Every record above `after` and up to `until`, as read in `incarnation`.
#[derive(Default)]
struct Kept {
    incarnation: Incarnation,
    after: Position,
    until: Position,
    records: VecDeque<Shared<Decoded>>,
    bytes: usize,
}

/// What a consumer wants to read.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) incarnation: Incarnation,
    pub(super) after: Position,
    /// The log's last position from before the read. A position up to here that has no record will never get one.
    pub(super) end: Position,
    pub(super) limit: usize,
}

impl Tail {
    pub(super) async fn read(&self, context: &EngineContext, wanted: Wanted) -> Result<Span, Error> {
        let is_near = wanted.end.get().saturating_sub(wanted.after.get()) <= MAX_RECORDS as u64;
        if let Some(span) = self.kept.lock().span(wanted) {
            return Ok(span);
        }
        if is_near && self.kept.lock().ends_before(wanted) && wanted.incarnation == context.incarnation() {
            let _reading = self.reading.lock().await;
            if self.kept.lock().ends_before(wanted) {
                let page = read_page(context, Wanted { limit: PAGE, ..wanted }).await?;
                self.kept.lock().add(wanted, page);
            }
            if let Some(span) = self.kept.lock().span(wanted) {
                return Ok(span);
            }
        }
        read_page(context, wanted).await
    }
}

/// Reads from the store, and shares nothing.
pub(super) async fn read_page(
    context: &EngineContext,
    Wanted { after, end, limit, .. }: Wanted,
) -> Result<Span, Error> {
    let page = context.store.log(after, limit).await?;
    let last = page.items.last().map_or(after, |record| record.position);
    let records = page.items.into_iter().map(|record| Shared::new(Decoded::new(record))).collect();
    Ok(Span { records, until: if page.more { last } else { last.max(end) } })
}

impl Kept {
    fn span(&self, Wanted { incarnation, after, limit, .. }: Wanted) -> Option<Span> {
        (incarnation == self.incarnation && (self.after..self.until).contains(&after)).then(|| {
            let first = self.records.partition_point(|record| record.position <= after);
            let records: Vec<_> = self.records.range(first..).take(limit).cloned().collect();
            let last = records.last().filter(|_| first + records.len() < self.records.len());
            Span { until: last.map_or(self.until, |record| record.position), records }
        })
    }

    fn ends_before(&self, wanted: Wanted) -> bool {
        wanted.incarnation != self.incarnation || self.until <= wanted.after
    }

    fn add(&mut self, Wanted { incarnation, after, .. }: Wanted, page: Span) {
        if (incarnation, after) != (self.incarnation, self.until) {
            *self = Self { incarnation, after, ..Self::default() };
        }
        self.bytes += page.records.iter().map(|record| record.body.len()).sum::<usize>();
        self.records.extend(page.records);
        self.until = page.until;
        while (self.records.len() > MAX_RECORDS || self.bytes > MAX_BYTES)
            && let Some(oldest) = self.records.pop_front()
        {
            (self.after, self.bytes) = (oldest.position, self.bytes - oldest.body.len());
        }
    }
}
