//! Decides which faults a seed has, and when they are injected.
//!
//! Each seed leaves some kinds of fault out, since a fault that is always there can hide another. The gap between two
//! faults of a whole node is counted in polls of tasks and not in time, so that faults hit a node while it works. The
//! gaps grow during a run, so that the workload can finish.

use std::sync::Arc;

use bombay_runtime::platform::Mutex;
use fastrand::Rng;

use super::process::{Phase, Process};
use super::trace::TraceEvent;
use super::world::World;

/// A fault of a single operation.
#[derive(Clone, Copy)]
pub(super) enum OperationFault {
    FailedCommit,
    FailedRead,
    SlowStore,
    DroppedMessage,
    RepeatedMessage,
    DelayedMessage,
    /// The answer to a command is lost on its way to the client, which then sends the command again.
    LostAnswer,
}

const OPERATION_FAULTS: usize = OperationFault::LostAnswer as usize + 1;

/// A fault of a whole node.
#[derive(Clone, Copy)]
enum NodeFault {
    Crash,
    Restart,
    Freeze,
    Partition,
    ClockStep,
    /// The store is backed up, and a little later goes back to that backup.
    Rewind,
}

/// What a network partition can cut a node off from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LinkEnd {
    Node(usize),
    /// The database at this place among all.
    Store(usize),
    /// All nodes of the other service, in a run with two.
    OtherService,
}

pub(super) struct Faults(Mutex<FaultState>);

struct FaultState {
    /// For each [`OperationFault`], `Some(n)` if it hits one operation in `n`, and `None` if it is turned off.
    odds: [Option<u32>; OPERATION_FAULTS],
    node_faults: Vec<NodeFault>,
    /// The polls that remain before the next node fault.
    polls_left: u64,
    /// The bound below which `polls_left` is drawn. It grows by a third with each draw.
    max_gap: u64,
    /// The links that are cut. A link is listed once for each network partition that cuts it, so it heals only when the
    /// last of those partitions ends.
    cut: Vec<(usize, LinkEnd)>,
    /// The number of freezes, partitions and rewinds that have not ended yet.
    ongoing: usize,
}

impl Faults {
    pub(super) fn draw(rng: &mut Rng, has_rewinds: bool) -> Self {
        let odds = [(); OPERATION_FAULTS].map(|()| rng.bool().then(|| 12 << rng.u32(..4)));
        let all = [
            NodeFault::Crash,
            NodeFault::Crash,
            NodeFault::Restart,
            NodeFault::Freeze,
            NodeFault::Partition,
            NodeFault::ClockStep,
        ];
        let node_faults = all.into_iter().filter(|_| rng.u8(..3) > 0).chain(has_rewinds.then_some(NodeFault::Rewind));
        let (node_faults, max_gap) = (node_faults.collect(), 50 << rng.u32(..6));
        let polls_left = rng.u64(..max_gap);
        Self(Mutex::new(FaultState { odds, node_faults, polls_left, max_gap, cut: Vec::new(), ongoing: 0 }))
    }

    /// Stops new faults from being injected. A freeze or a partition that has begun still runs its course.
    pub(super) fn stop(&self) {
        let mut state = self.0.lock();
        state.odds.fill(None);
        state.node_faults.clear();
    }

    pub(super) fn has_no_node_faults(&self) -> bool {
        self.0.lock().node_faults.is_empty()
    }

    pub(super) fn have_all_ended(&self) -> bool {
        self.0.lock().ongoing == 0
    }

    pub(super) fn is_cut(&self, node: usize, other: LinkEnd) -> bool {
        let is_reverse = |from, to| LinkEnd::Node(from) == other && to == LinkEnd::Node(node);
        self.0.lock().cut.iter().any(|&(from, to)| (from, to) == (node, other) || is_reverse(from, to))
    }
}

impl World {
    pub(super) fn should_inject(&self, fault: OperationFault) -> bool {
        let odds = self.faults.0.lock().odds[fault as usize];
        odds.is_some_and(|odds| self.one_in(odds))
    }

    fn next_node_fault(&self) -> Option<NodeFault> {
        let mut state = self.faults.0.lock();
        if state.polls_left > 0 {
            state.polls_left -= 1;
            return None;
        }
        state.max_gap = state.max_gap.saturating_add(state.max_gap / 3);
        state.polls_left = self.draw(|rng| rng.u64(..state.max_gap));
        self.draw(|rng| rng.choice(&state.node_faults).copied())
    }

