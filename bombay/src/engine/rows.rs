//! A projection's rows as bytes, for live views: reading them, following them, and reporting one that cannot be shown.

use bombay_runtime::platform::Shared;

use super::consumer::changes::{Changes, Mark};
use super::consumer::letter::{self, Letter};
use super::consumer::projection::{consumer_name, partition_of, row_key};
use super::handle::Bus;
use super::running::Engine;
use super::station::Errand;
use super::wiring::{CommandBus, KeptBy};
use crate::store::partition::Partition;
use crate::store::port::{Commit, Entry, Page, Span, Table};
use crate::{Error, Position};

/// Keys here are a row's own, without the projection's prefix.
#[derive(Clone)]
pub(crate) struct RowSource {
    engine: Shared<Engine>,
    pub(crate) consumer: String,
    prefix: Vec<u8>,
    partition: Partition,
}

impl<B: CommandBus> Bus<B> {
    pub(crate) fn rows<P: KeptBy<B>>(&self) -> RowSource {
        RowSource {
            engine: self.engine.clone(),
            consumer: consumer_name(P::NAME, P::VERSION),
            prefix: row_key(P::NAME, P::VERSION, &[]),
            partition: partition_of(P::NAME),
        }
    }
}

impl RowSource {
    pub(crate) async fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.engine.core.store.get(Table::Rows, &[&self.prefix, key].concat()).await
    }

    pub(crate) async fn scan(&self, span: &Span, limit: usize) -> Result<Page<Entry>, Error> {
        let mut page = self.engine.core.store.scan(Table::Rows, &span.under(&self.prefix), limit).await?;
        page.items.iter_mut().for_each(|(key, _)| drop(key.drain(..self.prefix.len())));
        Ok(page)
    }

    /// Waits until the projection has taken in the event at `position`.
    pub(crate) async fn reach(&self, position: Position) -> Result<(), Error> {
        self.engine.wait_for_write(&self.consumer, position, 1).await
    }

    /// Waits until it has reached the present end of the log.
    pub(crate) async fn catch_up(&self) -> Result<(), Error> {
        self.engine.wait_for_write(&self.consumer, self.engine.core.store.refresh().await?, 0).await
    }

    /// Waits for rows to change after `mark`, on whichever node runs the projection.
    pub(crate) async fn changes(&self, mark: Option<Mark>) -> Result<Changes, Error> {
        let found = self.engine.run(Errand::Changes(self.consumer.clone(), mark), self.partition.into()).await?;
        found.changes.ok_or_else(|| Error::Unreadable("the answer: it names no changes".into()))
    }

    /// Gives a row one dead letter in `view`. It stands at the row's cause or, if that is not known, at the end of the log.
    /// Returns whether the letter is new.
    pub(crate) async fn report(
        &self,
        view: &str,
        key: &str,
        cause: Option<Position>,
        reason: String,
    ) -> Result<bool, Error> {
        let (core, name) = (&self.engine.core, format!("{}{view}/{}", letter::VIEW, key.replace('\0', "\\0")));
        if !core.store.entries(Table::DeadLetters, Span::prefix(&letter::prefix(&name)), 1).await?.is_empty() {
            return Ok(false);
        }
        let position = match cause {
            Some(cause) => cause,
            None => core.store.refresh().await?,
        };
        tracing::warn!(consumer = name, %position, reason, "a dead letter");
        let (mut commit, time) = (Commit::default(), core.clock.now());
        Letter { parks: None, partition: self.partition, reason, time, attempts: 1, retry_at: None }.store(
            &name,
            position,
            &mut commit,
        )?;
        Ok(core.commit(commit).await.map(|_| true)?)
    }
}
