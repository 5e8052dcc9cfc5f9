//! When a sliding window reads and commits, what it leaves in the store, and how it halts and shuts down.
//!
//! Most tests pause the runtime's clock. A `sleep` then takes no time, and ends only once every task is idle.

mod requests;
mod tenants;
mod views;

use std::time::Duration;

use bombay::__private::{Commits, Mishap};
use bombay::{BoxError, ConsumerOptions, Error, OnFailure, Receives, Recorded, Sink};
use tokio::time::{Instant, sleep};

use crate::bank::*;
use crate::pipeline::window::{Desk, Index};
use crate::site::Site;

const SECOND: Duration = Duration::from_secs(1);
/// Far less than the second after which a window commits anyway.
const MOMENT: Duration = Duration::from_millis(10);
const INDEX: &str = "sink:index";

fn side_by_side() -> ConsumerOptions {
    ConsumerOptions::default().concurrency(9)
}

/// How many records have a mark that says that the checkpoint has passed them unfinished.
async fn overtaken(site: &Site) -> usize {
    let mut export = Vec::new();
    site.store.export(&mut export).await.unwrap();
    String::from_utf8_lossy(&export).matches("overtaken ").count()
}

#[tokio::test(start_paused = true)]
async fn a_sink_works_off_a_backlog_with_no_reads_and_only_the_commits_that_its_options_ask_for() {
    let every = ConsumerOptions::default().commit_every(8);
    let (stopping, named) = (every.clone().on_failure(OnFailure::Stop), every.clone().commit_after("Written"));
    for (options, commits) in [(every, 3), (stopping, 3), (named, 20)] {
        let (site, index) = (Site::memory(), Index::holding(&["a"]));
        let desk = Desk::with(site.options(), options, &index).await;
        desk.write(&["a"; 20]).await;
        sleep(MOMENT).await;
        let (reads, before) = (site.faults.reads(), site.faults.commits_of(INDEX));
        index.release();
        sleep(MOMENT).await;
        assert_eq!(index.given().len(), 20);
        assert_eq!((site.faults.reads() - reads, site.faults.commits_of(INDEX) - before), (0, commits));
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_is_stored_at_once_while_another_call_is_under_way() {
    let (index, breakage) = (Index::holding(&["a1"]), Breakage::new());
    let desk = Desk::with(Site::memory().options(), side_by_side(), &index).await;
    desk.write(&["a1", &breakage.0]).await;
    sleep(MOMENT).await;
    assert_eq!(desk.dead_letters().list(None, 9).await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn only_an_event_that_a_finished_one_has_passed_has_a_mark_and_only_until_it_is_finished() {
    let (site, index) = (Site::memory(), Index::holding(&["a1", "b1", "c1"]));
    let desk = Desk::with(site.options(), side_by_side(), &index).await;
    desk.write(&["a1", "b1", "c1", "c2"]).await;
    index.held.send_replace(["a1", "c1"].map(id).into());
    sleep(2 * SECOND).await;
    assert_eq!(overtaken(&site).await, 1);
    index.release();
    desk.settle().await.unwrap();
    assert_eq!(overtaken(&site).await, 0);
}

/// Marks are loaded with 64 records at a time. The second lies at the end of such a page, and the third beyond it.
#[tokio::test(start_paused = true)]
async fn a_restart_finds_overtaken_events_that_lie_far_apart_and_reads_no_record_twice() {
    let (site, index) = (Site::memory(), Index::holding(&["a", "b", "c"]));
    let desk = Desk::with(site.options(), side_by_side(), &index).await;
    let texts = [&["a"][..], &["x"; 62], &["b"], &["x"; 5], &["c", "x"]].concat();
    desk.write(&texts).await;
    sleep(MOMENT).await;
    desk.shutdown().await.unwrap();

    let (index, before) = (Index::default(), site.faults.records_read());
    Desk::with(site.options(), ConsumerOptions::default(), &index).await.settle().await.unwrap();
    assert_eq!(index.given(), ["a", "b", "c"]);
    let read = site.faults.records_read() - before;
    assert!(read <= texts.len() as u64, "{read}");
}

#[tokio::test(start_paused = true)]
async fn the_mark_of_an_event_that_the_sink_no_longer_takes_is_deleted() {
    struct Successor;

    impl Sink for Successor {
        const NAME: &'static str = Index::NAME;
    }

    impl Receives<Account> for Successor {
        async fn receive(&self, _: &Recorded<Account>) -> Result<(), BoxError> {
            Ok(())
        }
    }

    #[bombay::command_bus(routes(Account: [Open]), sinks(Successor: [Account]))]
    struct NextRelease;

    let (site, index) = (Site::memory(), Index::holding(&["a1"]));
    let desk = Desk::with(site.options(), side_by_side(), &index).await;
    desk.write(&["a1", "b1"]).await;
    sleep(MOMENT).await;
    desk.shutdown().await.unwrap();
    assert_eq!(overtaken(&site).await, 1);
    NextRelease::open(site.options(), Successor).await.unwrap().settle().await.unwrap();
    assert_eq!(overtaken(&site).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_sink_reads_a_transactions_events_as_it_reads_any_others() {
    let mut reads = Vec::new();
    for is_transaction in [false, true] {
        let (site, index, line) = (Site::memory(), Index::default(), || Write(id("a line")));
        let bank = site.bank().await;
        if is_transaction {
            bank.transaction().ask(&id("a"), line()).ask(&id("b"), line()).await.unwrap();
        } else {
            bank.ask(&id("a"), line()).await.unwrap();
            bank.ask(&id("b"), line()).await.unwrap();
        }
        bank.settle().await.unwrap();
        bank.shutdown().await.unwrap();
        let before = site.faults.reads();
        let _desk = Desk::with(site.options(), ConsumerOptions::default().commit_after("Written"), &index).await;
        sleep(MOMENT).await;
        assert_eq!(index.given().len(), 2);
        reads.push(site.faults.reads() - before);
    }
    assert_eq!(reads[0], reads[1]);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_a_call_and_a_retry_no_longer_than_they_take_and_commits_both() {
    let (site, index, breakage) = (Site::memory(), Index::default(), Breakage::new());
    let desk = Desk::with(site.options(), side_by_side(), &index).await;
    desk.write(&[&breakage.0]).await;
    desk.settle().await.unwrap();
    breakage.mend();
    index.held.send_replace([breakage.text(), id("a1")].into());
    site.clock.set(site.clock.now() + SECOND);
    desk.write(&["a1"]).await;
    sleep(MOMENT).await;
    assert_eq!(index.given().len(), 3);

    let start = Instant::now();
    let releasing = async {
        sleep(MOMENT).await;
        index.release();
    };
    tokio::join!(desk.shutdown(), releasing).0.unwrap();
    assert!(start.elapsed() < SECOND / 2);
    let desk = Desk::with(site.options(), side_by_side(), &index).await;
    desk.settle().await.unwrap();
    assert_eq!((index.given().len(), desk.dead_letters().list(None, 9).await), (3, Ok(vec![])));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_does_not_wait_for_a_command_that_the_store_keeps_failing() {
    let site = Site::memory();
    let bank = site.bank().await;
    site.faults.hold(Commits::OfSagas);
    bank.instruct("k", Script::Count).await;
    (0..99).for_each(|_| site.faults.plan(Commits::OfCommands, Mishap::Lost));
    site.faults.release();
    assert!(matches!(bank.settle().await, Err(Error::Stopped { .. })));
    let start = Instant::now();
    bank.shutdown().await.unwrap();
    assert!(start.elapsed() < SECOND / 2);
}
