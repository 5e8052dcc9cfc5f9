//! The edges of a command's way: what it costs, how much shares its commit, and what its receipt and its record say.

#[cfg(feature = "personal")]
mod personal;
#[cfg(feature = "cluster")]
mod restarts;

use std::time::Duration;

use bombay::__private::{Commits, Mishap};
use bombay::{CommandError, EntityOptions, Error, Options, Reason};
use futures_util::future::{join, join_all};
use futures_util::poll;

use crate::bank::*;
use crate::boundary::vault::without_rule::OldVault;
use crate::boundary::vault::{self, Credit};
use crate::site::Site;
use crate::tenants::Pair;
use crate::tenants::firm::{HOUR, Knock, Visit};

/// Returns once no task can go on, since only then does the paused clock move.
async fn idle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

/// A bank with two databases, which takes the same care as one whose store other nodes write to.
async fn shared_bank(pair: &Pair) -> Bank {
    pair.0.bank_with(|_| pair.options()).await
}

/// The reads and the commits that `work` leads to.
async fn cost<T>(site: &Site, work: impl IntoFuture<Output = T>) -> (u64, u64) {
    idle().await;
    let (reads, commits) = (site.faults.reads(), site.faults.commits());
    work.await;
    idle().await;
    (site.faults.reads() - reads, site.faults.commits() - commits)
}

/// Queues `handles` as commands behind a commit that is held, and returns how many of them share the next commit.
async fn sharing_a_commit(handles: Vec<String>) -> usize {
    let (site, a) = (Site::memory(), id("a"));
    let wallets = OldVault::open(site.options().entities(EntityOptions::default().mailbox(512))).await.unwrap();
    site.faults.hold(Commits::OfCommands);
    wallets.tell(&a, vault::Open(0)).await.unwrap();
    site.faults.holding().await;
    // The first is for the commit that is being held. The second marks the commands of the next one.
    site.faults.plan(Commits::OfCommands, Mishap::LeavesGap);
    site.faults.plan(Commits::OfCommands, Mishap::Lost);
    let queued = join_all(handles.iter().map(|handle| wallets.ask(&a, vault::name(handle)).into_future()));
    let (answers, ()) = join(queued, async {
        idle().await;
        site.faults.release();
    })
    .await;
    answers.iter().filter(|answer| matches!(answer, Err(CommandError::Unknown { .. }))).count()
}

#[tokio::test(start_paused = true)]
async fn a_commit_takes_at_most_256_commands_and_no_further_one_past_4_mib() {
    assert_eq!(sharing_a_commit(vec![id("x"); 300]).await, 256);
    assert_eq!(sharing_a_commit(vec!["x".repeat(900_000); 6]).await, 5);
}

