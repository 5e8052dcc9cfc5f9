//! What a retry, a discard or a restart does to a dead letter, and to the consumer that has it.

mod batches;
mod releases;
mod set_aside;

use std::time::Duration;

use bombay::{Bus, ConsumerOptions, DeadLetter, Error, OnFailure, Options};

use crate::bank::*;
use crate::site::Site;

const SECOND: Duration = Duration::from_secs(1);
const STATEMENT: &str = "projection:statement@1";

/// Runs `test` on a runtime whose time passes only while no task has anything to do.
fn run_paused(test: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    runtime.block_on(async { tokio::time::timeout(50 * SECOND, test).await.expect("the test is stuck") });
}

/// Under [`run_paused`], waits until every task has done what it can do now.
async fn idle() {
    tokio::time::sleep(SECOND / 10).await;
}

fn policy(on_failure: OnFailure) -> impl Fn(Options) -> Options {
    move |options| options.consumers(ConsumerOptions::default().on_failure(on_failure))
}

/// Opens the account, with a remark on which its statement fails.
async fn poison(bank: &Bus<Bank>, account: &str, breakage: &Breakage) {
    bank.ask(&id(account), Open).await.unwrap();
    bank.ask(&id(account), Remark(breakage.text())).await.unwrap();
}

/// The dead letters as they are now, also while a consumer has stopped or hangs.
async fn listed(bank: &Bus<Bank>) -> Vec<DeadLetter> {
    bank.dead_letters().list(None, 99).await.unwrap()
}

#[test]
fn a_letter_that_waits_has_no_retry_planned_until_the_one_before_it_has_gone() {
    run_paused(async {
        let site = Site::memory();
        let bank = site.bank().await;
        bank.instruct("k", Script::Mail(Breakage::new().0)).await;
        bank.instruct("k", Script::Mail(id("next"))).await;
        let [failed, waiting] = bank.letters().await.try_into().unwrap();
        assert_eq!((failed.retry_at, waiting.retry_at), (Some(bank.now() + SECOND), None));

        site.outside.is_paused.send_replace(true);
        bank.dead_letters().discard(&failed).await.unwrap();
        assert_eq!(listed(&bank).await[0].retry_at, Some(bank.now()));
    });
}

#[test]
fn a_skipped_event_that_fails_again_under_another_policy_does_not_begin_to_hold_up_its_key() {
    run_paused(async {
        let site = Site::memory();
        let bank = site.bank_with(policy(OnFailure::Skip)).await;
        poison(&bank, "ann", &Breakage::new()).await;
        let [skipped] = bank.letters().await.try_into().unwrap();

        let bank = site.restart(bank).await;
        bank.dead_letters().retry(&skipped).await.unwrap_err();
        bank.ask(&id("ann"), Remark(id("later"))).await.unwrap();
        let [letter] = bank.letters().await.try_into().unwrap();
        assert_eq!((letter.attempts, letter.parks_its_key, letter.retry_at), (2, false, None));
        assert_eq!(bank.statement("ann").await.remarks, ["later"]);
    });
}

#[test]
fn an_event_with_no_usable_key_is_told_as_the_same_failure_when_it_is_retried() {
    run_paused(async {
        let bank = Site::memory().bank().await;
        bank.instruct("", Script::Count).await;
        let [letter] = bank.letters().await.try_into().unwrap();
        assert_eq!(bank.dead_letters().retry(&letter).await, Err(Error::Handler(letter.reason.clone())));
        assert!(!bank.letters().await[0].parks_its_key);
    });
}

#[test]
fn under_stop_an_event_with_no_usable_key_stops_its_saga_and_is_no_dead_letter() {
    run_paused(async {
        let bank = Site::memory().bank_with(policy(OnFailure::Stop)).await;
        bank.instruct("", Script::Count).await;
        assert!(matches!(bank.settle().await, Err(Error::Stopped { consumer, .. }) if consumer == "saga:clerk"));
        assert_eq!(listed(&bank).await, []);
    });
}

#[test]
fn discarding_an_older_letter_does_not_resume_a_consumer_that_has_stopped_at_a_failure() {
    run_paused(async {
        let (site, breakage) = (Site::memory(), Breakage::new());
        let bank = site.bank().await;
        poison(&bank, "ann", &Breakage::new()).await;
        let [older] = bank.letters().await.try_into().unwrap();
        bank.shutdown().await.unwrap();

        let bank = site.bank_with(policy(OnFailure::Stop)).await;
        poison(&bank, "bob", &breakage).await;
        bank.settle().await.unwrap_err();
        breakage.mend();
        bank.dead_letters().discard(&older).await.unwrap();
        assert!(matches!(bank.settle().await, Err(Error::Stopped { .. })));
    });
}

