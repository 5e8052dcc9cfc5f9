//! Reading a projection's rows.

use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use bombay_runtime::MaybeSend;

use super::query::Query;
use super::walk::Tables;
use crate::domain::codec;
use crate::domain::index::conditions::Conditions;
use crate::domain::index::definition::IndexId;
use crate::domain::key::{bytes_of, stored_key};
use crate::domain::key_range::KeyRange;
use crate::domain::key_ranges::KeyRanges;
use crate::domain::projection::check_row_key;
use crate::engine::MAX_ITEMS;
use crate::engine::consumer::changes::Standing;
use crate::engine::consumer::dead_letter;
use crate::engine::consumer::projection::coverage::built_indexes;
use crate::engine::consumer::projection::{consumer_name, row_key};
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::store::Access;
use crate::store::port::Table;
use crate::{Error, Index, Position, Projection, Receipt, ViewState};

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

impl<'a, P: Projection> View<'a, P> {
    /// The rows in an index, or in a stretch of one, in that index's order.
    ///
    /// ```no_run
    /// # #[derive(serde::Serialize, serde::Deserialize, bombay::Indexed)]
    /// # #[index(queue = (officer, euros))]
    /// # struct Case { officer: String, euros: u32 }
    /// # #[derive(bombay::Event, Debug, serde::Serialize, serde::Deserialize)] enum LoanEvent { Filed }
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct File;
    /// # #[derive(Debug, Default)] struct Loan;
    /// # #[bombay::aggregate(name = "loan", id = u32, event = LoanEvent, always_exists)]
    /// # impl Loan { #[command] fn file(&self, _: File) -> LoanEvent { LoanEvent::Filed } }
    /// # #[bombay::projection(name = "case", key = u32)]
    /// # impl Case { #[on(Loan)] fn file(_: &mut bombay::Rows<Self>, _: &bombay::Recorded<Loan>) {} }
    /// # async fn read(cases: bombay::View<'_, Case>) -> Result<(), bombay::Error> {
    /// let largest = cases.by(Case::QUEUE.under("ann")).descending();
    /// let first = largest.page(None, 50).await?;
    /// if let Some(next) = &first.next {
    ///     let second = largest.page(Some(next), 50).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub fn by<Parts>(&self, index: Index<P, Parts>) -> Query<'a, P> {
        Query::new(Self { row: PhantomData, ..*self }, index.into_conditions())
    }

    /// The rows in a range of keys, in the order of those; `..` is every row.
    pub fn by_key(&self, keys: impl RangeBounds<P::Key>) -> Query<'a, P> {
        let keys = KeyRanges::between(keys.start_bound().map(bytes_of), keys.end_bound().map(bytes_of));
        Query::new(Self { row: PhantomData, ..*self }, Conditions::on_keys(keys))
    }
}

impl<P: Projection> View<'_, P> {
    /// Makes reads wait until the projection has handled the events of the command that gave `receipt`. The reads fail
    /// if one of those events is a dead letter, or if the projection has stopped. A read through an index also waits
    /// until that is built.
    pub fn after(self, receipt: &Receipt) -> Self {
        Self { wait: Wait::ForWrite(receipt.position, receipt.events), ..self }
    }

    /// Makes each read wait until the projection has handled all that was in the log when the read began. This is
    /// useful while a projection is being rebuilt, or an index built.
    pub fn caught_up(self) -> Self {
        Self { wait: Wait::ForLog, ..self }
    }

    /// How many positions of the log the projection has yet to look at.
    pub async fn lag(&self) -> Result<u64, Error> {
        let consumer = self.node.require_consumer(&consumer_name(P::NAME, P::VERSION))?;
        let all = self.node.control(ControlRequest::Status, consumer.partitions).await?;
        Ok(all.consumers.iter().find(|status| status.name == consumer.name).map_or(0, |status| status.lag))
    }

    /// Whether the rows and their indexes are complete. In a cluster this asks the nodes that run the projection.
    pub async fn state(&self) -> Result<ViewState, Error> {
        let (name, catalog) = (consumer_name(P::NAME, P::VERSION), self.tables()?.catalog);
        if self.node.context.access == Access::ReadOnly {
            return Ok(stored_standing(self.node, &name).await?.state_with(&catalog.ids));
        }
        let (consumer, mut state) = (self.node.require_consumer(&name)?, ViewState::Current);
        // This is answered once each node has read its checkpoint.
        self.node.control(ControlRequest::Status, consumer.partitions).await?;
        let parts = self.node.context.placement.assignment().one_for_each_holder(consumer.partitions);
        for part in parts {
            let changes = self.node.control(ControlRequest::Changes(name.clone(), None), part.into()).await?.changes;
            state = state.max(changes.map_or(Standing::UNKNOWN, |changes| changes.standing).state_with(&catalog.ids));
        }
        Ok(state)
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

    pub(super) fn tables(&self) -> Result<Tables, Error> {
        let catalog = self.node.require_consumer(&consumer_name(P::NAME, P::VERSION))?.catalog.clone();
        Ok(Tables::new(self.node, catalog.ok_or(Error::NotFound)?))
    }

    /// Waits as a read through `index` must, and returns whether that index is built.
    pub(super) async fn wait_for_index(&self, index: IndexId) -> Result<bool, Error> {
        self.wait().await?;
        let consumer = self.node.require_consumer(&consumer_name(P::NAME, P::VERSION))?;
        let is_built = match consumer.standing_here() {
            Some(standing) => standing.has_built(index),
            None => {
                index == IndexId::ROWS
                    || built_indexes(&*self.node.context.store, &consumer.name).await?.contains(&index)
            }
        };
        if is_built || matches!(self.wait, Wait::No) {
            return Ok(is_built);
        }
        self.node.control(ControlRequest::AwaitIndexes(consumer.name.clone()), consumer.partitions).await?;
        // A node of a release without the index has nothing to wait for.
        Ok(built_indexes(&*self.node.context.store, &consumer.name).await?.contains(&index))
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

/// How a projection stands, as far as the store alone can tell. It does not show whether the rows are behind the log.
pub(super) async fn stored_standing(node: &LocalNode, consumer: &str) -> Result<Standing, Error> {
    let store = &*node.context.store;
    let letters = store.scan(Table::DeadLetters, &KeyRange::prefix(&dead_letter::prefix(consumer)), 1).await?.items;
    let state = if letters.is_empty() { ViewState::Current } else { ViewState::Stalled };
    Ok(Standing { state: Some(state), built: built_indexes(store, consumer).await? })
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
