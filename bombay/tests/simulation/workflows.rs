//! Workflows, and a saga that makes calls, against an API that fails and hangs.

use bombay::BoxError;
use bombay::testing::{Simulated, Simulation};
use bombay::workflow::Status;

use crate::desk::*;

async fn errands(sim: &Simulated<Desk>, api: &Api) -> Result<(), BoxError> {
    let plans = [
        Plan::Timed,
        Plan::Race,
        Plan::Children(vec![id("c1"), id("c2")], Plan::Cancellable.into()),
        Plan::Sum(2),
        Plan::Events,
        Plan::Refusals,
    ];
    sim.concurrently(plans.len() as u32, async |number| {
        let key = number.to_string();
        api.set(&key, [Mode::Answer, Mode::Fail, Mode::Hang][sim.random(0..3)]);
        sim.start::<Errand>(&key, plans[number as usize].clone()).await?;
        sim.ask(&key, note(["fetch", "b", "a"][sim.random(0..3)])).await?;
        bombay::sleep(sim.random(0..90) * SECOND).await;
        // The instance may have ended, and then refuses these.
        let _ = sim.signal::<Errand, _>(&key, Poke(1)).await;
        api.set(&key, Mode::Answer);
        let _ = sim.cancel::<Errand>(&key).await;
        Ok(())
    })
    .await?;
    let desk = sim.settle().await;
    for number in 0..plans.len() {
        let status = desk.errand(&number.to_string()).status().await?;
        assert!(matches!(status, Status::Ended(_)), "{number} is {status:?}");
    }
    Ok(())
}

fn simulation(api: &Api) -> Simulation<Desk> {
    let api = api.clone();
    Simulation::new(move |options| Desk::open(options, api.clone()))
}

#[test]
fn sim_w05_every_workflow_ends_and_each_sender_hears_once_how_its_call_ended() {
    let api = Api::default();
    for nodes in [1, 3] {
        simulation(&api).nodes(nodes).seeds(0..30).run(async |sim| errands(sim, &api).await);
    }
}

#[test]
fn sim_workflows_agree_with_a_store_that_goes_back() {
    let api = Api::default();
    simulation(&api).nodes(2).rewinds().seeds(0..30).run(async |sim| {
        for key in ["a", "b", "c"].map(id) {
            sim.start::<Errand>(&key, Plan::Children(vec![format!("child {key}")], Plan::TwoFetches.into())).await?;
            sim.ask(&key, note("fetch")).await?;
            sim.wait(40 * MINUTE).await;
        }
        Ok(())
    });
}

#[test]
#[should_panic(expected = "a workflow does not run the same way again")]
fn the_audit_finds_a_workflow_that_depends_on_the_outside() {
    #[bombay::workflow(name = "impure", sends(Pad: [Note]))]
    async fn impure(flow: bombay::workflow::Flow<Impure>, key: String) -> Result<(), bombay::workflow::Failed> {
        Ok(flow.ask(&key, note(fastrand::u64(..))).await?)
    }

    #[bombay::command_bus(routes(Pad: [Note]), workflows(Impure))]
    struct App;

    Simulation::new(App::open)
        .allow_dead_letters()
        .run(async |sim| Ok(sim.start::<Impure>(&id("a"), ()).await.map(drop)?));
}
