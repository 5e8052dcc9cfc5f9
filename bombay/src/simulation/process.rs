//! A simulated process: one node from its start to its death. It can be killed or frozen between any two polls.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bombay_runtime::platform::{BoxFuture, Machine, Mutex, on_machine};
use futures_util::FutureExt;
use tokio::sync::Notify;

use super::faults;
use super::world::World;
use crate::Timestamp;

pub(super) struct Process {
    pub(super) world: Arc<World>,
    /// The node's index. It is `None` for the workload, the store and the network, which never crash or freeze.
    pub(super) node: Option<usize>,
    /// Notified when the node is to shut down gracefully, as for an operator's restart.
    pub(super) shutdown_requested: Notify,
    state: Mutex<State>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Phase {
    #[default]
    Running,
    Frozen,
    Dead,
}

#[derive(Default)]
struct State {
    phase: Phase,
    wakers: BTreeMap<u64, Waker>,
    last_id: u64,
}

impl Process {
    /// A process that belongs to no node, for work that must go on when a node crashes or freezes.
    pub(super) fn outside(world: &Arc<World>) -> Arc<Self> {
        Self::start(world, None)
    }

    pub(super) fn start(world: &Arc<World>, node: Option<usize>) -> Arc<Self> {
        Arc::new(Self { world: world.clone(), node, shutdown_requested: Notify::new(), state: Mutex::default() })
    }

    pub(super) fn phase(&self) -> Phase {
        self.state.lock().phase
    }

    /// Changes the phase, and wakes the process's futures so that they notice the change. A dead process stays dead.
    pub(super) fn set_phase(&self, phase: Phase) {
        let mut state = self.state.lock();
        if state.phase != Phase::Dead {
            state.phase = phase;
            state.wakers.values().for_each(Waker::wake_by_ref);
            self.world.changed.notify_waiters();
        }
    }

    /// Runs `future` as a part of this process. It gives `None` if the process dies first.
    pub(super) fn host<F: Future>(self: &Arc<Self>, future: F) -> HostedFuture<F> {
        let mut state = self.state.lock();
        state.last_id += 1;
        HostedFuture { process: self.clone(), id: state.last_id, future: Some(Box::pin(future)) }
    }

    pub(super) fn spawn_task(self: &Arc<Self>, task: impl Future<Output = ()> + Send + 'static) {
        self.world.scheduler.spawn(self.host(task).map(drop).boxed());
    }
}

impl Machine for Process {
    fn spawn(self: Arc<Self>, task: BoxFuture<'static, ()>) {
        self.spawn_task(task);
    }

    fn unix_time(&self) -> Duration {
        self.world.time_on(self.node).since(Timestamp::UNIX_EPOCH)
    }

    fn random_u64(&self) -> u64 {
        self.world.draw(|rng| rng.u64(..))
    }
}

/// A future that belongs to a process. It is not polled while the process is frozen, and ends when the process dies.
pub(super) struct HostedFuture<F> {
    process: Arc<Process>,
    id: u64,
    future: Option<Pin<Box<F>>>,
}

impl<F: Future> Future for HostedFuture<F> {
    type Output = Option<F::Output>;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { process, id, future } = self.get_mut();
        process.state.lock().wakers.insert(*id, task.waker().clone());
        match (process.phase(), future) {
            (Phase::Running, Some(future)) => {
                let polled = on_machine(process.clone(), || future.as_mut().poll(task));
                faults::after_poll(process);
                polled.map(Some)
            }
            (Phase::Frozen, _) => Poll::Pending,
            _ => Poll::Ready(None),
        }
    }
}

impl<F> Drop for HostedFuture<F> {
    fn drop(&mut self) {
        self.process.state.lock().wakers.remove(&self.id);
        // Drop the future inside its process, so that a task that a destructor spawns dies with that process too.
        on_machine(self.process.clone(), || self.future = None);
    }
}
