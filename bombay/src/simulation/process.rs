//! One run of one node, which can be killed or frozen between any two polls.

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
    /// `None` for the workload, the store and the network, which no fault stops.
    pub(super) node: Option<usize>,
    /// An operator wants it to shut down in good order.
    pub(super) dismissed: Notify,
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
    guests: BTreeMap<u64, Waker>,
    admitted: u64,
}

impl Process {
    pub(super) fn outside(world: &Arc<World>) -> Arc<Self> {
        Self::start(world, None)
    }

    pub(super) fn start(world: &Arc<World>, node: Option<usize>) -> Arc<Self> {
        Arc::new(Self { world: world.clone(), node, dismissed: Notify::new(), state: Mutex::default() })
    }

    pub(super) fn phase(&self) -> Phase {
        self.state.lock().phase
    }

    /// Death is final.
    pub(super) fn enter(&self, phase: Phase) {
        let mut state = self.state.lock();
        if state.phase != Phase::Dead {
            state.phase = phase;
            state.guests.values().for_each(Waker::wake_by_ref);
            self.world.changed.notify_waiters();
        }
    }

    /// Runs `future` as a part of this process. It gives `None` if the process dies first.
    pub(super) fn host<F: Future>(self: &Arc<Self>, future: F) -> Guest<F> {
        let mut state = self.state.lock();
        state.admitted += 1;
        Guest { process: self.clone(), number: state.admitted, future: Some(Box::pin(future)) }
    }

    pub(super) fn launch(self: &Arc<Self>, task: impl Future<Output = ()> + Send + 'static) {
        self.world.scheduler.spawn(self.host(task).map(drop).boxed());
    }
}

impl Machine for Process {
    fn spawn(self: Arc<Self>, task: BoxFuture<'static, ()>) {
        self.launch(task);
    }

    fn unix_time(&self) -> Duration {
        self.world.time_on(self.node).since(Timestamp::UNIX_EPOCH)
    }

    fn random_u64(&self) -> u64 {
        self.world.draw(|chance| chance.u64(..))
    }
}

pub(super) struct Guest<F> {
    process: Arc<Process>,
    number: u64,
    future: Option<Pin<Box<F>>>,
}

impl<F: Future> Future for Guest<F> {
    type Output = Option<F::Output>;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { process, number, future } = self.get_mut();
        process.state.lock().guests.insert(*number, task.waker().clone());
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

impl<F> Drop for Guest<F> {
    fn drop(&mut self) {
        self.process.state.lock().guests.remove(&self.number);
        // What a dead process spawns as it is dropped must die with it.
        on_machine(self.process.clone(), || self.future = None);
    }
}
