//! Runs a cluster over Zenoh, the network protocol by which its nodes and clients reach each other.

use std::sync::Weak;
use std::time::Duration;

use bombay_runtime::platform::{BoxFuture, Mutex, Shared};
use bombay_runtime::remote::{self, CallError, Declared, Incoming, Network, Node};

use super::Settings;
use super::member::Member;
use super::serve::{Endpoint, rejection};
use super::transport::{Hint, Transport};
use crate::bus::answer::Failure;
use crate::engine::lifecycle::cluster::ClusterConfig;
use crate::engine::node::LocalNode;
use crate::engine::node::peers::Peers;
use crate::engine::tenant::databases::Databases;
use crate::store::leases::NodeId;
use crate::store::port::Pending;
use crate::{Error, Options};

const FIRST_KEYS: &str = "bus";
const COMMANDS: &str = "bus/commands";

/// The settings of a bus that is one node of a cluster. A [`Network`] converts into a `Cluster`.
///
/// ```
/// use bombay::{Cluster, Options, Postgres, remote::Network};
///
/// let network = Network::default().listen("tcp/127.0.0.1:7447").connect("tcp/127.0.0.1:7448");
/// let cluster = Cluster::new(network).lease(std::time::Duration::from_secs(5));
/// let options = Options::new(Postgres::new("postgres://library@localhost/library")).cluster(cluster);
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "sharding")]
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
    ///
    /// See [`Cluster`] for an example.
    pub fn cluster(mut self, cluster: impl Into<Cluster>) -> Self {
        self.cluster = Some(Shared::new(Joining { cluster: cluster.into(), session: Default::default() }));
        self
    }
}

/// The settings, and the one Zenoh session that the members for all of a bus's databases share.
struct Joining {
    cluster: Cluster,
    session: tokio::sync::Mutex<Weak<Node>>,
}

impl ClusterConfig for Joining {
    fn lease(&self) -> Duration {
        self.cluster.settings.lease
    }

    fn join(&self, local: Shared<LocalNode>, databases: Shared<Databases>) -> Pending<'_, Shared<dyn Peers>> {
        Box::pin(async move {
            let mut known = self.session.lock().await;
            let session = match known.upgrade() {
                Some(session) => session,
                None => Shared::new(Node::open(self.cluster.network.clone()).await.map_err(network_error)?),
            };
            *known = Shared::downgrade(&session);
            let database = Some(local.context.database).filter(|database| *database > 0).map(|it| databases.name(it));
            let zenoh = Zenoh {
                node: Node::clone(&session),
                session: Mutex::new(Some(session)),
                keys: database.map_or(FIRST_KEYS.into(), |name| format!("bus/databases/{name}")),
                for_clients: Mutex::default(),
                declared: Mutex::default(),
            };
            Ok(Member::open(self.cluster.settings.clone(), local, databases, Box::new(zenoh))? as Shared<dyn Peers>)
        })
    }
}

struct Zenoh {
    node: Node,
    /// This member's share in the session. The last member to close closes that.
    session: Mutex<Option<Shared<Node>>>,
    /// What the keys of this database's members start with. A database's name holds no wildcard and no `/`.
    keys: String,
    for_clients: Mutex<Option<Declared>>,
    declared: Mutex<Vec<Declared>>,
}

impl Zenoh {
    fn address(&self, node: NodeId) -> String {
        format!("{}/nodes/{}", self.keys, node.0)
    }

    fn key(&self, hint: Hint) -> String {
        let about = match hint {
            Hint::Log => "log",
            Hint::Leases => "leases",
            Hint::Schedules => "schedules",
            Hint::Chunks => "chunks",
        };
        format!("{}/hints/{about}", self.keys)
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
        for hint in [Hint::Log, Hint::Leases, Hint::Schedules, Hint::Chunks] {
            let member = Shared::downgrade(member);
            let on_hint = move || member.upgrade().into_iter().for_each(|member| member.on_hint(hint));
            declared.push(self.node.on_hint(&self.key(hint), on_hint)?);
        }
        declared.push(self.node.serve_bytes(&self.address(member.id()), handler(member, Endpoint::Nodes))?);
        let (watcher, present) = (Shared::downgrade(member), format!("{}/present", self.keys));
        declared.push(self.node.on_presence(&present, move |name, is_present| {
            if let (Some(member), Ok(id)) = (watcher.upgrade(), name.parse()) {
                member.on_presence(NodeId(id), is_present);
            }
        })?);
        declared.push(self.node.announce(&format!("{present}/{}", member.id().0))?);
        if self.keys == FIRST_KEYS {
            *self.for_clients.lock() = Some(self.node.serve_bytes(COMMANDS, handler(member, Endpoint::Clients))?);
        }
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
            self.node.call_bytes(&self.address(node), frame, limit).await.map_err(|error| match error {
                CallError::NotSent(cause) => Failure::NotSent(Error::Unavailable(cause)),
                error => Failure::Unknown(Error::Unavailable(error.to_string())),
            })
        })
    }

    fn hint(&self, hint: Hint) {
        self.node.hint(&self.key(hint));
    }

    fn retire(&self) {
        drop(self.for_clients.lock().take());
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let last_share = self.session.lock().take().and_then(Shared::into_inner);
            if let Some(session) = last_share {
                session.close().await;
            }
            self.declared.lock().clear();
        })
    }
}
