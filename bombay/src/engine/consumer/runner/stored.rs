//! A runner's state as the store has it: reading it, and committing with it.

use super::Runner;
use crate::domain::codec;
use crate::engine::consumer::Consumer;
use crate::engine::consumer::checkpoint::Checkpoint;
use crate::engine::consumer::letter::{self, Letter};
use crate::engine::consumer::parking::Parking;
use crate::engine::context::Core;
use crate::store::Access;
use crate::store::partition::Partitions;
use crate::store::port::{Commit, CommitError, Span, Table};
use crate::{ConsumerOptions, Error, Position};

/// Reads where a consumer stands, and fixes where a new one begins.
pub(super) async fn first_checkpoint(core: &Core, name: &str, options: &ConsumerOptions) -> Result<Checkpoint, Error> {
    let saved = Checkpoint::read(&*core.store, name).await?;
    if !saved.is_new() || !options.skips_history || core.access == Access::ReadOnly {
        return Ok(saved);
    }
    let mut commit = Commit::default();
    saved.raised(name, Partitions::ALL, core.store.refresh().await?, &mut commit)?;
    match core.commit(commit).await {
        // Another node has just done the same.
        Ok(_) | Err(CommitError::Conflict) => Checkpoint::read(&*core.store, name).await,
        Err(error) => Err(error.into()),
    }
}

impl<C: Consumer> Runner<C> {
    pub(super) async fn load(&mut self) -> Result<(), Error> {
        if self.loaded {
            return Ok(());
        }
        if self.is_in_doubt {
            // PostgreSQL takes no commit of a writer's after a later one, so what is read next is the last word.
            self.core.commit(Commit::default()).await?;
            self.is_in_doubt = false;
        }
        self.saved = Checkpoint::read(&*self.core.store, &self.name).await?;
        if self.saved.is_new() && self.covers == Partitions::ALL {
            self.consumer.reset(&self.fences).await?;
        }
        self.cursor = self.saved.lowest(self.covers);
        self.parking = Parking::default();
        let (mut span, mut more) = (Span::prefix(&letter::prefix(&self.name)), self.covers != Partitions::NONE);
        while more {
            let page = self.core.store.scan(Table::DeadLetters, &span, 1_024).await?;
            more = page.more;
            for (key, value) in page.items {
                if let Letter { parks: Some(lane), retry_at, partition, .. } = codec::decode(&value)?
                    && self.covers.has(partition)
                {
                    self.parking.park(lane, letter::parse_key(&key)?.1, retry_at);
                }
                span.from = Span::after(&key);
            }
        }
        self.loaded = true;
        self.consumer.reloaded();
        Ok(())
    }

    /// How far `cursor` is ahead of what is stored.
    pub(super) fn unsaved(&self, cursor: Position) -> u64 {
        cursor.get().saturating_sub(self.saved.lowest(self.covers).get())
    }

    /// Stores `commit` with the checkpoint of the `touched` partitions. Returns false, with memory
    /// as the store has it, if some record's SQL failed; that record then fails when it is handled again.
    pub(super) async fn commit(
        &mut self,
        mut commit: Commit,
        cursor: Position,
        touched: Partitions,
    ) -> Result<bool, Error> {
        let touched = if self.covers == Partitions::ALL { self.covers } else { touched.shared_with(self.covers) };
        let saved = self.saved.raised(&self.name, touched, cursor, &mut commit)?;
        commit.fences.clone_from(&self.fences);
        self.loaded = false;
        match self.core.commit(commit).await {
            Ok(_) => (self.cursor, self.saved, self.loaded) = (cursor, saved, true),
            Err(error @ CommitError::Statement(position, _)) => {
                self.rejected.insert(position, error.into());
                self.stopped = None;
                return self.load().await.map(|()| false);
            }
            Err(error) => {
                self.is_in_doubt = self.core.placement.is_shared && matches!(error, CommitError::Unknown(_));
                return Err(error.into());
            }
        }
        self.rejected.clear();
        Ok(true)
    }
}