#[test]
fn a_tenant_that_has_parked_too_much_goes_on_by_itself_once_half_of_it_has_gone() {
    run_paused(async {
        let few = ConsumerOptions::default().max_parked(6);
        let bank = Site::memory().bank_with(|options| options.consumers(few)).await;
        let (sick, lasting, passing) = (bank.tenant("sick"), Breakage::new(), Breakage::new());
        for account in ["a", "b", "c", "d", "e", "f"] {
            poison(&sick, account, &lasting).await;
        }
        poison(&sick, "g", &passing).await;
        sick.settle().await.unwrap_err();
        passing.mend();
        for (letter, goes_on) in listed(&sick).await.iter().zip([false, false, true]) {
            sick.dead_letters().discard(letter).await.unwrap();
            assert_eq!(sick.settle().await.is_ok(), goes_on);
        }
        assert_eq!(sick.view::<Statement>().get(&id("g")).await.unwrap().unwrap().events, 2);
    });
}

/// If the transaction's earlier letters were not stored, an operator would have none to discard.
#[test]
fn a_transaction_that_parks_too_much_leaves_the_letters_by_which_an_operator_makes_room() {
    run_paused(async {
        let few = ConsumerOptions::default().max_parked(2);
        let bank = Site::memory().bank_with(|options| options.consumers(few)).await;
        let (ann, remarks) = (bank.opened("ann").await, [Breakage::new().0, id("a"), id("b")]);
        bank.settle().await.unwrap();
        remarks.into_iter().fold(bank.transaction(), |all, text| all.ask(&ann, Remark(text))).await.unwrap();
        bank.settle().await.unwrap_err();
        let [failed, _waiting] = listed(&bank).await.try_into().unwrap();
        bank.dead_letters().discard(&failed).await.unwrap();
        assert_eq!((bank.letters().await, bank.statement("ann").await.remarks), (vec![], vec![id("a"), id("b")]));
    });
}

/// A node whose release lacks the consumer discards its letters in this way.
#[cfg(feature = "cluster")]
#[test]
fn a_key_goes_on_once_its_consumer_finds_that_the_letter_has_been_deleted_from_the_store() {
    crate::site::run(async {
        let schema = crate::postgres::Schema::new();
        let bank = schema.site().bank().await;
        poison(&bank, "ann", &Breakage::new()).await;
        bank.ask(&id("ann"), Remark(id("later"))).await.unwrap();
        let first = bank.letters().await.remove(0);
        let key = [STATEMENT.as_bytes(), &[0], &first.record.position.get().to_be_bytes()].concat();
        assert_eq!(schema.sql().await.execute("DELETE FROM cells WHERE key = $1", &[&key]).await.unwrap(), 1);

        assert_eq!(bank.dead_letters().retry(&first).await, Err(Error::NotFound));
        assert_eq!((bank.letters().await, bank.statement("ann").await.remarks), (vec![], vec![id("later")]));
    });
}

#[cfg(feature = "simulation")]
#[test]
fn the_dead_letters_of_a_damaged_record_can_be_listed_and_discarded() {
    crate::site::run(async {
        let site = Site::memory();
        let bank = site.bank().await;
        bank.ask(&bank.opened("ann").await, Deposit(1)).await.unwrap();
        bank.shutdown().await.unwrap();
        let damage = |part: &mut Vec<u8>| {
            part.truncate(if part.windows(9).any(|it| it == b"Deposited") { 5 } else { usize::MAX })
        };
        let store = bombay::__private::fuzz::rewrite(&site.store, damage).await.unwrap();

        let bank = Site { store, ..Site::memory() }.bank().await;
        bank.settle().await.unwrap();
        let letters = bank.letters().await;
        assert!(letters.iter().any(|letter| letter.consumer == STATEMENT));
        for letter in letters {
            assert_eq!(letter.record.kind, bombay::CauseKind::Unreadable);
            bank.dead_letters().discard(&letter).await.unwrap();
        }
        assert!(bank.letters().await.is_empty());
    });
}
