//! This node's consumers and timer, and what anyone in the cluster can ask of them.

use std::pin::pin;

use bombay_runtime::platform::Shared;
use futures_util::future::{Either, select};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::consumer::changes::{Changes, Mark};
use super::consumer::status::{Handle, Request};
use super::context::{Core, until_stopped};
use super::peers::Peers;
use crate::bus::router::Router;
use crate::store::Access;
use crate::store::partition::Partitions;
use crate::{ConsumerStatus, Error, Position, Timestamp};

/// Its variants are part of the wire format.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Errand {
    /// Wait until this consumer has reached the position.
    Await(String, Position),
    /// Wait until all have reached the position, and nothing is due.
    Settle(Position),
    Ask(String, Request),
    Status,
    /// Wait until this projection has changed rows after the mark.
    Changes(String, Option<Mark>),
}

/// What an errand found, if it asked anything.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) consumers: Vec<ConsumerStatus>,
    pub(crate) changes: Option<Changes>,
}

pub(crate) struct Station {
    pub(crate) core: Shared<Core>,
    pub(crate) router: Shared<Router>,
    pub(crate) consumers: Vec<Handle>,
    /// Each told command holds a receiver until it is answered.
    pub(super) telling: watch::Sender<()>,
}

impl Station {
    pub(super) fn consumer(&self, name: &str) -> Option<&Handle> {
        self.consumers.iter().find(|consumer| consumer.name == name)
    }

    pub(super) fn require(&self, name: &str) -> Result<&Handle, Error> {
        self.consumer(name).ok_or_else(|| Error::Wiring(format!("the bus does not run `{name}`")))
    }

    /// When a dead letter here is next tried again; `Timestamp::MAX` if none is.
    pub(crate) fn next_retry(&self) -> Timestamp {
        self.consumers.iter().map(|consumer| consumer.progress.borrow().next_retry).fold(Timestamp::MAX, Timestamp::min)
    }

    /// Has `errand` run by whoever holds `partitions`. With no peers to ask, it fails if they are not held here.
    pub(super) async fn run_anywhere(
        &self,
        peers: Option<&dyn Peers>,
        errand: &Errand,
        partitions: Partitions,
    ) -> Result<Findings, Error> {
        if let Some(peers) = peers {
            return peers.run(errand, partitions).await;
        }
        let lost = async {
            if self.core.access == Access::ReadOnly {
                std::future::pending::<()>().await;
            }
            self.core.placement.until(|share| !share.mine.has_all(partitions)).await;
        };
        match select(pin!(self.run(errand, partitions)), pin!(lost)).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => Err(Error::Moved),
        }
    }

    /// Never ends by itself while `partitions` are another node's.
    pub(crate) async fn run(&self, errand: &Errand, partitions: Partitions) -> Result<Findings, Error> {
        let mut found = Findings::default();
        match errand {
            Errand::Await(name, position) => {
                self.require(name)?.wait_until(partitions, |progress| progress.cursor >= *position).await?
            }
            Errand::Settle(head) => self.settle(*head, partitions).await?,
            Errand::Ask(name, request) => self.require(name)?.ask(*request).await?,
            Errand::Status => {
                let head = self.core.store.refresh().await?;
                for consumer in &self.consumers {
                    found.consumers.extend(consumer.status(partitions, head).await?);
                }
            }
            Errand::Changes(name, mark) => found.changes = Some(self.require(name)?.changes(*mark).await?),
        }
        Ok(found)
    }

    async fn settle(&self, head: Position, partitions: Partitions) -> Result<(), Error> {
        let Core { clock, timers, placement, .. } = &*self.core;
        self.telling.closed().await;
        for consumer in self.consumers.iter().filter(|consumer| consumer.is_running) {
            consumer
                .wait_until(partitions, |progress| progress.cursor >= head && !clock.has_reached(progress.next_retry))
                .await?;
        }
        if placement.share.borrow().mine != Partitions::ALL {
            timers.lower_to(Timestamp::MIN);
        }
        let idle = async {
            let mut timers = timers.0.subscribe();
            let state = timers
                .wait_for(|timer| timer.stalled.is_some() || !(timer.firing || clock.has_reached(timer.floor)))
                .await;
            state.ok().and_then(|timer| timer.stalled.clone()).map_or(Ok(()), Err)
        };
        until_stopped(&mut self.core.stop.subscribe(), idle).await.ok_or(Error::ShutDown)??;
        self.core.snapshotter.taking.closed().await;
        Ok(())
    }
}
