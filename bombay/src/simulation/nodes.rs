//! Starts each node, and restarts it after a crash or a shutdown.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bombay_runtime::platform::Shared;

use super::audit::AnswerRecorder;
use super::blobs::SimulatedBlobs;
use super::network::{Links, Network};
use super::process::{Phase, Process};
use super::release::AnyRelease;
use super::services::{Line, Switchboard};
use super::store::Connection;
use super::trace::TraceEvent;
use super::world::{Violation, World};
use crate::engine::integration::mirrors::Terms;
use crate::engine::integration::mirrors::source::Offered;
use crate::engine::lifecycle::shutdown::ShutdownGuard;
use crate::engine::node::LocalNode;
use crate::engine::tenant::tenancy::Tenancy;
use crate::engine::wiring::diagram::{Edge, Node};
use crate::engine::wiring::integration::Services;
use crate::store::blobs::BlobStore;
use crate::wiring::{CommandBus, Wiring};
use crate::{ConsumerOptions, EntityOptions, Error, Options, Store};

/// Which of a run's releases. A run with only one has the new one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Age {
    Old,
    New,
}

/// A node that has opened its bus.
#[derive(Clone)]
pub(super) struct Running {
    pub(super) index: usize,
    pub(super) process: Arc<Process>,
    pub(super) age: Age,
    guard: Shared<ShutdownGuard>,
}

impl Running {
    pub(super) fn tenancy(&self) -> &Tenancy {
        self.guard.tenancy()
    }

    /// Whether an erasure has been begun and not finished.
    #[cfg(feature = "personal")]
    pub(super) async fn is_erasing(&self) -> bool {
        match self.guard.forgetter() {
            Ok(forgetter) => forgetter.is_behind().await != Ok(false),
            Err(_) => false,
        }
    }

    /// The engine of each database that the node has reached.
    pub(super) fn engines(&self) -> impl Iterator<Item = &LocalNode> {
        self.tenancy().databases.nodes().flatten().map(|node| &**node)
    }
}

/// One of a run's two services.
pub(super) struct Service {
    pub(super) name: String,
    pub(super) mirrors: Vec<Terms>,
    pub(super) offers: Vec<Offered>,
    switchboard: Arc<Switchboard>,
}

impl Service {
    pub(super) fn of<B: CommandBus>(name: &str, other: &str, switchboard: &Arc<Switchboard>) -> Self {
        let plan = Wiring::<B>::plan();
        let ends = plan.edges.iter().flat_map(|Edge(from, to)| [from, to]);
        let known =
            BTreeSet::from_iter(ends.filter_map(|end| if let Node::Service(it) = end { Some(*it) } else { None }));
        assert!(
            known.is_empty() || known.contains(other),
            "`{name}` knows no service called `{other}`, only {known:?}"
        );
        let Services { mirrors, exposed, .. } = plan.services;
        Self { name: name.into(), mirrors, offers: exposed.offers, switchboard: switchboard.clone() }
    }
}

pub(super) struct Nodes {
    pub(super) world: Arc<World>,
    /// It is `None` in a run with only one.
    pub(super) service: Option<Service>,
    old: Option<Rc<dyn AnyRelease>>,
    new: Rc<dyn AnyRelease>,
    /// The release that each node runs when it next starts.
    deployed: RefCell<Vec<Age>>,
    networks: Vec<Arc<Network>>,
    running: RefCell<Vec<Option<Running>>>,
}

/// Whether an injected fault could have caused `error`, so that trying again may help.
pub(super) fn is_transient(error: &Error) -> bool {
    use Error::*;
    matches!(
        error,
        Store(_) | ShutDown | Busy | Moved | Unavailable(_) | Conflict | TimedOut | Locked(_) | Error::Paused(_)
    )
}

impl Nodes {
    pub(super) fn new(
        world: &Arc<World>,
        old: Option<Rc<dyn AnyRelease>>,
        new: Rc<dyn AnyRelease>,
        service: Option<Service>,
    ) -> Rc<Self> {
        let deployed = RefCell::new(vec![if old.is_some() { Age::Old } else { Age::New }; world.nodes]);
        let running = RefCell::new(vec![None; world.nodes]);
        Rc::new(Self {
            world: world.clone(),
            service,
            old,
            new,
            deployed,
            networks: world.disks.iter().map(|_| Arc::default()).collect(),
            running,
        })
    }

    pub(super) fn has_two_releases(&self) -> bool {
        self.old.is_some()
    }

    pub(super) fn is_deployed(&self, age: Age) -> bool {
        self.deployed.borrow().contains(&age)
    }

    /// The nodes that have opened their bus and are still alive, including frozen ones.
    pub(super) fn up(&self) -> Vec<Running> {
        self.running.borrow().iter().flatten().filter(|node| node.process.phase() != Phase::Dead).cloned().collect()
    }

