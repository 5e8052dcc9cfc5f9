//! What an operator can change in one database through the console, beside retrying and discarding dead letters.

use crate::domain::codec;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::checkpoint::Checkpoint;
use crate::engine::consumer::dead_letter::{self, StoredDeadLetter};
use crate::engine::consumer::handle::{ConsumerHandle, ConsumerRequest};
use crate::engine::consumer::hold::{self, Hold};
use crate::engine::consumer::projection::sql_mark;
use crate::engine::context::residence;
use crate::engine::journal::action::StoredAction;
use crate::engine::journal::tombstone;
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::store::format::Format;
use crate::store::port::{Commit, Table};
use crate::{Error, Position};

#[derive(Clone, Copy)]
pub(crate) struct Controls<'a>(pub(super) &'a LocalNode);

impl<'a> Controls<'a> {
    async fn commit(self, commit: Commit) -> Result<(), Error> {
        self.0.context.check_writable()?;
        Ok(self.0.context.commit(commit).await.map(drop)?)
    }

    pub(crate) async fn record(self, action: &StoredAction) -> Result<(), Error> {
        let mut commit = Commit::default();
        action.store(&mut commit)?;
        self.commit(commit).await
    }

    pub(crate) async fn resume(self, consumer: &str) -> Result<(), Error> {
        self.0.resume(consumer, &Tenant::DEFAULT).await
    }

    pub(crate) async fn pause(self, consumer: &str) -> Result<(), Error> {
        self.hold(self.projection(consumer)?, Hold::Paused).await
    }

    /// What a rebuild of a projection would lose or repeat. Its rows outlive the purged instances of `outlived`.
    pub(crate) async fn risks_of_rebuild(self, consumer: &str, outlived: &[&str]) -> Result<Vec<String>, Error> {
        let (store, mut risks) = (&self.0.context.store, Vec::new());
        for aggregate in outlived {
            if store.get(Table::Marks, &tombstone::mark(aggregate)).await?.is_some() {
                risks.push(format!("its rows would lose what the purged instances of `{aggregate}` gave them"));
            }
        }
        if let Some(mark) = store.get(Table::Marks, &sql_mark(&Tenant::DEFAULT, consumer)).await? {
            let doubt = if mark.is_empty() { "" } else { "if it has run any before the store's upgrade, " };
            risks.push(format!("{doubt}its SQL would run again, so pause it and empty its tables first"));
        }
        Ok(risks)
    }

    /// Has a projection delete its rows and begin again at the first event. It returns once that is sure to happen.
    pub(crate) async fn rebuild(self, consumer: &str) -> Result<(), Error> {
        let projection = self.projection(consumer)?;
        let was_paused = hold::read(&*self.0.context.store, consumer).await? == Some(Hold::Paused);
        let outcome = self.clear(projection).await;
        if outcome.is_err() {
            // If this fails too, the projection shows as paused.
            let _ = if was_paused { self.pause(consumer).await } else { self.resume(consumer).await };
        }
        outcome
    }

    async fn clear(self, projection: &ConsumerHandle) -> Result<(), Error> {
        let consumer = &projection.name;
        self.hold(projection, Hold::BeforeRebuild).await?;
        // A move suspends its tenant and then looks for the hold, so one of the two sees the other.
        if let Some(tenant) = residence::suspended(&*self.0.context.store).await?.into_iter().next() {
            return Err(residence::paused(&tenant.0));
        }
        let mut commit = Commit::default();
        commit.expect(Table::Marks, hold::key(consumer), Some(codec::encode(&Hold::BeforeRebuild)?));
        commit.delete(Table::Marks, hold::key(consumer));
        commit.put(Table::Marks, hold::rebuilt_key(consumer), Vec::new());
        commit.delete(Table::Marks, sql_mark(&Tenant::DEFAULT, consumer));
        Checkpoint::delete(consumer, &mut commit);
        self.commit(commit).await
    }

    fn projection(self, consumer: &str) -> Result<&'a ConsumerHandle, Error> {
        let found = self.0.consumer(consumer).ok_or(Error::NotFound)?;
        if !found.is_projection() || found.upstream.is_some() {
            return Err(Error::Invalid(format!("`{consumer}` is no projection of this service's own events")));
        }
        // A node of the first release would go on without noticing the hold.
        self.0.context.store.format().require(Format::Two, "pausing or rebuilding a projection").map(|()| found)
    }

    /// Returns once every node that runs the projection has let go of it.
    async fn hold(self, projection: &ConsumerHandle, why: Hold) -> Result<(), Error> {
        let mut commit = Commit::default();
        commit.put(Table::Marks, hold::key(&projection.name), codec::encode(&why)?);
        self.commit(commit).await?;
        let request = ControlRequest::Ask(projection.name.clone(), ConsumerRequest::Reload);
        self.0.control(request, projection.partitions).await.map(drop)
    }

    /// Notes in a view's dead letter that its row has failed once more, unless the letter has gone.
    pub(crate) async fn count_attempt(self, view: &str, position: Position, reason: String) -> Result<(), Error> {
        let (context, key) = (&self.0.context, dead_letter::key(view, position));
        let Some(stored) = context.store.get(Table::DeadLetters, &key).await? else { return Ok(()) };
        let (letter, mut commit) = (StoredDeadLetter::decode(&stored)?, Commit::default());
        commit.expect(Table::DeadLetters, key, Some(stored));
        let (attempts, time) = (letter.attempts.saturating_add(1), context.clock.now());
        StoredDeadLetter { reason, attempts, time, ..letter }.store(view, position, &mut commit)?;
        context.check_writable()?;
        context.try_commit(commit).await.map(drop)
    }
}
