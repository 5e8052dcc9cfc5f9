//! Runs one seed: starts the nodes on an empty store, runs the workload, lets the system settle, and audits the result.

use std::ops::Deref;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bombay_runtime::platform::{self, catch_panic, on_machine};
use futures_util::FutureExt;
use futures_util::future::{Either, select, select_all, try_join};
use tokio::runtime::Runtime;

use super::clients::Clients;
use super::nodes::{Nodes, Service};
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
    /// Each service's heading in a trace, its world, and the owners of its streams.
    services: Vec<(String, Arc<World>, Owners)>,
}

impl RunResult {
    pub(super) fn whole_trace(&self) -> String {
        let trace = |(heading, world, owners): &(String, Arc<World>, _)| {
            heading.clone() + &world.trace.whole(&world.disks, owners)
        };
        self.services.iter().map(trace).collect()
    }

    pub(super) fn short_trace(&self) -> String {
        let subject = self.violation.as_ref().and_then(|violation| violation.subject.as_deref());
        let trace = |(heading, world, owners): &(String, Arc<World>, _)| {
            let dead_letters: String = world.disks.iter().map(Disk::describe_dead_letters).collect();
            heading.clone() + &world.trace.short(&world.disks, owners, subject) + &dead_letters
        };
        self.services.iter().map(trace).collect()
    }
}

/// Runs one service, with an `old` release beside the new one if that is given.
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
    let runtime = runtime();
    let _entered = runtime.enter();
    let (world, mut owners) = (World::new(seed, simulation), Wiring::<B>::plan().owners);
    owners.0.extend(old.iter().flat_map(|_| Wiring::<Old>::plan().owners.0));
    let (old, new) = (old.map(Release::new), Release::new(&simulation.open));
    let nodes = Nodes::new(&world, old.clone().map(|old| old as _), new.clone(), None);
    let clients = Clients::of(vec![nodes.clone()]);
    let sim = Simulated::new(nodes, new, clients.clone());
    let old = old.map(|old| sim.for_old(old));

    let working = async {
        workload(old.as_ref(), &sim).await?;
        sim.deploy().await;
        Ok(())
    };
    let checking = async {
        let bus = sim.settle().await;
        audit::check(&world, &owners, simulation, &bus, old.is_some()).await
    };
    execute(&runtime, &clients.services, working, checking);
    RunResult { violation: world.violation(), services: vec![(String::new(), world, owners)] }
}

/// Runs two services, each under its name.
pub(super) fn run_two<A, B>(
    (first, second): (&Simulation<A>, &Simulation<B>),
    seed: u64,
    workload: &impl AsyncFn(&Simulated<A>, &Simulated<B>) -> Result<(), BoxError>,
) -> RunResult
where
    A: CommandBus + Deref<Target = Bus<A>> + Clone,
    B: CommandBus + Deref<Target = Bus<B>> + Clone,
{
    let names = first.service.clone().zip(second.service.clone()).filter(|(first, second)| first != second);
    let names = names.expect("each of the two simulations needs a name of its own, from `service`");
    let runtime = runtime();
    let _entered = runtime.enter();
    let (worlds, switchboard) = (World::pair(seed, first, second), Arc::default());
    let releases = (Release::new(&first.open), Release::new(&second.open));
    let nodes = (
        Nodes::new(&worlds.0, None, releases.0.clone(), Some(Service::of::<A>(&names.0, &names.1, &switchboard))),
        Nodes::new(&worlds.1, None, releases.1.clone(), Some(Service::of::<B>(&names.1, &names.0, &switchboard))),
    );
    let clients = Clients::of(vec![nodes.0.clone(), nodes.1.clone()]);
    let sims =
        (Simulated::new(nodes.0, releases.0, clients.clone()), Simulated::new(nodes.1, releases.1, clients.clone()));
    let owners = (Wiring::<A>::plan().owners, Wiring::<B>::plan().owners);

    let checking = async {
        let buses = (sims.0.settle().await, sims.1.any_bus().ok_or_else(|| Violation::new("a node is not running"))?);
        let of = |name: &str, violation: Violation| Violation {
            what: format!("in `{name}`, {}", violation.what),
            ..violation
        };
        let checks = try_join(
            async { audit::check(&worlds.0, &owners.0, first, &buses.0, false).await.map_err(|it| of(&names.0, it)) },
            async { audit::check(&worlds.1, &owners.1, second, &buses.1, false).await.map_err(|it| of(&names.1, it)) },
        );
        checks.await.map(drop)
    };
    execute(&runtime, &clients.services, workload(&sims.0, &sims.1), checking);
    let (violation, heading) = (worlds.0.violation(), |name| format!("the service `{name}`:\n"));
    RunResult {
        violation,
        services: vec![(heading(names.0), worlds.0, owners.0), (heading(names.1), worlds.1, owners.1)],
    }
}

fn runtime() -> Runtime {
    assert!(
        tokio::runtime::Handle::try_current().is_err(),
        "a simulation has a runtime of its own; run it from a plain `#[test]`"
    );
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime without I/O needs nothing from the system")
}

/// Keeps the nodes of `services` running until the workload and then the checks have ended, or the run has failed.
fn execute(
    runtime: &Runtime,
    services: &[Rc<Nodes>],
    working: impl Future<Output = Result<(), BoxError>>,
    checking: impl Future<Output = Result<(), Violation>>,
) {
    let world = &services[0].world;
    let test = async {
        let reading = select_all(services.iter().map(|nodes| Box::pin(audit::read_at_holders(nodes))));
        let worked = match platform::timeout(WORKLOAD_TIMEOUT, select(pin!(working), reading)).await {
            Some(Either::Left((worked, _))) => Some(worked),
            _ => None,
        };
        let worked = worked.ok_or_else(|| Violation::new("the workload is stuck: it has not ended after two hours"))?;
        worked.map_err(|error| Violation::new(format!("the workload returned an error: {error}")))?;
        checking.await
    };
    let test = test.map(|verdict| verdict.unwrap_or_else(|violation| world.fail(violation))).boxed_local();
    let supervisors =
        services.iter().flat_map(|nodes| (0..nodes.world.nodes).map(|node| nodes.supervise(node).boxed_local()));
    let running = world.scheduler.run(world, std::iter::once(test).chain(supervisors).collect());

    on_machine(Process::outside(world), || {
        if let Err(panic) = catch_panic(|| runtime.block_on(tokio::task::coop::unconstrained(running))) {
            world.fail(Violation::new(panic.to_string()));
        }
        services.iter().for_each(|nodes| nodes.forget_all());
        world.scheduler.clear();
    });
}