    /// Runs `work` on a random node, which has the release of this `age` if that is given. It gives `None` if the node
    /// crashes first.
    pub(super) async fn on_one<T>(&self, age: Option<Age>, work: impl AsyncFnOnce(&Running) -> T) -> Option<T> {
        loop {
            let mut up = self.up();
            up.retain(|running| age.is_none_or(|age| running.age == age || !self.is_deployed(age)));
            match self.world.draw(|rng| rng.choice(up)) {
                Some(running) => return running.process.clone().host(async move { work(&running).await }).await,
                None => self.world.pause(5..500).await,
            }
        }
    }

    pub(super) fn forget_all(&self) {
        (0..self.world.nodes).for_each(|node| self.forget(node));
    }

    fn forget(&self, node: usize) {
        self.running.borrow_mut()[node] = None;
        self.old.iter().chain([&self.new]).for_each(|release| release.forget(node));
    }

    /// Replaces one node after another, until the first `new_nodes` run the new release and the others the old one.
    pub(super) async fn deploy(&self, new_nodes: usize) {
        for node in (0..self.world.nodes).filter(|_| self.has_two_releases()) {
            self.deployed.borrow_mut()[node] = if node < new_nodes { Age::New } else { Age::Old };
            loop {
                match self.up().into_iter().find(|running| running.index == node) {
                    Some(running) if running.age == self.deployed.borrow()[node] => break,
                    Some(running) => running.process.shutdown_requested.notify_one(),
                    None => {}
                }
                self.world.pause(5..500).await;
            }
        }
    }

    pub(super) async fn supervise(&self, node: usize) {
        loop {
            let process = Process::start(&self.world, Some(node));
            process.host(self.serve(node, &process)).await;
            process.set_phase(Phase::Dead);
            self.forget(node);
            self.world.pause(1..5_000).await;
        }
    }

    async fn serve(&self, node: usize, process: &Arc<Process>) {
        let (world, age) = (&self.world, self.deployed.borrow()[node]);
        let (release, which) = match &self.old {
            None => (&self.new, ""),
            Some(old) if age == Age::Old => (old, " with the old release"),
            Some(_) => (&self.new, " with the new release"),
        };
        let guard = match release.open(node, self.options(node, process)).await {
            Ok(guard) => guard,
            Err(error) if is_transient(&error) => {
                return world.trace(Some(node), TraceEvent::Step(format!("does not start: {error}")));
            }
            Err(error) => return world.fail(Violation::new(format!("the bus does not open{which}: {error}"))),
        };
        world.trace(Some(node), TraceEvent::Step(format!("starts on {}{which}", world.first_disk().name())));
        self.running.borrow_mut()[node] =
            Some(Running { index: node, process: process.clone(), age, guard: guard.clone() });
        if guard.tenancy().databases.nodes().all(|engine| engine.is_ok()) {
            process.shutdown_requested.notified().await;
            // A restart that was drawn as a fault is ignored once the faults have ended.
            while world.faults.has_no_node_faults() && age == self.deployed.borrow()[node] {
                process.shutdown_requested.notified().await;
            }
        } else {
            // A simulated connection cannot be opened twice, so the node serves without that database only for a while.
            world.pause(1..900).await;
        }
        world.trace(Some(node), TraceEvent::Fault("is shut down".into()));
        self.forget(node);
        guard.shut_down().await;
    }

    /// The options with which a node opens its bus. The limits are drawn at random and are often tiny, so that even a
    /// short workload causes snapshots, passivation and many batches.
    fn options(&self, node: usize, process: &Arc<Process>) -> Options {
        let world = &self.world;
        let bound = || world.draw(|rng| [1, 2, 5, 1_000][rng.usize(..4)]);
        let store = |database| Store::simulated(Connection::open(node, database, process));
        let mut options = world.disks[1..]
            .iter()
            .fold(Options::new(store(0)), |options, disk| options.database(&disk.database, store(disk.index)))
            .blobs(BlobStore::new(Shared::new(SimulatedBlobs(process.clone()))))
            .intercept(AnswerRecorder(process.clone()))
            // Command ids never expire. If one expired when the clock jumps, a retry would count as a new command.
            .remember_commands_for(Duration::MAX)
            .snapshot_every(bound() as u64)
            .entities(EntityOptions::default().max_live(bound()))
            .consumers(ConsumerOptions::default().commit_every(bound()));
        if world.nodes > 1 {
            options.cluster =
                Some(Shared::new(Links { networks: self.networks.clone(), node, process: process.clone() }));
        }
        options.integration = self
            .service
            .as_ref()
            .map(|Service { name, switchboard, .. }| (name.clone(), Shared::new(Line::new(switchboard, process)) as _));
        world.complete(options)
    }
}
