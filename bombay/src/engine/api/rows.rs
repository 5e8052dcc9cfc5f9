//! A projection's rows as bytes, for live views: reading them, following them, and reporting one that cannot be shown.

use bombay_runtime::platform::Shared;

use super::bus::Bus;
use super::view::{stored_standing, wait_for_write};
use super::walk::Tables;
use crate::domain::key_range::KeyRange;
use crate::engine::consumer::changes::{ChangeCursor, Changes, Standing};
use crate::engine::consumer::dead_letter::{self, StoredDeadLetter};
use crate::engine::consumer::projection::catalog::Catalog;
use crate::engine::consumer::projection::{consumer_name, partition_of};
use crate::engine::context::placement::Assignment;
use crate::engine::lifecycle::shutdown::ShutdownGuard;
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::engine::wiring::{CommandBus, KeptBy};
use crate::store::partition::Partition;
use crate::store::port::{Commit, Table};
use crate::{Error, Position};

/// A handle for reading one projection's rows, which keeps the bus open.
#[derive(Clone)]
pub(crate) struct RowSource {
    guard: Shared<ShutdownGuard>,
    pub(crate) consumer: String,
    pub(crate) tables: Tables,
    /// The partition of the projection's name, whose holder runs all of it unless it is split.
    partition: Partition,
}

/// The part of a projection that one node runs, named by one of its partitions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Part(Partition);

impl RowSource {
    pub(crate) fn of<B: CommandBus, P: KeptBy<B>>(bus: &Bus<B>) -> Self {
        let tables = Tables::new(bus.guard.node(), Shared::new(Catalog::of::<P>()));
        Self {
            guard: bus.guard.clone(),
            consumer: consumer_name(P::NAME, P::VERSION),
            tables,
            partition: partition_of(P::NAME),
        }
    }

    fn node(&self) -> &LocalNode {
        self.guard.node()
    }

    /// How the projection stands, if this node runs all of it.
    pub(crate) fn standing_here(&self) -> Option<Standing> {
        self.node().consumer(&self.consumer)?.standing_here()
    }

    /// How the projection stands, for a bus that runs nothing.
    pub(crate) async fn stored_standing(&self) -> Result<Standing, Error> {
        stored_standing(self.node(), &self.consumer).await
    }

    /// Waits until the projection has handled the event at `position`.
    pub(crate) async fn reach(&self, position: Position) -> Result<(), Error> {
        wait_for_write(self.node(), &self.consumer, position, 1).await
    }

    /// Waits until the projection has reached the present end of the log.
    pub(crate) async fn catch_up(&self) -> Result<(), Error> {
        wait_for_write(self.node(), &self.consumer, self.node().context.store.refresh().await?, 0).await
    }

    /// The parts of the projection: one, unless it is split.
    pub(crate) fn parts(&self) -> Vec<Part> {
        self.parts_in(&self.node().context.placement.assignment())
    }

    fn parts_in(&self, assignment: &Assignment) -> Vec<Part> {
        let partitions =
            self.node().consumer(&self.consumer).map_or(self.partition.into(), |consumer| consumer.partitions);
        assignment.one_for_each_holder(partitions).into_iter().map(Part).collect()
    }

    /// Waits until [`parts`](Self::parts) gives something other than `parts`.
    pub(crate) async fn until_parts_differ(&self, parts: &[Part]) {
        self.node().context.placement.until(|assignment| self.parts_in(assignment) != parts).await;
    }

    /// Waits for rows to change after `cursor`, on the node that runs `part`.
    pub(crate) async fn changes(&self, part: Part, cursor: Option<ChangeCursor>) -> Result<Changes, Error> {
        let request = ControlRequest::Changes(self.consumer.clone(), cursor);
        let reply = self.node().control(request, part.0.into()).await?;
        reply.changes.ok_or_else(|| Error::Unreadable("the answer: it names no changes".into()))
    }

    /// Stores a dead letter for a row that `view` cannot show, unless the row has one already, and returns whether it
    /// was stored. The dead letter refers to the event that changed the row or, if that is not known, to the log's last
    /// record.
    pub(crate) async fn report(
        &self,
        view: &str,
        key: &str,
        cause: Option<Position>,
        reason: String,
    ) -> Result<bool, Error> {
        let (context, name) =
            (&self.node().context, format!("{}{view}/{}", dead_letter::VIEW, key.replace('\0', "\\0")));
        if !context
            .store
            .entries(Table::DeadLetters, KeyRange::prefix(&dead_letter::prefix(&name)), 1)
            .await?
            .is_empty()
        {
            return Ok(false);
        }
        let position = match cause {
            Some(cause) => cause,
            None => context.store.refresh().await?,
        };
        tracing::warn!(consumer = name, %position, reason, "a dead letter");
        let (mut commit, time) = (Commit::default(), context.clock.now());
        let partition = self.partition;
        StoredDeadLetter { parks: None, partition, reason, time, attempts: 1, retry_at: None, lacks: None }.store(
            &name,
            position,
            &mut commit,
        )?;
        Ok(context.commit(commit).await.map(|_| true)?)
    }
}
