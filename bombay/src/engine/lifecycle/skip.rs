//! Lets an operator move the log on after a restore that no running node has witnessed.

use crate::bus::lineage;
use crate::domain::codec;
use crate::engine::journal::rewind::Rewind;
use crate::engine::time::clock::Clock;
use crate::store::Access;
use crate::store::port::{Commit, Note, Port, Record, Table};
use crate::store::timeline::REWIND;
use crate::{Error, Metadata, Position, Store, Version};

/// The highest position that can be skipped. It leaves the log room to grow within PostgreSQL's `bigint`.
const HIGHEST: Position = Position::new(1 << 62);

impl Store {
    /// Makes the log go on above `position`, and notes in the log that the records up to there are lost. It does
    /// nothing if the log has reached that position.
    ///
    /// Call this after restoring a backup, before a bus opens the store. Sinks and clients may remember positions from
    /// before the restore, and would take new events at those positions for old ones.
    ///
    /// ```
    /// # use book::*;
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
    /// # let store = bombay::Store::memory();
    /// # Library::open(store.clone()).await?.shutdown().await?;
    /// let last_seen = bombay::Position::new(5_000);
    /// store.skip_past(last_seen).await?;
    ///
    /// let library = Library::open(store).await?;
    /// assert!(library.ask(&Barcode(7), Shelve).await?.position() > last_seen);
    /// # Ok(()) }
    /// ```
    pub async fn skip_past(&self, position: Position) -> Result<(), Error> {
        if position > HIGHEST {
            return Err(Error::Invalid(format!("the position {position} is above {HIGHEST}")));
        }
        self.last_position().await?;
        let store = self.open(Access::ReadWrite).await?;
        let skipped = skip_past(&*store, position).await;
        store.close().await;
        skipped
    }
}

async fn skip_past(store: &dyn Port, seen: Position) -> Result<(), Error> {
    crate::store::export::refuse_unfinished_import(store).await?;
    let kept = store.refresh().await?;
    if kept >= seen {
        return Ok(());
    }
    let (time, hlc) = (Clock::Platform.now(), store.highest_hlc().await?);
    let metadata = Metadata { time, hlc, lineage: lineage::root(None), ..Metadata::default() };
    let (Note { stream, body }, position) = (Rewind { kept, seen }.into_note(metadata)?, seen.next());
    let mut commit =
        Commit { restored: vec![Record { position, stream, version: Version::ZERO, body }], ..Commit::default() };
    commit.put(Table::Marks, REWIND.into(), codec::encode(&position)?);
    store.commit(commit).await?;
    Ok(())
}
