//! Slow or failing work on one key delays no other key.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bombay::{BoxError, ConsumerOptions, Error, OnFailure, Options, Receives, Recorded, Sink};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::bank::*;
use crate::site::{Site, run, until};

const SECOND: Duration = Duration::from_secs(1);

/// Notes each text that it is given. It waits while the text is among the `held`, and fails on a breakage.
#[derive(Clone, Default)]
pub struct Index {
    given: Arc<Mutex<Vec<String>>>,
    pub held: watch::Sender<BTreeSet<String>>,
    pub failures: watch::Sender<usize>,
}

impl Index {
    pub fn holding(texts: &[&str]) -> Self {
        Self { held: watch::Sender::new(texts.iter().copied().map(id).collect()), ..Self::default() }
    }

    pub fn release(&self) {
        self.held.send_replace(BTreeSet::new());
    }

    pub fn given(&self) -> Vec<String> {
        self.given.lock().unwrap().clone()
    }

    pub async fn until_given(&self, texts: usize) {
        until(async || self.given().len() >= texts).await;
    }
}

impl Sink for Index {
    const NAME: &'static str = "index";
}

impl Receives<Journal> for Index {
    async fn receive(
        &self,
        Recorded { event: JournalEvent::Written(text), .. }: &Recorded<Journal>,
    ) -> Result<(), BoxError> {
        self.given.lock().unwrap().push(text.clone());
        self.held.subscribe().wait_for(|held| !held.contains(text)).await?;
        Ok(Breakage::check(text).inspect_err(|_| self.failures.send_modify(|count| *count += 1))?)
    }
}

#[bombay::command_bus(routes(Journal: [Write]), sinks(Index: [Journal]))]
pub struct Desk;

impl Desk {
    pub async fn with(options: Options, sink: ConsumerOptions, index: &Index) -> Self {
        Self::open(options.consumer::<Index>(sink), index.clone()).await.unwrap()
    }

    /// Writes each text under its first letter.
    pub async fn write(&self, texts: &[&str]) {
        for text in texts {
            self.ask(&id(&text[..1]), Write(id(text))).await.unwrap();
        }
    }
}

/// What has been written under `key`, without waiting for the bus to settle.
async fn written(bank: &Bank, key: &str) -> usize {
    bank.history::<Journal>(&id(key)).await.unwrap().len()
}

