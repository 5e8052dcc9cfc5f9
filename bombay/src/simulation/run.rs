//! Runs one seed: starts the nodes on an empty store, runs the workload, lets the system settle, and audits the result.

use std::ops::Deref;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bombay_runtime::platform::{self, catch_panic, on_machine};
use futures_util::FutureExt;
use futures_util::future::{Either, select};

use super::nodes::Nodes;
use super::process::Process;
use super::release::Release;
use super::store::Disk;
use super::workload::Simulated;
use super::world::{Violation, World};
use super::{Open, Simulation, audit};
use crate::engine::journal::owners::Owners;
use crate::wiring::{CommandBus, Wiring};
use crate::{BoxError, Bus};

/// A workload that runs longer than this fails as stuck. It is measured on the monotonic clock, so the jumps of the
/// wall clock in [`Simulated::wait`] do not count.
const WORKLOAD_TIMEOUT: Duration = Duration::from_hours(2);

pub(super) struct RunResult {
    pub(super) violation: Option<Violation>,
    world: Arc<World>,
    owners: Owners,
}

impl RunResult {
    pub(super) fn whole_trace(&self) -> String {
        self.world.trace.whole(&self.world.disks, &self.owners)
    }

    pub(super) fn short_trace(&self) -> String {
        let subject = self.violation.as_ref().and_then(|violation| violation.subject.as_deref());
        let dead_letters: String = self.world.disks.iter().map(Disk::describe_dead_letters).collect();
        self.world.trace.short(&self.world.disks, &self.owners, subject) + &dead_letters
    }
}

pub(super) fn run<B, Old>(
    simulation: &Simulation<B>,
    old: Option<&Rc<Open<Old>>>,
    seed: u64,
    workload: &impl AsyncFn(Option<&Simulated<Old>>, &Simulated<B>) -> Result<(), BoxError>,
) -> RunResult
where
    B: CommandBus + Deref<Target = Bus<B>> + Clone,
    Old: CommandBus + Deref<Target = Bus<Old>> + Clone,
{
    assert!(
        tokio::runtime::Handle::try_current().is_err(),
        "a simulation has a runtime of its own; run it from a plain `#[test]`"
    );
    assert!(
        !simulation.has_rewinds || simulation.databases.len() == 1,
        "`rewinds` takes a simulation with one database"
    );
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let runtime = runtime.expect("a runtime without I/O needs nothing from the system");
    let _entered = runtime.enter();
    let (world, mut owners) =
        (World::new(seed, simulation.nodes, &simulation.databases, simulation.has_rewinds), Wiring::<B>::plan().owners);
    owners.0.extend(old.iter().flat_map(|_| Wiring::<Old>::plan().owners.0));
    let (old, new) = (old.map(Release::new), Release::new(&simulation.open));
    let nodes = Nodes::new(&world, old.clone().map(|old| old as _), new.clone());
    let (outside, sim) = (Process::outside(&world), Simulated::new(nodes.clone(), new));
    let old = old.map(|old| sim.for_old(old));

    let test = async {
        let working = async {
            workload(old.as_ref(), &sim).await?;
            sim.deploy().await;
            Ok::<_, BoxError>(())
        };
        let (working, reading) = (pin!(working), pin!(audit::read_at_holders(&nodes)));
        let worked = match platform::timeout(WORKLOAD_TIMEOUT, select(working, reading)).await {
            Some(Either::Left((worked, _))) => Some(worked),
            _ => None,
        };
        let worked = worked.ok_or_else(|| Violation::new("the workload is stuck: it has not ended after two hours"))?;
        worked.map_err(|error| Violation::new(format!("the workload returned an error: {error}")))?;
        let bus = sim.settle().await;
        audit::check(&world, &owners, simulation, &bus, old.is_some()).await
    };
    let test = test.map(|verdict| verdict.unwrap_or_else(|violation| world.fail(violation))).boxed_local();
    let supervisors = (0..simulation.nodes).map(|node| nodes.supervise(node).boxed_local());
    let running = world.scheduler.run(&world, std::iter::once(test).chain(supervisors).collect());

    on_machine(outside, || {
        if let Err(panic) = catch_panic(|| runtime.block_on(tokio::task::coop::unconstrained(running))) {
            world.fail(Violation::new(panic.to_string()));
        }
        nodes.forget_all();
        world.scheduler.clear();
    });
    RunResult { violation: world.violation(), world, owners }
}
