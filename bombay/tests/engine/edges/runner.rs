//! The loop that drives a consumer: when it rests, what it reads and commits, and where it starts.

#[cfg(feature = "service")]
mod holds;
#[cfg(feature = "cluster")]
mod shared;
mod tenants;

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use bombay::__private::Commits;
use bombay::{ConsumerOptions, ConsumerStatus, OnFailure};
use tokio::task::JoinHandle;

use crate::bank::*;
use crate::shop::{Record, new, old, order};
use crate::site::Site;

const CLERK: &str = "saga:clerk";
const SINK: &str = "sink:search";
const STATEMENT: &str = "projection:statement@1";

/// A test that takes this long is stuck.
const PATIENCE: Duration = Duration::from_secs(120);

/// Runs `test` on one thread, with a clock that moves only while no task can run. A task that spins would keep a
/// timeout on that clock from ever firing, so another thread keeps the time.
fn run_paused(test: impl Future<Output = ()>) {
    let ((_running, ended), (alarm, rung)) = (channel::<()>(), tokio::sync::oneshot::channel());
    std::thread::spawn(move || {
        if ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            let _ = alarm.send(());
        }
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    runtime.block_on(async {
        tokio::select! {
            () = test => {}
            _ = rung => panic!("the test is stuck"),
        }
    });
}

/// Under [`run_paused`], waits until no task has anything left to do. It takes no time.
async fn rest() {
    tokio::time::sleep(Duration::from_secs(5)).await;
}

/// Starts a task that counts between how many of the projection's next `commits` it gets to run.
fn meanwhile(site: &Site, commits: u64) -> JoinHandle<usize> {
    let (faults, end) = (site.faults.clone(), site.faults.commits_of(STATEMENT) + commits);
    tokio::spawn(async move {
        let mut seen = std::collections::BTreeSet::new();
        while faults.commits_of(STATEMENT) < end {
            seen.insert(faults.commits_of(STATEMENT));
            tokio::task::yield_now().await;
        }
        seen.len()
    })
}

fn stopping() -> ConsumerOptions {
    ConsumerOptions::default().on_failure(OnFailure::Stop)
}

async fn status(bank: &Bank, consumer: &str) -> ConsumerStatus {
    bank.consumers().await.unwrap().into_iter().find(|status| status.name == consumer).unwrap()
}

#[test]
fn a_stopped_consumer_rests_and_does_not_try_its_event_again_until_it_is_resumed() {
    run_paused(async {
        let (site, breakage) = (Site::memory(), Breakage::new());
        let bank = site.bank_with(|options| options.consumers(stopping())).await;
        let ann = bank.opened("ann").await;
        bank.ask(&ann, Remark(breakage.text())).await.unwrap();
        rest().await;
        breakage.mend();
        // Both wake the runner, and neither is about its stop.
        bank.ask(&ann, Deposit(1)).await.unwrap();
        bank.tenant("north").resume(STATEMENT).await.unwrap();
        rest().await;
        assert_eq!(bank.view::<Statement>().get(&ann).await.unwrap().unwrap().events, 1);
        bank.resume(STATEMENT).await.unwrap();
        assert_eq!(bank.statement(&ann).await.events, 3);
    });
}

#[test]
fn a_consumer_that_is_woken_at_the_end_of_the_log_reads_nothing() {
    run_paused(async {
        let site = Site::memory();
        let bank = site.bank().await;
        bank.opened("ann").await;
        rest().await;
        let before = site.faults.reads();
        bank.resume(CLERK).await.unwrap();
        rest().await;
        assert_eq!(site.faults.reads(), before);
    });
}

#[test]
fn a_checkpoint_that_has_only_passed_the_events_of_others_is_saved_at_shutdown_and_once() {
    run_paused(async {
        let site = Site::memory();
        let mut bank = site.bank().await;
        bank.ask(&id("k"), Write(id("a line"))).await.unwrap();
        bank.settle().await.unwrap();
        assert_eq!(site.faults.commits_of(STATEMENT), 0);
        for _ in 0..2 {
            bank = site.restart(bank).await;
            rest().await;
            assert_eq!(site.faults.commits_of(STATEMENT), 1);
        }
    });
}

#[test]
fn a_sink_commits_nothing_for_a_call_that_is_still_under_way() {
    run_paused(async {
        let site = Site::memory();
        let bank = site.bank().await;
        site.outside.is_paused.send_replace(true);
        bank.opened("ann").await;
        rest().await;
        assert_eq!((site.outside.positions.lock().unwrap().len(), site.faults.commits_of(SINK)), (1, 0));
    });
}

#[test]
fn a_consumer_reports_its_status_while_its_first_batch_is_slow() {
    run_paused(async {
        let site = Site::memory();
        site.faults.hold(Commits::Of(STATEMENT));
        let bank = site.bank().await;
        bank.opened("ann").await;
        let bank = site.restart(bank).await;
        rest().await;
        assert_eq!(status(&bank, STATEMENT).await.lag, 1);
    });
}

#[test]
fn a_consumer_with_a_backlog_lets_other_tasks_run_between_its_batches() {
    run_paused(async {
        let (site, one_by_one) = (Site::memory(), ConsumerOptions::default().commit_every(1));
        let bank = site.bank_with(|options| options.consumers(one_by_one)).await;
        site.faults.hold(Commits::Of(STATEMENT));
        for account in 0..20 {
            bank.opened(&account.to_string()).await;
        }
        rest().await;
        let turns = meanwhile(&site, 20);
        site.faults.release();
        assert!(turns.await.unwrap() >= 10);
    });
}

#[test]
fn a_start_does_not_go_through_the_dead_letters_again_if_their_events_could_be_read() {
    run_paused(async {
        let (site, breakage) = (Site::memory(), Breakage::new());
        let restart = async |bank: Bank| {
            bank.shutdown().await.unwrap();
            let before = site.faults.reads();
            let bank = site.bank().await;
            rest().await;
            (bank, site.faults.reads() - before)
        };
        let bank = site.bank().await;
        bank.instruct("k", Script::FailOn(breakage.text())).await;
        let letters = bank.letters().await;
        let (bank, with_letter) = restart(bank).await;
        bank.dead_letters().discard(&letters[0]).await.unwrap();
        assert_eq!(restart(bank).await.1, with_letter);
    });
}

#[test]
fn an_old_version_keeps_its_rows_while_the_new_one_is_partway_through_the_log() {
    run_paused(async {
        let (site, one_by_one) = (Site::memory(), ConsumerOptions::default().commit_every(1));
        let shop = old::Shop::open(site.options()).await.unwrap();
        // The new version gets past this event without a commit.
        shop.ask(&id("k"), Write(id("a line"))).await.unwrap();
        shop.ask(&order("ann", 1), Record(old::Event::Paid { cents: 30 })).await.unwrap();
        shop.settle().await.unwrap();
        shop.shutdown().await.unwrap();

        site.faults.hold(Commits::Of("projection:takings@2"));
        let shop = new::Shop::open(site.options().consumers(one_by_one)).await.unwrap();
        site.faults.holding().await;
        shop.shutdown().await.unwrap();
        let reader = old::Shop::open(site.options().read_only()).await.unwrap();
        assert_eq!(reader.view::<old::Takings>().get(&()).await.unwrap().unwrap().0, 30);
    });
}

#[test]
fn a_new_version_that_had_nothing_to_fold_skips_no_history_at_its_next_start() {
    run_paused(async {
        let site = Site::memory();
        let skipping = || site.options().consumers(ConsumerOptions::default().skip_history());
        old::Shop::open(skipping()).await.unwrap().shutdown().await.unwrap();
        let shop = new::Shop::open(skipping()).await.unwrap();
        rest().await;
        shop.shutdown().await.unwrap();
        let till = new::Till::open(site.options()).await.unwrap();
        till.ask(&order("ann", 1), Record(new::Event::Paid { cents: 30, tip: None })).await.unwrap();
        till.shutdown().await.unwrap();

        let shop = new::Shop::open(skipping()).await.unwrap();
        assert_eq!(shop.view::<new::Takings>().caught_up().get(&()).await.unwrap().unwrap().0, 30);
    });
}

#[cfg(feature = "cluster")]
#[test]
fn a_new_mirror_does_not_read_its_own_services_history() {
    use crate::integration::offices::{Branch, Colleague};

    run_paused(async {
        let site = Site::memory();
        let bank = site.bank().await;
        bank.opened("ann").await;
        bank.shutdown().await.unwrap();
        site.faults.hold_reads_from_the_start();
        let options = site.options().stand_in([(1, Colleague { name: id("sub"), letters: 3 })]);
        let branch = Branch::open(options).await.unwrap();
        rest().await;
        assert_eq!(branch.view::<Colleague>().state().await, Ok(bombay::ViewState::Current));
    });
}
