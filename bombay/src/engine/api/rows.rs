//! A projection's rows as bytes, for live views: reading them, following them, and reporting one that cannot be shown.

use bombay_runtime::platform::Shared;
use tokio::sync::watch;

use super::bus::Bus;
use super::location::Location;
use super::view::{stored_standing, wait_for_write};
use super::walk::Tables;
use crate::Metadata;
use crate::bus::lineage;
use crate::bus::stream::StreamKind;
use crate::domain::key_range::KeyRange;
use crate::domain::shape::Shape;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::changes::{ChangeCursor, Changes, Standing};
use crate::engine::consumer::dead_letter::{self, StoredDeadLetter, Viewer};
use crate::engine::consumer::projection::catalog::Catalog;
use crate::engine::consumer::projection::{consumer_name, partition_of};
use crate::engine::context::placement::Assignment;
use crate::engine::journal::BUS;
use crate::engine::journal::record::Body;
use crate::engine::lifecycle::shutdown::ShutdownGuard;
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::engine::panic_to_error;
use crate::engine::wiring::diagram::Node;
use crate::engine::wiring::{CommandBus, KeptBy, Wiring};
use crate::store::format::Format;
use crate::store::pages::TablePages;
use crate::store::partition::Partition;
use crate::store::port::{Commit, Table};
use crate::{Error, Position, Version};

/// A handle for reading one projection's rows in one database, which keeps the bus open.
#[derive(Clone)]
pub(crate) struct RowSource {
    guard: Shared<ShutdownGuard>,
    node: Shared<LocalNode>,
    pub(crate) consumer: String,
    pub(crate) catalog: Shared<Catalog>,
    /// The stored names of the aggregates that it folds.
    sources: Vec<&'static str>,
    /// The partition of the projection's name, whose holder runs all of it unless it is split.
    partition: Partition,
    /// Whether its rows may have personal values.
    may_be_personal: bool,
}

/// The part of a projection that one node runs, named by one of its partitions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Part(Partition);

impl RowSource {
    /// The rows in the first database.
    pub(crate) fn of<B: CommandBus, P: KeptBy<B>>(bus: &Bus<B>) -> Self {
        Self {
            guard: bus.guard.clone(),
            node: bus.node().clone(),
            consumer: consumer_name(P::NAME, P::VERSION),
            catalog: Shared::new(Catalog::of::<P>()),
            sources: Wiring::<B>::plan()
                .listeners()
                .filter(|(_, listener)| *listener == Node::Projection(P::NAME, P::VERSION))
                .map(|(aggregate, _)| aggregate)
                .collect(),
            partition: partition_of(P::NAME),
            may_be_personal: Shape::of::<P>().any(&|part| matches!(part, Shape::Personal(_) | Shape::Unknown)),
        }
    }

    /// Changes whenever a personal value in the rows may have been erased.
    pub(crate) fn erasures(&self) -> Option<watch::Receiver<u64>> {
        self.node.context.keyring.erasures().filter(|_| self.may_be_personal)
    }

    pub(crate) fn count_databases(&self) -> usize {
        self.guard.tenancy().databases.count()
    }

    /// The same projection's rows in another database. It fails if that has not been reached yet.
    pub(crate) fn in_database(&self, database: usize) -> Result<Self, Error> {
        Ok(Self { node: self.guard.tenancy().databases.node(database)?.clone(), ..self.clone() })
    }

    pub(crate) fn tables(&self, location: &Location) -> Tables {
        Tables { site: location.site.clone(), catalog: self.catalog.clone() }
    }

    /// How the projection stands for `tenant`, if this node runs all of it.
    pub(crate) fn standing_here(&self, tenant: &Tenant) -> Option<Standing> {
        self.node.consumer(&self.consumer)?.standing_here(tenant)
    }

    /// How the projection stands, for a bus that runs nothing.
    pub(crate) async fn stored_standing(&self) -> Result<Standing, Error> {
        stored_standing(&self.node, &self.consumer).await
    }

    /// Waits until the projection has handled a tenant's events up to `position`.
    pub(crate) async fn reach(&self, location: &Location, position: Position) -> Result<(), Error> {
        wait_for_write(&location.site, &self.consumer, position, 1).await
    }

