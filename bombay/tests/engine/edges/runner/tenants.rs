//! Tenants that a consumer has left behind, and how they catch up.

use std::time::Duration;

use bombay::__private::{Commits, Mishap};
use bombay::{ConsumerOptions, OnFailure, Position, ViewState};
use tokio::time::sleep;

use super::{CLERK, SINK, STATEMENT, meanwhile, rest, run_paused, stopping};
use crate::bank::*;
use crate::shop::{DAY, Record, new, old, order};
use crate::site::Site;

/// Stops the projection for `tenant` at Ann's second event, with `deposits` more behind it.
async fn poison(bank: &Bank, tenant: &str, breakage: &Breakage, deposits: u64) {
    let (bus, ann) = (bank.tenant(tenant), id("ann"));
    bus.ask(&ann, Open).await.unwrap();
    bus.ask(&ann, Remark(breakage.text())).await.unwrap();
    for _ in 0..deposits {
        bus.ask(&ann, Deposit(1)).await.unwrap();
    }
}

#[test]
fn a_tenant_catches_up_page_by_page_and_folds_each_event_once_though_a_commit_goes_unanswered() {
    run_paused(async {
        let (site, breakage) = (Site::memory(), Breakage::new());
        let bank = site.bank_with(|options| options.consumers(stopping().commit_every(1))).await;
        poison(&bank, "north", &breakage, 40).await;
        rest().await;
        breakage.mend();
        site.faults.plan(Commits::Of(STATEMENT), Mishap::Unacknowledged);
        bank.resume(STATEMENT).await.unwrap();
        rest().await;
        let north = bank.tenant("north");
        assert_eq!(north.view::<Statement>().get(&id("ann")).await.unwrap().unwrap().events, 42);
        assert_eq!(north.view::<Statement>().state().await, Ok(ViewState::Current));
    });
}

#[test]
fn a_tenant_that_catches_up_lets_other_tasks_run_between_its_pages() {
    run_paused(async {
        let (site, breakage) = (Site::memory(), Breakage::new());
        let bank = site.bank_with(|options| options.consumers(stopping().commit_every(1))).await;
        poison(&bank, "north", &breakage, 40).await;
        rest().await;
        breakage.mend();
        let turns = meanwhile(&site, 20);
        bank.resume(STATEMENT).await.unwrap();
        assert!(turns.await.unwrap() >= 10);
    });
}

#[test]
fn a_tenant_that_is_a_little_behind_does_not_wait_for_one_that_is_far_behind() {
    run_paused(async {
        let (site, breakage, (desk, key)) = (Site::memory(), Breakage::new(), (id(DESK), id("k")));
        let bank = site.bank_with(|options| options.consumers(stopping().commit_every(1))).await;
        let (far, near) = (bank.tenant("far"), bank.tenant("near"));
        for (bus, count) in [(&far, 20), (&near, 1)] {
            bus.ask(&desk, Open).await.unwrap();
            for _ in 0..count {
                bus.ask(&desk, Instruct(Some(key.clone()), Script::FailOn(breakage.text()))).await.unwrap();
            }
        }
        rest().await;
        breakage.mend();
        bank.resume(CLERK).await.unwrap();
        bank.settle().await.unwrap();
        let (far, near) = (far.history::<Journal>(&key).await.unwrap(), near.history::<Journal>(&key).await.unwrap());
        assert!(near[0].position < far[10].position);
    });
}

#[test]
fn at_most_64_tenants_rejoin_in_one_commit() {
    run_paused(async {
        let (site, breakage) = (Site::memory(), Breakage::new());
        let bank = site.bank_with(|options| options.consumers(stopping())).await;
        for tenant in 0..65 {
            poison(&bank, &format!("{tenant:02}"), &breakage, 0).await;
        }
        rest().await;
        breakage.mend();
        let before = site.faults.commits_of(STATEMENT);
        bank.resume(STATEMENT).await.unwrap();
        rest().await;
        assert_eq!(site.faults.commits_of(STATEMENT) - before, 2);
        assert_eq!(bank.tenant("64").view::<Statement>().state().await, Ok(ViewState::Current));
    });
}

