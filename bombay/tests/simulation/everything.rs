//! One workload with every part of the engine in it. Most of the checking is the simulation's own.

use std::collections::BTreeSet;
use std::time::Duration;

use bombay::testing::{Simulated, Simulation};
use bombay::{BoxError, Recorded};

use crate::bank::*;

const MINUTE: Duration = Duration::from_mins(1);

pub fn simulation(outside: &Outside) -> Simulation<Bank> {
    let outside = outside.clone();
    Simulation::new(move |options| Bank::open(options, outside.clone(), outside.clone()))
}

/// The clerk's deadline is replaced or cancelled just as it fires.
async fn deadlines(sim: &Simulated<Bank>) -> Result<(), BoxError> {
    let instruct = async |script| sim.ask(&id(DESK), Instruct(Some(id("alarm")), script)).await;
    for round in 0..2 {
        let soon = Duration::from_millis(sim.random(0..60));
        instruct(Script::Arm(sim.now() + soon, format!("round {round}"))).await?;
        instruct(
            [Script::Disarm, Script::Finish, Script::Arm(sim.now() + MINUTE, id("late"))][sim.random(0..3)].clone(),
        )
        .await?;
    }
    Ok(())
}

/// The clerk takes from an account that comes into being, is filled and is closed meanwhile.
async fn takings(sim: &Simulated<Bank>) -> Result<(), BoxError> {
    for _ in 0..3 {
        sim.ask(&id(DESK), Instruct(Some(id("taker")), Script::TakeAndMail(id("ann"), id("taken")))).await?;
    }
    Ok(())
}

async fn life(sim: &Simulated<Bank>) -> Result<(), BoxError> {
    bombay::sleep(Duration::from_millis(sim.random(0..300))).await;
    sim.ask(&id("ann"), Open).await?;
    sim.ask(&id("ann"), DepositTwice(1)).await?;
    sim.ask(&id("bob"), Open).await?;
    sim.ask(&id("bob"), Close).await?;
    Ok(())
}

async fn schedule(sim: &Simulated<Bank>) -> Result<(), BoxError> {
    let at = sim.now() + 5 * MINUTE;
    let schedule = async |bank: &Bank| bank.schedule("once", at, &id("ticks"), Write(id("tick"))).await;
    while !matches!(sim.call(schedule).await, Some(Ok(()))) {}
    Ok(())
}

pub async fn everything(sim: &Simulated<Bank>, outside: &Outside) -> Result<(), BoxError> {
    outside.letters.lock().unwrap().clear();
    outside.positions.lock().unwrap().clear();
    sim.ask(&id(DESK), Open).await?;
    sim.concurrently(4, async |client| match client {
        0 => deadlines(sim).await,
        1 => takings(sim).await,
        2 => life(sim).await,
        _ => schedule(sim).await,
    })
    .await?;
    sim.wait(6 * MINUTE).await;

    let bank = sim.settle().await;
    let refused = bank.journal("taker").await.len() as u64;
    assert_eq!(bank.balance("ann").await + (3 - refused), 2, "the clerk was told of {refused} refusals");
    assert_eq!(bank.journal("farewells").await, ["bob"]);
    assert_eq!(bank.journal("ticks").await, ["tick"]);
    let mailed: BTreeSet<_> = outside.letters.lock().unwrap().iter().map(|(_, id)| id.to_string()).collect();
    assert_eq!(mailed.len(), 3, "an effect ran under another id, or never");
    for Recorded { position, .. } in bank.history::<Account>(&id("ann")).await? {
        assert!(outside.positions.lock().unwrap().contains(&position), "the sink missed #{position}");
    }
    Ok(())
}

#[test]
fn sim_every_part_keeps_its_promise_on_one_node() {
    let outside = Outside::default();
    simulation(&outside).run(async |sim| everything(sim, &outside).await);
}

#[test]
fn sim_every_part_keeps_its_promise_on_three_nodes() {
    let outside = Outside::default();
    simulation(&outside).nodes(3).run(async |sim| everything(sim, &outside).await);
}

/// Any command may be undone, so this asserts only what must hold of the rest. The simulation's audit does the same.
async fn whatever_is_kept(sim: &Simulated<Bank>) -> Result<(), BoxError> {
    sim.concurrently(3, async |client| {
        for round in 0..6 {
            bombay::sleep(Duration::from_millis(sim.random(0..2_000))).await;
            let script = match client {
                0 => Script::Take(id("ann"), 1),
                1 => Script::Arm(sim.now() + Duration::from_millis(sim.random(0..3_000)), format!("round {round}")),
                _ => {
                    let _ = (sim.ask(&id("ann"), Open).await, sim.ask(&id("ann"), DepositTwice(1)).await);
                    continue;
                }
            };
            let _ = sim.ask(&id(DESK), Open).await;
            let _ = sim.ask(&id(DESK), Instruct(Some(format!("clerk {client}")), script)).await;
        }
        Ok(())
    })
    .await?;
    sim.wait(MINUTE).await;
    let bank = sim.settle().await;
    let stored = bank.history::<Account>(&id("ann")).await.unwrap_or_default().len();
    let folded = bank.view::<Statement>().get(&id("ann")).await?.map_or(0, |statement| statement.events as usize);
    assert_eq!(folded, stored);
    Ok(())
}

#[test]
fn sim_what_a_rewind_has_kept_stays_consistent_on_one_node() {
    simulation(&Outside::default()).rewinds().run(whatever_is_kept);
}

#[test]
fn sim_what_a_rewind_has_kept_stays_consistent_on_three_nodes() {
    simulation(&Outside::default()).nodes(3).rewinds().run(whatever_is_kept);
}

/// With this seed the store goes back to just before a projection's last commit, and keeps the event.
#[test]
fn progress_from_before_a_rewind_does_not_count() {
    simulation(&Outside::default()).rewinds().seeds(6_100..6_101).run(whatever_is_kept);
}

/// The command is not sent again and none follows, so nothing else makes the consumers look at a commit that landed late.
/// `.ci/planted` puts that fault back, and the seed that it prints must be among these.
#[test]
fn a_quiet_system_keeps_its_promise_on_one_node() {
    simulation(&Outside::default()).seeds(1_600..1_800).run(async |sim| {
        sim.call(async |bank| bank.ask(&id("ann"), Open).await.is_ok()).await;
        Ok(())
    });
}

/// A repeat that was refused as taken, and a saga's refused command that took effect.
/// `.ci/planted` puts both faults back, and prints the seeds that find them today.
#[test]
fn the_seeds_that_found_real_faults_pass() {
    let outside = Outside::default();
    for seed in [412, 327] {
        simulation(&outside).nodes(3).seeds(seed..seed + 1).run(async |sim| everything(sim, &outside).await);
    }
}
