//! Commands sent at a time, once or by cron.

use std::time::Duration;

use bombay::__private::{Commits, Mishap};
use bombay::{Error, Schedule, Timestamp};

use crate::bank::*;

const HOUR: Duration = Duration::from_hours(1);

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

on_every_store! {
    async fn s12_a_scheduled_command_survives_a_restart_and_takes_effect_once(site) {
        let (bank, soon) = (site.bank().await, site.clock.now() + HOUR);
        let ann = bank.opened("ann").await;
        bank.schedule("replaced", soon, &ann, Deposit(100)).await.unwrap();
        bank.schedule("replaced", soon + HOUR, &ann, Deposit(1)).await.unwrap();
        bank.schedule("dropped", soon, &ann, Deposit(10)).await.unwrap();
        assert_eq!((bank.unschedule("dropped").await, bank.unschedule("dropped").await), (Ok(true), Ok(false)));
        let bank = site.restart(bank).await;
        site.faults.plan(Commits::Of("bus"), Mishap::Lost);
        site.clock.run_for(&bank, 9 * HOUR).await.unwrap();
        assert_eq!((bank.balance("ann").await, site.faults.planned()), (1, 0));
    }

    async fn s12_cron_follows_its_zone_across_summer_time_and_missed_ticks_become_one(site) {
        site.clock.set(time("2030-03-30T00:00:00Z"));
        let (bank, daily) = (site.bank().await, Schedule::cron("0 9 * * *", "Europe/Rome").unwrap());
        bank.schedule("daily", daily.clone(), &id("k"), Write(id("tick"))).await.unwrap();
        site.clock.run_for(&bank, 48 * HOUR).await.unwrap();
        bank.shutdown().await.unwrap();
        site.clock.set(time("2030-04-05T12:00:00Z"));
        let bank = site.bank().await;
        bank.schedule("daily", daily, &id("k"), Write(id("tick"))).await.unwrap();
        site.clock.run_for(&bank, 24 * HOUR).await.unwrap();
        let times: Vec<_> = bank.history::<Journal>(&id("k")).await.unwrap().iter().map(|tick| tick.time()).collect();
        assert_eq!(times, ["2030-03-30T08:00Z", "2030-03-31T07:00Z", "2030-04-05T12:00Z", "2030-04-06T07:00Z"].map(time));
    }

    async fn s12_a_time_that_comes_twice_ticks_once_unless_every_hour_is_meant(site) {
        site.clock.set(time("2030-10-26T22:10:00Z"));
        let bank = site.bank().await;
        for (key, pattern) in [("named", "0,30 2 * * *"), ("hourly", "0 * * * *")] {
            bank.schedule(key, Schedule::cron(pattern, "Europe/Rome").unwrap(), &id(key), Write(id("tick"))).await.unwrap();
        }
        site.clock.run_for(&bank, 6 * HOUR).await.unwrap();
        assert_eq!((bank.journal("named").await.len(), bank.journal("hourly").await.len()), (2, 6));
    }

    async fn s12_a_job_with_a_hash_map_is_unchanged_when_it_is_declared_again(site) {
        let tag = || Tag((0..30).map(|number| (number.to_string(), number)).collect());
        let (bank, hourly) = (site.bank().await, Schedule::cron("0 * * * *", "UTC").unwrap());
        let ann = bank.opened("ann").await;
        bank.schedule("tag", hourly.clone(), &ann, tag()).await.unwrap();
        bank.settle().await.unwrap();
        site.faults.plan(bombay::__private::Commits::OfSchedules, bombay::__private::Mishap::Lost);
        assert_eq!((bank.schedule("tag", hourly, &ann, tag()).await, site.faults.planned()), (Ok(()), 1));
    }

    async fn s12_a_cron_job_that_always_fails_never_fills_the_parking(site) {
        let bank = site.bank_with(|options| options.consumers(bombay::ConsumerOptions::default().max_parked(2))).await;
        let (ann, hourly) = (bank.opened("ann").await, Schedule::cron("0 * * * *", "UTC").unwrap());
        bank.schedule("poisoned", hourly.clone(), &ann, Mail(Breakage::new().0)).await.unwrap();
        bank.schedule("healthy", hourly, &ann, Deposit(1)).await.unwrap();
        site.clock.run_for(&bank, 5 * HOUR).await.unwrap();
        assert_eq!((bank.letters().await.len(), bank.balance("ann").await), (5, 5));
    }

    async fn s12_a_poisoned_entry_holds_up_no_other(site) {
        let (bank, soon) = (site.bank().await, site.clock.now() + HOUR);
        let ann = bank.opened("ann").await;
        bank.schedule("a", soon, &ann, PanicInHandler).await.unwrap();
        bank.schedule("b", soon, &ann, Withdraw(99)).await.unwrap();
        bank.schedule("c", soon, &ann, Deposit(1)).await.unwrap();
        site.clock.run_for(&bank, HOUR).await.unwrap();
        let names: Vec<_> = bank.letters().await.into_iter().map(|letter| letter.record.id).collect::<std::collections::BTreeSet<_>>().into_iter().collect();
        assert_eq!((names, bank.balance("ann").await), (vec![id("a"), id("b")], 1));
    }
}

/// Only on PostgreSQL can a commit land after its sender has given up on it.
#[cfg(feature = "cluster")]
#[test]
fn s12_a_schedule_stored_again_in_postgres_outlives_an_earlier_removal_that_lands_late() {
    crate::site::run(async {
        let site = crate::site::Site::postgres();
        let (bank, soon) = (site.bank().await, site.clock.now() + HOUR);
        let ann = bank.opened("ann").await;
        bank.schedule("pay", soon, &ann, Deposit(1)).await.unwrap();
        bank.settle().await.unwrap();
        site.faults.plan(Commits::OfSchedules, Mishap::InFlight);
        bank.unschedule("pay").await.unwrap_err();
        bank.schedule("pay", soon, &ann, Deposit(1)).await.unwrap();
        site.clock.run_for(&bank, HOUR).await.unwrap();
        assert_eq!(bank.balance("ann").await, 1);
    });
}

#[test]
fn a_bad_pattern_or_zone_is_named() {
    for (pattern, zone) in [("61 * * * *", "UTC"), ("* * * * *", "Mars/Olympus"), ("0 0 30 2 *", "UTC"), ("", "")] {
        assert!(
            matches!(Schedule::cron(pattern, zone), Err(Error::Invalid(why)) if why.contains(pattern) && why.contains(zone))
        );
    }
}