    /// Calls `end` after a random time of up to 8 seconds, which is long enough for a lease to expire.
    fn end_fault_later(self: &Arc<Self>, end: impl FnOnce(&Self) + Send + 'static) {
        self.faults.0.lock().ongoing += 1;
        let (world, lasts) = (self.clone(), if self.one_in(2) { 1..3_000 } else { 3_000..8_000 });
        Process::outside(self).spawn_task(async move {
            world.pause(lasts).await;
            end(&world);
            world.faults.0.lock().ongoing -= 1;
        });
    }
}

/// Injects a node fault into `process` if one is due. It is called after each poll of the process's futures.
pub(super) fn after_poll(process: &Arc<Process>) {
    let (world, Some(node)) = (&process.world, process.node) else { return };
    let trace = |text: &str| world.trace(Some(node), TraceEvent::Fault(text.into()));
    match world.next_node_fault() {
        None => {}
        Some(NodeFault::Crash) => {
            trace("crashes");
            process.set_phase(Phase::Dead);
        }
        Some(NodeFault::Restart) => process.shutdown_requested.notify_one(),
        Some(NodeFault::Freeze) => {
            trace("freezes");
            process.set_phase(Phase::Frozen);
            let process = process.clone();
            world.end_fault_later(move |world| {
                world.trace(Some(node), TraceEvent::Fault("thaws".into()));
                process.set_phase(Phase::Running);
            });
        }
        Some(NodeFault::Partition) => partition(world, node),
        Some(NodeFault::Rewind) => rewind(world, node),
        Some(NodeFault::ClockStep) => {
            let millis = world.random_duration(0..60_000).as_millis() as i64 * if world.one_in(2) { 1 } else { -1 };
            trace(&format!("has its clock stepped to {millis:+} ms from the true time"));
            world.skew(node, millis * 1_000);
        }
    }
}

fn rewind(world: &Arc<World>, node: usize) {
    let Some(backup) = world.first_disk().back_up() else { return };
    let answers = world.answers.copy();
    world.end_fault_later(move |world| {
        let before = world.first_disk().head();
        world.first_disk().restore(backup);
        world.answers.restore(&answers);
        // The lost positions will be given to other records.
        let kept = world.first_disk().head();
        world.first_disk().shown_checkpoints.lock().retain(|(_, checkpoint)| *checkpoint <= kept);
        let text = format!("has its store go back from #{before} to #{kept}");
        world.trace(Some(node), TraceEvent::Fault(text));
    });
}

fn partition(world: &Arc<World>, node: usize) {
    let others = (0..world.nodes).filter(|other| *other != node).map(LinkEnd::Node);
    let ends = others.chain(world.disks.iter().filter(|disk| disk.is_shared()).map(|disk| LinkEnd::Store(disk.index)));
    let ends = ends.chain(world.has_other_service.then_some(LinkEnd::OtherService));
    let ends: Vec<LinkEnd> = ends.filter(|_| !world.one_in(3)).collect();
    if ends.is_empty() {
        return;
    }
    let name = |end: &LinkEnd| match end {
        LinkEnd::Node(other) => format!("node {}", other + 1),
        LinkEnd::OtherService => "the other service".into(),
        LinkEnd::Store(_) if world.disks.len() == 1 => "the store".into(),
        LinkEnd::Store(index) => format!("the database {}", world.disks[*index].database),
    };
    let names = ends.iter().map(name).collect::<Vec<_>>().join(" and ");
    world.trace(Some(node), TraceEvent::Fault(format!("is cut off from {names}")));
    world.faults.0.lock().cut.extend(ends.iter().map(|end| (node, *end)));
    world.changed.notify_waiters();
    world.end_fault_later(move |world| {
        world.trace(Some(node), TraceEvent::Fault(format!("reaches {names} again")));
        let mut state = world.faults.0.lock();
        for end in ends {
            let listed = state.cut.iter().position(|link| *link == (node, end));
            listed.into_iter().for_each(|index| _ = state.cut.remove(index));
        }
        world.changed.notify_waiters();
    });
}
