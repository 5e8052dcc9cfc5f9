//! This node as a member of a cluster: which nodes it can reach, calls to them, and a bound on the calls in flight.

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
use crate::engine::command::router::Forward;
use crate::engine::context::EngineContext;
use crate::engine::node::LocalNode;
use crate::engine::node::control::{ControlReply, ControlRequest};
use crate::engine::node::peers::Peers;
use crate::engine::tenant::databases::Databases;
use crate::store::leases::NodeId;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::Pending;

/// The most commands and control requests that may be on their way through this node. A further one fails as busy.
const MAX_IN_FLIGHT: u32 = 10_000;
/// The most nodes that are remembered as reachable, and the most that are remembered as no longer reachable.
const MAX_NODES: usize = 1_024;

pub(crate) struct Member {
    pub(super) settings: Settings,
    pub(super) context: Shared<EngineContext>,
    pub(super) node: Shared<LocalNode>,
    /// A client's command goes to its tenant's database, whichever member has received it.
    pub(super) databases: Shared<Databases>,
    pub(super) transport: Box<dyn Transport>,
    /// Notified when a hint arrives that another node has added to the log.
    pub(super) log_hinted: Notify,
    presence: Mutex<Presence>,
    in_flight: Shared<Semaphore>,
    /// Clients' commands for one of several databases may take half of `in_flight`, so one that is down leaves room.
    pub(super) of_clients: Vec<Semaphore>,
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
        if is_present && self.reachable.len() < MAX_NODES {
            self.reachable.insert(node);
        } else if self.reachable.remove(&node) {
            self.lost.truncate(MAX_NODES - 1);
            self.lost.push_front(node);
        }
    }
}

impl Member {
    pub(crate) fn open(
        settings: Settings,
        node: Shared<LocalNode>,
        databases: Shared<Databases>,
        transport: Box<dyn Transport>,
    ) -> Result<Shared<Self>, Error> {
        let (log_hinted, presence, is_closing) = Default::default();
        let in_flight = Semaphore::new(MAX_IN_FLIGHT as usize).into();
        let of_clients =
            (0..databases.count()).map(|_| Semaphore::new(MAX_IN_FLIGHT as usize / databases.count().min(2))).collect();
        let context = node.context.clone();
        let member = Shared::new(Self {
            settings,
            context,
            node,
            databases,
            transport,
            log_hinted,
            presence,
            in_flight,
            of_clients,
            is_closing,
        });
        member.transport.listen(&member)?;
        hints::start(member.clone());
        Ok(member)
    }

    pub(crate) fn id(&self) -> NodeId {
        self.context.placement.node
    }

    pub(crate) fn on_presence(&self, node: NodeId, is_present: bool) {
        self.presence.lock().update(node, is_present);
        self.context.placement.recheck_leases();
    }

    /// A permit for one request in flight. Closing waits until all permits are back.
    pub(crate) fn admit(&self) -> Result<OwnedSemaphorePermit, Error> {
        let permit = self.in_flight.clone().try_acquire_owned();
        if self.is_closing.load(SeqCst) { Err(Error::ShutDown) } else { permit.map_err(|_| Error::Busy) }
    }

    /// Sends `request` to `node`. It stops waiting once that node is known to have lost `partition`, since the node may
    /// be frozen.
    pub(super) async fn call(
        &self,
        node: NodeId,
        partition: Partition,
        request: &Request,
        limit: Duration,
    ) -> Result<Answer, Failure> {
        let context = &self.context;
        let calling = self.transport.call(node, wire::encode(request)?, limit);
        let superseded =
            std::pin::pin!(context.placement.until(|assignment| assignment.lease(partition).holder != Some(node)));
        let reply = match select(calling, superseded).await {
            Either::Left((reply, _)) => reply?,
            // The lease has moved. If the node handed it over and did not crash, the node still answers, so a short
            // wait saves sending the command again.
            Either::Right((_, calling)) => match platform::timeout(self.settings.lease / 30, calling).await {
                Some(Ok(reply)) => reply,
                _ => return Err(Failure::Unknown(Error::Moved)),
            },
        };
        let (hlc, answer) = wire::read_answer(&reply).map_err(Failure::Unknown)?;
        context.hlc.observe(hlc);
        Ok(answer)
    }

    /// Waits a little for the leases to change, and longer after each attempt.
    pub(super) async fn pause(&self, attempt: u32) {
        let placement = &self.context.placement;
        let changed = placement.changed();
        placement.recheck_leases();
        platform::timeout(Duration::from_millis(2 << attempt.min(6)), changed).await;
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

    fn control<'a>(&'a self, request: &'a ControlRequest, partitions: Partitions) -> Pending<'a, ControlReply> {
        Box::pin(self.control_everywhere(request, partitions))
    }

    fn retire(&self) {
        self.transport.retire();
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.is_closing.store(true, SeqCst);
            drop(self.in_flight.acquire_many(MAX_IN_FLIGHT).await);
            self.transport.close().await;
        })
    }
}
