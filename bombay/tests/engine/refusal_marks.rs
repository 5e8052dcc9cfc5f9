//! The marks that keep a saga from hearing of a refusal twice are deleted once they can no longer matter.

use std::time::Duration;

use bombay::__private::{Commits, Mishap};
use bombay::wiring::CommandBus;
use bombay::{Bus, ConsumerOptions, OnFailure};

use crate::bank::*;
use crate::site::until;

const HOUR: Duration = Duration::from_hours(1);

/// Counts the marks by the word that their keys start with.
async fn marks<B: CommandBus>(bus: &Bus<B>) -> usize {
    let mut export = Vec::new();
    bus.export(&mut export).await.unwrap();
    export.windows(8).filter(|bytes| bytes == b"bounced ").count()
}

/// Has the clerk send one command that is refused, and one that fails until the breakage is mended.
async fn refuse_and_fail(bank: &Bank, key: &str) -> Breakage {
    let breakage = Breakage::new();
    bank.instruct(key, Script::TakeAndMail(bank.opened("ann").await, breakage.text())).await;
    breakage
}

on_every_store! {
    async fn a_mark_lasts_through_a_restart_and_a_lost_commit_and_goes_with_the_retry_that_succeeds(site) {
        let bank = site.bank().await;
        let breakage = refuse_and_fail(&bank, "k").await;
        bank.settle().await.unwrap();
        let bank = site.restart(bank).await;
        site.clock.run_for(&bank, Duration::from_secs(5)).await.unwrap();
        assert_eq!(marks(&bank).await, 1);
        breakage.mend();
        site.faults.plan(Commits::Of("commands:clerk"), Mishap::Lost);
        site.clock.run_for(&bank, HOUR).await.unwrap();
        assert_eq!((bank.journal("k").await.len(), marks(&bank).await), (1, 0));
    }

    async fn a_mark_goes_when_its_dead_letter_is_discarded(site) {
        let bank = site.bank().await;
        for key in ["k", "j"] {
            refuse_and_fail(&bank, key).await;
            // Within one batch the saga stores its events in the order of their keys, and `k` must come first.
            bank.settle().await.unwrap();
        }
        bank.dead_letters().discard(&bank.letters().await[0]).await.unwrap();
        assert_eq!((bank.journal("k").await.len(), marks(&bank).await), (1, 1));
    }

    async fn a_mark_stays_while_its_consumer_has_stopped_before_the_record(site) {
        let stop = || ConsumerOptions::default().on_failure(OnFailure::Stop);
        let bank = site.bank_with(|options| options.consumer::<Clerk>(stop())).await;
        let breakage = refuse_and_fail(&bank, "k").await;
        bank.settle().await.unwrap_err();
        bank.shutdown().await.unwrap();

        let bank = site.bank_with(|options| options.consumer::<Clerk>(stop())).await;
        bank.settle().await.unwrap_err();
        until(async || bank.consumers().await.unwrap().iter().any(|one| one.name == "bus" && one.lag == 0)).await;
        assert_eq!(marks(&bank).await, 1);
        breakage.mend();
        bank.resume("commands:clerk").await.unwrap();
        assert_eq!((bank.journal("k").await.len(), marks(&bank).await), (1, 0));
    }

    async fn a_mark_that_was_left_behind_goes_at_the_next_start(site) {
        #[bombay::command_bus(routes(Journal: [Write]))]
        struct WithoutClerk;

        let bank = site.bank().await;
        refuse_and_fail(&bank, "k").await;
        let letter = bank.letters().await.remove(0);
        bank.shutdown().await.unwrap();
        let other = WithoutClerk::open(site.options()).await.unwrap();
        other.settle().await.unwrap();
        assert_eq!(marks(&other).await, 1, "the dead letter may yet be retried");
        other.dead_letters().discard(&letter).await.unwrap();
        other.shutdown().await.unwrap();

        let bank = site.bank().await;
        until(async || marks(&bank).await == 0).await;
    }
}
