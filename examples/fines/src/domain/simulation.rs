//! The office under crashes, failing commits and a bad network.

use std::time::Duration;

use bombay::BoxError;
use bombay::testing::{Simulated, Simulation};

use super::Office;
use super::calendar::day_of;
use super::cents::Cents;
use super::figures::Year;
use super::fine::{Balance, FineId, Issue, Notify, Pay};

const FINES: u32 = 4;
const DAY: Duration = Duration::from_hours(24);

async fn fines(sim: &Simulated<Office>) -> Result<(), BoxError> {
    let today = || day_of(sim.now());
    sim.concurrently(FINES, async |number| {
        let fine = FineId(format!("F{number}"));
        sim.ask(&fine, Issue { on: today(), amount: Cents(3_500) }).await?;
        sim.ask(&fine, Notify { on: today() }).await?;
        assert!(sim.ask(&fine, Notify { on: today() }).await.is_err());
        sim.wait(DAY * sim.random(59..62)).await;
        sim.ask(&fine, Pay { on: today(), amount: Cents(1_000) }).await?;
        if let Some(Ok((_, paid))) = sim.call(async |office| office.query(&fine, Balance).await).await {
            assert_eq!(paid, Cents(1_000), "a query missed an acknowledged payment");
        }
        Ok(())
    })
    .await?;
    sim.wait(2 * DAY).await;

    let year = sim.settle().await.view::<Year>().get(&2030).await?.unwrap_or_default();
    assert_eq!([year.fines, year.notified, year.penalties, year.payments], [u64::from(FINES); 4]);
    Ok(())
}

#[test]
fn sim_each_fine_has_one_penalty_and_one_payment_on_one_node() {
    Simulation::new(Office::open).run(fines);
}

#[test]
fn sim_each_fine_has_one_penalty_and_one_payment_on_three_nodes() {
    Simulation::new(Office::open).nodes(3).run(fines);
}