    /// Waits until the projection has reached the present end of the log, with the events of `tenant`. It fails for
    /// a mirror that has never converged.
    pub(crate) async fn catch_up(&self, tenant: &Tenant) -> Result<(), Error> {
        let request = ControlRequest::Await(self.consumer.clone(), self.node.context.store.refresh().await?);
        let consumer = self.node.require_consumer(&self.consumer)?;
        if let Some(upstream) = &consumer.upstream {
            upstream.require_converged(&*self.node.context.store).await?;
        }
        self.node.control(request.for_tenant(tenant), consumer.partitions).await.map(drop)
    }

    /// The parts of the projection: one, unless it is split.
    pub(crate) fn parts(&self) -> Vec<Part> {
        self.parts_in(&self.node.context.placement.assignment())
    }

    fn parts_in(&self, assignment: &Assignment) -> Vec<Part> {
        let partitions =
            self.node.consumer(&self.consumer).map_or(self.partition.into(), |consumer| consumer.partitions);
        assignment.one_for_each_holder(partitions).into_iter().map(Part).collect()
    }

    /// Waits until [`parts`](Self::parts) gives something other than `parts`.
    pub(crate) async fn until_parts_differ(&self, parts: &[Part]) {
        self.node.context.placement.until(|assignment| self.parts_in(assignment) != parts).await;
    }

    /// Waits for rows to change after `cursor`, on the node that runs `part`.
    pub(crate) async fn changes(&self, part: Part, cursor: Option<ChangeCursor>) -> Result<Changes, Error> {
        self.node.changes(&self.consumer, part.0, cursor).await
    }

    /// Stores a dead letter for a row that `view` cannot show, unless the row has one already, and returns whether it
    /// was stored. The dead letter refers to the event that changed the row, if that is known.
    pub(crate) async fn report(
        &self,
        tenant: &Tenant,
        (view, key, viewer): (&str, &str, Viewer),
        cause: Option<Position>,
        reason: String,
    ) -> Result<bool, Error> {
        let (context, name) = (&self.node.context, format!("{}{view}/{}", dead_letter::VIEW, key.replace('\0', "\\0")));
        let mut pages = TablePages::of(Table::DeadLetters, KeyRange::prefix(&dead_letter::prefix(&name)));
        while let Some(letters) = pages.next(&*context.store).await? {
            if letters.iter().any(|(_, letter)| StoredDeadLetter::decode(letter).is_ok_and(|it| it.tenant == *tenant)) {
                return Ok(false);
            }
        }
        let position = match cause.filter(|cause| *cause > Position::ZERO) {
            Some(cause) => cause,
            None => self.stand_in_cause(tenant, view, key).await?,
        };
        tracing::warn!(consumer = name, tenant = tenant.name(), %position, reason, "a dead letter");
        let (mut commit, time) = (Commit::default(), context.clock.now());
        let (partition, tenant, viewer) = (self.partition, tenant.clone(), Some(viewer.into()));
        StoredDeadLetter {
            parks: None,
            partition,
            tenant,
            reason,
            time,
            attempts: 1,
            retry_at: None,
            lacks: None,
            viewer,
        }
        .store(&name, position, &mut commit)?;
        Ok(context.commit(commit).await.map(|_| true)?)
    }

    /// A record of `tenant` for the dead letter of the row `key` to refer to. That is the first event of the instance with
    /// this id, if the projection folds one, and otherwise a new note.
    async fn stand_in_cause(&self, tenant: &Tenant, view: &str, key: &str) -> Result<Position, Error> {
        let context = &self.node.context;
        for owner in self.sources.iter().filter_map(|name| self.node.owners.find(StreamKind::Aggregate, name)) {
            let Some(id) = panic_to_error(|| Ok((owner.parse_id)(key)))? else { continue };
            let stream = tenant.key(owner.kind.stream(owner.name, &id));
            if let Some(first) = context.store.stream(&stream, Version::ZERO, 1).await?.items.pop() {
                return Ok(first.position);
            }
        }
        // The first release cannot read such a note, so its format has to make do with the log's last record.
        let last = context.store.refresh().await?;
        if context.store.format() < Format::Two && last > Position::ZERO {
            return Ok(last);
        }
        let (time, hlc) = (context.clock.now(), context.store.highest_hlc().await?);
        let metadata = Metadata { time, hlc, lineage: lineage::root(None), ..Metadata::default() };
        let stream = tenant.key(StreamKind::View.stream(BUS, view.as_bytes()));
        let note = Body::new("not shown", Vec::new(), metadata).into_note(stream, context.store.format())?;
        Ok(context.commit(Commit { notes: vec![note], ..Commit::default() }).await?)
    }
}
