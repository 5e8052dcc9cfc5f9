//! The records that this process has just written, kept for the reader of the log's tail so that it need not ask the
//! store for them. Reading takes them out, since that reader keeps them itself.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use super::port::{PAGE_BYTES, Page, Record};
use crate::Position;
use crate::domain::order::Incarnation;

/// At most this many records are kept, and `PAGE_BYTES` of their bodies. The oldest go first.
const MAX_RECORDS: usize = 4_096;

/// It has the standard library's lock, since the embedded store's writer is a thread even under `single-thread`.
#[derive(Default)]
pub(super) struct JustWritten(Mutex<Records>);

/// Records with consecutive positions, all written in one incarnation of the store.
#[derive(Default)]
struct Records {
    incarnation: Incarnation,
    records: VecDeque<Record>,
    bytes: usize,
}

impl Records {
    fn pop(&mut self) -> Option<Record> {
        self.records.pop_front().inspect(|record| self.bytes -= record.body.len())
    }
}

impl JustWritten {
    /// Adds records that are durable and can be read from the store.
    pub(super) fn add(&self, incarnation: Incarnation, records: impl IntoIterator<Item = Record>) {
        let kept = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for record in records {
            if kept.incarnation != incarnation
                || kept.records.back().is_some_and(|last| last.position.next() != record.position)
            {
                *kept = Records { incarnation, ..Records::default() };
            }
            kept.bytes += record.body.len();
            kept.records.push_back(record);
            while kept.records.len() > MAX_RECORDS || kept.bytes > PAGE_BYTES {
                kept.pop();
            }
        }
    }

    /// The page of the log above `after`, if every record from there to `head` is here.
    pub(super) fn take(
        &self,
        incarnation: Incarnation,
        after: Position,
        head: Position,
        limit: usize,
    ) -> Option<Page<Record>> {
        let kept = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (first, last) = (kept.records.front()?.position, kept.records.back()?.position);
        // A read of one record is not the tail's, and must not take that record from it.
        if limit < 2 || kept.incarnation != incarnation || last < head || !(first..=last).contains(&after.next()) {
            return None;
        }
        let items = std::iter::from_fn(|| kept.pop()).skip_while(|record| record.position <= after).take(limit);
        Some(Page { items: items.collect(), more: true })
    }
}
