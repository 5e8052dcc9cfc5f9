//! Reading a projection's rows.

use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use bombay_runtime::MaybeSend;

use super::MAX_ITEMS;
use super::consumer::letter;
use super::consumer::projection::{consumer_name, row_key};
use super::handle::Bus;
use super::running::Engine;
use super::station::Errand;
use super::wiring::{CommandBus, KeptBy};
use crate::domain::codec;
use crate::domain::key::{bytes_of, stored_key};
use crate::domain::projection::check_row_key;
use crate::store::port::{Span, Table};
use crate::{Error, Position, Projection, Receipt};

/// The rows of the projection `P`, which follow the log a little behind.
#[must_use]
pub struct View<'a, P> {
    engine: &'a Engine,
    wait: Wait,
    row: PhantomData<fn() -> P>,
}

#[derive(Clone, Copy)]
enum Wait {
    No,
    /// For this many events, which end at the position.
    ForWrite(Position, u32),
    ForLog,
}

/// A projection's rows with their keys, in the order of the keys.
type Keyed<P> = Vec<(<P as Projection>::Key, P)>;

impl<B: CommandBus> Bus<B> {
    /// Reads a projection.
    pub fn view<P: KeptBy<B>>(&self) -> View<'_, P> {
        View { engine: &self.engine, wait: Wait::No, row: PhantomData }
    }
}

impl<P: Projection> View<'_, P> {
    /// Reads wait until the projection has taken in that command. If it cannot, because the
    /// event is a dead letter or the projection has stopped, they fail.
    pub fn after(self, receipt: &Receipt) -> Self {
        Self { wait: Wait::ForWrite(receipt.position, receipt.events), ..self }
    }

    /// Reads wait until the projection has reached the end of the log as they find it, as after a rebuild.
    pub fn caught_up(self) -> Self {
        Self { wait: Wait::ForLog, ..self }
    }

    /// How many positions of the log the projection has yet to look at.
    pub async fn lag(&self) -> Result<u64, Error> {
        let consumer = self.engine.station.require(&consumer_name(P::NAME, P::VERSION))?;
        let all = self.engine.run(Errand::Status, consumer.partitions).await?;
        Ok(all.consumers.iter().find(|status| status.name == consumer.name).map_or(0, |status| status.lag))
    }

    /// The row with this key.
    pub async fn get(&self, key: &P::Key) -> Result<Option<P>, Error> {
        let key = Self::stored(key)?;
        self.wait().await?;
        self.engine.core.store.get(Table::Rows, &key).await?.map(|row| codec::decode(&row)).transpose()
    }

    /// All rows in a range of keys; `..` is every row. More than 10,000 is [`Error::TooMany`].
    pub fn range(&self, keys: impl RangeBounds<P::Key>) -> impl Future<Output = Result<Keyed<P>, Error>> + MaybeSend {
        let rows = self.read(Self::span(&keys), MAX_ITEMS + 1);
        async { Some(rows.await?).filter(|rows| rows.len() <= MAX_ITEMS).ok_or(Error::TooMany(MAX_ITEMS)) }
    }

    /// Up to `size` rows, at most 10,000, whose keys follow `after`, or the first ones. Pass a
    /// page's last key to get the next.
    pub fn page(
        &self,
        after: Option<&P::Key>,
        size: usize,
    ) -> impl Future<Output = Result<Keyed<P>, Error>> + MaybeSend {
        let keys = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        self.read(if size <= MAX_ITEMS { Self::span(&keys) } else { Err(Error::TooMany(MAX_ITEMS)) }, size)
    }

    async fn read(&self, span: Result<Span, Error>, limit: usize) -> Result<Keyed<P>, Error> {
        let span = span?;
        self.wait().await?;
        let skipped = row_key(P::NAME, P::VERSION, &[]).len();
        let entries = self.engine.core.store.entries(Table::Rows, span, limit).await?;
        entries.iter().map(|(key, row)| Ok((stored_key(&key[skipped..])?, codec::decode(row)?))).collect()
    }

    fn stored(key: &P::Key) -> Result<Vec<u8>, Error> {
        let key = bytes_of(key);
        check_row_key(&key)?;
        Ok(row_key(P::NAME, P::VERSION, &key))
    }

    fn span(keys: &impl RangeBounds<P::Key>) -> Result<Span, Error> {
        let [start, end] = [keys.start_bound(), keys.end_bound()].map(|bound| bound.map(bytes_of));
        for bound in [&start, &end] {
            if let Bound::Included(key) | Bound::Excluded(key) = bound {
                check_row_key(key)?;
            }
        }
        Ok(Span::between(start, end).under(&row_key(P::NAME, P::VERSION, &[])))
    }

    async fn wait(&self) -> Result<(), Error> {
        let (last, events) = match self.wait {
            Wait::No => return Ok(()),
            Wait::ForWrite(last, events) => (last, events),
            Wait::ForLog => (self.engine.core.store.refresh().await?, 0),
        };
        self.engine.wait_for_write(&consumer_name(P::NAME, P::VERSION), last, events).await
    }
}

impl Engine {
    /// Waits until `consumer` has applied this many events, which end at `last`.
    pub(super) async fn wait_for_write(&self, consumer: &str, last: Position, events: u32) -> Result<(), Error> {
        let (store, consumer) = (&self.core.store, self.station.require(consumer)?);
        let known = *store.head().borrow();
        if last > known && last > store.refresh().await? {
            return Err(Error::Invalid(format!("this store has no write at position {last}")));
        }
        self.run(Errand::Await(consumer.name.clone(), last), consumer.partitions).await?;
        let key = |position| letter::key(&consumer.name, position);
        let own = Span {
            from: key(Position::new(last.next().get().saturating_sub(events.into()))),
            until: Some(key(last.next())),
        };
        match store.entries(Table::DeadLetters, own, events.min(1) as usize).await?.first() {
            Some((key, _)) => Err(Error::Parked(letter::parse_key(key)?.1)),
            None => Ok(()),
        }
    }
}
