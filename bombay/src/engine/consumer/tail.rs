//! The end of the log, which a node reads once and shares among its consumers.
//!
//! A consumer that is far behind reads pages of its own. It takes no lock and evicts nothing, so it slows no other.

use std::collections::VecDeque;

use bombay_runtime::platform::{Mutex, Shared};

use crate::bus::transaction::MAX_COMMANDS;
use crate::domain::order::Incarnation;
use crate::engine::context::EngineContext;
use crate::engine::journal::decoded::Decoded;
use crate::{Error, Position};

/// The tail keeps a record until every reader has had it, but at most this many, and `MAX_BYTES` of their bodies.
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

/// One consumer's handle on the tail.
pub(crate) struct TailReader {
    tail: Shared<Tail>,
    index: usize,
}

/// Every record above `after` and up to `until`, as read in `incarnation`.
#[derive(Default)]
struct Kept {
    incarnation: Incarnation,
    after: Position,
    until: Position,
    records: VecDeque<Shared<Decoded>>,
    bytes: usize,
    /// How far each reader has got.
    readers: Vec<Position>,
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

impl TailReader {
    pub(crate) fn of(tail: &Shared<Tail>) -> Self {
        let readers = &mut tail.kept.lock().readers;
        readers.push(Position::ZERO);
        Self { tail: tail.clone(), index: readers.len() - 1 }
    }

    pub(super) async fn read(&self, context: &EngineContext, wanted: Wanted) -> Result<Span, Error> {
        let span = self.tail.read(context, wanted).await?;
        // The reader asks again for what it has not committed, so only what lies before this read is done with.
        let mut kept = self.tail.kept.lock();
        kept.readers[self.index] = wanted.after;
        let passed = kept.readers.iter().copied().min().unwrap_or_default();
        kept.drop_while(|_, oldest| oldest <= passed);
        Ok(span)
    }

    /// Drops what the tail has, so that every reader sees the store as it is now.
    pub(super) fn forget(&self) {
        self.tail.kept.lock().drop_while(|_, _| true);
    }

    /// The records after `last` that belong to the same transaction. They are stored, since `last` is.
    pub(super) async fn rest_of_transaction(
        &self,
        context: &EngineContext,
        incarnation: Incarnation,
        last: &Decoded,
    ) -> Result<Vec<Shared<Decoded>>, Error> {
        let mut rest = Vec::<Shared<Decoded>>::new();
        let Some(first) = last.body().ok().map(|body| &body.metadata).filter(|first| first.part.is_some()) else {
            return Ok(rest);
        };
        loop {
            let after = rest.last().map_or(last.position, |record| record.position);
            let records =
                self.tail.read(context, Wanted { incarnation, after, end: after, limit: MAX_COMMANDS }).await?.records;
            let (read, known) = (records.len(), rest.len());
            let is_same =
                |record: &Shared<Decoded>| record.body().is_ok_and(|body| body.metadata.shares_transaction_with(first));
            rest.extend(records.into_iter().take_while(is_same));
            if read == 0 || rest.len() < known + read {
                return Ok(rest);
            }
        }
    }
}

impl Tail {
    /// The streams of the records above `after`, at least up to `end`, for a reader that keeps no records in the tail.
    #[cfg(feature = "service")]
    pub(crate) async fn streams_between(
        &self,
        context: &EngineContext,
        incarnation: Incarnation,
        mut after: Position,
        end: Position,
    ) -> Result<Vec<Vec<u8>>, Error> {
        let mut streams = Vec::new();
        while after < end {
            let span = self.read(context, Wanted { incarnation, after, end, limit: PAGE }).await?;
            streams.extend(span.records.iter().map(|record| record.stream.clone()));
            after = span.until;
        }
        Ok(streams)
    }

    async fn read(&self, context: &EngineContext, wanted: Wanted) -> Result<Span, Error> {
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
            *self = Self { incarnation, after, readers: std::mem::take(&mut self.readers), ..Self::default() };
        }
        self.bytes += page.records.iter().map(|record| record.body.len()).sum::<usize>();
        self.records.extend(page.records);
        self.until = page.until;
        self.drop_while(|kept, _| kept.records.len() > MAX_RECORDS || kept.bytes > MAX_BYTES);
    }

    /// Drops the oldest record for as long as `is_spare`, which is given its position, says so.
    fn drop_while(&mut self, is_spare: impl Fn(&Self, Position) -> bool) {
        while self.records.front().is_some_and(|oldest| is_spare(self, oldest.position))
            && let Some(oldest) = self.records.pop_front()
        {
            (self.after, self.bytes) = (oldest.position, self.bytes - oldest.body.len());
        }
    }
}
