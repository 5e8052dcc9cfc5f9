//! The state of a run that survives the crash of a node: the random generator, the clocks, the disks and the verdict.
//!
//! A run with two services has a world for each. They share the scheduler, the generator, the true time and the verdict.

use std::future::poll_fn;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use bombay_runtime::platform::{self, Mutex, Stopwatch};
use fastrand::Rng;
use tokio::sync::Notify;

use super::Simulation;
use super::audit::Answers;
use super::faults::Faults;
use super::scheduler::Scheduler;
use super::store::Disk;
use super::trace::{Trace, TraceEvent};
use crate::store::blobs::memory::InMemory;
#[cfg(feature = "personal")]
use crate::store::keys::KeyStore;
use crate::testing::TestClock;
use crate::{Options, Timestamp};

/// Why a run fails.
#[derive(Clone)]
pub(super) struct Violation {
    pub(super) what: String,
    /// The aggregate or saga instance that the violation is about, such as `account 7`. A short trace shows the lines
    /// that mention it.
    pub(super) subject: Option<String>,
}

impl Violation {
    pub(super) fn new(what: impl Into<String>) -> Self {
        Self { what: what.into(), subject: None }
    }
}

pub(super) struct World {
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) faults: Faults,
    /// One for each database. All are of one kind.
    pub(super) disks: Vec<Disk>,
    /// The objects of the blob store, which all nodes share.
    pub(super) objects: InMemory,
    #[cfg(feature = "personal")]
    pub(super) keys: Option<KeyStore>,
    /// Whether instances may be purged. The checks need the deleted records, which they cannot follow through a move or a
    /// rewind.
    pub(super) allows_purges: bool,
    pub(super) answers: Answers,
    pub(super) trace: Trace,
    /// Notified when a process changes its phase, joins or leaves the network, or has a link cut or healed.
    pub(super) changed: Notify,
    pub(super) nodes: usize,
    /// The number of calls and commits that are on their way, and of embedded stores that wait to be opened again. The
    /// system is not at rest until it is zero.
    pub(super) in_flight: AtomicUsize,
    pub(super) has_other_service: bool,
    rng: Arc<Mutex<Rng>>,
    started: Stopwatch,
    clocks: Mutex<Clocks>,
    /// The true time at the start of the run, plus all jumps so far. Adding the run's uptime gives the true time now.
    origin: Arc<Mutex<Timestamp>>,
    violation: Arc<OnceLock<Violation>>,
}

struct Clocks {
    /// How far each node's clock is ahead of the true time, in microseconds. It is negative for a clock that is behind.
    skews: Vec<i64>,
    max_lead: Duration,
    max_step_back: Duration,
}

impl World {
    pub(super) fn new<B>(seed: u64, simulation: &Simulation<B>) -> Arc<Self> {
        Arc::new(Self::drawn(Arc::new(Mutex::new(Rng::with_seed(seed))), simulation))
    }

    pub(super) fn pair<A, B>(seed: u64, first: &Simulation<A>, second: &Simulation<B>) -> (Arc<Self>, Arc<Self>) {
        let first = Self { has_other_service: true, ..Self::drawn(Arc::new(Mutex::new(Rng::with_seed(seed))), first) };
        let second = Self {
            has_other_service: true,
            scheduler: first.scheduler.clone(),
            origin: first.origin.clone(),
            violation: first.violation.clone(),
            #[cfg(feature = "personal")]
            keys: second.has_keys.then(|| first.keys.clone().unwrap_or_else(KeyStore::simulated)),
            ..Self::drawn(first.rng.clone(), second)
        };
        (Arc::new(first), Arc::new(second))
    }

