//! The write path: life cycle, repeats, durability and failures.

use std::time::Duration;

use bombay::__private::{Commits, Mishap};
use bombay::{CommandError, EntityOptions, Error, Reason, Version};
use futures_util::future::join_all;
use futures_util::poll;

use crate::bank::*;
use crate::site::{Site, run};

fn reason<T: std::fmt::Debug, C>(answer: Result<T, CommandError<C, No>>) -> Reason<No> {
    match answer {
        Err(CommandError::Refused(reason)) => reason,
        other => panic!("not refused: {other:?}"),
    }
}

fn not_sent<T: std::fmt::Debug, C, R: std::fmt::Debug>(answer: Result<T, CommandError<C, R>>) -> (C, Error) {
    match answer {
        Err(CommandError::NotSent { command, cause, .. }) => (command, cause),
        other => panic!("sent: {other:?}"),
    }
}

on_every_store! {
    async fn n18_ask_answers_once_durable_and_state_survives_a_restart(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        let receipt = bank.ask(&ann, DepositTwice(5)).await.unwrap();
        assert_eq!(receipt.version(), Version::new(3));
        let bank = site.restart(bank).await;
        assert_eq!(bank.balance("ann").await, 10);
        assert_eq!(bank.history::<Account>(&ann).await.unwrap()[2].position, receipt.position());
    }

    async fn n18_tell_keeps_its_order_and_dead_letters_a_refusal(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        for amount in 1..=200 {
            bank.tell(&ann, Deposit(amount)).await.unwrap();
            bank.tell(&ann, Withdraw(amount)).await.unwrap();
        }
        bank.tell(&ann, Withdraw(7)).await.unwrap();
        let letters = bank.letters().await;
        assert_eq!(letters.len(), 1, "{letters:?}");
        assert_eq!(letters[0].reason, "`Withdraw` was told, and refused: only 0 is there");
        assert_eq!(bank.history::<Account>(&ann).await.unwrap().len(), 401);
    }

    async fn an_absent_aggregate_stores_nothing_and_an_ended_one_takes_nothing(site) {
        let bank = site.bank().await;
        let (ann, commits) = (id("ann"), site.faults.commits());
        assert_eq!(reason(bank.ask(&ann, Deposit(1)).id("early").await), Reason::NotFound);
        assert_eq!(bank.query(&ann, Balance).await, Err(Error::NotFound));
        assert_eq!(site.faults.commits(), commits);
        bank.opened("ann").await;
        bank.ask(&ann, Close).await.unwrap();
        let bank = site.restart(bank).await;
        assert_eq!(reason(bank.ask(&ann, Deposit(1)).await), Reason::Ended);
        assert_eq!(reason(bank.ask(&ann, Open).await), Reason::KeyReused);
    }

    async fn two_aggregate_types_with_one_id_do_not_share_a_stream(site) {
        let bank = site.bank().await;
        bank.ask(&id("ann"), Write(id("hello"))).await.unwrap();
        assert_eq!(bank.ask(&id("ann"), Open).await.unwrap().version(), Version::new(1));
    }

    async fn s09_a_repeat_gets_the_first_answer_and_has_no_second_effect(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        let twins = join_all([(); 2].map(|()| bank.ask(&ann, Deposit(5)).id("pay").into_future())).await;
        let [first, second] = [0, 1].map(|index| twins[index].as_ref().unwrap());
        assert_eq!((first.is_repeat(), second.is_repeat(), first.position()), (false, true, second.position()));
        assert_eq!(reason(bank.ask(&ann, Withdraw(9)).id("take").await), No::Short(5).into());
        bank.ask(&ann, Deposit(100)).await.unwrap();

        let bank = site.restart(bank).await;
        assert_eq!(bank.ask(&ann, Deposit(5)).id("pay").await.unwrap().version(), first.version());
        assert_eq!(reason(bank.ask(&ann, Withdraw(9)).id("take").await), No::Short(5).into());
        assert_eq!(bank.balance("ann").await, 105);
        assert!(!bank.ask(&bank.opened("bob").await, Deposit(5)).id("pay").await.unwrap().is_repeat());
    }

    async fn s09_the_same_id_with_other_content_is_an_error_whatever_a_maps_order(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        let tags = |count: u32| Tag((0..count).map(|number| (number.to_string(), number)).collect());
        bank.ask(&ann, tags(30)).id("x").await.unwrap();
        assert!(bank.ask(&ann, tags(30)).id("x").await.unwrap().is_repeat());
        assert_eq!(not_sent(bank.ask(&ann, tags(31)).id("x").await).1, Error::IdReused(id("x")));
        bank.ask(&ann, Deposit(1)).id("y").await.unwrap();
        assert_eq!(not_sent(bank.ask(&ann, Withdraw(1)).id("y").await), (Withdraw(1), Error::IdReused(id("y"))));
    }

    async fn s09_of_racing_creates_one_wins(site) {
        let bank = site.bank().await;
        let race = |_| { let bank = bank.clone(); tokio::spawn(async move { bank.ask(&id("ann"), Open).await }) };
        let (won, lost): (Vec<_>, Vec<_>) = join_all((0..16).map(race)).await.into_iter().map(Result::unwrap).partition(Result::is_ok);
        assert_eq!(won.len(), 1);
        assert!(lost.into_iter().all(|answer| reason(answer) == Reason::KeyReused));
    }

    async fn an_id_is_kept_for_good_with_events_and_for_seven_days_without(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        assert!(bank.ask(&ann, Withdraw(1)).id("take").await.is_err());
        bank.ask(&ann, Deposit(5)).id("pay").await.unwrap();
        site.clock.run_for(&bank, Duration::from_hours(7 * 24 - 1)).await.unwrap();
        assert!(bank.ask(&ann, Withdraw(1)).id("take").await.is_err());
        site.clock.run_for(&bank, Duration::from_hours(1)).await.unwrap();
        assert!(bank.ask(&ann, Withdraw(1)).id("take").await.is_ok());
        assert!(bank.ask(&ann, Deposit(5)).id("pay").await.unwrap().is_repeat());
    }

    async fn a_payment_whose_acknowledgement_fails_is_not_charged_again(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        for (mishap, was_stored) in [(Mishap::Unacknowledged, true), (Mishap::Lost, false)] {
            site.faults.plan(Commits::OfCommands, mishap);
            let Err(CommandError::Unknown { id, .. }) = bank.ask(&ann, Deposit(5)).await else { panic!("known") };
            assert_eq!(bank.ask(&ann, Deposit(5)).id(id).await.unwrap().is_repeat(), was_stored);
        }
        assert_eq!(bank.balance("ann").await, 10);
    }

    async fn nobody_sees_a_decision_before_it_is_durable_or_after_its_commit_failed(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        site.faults.hold(Commits::OfCommands);
        site.faults.plan(Commits::OfCommands, Mishap::Lost);
        let mut deposit = bank.ask(&ann, Deposit(5)).into_future();
        assert!(poll!(&mut deposit).is_pending());
        site.faults.holding().await;
        let (mut withdrawal, mut balance) = (bank.ask(&ann, Withdraw(5)).into_future(), Box::pin(bank.query(&ann, Balance)));
        assert!(poll!(&mut withdrawal).is_pending() && poll!(&mut balance).is_pending() && poll!(&mut deposit).is_pending());
        assert_eq!(bank.history::<Account>(&ann).await.unwrap().len(), 1);
        site.faults.release();
        assert!(matches!(deposit.await, Err(CommandError::Unknown { .. })));
        assert_eq!((reason(withdrawal.await), balance.await), (No::Short(0).into(), Ok(0)));
    }

    async fn a_refusal_that_was_decided_on_top_of_a_failed_commit_is_not_given(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        site.faults.hold(Commits::OfCommands);
        bank.tell(&ann, Deposit(1)).await.unwrap();
        site.faults.holding().await;
        // The first is for the commit that is being held, and the second for the one that these two share.
        site.faults.plan(Commits::OfCommands, Mishap::LeavesGap);
        site.faults.plan(Commits::OfCommands, Mishap::Lost);
        let mut both = Box::pin(futures_util::future::join(bank.ask(&ann, Withdraw(1)).into_future(), bank.ask(&ann, Withdraw(1)).into_future()));
        assert!(poll!(&mut both).is_pending());
        site.faults.release();
        assert!(matches!(both.await, (Err(CommandError::Unknown { .. }), Err(CommandError::Unknown { .. }))));
    }

    async fn a_told_command_whose_sender_went_away_still_becomes_a_dead_letter(site) {
        let bank = site.bank().await;
        let _ = poll!(bank.tell(&id("nobody"), Deposit(1)).into_future());
        assert_eq!(bank.letters().await.len(), 1);
    }

    async fn shutting_down_lets_a_running_effect_store_its_answer_and_starts_no_other(site) {
        let bank = site.bank().await;
        site.outside.is_paused.send_replace(true);
        let mut both = Box::pin(join_all(["first", "second"].map(|name| bank.ask(&id("ann"), Mail(id(name))).id(name).into_future())));
        crate::site::until(async || poll!(&mut both).is_pending() && site.outside.letters.lock().unwrap().len() == 1).await;
        let mut stopping = Box::pin(bank.shutdown());
        assert!(poll!(&mut stopping).is_pending());
        site.outside.is_paused.send_replace(false);
        let (answers, _) = tokio::join!(both, stopping);
        assert!(answers[0].is_ok() && answers[1].as_ref().unwrap_err().fault() == Some(&Error::ShutDown));
    }

    async fn a_busy_aggregate_shares_a_commit_among_its_queued_commands(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        bank.settle().await.unwrap();
        site.faults.hold(Commits::OfCommands);
        let mut all = Box::pin(join_all((0..30).map(|_| bank.ask(&ann, Deposit(1)).into_future())));
        assert!(poll!(&mut all).is_pending());
        let commits = site.faults.commits();
        site.faults.release();
        let receipts: Vec<_> = all.await.into_iter().map(Result::unwrap).collect();
        assert!(site.faults.commits() - commits < 15);
        let history = bank.history::<Account>(&ann).after(Version::new(1)).await.unwrap();
        assert!(history.iter().map(|event| (event.version, event.position)).eq(receipts.iter().map(|r| (r.version(), r.position()))));
    }

    async fn n01_a_conflict_is_decided_again_a_bounded_number_of_times(site) {
        let bank = site.bank_with(|options| options.conflict_retries(2)).await;
        let ann = bank.opened("ann").await;
        (0..2).for_each(|_| site.faults.plan(Commits::OfCommands, Mishap::Conflict));
        bank.ask(&ann, Deposit(5)).await.unwrap();
        (0..4).for_each(|_| site.faults.plan(Commits::OfCommands, Mishap::Conflict));
        assert_eq!(not_sent(bank.ask(&ann, Deposit(5)).await), (Deposit(5), Error::Conflict));
        assert_eq!((site.faults.planned(), bank.balance("ann").await), (1, 5));
    }

    async fn n04_a_panic_in_a_handler_or_in_apply_is_an_error_and_stores_nothing(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        let (before, handler, apply, after) = tokio::join!(
            bank.ask(&ann, Deposit(1)).into_future(),
            bank.ask(&ann, PanicInHandler).into_future(),
            bank.ask(&ann, PanicInApply).into_future(),
            bank.ask(&ann, Deposit(2)).into_future(),
        );
        assert_eq!(not_sent(handler).1, Error::Panicked(id("in the handler")));
        assert_eq!(not_sent(apply).1, Error::Panicked(id("in apply")));
        assert_eq!((before.unwrap().version().get(), after.unwrap().version().get()), (2, 3));
        assert_eq!(bank.balance("ann").await, 3);
        assert_eq!(site.restart(bank).await.balance("ann").await, 3);
    }

    async fn n23_ids_and_sizes_are_checked_where_they_come_in(site) {
        let bank = site.bank().await;
        let longest = bank.opened(&"é".repeat(256)).await;
        bank.ask(&longest, Deposit(1)).id("x".repeat(512)).await.unwrap();
        for length in [0, 513, 70_000] {
            let (bad, invalid) = ("x".repeat(length), Error::InvalidId(length));
            assert_eq!(not_sent(bank.ask(&bad, Open).await).1, invalid);
            assert_eq!(not_sent(bank.tell(&bad, Open).await).1, invalid);
            assert_eq!(not_sent(bank.ask(&longest, Deposit(1)).id(bad.clone()).await).1, invalid);
            assert_eq!(bank.query(&bad, Balance).await, Err(invalid.clone()));
            assert_eq!(bank.history::<Account>(&bad).await.unwrap_err(), invalid);
        }
        assert!(matches!(not_sent(bank.ask(&longest, Remark("x".repeat(1 << 20))).await).1, Error::TooLarge(_)));
        assert_eq!(bank.why(bombay::Position::new(u64::MAX)).await, Err(Error::NotFound));
        for odd in ["*", "a/b", "x?y", "a\0b", "a", " "] {
            bank.ask(&bank.opened(odd).await, Deposit(1)).await.unwrap();
            assert_eq!(bank.balance(odd).await, 1);
        }
    }

    async fn s15_a_policy_sees_before_and_after_and_refuses_before_anything_is_saved(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        bank.ask(&ann, Deposit(10)).await.unwrap();
        assert_eq!(reason(bank.ask(&ann, Withdraw(9)).principal("trainee").await), No::TooBold.into());
        assert_eq!(reason(bank.ask(&ann, Close).await), No::NotEmpty.into());
        assert_eq!(bank.ask(&ann, Withdraw(10)).await.unwrap().version(), Version::new(3));
        bank.ask(&ann, Close).await.unwrap();
    }

    async fn passivation_is_invisible_to_callers(site) {
        let bank = site.bank_with(|options| options.entities(EntityOptions::default().max_live(2))).await;
        let accounts = join_all(["a", "b", "c", "d", "e", "f"].map(|name| bank.opened(name))).await;
        let deposit = |account: &String| {
            let (bank, account) = (bank.clone(), account.clone());
            tokio::spawn(async move { bank.ask(&account, Deposit(1)).await })
        };
        // An account that is never idle keeps its place. Between rounds all are idle, so four must load again.
        for earlier in (1..40).step_by(2) {
            let before = site.faults.events_read();
            for answer in join_all(accounts.iter().chain(&accounts).map(deposit)).await {
                answer.unwrap().unwrap();
            }
            assert!(site.faults.events_read() - before >= 4 * earlier, "too few were passivated");
        }
        for account in &accounts {
            assert_eq!(bank.balance(account).await, 40);
        }
    }

    async fn a_side_effect_gets_the_command_id_and_does_not_run_again_once_answered(site) {
        let (bank, breakage) = (site.bank().await, Breakage::new());
        let mail = || bank.ask(&id("ann"), Mail(breakage.text())).id("letter");
        assert!(matches!(mail().await, Err(CommandError::Unknown { cause: Error::Handler(_), .. })));
        breakage.mend();
        assert!(!mail().await.unwrap().is_repeat() && mail().await.unwrap().is_repeat());
        for _ in 0..2 {
            assert_eq!(reason(bank.ask(&id("nowhere"), Mail(id("hi"))).id("lost").await), No::Address.into());
        }
        let ids: Vec<_> = site.outside.letters.lock().unwrap().iter().map(|(_, id)| id.to_string()).collect();
        assert_eq!(ids, ["letter", "letter", "lost"]);
    }

    async fn a_bus_opened_to_read_or_shut_down_refuses_commands(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        bank.shutdown().await.unwrap();
        assert_eq!(not_sent(bank.ask(&ann, Deposit(1)).await), (Deposit(1), Error::ShutDown));
        let bank = site.bank_with(bombay::Options::read_only).await;
        assert_eq!(not_sent(bank.ask(&ann, Deposit(1)).await).1, Error::ReadOnly);
        assert_eq!(bank.balance("ann").await, 0);
    }
}

#[test]
fn n01_a_stale_writer_reloads_and_decides_on_what_the_other_wrote() {
    run(async {
        let site = Site::memory();
        let (one, other) = (site.bank().await, site.bank().await);
        let ann = one.opened("ann").await;
        one.ask(&ann, Deposit(5)).await.unwrap();
        other.ask(&ann, Withdraw(4)).await.unwrap();
        assert_eq!(reason(one.ask(&ann, Withdraw(4)).await), No::Short(1).into());
    });
}

#[tokio::test(start_paused = true)]
async fn a_side_effect_that_never_returns_is_given_up_and_holds_up_nothing_else() {
    let site = Site::memory();
    let bank = site.bank().await;
    bank.instruct("silence", Script::Mail(id("hello?"))).await;
    bank.instruct("k", Script::Count).await;
    assert_eq!(bank.journal("k").await, ["event 1"]);
    assert_eq!(bank.letters().await[0].reason, "`Mail` to post silence: timed out");
}