#[tokio::test(start_paused = true)]
async fn a_new_command_to_an_aggregate_in_memory_costs_one_commit_and_no_read() {
    let pair = Pair::of(Site::memory());
    let bank = shared_bank(&pair).await;
    for bus in [&*bank, &bank.tenant("north")] {
        bus.ask(&id("ann"), Open).await.unwrap();
        bank.settle().await.unwrap();
        // It records no event, so no consumer reads the log for it.
        assert_eq!(cost(&pair.0, bus.ask(&id("ann"), Deposit(0))).await, (0, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_query_to_an_ended_aggregate_that_cannot_be_purged_reads_nothing() {
    let site = Site::memory();
    let bank = site.bank().await;
    bank.ask(&bank.opened("ann").await, Close).await.unwrap();
    bank.settle().await.unwrap();
    assert_eq!(cost(&site, bank.balance("ann")).await, (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_repeat_is_confirmed_by_a_commit_only_if_the_store_can_have_other_writers() {
    let (alone, pair) = (Site::memory(), Pair::of(Site::memory()));
    for (site, bank, commits) in [(&alone, alone.bank().await, 0), (&pair.0, shared_bank(&pair).await, 1)] {
        bank.opened("ann").await;
        bank.settle().await.unwrap();
        assert_eq!(cost(site, bank.opened("ann")).await.1, commits);
    }
}

#[tokio::test(start_paused = true)]
async fn the_ids_of_commands_that_are_queued_behind_a_transaction_are_looked_up_once() {
    let (site, a) = (Site::memory(), id("a"));
    let wallets = OldVault::open(site.options()).await.unwrap();
    site.faults.hold(Commits::OfCommands);
    wallets.tell(&a, vault::Open(0)).await.unwrap();
    site.faults.holding().await;
    let mut transaction = Box::pin(wallets.transaction().ask(&a, Credit(1)).into_future());
    assert!(poll!(&mut transaction).is_pending());
    idle().await;
    for number in 0..30 {
        wallets.tell(&a, Credit(1)).id(number.to_string()).await.unwrap();
    }
    let (reads, _) = cost(&site, async {
        site.faults.release();
        transaction.await.unwrap();
    })
    .await;
    assert!((30..60).contains(&reads), "{reads} reads");
}

#[tokio::test]
async fn a_command_without_events_gets_the_position_of_its_aggregates_last_event() {
    let (bank, ann) = (Site::memory().bank().await, id("ann"));
    let opened = bank.ask(&ann, Open).await.unwrap();
    bank.opened("bob").await;
    for _ in 0..2 {
        assert_eq!(bank.ask(&ann, Deposit(0)).await.unwrap().position(), opened.position());
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_that_shares_its_commit_with_a_workflows_call_gets_the_position_of_its_own_event() {
    let (site, visits) = (Site::memory(), id("visits"));
    let firm = site.firm(|options| options).await;
    firm.workflow::<Visit>(&id("k")).start(id("call")).await.unwrap();
    firm.workflow::<Visit>(&id("k")).signal(Knock(1)).await.unwrap();
    firm.settle().await.unwrap();
    site.faults.hold(Commits::OfCommands);
    firm.tell(&visits, Write(id("held"))).await.unwrap();
    site.faults.holding().await;
    site.clock.set(site.clock.now() + HOUR);
    idle().await;
    let mut last = firm.ask(&visits, Write(id("last"))).into_future();
    assert!(poll!(&mut last).is_pending());
    site.faults.release();
    let receipt = last.await.unwrap();
    assert_eq!(receipt.position(), firm.history::<Journal>(&visits).await.unwrap()[2].position);
}

#[tokio::test]
async fn a_command_that_races_for_a_unique_value_gets_17_more_attempts_and_then_fails() {
    let (site, a) = (Site::memory(), id("a"));
    let firm = site.firm(|options| options.conflict_retries(0)).await;
    firm.ask(&a, vault::Open(0)).await.unwrap();
    for (conflicts, fault) in [(17, None), (18, Some(&Error::Conflict))] {
        (0..conflicts).for_each(|_| site.faults.plan(Commits::OfCommands, Mishap::Conflict));
        let answer = firm.ask(&a, vault::name(&conflicts.to_string())).await;
        assert_eq!((answer.as_ref().err().and_then(CommandError::fault), site.faults.planned()), (fault, 0));
    }
}

#[tokio::test]
async fn a_command_without_events_whose_first_copy_lands_late_is_a_repeat() {
    let pair = Pair::of(Site::memory());
    let bank = shared_bank(&pair).await;
    let ann = bank.opened("ann").await;
    bank.settle().await.unwrap();
    pair.0.faults.plan(Commits::OfCommands, Mishap::InFlight);
    assert!(matches!(bank.ask(&ann, Deposit(0)).id("once").await, Err(CommandError::Unknown { .. })));
    assert!(bank.ask(&ann, Deposit(0)).id("once").await.unwrap().is_repeat());
}

#[tokio::test]
async fn an_aggregate_that_was_absent_is_found_once_another_writer_has_created_it() {
    let (pair, ann) = (Pair::of(Site::memory()), id("ann"));
    let (one, other) = (shared_bank(&pair).await, shared_bank(&pair).await);
    assert!(matches!(one.ask(&ann, Deposit(1)).await, Err(CommandError::Refused(Reason::NotFound))));
    other.opened("ann").await;
    assert_eq!(one.ask(&ann, Deposit(1)).await.unwrap().version().get(), 2);
}

#[tokio::test]
async fn a_command_whose_tenant_is_moved_before_its_commit_follows_it_and_needs_no_conflict_retry() {
    let (pair, ann) = (Pair::of(Site::memory()), id("ann"));
    let bank = pair.0.bank_with(|_| pair.options().conflict_retries(0)).await;
    let north = bank.tenant("north");
    north.ask(&ann, Open).await.unwrap();
    // The commit is held in one database until the move has begun to copy the tenant into the other.
    pair.0.faults.hold(Commits::OfCommands);
    pair.1.faults.hold(Commits::OfCommands);
    let (deposited, moved, ()) = tokio::join!(
        north.ask(&ann, Deposit(5)).into_future(),
        async {
            pair.0.faults.holding().await;
            bank.tenants().move_to("north", "east").await
        },
        async {
            pair.1.faults.holding().await;
            pair.0.faults.release();
            crate::site::until(async || pair.0.faults.held() == 0).await;
            pair.1.faults.release();
        }
    );
    moved.unwrap();
    assert_eq!((deposited.unwrap().version().get(), north.query(&ann, Balance).await), (2, Ok(5)));
}

#[tokio::test]
async fn a_bus_that_has_begun_to_shut_down_takes_no_command() {
    let bank = Site::memory().bank().await;
    let ann = bank.opened("ann").await;
    let mut stopping = Box::pin(bank.shutdown());
    assert!(poll!(&mut stopping).is_pending());
    assert_eq!(bank.ask(&ann, Deposit(1)).await.unwrap_err().fault(), Some(&Error::ShutDown));
    stopping.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn n21_the_logical_clock_goes_on_after_a_crash_that_follows_an_event_or_a_note() {
    for is_note in [false, true] {
        let site = Site::memory();
        let crashed = OldVault::open(site.options()).await.unwrap();
        crashed.settle().await.unwrap();
        // No checkpoint is stored after the record, as if the process had died there.
        site.faults.hold(Commits::Of("bus"));
        site.clock.set(site.clock.now() + HOUR);
        match is_note {
            true => crashed.tell(&id("nobody"), Credit(1)).await.unwrap(),
            false => crashed.tell(&id("a"), vault::Open(1)).await.unwrap(),
        }
        idle().await;

        site.clock.set(site.clock.now() - 2 * HOUR);
        let next = OldVault::open(site.options()).await.unwrap();
        let after = next.ask(&id("b"), vault::Open(1)).await.unwrap().position();
        let stamp = async |position| next.why(position).await.unwrap()[0].metadata.hlc();
        assert!(stamp(bombay::Position::new(after.get() - 1)).await < stamp(after).await);
    }
}

#[tokio::test]
async fn a_command_that_is_sent_to_a_bus_opened_for_a_replay_is_history_and_reaches_no_effect() {
    let site = Site::memory();
    let bank = site.bank_with(|_| Options::new(site.store.clone()).replay()).await;
    bank.instruct("ann", Script::Mail(id("hello"))).await;
    bank.settle().await.unwrap();
    assert!(bank.history::<Account>(&id(DESK)).await.unwrap().iter().all(|event| event.metadata.is_imported()));
    assert_eq!(*site.outside.letters.lock().unwrap(), []);
}

#[tokio::test]
async fn s12_a_schedule_that_keeps_its_time_gets_its_new_content_and_its_new_target() {
    let site = Site::memory();
    let (bank, soon) = (site.bank().await, site.clock.now() + HOUR);
    for (name, journal, text) in [("x", "a", "old"), ("x", "a", "new"), ("y", "b", "same"), ("y", "c", "same")] {
        bank.schedule(name, soon, &id(journal), Write(id(text))).await.unwrap();
    }
    site.clock.run_for(&bank, HOUR).await.unwrap();
    let written = [bank.journal("a").await, bank.journal("b").await, bank.journal("c").await];
    assert_eq!(written, [vec!["new"], vec![], vec!["same"]]);
}

/// A store that has gone back can give another record the same position and the same logical time. The outside must not
/// take that record's command for a repeat.
#[tokio::test]
async fn the_id_of_a_sagas_command_has_32_random_bits() {
    let mut seeds = Vec::new();
    for site in [Site::memory(), Site::memory()] {
        let bank = site.bank().await;
        bank.instruct("ann", Script::Mail(id("hello"))).await;
        bank.settle().await.unwrap();
        let key = site.outside.letters.lock().unwrap()[0].1.to_string();
        seeds.push(key.rsplit('-').nth(1).unwrap().parse::<u32>().unwrap());
    }
    assert_ne!(seeds[0], seeds[1]);
}
