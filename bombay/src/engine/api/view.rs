//! Reading a projection's rows.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use bombay_runtime::MaybeSend;

use super::query::ViewQuery;
use super::walk::Tables;
use crate::domain::index::conditions::Conditions;
use crate::domain::index::definition::IndexId;
use crate::domain::key::{bytes_of, stored_key};
use crate::domain::key_range::KeyRange;
use crate::domain::key_ranges::KeyRanges;
use crate::domain::personal::stored::key_ids;
use crate::domain::projection::check_row_key;
use crate::domain::tenant::Tenant;
use crate::engine::MAX_ITEMS;
use crate::engine::consumer::changes::Standing;
use crate::engine::consumer::dead_letter;
use crate::engine::consumer::dead_letter::StoredDeadLetter;
use crate::engine::consumer::projection::consumer_name;
use crate::engine::consumer::projection::coverage::built_indexes;
use crate::engine::consumer::projection::keys::RowKeys;
use crate::engine::journal::record::Body;
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::engine::tenant::databases::Site;
use crate::engine::tenant::tenancy::Tenancy;
use crate::store::Access;
use crate::store::pages::TablePages;
use crate::store::port::Table;
use crate::{Error, Index, Position, Projection, Receipt, ViewState};

/// A handle for reading the rows of the projection `P`. The rows are updated in the background, so they may lag a
/// little behind the log.
///
/// ```
/// # use book::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// # let library = Library::open(bombay::Store::memory()).await?;
/// # let book = Barcode(7);
/// # library.ask(&book, Shelve).await?;
/// let receipt = library.ask(&book, Lend { member: "ann".into() }).await?;
/// let ann = library.view::<Member>().after(&receipt).get(&"ann".to_owned()).await?;
/// assert_eq!(ann.unwrap().loans, 1);
/// # Ok(()) }
/// ```
#[must_use]
pub struct View<'a, P> {
    pub(super) tenancy: &'a Tenancy,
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
    pub(super) fn new(tenancy: &'a Tenancy) -> Self {
        Self { tenancy, wait: Wait::No, row: PhantomData }
    }
}

impl<'a, P: Projection> View<'a, P> {
    /// The rows in an index, or in a range of one, in that index's order.
    ///
    /// ```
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
    pub fn by<Parts>(&self, index: Index<P, Parts>) -> ViewQuery<'a, P> {
        ViewQuery::new(Self { row: PhantomData, ..*self }, index.into_conditions())
    }

    /// The rows in a range of keys, sorted by key; `..` is every row.
    ///
    /// See [`ViewQuery`] for an example.
    pub fn by_key(&self, keys: impl RangeBounds<P::Key>) -> ViewQuery<'a, P> {
        let keys = KeyRanges::between(keys.start_bound().map(bytes_of), keys.end_bound().map(bytes_of));
        ViewQuery::new(Self { row: PhantomData, ..*self }, Conditions::on_keys(keys))
    }
}

