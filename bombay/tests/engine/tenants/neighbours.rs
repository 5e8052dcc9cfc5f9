//! What one tenant costs, and what it cannot do to another.

use std::time::Duration;

use bombay::{ConsumerOptions, Error, OnFailure, ViewState};
use futures_util::future::try_join_all;

use super::firm::lines;
use super::vault;
use crate::bank::*;
use crate::site::{Site, run, until};

#[tokio::test(start_paused = true)]
async fn t02_ten_thousand_idle_tenants_cost_no_task_and_no_query() {
    let site = Site::memory();
    let (firm, mut costs) = (site.firm(|options| options).await, Vec::new());
    for tenants in [0..1, 1..10_000] {
        for tenant in tenants {
            firm.tenant(&tenant.to_string()).ask(&id("a"), vault::Open(1)).await.unwrap();
        }
        firm.settle().await.unwrap();
        // The runtime's clock is paused, so this takes no time. The aggregates are passivated meanwhile.
        tokio::time::sleep(Duration::from_mins(10)).await;
        let before = site.faults.reads() + site.faults.commits();
        tokio::time::sleep(Duration::from_hours(1)).await;
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        costs.push((site.faults.reads() + site.faults.commits() - before, tasks));
    }
    assert_eq!(costs[0], costs[1]);
    assert_eq!(firm.tenants().list(None, 10_000).await.unwrap().len(), 10_000);
}

on_every_store! {
    async fn t03_a_poisoned_tenant_stops_a_consumer_only_for_itself(site) {
        let stops = ConsumerOptions::default().on_failure(OnFailure::Stop);
        let (mut firm, breakage) = (site.firm(|options| options.consumers(stops.clone())).await, Breakage::new());
        firm.tenant("sick").ask(&id("a"), Open).await.unwrap();
        firm.tenant("sick").ask(&id("a"), Remark(breakage.text())).await.unwrap();
        firm.tenant("well").ask(&id("a"), Open).await.unwrap();
        for round in 1..=2 {
            let (sick, well) = (firm.tenant("sick"), firm.tenant("well"));
            let behind = sick.ask(&id("a"), Deposit(1)).await.unwrap();
            let receipt = well.ask(&id("a"), Deposit(1)).await.unwrap();
            assert_eq!(well.view::<Statement>().after(&receipt).get(&id("a")).await.unwrap().unwrap().events, 1 + round);
            well.settle().await.unwrap();
            assert!(matches!(sick.view::<Statement>().after(&behind).get(&id("a")).await, Err(Error::Stopped { .. })));
            assert_eq!(sick.view::<Statement>().state().await, Ok(ViewState::Stalled));
            assert_eq!(well.view::<Statement>().state().await, Ok(ViewState::Current));
            firm.shutdown().await.unwrap();
            firm = site.firm(|options| options.consumers(stops.clone())).await;
        }
        let sick = firm.tenant("sick");
        let stopped = async || sick.consumers().await.unwrap().into_iter().find(|status| status.trouble.is_some());
        until(async || stopped().await.is_some()).await;
        breakage.mend();
        sick.resume(&stopped().await.unwrap().name).await.unwrap();
        assert_eq!(sick.view::<Statement>().caught_up().get(&id("a")).await.unwrap().unwrap().events, 4);
    }

    async fn t03_the_limit_on_parked_events_counts_for_each_tenant(site) {
        let few = ConsumerOptions::default().max_parked(3);
        let (firm, breakage) = (site.firm(|options| options.consumers(few)).await, Breakage::new());
        for (tenant, poisoned) in [("sick", 20), ("ailing", 2), ("well", 0)] {
            let bus = firm.tenant(tenant);
            for account in (0..poisoned).map(|number| format!("p{number}")) {
                bus.ask(&account, Open).await.unwrap();
                bus.ask(&account, Remark(breakage.text())).await.unwrap();
            }
            let receipt = bus.ask(&id("a"), Open).await.unwrap();
            let row = bus.view::<Statement>().after(&receipt).get(&id("a")).await;
            assert_eq!(row.is_ok_and(|row| row.is_some()), tenant != "sick", "{tenant}");
        }
    }
}

#[test]
fn t03_effects_that_hang_for_one_tenant_leave_room_for_another() {
    run(async {
        let site = Site::memory();
        let firm = site.firm(|options| options.consumers(ConsumerOptions::default().time_limit(Duration::MAX))).await;
        let (busy, calm, desk) = (firm.tenant("busy"), firm.tenant("calm"), id(DESK));
        for bus in [&busy, &calm] {
            bus.ask(&desk, Open).await.unwrap();
        }
        site.outside.is_paused.send_replace(true);
        let mail = |number| Instruct(Some(format!("clerk {number}")), Script::Mail(id("hangs")));
        try_join_all((0..3_000).map(|number| busy.ask(&desk, mail(number)).into_future())).await.unwrap();
        calm.ask(&desk, Instruct(Some(id("clerk")), Script::Count)).await.unwrap();
        until(async || !lines(&calm, "clerk").await.is_empty()).await;
        assert!(site.outside.letters.lock().unwrap().len() < 3_000);
        site.outside.is_paused.send_replace(false);
        firm.settle().await.unwrap();
        assert_eq!(site.outside.letters.lock().unwrap().len(), 3_000);
    });
}

/// The flood has one key, and its records lie among the neighbour's, so the checkpoint passes them.
#[test]
fn t03_a_flood_that_fills_a_sinks_window_does_not_keep_it_from_another_tenant() {
    #[derive(Clone, Default)]
    struct Slow(tokio::sync::watch::Sender<(bool, usize, usize)>);

    impl bombay::Sink for Slow {
        const NAME: &'static str = "slow";
    }

    impl bombay::Receives<Journal> for Slow {
        async fn receive(&self, recorded: &bombay::Recorded<Journal>) -> Result<(), bombay::BoxError> {
            if recorded.metadata.tenant() == Some("calm") {
                self.0.send_modify(|(_, calm, _)| *calm += 1);
            } else {
                self.0.subscribe().wait_for(|(is_open, ..)| *is_open).await?;
                self.0.send_modify(|(.., busy)| *busy += 1);
            }
            Ok(())
        }
    }

    #[bombay::command_bus(routes(Journal: [Write]), sinks(Slow: [Journal]))]
    struct Relay;

    #[bombay::command_bus(routes(Journal: [Write], Account: [Open]))]
    struct Scribe;

    run(async {
        let (site, slow, key) = (Site::memory(), Slow::default(), id("k"));
        let scribe = Scribe::open(site.options()).await.unwrap();
        let (busy, calm) = (scribe.tenant("busy"), scribe.tenant("calm"));
        // The sink does not take these, so the page that fills its window has more records than fit.
        for number in 0..300 {
            calm.ask(&number.to_string(), Open).await.unwrap();
        }
        for _ in 0..200 {
            try_join_all((0..100).map(|_| busy.ask(&key, Write(id("x"))).into_future())).await.unwrap();
            calm.ask(&key, Write(id("y"))).await.unwrap();
        }
        scribe.shutdown().await.unwrap();

        let patient = ConsumerOptions::default().time_limit(Duration::MAX).concurrency(8);
        let relay = Relay::open(site.options().consumers(patient), slow.clone()).await.unwrap();
        slow.0.subscribe().wait_for(|(_, calm, _)| *calm == 200).await.unwrap();
        slow.0.send_modify(|(is_open, ..)| *is_open = true);
        relay.settle().await.unwrap();
        assert_eq!(*slow.0.borrow(), (true, 200, 20_000));
    });
}