    fn drawn<B>(rng: Arc<Mutex<Rng>>, simulation: &Simulation<B>) -> Self {
        let Simulation { nodes, ref databases, has_rewinds, .. } = *simulation;
        assert!(!has_rewinds || databases.len() == 1, "`rewinds` takes a simulation with one database");
        let clocks = Clocks { skews: vec![0; nodes], max_lead: Duration::ZERO, max_step_back: Duration::ZERO };
        let faults = Faults::draw(&mut rng.lock(), has_rewinds);
        let is_shared = nodes > 1 || has_rewinds || rng.lock().bool();
        Self {
            scheduler: Arc::default(),
            faults,
            disks: databases.iter().enumerate().map(|(index, name)| Disk::new(index, name, is_shared)).collect(),
            objects: InMemory::new(),
            #[cfg(feature = "personal")]
            keys: simulation.has_keys.then(KeyStore::simulated),
            allows_purges: !has_rewinds && databases.len() == 1,
            answers: Answers::default(),
            trace: Trace::default(),
            changed: Notify::new(),
            nodes,
            in_flight: AtomicUsize::new(0),
            has_other_service: false,
            rng,
            started: Stopwatch::start(),
            clocks: Mutex::new(clocks),
            origin: Arc::new(Mutex::new(TestClock::default().now())),
            violation: Arc::default(),
        }
    }

    /// Gives `options` what every bus of this world needs, also the one that replays its log.
    pub(super) fn complete(&self, mut options: Options) -> Options {
        options.sweeps = self.allows_purges;
        #[cfg(feature = "personal")]
        let options = self.keys.clone().into_iter().fold(options, Options::keys);
        options
    }

    /// The first database's disk, which is the only one that can go back.
    pub(super) fn first_disk(&self) -> &Disk {
        &self.disks[0]
    }

    pub(super) fn draw<T>(&self, draw: impl FnOnce(&mut Rng) -> T) -> T {
        draw(&mut self.rng.lock())
    }

    pub(super) fn one_in(&self, cases: u32) -> bool {
        self.draw(|rng| rng.u32(..cases)) == 0
    }

    /// A random duration within `millis`. Short ones are far likelier than long ones.
    pub(super) fn random_duration(&self, millis: Range<u64>) -> Duration {
        Duration::from_millis(self.draw(|rng| {
            let widest = (millis.end - millis.start) >> rng.u32(..6);
            millis.start + rng.u64(..widest.max(1))
        }))
    }

    /// Sleeps for a random duration within `millis`. It yields to other tasks even if that duration is zero.
    pub(super) async fn pause(&self, millis: Range<u64>) {
        let duration = self.random_duration(millis);
        if !duration.is_zero() {
            return platform::sleep(duration).await;
        }
        let mut has_yielded = false;
        poll_fn(|task| {
            if std::mem::replace(&mut has_yielded, true) {
                return Poll::Ready(());
            }
            task.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }

    pub(super) fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub(super) fn time_on(&self, node: Option<usize>) -> Timestamp {
        let clocks = self.clocks.lock();
        let skew = node.map_or(0, |node| clocks.skews[node]);
        Timestamp::from_unix_micros((*self.origin.lock() + self.uptime()).unix_micros().saturating_add(skew))
    }

    pub(super) fn skew(&self, node: usize, micros: i64) {
        let mut clocks = self.clocks.lock();
        let back = std::mem::replace(&mut clocks.skews[node], micros) - micros;
        clocks.max_step_back = clocks.max_step_back.max(Duration::from_micros(back.max(0).unsigned_abs()));
        clocks.max_lead = clocks.max_lead.max(Duration::from_micros(micros.max(0).unsigned_abs()));
    }

    pub(super) fn jump(&self, ahead: Duration) {
        let mut origin = self.origin.lock();
        *origin = *origin + ahead;
    }

    pub(super) fn reset_skews(&self) {
        (0..self.nodes).for_each(|node| self.skew(node, 0));
    }

    pub(super) fn max_step_back(&self) -> Duration {
        self.clocks.lock().max_step_back
    }

    /// Makes all clocks agree. The true time moves forward by the largest lead that any node has had, so no clock goes
    /// back.
    pub(super) fn align_clocks(&self) {
        let mut clocks = self.clocks.lock();
        self.jump(std::mem::take(&mut clocks.max_lead));
        clocks.skews.fill(0);
    }

    pub(super) fn trace(&self, node: Option<usize>, event: TraceEvent) {
        self.trace.add(self.uptime(), node, event);
    }

    /// Fails the run, which stops after the current poll of a task. Only the first violation is kept.
    pub(super) fn fail(&self, violation: Violation) {
        self.violation.get_or_init(|| violation);
    }

    pub(super) fn has_failed(&self) -> bool {
        self.violation.get().is_some()
    }

    pub(super) fn violation(&self) -> Option<Violation> {
        self.violation.get().cloned()
    }
}
