//! The links between nodes, on which messages are delayed, repeated and lost.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bombay_runtime::platform::{self, BoxFuture, Mutex};
use tokio::sync::mpsc;

use super::faults::{LinkEnd, OperationFault};
use super::process::{Phase, Process};
use super::trace::TraceEvent;
use super::world::World;
use crate::Error;
use crate::bus::answer::Failure;
use crate::cluster::Settings;
use crate::cluster::member::Member;
use crate::cluster::serve::{Endpoint, rejection};
use crate::cluster::transport::{Hint, Transport};
use crate::engine::lifecycle::cluster::ClusterConfig;
use crate::engine::node::LocalNode;
use crate::engine::node::peers::Peers;
use crate::engine::tenant::databases::Databases;
use crate::store::leases::NodeId;
use crate::store::port::Pending;

/// The simulated network of one database: a table of the nodes that are listening on it.
#[derive(Default)]
pub(super) struct Network(Mutex<BTreeMap<NodeId, Listener>>);

#[derive(Clone)]
struct Listener {
    node: usize,
    process: Arc<Process>,
    member: Weak<Member>,
}

/// One process's connection to the network. It stands in for the cluster's real transport.
#[derive(Clone)]
struct Socket {
    network: Arc<Network>,
    node: usize,
    process: Arc<Process>,
    /// The nodes that this process believes to be reachable. It learns of a change only after a delay.
    known_peers: Arc<Mutex<BTreeSet<NodeId>>>,
}

/// What a process needs to join the network of each database.
pub(super) struct Links {
    pub(super) networks: Vec<Arc<Network>>,
    pub(super) node: usize,
    pub(super) process: Arc<Process>,
}

impl ClusterConfig for Links {
    fn lease(&self) -> Duration {
        Settings::default().lease
    }

    fn join(&self, node: Arc<LocalNode>, databases: Arc<Databases>) -> Pending<'_, Arc<dyn Peers>> {
        let (network, process) = (self.networks[node.context.database].clone(), self.process.clone());
        let socket = Socket { network, node: self.node, process, known_peers: Arc::default() };
        Box::pin(async { Ok(Member::open(Settings::default(), node, databases, Box::new(socket))? as Arc<dyn Peers>) })
    }
}

/// Delays a message, and returns whether it arrives. `name` describes the message in the trace if a fault hits it. The
/// hints that nodes broadcast pass `None` and are not traced, because there are too many of them.
async fn transmit(world: &World, from: usize, to: usize, name: Option<&str>) -> bool {
    let trace = |outcome: &str| {
        name.into_iter().for_each(|name| {
            world.trace(Some(from), TraceEvent::Fault(format!("has {name} to node {} {outcome}", to + 1)))
        })
    };
    if world.should_inject(OperationFault::DelayedMessage) {
        trace("delayed");
        world.pause(10..6_000).await;
    }
    world.pause(0..6).await;
    if world.should_inject(OperationFault::DroppedMessage) {
        trace("dropped");
        return false;
    }
    !world.faults.is_cut(from, LinkEnd::Node(to))
}

/// Takes one call out of the count of those in flight, until it is dropped.
struct NotInFlight<'a>(&'a World);

impl<'a> NotInFlight<'a> {
    fn from_now(world: &'a World) -> Self {
        world.in_flight.fetch_sub(1, Relaxed);
        Self(world)
    }
}

impl Drop for NotInFlight<'_> {
    fn drop(&mut self) {
        self.0.in_flight.fetch_add(1, Relaxed);
    }
}

impl Socket {
    async fn watch_presence(self, member: Weak<Member>) {
        let world = &self.process.world;
        loop {
            let changed = world.changed.notified();
            world.pause(1..2_000).await;
            let Some(member) = member.upgrade() else { return };
            self.update_presence(&member);
            drop(member);
            changed.await;
        }
    }