on_every_store! {
    async fn c01_a_slow_effect_holds_up_only_its_instance_and_outlives_a_restart_with_the_same_id(site) {
        let (bank, mailed) = (site.bank().await, || site.outside.letters.lock().unwrap().clone());
        let ann = bank.opened("ann").await;
        site.outside.is_paused.send_replace(true);
        let slow = bank.instruct("j", Script::Mail(id("slow"))).await;
        bank.instruct("j", Script::Count).await;
        // The refusal reaches its saga only through a commit that passes the slow command.
        bank.instruct("k", Script::Take(ann, 5)).await;
        until(async || written(&bank, "k").await == 1).await;
        let sender = bank.consumers().await.unwrap().into_iter().find(|status| status.name == "commands:clerk").unwrap();
        assert!(sender.lag > 0 && sender.position >= slow.position() && sender.parked == 0, "{sender:?}");
        assert_eq!((written(&bank, "j").await, bank.dead_letters().list(None, 1).await), (0, Ok(vec![])));

        let bank = site.restart(bank).await;
        until(async || mailed().len() == 2).await;
        assert_eq!((written(&bank, "j").await, &mailed()[0]), (0, &mailed()[1]));
        site.outside.is_paused.send_replace(false);
        assert_eq!((bank.journal("j").await, bank.journal("k").await.len()), (vec![id("event 2")], 1));
        site.restart(bank).await.settle().await.unwrap();
        assert_eq!(mailed().len(), 2);
    }

    async fn c01_a_hung_sink_delays_no_other_key_and_what_has_overtaken_it_is_not_repeated(site) {
        let index = Index::holding(&["a1"]);
        let desk = Desk::with(site.options(), ConsumerOptions::default(), &index).await;
        desk.write(&["a1", "a2", "b1", "b2"]).await;
        index.until_given(3).await;
        desk.shutdown().await.unwrap();
        index.release();
        Desk::with(site.options(), ConsumerOptions::default(), &index).await.settle().await.unwrap();
        assert_eq!(index.given(), ["a1", "b1", "b2", "a1", "a2"]);
    }

    async fn c01_an_overtaken_event_that_fails_parks_its_key_and_a_retry_that_hangs_delays_no_other(site) {
        let (breakage, other) = (Breakage::new(), Breakage::new());
        let index = Index::holding(&[&breakage.0]);
        let desk = Desk::with(site.options(), ConsumerOptions::default(), &index).await;
        let letters = async || desk.dead_letters().list(None, 9).await.unwrap();
        desk.write(&[&breakage.0, "b2"]).await;
        desk.ask(&id("x"), Write(other.text())).await.unwrap();
        until(async || letters().await.len() == 1).await;
        desk.dead_letters().discard(&letters().await[0]).await.unwrap();
        index.release();
        desk.settle().await.unwrap();
        assert_eq!(letters().await.iter().map(|letter| letter.attempts).collect::<Vec<_>>(), [1, 0]);

        index.held.send_replace([breakage.text()].into());
        breakage.mend();
        let (store, first) = (desk.dead_letters(), letters().await.remove(0));
        let others = async {
            index.until_given(3).await;
            assert_eq!(store.retry(&first).await, Err(Error::Busy));
            desk.write(&["c1"]).await;
            index.until_given(4).await;
            index.release();
        };
        assert_eq!(tokio::join!(store.retry(&first), others).0, Ok(()));
        desk.settle().await.unwrap();
        assert_eq!((&index.given()[2..], letters().await), (&[&breakage.0, "c1", "b2"].map(id)[..], vec![]));
    }

    async fn one_resume_is_enough_for_all_that_failed_side_by_side(site) {
        let breakage = Breakage::new();
        let (index, stop) = (Index::holding(&[&breakage.0]), ConsumerOptions::default().on_failure(OnFailure::Stop));
        let desk = Desk::with(site.options(), stop.concurrency(9), &index).await;
        for key in ["a", "b", "c"] {
            desk.ask(&id(key), Write(breakage.text())).await.unwrap();
        }
        index.until_given(3).await;
        index.release();
        assert!(matches!(desk.settle().await, Err(Error::Stopped { .. })));
        until(async || *index.failures.borrow() == 3).await;
        breakage.mend();
        desk.resume("sink:index").await.unwrap();
        assert_eq!((desk.settle().await, index.given().len()), (Ok(()), 6));
    }

    async fn a_call_that_began_before_a_resume_does_not_stop_the_sink_again(site) {
        let (quick, slow) = (Breakage::new(), Breakage::new());
        let (index, stop) = (Index::holding(&[&quick.0, &slow.0]), ConsumerOptions::default().on_failure(OnFailure::Stop));
        let desk = Desk::with(site.options(), stop.concurrency(9), &index).await;
        desk.ask(&id("a"), Write(quick.text())).await.unwrap();
        desk.ask(&id("b"), Write(slow.text())).await.unwrap();
        index.until_given(2).await;
        index.held.send_replace([slow.text()].into());
        assert!(matches!(desk.settle().await, Err(Error::Stopped { .. })));
        quick.mend();
        desk.resume("sink:index").await.unwrap();
        index.until_given(3).await;
        index.release();
        // Only the call that began after the resume shows that the cause is still there.
        assert!(matches!(desk.settle().await, Err(Error::Stopped { .. })));
        assert_eq!(index.given()[2..], [quick.text(), slow.text()]);
    }

    async fn c01_stop_halts_every_key_of_a_sink_just_before_the_event(site) {
        let (index, breakage) = (Index::holding(&["a1"]), Breakage::new());
        let desk = Desk::with(site.options(), ConsumerOptions::default().on_failure(OnFailure::Stop), &index).await;
        desk.write(&["a1", &breakage.0, "c1"]).await;
        index.release();
        assert!(matches!(desk.settle().await, Err(Error::Stopped { .. })));
        assert_eq!(index.given(), ["a1", &breakage.0]);
        breakage.mend();
        desk.resume("sink:index").await.unwrap();
        desk.settle().await.unwrap();
        assert_eq!(index.given()[2..], [&breakage.0, "c1"]);
    }
}

