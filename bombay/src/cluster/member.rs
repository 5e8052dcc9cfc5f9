//! This node's place on the network: whom it can reach, and what is on its way through it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use bombay_runtime::platform::{self, BoxFuture, Mutex, Shared};
use futures_util::future::{Either, select};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use super::transport::{Hint, Transport};
use super::wire::{self, Answer, Request};
use super::{Settings, hints};
use crate::Error;
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::bus::router::Forward;
use crate::engine::peers::Peers;
use crate::engine::station::{Errand, Findings, Station};
use crate::store::leases::NodeId;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::Pending;

/// Commands and errands on their way through this node. Past it they fail as busy.
const IN_FLIGHT: u32 = 10_000;
/// The most nodes that are known as reachable, and as lost.
const NODES: usize = 1_024;

pub(crate) struct Member {
    pub(super) settings: Settings,
    pub(super) station: Shared<Station>,
    pub(super) transport: Box<dyn Transport>,
    /// Another node has added to the log.
    pub(super) grown: Notify,
    presence: Mutex<Presence>,
    in_flight: Shared<Semaphore>,
    is_closing: AtomicBool,
}

#[derive(Default)]
struct Presence {
    reachable: BTreeSet<NodeId>,
    lost: VecDeque<NodeId>,
}

impl Presence {
    fn update(&mut self, node: NodeId, is_present: bool) {
        self.lost.retain(|lost| *lost != node);
        if is_present && self.reachable.len() < NODES {
            self.reachable.insert(node);
        } else if self.reachable.remove(&node) {
            self.lost.truncate(NODES - 1);
            self.lost.push_front(node);
        }
    }
}

impl Member {
    pub(crate) fn open(
        settings: Settings,
        station: Shared<Station>,
        transport: Box<dyn Transport>,
    ) -> Result<Shared<Self>, Error> {
        let (grown, presence, is_closing) = Default::default();
        let in_flight = Semaphore::new(IN_FLIGHT as usize).into();
        let member = Shared::new(Self { settings, station, transport, grown, presence, in_flight, is_closing });
        member.transport.listen(&member)?;
        hints::start(member.clone());
        Ok(member)
    }

    pub(crate) fn id(&self) -> NodeId {
        self.station.core.placement.node
    }

    pub(crate) fn see(&self, node: NodeId, is_present: bool) {
        self.presence.lock().update(node, is_present);
        self.station.core.placement.doubt.notify_one();
    }

    pub(crate) fn admit(&self) -> Result<OwnedSemaphorePermit, Error> {
        let permit = self.in_flight.clone().try_acquire_owned();
        if self.is_closing.load(SeqCst) { Err(Error::ShutDown) } else { permit.map_err(|_| Error::Busy) }
    }

    /// Gives up on `node` as soon as it is known to have lost `partition`, since it may be frozen.
    pub(super) async fn call(
        &self,
        node: NodeId,
        partition: Partition,
        request: &Request,
        limit: Duration,
    ) -> Result<Answer, Failure> {
        let core = &self.station.core;
        let calling = self.transport.call(node, wire::encode(request)?, limit);
        let superseded = std::pin::pin!(core.placement.until(|share| share.lease(partition).holder != Some(node)));
        let reply = match select(calling, superseded).await {
            Either::Left((reply, _)) => reply?,
            // A node that hands over in good order answers at once, which spares the command a repeat.
            Either::Right((_, calling)) => match platform::timeout(self.settings.lease / 30, calling).await {
                Some(Ok(reply)) => reply,
                _ => return Err(Failure::Unknown(Error::Moved)),
            },
        };
        let (hlc, answer) = wire::read_answer(&reply).map_err(Failure::Unknown)?;
        core.logical.observe_stamp(hlc);
        Ok(answer)
    }

    /// Waits a little for the leases to change, and longer after each attempt.
    pub(super) async fn pause(&self, attempt: u32) {
        let placement = &self.station.core.placement;
        let reshared = placement.reshared.notified();
        placement.doubt.notify_one();
        platform::timeout(Duration::from_millis(2 << attempt.min(6)), reshared).await;
    }
}

impl Forward for Member {
    fn forward<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Outcome> {
        Box::pin(async {
            let _permit = self.admit()?;
            self.route(call, self.settings.patience).await
        })
    }
}

impl Peers for Member {
    fn is_reachable(&self, node: NodeId) -> bool {
        self.presence.lock().reachable.contains(&node)
    }

    fn lost(&self) -> Vec<NodeId> {
        self.presence.lock().lost.iter().copied().collect()
    }

    fn leases_changed(&self) {
        self.hint(Hint::Leases);
    }

    fn schedule_changed(&self) {
        self.hint(Hint::Schedules);
    }

    fn run<'a>(&'a self, errand: &'a Errand, partitions: Partitions) -> Pending<'a, Findings> {
        Box::pin(self.run_everywhere(errand, partitions))
    }

    fn retire(&self) {
        self.transport.retire();
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.is_closing.store(true, SeqCst);
            drop(self.in_flight.acquire_many(IN_FLIGHT).await);
            self.transport.close().await;
        })
    }
}
