//! Reads the log for a runner, and picks the records that it is to handle.

use bombay_runtime::Shared;

use super::Runner;
use crate::bus::stream::StreamKind;
use crate::engine::consumer::tail::{Span, Wanted};
use crate::engine::consumer::{Consumer, Delivery};
use crate::engine::journal::decoded::Decoded;
use crate::{Error, Position};

impl<C: Consumer> Runner<C> {
    /// Reads up to `limit` records above `after`. Returns those that this runner is to handle, and the position up to
    /// which it has read.
    pub(super) async fn read(
        &mut self,
        after: Position,
        end: Position,
        limit: usize,
    ) -> Result<(Vec<Delivery>, Position), Error> {
        let span = self.read_span(after, end, limit).await?;
        if let Some(note) = span.records.iter().rfind(|record| StreamKind::Tenant.is_of(&record.stream)) {
            if self.context.tenant_news.announce(note.position) {
                self.context.timer.rescan();
            }
            // The records after the note may be those of a tenant that is still being copied, so the runner must look
            // first.
            if note.position > self.tenants.loaded_at {
                return Ok((Vec::new(), after));
            }
        }
        self.select(span, end, Self::own_delivery).await
    }

    pub(super) async fn read_span(&mut self, after: Position, end: Position, limit: usize) -> Result<Span, Error> {
        self.tail.read(&self.context, Wanted { incarnation: self.incarnation, after, end, limit }).await
    }

    /// The deliveries that `pick` makes of `span`, and the position up to which they cover the log.
    pub(super) async fn select(
        &mut self,
        mut span: Span,
        end: Position,
        pick: impl Fn(&Self, &Shared<Decoded>) -> Option<Delivery>,
    ) -> Result<(Vec<Delivery>, Position), Error> {
        let (mut deliveries, mut last) = (Vec::new(), span.records.last().cloned());
        for delivery in span.records.iter().filter_map(|record| pick(self, record)) {
            let ends_at = self.ends_batch(&delivery).then(|| delivery.record.clone());
            deliveries.push(delivery);
            if let Some(record) = ends_at {
                (span.until, last) = (record.position, Some(record));
                break;
            }
        }
        // A batch takes all events of a transaction or none, so that no reader of a view sees half of it. The position
        // `end` is that of a commit's last record.
        if let Some(last) = last.filter(|last| !C::HAS_SIDE_EFFECTS && last.position == span.until && span.until != end)
        {
            let rest = self.tail.rest_of_transaction(&self.context, self.incarnation, &last).await?;
            span.until = rest.last().map_or(span.until, |record| record.position);
            deliveries.extend(rest.iter().filter_map(|record| pick(self, record)));
        }
        // A side effect cannot be taken back, so it must not follow from a record that a failover could still lose.
        if let Some(last) = deliveries.last().filter(|_| C::HAS_SIDE_EFFECTS) {
            self.context.confirm_log(self.incarnation, last.record.position).await?;
        }
        Ok((deliveries, span.until))
    }

    /// The delivery of `record`, if this runner is to handle it as the checkpoint passes it.
    fn own_delivery(&self, record: &Shared<Decoded>) -> Option<Delivery> {
        self.delivery(record.clone(), false).filter(|delivery @ Delivery { record, partition, .. }| {
            let is_own = self.handles.has(*partition) && record.position > self.saved.of(*partition);
            let known_partition = (!delivery.lacks_key()).then_some(*partition);
            (is_own || delivery.lacks_key())
                && self.tenants.is_in_turn(&record.tenant, known_partition, record.position)
        })
    }
}
