//! Snapshots, and the state as it once was.

use std::time::Duration;

use bombay::__private::{Commits, Mishap};
use bombay::{Error, Version};
use serde::{Deserialize, Serialize};

use crate::bank::*;
use crate::site::Site;

/// The account of a later release, whose state has gained a field or changed its meaning.
macro_rules! later_account {
    ($module:ident, $snapshot:literal, { $($field:tt)* }, |$state:ident, $amount:ident| $apply:expr, $answer:expr) => {
        mod $module {
            use super::*;

            #[derive(Debug, Default, Serialize, Deserialize)]
            pub struct Account { balance: u64, $($field)* }

            #[bombay::aggregate(name = "account", id = String, event = AccountEvent, snapshot = $snapshot, always_exists)]
            impl Account {
                #[query]
                fn figure(&self, _: Balance) -> u64 {
                    let $state = self;
                    $answer
                }

                #[apply]
                fn apply(&mut self, event: &AccountEvent) {
                    if let (AccountEvent::Deposited { amount: $amount }, $state) = (event, self) {
                        $apply;
                    }
                }
            }

            #[bombay::command_bus(routes(Account: []), queries(Account: [Balance]))]
            pub struct Bank;
        }
    };
}

later_account!(optional_field, 1, { last: Option<u64> }, |state, amount| state.last = Some(*amount), state.last.unwrap_or(0));
later_account!(required_field, 1, { sum: u64 }, |state, amount| state.sum += amount, state.sum);
later_account!(new_meaning, 2, {}, |state, amount| state.balance += 100 * amount, state.balance);

async fn with_history(site: &Site, deposits: u64) -> Bank {
    let bank = site.bank_with(|options| options.snapshot_every(10)).await;
    let ann = bank.opened("ann").await;
    for _ in 0..deposits {
        bank.ask(&ann, Deposit(1)).await.unwrap();
        bank.settle().await.unwrap();
    }
    bank
}

on_every_store! {
    async fn n03_a_long_stream_loads_from_its_snapshot_and_a_short_tail(site) {
        let bank = site.restart(with_history(&site, 52).await).await;
        let before = site.faults.events_read();
        assert_eq!(bank.balance("ann").await, 52);
        assert_eq!(site.faults.events_read() - before, 3);
        assert_eq!(bank.ask(&id("ann"), Deposit(1)).await.unwrap().version(), Version::new(54));
    }

    async fn n05_a_slow_or_failed_snapshot_never_holds_up_or_fails_an_append(site) {
        let bank = with_history(&site, 8).await;
        site.faults.hold(Commits::OfSnapshots);
        site.faults.plan(Commits::OfSnapshots, Mishap::Lost);
        bank.ask(&id("ann"), Deposit(1)).await.unwrap();
        site.faults.holding().await;
        for _ in 0..20 {
            bank.ask(&id("ann"), Deposit(1)).await.unwrap();
        }
        site.faults.release();
        bank.settle().await.unwrap();
        assert_eq!((site.faults.planned(), site.restart(bank).await.balance("ann").await), (0, 29));
    }

    async fn a_stale_snapshot_falls_back_to_replay(site) {
        with_history(&site, 9).await.shutdown().await.unwrap();
        macro_rules! figure {
            ($release:ident) => {{
                let bank = $release::Bank::open(site.options().read_only()).await.unwrap();
                (bank.query(&id("ann"), Balance).await.unwrap(), bank.shutdown().await).0
            }};
        }
        assert_eq!((figure!(optional_field), figure!(required_field), figure!(new_meaning)), (1, 9, 900));
    }

    async fn a_sagas_snapshot_keeps_its_state_and_its_deadlines(site) {
        let bank = site.bank_with(|options| options.snapshot_every(2)).await;
        bank.instruct("k", Script::Arm(site.clock.now() + Duration::from_hours(1), id("ring"))).await;
        for _ in 0..3 {
            bank.instruct("k", Script::Count).await;
            bank.settle().await.unwrap();
        }
        let bank = site.restart(bank).await;
        let (before, ignored) = (site.faults.events_read(), bank.ask(&id(DESK), Instruct(Some(id("k")), Script::Ignore)).await);
        bank.settle().await.unwrap();
        assert!(ignored.is_ok() && site.faults.events_read() - before <= 2, "the saga's four events were replayed");
        site.clock.run_for(&bank, Duration::from_hours(1)).await.unwrap();
        bank.instruct("k", Script::Count).await;
        assert_eq!(bank.journal("k").await[3..], ["ring 0s late", "event 6"]);
    }

    async fn state_is_read_as_of_a_version_or_a_time(site) {
        let (bank, start, hour) = (site.bank().await, site.clock.now(), Duration::from_hours(1));
        let ann = bank.opened("ann").await;
        for hours in 1..=3 {
            site.clock.set(start + hours * hour);
            bank.ask(&ann, Deposit(hours.into())).await.unwrap();
        }
        assert_eq!(bank.state::<Account>(&ann, Version::new(2)).await.unwrap().balance, 1);
        assert_eq!(bank.state::<Account>(&ann, start + 2 * hour).await.unwrap().balance, 3);
        assert_eq!(bank.state::<Account>(&ann, start - hour).await.unwrap_err(), Error::NotFound);
        assert_eq!(bank.state::<Account>(&ann, Version::new(5)).await.unwrap_err(), Error::NotFound);
    }
}
