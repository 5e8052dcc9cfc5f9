//! Sagas, their commands and their deadlines.

use std::time::Duration;

use bombay::__private::{Commits, Mishap};
use bombay::{ConsumerOptions, Error, Options};

use crate::bank::*;

const HOUR: Duration = Duration::from_hours(1);
const NOTHING: [&str; 0] = [];

on_every_store! {
    async fn n06_no_command_is_sent_before_the_sagas_event_is_durable(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        bank.opened(DESK).await;
        bank.settle().await.unwrap();
        site.faults.hold(Commits::OfSagas);
        bank.instruct("k", Script::PayAll(vec![ann])).await;
        site.faults.holding().await;
        bank.statement(DESK).await;
        assert_eq!(bank.balance("ann").await, 0);
        site.faults.plan(Commits::OfSagas, Mishap::Lost);
        site.faults.release();
        assert_eq!((bank.letters().await, bank.balance("ann").await), (vec![], 1));
    }

    async fn n07_a_redelivered_intent_takes_effect_once_at_each_of_its_targets(site) {
        let bank = site.bank().await;
        let (ann, bob) = (bank.opened("ann").await, bank.opened("bob").await);
        site.faults.plan(Commits::Of("commands:clerk"), Mishap::Lost);
        site.faults.plan(Commits::Of("commands:clerk"), Mishap::Lost);
        bank.instruct("k", Script::PayAll(vec![ann.clone(), bob, ann])).await;
        bank.instruct("k", Script::Mail(id("hello"))).await;
        bank.settle().await.unwrap();
        assert_eq!((site.faults.planned(), bank.balance("ann").await, bank.balance("bob").await), (0, 2, 1));
        assert_eq!(site.outside.letters.lock().unwrap().len(), 1);
    }

    async fn n07_one_absent_target_of_a_fan_out_does_not_hold_up_the_others(site) {
        let bank = site.bank().await;
        bank.instruct("k", Script::PayAll(vec![id("nobody"), bank.opened("ann").await])).await;
        let letters = bank.letters().await;
        assert_eq!((letters.len(), bank.balance("ann").await), (1, 1));
        assert!(letters[0].reason.contains("NOT_FOUND") && letters[0].reason.contains("no `#[refused]` method"), "{letters:?}");
    }

    async fn n22_more_intents_than_the_bound_are_an_error_and_none_is_sent(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        bank.instruct("over", Script::PayAll(vec![ann.clone(); 1_001])).await;
        bank.instruct("at", Script::PayAll(vec![ann; 1_000])).await;
        let reasons: Vec<_> = bank.letters().await.into_iter().map(|letter| letter.reason).collect();
        assert_eq!((reasons, bank.balance("ann").await), (vec![Error::TooMany(1_000).to_string()], 1_000));
    }

    async fn n08_an_event_that_is_not_routed_differs_from_one_with_nothing_to_do(site) {
        let (bank, breakage) = (site.bank().await, Breakage::new());
        bank.instruct("k", Script::FailOn(breakage.text())).await;
        bank.ask(&id(DESK), Instruct(None, Script::Count)).await.unwrap();
        let ignored = bank.instruct("k", Script::Ignore).await;
        let parked: Vec<_> = bank.letters().await.into_iter().map(|letter| letter.record.position).collect();
        assert_eq!(parked[1..], [ignored.position()]);
        breakage.mend();
        site.clock.run_for(&bank, HOUR).await.unwrap();
        bank.instruct("k", Script::Count).await;
        assert_eq!(bank.journal("k").await, [&breakage.0, "event 2"]);
    }

    async fn n08_one_key_has_one_instance_whatever_its_sources_and_restarts(site) {
        let bank = site.bank().await;
        bank.instruct("k", Script::Count).await;
        bank.instruct("other", Script::Count).await;
        bank.settle().await.unwrap();
        let bank = site.restart(bank).await;
        bank.ask(&id("k"), Write(id("count!"))).await.unwrap();
        assert_eq!(bank.journal("k").await, ["event 1", "count!", "event 2"]);
        assert_eq!(bank.journal("other").await, ["event 1"]);
    }

    async fn n09_a_pure_reactor_sends_once_from_its_global_position(site) {
        let bank = site.bank().await;
        site.faults.plan(Commits::Of("saga:farewell"), Mishap::Unacknowledged);
        site.faults.plan(Commits::Of("commands:farewell"), Mishap::Lost);
        bank.ask(&bank.opened("ann").await, Close).await.unwrap();
        assert_eq!(bank.journal("farewells").await, ["ann"]);
        let bank = site.restart(bank).await;
        bank.ask(&bank.opened("bob").await, Close).await.unwrap();
        assert_eq!((site.faults.planned(), bank.journal("farewells").await), (0, vec![id("ann"), id("bob")]));
    }

    async fn a_saga_finishes_with_its_deadlines_and_starts_again_from_nothing(site) {
        let bank = site.bank().await;
        for script in [Script::Arm(site.clock.now() + HOUR, id("ring")), Script::Count, Script::Finish, Script::Count] {
            bank.instruct("k", script).await;
        }
        site.clock.run_for(&bank, 2 * HOUR).await.unwrap();
        assert_eq!(bank.journal("k").await, ["event 2", "event 1"]);
    }

    async fn a_refusal_comes_back_to_the_saga_once(site) {
        let bank = site.bank().await;
        site.faults.plan(Commits::Of("commands:clerk"), Mishap::Lost);
        bank.instruct("k", Script::Take(bank.opened("ann").await, 3)).await;
        assert_eq!(bank.journal("k").await, ["ann kept 3: only 0 is there"]);
        bank.instruct("j", Script::Take(id("nobody"), 3)).await;
        assert_eq!(bank.journal("j").await, ["nobody kept 3: nothing has this id (NOT_FOUND)"]);
    }

    async fn n24_a_deadline_fires_at_its_time_and_can_be_moved_or_cancelled(site) {
        let (bank, start) = (site.bank().await, site.clock.now());
        for key in ["kept", "later", "earlier", "cancelled"] {
            bank.instruct(key, Script::Arm(start + 2 * HOUR, id("first"))).await;
        }
        bank.settle().await.unwrap();
        bank.instruct("later", Script::Arm(start + 3 * HOUR, id("moved"))).await;
        bank.instruct("earlier", Script::Arm(start + HOUR, id("moved"))).await;
        bank.instruct("cancelled", Script::Disarm).await;
        site.clock.run_for(&bank, 2 * HOUR - Duration::from_micros(1)).await.unwrap();
        assert_eq!((bank.journal("earlier").await.len(), bank.journal("kept").await.len()), (1, 0));
        site.clock.run_for(&bank, 9 * HOUR).await.unwrap();
        assert_eq!(bank.journal("kept").await, ["first 0s late"]);
        assert_eq!([bank.journal("later").await, bank.journal("earlier").await], [["moved 0s late"]; 2]);
        assert_eq!(bank.journal("cancelled").await, NOTHING);
    }

    async fn a_deadline_that_fired_but_was_superseded_first_is_ignored(site) {
        let (bank, start) = (site.bank().await, site.clock.now());
        bank.instruct("k", Script::Arm(start + HOUR, id("old"))).await;
        bank.settle().await.unwrap();
        site.faults.hold(Commits::OfSagas);
        let moved = bank.instruct("k", Script::Arm(start + 2 * HOUR, id("new"))).await;
        site.faults.holding().await;
        site.clock.set(start + HOUR);
        crate::site::until(async || bank.why(bombay::Position::new(moved.position().get() + 1)).await.is_ok()).await;
        site.faults.release();
        site.clock.run_for(&bank, 5 * HOUR).await.unwrap();
        assert_eq!(bank.journal("k").await, ["new 0s late"]);
    }

    async fn a_deadline_fires_once_after_downtime_and_never_on_a_bus_opened_to_read(site) {
        let bank = site.bank().await;
        bank.instruct("k", Script::Arm(site.clock.now() + HOUR, id("ring"))).await;
        bank.settle().await.unwrap();
        bank.shutdown().await.unwrap();
        site.clock.set(site.clock.now() + 2 * HOUR);
        let commits = site.faults.commits();
        let reader = site.bank_with(Options::read_only).await;
        assert_eq!((reader.balance(DESK).await, reader.settle().await), (0, Err(Error::ReadOnly)));
        reader.shutdown().await.unwrap();
        assert_eq!(site.faults.commits(), commits);
        let bank = site.bank().await;
        assert_eq!(bank.journal("k").await, ["ring 3600s late"]);
        assert_eq!(site.restart(bank).await.journal("k").await, ["ring 3600s late"]);
    }

    async fn a_due_deadline_reaches_a_saga_with_options_of_its_own_and_miswiring_fails_at_start(site) {
        let odd = || ConsumerOptions::default().commit_every(1).skip_history().on_failure(bombay::OnFailure::Stop);
        let miswired = Bank::open(site.options().consumer::<Account>(odd()), site.outside.clone(), site.outside.clone()).await;
        assert!(matches!(miswired, Err(Error::Wiring(_))));
        let bank = site.bank_with(|options| options.consumer::<Clerk>(odd())).await;
        bank.instruct("k", Script::Arm(site.clock.now() - HOUR, id("ring"))).await;
        assert_eq!(bank.journal("k").await, ["ring 3600s late"]);
    }

    async fn a_failed_command_of_a_saga_is_retried_with_the_same_id(site) {
        let (bank, breakage) = (site.bank().await, Breakage::new());
        bank.instruct("k", Script::Mail(breakage.text())).await;
        assert_eq!(bank.letters().await[0].consumer, "commands:clerk");
        breakage.mend();
        site.clock.run_for(&bank, HOUR).await.unwrap();
        assert_eq!(bank.letters().await, []);
        let letters = site.outside.letters.lock().unwrap();
        assert!(letters.len() == 2 && letters[0] == letters[1], "{letters:?}");
    }

    async fn a_refusal_comes_back_once_though_another_command_of_its_event_keeps_failing(site) {
        let (bank, breakage) = (site.bank().await, Breakage::new());
        bank.instruct("k", Script::TakeAndMail(bank.opened("ann").await, breakage.text())).await;
        site.clock.run_for(&bank, HOUR).await.unwrap();
        let letter = bank.letters().await.remove(0);
        assert_eq!((letter.attempts, letter.reason.as_str()), (9, "`Mail` to post k: it is broken"));
        bank.dead_letters().discard(&letter).await.unwrap();
        assert_eq!(bank.journal("k").await, ["ann kept 1: only 0 is there"]);
    }

    async fn an_event_with_no_usable_key_is_a_dead_letter_that_holds_up_no_instance(site) {
        let bank = site.bank().await;
        bank.instruct("k", Script::Arm(site.clock.now() + HOUR, id("ring"))).await;
        bank.instruct("", Script::Count).await;
        bank.instruct("k", Script::Disarm).await;
        site.clock.run_for(&bank, 2 * HOUR).await.unwrap();
        let reasons: Vec<_> = bank.letters().await.into_iter().map(|letter| letter.reason).collect();
        assert_eq!((reasons, bank.journal("k").await), (vec![Error::InvalidId(0).to_string()], vec![]));
    }

    async fn a_command_that_the_saga_knows_as_refused_is_not_sent_again_with_its_neighbour(site) {
        let (bank, breakage) = (site.bank().await, Breakage::new());
        bank.instruct("k", Script::TakeAndMail(id("ann"), breakage.text())).await;
        assert_eq!(bank.letters().await.len(), 2, "the one that failed, and the next of its saga behind it");
        bank.ask(&bank.opened("ann").await, Deposit(5)).await.unwrap();
        breakage.mend();
        site.clock.run_for(&bank, HOUR).await.unwrap();
        assert_eq!((bank.letters().await.len(), bank.journal("k").await.len(), bank.balance("ann").await), (0, 1, 5));
    }

    async fn a_saga_loop_is_dead_lettered_at_a_thousand_links(site) {
        let bank = site.bank().await;
        bank.instruct("k", Script::Echo).await;
        let letters = bank.letters().await;
        assert_eq!((letters.len(), &letters[0].reason), (1, &Error::ChainTooLong(1_000).to_string()));
        assert_eq!(bank.why(letters[0].record.position).await.unwrap().len(), 1_002);
    }
}
