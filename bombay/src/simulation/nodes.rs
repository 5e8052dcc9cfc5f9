//! Starts each node, and restarts it after a crash or a shutdown.

use std::cell::RefCell;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::audit::AnswerRecorder;
use super::network::{Network, Socket};
use super::process::{Phase, Process};
use super::store::Connection;
use super::trace::TraceEvent;
use super::world::{Violation, World};
use super::{Open, Simulation};
use crate::wiring::CommandBus;
use crate::{Bus, ConsumerOptions, EntityOptions, Error, Options, Store};

type Running<B> = (Arc<Process>, B);

pub(super) struct Nodes<B> {
    pub(super) world: Arc<World>,
    open: Rc<Open<B>>,
    network: Arc<Network>,
    running: RefCell<Vec<Option<Running<B>>>>,
}

/// Whether an injected fault could have caused `error`, so that trying again may help.
pub(super) fn is_transient(error: &Error) -> bool {
    use Error::*;
    matches!(error, Store(_) | ShutDown | Busy | Moved | Unavailable(_) | Conflict | TimedOut | Locked(_))
}

impl<B: CommandBus + Deref<Target = Bus<B>> + Clone> Nodes<B> {
    pub(super) fn new(world: &Arc<World>, simulation: &Simulation<B>) -> Self {
        let running = RefCell::new(vec![None; simulation.nodes]);
        Self { world: world.clone(), open: simulation.open.clone(), network: Arc::default(), running }
    }

    /// The nodes that have opened their bus and are still alive, including frozen ones.
    pub(super) fn up(&self) -> Vec<Running<B>> {
        self.running.borrow().iter().flatten().filter(|(process, _)| process.phase() != Phase::Dead).cloned().collect()
    }

    pub(super) fn forget_all(&self) {
        self.running.take();
    }

    pub(super) async fn supervise(&self, node: usize) {
        loop {
            let process = Process::start(&self.world, Some(node));
            process.host(self.serve(node, &process)).await;
            process.set_phase(Phase::Dead);
            self.running.borrow_mut()[node] = None;
            self.world.pause(1..5_000).await;
        }
    }

    async fn serve(&self, node: usize, process: &Arc<Process>) {
        let world = &self.world;
        let bus = match (self.open)(self.options(node, process)).await {
            Ok(bus) => bus,
            Err(error) if is_transient(&error) => {
                return world.trace(Some(node), TraceEvent::Step(format!("does not start: {error}")));
            }
            Err(error) => return world.fail(Violation::new(format!("the bus does not open: {error}"))),
        };
        world.trace(Some(node), TraceEvent::Step(format!("starts on {}", world.disk.name())));
        self.running.borrow_mut()[node] = Some((process.clone(), bus.clone()));
        process.shutdown_requested.notified().await;
        if world.faults.has_no_node_faults() {
            return std::future::pending().await;
        }
        world.trace(Some(node), TraceEvent::Fault("is shut down".into()));
        self.running.borrow_mut()[node] = None;
        if let Err(error) = bus.shutdown().await {
            world.fail(Violation::new(format!("the bus does not shut down: {error}")));
        }
    }

    /// The options with which a node opens its bus. The limits are drawn at random and are often tiny, so that even a
    /// short workload causes snapshots, passivation and many batches.
    fn options(&self, node: usize, process: &Arc<Process>) -> Options {
        let world = &self.world;
        let bound = || world.draw(|rng| [1, 2, 5, 1_000][rng.usize(..4)]);
        let mut options = Options::new(Store::simulated(Connection::open(node, process)))
            .intercept(AnswerRecorder(process.clone()))
            // Command ids never expire. If one expired when the clock jumps, a retry would count as a new command.
            .remember_commands_for(Duration::MAX)
            .snapshot_every(bound() as u64)
            .entities(EntityOptions::default().max_live(bound()))
            .consumers(ConsumerOptions::default().commit_every(bound()));
        if world.nodes > 1 {
            let socket =
                Socket { network: self.network.clone(), node, process: process.clone(), known_peers: Arc::default() };
            options.cluster = Some(Box::new(socket));
        }
        options
    }
}
