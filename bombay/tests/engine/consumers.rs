//! The one consumer loop: cursors, failure policies and dead letters.

use std::time::Duration;

use bombay::__private::{Commits, Mishap};
use bombay::{ConsumerOptions, Error, OnFailure, Options};
use futures_util::future::join_all;

use crate::bank::*;
use crate::site::until;

const SECOND: Duration = Duration::from_secs(1);
const STATEMENT: &str = "projection:statement@1";

fn policy(on_failure: OnFailure) -> impl Fn(Options) -> Options {
    move |options| options.consumer::<Statement>(ConsumerOptions::default().on_failure(on_failure))
}

async fn remark(bank: &Bank, account: &str, text: &str) -> bombay::Receipt {
    bank.ask(&bank.opened(account).await, Remark(id(text))).await.unwrap()
}

on_every_store! {
    async fn n02_gaps_in_the_middle_and_at_the_tail_stall_no_reader_or_waiter(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        bank.settle().await.unwrap();
        let mut last = bombay::Position::ZERO;
        for events in 2..5 {
            site.faults.plan(Commits::OfCommands, Mishap::LeavesGap);
            let position = bank.ask(&ann, Deposit(1)).await.unwrap().position();
            assert!(events == 2 || position.get() > last.get() + 1);
            last = position;
            assert_eq!((bank.statement("ann").await.events, bank.letters().await), (events, vec![]));
        }
    }

    async fn under_concurrent_writers_caught_up_means_that_every_committed_event_was_applied(site) {
        let bank = site.bank_with(|options| options.consumers(ConsumerOptions::default().commit_every(7))).await;
        let writer = |number: u32| {
            let bank = bank.clone();
            tokio::spawn(async move {
                let account = bank.opened(&number.to_string()).await;
                for round in 1..=25 {
                    bank.ask(&account, DepositTwice(1)).await.unwrap();
                    assert_eq!(bank.statement(&account).await.events, 1 + 2 * round);
                }
            })
        };
        join_all((0..8).map(writer)).await.into_iter().for_each(Result::unwrap);
        bank.settle().await.unwrap();
        let positions = site.outside.positions.lock().unwrap();
        assert!(positions.len() == 8 * 51 && positions.is_sorted());
    }

    async fn n05_rows_and_checkpoint_commit_together_so_an_uncertain_write_is_resolved_by_rereading(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        for (events, mishap) in (2..).zip([Mishap::Unacknowledged, Mishap::Lost, Mishap::Conflict]) {
            bank.settle().await.unwrap();
            site.faults.plan(Commits::Of(STATEMENT), mishap);
            bank.ask(&ann, Deposit(1)).await.unwrap();
            assert_eq!((bank.statement("ann").await.events, site.faults.planned()), (events, 0));
        }
    }

    async fn a_projections_first_commit_that_lands_late_keeps_its_rows(site) {
        site.faults.plan(Commits::Of("projection:statement@1"), Mishap::Late);
        let bank = site.bank().await;
        assert_eq!(bank.statement(&bank.opened("ann").await).await.events, 1);
        assert_eq!(site.faults.planned(), 0);
    }

    async fn n10_a_consumer_whose_commits_keep_failing_is_reported_and_then_recovers(site) {
        let bank = site.bank().await;
        (0..6).for_each(|_| site.faults.plan(Commits::Of(STATEMENT), Mishap::Lost));
        bank.opened("ann").await;
        assert!(matches!(bank.settle().await, Err(Error::Stopped { consumer, .. }) if consumer == STATEMENT));
        until(async || bank.consumers().await.unwrap().iter().all(|consumer| consumer.trouble.is_none())).await;
        assert_eq!(bank.statement("ann").await.events, 1);
    }

    async fn n17_a_restart_never_feeds_the_last_event_twice(site) {
        let mut bank = site.bank().await;
        let ann = bank.opened("ann").await;
        for events in 2..5 {
            bank.ask(&ann, Deposit(1)).await.unwrap();
            bank.settle().await.unwrap();
            bank = site.restart(bank).await;
            assert_eq!((bank.statement("ann").await.events, bank.settle().await), (events, Ok(())));
            assert_eq!(site.outside.positions.lock().unwrap().len() as u64, events);
        }
    }

    async fn a_read_model_catches_up_after_a_stop_between_storing_and_updating(site) {
        let bank = site.bank().await;
        site.faults.hold(Commits::Of(STATEMENT));
        remark(&bank, "ann", "a").await;
        site.faults.holding().await;
        assert!(bank.view::<Statement>().get(&id("ann")).await.unwrap().is_none() && bank.view::<Statement>().lag().await.unwrap() >= 1);
        bank.shutdown().await.unwrap();
        site.faults.release();
        assert_eq!(site.bank().await.statement("ann").await.events, 2);
    }

    async fn n13_a_consumer_commits_every_n_events_after_named_ones_and_when_idle(site) {
        let bank = site.bank_with(policy(OnFailure::Stop)).await;
        let breakage = Breakage::new();
        remark(&bank, "ann", &breakage.0).await;
        for _ in 0..20 {
            bank.ask(&id("ann"), Deposit(1)).await.unwrap();
        }
        assert!(bank.settle().await.is_err());
        bank.shutdown().await.unwrap();
        breakage.mend();
        let before = site.faults.commits_of(STATEMENT);
        let batches = ConsumerOptions::default().commit_every(8).commit_after("Remarked");
        let bank = site.bank_with(|options| options.consumer::<Statement>(batches)).await;
        assert_eq!(bank.statement("ann").await.events, 22);
        assert_eq!(site.faults.commits_of(STATEMENT) - before, 4, "the remark, 8, 8 and the last 4");
    }

    async fn n15_a_stop_before_the_first_poll_or_while_caught_up_is_not_lost(site) {
        for _ in 0..5 {
            site.bank().await.shutdown().await.unwrap();
        }
        let bank = site.bank().await;
        bank.settle().await.unwrap();
        bank.shutdown().await.unwrap();
        assert_eq!((bank.settle().await, bank.resume(STATEMENT).await), (Err(Error::ShutDown), Err(Error::ShutDown)));
    }

    async fn n11_retry_backs_off_and_parks_only_its_own_key_in_order(site) {
        let (bank, breakage) = (site.bank_with(policy(OnFailure::Retry { delay: SECOND, max: 3 })).await, Breakage::new());
        let poisoned = remark(&bank, "ann", &breakage.0).await;
        let behind = remark(&bank, "ann", "later").await;
        remark(&bank, "bob", "fine").await;
        assert_eq!((bank.statement("ann").await.events, bank.statement("bob").await.events), (1, 2));
        for receipt in [&poisoned, &behind] {
            assert_eq!(bank.view::<Statement>().after(receipt).get(&id("ann")).await, Err(Error::Parked(receipt.position())));
        }
        for (seconds, attempts) in [(0, 1), (1, 2), (1, 2), (1, 3), (3, 3), (1, 4), (9_999, 4)] {
            site.clock.run_for(&bank, seconds * SECOND).await.unwrap();
            assert_eq!(bank.letters().await.iter().map(|letter| letter.attempts).collect::<Vec<_>>(), [attempts, 0]);
        }
    }

    async fn saved_progress_never_passes_an_event_that_is_neither_applied_nor_durably_parked(site) {
        let (bank, breakage) = (site.bank().await, Breakage::new());
        bank.opened("ann").await;
        bank.settle().await.unwrap();
        site.faults.plan(Commits::Of(STATEMENT), Mishap::Lost);
        remark(&bank, "ann", &breakage.0).await;
        remark(&bank, "ann", "second").await;
        bank.settle().await.unwrap();
        let bank = site.restart(bank).await;
        remark(&bank, "ann", "third").await;
        assert_eq!(bank.letters().await.len(), 3);
        breakage.mend();
        site.clock.run_for(&bank, SECOND).await.unwrap();
        assert_eq!(bank.statement("ann").await.remarks, [&breakage.0, "second", "third"]);
    }

    async fn n12_skip_keeps_nothing_of_a_failed_fold_and_goes_on(site) {
        let (bank, breakage) = (site.bank_with(policy(OnFailure::Skip)).await, Breakage::new());
        for text in [&breakage.0, "panic!", "later"] {
            remark(&bank, "ann", text).await;
        }
        assert_eq!(bank.statement("ann").await, Statement { events: 2, remarks: vec![id("later")] });
        let letters = bank.letters().await;
        assert!(letters[0].reason == "it is broken" && letters[1].reason.starts_with("panicked"), "{letters:?}");
        assert!(letters.iter().all(|letter| !letter.parks_its_key && letter.retry_at.is_none()));
    }

    async fn n11_stop_halts_only_that_consumer_until_it_is_resumed(site) {
        let (bank, breakage) = (site.bank_with(policy(OnFailure::Stop)).await, Breakage::new());
        remark(&bank, "ann", &breakage.0).await;
        let later = bank.instruct("k", Script::Count).await;
        assert!(matches!(bank.view::<Statement>().after(&later).get(&id(DESK)).await, Err(Error::Stopped { .. })));
        until(async || bank.history::<Journal>(&id("k")).await.unwrap().len() == 1).await;
        let troubled: Vec<_> = bank.consumers().await.unwrap().into_iter().filter(|consumer| consumer.trouble.is_some()).collect();
        assert!(troubled.len() == 1 && troubled[0].name == STATEMENT && troubled[0].lag > 0);
        breakage.mend();
        bank.resume(STATEMENT).await.unwrap();
        assert_eq!((bank.statement("ann").await.events, bank.letters().await), (2, vec![]));
    }

    async fn past_the_bound_on_parked_events_a_consumer_stops_until_there_is_room(site) {
        let bank = site.bank_with(|options| options.consumer::<Statement>(ConsumerOptions::default().max_parked(2))).await;
        for text in [&Breakage::new().0, "a", "b"] {
            remark(&bank, "ann", text).await;
        }
        assert!(matches!(bank.settle().await, Err(Error::Stopped { reason, .. }) if reason.starts_with("2 events are parked")));
        let first = bank.dead_letters().list(None, 1).await.unwrap().remove(0);
        bank.dead_letters().discard(&first).await.unwrap();
        assert_eq!((bank.letters().await, bank.statement("ann").await.remarks), (vec![], vec![id("a"), id("b")]));
    }

    async fn s11_one_store_lists_retries_and_discards_the_dead_letters_of_every_source(site) {
        let (bank, breakage) = (site.bank().await, Breakage::new());
        remark(&bank, "ann", &breakage.0).await;
        bank.instruct("k", Script::FailOn(breakage.text())).await;
        bank.instruct("j", Script::Mail(breakage.text())).await;
        bank.tell(&id("bob"), Deposit(4)).await.unwrap();
        bank.settle().await.unwrap();
        let bank = site.restart(bank).await;
        let (letters, store) = (bank.letters().await, bank.dead_letters());
        let sources: Vec<_> = letters.iter().map(|letter| letter.consumer.as_str()).collect();
        assert_eq!(sources, ["bus", "commands:clerk", STATEMENT, "saga:clerk"]);
        assert_eq!(store.list(Some(&letters[0]), 2).await.unwrap(), letters[1..3]);
        assert_eq!(store.retry(&letters[2]).await, Err(Error::Handler(id("it is broken"))));

        breakage.mend();
        bank.opened("bob").await;
        store.discard(&letters[3]).await.unwrap();
        for letter in &letters[..3] {
            store.retry(letter).await.unwrap();
            assert_eq!(store.retry(letter).await, Err(Error::NotFound));
        }
        assert_eq!((bank.letters().await, bank.journal("k").await), (vec![], vec![]));
        assert_eq!((bank.balance("bob").await, bank.statement("ann").await.events), (4, 2));
    }

    async fn reading_a_write_fails_if_any_of_its_events_is_a_dead_letter(site) {
        let (bank, breakage) = (site.bank_with(policy(OnFailure::Skip)).await, Breakage::new());
        let (ann, remarks) = (bank.opened("ann").await, || RemarkTwice(breakage.text(), id("fine")));
        for _ in ["first", "repeated"] {
            let receipt = bank.ask(&ann, remarks()).id("both").await.unwrap();
            let first = bombay::Position::new(receipt.position().get() - 1);
            assert_eq!(bank.view::<Statement>().after(&receipt).get(&ann).await, Err(Error::Parked(first)));
        }
    }

    async fn n13_a_consumer_commits_what_it_has_done_when_the_bus_stops(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        bank.settle().await.unwrap();
        site.outside.is_paused.send_replace(true);
        bank.ask(&ann, DepositTwice(1)).await.unwrap();
        until(async || site.outside.positions.lock().unwrap().len() == 2).await;
        let mut stopping = Box::pin(bank.shutdown());
        assert!(futures_util::poll!(&mut stopping).is_pending());
        site.outside.is_paused.send_replace(false);
        stopping.await.unwrap();
        assert_eq!(site.outside.positions.lock().unwrap().len(), 2);
        site.bank().await.settle().await.unwrap();
        assert_eq!(site.outside.positions.lock().unwrap().len(), 3);
    }

    async fn a_sink_gets_each_event_at_least_once_with_the_same_position(site) {
        let bank = site.bank().await;
        site.faults.plan(Commits::Of("sink:search"), Mishap::Lost);
        let position = bank.ask(&id("ann"), Open).await.unwrap().position();
        bank.settle().await.unwrap();
        assert_eq!(*site.outside.positions.lock().unwrap(), [position, position]);
    }
}