impl<P: Projection> View<'_, P> {
    /// Makes reads wait until the projection has handled the events of the command that gave `receipt`. The reads fail
    /// if one of those events is a dead letter, or if the projection has stopped. A read through an index also waits
    /// until that is built.
    ///
    /// See [`View`] for an example.
    pub fn after(self, receipt: &Receipt) -> Self {
        Self { wait: Wait::ForWrite(receipt.position, receipt.events), ..self }
    }

    /// Makes each read wait until the projection has handled all that was in the log when the read began. This is
    /// useful while a projection is being rebuilt, or an index built. A mirror waits for its source's log, and fails
    /// if that cannot be reached.
    ///
    /// See [`range`](Self::range) for an example.
    pub fn caught_up(self) -> Self {
        Self { wait: Wait::ForLog, ..self }
    }

    /// How many positions of the log the projection has yet to look at.
    ///
    /// See [`state`](Self::state) for an example.
    pub async fn lag(&self) -> Result<u64, Error> {
        let reading = |site: Site| async move {
            let consumer = site.node.require_consumer(&consumer_name(P::NAME, P::VERSION))?;
            let all = site.control(ControlRequest::Status, consumer.partitions).await?;
            Ok(all.consumers.iter().find(|status| status.name == consumer.name).map_or(0, |status| status.lag))
        };
        self.tenancy.read(reading).await
    }

    /// Whether the rows and their indexes are complete. In a cluster this asks the nodes that run the projection.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// # let book = Barcode(7);
    /// # library.ask(&book, Shelve).await?;
    /// # library.ask(&book, Lend { member: "ann".into() }).await?;
    /// let members = library.view::<Member>();
    /// if members.state().await? != bombay::ViewState::Current {
    ///     println!("the list of members is {} positions behind", members.lag().await?);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn state(&self) -> Result<ViewState, Error> {
        self.tenancy.read(|site| state(site, consumer_name(P::NAME, P::VERSION))).await
    }

    /// The row with this key.
    ///
    /// See [`View`] for an example.
    pub async fn get(&self, key: &P::Key) -> Result<Option<P>, Error> {
        let key = bytes_of(key);
        check_row_key(&key)?;
        let key = &self.stored_key(&key)?;
        let reading = |site: Site| async move {
            self.wait(&site).await?;
            site.context.store.get(Table::Rows, key).await
        };
        let Some(row) = self.tenancy.read(reading).await? else { return Ok(None) };
        self.tenancy.decode(&row).await.map(Some)
    }

    /// All rows in a range of keys; `..` is every row. Fails with [`Error::TooMany`] if there are more than 10,000.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// # let book = Barcode(7);
    /// # library.ask(&book, Shelve).await?;
    /// # library.ask(&book, Lend { member: "ann".into() }).await?;
    /// let members = library.view::<Member>().caught_up();
    /// let a_to_m = members.range("a".to_owned().."n".to_owned()).await?;
    /// assert_eq!(a_to_m[0].0, "ann");
    /// # Ok(()) }
    /// ```
    pub fn range(&self, keys: impl RangeBounds<P::Key>) -> impl Future<Output = Result<Keyed<P>, Error>> + MaybeSend {
        let rows = self.read(Self::key_range(&keys), MAX_ITEMS + 1);
        async { Some(rows.await?).filter(|rows| rows.len() <= MAX_ITEMS).ok_or(Error::TooMany(MAX_ITEMS)) }
    }

    /// Up to `size` rows whose keys follow `after`, or the first rows if `after` is `None`. `size` may be at most
    /// 10,000. To get the next page, pass a page's last key as `after`.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let library = Library::open(bombay::Store::memory()).await?;
    /// # let book = Barcode(7);
    /// # library.ask(&book, Shelve).await?;
    /// # library.ask(&book, Lend { member: "ann".into() }).await?;
    /// let members = library.view::<Member>().caught_up();
    /// let first = members.page(None, 100).await?;
    /// let second = members.page(first.last().map(|(name, _)| name), 100).await?;
    /// assert_eq!((first.len(), second.len()), (1, 0));
    /// # Ok(()) }
    /// ```
    pub fn page(
        &self,
        after: Option<&P::Key>,
        size: usize,
    ) -> impl Future<Output = Result<Keyed<P>, Error>> + MaybeSend {
        let keys = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        self.read(if size <= MAX_ITEMS { Self::key_range(&keys) } else { Err(Error::TooMany(MAX_ITEMS)) }, size)
    }

    async fn read(&self, range: Result<KeyRange, Error>, limit: usize) -> Result<Keyed<P>, Error> {
        let prefix = self.stored_key(&[])?;
        let range = &range?.under(&prefix);
        let reading = |site: Site| async move {
            self.wait(&site).await?;
            site.context.store.entries(Table::Rows, range.clone(), limit).await
        };
        let entries = self.tenancy.read(reading).await?;
        let ids = key_ids(entries.iter().map(|(_, row)| &row[..]));
        let keys = self.tenancy.keyring().fetch(self.tenancy.tenant()?, &ids).await?;
        entries.iter().map(|(key, row)| Ok((stored_key(&key[prefix.len()..])?, keys.decode(row)?))).collect()
    }

    fn stored_key(&self, key: &[u8]) -> Result<Vec<u8>, Error> {
        let reader = self.tenancy.tenant()?;
        Ok(RowKeys::new(P::NAME, P::VERSION).stored(if P::__IS_SHARED { &Tenant::DEFAULT } else { reader }, key))
    }

    fn key_range(keys: &impl RangeBounds<P::Key>) -> Result<KeyRange, Error> {
        let [start, end] = [keys.start_bound(), keys.end_bound()].map(|bound| bound.map(bytes_of));
        for bound in [&start, &end] {
            if let Bound::Included(key) | Bound::Excluded(key) = bound {
                check_row_key(key)?;
            }
        }
        Ok(KeyRange::between(start, end))
    }

    /// Waits as a read through `index` must, and returns whether that index is built.
    pub(super) async fn wait_for_index(&self, site: &Site, index: IndexId) -> Result<bool, Error> {
        self.wait(site).await?;
        let (store, consumer) =
            (&*site.context.store, site.node.require_consumer(&consumer_name(P::NAME, P::VERSION))?);
        let is_built = match consumer.standing_here(&site.tenant) {
            Some(standing) => standing.has_built(index),
            None => index == IndexId::ROWS || built_indexes(store, &consumer.name).await?.contains(&index),
        };
        if is_built || matches!(self.wait, Wait::No) {
            return Ok(is_built);
        }
        site.control(ControlRequest::AwaitIndexes(consumer.name.clone()), consumer.partitions).await?;
        // A node of a release without the index has nothing to wait for.
        Ok(built_indexes(store, &consumer.name).await?.contains(&index))
    }

    async fn wait(&self, site: &Site) -> Result<(), Error> {
        let (last, events) = match self.wait {
            Wait::No => return Ok(()),
            Wait::ForWrite(last, events) => (last, events),
            Wait::ForLog => {
                let consumer = site.node.require_consumer(&consumer_name(P::NAME, P::VERSION))?;
                if consumer.upstream.is_some() {
                    site.node.control(ControlRequest::AwaitSource(consumer.name.clone()), consumer.partitions).await?;
                }
                (site.context.store.refresh().await?, 0)
            }
        };
        wait_for_write(site, &consumer_name(P::NAME, P::VERSION), last, events).await
    }
}