#[tokio::test(start_paused = true)]
async fn by_default_a_sink_gets_the_logs_order_unless_a_call_takes_over_a_second() {
    let index = Index::holding(&["a1"]);
    let desk = Desk::with(Site::memory().options(), ConsumerOptions::default(), &index).await;
    desk.write(&["a1", "a2", "b1"]).await;
    sleep(SECOND * 9 / 10).await;
    index.held.send_replace([id("c1")].into());
    desk.write(&["c1", "d1"]).await;
    sleep(SECOND * 9 / 10).await;
    assert_eq!(index.given(), ["a1", "a2", "b1", "c1"]);
    sleep(SECOND / 5).await;
    assert_eq!(index.given().last().unwrap(), "d1");
}

#[tokio::test(start_paused = true)]
async fn c01_no_more_keys_than_the_concurrency_run_at_once() {
    let index = Index::holding(&["a1", "b1", "c1"]);
    let desk = Desk::with(Site::memory().options(), ConsumerOptions::default().concurrency(2), &index).await;
    desk.write(&["a1", "a2", "b1", "c1"]).await;
    sleep(SECOND).await;
    assert_eq!(index.given(), ["a1", "b1"]);
    index.release();
    desk.settle().await.unwrap();
    assert_eq!(index.given().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn c01_the_time_limit_ends_a_hung_call_however_many_later_ones_succeed() {
    let (index, start) = (Index::holding(&["a1"]), Instant::now());
    let desk = Desk::with(Site::memory().options(), ConsumerOptions::default().time_limit(5 * SECOND), &index).await;
    desk.write(&["a1"]).await;
    while desk.dead_letters().list(None, 1).await.unwrap().is_empty() {
        assert!(start.elapsed() < 7 * SECOND);
        desk.write(&["b"]).await;
        sleep(SECOND).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_that_is_discarded_while_its_retry_waits_for_a_turn_is_not_given_again() {
    let (site, index, breakage) = (Site::memory(), Index::holding(&["x1"]), Breakage::new());
    let desk = Desk::with(site.options(), ConsumerOptions::default().concurrency(1), &index).await;
    desk.write(&[&breakage.0, "x1"]).await;
    sleep(SECOND).await;
    site.clock.set(site.clock.now() + SECOND);
    sleep(SECOND).await;
    desk.dead_letters().discard(&desk.dead_letters().list(None, 1).await.unwrap()[0]).await.unwrap();
    index.release();
    desk.settle().await.unwrap();
    assert_eq!(index.given(), [&breakage.0, "x1"]);
}

/// The first release knows no marks, and would skip a record that the checkpoint has passed.
#[test]
fn in_format_1_a_failure_holds_up_its_key_before_its_dead_letter_can_be_stored() {
    run(async {
        let (site, index, breakage) = (Site::in_format_1(), Index::holding(&["a1"]), Breakage::new());
        let desk = Desk::with(site.options(), ConsumerOptions::default().skip_history().concurrency(2), &index).await;
        desk.write(&["a1", &breakage.0, "b2", "c1"]).await;
        index.until_given(3).await;
        assert_eq!(index.given(), ["a1", &breakage.0, "c1"]);
    });
}

#[test]
fn c01_in_format_1_other_keys_go_on_for_as_many_events_as_a_crash_may_repeat() {
    run(async {
        let (site, index) = (Site::in_format_1(), Index::holding(&["a1"]));
        let desk = Desk::with(site.options(), ConsumerOptions::default().skip_history().commit_every(2), &index).await;
        desk.write(&["a1", "b1", "b2", "b3"]).await;
        index.until_given(3).await;
        desk.shutdown().await.unwrap();
        index.release();
        Desk::with(site.options(), ConsumerOptions::default(), &index).await.settle().await.unwrap();
        assert_eq!(index.given(), ["a1", "b1", "b2", "a1", "b1", "b2", "b3"]);
    });
}
