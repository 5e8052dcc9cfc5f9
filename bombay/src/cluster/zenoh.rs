//! Runs a cluster over Zenoh, the network protocol by which its nodes and clients reach each other.

use std::time::Duration;

use bombay_runtime::platform::{BoxFuture, Mutex, Shared};
use bombay_runtime::remote::{self, CallError, Declared, Incoming, Network, Node};

use super::Settings;
use super::member::Member;
use super::serve::{Endpoint, rejection};
use super::transport::{Hint, Transport};
use crate::bus::answer::Failure;
use crate::engine::node::LocalNode;
use crate::engine::node::peers::{ClusterConfig, Peers};
use crate::store::leases::NodeId;
use crate::store::port::Pending;
use crate::{Error, Options};

const COMMANDS: &str = "bus/commands";
const PRESENT: &str = "bus/present";

/// The settings of a bus that is one node of a cluster. A [`Network`] converts into a `Cluster`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cluster {
    network: Network,
    settings: Settings,
}

impl Cluster {
    /// The default settings, for a node on `network`. Of every two nodes, one must be set up to connect to the other.
    pub fn new(network: Network) -> Self {
        Self { network, settings: Settings::default() }
    }

    /// How long this node may go without renewing its leases in the store before other nodes take over its partitions;
    /// 3 seconds by default. The value is clamped to between 100 milliseconds and an hour.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease.clamp(Duration::from_millis(100), Duration::from_hours(1));
        self
    }

    /// How long a command waits for a node that can take it, and for that node's answer; 10 seconds by default.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.settings.patience = patience;
        self
    }

    #[doc(hidden)]
    pub fn without_hints(mut self) -> Self {
        self.settings.sends_hints = false;
        self
    }
}

impl From<Network> for Cluster {
    fn from(network: Network) -> Self {
        Self::new(network)
    }
}

impl Options {
    /// Makes the bus one node of a cluster. Its store must be PostgreSQL.
    pub fn cluster(mut self, cluster: impl Into<Cluster>) -> Self {
        self.cluster = Some(Box::new(cluster.into()));
        self
    }
}

impl ClusterConfig for Cluster {
    fn lease(&self) -> Duration {
        self.settings.lease
    }

    fn join(&self, local: Shared<LocalNode>) -> Pending<'_, Shared<dyn Peers>> {
        Box::pin(async {
            let node = Node::open(self.network.clone()).await.map_err(network_error)?;
            let zenoh = Zenoh { node, for_clients: Mutex::default(), declared: Mutex::default() };
            Ok(Member::open(self.settings.clone(), local, Box::new(zenoh))? as Shared<dyn Peers>)
        })
    }
}

struct Zenoh {
    node: Node,
    for_clients: Mutex<Option<Declared>>,
    declared: Mutex<Vec<Declared>>,
}

fn address(node: NodeId) -> String {
    format!("bus/nodes/{}", node.0)
}

fn key(hint: Hint) -> &'static str {
    match hint {
        Hint::Log => "bus/hints/log",
        Hint::Leases => "bus/hints/leases",
        Hint::Schedules => "bus/hints/schedules",
    }
}

fn network_error(error: remote::NodeError) -> Error {
    Error::Wiring(format!("the network: {error}"))
}

/// Returns the callback for frames that arrive at `endpoint`. It runs on Zenoh's thread and must not wait, so it only
/// spawns a task or rejects the frame.
fn handler(member: &Shared<Member>, endpoint: Endpoint) -> impl Fn(Incoming) + Send + Sync + 'static {
    let (member, runtime) = (Shared::downgrade(member), tokio::runtime::Handle::current());
    move |incoming| match member.upgrade().ok_or(Error::ShutDown).and_then(|member| Ok((member.admit()?, member))) {
        Err(error) => incoming.reply(rejection(error)),
        Ok((permit, member)) => drop(runtime.spawn(async move {
            let reply = member.reply_to(endpoint, incoming.payload()).await;
            incoming.reply(reply);
            drop(permit);
        })),
    }
}

impl Zenoh {
    fn declare(&self, member: &Shared<Member>) -> Result<(), remote::NodeError> {
        let mut declared = Vec::new();
        for hint in [Hint::Log, Hint::Leases, Hint::Schedules] {
            let member = Shared::downgrade(member);
            let on_hint = move || member.upgrade().into_iter().for_each(|member| member.on_hint(hint));
            declared.push(self.node.on_hint(key(hint), on_hint)?);
        }
        declared.push(self.node.serve_bytes(&address(member.id()), handler(member, Endpoint::Nodes))?);
        let watcher = Shared::downgrade(member);
        declared.push(self.node.on_presence(PRESENT, move |name, is_present| {
            if let (Some(member), Ok(id)) = (watcher.upgrade(), name.parse()) {
                member.on_presence(NodeId(id), is_present);
            }
        })?);
        declared.push(self.node.announce(&format!("{PRESENT}/{}", member.id().0))?);
        *self.for_clients.lock() = Some(self.node.serve_bytes(COMMANDS, handler(member, Endpoint::Clients))?);
        *self.declared.lock() = declared;
        Ok(())
    }
}

impl Transport for Zenoh {
    fn listen(&self, member: &Shared<Member>) -> Result<(), Error> {
        self.declare(member).map_err(network_error)
    }

    fn call(&self, node: NodeId, frame: Vec<u8>, limit: Duration) -> BoxFuture<'_, Result<Vec<u8>, Failure>> {
        Box::pin(async move {
            self.node.call_bytes(&address(node), frame, limit).await.map_err(|error| match error {
                CallError::NotSent(cause) => Failure::NotSent(Error::Unavailable(cause)),
                error => Failure::Unknown(Error::Unavailable(error.to_string())),
            })
        })
    }

    fn hint(&self, hint: Hint) {
        self.node.hint(key(hint));
    }

    fn retire(&self) {
        drop(self.for_clients.lock().take());
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.node.close().await;
            self.declared.lock().clear();
        })
    }
}