async fn state(site: Site, name: String) -> Result<ViewState, Error> {
    let Tables { site, catalog } = Tables::new(site, &name)?;
    if site.context.access == Access::ReadOnly {
        return Ok(stored_standing(&site.node, &name).await?.of(&site.tenant).state_with(&catalog.ids));
    }
    let (consumer, mut state) = (site.node.require_consumer(&name)?, ViewState::Current);
    // This is answered once each node has read its checkpoint.
    site.control(ControlRequest::Status, consumer.partitions).await?;
    let parts = site.context.placement.assignment().one_for_each_holder(consumer.partitions);
    for part in parts {
        let changes = site.node.control(ControlRequest::Changes(name.clone(), None), part.into()).await?.changes;
        let standing = changes.map_or(Standing::UNKNOWN, |changes| changes.standing.of(&site.tenant));
        state = state.max(standing.state_with(&catalog.ids));
    }
    Ok(state)
}

/// How a projection stands, as far as the store alone can tell. It does not show whether the rows are behind the log.
pub(super) async fn stored_standing(node: &LocalNode, consumer: &str) -> Result<Standing, Error> {
    let store = &*node.context.store;
    let letters =
        store.entries(Table::DeadLetters, KeyRange::prefix(&dead_letter::prefix(consumer)), MAX_ITEMS).await?;
    let stalled = letters.iter().map(|(_, letter)| Ok((StoredDeadLetter::decode(letter)?.tenant, ViewState::Stalled)));
    let tenants = stalled.collect::<Result<BTreeSet<_>, Error>>()?.into_iter().collect();
    Ok(Standing { tenants, ..Standing::in_state(ViewState::Current, built_indexes(store, consumer).await?) })
}

/// Waits until `consumer` has passed the position `last`. It fails with [`Error::Parked`] if one of the `events`
/// records that end there has become a dead letter.
///
/// A position from before the tenant was moved stands for all the records that came with it.
pub(super) async fn wait_for_write(site: &Site, consumer: &str, last: Position, events: u32) -> Result<(), Error> {
    let (store, consumer) = (&*site.context.store, site.node.require_consumer(consumer)?);
    let (known, since) = (*store.head().borrow(), site.since.unwrap_or_default());
    if last > known && last > store.refresh().await? {
        return Err(Error::Invalid(format!("this store has no write at position {last}")));
    }
    site.control(ControlRequest::Await(consumer.name.clone(), last.max(since)), consumer.partitions).await?;
    if events == 0 {
        return Ok(());
    }
    let key = |position| dead_letter::key(&consumer.name, position);
    let first =
        if last < since { Position::ZERO } else { Position::new(last.next().get().saturating_sub(events.into())) };
    let mut pages =
        TablePages::of(Table::DeadLetters, KeyRange { from: key(first), until: Some(key(last.max(since).next())) });
    while let Some(letters) = pages.next(store).await? {
        for (key, letter) in letters {
            let position = dead_letter::parse_key(&key)?.1;
            if StoredDeadLetter::decode(&letter)?.tenant == site.tenant
                && (last >= since || was_at(site, position, last, events).await?)
            {
                return Err(Error::Parked(position));
            }
        }
    }
    Ok(())
}

/// Whether the record at `position`, which has come from another database, was among the `events` that ended at `last`
/// there.
async fn was_at(site: &Site, position: Position, last: Position, events: u32) -> Result<bool, Error> {
    let first_position = Body::of(&site.context.store.record_at(position).await?)?.first_position(position);
    Ok([position, first_position].iter().any(|at| *at <= last && last.get() - at.get() < events.into()))
}
