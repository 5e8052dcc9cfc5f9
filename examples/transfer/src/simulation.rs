//! The bank under crashes, failing commits and a bad network.

use std::ops::Deref;

use bombay::testing::{Simulated, Simulation};
use bombay::wiring::{CommandBus, HandledBy, KeptBy};
use bombay::{BoxError, Bus};

use crate::domain::Bank;
use crate::domain::account::{Account, Freeze, Open};
use crate::domain::books::{Balance, Status};
use crate::domain::settlement::PATIENCE;
use crate::domain::transfer::{Accept, Request, Transfer};
use crate::domain::workflow::WorkflowBank;

async fn transfers<B>(sim: &Simulated<B>) -> Result<(), BoxError>
where
    B: CommandBus + Deref<Target = Bus<B>> + Clone,
    Open: HandledBy<B, Target = Account>,
    Freeze: HandledBy<B, Target = Account>,
    Request: HandledBy<B, Target = Transfer>,
    Accept: HandledBy<B, Target = Transfer>,
    Balance: KeptBy<B, Key = u8>,
    Status: KeptBy<B, Key = u64>,
{
    for account in 0..3 {
        sim.ask(&account, Open(100)).await?;
    }
    sim.concurrently(6, async |client| {
        let request = Request { from: sim.random(0..3), to: sim.random(0..4), amount: sim.random(1..80) };
        sim.ask(&client.into(), request).await?;
        match client {
            0 => drop(sim.ask(&3, Open(100)).await?),
            1 => drop(sim.ask(&0, Freeze).await?),
            _ => bombay::sleep(PATIENCE * sim.random(0..12) / 10).await,
        }
        sim.ask(&client.into(), Accept).await?;
        Ok(())
    })
    .await?;

    let bank = sim.settle().await;
    let balances = bank.view::<Balance>().range(..).await?;
    assert_eq!(balances.iter().map(|(_, balance)| balance.0).sum::<i64>(), 400, "money was made or lost");
    assert!(bank.view::<Status>().range(..).await?.iter().all(|(_, status)| *status != Status::Held));
    Ok(())
}

#[test]
fn sim_no_money_is_made_or_lost_on_one_node() {
    Simulation::new(Bank::open).run(transfers);
}

#[test]
fn sim_no_money_is_made_or_lost_on_three_nodes() {
    Simulation::new(Bank::open).nodes(3).run(transfers);
}

#[test]
fn sim_no_money_is_made_or_lost_by_the_workflow_on_three_nodes() {
    Simulation::new(WorkflowBank::open).nodes(3).run(transfers);
}
