//! A runner's stored state, its checkpoint and dead letters: loading it, and committing a batch with it.

use super::Runner;
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::engine::consumer::Consumer;
use crate::engine::consumer::checkpoint::Checkpoint;
use crate::engine::consumer::dead_letter::{self, StoredDeadLetter};
use crate::engine::consumer::parking::Parking;
use crate::engine::context::EngineContext;
use crate::store::Access;
use crate::store::partition::Partitions;
use crate::store::port::{Commit, CommitError, Table};
use crate::{ConsumerOptions, Error, Position};

/// Reads a consumer's checkpoint. A new consumer that skips history gets one at the end of the log.
pub(super) async fn first_checkpoint(
    context: &EngineContext,
    name: &str,
    options: &ConsumerOptions,
) -> Result<Checkpoint, Error> {
    let saved = Checkpoint::read(&*context.store, name).await?;
    if !saved.is_new() || !options.skips_history || context.access == Access::ReadOnly {
        return Ok(saved);
    }
    start_at(context, name, context.store.refresh().await?).await
}

/// Gives a consumer that has no checkpoint one at `position`.
async fn start_at(context: &EngineContext, name: &str, position: Position) -> Result<Checkpoint, Error> {
    let mut commit = Commit::default();
    Checkpoint::default().raised(name, Partitions::ALL, position, &mut commit)?;
    match context.commit(commit).await {
        // A conflict means that another node has just stored the first checkpoint.
        Ok(_) | Err(CommitError::Conflict) => Checkpoint::read(&*context.store, name).await,
        Err(error) => Err(error.into()),
    }
}

impl<C: Consumer> Runner<C> {
    pub(super) async fn load(&mut self) -> Result<(), Error> {
        if self.is_loaded {
            return Ok(());
        }
        self.context.barrier().await?;
        self.saved = match Checkpoint::read(&*self.context.store, &self.name).await? {
            // The store has gone back to before this consumer's first start. All that it has kept is history, and the
            // records since then stand above the checkpoint that is lost.
            stored if stored.is_new() && self.options.skips_history => {
                start_at(&self.context, &self.name, self.saved.lowest(Partitions::ALL)).await?
            }
            stored => stored,
        };
        if self.saved.is_new() && self.handles == Partitions::ALL {
            self.consumer.reset(&self.fences).await?;
        }
        self.cursor = self.saved.lowest(self.handles);
        self.parking = Parking::default();
        let (mut range, mut more) =
            (KeyRange::prefix(&dead_letter::prefix(&self.name)), self.handles != Partitions::NONE);
        while more {
            let page = self.context.store.scan(Table::DeadLetters, &range, 1_024).await?;
            more = page.more;
            for (key, value) in page.items {
                if let StoredDeadLetter { parks: Some(ordering_key), retry_at, partition, .. } = codec::decode(&value)?
                    && self.handles.has(partition)
                {
                    self.parking.park(ordering_key, dead_letter::parse_key(&key)?.1, retry_at);
                }
                range.from = KeyRange::after(&key);
            }
        }
        self.is_loaded = true;
        self.consumer.reloaded();
        Ok(())
    }

    /// How many positions `cursor` is ahead of the stored checkpoint.
    pub(super) fn unsaved(&self, cursor: Position) -> u64 {
        cursor.get().saturating_sub(self.saved.lowest(self.handles).get())
    }

    /// Stores `commit`, with the checkpoint of the `touched` partitions moved to `cursor`.
    ///
    /// Returns false if a record's SQL failed. Then nothing was stored, the runner has reloaded, and that record will
    /// fail when it is handled again.
    pub(super) async fn commit(
        &mut self,
        mut commit: Commit,
        cursor: Position,
        touched: Partitions,
    ) -> Result<bool, Error> {
        let touched = if self.handles == Partitions::ALL { self.handles } else { touched.intersection(self.handles) };
        let saved = self.saved.raised(&self.name, touched, cursor, &mut commit)?;
        commit.fences.clone_from(&self.fences);
        commit.incarnation = Some(self.incarnation);
        self.is_loaded = false;
        match self.context.commit(commit).await {
            Ok(_) => (self.cursor, self.saved, self.is_loaded) = (cursor, saved, true),
            Err(error @ CommitError::Statement(position, _)) => {
                self.failed_sql.insert(position, error.into());
                self.stopped = None;
                return self.load().await.map(|()| false);
            }
            Err(error) => return Err(error.into()),
        }
        self.failed_sql.clear();
        Ok(true)
    }
}
