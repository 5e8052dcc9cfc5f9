//! What all handles of a run share: letting time pass, and waiting until every service is at rest.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bombay_runtime::platform::{self, Stopwatch};

use super::audit::mirrors;
use super::inspect::{first_due, lagging_consumer};
use super::nodes::{Nodes, Running};
use super::store::Disk;
use super::trace::TraceEvent;
use super::world::{Violation, World};
use crate::engine::lifecycle::settle::settle_all;
use crate::engine::node::LocalNode;
use crate::store::partition::Partition;
use crate::{Error, Timestamp};

const SETTLE_TIMEOUT: Duration = Duration::from_mins(10);
/// Two services must stay at rest for this long. A message between them may be that late, and an outbox takes as long
/// to find that its receiver has gone back.
const QUIET_FOR: Duration = Duration::from_secs(20);

pub(super) struct Clients {
    pub(super) services: Vec<Rc<Nodes>>,
    pub(super) commands: Cell<u64>,
    /// The end time of each call of `wait` that is under way, so that one call does not move the clock past the end of
    /// another.
    waits: RefCell<Vec<Timestamp>>,
}

impl Clients {
    pub(super) fn of(services: Vec<Rc<Nodes>>) -> Rc<Self> {
        Rc::new(Self { services, commands: Cell::default(), waits: RefCell::default() })
    }

    /// The first service's world, for what all have in common.
    fn world(&self) -> &World {
        &self.services[0].world
    }

    fn now(&self) -> Timestamp {
        self.world().time_on(None)
    }

    fn up(&self) -> Vec<Running> {
        self.services.iter().flat_map(|nodes| nodes.up()).collect()
    }

    fn next_retry(&self) -> Timestamp {
        self.up().iter().flat_map(Running::engines).map(LocalNode::next_retry).min().unwrap_or(Timestamp::MAX)
    }

    pub(super) async fn wait(&self, duration: Duration) {
        let world = self.world();
        self.catch_up().await;
        let end = self.now() + duration;
        self.waits.borrow_mut().push(end);
        while self.now() < end {
            let mut due = end;
            for nodes in &self.services {
                due = due.min(first_due(&nodes.world.disks).await.unwrap_or(end));
            }
            let now = self.now();
            self.waits.borrow_mut().retain(|end| *end > now);
            let next = self.waits.borrow().iter().copied().fold(due.min(self.next_retry()), Timestamp::min);
            if next > now {
                world.jump(next.since(now));
                self.services
                    .iter()
                    .for_each(|it| it.world.trace(None, TraceEvent::Step(format!("waits until {next}"))));
            }
            // Timers sleep on the monotonic clock, so they do not notice by themselves that the wall clock has jumped.
            self.up().iter().flat_map(Running::engines).for_each(|node| node.context.timer.rescan());
            if next < end {
                // A node whose clock is behind would not yet see the deadline as due.
                self.services.iter().for_each(|nodes| nodes.world.reset_skews());
                world.pause(1..2).await;
                self.catch_up().await;
            }
        }
    }

    async fn catch_up(&self) {
        for nodes in &self.services {
            loop {
                match nodes.on_one(None, async |running| settle_all(&running.tenancy().databases).await).await {
                    Some(Ok(())) => break,
                    // A saga may have stopped at an event of the other release, until that release has its partitions.
                    Some(Err(Error::Stopped { .. })) if nodes.has_two_releases() => break,
                    _ => self.world().pause(50..2_000).await,
                }
            }
        }
    }

    /// Ends the faults, and waits until all services are at rest.
    pub(super) async fn settle(&self) {
        let (waited, mut resting) = (Stopwatch::start(), None);
        for nodes in &self.services {
            nodes.world.faults.stop();
            nodes.world.align_clocks();
        }
        loop {
            match self.at_rest().await {
                Ok(()) if self.services.len() == 1 => return,
                Ok(()) if resting.get_or_insert_with(Stopwatch::start).elapsed() >= QUIET_FOR => return,
                Ok(()) => {}
                Err(why) if waited.elapsed() > SETTLE_TIMEOUT => {
                    self.world().fail(Violation::new(format!("ten minutes after the last fault, {why}")))
                }
                Err(_) => resting = None,
            }
            platform::sleep(waited.elapsed() / 8 + Duration::from_millis(10)).await;
        }
    }

    /// Says why the system is not at rest, if it is not. It does not call `Bus::settle`, which would wake the consumers
    /// and so hide a lost wake-up.
    async fn at_rest(&self) -> Result<(), String> {
        for nodes in &self.services {
            let within = |why| nodes.service.iter().fold(why, |why, service| format!("in `{}`, {why}", service.name));
            self.check_service(nodes).await.map_err(within)?;
        }
        let retry = self.next_retry();
        if retry != Timestamp::MAX {
            self.world().jump(retry.since(self.now()));
            return Err("a dead letter is still being retried".into());
        }
        Ok(())
    }

    async fn check_service(&self, nodes: &Nodes) -> Result<(), String> {
        let (world, up) = (&nodes.world, nodes.up());
        #[cfg(feature = "personal")]
        if let Some(node) = up.first().filter(|_| world.keys.is_some())
            && node.process.clone().host(node.is_erasing()).await != Some(false)
        {
            return Err("an erasure is not finished".into());
        }
        if up.iter().flat_map(Running::engines).count() < world.nodes * world.disks.len()
            || !world.faults.have_all_ended()
        {
            return Err("a node is not running".into());
        }
        for disk in &world.disks {
            let engines: Vec<_> = up.iter().filter_map(|running| running.engines().nth(disk.index)).collect();
            check_database(world, disk, &engines)?;
        }
        if first_due(&world.disks).await.is_ok_and(|due| due <= self.now()) {
            return Err("a deadline or a schedule is overdue".into());
        }
        for offering in &self.services {
            mirrors::difference(nodes, offering).await.map_err(|error| error.to_string())?.map_or(Ok(()), Err)?;
        }
        Ok(())
    }
}

/// Says why the `engines` of one database are not at rest, if they are not.
fn check_database(world: &World, disk: &Disk, engines: &[&LocalNode]) -> Result<(), String> {
    let is_sending = |node: &&LocalNode| !node.tells.is_idle() || !node.router.transactions.is_idle();
    if world.in_flight.load(Relaxed) > 0 || engines.iter().any(is_sending) {
        return Err("commands or commits are still on their way".into());
    }
    if engines.iter().any(|node| !node.context.effects.is_idle()) {
        return Err("an effect is still running".into());
    }
    if engines.iter().any(|node| node.context.incarnation() != disk.incarnation()) {
        return Err("a node has not noticed that the store has gone back".into());
    }
    let shares = engines.iter().map(|node| node.context.placement.assignment().owned.iter().count());
    if shares.sum::<usize>() != Partition::COUNT || !disk.has_settled_leases(world.nodes) {
        return Err("the partitions do not have one holder each".into());
    }
    if engines.iter().any(|node| !node.unique.is_caught_up()) {
        return Err("a node has not brought its unique rules up to date".into());
    }
    match engines.iter().find_map(|node| lagging_consumer(node, disk.head())) {
        Some(name) => Err(format!("the consumer `{name}` has not reached the end of the log")),
        None => Ok(()),
    }
}
