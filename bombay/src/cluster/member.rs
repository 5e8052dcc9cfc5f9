//! This node's place on the network: what it declares, and whom it can reach.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use bombay_runtime::platform::{self, BoxFuture, Mutex, Shared};
use bombay_runtime::remote::{self, CallError, Declared, Node};
use futures_util::future::{Either, select};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::serve::Door;
use super::wire::{self, Answer, Request};
use super::{Cluster, hints};
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::bus::router::Forward;
use crate::engine::peers::Peers;
use crate::engine::station::{Errand, Station};
use crate::store::leases::NodeId;
use crate::store::partition::{Partition, Partitions};
use crate::store::port::Pending;
use crate::{ConsumerStatus, Error};

/// Commands and errands on their way through this node. Past it they fail as busy.
const IN_FLIGHT: u32 = 10_000;
/// The most nodes that are known as reachable, and as lost.
const NODES: usize = 1_024;
const COMMANDS: &str = "bus/commands";
const PRESENT: &str = "bus/present";

pub(super) struct Member {
    pub(super) settings: Cluster,
    pub(super) station: Shared<Station>,
    pub(super) node: Node,
    presence: Shared<Mutex<Presence>>,
    in_flight: Shared<Semaphore>,
    is_closing: AtomicBool,
    for_clients: Mutex<Option<Declared>>,
    declared: Mutex<Vec<Declared>>,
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

fn address(node: NodeId) -> String {
    format!("bus/nodes/{}", node.0)
}

fn network_error(error: remote::Error) -> Error {
    Error::Wiring(format!("the network: {error}"))
}

impl Member {
    pub(super) async fn open(settings: Cluster, station: Shared<Station>) -> Result<Shared<Self>, Error> {
        let node = Node::open(settings.network.clone()).await.map_err(network_error)?;
        let (presence, is_closing, for_clients, declared) = Default::default();
        let in_flight = Semaphore::new(IN_FLIGHT as usize).into();
        let member =
            Shared::new(Self { settings, station, node, presence, in_flight, is_closing, for_clients, declared });
        member.declare().map_err(network_error)?;
        Ok(member)
    }

    fn declare(self: &Shared<Self>) -> Result<(), remote::Error> {
        let (core, presence) = (self.station.core.clone(), self.presence.clone());
        let me = core.placement.node;
        let mut declared = hints::start(self)?;
        declared.push(self.node.serve_bytes(&address(me), self.handler(Door::Nodes))?);
        declared.push(self.node.on_presence(PRESENT, move |name, is_present| {
            name.parse().into_iter().for_each(|id| presence.lock().update(NodeId(id), is_present));
            core.placement.doubt.notify_one();
        })?);
        declared.push(self.node.announce(&format!("{PRESENT}/{}", me.0))?);
        *self.for_clients.lock() = Some(self.node.serve_bytes(COMMANDS, self.handler(Door::Clients))?);
        *self.declared.lock() = declared;
        Ok(())
    }

    pub(super) fn admit(&self) -> Result<OwnedSemaphorePermit, Error> {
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
        let (core, key) = (&self.station.core, address(node));
        let calling = std::pin::pin!(self.node.call_bytes(&key, wire::encode(request)?, limit));
        let mut shares = core.placement.share.subscribe();
        let superseded =
            std::pin::pin!(async { drop(shares.wait_for(|share| share.lease(partition).holder != Some(node)).await) });
        let reply = match select(calling, superseded).await {
            Either::Left((Ok(reply), _)) => reply,
            Either::Left((Err(CallError::NotSent(cause)), _)) => return Err(Error::Unavailable(cause).into()),
            Either::Left((Err(error), _)) => return Err(Failure::Unknown(Error::Unavailable(error.to_string()))),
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
        let mut shares = placement.share.subscribe();
        placement.doubt.notify_one();
        platform::timeout(Duration::from_millis(2 << attempt.min(6)), shares.changed()).await;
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
        self.hint(hints::LEASES);
    }

    fn schedule_changed(&self) {
        self.hint(hints::SCHEDULES);
    }

    fn run<'a>(&'a self, errand: &'a Errand, partitions: Partitions) -> Pending<'a, Vec<ConsumerStatus>> {
        Box::pin(self.run_everywhere(errand, partitions))
    }

    fn retire(&self) {
        drop(self.for_clients.lock().take());
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.is_closing.store(true, SeqCst);
            drop(self.in_flight.acquire_many(IN_FLIGHT).await);
            self.node.close().await;
            self.declared.lock().clear();
        })
    }
}
