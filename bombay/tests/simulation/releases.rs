//! Two releases of a domain on one log, in turn and side by side.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bombay::BoxError;
use bombay::testing::{Simulated, Simulation};

use crate::shop::{DAY, Hold, Record, Total, journal, new, old, order, surcharging};

async fn hold_and_pay(sim: &Simulated<new::Shop>, number: u32) -> Result<(), BoxError> {
    sim.ask(&order("ann", number), Hold).await?;
    sim.ask(&order("ann", number), Record(new::Event::Paid { cents: 10, tip: Some(1) })).await?;
    Ok(())
}

/// The rollback comes while the new release's consumers may still be behind its events.
async fn there_and_back(old: &Simulated<old::Shop>, new: &Simulated<new::Shop>) -> Result<(), BoxError> {
    old.concurrently(3, async |number| {
        Ok(old.ask(&order("ann", number), Record(old::Event::Placed)).await.map(drop)?)
    })
    .await?;
    new.deploy().await;
    new.ask(&order("bob", 0), Record(new::Event::Paid { cents: 100, tip: Some(99) })).await?;
    new.ask(&order("bob", 0), Record(new::Event::Charged(new::Means::Card { cents: 1 }))).await?;
    new.concurrently(3, async |number| hold_and_pay(new, number).await).await?;
    old.deploy().await;
    old.ask(&order("bob", 0), Record(old::Event::Placed)).await?;
    old.wait(2 * DAY).await;
    new.deploy().await;

    let shop = new.settle().await;
    for number in 0..3 {
        assert_eq!(journal!(shop, format!("shipping ann {number}")), ["Placed", "Held", "Paid"]);
        assert_eq!(shop.view::<new::Steps>().get(&order("ann", number)).await?.unwrap().0, ["Placed", "Held", "Paid"]);
    }
    assert_eq!(journal!(shop, "loyalty ann").len(), 9);
    assert_eq!(shop.query(&order("bob", 0), Total).await?, 200);
    assert_eq!(shop.view::<new::Takings>().get(&()).await?.unwrap().0, 233);
    Ok(())
}

#[test]
fn sim_releases_in_turn_on_one_node() {
    Simulation::new(new::Shop::open).run_after(old::Shop::open, there_and_back);
}

#[test]
fn sim_releases_in_turn_on_three_nodes() {
    Simulation::new(new::Shop::open).nodes(3).seeds(0..30).run_after(old::Shop::open, there_and_back);
}

/// An order is held where a new node has it, and the consumers of old nodes then meet that event.
#[test]
fn sim_releases_side_by_side() {
    Simulation::new(new::Shop::open).nodes(3).seeds(0..30).run_after(old::Shop::open, async |old, new| {
        new.deploy_on(new.random(1..3)).await;
        new.concurrently(7, async |number| {
            if number == 6 {
                old.deploy_on(old.random(1..4)).await;
                return Ok(());
            }
            old.ask(&order("ann", number), Record(old::Event::Placed)).await?;
            let _ = hold_and_pay(new, number).await;
            Ok(())
        })
        .await?;
        new.deploy().await;

        let shop = new.settle().await;
        for number in 0..6 {
            let history = shop.history::<new::Order>(&order("ann", number)).await?;
            let names =
                Vec::from_iter(history.iter().map(|recorded| bombay::nexus::DomainEvent::name(&recorded.event)));
            assert_eq!(journal!(shop, format!("shipping ann {number}")), names);
            assert_eq!(shop.view::<new::Steps>().get(&order("ann", number)).await?.unwrap().0, names);
        }
        Ok(())
    });
}

fn complaint(run: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(run)).unwrap_err().downcast().unwrap()
}

#[test]
fn a_projection_that_has_changed_under_the_same_version_fails_the_run() {
    let complaint = complaint(|| {
        Simulation::new(surcharging::Shop::open).run_after(old::Shop::open, async |old, new| {
            new.deploy().await;
            let card = surcharging::Means::Card { cents: 100, fee: Some(2) };
            old.concurrently(2, async |client| {
                match client {
                    0 => drop(new.ask(&order("ann", 0), Record(surcharging::Event::Charged(card.clone()))).await?),
                    _ => old.deploy().await,
                }
                Ok(())
            })
            .await?;
            old.wait(DAY).await;
            Ok(())
        })
    });
    assert!(complaint.contains("a row of `takings` is 100, and a fresh fold gives 102"), "{complaint}");
}

#[test]
fn a_workload_that_needs_a_release_which_no_node_runs_is_told_so() {
    let complaint = complaint(|| {
        Simulation::new(new::Shop::open).run_after(old::Shop::open, async |_, new| {
            new.settle().await;
            Ok(())
        })
    });
    assert!(complaint.contains("new::Shop`, and no node runs that release"), "{complaint}");
}
