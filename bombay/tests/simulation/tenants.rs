//! Two tenants with the same ids, of which one is moved under load and through every fault.

use std::collections::BTreeSet;
use std::time::Duration;

use bombay::BoxError;
use bombay::testing::{Simulated, Simulation};

use crate::bank::*;
use crate::firm::{self, Firm, HOUR, Knock, Rank, Visit, lines};
use crate::vault::{self, Credit, Debit, Wallet};

const TENANTS: [&str; 2] = ["nomad", "settled"];
const ROUNDS: u64 = 3;

async fn pause(sim: &Simulated<Firm>) {
    bombay::sleep(Duration::from_millis(sim.random(0..1_500))).await;
}

async fn work(sim: &Simulated<Firm>) -> Result<(), BoxError> {
    sim.start::<Visit>(&id("guest"), id("hello")).await?;
    for round in 0..ROUNDS {
        let soon = sim.now() + Duration::from_millis(sim.random(0..2_000));
        sim.ask(&id(DESK), Instruct(Some(format!("alarm {round}")), Script::Arm(soon, id("ring")))).await?;
        sim.ask(&id(DESK), Instruct(Some(id("payer")), Script::PayAll(vec![id(DESK)]))).await?;
        sim.transaction(|all| all.ask(&id("a"), Debit(1)).ask(&id("b"), Credit(1))).await?;
        pause(sim).await;
    }
    sim.ask(&id("a"), vault::name("taken")).await?;
    assert!(sim.ask(&id("b"), vault::name("taken")).await.is_err());
    sim.signal::<Visit, _>(&id("guest"), Knock(2)).await?;
    Ok(())
}

async fn wander(sim: &Simulated<Firm>) -> Result<(), BoxError> {
    for database in ["east", "main", "east"] {
        pause(sim).await;
        sim.move_tenant(TENANTS[0], database).await?;
    }
    Ok(())
}

async fn moves(sim: &Simulated<Firm>, outside: &Outside) -> Result<(), BoxError> {
    outside.letters.lock().unwrap().clear();
    let tenants = TENANTS.map(|name| sim.tenant(name));
    for tenant in &tenants {
        tenant.ask(&id(DESK), Open).await?;
        tenant.ask(&id("a"), vault::Open(ROUNDS)).await?;
        tenant.ask(&id("b"), vault::Open(0)).await?;
    }
    let client = async |client: u32| match tenants.get(client as usize) {
        Some(tenant) => work(tenant).await,
        None => wander(sim).await,
    };
    sim.concurrently(3, client).await?;
    sim.wait(2 * HOUR).await;

    let firm = sim.settle().await;
    for bus in TENANTS.map(|name| firm.tenant(name)) {
        assert_eq!(bus.query(&id(DESK), Balance).await?, ROUNDS);
        let ranks = bus.view::<Rank>().by(Rank::BY_BALANCE).page(None, 9).await?.rows;
        assert_eq!(Vec::from_iter(ranks.iter().map(|(key, rank)| (&**key, rank.balance))), [("a", 0), ("b", 3)]);
        assert_eq!(bus.holder(Wallet::HANDLE, &id("taken")).await?, Some(id("a")));
        assert_eq!(lines(&bus, "visits").await, ["hello 2"]);
        for round in 0..ROUNDS {
            assert_eq!(lines(&bus, &format!("alarm {round}")).await.len(), 1);
        }
    }
    let mailed: BTreeSet<_> = outside.letters.lock().unwrap().iter().map(|(_, id)| id.to_string()).collect();
    assert_eq!(mailed.len(), 2, "an effect ran under another id, or never");
    assert_eq!(firm.tenants().list(None, 1).await?[0].database, "east");
    Ok(())
}

fn run(nodes: usize) {
    let outside = Outside::default();
    let shared = outside.clone();
    let simulation = Simulation::new(move |options| firm::open(options.require_tenant(), shared.clone()));
    simulation.nodes(nodes).database("east").seeds(0..20).run(async |sim| moves(sim, &outside).await);
}

#[test]
fn sim_t05_a_move_loses_and_repeats_nothing_on_one_node() {
    run(1);
}

#[test]
fn sim_t05_a_move_loses_and_repeats_nothing_on_three_nodes() {
    run(3);
}