#[test]
fn a_tenant_catches_up_only_while_the_sinks_window_has_room() {
    run_paused(async {
        let (site, sink) = (Site::memory(), stopping().concurrency(8));
        let bank = site.bank_with(|options| options.consumer::<Outside>(sink)).await;
        let has_received = |position| site.outside.positions.lock().unwrap().contains(&position);
        // The time limit stops the sink for this tenant.
        site.outside.is_paused.send_replace(true);
        bank.tenant("north").ask(&id("ann"), Open).await.unwrap();
        sleep(Duration::from_secs(70)).await;
        let left = bank.tenant("north").ask(&id("bob"), Open).await.unwrap().position();

        // A window holds 16 MiB.
        let desk = bank.opened(DESK).await;
        for _ in 0..32 {
            bank.ask(&desk, Instruct(None, Script::Mail("x".repeat(512 << 10)))).await.unwrap();
        }
        rest().await;
        bank.resume(SINK).await.unwrap();
        rest().await;
        assert!(!has_received(left));
        site.outside.is_paused.send_replace(false);
        bank.settle().await.unwrap();
        assert!(has_received(left));
    });
}

/// Stops the sink for a tenant at Bob's first event, since one of Ann's is parked, and leaves `deposits` of Bob's behind
/// it. Then the retry of Ann's event makes room. Returns the positions of Bob's events, and those received since.
async fn go_on_after_a_retry(deposits: u64) -> (Vec<Position>, Vec<Position>) {
    let (site, sink) = (Site::memory(), ConsumerOptions::default().max_parked(1).concurrency(8));
    let bank = site.bank_with(|options| options.consumer::<Outside>(sink)).await;
    let (north, bob) = (bank.tenant("north"), id("bob"));
    site.outside.is_paused.send_replace(true);
    north.ask(&id("ann"), Open).await.unwrap();
    rest().await;
    let mut events = vec![north.ask(&bob, Open).await.unwrap().position()];
    // Both calls run into the time limit.
    sleep(Duration::from_secs(70)).await;
    for _ in 0..deposits {
        events.push(north.ask(&bob, Deposit(1)).await.unwrap().position());
    }
    rest().await;
    site.outside.is_paused.send_replace(false);
    site.outside.positions.lock().unwrap().clear();
    site.clock.set(site.clock.now() + Duration::from_secs(1));
    rest().await;
    let received = site.outside.positions.lock().unwrap()[1..].to_vec();
    (events, received)
}

#[test]
fn a_tenant_that_had_too_many_parked_events_goes_on_by_itself_after_a_retry() {
    run_paused(async {
        let (events, received) = go_on_after_a_retry(0).await;
        assert_eq!(received, events);
    });
}

#[test]
fn a_tenant_that_goes_on_after_a_retry_keeps_the_order_of_each_key() {
    run_paused(async {
        let (events, received) = go_on_after_a_retry(2).await;
        assert_eq!(received, events);
    });
}

#[test]
fn an_unreadable_event_that_was_discarded_stays_so_when_a_tenant_further_behind_catches_up() {
    run_paused(async {
        let (site, saga) = (Site::memory(), "saga:loyalty");
        let (till, mut held) = (new::Till::open(site.options()).await.unwrap(), Vec::new());
        for tenant in ["north", "south"] {
            for number in 0..11 {
                let receipt = till.tenant(tenant).ask(&order("ann", number), Record(new::Event::Held)).await.unwrap();
                held.push(receipt.position());
            }
        }
        till.shutdown().await.unwrap();

        // The saga stops for each tenant at its last event.
        let few = ConsumerOptions::default().max_parked(10).on_failure(OnFailure::Retry { delay: DAY, max: 0 });
        let shop = old::Shop::open(site.options().consumers(few)).await.unwrap();
        let south = shop.tenant("south");
        let letters = async || {
            rest().await;
            let all = south.dead_letters().list(None, 99).await.unwrap();
            Vec::from_iter(all.into_iter().filter(|letter| letter.consumer == saga))
        };
        for letter in &letters().await[8..] {
            south.dead_letters().discard(letter).await.unwrap();
        }
        shop.resume(saga).await.unwrap();
        let positions = Vec::from_iter(letters().await.iter().map(|letter| letter.record.position));
        assert_eq!(positions, [&held[11..19], &held[21..]].concat());
    });
}
