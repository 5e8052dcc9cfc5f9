//! This process as one node: the parts of a bus that run here, and what the application and other nodes can ask of
//! them.
//!
//! A bus outside a cluster is a node that holds every partition and has no peers.

pub(crate) mod control;
pub(crate) mod leases;
pub(crate) mod peers;

use std::sync::OnceLock;

use bombay_runtime::platform::{Shared, WeakShared};

use self::control::ControlRequest;
use self::peers::Peers;
use super::command::router::Router;
use super::command::tell::Tells;
use super::command::unique::UniqueRules;
use super::consumer::handle::ConsumerHandle;
use super::consumer::tail::Tail;
use super::context::EngineContext;
use super::journal::owners::Owners;
use crate::domain::tenant::Tenant;
use crate::engine::command::accumulators::AccumulatorKeeper;
use crate::engine::command::blobs::BlobKeeper;
use crate::engine::consumer::handle::ConsumerRequest;
use crate::engine::consumer::hold;
use crate::engine::consumer::status::{self, ConsumerStatus};
use crate::store::partition::Partitions;
use crate::store::port::{Commit, Table};
use crate::{Cause, Error, Position, Timestamp};

pub(crate) struct LocalNode {
    pub(crate) context: Shared<EngineContext>,
    pub(crate) router: Shared<Router>,
    pub(crate) unique: Shared<UniqueRules>,
    pub(crate) blobs: Shared<BlobKeeper>,
    pub(crate) accumulators: Shared<AccumulatorKeeper>,
    pub(crate) tells: Tells,
    pub(crate) consumers: Vec<ConsumerHandle>,
    #[cfg_attr(not(feature = "service"), expect(dead_code))]
    pub(crate) tail: Shared<Tail>,
    pub(crate) owners: Owners,
    /// The cluster, once this node has joined one. The reference is weak, since the cluster holds the node too.
    peers: OnceLock<WeakShared<dyn Peers>>,
}

/// What looks after the tables that commands change beside their streams.
#[derive(Clone)]
pub(crate) struct Keepers {
    pub(crate) unique: Shared<UniqueRules>,
    pub(crate) blobs: Shared<BlobKeeper>,
    pub(crate) accumulators: Shared<AccumulatorKeeper>,
}

impl LocalNode {
    pub(crate) fn new(
        context: Shared<EngineContext>,
        router: Shared<Router>,
        Keepers { unique, blobs, accumulators }: Keepers,
        consumers: Vec<ConsumerHandle>,
        tail: Shared<Tail>,
        owners: Owners,
    ) -> Self {
        Self {
            context,
            router,
            unique,
            blobs,
            accumulators,
            tells: Tells::new(),
            consumers,
            tail,
            owners,
            peers: OnceLock::new(),
        }
    }

    /// From now on, commands and control requests go through `peers` to the node that holds their partition.
    pub(crate) fn forward_through(&self, peers: &Shared<dyn Peers>) {
        self.peers.get_or_init(|| Shared::downgrade(peers));
        self.router.forward_through(Shared::downgrade(peers) as _);
    }

    pub(crate) fn peers(&self) -> Option<Shared<dyn Peers>> {
        self.peers.get()?.upgrade()
    }

    /// Whether `node` is this node, or one that it has a link to.
    #[cfg(feature = "service")]
    pub(crate) fn reaches(&self, node: crate::store::leases::NodeId) -> bool {
        node == self.context.placement.node || self.peers().is_some_and(|peers| peers.is_reachable(node))
    }

    pub(crate) fn consumer(&self, name: &str) -> Option<&ConsumerHandle> {
        self.consumers.iter().find(|consumer| consumer.name == name)
    }

    pub(crate) fn require_consumer(&self, name: &str) -> Result<&ConsumerHandle, Error> {
        self.consumer(name).ok_or_else(|| Error::Wiring(format!("the bus does not run `{name}`")))
    }

    /// When this node next retries a dead letter; `Timestamp::MAX` if no retry is planned.
    pub(crate) fn next_retry(&self) -> Timestamp {
        self.consumers.iter().map(|consumer| consumer.progress.borrow().next_retry).fold(Timestamp::MAX, Timestamp::min)
    }

    /// The earliest time at which a retry, a deadline or a tick may be due here; `Timestamp::MAX` if there is none.
    pub(crate) fn next_due(&self) -> Timestamp {
        self.next_retry().min(self.context.timer.next_due())
    }

    /// How far each consumer has got, on all nodes: for one named tenant, or with the default one for all.
    pub(crate) async fn statuses(&self, database: &str, tenant: &Tenant) -> Result<Vec<ConsumerStatus>, Error> {
        let reply = self.control(ControlRequest::Status.for_tenant(tenant), Partitions::ALL).await?;
        Ok(status::merge(database, reply.consumers))
    }

    /// Lets a stopped consumer try again: for one named tenant, or with the default one for all, which also ends a pause.
    pub(crate) async fn resume(&self, consumer: &str, tenant: &Tenant) -> Result<(), Error> {
        let partitions = self.consumer(consumer).ok_or(Error::NotFound)?.partitions;
        if self.context.is_stopping() {
            return Err(Error::ShutDown);
        }
        if tenant.is_default() && hold::read(&*self.context.store, consumer).await?.is_some() {
            self.context.check_writable()?;
            let mut commit = Commit::default();
            commit.delete(Table::Marks, hold::key(consumer));
            self.context.commit(commit).await?;
        }
        let request =
            if tenant.is_default() { ConsumerRequest::Resume } else { ConsumerRequest::ResumeFor(tenant.clone()) };
        self.control(ControlRequest::Ask(consumer.into(), request), partitions).await.map(drop)
    }

    /// Reads the record at `position`, and names its owner and id as this bus knows them.
    pub(crate) async fn describe(&self, position: Position) -> Result<Cause, Error> {
        self.owners.describe(&self.context.store.record_at(position).await?)
    }
}
