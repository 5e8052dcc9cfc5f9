//! A runner's stored state, its checkpoint and dead letters: loading it, and committing a batch with it.

use super::Runner;
use crate::domain::key_range::KeyRange;
use crate::engine::consumer::Consumer;
use crate::engine::consumer::checkpoint::{Checkpoint, Followed};
use crate::engine::consumer::dead_letter::{self, Lack, StoredDeadLetter};
use crate::engine::consumer::hold::{self, Hold};
use crate::engine::consumer::options::History;
use crate::engine::consumer::parking::Parking;
use crate::engine::context::EngineContext;
use crate::store::Access;
use crate::store::format::Format;
use crate::store::partition::Partitions;
use crate::store::port::{Commit, CommitError, Table};
use crate::{ConsumerOptions, Error, Position, Timestamp};

/// Reads a consumer's checkpoint. A new consumer that skips history gets one at the end of the log.
pub(super) async fn first_checkpoint(
    consumer: &impl Consumer,
    context: &EngineContext,
    name: &str,
    options: &ConsumerOptions,
) -> Result<Checkpoint, Error> {
    let saved = Checkpoint::read(&*context.store, name).await?;
    if context.access == Access::ReadOnly {
        return Ok(saved);
    }
    if !saved.is_new() && consumer.recent_changes().is_some() && saved.is_split() != consumer.is_split() {
        let change = if consumer.is_split() {
            "without a `partition`, and now has one"
        } else {
            "with a `partition`, and now has none"
        };
        return Err(Error::Wiring(format!("`{name}` was built {change}; raise its `version`")));
    }
    if !saved.is_new() || !skips_history(consumer, context, name, options).await? {
        return Ok(saved);
    }
    start_at(consumer, context, name, context.store.refresh().await?, history_of(consumer, options)).await
}

fn history_of<C: Consumer>(_: &C, options: &ConsumerOptions) -> History {
    match options.history {
        _ if C::SKIPS_HISTORY => History::Skip,
        History::Follow => C::FOLLOWING,
        history => history,
    }
}

/// Whether the consumer must not act on what is in the log at its first start.
async fn skips_history(
    consumer: &impl Consumer,
    context: &EngineContext,
    name: &str,
    options: &ConsumerOptions,
) -> Result<bool, Error> {
    let skips = match history_of(consumer, options) {
        History::Read => false,
        History::Skip | History::Follow => true,
        History::SkipUnlessRebuilding => !consumer.is_rebuilding().await?,
    };
    Ok(skips && !hold::is_rebuilt(&*context.store, name).await?)
}

/// Gives a consumer that has no checkpoint one, from which it acts on the records after `position`.
async fn start_at(
    consumer: &impl Consumer,
    context: &EngineContext,
    name: &str,
    mut position: Position,
    history: History,
) -> Result<Checkpoint, Error> {
    let mut commit = Commit::default();
    if history == History::Follow {
        context.store.format().require(Format::Two, "`follow_history`")?;
        Followed { until: std::mem::take(&mut position), time: context.clock.now() }.store(name, &mut commit)?;
    }
    Checkpoint::create(name, consumer.is_split(), position, &mut commit)?;
    // A conflict means that another node has just stored the first checkpoint.
    context.try_commit(commit).await?;
    Checkpoint::read(&*context.store, name).await
}

impl<C: Consumer> Runner<C> {
    pub(super) async fn load(&mut self) -> Result<(), Error> {
        if self.is_loaded {
            return Ok(());
        }
        self.context.barrier().await?;
        // The hold is read first, since it ends in the commit that deletes the checkpoint for a rebuild.
        // A node that runs no part of the projection would not be told when it ends.
        self.hold = hold::read(&*self.context.store, &self.name).await?.filter(|_| self.handles != Partitions::NONE);
        if self.hold == Some(Hold::BeforeRebuild) {
            (self.stopped, self.has_caught_up) = (None, false);
            self.tenants.stopped.clear();
            self.failed_sql.clear();
        }
        let saved = match Checkpoint::read(&*self.context.store, &self.name).await? {
            // The store has gone back to before this consumer's first start. All that it has kept is history, and the
            // records since then stand above the checkpoint that is lost.
            stored
                if stored.is_new()
                    && skips_history(&*self.consumer, &self.context, &self.name, &self.options).await? =>
            {
                let until = self.saved.followed().map_or(self.saved.lowest(Partitions::ALL), |followed| followed.until);
                start_at(&*self.consumer, &self.context, &self.name, until, history_of(&*self.consumer, &self.options))
                    .await?
            }
            // No node writes a row before there is a checkpoint, so any node may delete those that are left over.
            // After a rebuild, the new checkpoint tells a tenant's move that they have gone.
            stored
                if stored.is_new()
                    && self.handles != Partitions::NONE
                    && (self.consumer.is_split() || hold::is_rebuilt(&*self.context.store, &self.name).await?) =>
            {
                self.consumer.reset(&self.fences).await?;
                start_at(&*self.consumer, &self.context, &self.name, Position::ZERO, History::Read).await?
            }
            stored => stored,
        };
        // The records that the cursor has passed since an unchanged checkpoint did nothing. To pass them again would count
        // as a success between two failures, and the runner would never pause for long, nor show its trouble.
        if saved != self.saved || self.concurrency.is_some() {
            self.cursor = Position::ZERO;
        }
        self.saved = saved;
        if self.saved.is_new() && self.handles == Partitions::ALL {
            self.consumer.reset(&self.fences).await?;
        }
        if self.handles != Partitions::NONE {
            self.consumer.take_over(self.handles, self.fenced()).await?;
        }
        self.cursor = self.cursor.max(self.saved.lowest(self.handles));
        self.load_tenants().await?;
        self.load_dead_letters().await?;
        if self.concurrency.is_some() {
            self.load_window().await?;
        }
        self.is_loaded = true;
        self.consumer.reloaded();
        Ok(())
    }

    pub(super) async fn load_dead_letters(&mut self) -> Result<(), Error> {
        self.parking = Parking::default();
        let mut first_untried = None;
        let (mut range, mut more) =
            (KeyRange::prefix(&dead_letter::prefix(&self.name)), self.handles != Partitions::NONE);
        while more {
            let page = self.context.store.scan(Table::DeadLetters, &range, 1_024).await?;
            more = page.more;
            for (key, value) in page.items {
                let (position, mut letter) = (dead_letter::parse_key(&key)?.1, StoredDeadLetter::decode(&value)?);
                range.from = KeyRange::after(&key);
                if self.tenants.holds(&letter.tenant, true) {
                    continue;
                }
                if letter.lacks_key() {
                    let Some(routed) = self.route_again(position, letter, value).await? else { continue };
                    letter = routed;
                }
                if letter.lacks == Some(Lack::Content) && self.untried_from.is_some_and(|from| from <= position) {
                    first_untried.get_or_insert(position);
                }
                if let Some(ordering_key) = letter.parks.filter(|_| self.handles.has(letter.partition)) {
                    // A record that has never been tried has only waited, so it is due as soon as it is first.
                    let retry_at = if letter.attempts == 0 { Some(Timestamp::MIN) } else { letter.retry_at };
                    self.parking.park(&letter.tenant, ordering_key, position, retry_at);
                }
            }
        }
        self.untried_from = first_untried;
        Ok(())
    }

    /// An empty commit that the store refuses unless the runner's leases and the store's incarnation still hold.
    pub(super) fn fenced(&self) -> Commit {
        Commit { fences: self.fences.clone(), incarnation: Some(self.incarnation), ..Commit::default() }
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
        commit.merge(self.fenced());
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
