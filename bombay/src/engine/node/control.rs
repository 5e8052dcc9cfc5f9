//! Control requests: waiting for consumers, asking for their status, and an operator's actions on them.
//!
//! A request names partitions, and is carried out by the nodes that hold them.

use std::pin::pin;

use futures_util::future::{Either, select};
use serde::{Deserialize, Serialize};

use super::LocalNode;
use crate::domain::tenant::Tenant;
use crate::engine::command::activity;
use crate::engine::consumer::changes::{ChangeCursor, Changes};
use crate::engine::consumer::handle::{ConsumerRequest, Progress, Whose};
use crate::engine::context::EngineContext;
use crate::engine::until_stopped;
use crate::store::Access;
use crate::store::partition::Partitions;
use crate::{ConsumerStatus, Error, Position};

/// A request about consumers, for the nodes that run them. The variants are part of the wire format.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ControlRequest {
    /// Wait until the consumer with this name has reached the position.
    Await(String, Position),
    /// Wait until every consumer has reached the position, and nothing is due.
    Settle(Position),
    /// Pass an operator's request to the consumer with this name.
    Ask(String, ConsumerRequest),
    /// Report how far each consumer has got.
    Status,
    /// Report the last hour of commands and lag.
    Activity,
    /// Wait until the projection with this name has changed rows after the cursor, and report which.
    Changes(String, Option<ChangeCursor>),
    /// Wait until the instance with this stream, of the workflow whose consumer has this name, has ended or stopped.
    AwaitEnd(String, serde_bytes::ByteBuf),
    /// Wait until the projection with this name has built its indexes.
    AwaitIndexes(String),
    /// Wait until the mirror with this name has all that its source has now.
    AwaitSource(String),
    /// One of the others, about the records of one named tenant. Without this, `Await` is about the default tenant's,
    /// and `Settle` and `Status` are about all.
    ForTenant(Tenant, Box<ControlRequest>),
}

impl ControlRequest {
    pub(crate) fn for_tenant(self, tenant: &Tenant) -> Self {
        if tenant.is_default() { self } else { Self::ForTenant(tenant.clone(), Box::new(self)) }
    }

    /// The request itself, and the tenant that it names.
    pub(crate) fn parts(&self) -> (&Self, Option<&Tenant>) {
        if let Self::ForTenant(tenant, request) = self { (request, Some(tenant)) } else { (self, None) }
    }
}

/// The answer to a control request. It is empty for a request that only waits or acts.
#[derive(Default)]
pub(crate) struct ControlReply {
    pub(crate) consumers: Vec<ConsumerStatus>,
    pub(crate) changes: Option<Changes>,
    pub(crate) activity: Vec<activity::Report>,
}

impl LocalNode {
    /// Carries out `request` on whichever nodes hold `partitions`. Outside a cluster it fails with [`Error::Moved`] if
    /// this node loses those partitions.
    pub(crate) async fn control(&self, request: ControlRequest, partitions: Partitions) -> Result<ControlReply, Error> {
        if let Some(peers) = self.peers.get() {
            return peers.upgrade().ok_or(Error::ShutDown)?.control(&request, partitions).await;
        }
        let lost = async {
            // A read-only bus never holds a lease, and answers from the checkpoints that it read when it opened.
            if self.context.access == Access::ReadOnly {
                std::future::pending::<()>().await;
            }
            self.context.placement.until(|assignment| !assignment.owned.has_all(partitions)).await;
        };
        match select(pin!(self.control_here(&request, partitions)), pin!(lost)).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => Err(Error::Moved),
        }
    }

    /// Waits for the projection `consumer` to change rows after `cursor`, on the node that holds `partition`.
    #[cfg(feature = "multi-thread")]
    pub(crate) async fn changes(
        &self,
        consumer: &str,
        partition: crate::store::partition::Partition,
        cursor: Option<ChangeCursor>,
    ) -> Result<Changes, Error> {
        let reply = self.control(ControlRequest::Changes(consumer.into(), cursor), partition.into()).await?;
        reply.changes.ok_or_else(|| Error::Unreadable("the answer: it names no changes".into()))
    }

    /// Carries `request` out on this node. It may wait for ever if another node holds `partitions`, so the caller must
    /// watch the leases.
    pub(crate) async fn control_here(
        &self,
        request: &ControlRequest,
        partitions: Partitions,
    ) -> Result<ControlReply, Error> {
        let (mut reply, (request, tenant)) = (ControlReply::default(), request.parts());
        let (whose, own) =
            (tenant.map_or(Whose::All, Whose::Tenant), Whose::Tenant(tenant.unwrap_or(&Tenant::DEFAULT)));
        match request {
            ControlRequest::ForTenant(..) => return Err(Error::Invalid("a request names two tenants".into())),
            ControlRequest::Await(name, position) => {
                let reached = |progress: &Progress| self.has_reached(progress, own, *position);
                self.require_consumer(name)?.wait_until(partitions, own, reached).await?
            }
            ControlRequest::AwaitEnd(name, instance) => {
                self.require_consumer(name)?.await_end(&self.context, instance).await?
            }
            ControlRequest::AwaitIndexes(name) => {
                self.require_consumer(name)?.wait_until(partitions, own, |progress| !progress.has_upkeep).await?
            }
            ControlRequest::AwaitSource(name) => self.require_consumer(name)?.await_source().await?,
            ControlRequest::Settle(head) => self.wait_until_idle(*head, partitions, whose).await?,
            ControlRequest::Ask(name, request) => self.require_consumer(name)?.ask(request.clone()).await?,
            ControlRequest::Status => {
                let head = self.context.store.refresh().await?;
                for consumer in &self.consumers {
                    reply.consumers.extend(consumer.status(partitions, whose, head).await?);
                }
            }
            ControlRequest::Activity => reply.activity.push(self.router.activity.report(self.context.clock.now())),
            ControlRequest::Changes(name, cursor) => {
                reply.changes = Some(self.require_consumer(name)?.changes(*cursor).await?)
            }
        }
        Ok(reply)
    }

    fn has_reached(&self, progress: &Progress, whose: Whose<'_>, position: Position) -> bool {
        progress.cursor_of(whose) >= position && !progress.is_outdated(self.context.incarnation())
    }

    async fn wait_until_idle(&self, head: Position, partitions: Partitions, whose: Whose<'_>) -> Result<(), Error> {
        let EngineContext { clock, timer, placement, snapshots, stop, .. } = &*self.context;
        self.tells.idle().await;
        for consumer in self.consumers.iter().filter(|consumer| consumer.is_running) {
            let is_idle = |it: &Progress| self.has_reached(it, whose, head) && !clock.has_reached(it.next_retry);
            consumer.wait_until(partitions, whose, is_idle).await?;
        }
        // Another node may have stored a schedule in one of this node's partitions, and its message that says so may
        // not have arrived.
        if placement.assignment().owned != Partitions::ALL {
            timer.rescan();
        }
        until_stopped(&mut stop.subscribe(), timer.idle(clock)).await.ok_or(Error::ShutDown)??;
        snapshots.idle().await;
        Ok(())
    }
}
