//! Reading a projection's rows.

use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use bombay_runtime::MaybeSend;

use crate::domain::codec;
use crate::domain::key::{bytes_of, stored_key};
use crate::domain::key_range::KeyRange;
use crate::domain::projection::check_row_key;
use crate::engine::MAX_ITEMS;
use crate::engine::consumer::dead_letter;
use crate::engine::consumer::projection::{consumer_name, row_key};
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::store::port::Table;
use crate::{Error, Position, Projection, Receipt};

/// A handle for reading the rows of the projection `P`. The rows are updated in the background, so they may lag a
/// little behind the log.
#[must_use]
pub struct View<'a, P> {
    node: &'a LocalNode,
    wait: Wait,
    row: PhantomData<fn() -> P>,
}

/// What the projection must have handled before a read goes ahead.
#[derive(Clone, Copy)]
enum Wait {
    No,
    /// A command's events: the position of the last one, and how many there are.
    ForWrite(Position, u32),
    ForLog,
}

/// A projection's rows with their keys, in the order of the keys.
type Keyed<P> = Vec<(<P as Projection>::Key, P)>;

impl<'a, P> View<'a, P> {
    pub(super) fn new(node: &'a LocalNode) -> Self {
        Self { node, wait: Wait::No, row: PhantomData }
    }
}

impl<P: Projection> View<'_, P> {
    /// Makes reads wait until the projection has handled the events of the command that gave `receipt`. The reads fail
    /// if one of those events is a dead letter, or if the projection has stopped.
    pub fn after(self, receipt: &Receipt) -> Self {
        Self { wait: Wait::ForWrite(receipt.position, receipt.events), ..self }
    }

    /// Makes each read wait until the projection has handled all that was in the log when the read began. This is
    /// useful while a projection is being rebuilt.
    pub fn caught_up(self) -> Self {
        Self { wait: Wait::ForLog, ..self }
    }

    /// How many positions of the log the projection has yet to look at.
    pub async fn lag(&self) -> Result<u64, Error> {
        let consumer = self.node.require_consumer(&consumer_name(P::NAME, P::VERSION))?;
        let all = self.node.control(ControlRequest::Status, consumer.partitions).await?;
        Ok(all.consumers.iter().find(|status| status.name == consumer.name).map_or(0, |status| status.lag))
    }

    /// The row with this key.
    pub async fn get(&self, key: &P::Key) -> Result<Option<P>, Error> {
        let key = Self::stored(key)?;
        self.wait().await?;
        self.node.context.store.get(Table::Rows, &key).await?.map(|row| codec::decode(&row)).transpose()
    }

    /// All rows in a range of keys; `..` is every row. Fails with [`Error::TooMany`] if there are more than 10,000.
    pub fn range(&self, keys: impl RangeBounds<P::Key>) -> impl Future<Output = Result<Keyed<P>, Error>> + MaybeSend {
        let rows = self.read(Self::key_range(&keys), MAX_ITEMS + 1);
        async { Some(rows.await?).filter(|rows| rows.len() <= MAX_ITEMS).ok_or(Error::TooMany(MAX_ITEMS)) }
    }

    /// Up to `size` rows whose keys follow `after`, or the first rows if `after` is `None`. `size` may be at most
    /// 10,000. To get the next page, pass a page's last key as `after`.
    pub fn page(
        &self,
        after: Option<&P::Key>,
        size: usize,
    ) -> impl Future<Output = Result<Keyed<P>, Error>> + MaybeSend {
        let keys = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        self.read(if size <= MAX_ITEMS { Self::key_range(&keys) } else { Err(Error::TooMany(MAX_ITEMS)) }, size)
    }

    async fn read(&self, range: Result<KeyRange, Error>, limit: usize) -> Result<Keyed<P>, Error> {
        let range = range?;
        self.wait().await?;
        let skipped = row_key(P::NAME, P::VERSION, &[]).len();
        let entries = self.node.context.store.entries(Table::Rows, range, limit).await?;
        entries.iter().map(|(key, row)| Ok((stored_key(&key[skipped..])?, codec::decode(row)?))).collect()
    }

    fn stored(key: &P::Key) -> Result<Vec<u8>, Error> {
        let key = bytes_of(key);
        check_row_key(&key)?;
        Ok(row_key(P::NAME, P::VERSION, &key))
    }

    fn key_range(keys: &impl RangeBounds<P::Key>) -> Result<KeyRange, Error> {
        let [start, end] = [keys.start_bound(), keys.end_bound()].map(|bound| bound.map(bytes_of));
        for bound in [&start, &end] {
            if let Bound::Included(key) | Bound::Excluded(key) = bound {
                check_row_key(key)?;
            }
        }
        Ok(KeyRange::between(start, end).under(&row_key(P::NAME, P::VERSION, &[])))
    }

    async fn wait(&self) -> Result<(), Error> {
        let (last, events) = match self.wait {
            Wait::No => return Ok(()),
            Wait::ForWrite(last, events) => (last, events),
            Wait::ForLog => (self.node.context.store.refresh().await?, 0),
        };
        wait_for_write(self.node, &consumer_name(P::NAME, P::VERSION), last, events).await
    }
}

/// Waits until `consumer` has passed the position `last`. It fails with [`Error::Parked`] if one of the `events`
/// records that end there has become a dead letter.
pub(super) async fn wait_for_write(node: &LocalNode, consumer: &str, last: Position, events: u32) -> Result<(), Error> {
    let (store, consumer) = (&node.context.store, node.require_consumer(consumer)?);
    let known = *store.head().borrow();
    if last > known && last > store.refresh().await? {
        return Err(Error::Invalid(format!("this store has no write at position {last}")));
    }
    node.control(ControlRequest::Await(consumer.name.clone(), last), consumer.partitions).await?;
    let key = |position| dead_letter::key(&consumer.name, position);
    let first = Position::new(last.next().get().saturating_sub(events.into()));
    let range = KeyRange { from: key(first), until: Some(key(last.next())) };
    match store.entries(Table::DeadLetters, range, events.min(1) as usize).await?.first() {
        Some((key, _)) => Err(Error::Parked(dead_letter::parse_key(key)?.1)),
        None => Ok(()),
    }
}
