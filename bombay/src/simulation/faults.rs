//! Which faults a seed has, and when they strike.
//!
//! Each seed leaves some kinds out, since a fault that is always there can hide another. Those that hit a whole node
//! are timed in polls, so they fall on work and not on idle time, and each waits longer than the last, so work ends.

use std::sync::Arc;

use bombay_runtime::platform::Mutex;
use fastrand::Rng;

use super::process::{Phase, Process};
use super::trace::Happening;
use super::world::World;

/// A fault of a single operation.
#[derive(Clone, Copy)]
pub(super) enum Glitch {
    FailedCommit,
    FailedRead,
    SlowStore,
    DroppedMessage,
    RepeatedMessage,
    DelayedMessage,
    /// The client sends an answered command again.
    LostAnswer,
}

const GLITCHES: usize = Glitch::LostAnswer as usize + 1;

#[derive(Clone, Copy)]
enum Blow {
    Crash,
    Restart,
    Freeze,
    Partition,
    ClockStep,
}

/// One end of a link.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Node(usize),
    Store,
}

pub(super) struct Weather(Mutex<Forecast>);

struct Forecast {
    /// Each happens once in so many chances, or never.
    odds: [Option<u32>; GLITCHES],
    blows: Vec<Blow>,
    polls_left: u64,
    longest_lull: u64,
    /// A link is listed once for each partition that cuts it.
    cut: Vec<(usize, End)>,
    /// Freezes and partitions that have not ended.
    lasting: usize,
}

impl Weather {
    pub(super) fn draw(chance: &mut Rng) -> Self {
        let odds = [(); GLITCHES].map(|()| chance.bool().then(|| 12 << chance.u32(..4)));
        let all = [Blow::Crash, Blow::Crash, Blow::Restart, Blow::Freeze, Blow::Partition, Blow::ClockStep];
        let (blows, longest_lull) = (all.into_iter().filter(|_| chance.u8(..3) > 0).collect(), 50 << chance.u32(..6));
        let polls_left = chance.u64(..longest_lull);
        Self(Mutex::new(Forecast { odds, blows, polls_left, longest_lull, cut: Vec::new(), lasting: 0 }))
    }

    /// No fault begins from now on.
    pub(super) fn calm(&self) {
        let mut forecast = self.0.lock();
        forecast.odds.fill(None);
        forecast.blows.clear();
    }

    pub(super) fn is_calm(&self) -> bool {
        self.0.lock().blows.is_empty()
    }

    pub(super) fn has_cleared(&self) -> bool {
        self.0.lock().lasting == 0
    }

    pub(super) fn is_cut(&self, node: usize, other: End) -> bool {
        let is_reverse = |from, to| End::Node(from) == other && to == End::Node(node);
        self.0.lock().cut.iter().any(|&(from, to)| (from, to) == (node, other) || is_reverse(from, to))
    }
}

impl World {
    pub(super) fn suffers(&self, glitch: Glitch) -> bool {
        let odds = self.weather.0.lock().odds[glitch as usize];
        odds.is_some_and(|odds| self.one_in(odds))
    }

    fn next_blow(&self) -> Option<Blow> {
        let mut forecast = self.weather.0.lock();
        if forecast.polls_left > 0 {
            forecast.polls_left -= 1;
            return None;
        }
        forecast.longest_lull = forecast.longest_lull.saturating_add(forecast.longest_lull / 3);
        forecast.polls_left = self.draw(|chance| chance.u64(..forecast.longest_lull));
        self.draw(|chance| chance.choice(&forecast.blows).copied())
    }

    /// Has `end` run after up to 8 seconds, which is well over a lease.
    fn for_a_while(self: &Arc<Self>, end: impl FnOnce(&Self) + Send + 'static) {
        self.weather.0.lock().lasting += 1;
        let (world, lasts) = (self.clone(), if self.one_in(2) { 1..3_000 } else { 3_000..8_000 });
        Process::outside(self).launch(async move {
            world.pause(lasts).await;
            end(&world);
            world.weather.0.lock().lasting -= 1;
        });
    }
}

pub(super) fn after_poll(process: &Arc<Process>) {
    let (world, Some(node)) = (&process.world, process.node) else { return };
    let note = |text: &str| world.note(Some(node), Happening::Fault(text.into()));
    match world.next_blow() {
        None => {}
        Some(Blow::Crash) => {
            note("crashes");
            process.enter(Phase::Dead);
        }
        Some(Blow::Restart) => process.dismissed.notify_one(),
        Some(Blow::Freeze) => {
            note("freezes");
            process.enter(Phase::Frozen);
            let process = process.clone();
            world.for_a_while(move |world| {
                world.note(Some(node), Happening::Fault("thaws".into()));
                process.enter(Phase::Running);
            });
        }
        Some(Blow::Partition) => partition(world, node),
        Some(Blow::ClockStep) => {
            let millis = world.span(0..60_000).as_millis() as i64 * if world.one_in(2) { 1 } else { -1 };
            note(&format!("has its clock stepped to {millis:+} ms from the true time"));
            world.skew(node, millis * 1_000);
        }
    }
}

fn partition(world: &Arc<World>, node: usize) {
    let others = (0..world.nodes).filter(|other| *other != node).map(End::Node);
    let ends = others.chain(world.disk.is_shared().then_some(End::Store));
    let ends: Vec<End> = ends.filter(|_| !world.one_in(3)).collect();
    if ends.is_empty() {
        return;
    }
    let name = |end: &End| match end {
        End::Node(other) => format!("node {}", other + 1),
        End::Store => "the store".into(),
    };
    let names = ends.iter().map(name).collect::<Vec<_>>().join(" and ");
    world.note(Some(node), Happening::Fault(format!("is cut off from {names}")));
    world.weather.0.lock().cut.extend(ends.iter().map(|end| (node, *end)));
    world.changed.notify_waiters();
    world.for_a_while(move |world| {
        world.note(Some(node), Happening::Fault(format!("reaches {names} again")));
        let mut forecast = world.weather.0.lock();
        for end in ends {
            let listed = forecast.cut.iter().position(|link| *link == (node, end));
            listed.into_iter().for_each(|index| _ = forecast.cut.remove(index));
        }
        world.changed.notify_waiters();
    });
}