    fn update_presence(&self, member: &Member) {
        let mut listeners = self.network.0.lock();
        listeners.retain(|_, listener| listener.process.phase() != Phase::Dead);
        let is_cut = |node| self.process.world.faults.is_cut(self.node, LinkEnd::Node(node));
        let present: BTreeSet<NodeId> =
            listeners.iter().filter(|(_, it)| !is_cut(it.node)).map(|(id, _)| *id).collect();
        let before = std::mem::replace(&mut *self.known_peers.lock(), present.clone());
        before.symmetric_difference(&present).for_each(|id| member.on_presence(*id, present.contains(id)));
    }

    fn send(&self, to: Listener, frame: Vec<u8>, replies: mpsc::Sender<Vec<u8>>) {
        let (from, outside) = (self.node, Process::outside(&self.process.world));
        outside.world.in_flight.fetch_add(1, Relaxed);
        outside.clone().spawn_task(async move {
            let world = &outside.world;
            let serving = to.process.host(async {
                // A node that answers a mirror always waits for another's changes, and would never be at rest.
                let _waiting = world.has_other_service.then(|| NotInFlight::from_now(world));
                let member = to.member.upgrade()?;
                Some(match member.admit() {
                    Ok(_permit) => member.reply_to(Endpoint::Nodes, &frame).await,
                    Err(error) => rejection(error),
                })
            });
            if transmit(world, from, to.node, Some("a call")).await
                && let Some(reply) = serving.await.flatten()
                && transmit(world, to.node, from, Some("an answer")).await
            {
                let _ = replies.try_send(reply);
            }
            world.in_flight.fetch_sub(1, Relaxed);
        });
    }
}

impl Transport for Socket {
    fn listen(&self, member: &Arc<Member>) -> Result<(), Error> {
        let listener = Listener { node: self.node, process: self.process.clone(), member: Arc::downgrade(member) };
        self.network.0.lock().insert(member.id(), listener);
        self.process.world.changed.notify_waiters();
        self.process.spawn_task(self.clone().watch_presence(Arc::downgrade(member)));
        Ok(())
    }

    fn call(&self, node: NodeId, frame: Vec<u8>, limit: Duration) -> BoxFuture<'_, Result<Vec<u8>, Failure>> {
        Box::pin(async move {
            if !self.known_peers.lock().contains(&node) {
                return Err(Error::Unavailable("the node is out of reach".into()).into());
            }
            let (world, (replies, mut replied)) = (&self.process.world, mpsc::channel(1));
            let listener = self.network.0.lock().get(&node).cloned();
            if let Some(to) = listener {
                if world.should_inject(OperationFault::RepeatedMessage) {
                    world.trace(
                        Some(self.node),
                        TraceEvent::Fault(format!("has a call to node {} repeated", to.node + 1)),
                    );
                    self.send(to.clone(), frame.clone(), replies.clone());
                }
                self.send(to, frame, replies.clone());
            }
            // Usually the caller learns at once that a message was lost, as when a link breaks. One time in four the
            // channel is kept open, so that the caller has to wait for its timeout.
            let _silence = world.one_in(4).then_some(replies);
            let reply = platform::timeout(limit, replied.recv()).await.flatten();
            reply.ok_or_else(|| Failure::Unknown(Error::Unavailable("no reply came".into())))
        })
    }

    fn hint(&self, hint: Hint) {
        let (from, outside) = (self.node, Process::outside(&self.process.world));
        for to in self.network.0.lock().values().filter(|to| to.node != from).cloned() {
            let world = outside.world.clone();
            outside.spawn_task(async move {
                if transmit(&world, from, to.node, None).await {
                    to.member.upgrade().into_iter().for_each(|member| member.on_hint(hint));
                }
            });
        }
    }

    fn retire(&self) {}

    fn close(&self) -> BoxFuture<'_, ()> {
        self.network.0.lock().retain(|_, listener| !Arc::ptr_eq(&listener.process, &self.process));
        self.process.world.changed.notify_waiters();
        Box::pin(async {})
    }
}
