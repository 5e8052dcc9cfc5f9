//! Two services together: mirrors, commands and events between them.

use std::ops::Range;
use std::time::Duration;

use bombay::testing::{Simulated, Simulation};
use bombay::{BoxError, Options};

use crate::offices::*;

fn head(change: fn(Options) -> Options) -> Simulation<Head> {
    Simulation::new(move |options| Head::open(change(options), Tickets::default())).service("head")
}

async fn assignments(head: &Simulated<Head>, count: u32) -> Result<(), BoxError> {
    for _ in 0..count {
        let name = [None, Some("hidden"), Some("ann"), Some("bob")][head.random(0..4)];
        let from = head.random(0..12);
        head.ask(&format!("team {}", head.random(0..5)), Assign::all(from..from + head.random(1..4), name)).await?;
        bombay::sleep(Duration::from_millis(head.random(0..400))).await;
    }
    Ok(())
}

/// The run itself checks the mirrors against their offers.
#[test]
fn sim_s13_s20_no_change_is_lost_and_each_command_takes_effect_once_with_two_replicas_on_each_side() {
    let branch = Simulation::new(Branch::open).service("branch").nodes(2).seeds(0..20);
    branch.run_beside(&head(|options| options).nodes(2), async |branch, head| {
        let counter = "c".to_owned();
        head.ask(&counter, Install).await?;
        head.concurrently(5, async |client| match client {
            0 => assignments(head, 15).await,
            _ => {
                branch.start::<Reporting>(&client, (counter.clone(), client, None)).await?;
                Ok(())
            }
        })
        .await?;
        let (branch, head) = (branch.settle().await, head.settle().await);
        assert_eq!(head.query(&counter, Total).await?, 1 + 2 + 3 + 4);
        assert_eq!(branch.workflow::<Reporting>(&4).result().await?, Ok(Report::Added));
        Ok(())
    });
}

#[test]
fn sim_s13_a_mirror_agrees_with_its_source_after_either_has_gone_back() {
    both_go_back(0..15);
}

/// With this seed the store goes back while the mirror's runner marks its index as built.
#[test]
fn a_projection_that_is_taken_over_during_a_rewind_comes_to_rest() {
    both_go_back(172..173);
}

fn both_go_back(seeds: Range<u64>) {
    let branch = Simulation::new(Branch::open).service("branch").rewinds().seeds(seeds);
    branch.run_beside(&head(|options| options).nodes(2).rewinds(), async |_, head| assignments(head, 25).await);
}

#[test]
fn sim_s13_each_tenants_rows_reach_it_while_it_is_moved_on_both_sides() {
    let office =
        Simulation::new(|options| Franchise::open(options.require_tenant())).service("branch").database("east");
    office.seeds(0..15).run_beside(&head(Options::require_tenant).database("east"), async |office, head| {
        for tenant in ["a", "b"] {
            assignments(&head.tenant(tenant), 1).await?;
            office.tenant(tenant).ask(&"own".to_owned(), Assign::one(0, "ann")).await?;
        }
        head.concurrently(4, async |client| {
            for database in ["east", "main"] {
                match client {
                    0 => office.move_tenant("a", database).await?,
                    1 => head.move_tenant("b", database).await?,
                    _ => assignments(&head.tenant(["a", "b"][client as usize - 2]), 5).await?,
                }
            }
            Ok(())
        })
        .await
    });
}

#[test]
fn sim_s10_a_receiver_that_goes_back_ends_with_every_event_once_and_in_order() {
    let auditor = Simulation::new(Auditor::open).service("auditor").nodes(2).rewinds();
    Simulation::new(Till::open).service("till").nodes(2).seeds(0..20).run_beside(&auditor, async |till, auditor| {
        till.concurrently(4, async |client| {
            till.ask(&client.to_string(), Install).await?;
            for amount in 1..8 {
                bombay::sleep(Duration::from_millis(till.random(0..2_000))).await;
                till.ask(&client.to_string(), Add(amount)).await?;
            }
            Ok(())
        })
        .await?;
        let auditor = auditor.settle().await;
        for client in 0..4 {
            assert_eq!(heard(&auditor, &client.to_string()).await, Vec::from_iter(0..8));
        }
        Ok(())
    });
}

#[test]
#[should_panic = "of the mirror `colleague` is not as `head` offers it"]
fn s13_a_mirror_that_differs_from_its_offer_fails_the_run() {
    let branch =
        Simulation::new(|options| Branch::open(options.stand_in::<Colleague>([]))).service("branch").seeds(0..1);
    branch.run_beside(&head(|options| options), async |_, head| {
        head.ask(&"t".to_owned(), Assign::one(1, "ann")).await?;
        Ok(())
    });
}

#[test]
#[should_panic = "`branch` knows no service called `haed`, only {\"head\"}"]
fn a_service_that_the_other_does_not_know_is_refused_at_once() {
    Simulation::new(Branch::open).service("branch").run_beside(&head(|it| it).service("haed"), async |_, _| Ok(()));
}
