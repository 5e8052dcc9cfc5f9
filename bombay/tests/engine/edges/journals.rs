//! A workflow's journal and summary in the store: after a stop, after the end, and after a commit of unknown outcome.

mod functions;
mod releases;

use std::cell::Cell;
use std::sync::Arc;

use bombay::__private::{Commits, Mishap};
use bombay::workflow::{Failed, Flow, Instance, Status};
use bombay::{CauseKind, DeadLetter, Error};

use crate::site::{Site, until};
use crate::workflows::desk::*;

thread_local! {
    /// Stands for a bug in the release that is deployed. Each test runs on one thread.
    static IS_BROKEN: Cell<bool> = const { Cell::new(false) };
}

#[bombay::workflow(name = "fragile", sends(Pad: [Note]), signals(Poke), purge_after = 24 * HOUR)]
async fn fragile(flow: Flow<Fragile>, key: String) -> Result<(), Failed> {
    let (first, second) = flow.join(flow.ask(&key, note(1)), flow.ask(&key, note(2))).await;
    first.and(second)?;
    assert!(!IS_BROKEN.get());
    flow.signal::<Poke>().await?;
    assert!(!IS_BROKEN.get());
    flow.sleep(HOUR).await?;
    assert!(!IS_BROKEN.get());
    Ok(())
}

#[bombay::command_bus(routes(Pad: [Note]), workflows(Fragile))]
struct App;

impl App {
    /// A bus whose instance waits for its signal.
    async fn waiting(site: &Site) -> Self {
        let app = Self::open(site.options()).await.unwrap();
        app.instance().start(()).await.unwrap();
        app.settle().await.unwrap();
        app
    }

    fn instance(&self) -> Instance<'_, Fragile> {
        self.workflow(&id("a"))
    }

    async fn poke(&self) {
        self.instance().signal(Poke(1)).await.unwrap();
        self.settle().await.unwrap();
    }

    async fn dead_letter(&self) -> DeadLetter {
        self.dead_letters().list(None, 1).await.unwrap().remove(0)
    }

    async fn restart(self, site: &Site) -> Self {
        self.shutdown().await.unwrap();
        Self::open(site.options()).await.unwrap()
    }

    async fn assert_ends_in_an_hour(&self, site: &Site) {
        site.clock.run_for(self, HOUR).await.unwrap();
        assert_eq!(self.instance().status().await, Ok(Status::Ended(Ok(()))));
    }
}

#[tokio::test]
async fn an_instance_that_has_been_resumed_goes_on_after_a_restart() {
    let site = Site::memory();
    let app = App::waiting(&site).await;
    IS_BROKEN.set(true);
    app.poke().await;
    assert!(matches!(app.instance().status().await, Ok(Status::Stopped(_))));
    IS_BROKEN.set(false);
    app.instance().resume().await.unwrap();
    app.restart(&site).await.assert_ends_in_an_hour(&site).await;
}

#[tokio::test]
async fn an_instance_whose_signal_has_been_discarded_takes_the_next_one() {
    let site = Site::memory();
    let app = App::waiting(&site).await;
    IS_BROKEN.set(true);
    app.poke().await;
    app.dead_letters().discard(&app.dead_letter().await).await.unwrap();
    IS_BROKEN.set(false);
    app.poke().await;
    app.assert_ends_in_an_hour(&site).await;
}

#[tokio::test]
async fn neither_an_answer_nor_a_timer_that_an_instance_has_stopped_at_can_be_discarded() {
    let site = Site::memory();
    IS_BROKEN.set(true);
    let app = App::waiting(&site).await;
    let refuse_and_mend = async || {
        let refusal = app.dead_letters().discard(&app.dead_letter().await).await.unwrap_err();
        assert!(refusal.to_string().contains("would wait for this record for ever"), "{refusal}");
        IS_BROKEN.set(false);
        app.instance().resume().await.unwrap();
    };
    refuse_and_mend().await;

    app.poke().await;
    IS_BROKEN.set(true);
    site.clock.run_for(&app, HOUR).await.unwrap();
    refuse_and_mend().await;
    assert_eq!(app.instance().status().await, Ok(Status::Ended(Ok(()))));
}

#[tokio::test]
async fn a_caller_gets_the_result_although_the_commit_that_ends_the_instance_is_not_acknowledged() {
    let site = Site::memory();
    let app = App::waiting(&site).await;
    let instance = app.instance();
    site.faults.plan(Commits::OfSagas, Mishap::Unacknowledged);
    let (result, cancelled) = tokio::join!(biased; instance.result(), instance.cancel().into_future());
    assert_eq!((result, cancelled.is_ok(), site.faults.planned()), (Ok(Err(Failed::Cancelled)), true, 0));
}

#[tokio::test]
async fn two_copies_of_a_command_get_one_answer_although_the_instance_ends_between_them() {
    let site = Site::memory();
    let app = App::waiting(&site).await;
    app.poke().await;
    let instance = app.instance();
    let cancel = async || instance.cancel().id("once").await.is_ok();
    site.faults.hold(Commits::OfCommands);
    let (before, after) = tokio::join!(biased; cancel(), async {
        site.faults.holding().await;
        site.clock.set(site.clock.now() + HOUR);
        assert_eq!(instance.result().await, Ok(Ok(())));
        tokio::join!(biased; cancel(), async { site.faults.release() }).0
    });
    assert_eq!(before, after);
}

#[tokio::test]
async fn an_instance_that_stays_in_memory_never_reads_its_journal() {
    let site = Site::memory();
    let app = App::waiting(&site).await;
    let before = site.faults.events_read();
    for _ in 0..3 {
        app.poke().await;
    }
    assert_eq!(site.faults.events_read(), before);
    assert_eq!(app.instance().journal().await.unwrap().to_string().matches("got the signal").count(), 3);
}

#[tokio::test]
async fn the_logical_clock_rises_from_one_call_of_a_turn_to_the_next() {
    let app = App::waiting(&Site::memory()).await;
    let mut stamps = Vec::new();
    for noted in app.history::<Pad>(&id("a")).await.unwrap().iter() {
        let causes = app.why(noted.position).await.unwrap();
        stamps.extend(causes.iter().filter(|cause| cause.kind == CauseKind::Call).map(|call| call.metadata.hlc()));
    }
    assert!(matches!(stamps[..], [first, second] if first < second), "{stamps:?}");
}

#[tokio::test]
async fn the_journal_of_a_purged_instance_is_reported_as_purged() {
    let site = Site::memory();
    let app = App::waiting(&site).await;
    app.instance().terminate().await.unwrap();
    site.clock.run_for(&app, 25 * HOUR).await.unwrap();
    app.purge_expired().await.unwrap();
    assert_eq!(app.instance().journal().await, Err(Error::Purged));
}

#[tokio::test]
async fn the_result_of_a_child_for_which_its_parent_no_longer_waits_is_ignored() {
    let desk = Desk::open(Site::memory().options(), Api::default()).await.unwrap();
    desk.start("parent", Plan::Children(vec![id("child")], Plan::Sleep.into())).await;
    desk.errand("parent").terminate().await.unwrap();
    desk.settle().await.unwrap();
    assert_eq!(desk.result("child").await, Err(Failed::Cancelled));
    let journal = desk.errand("parent").journal().await.unwrap().to_string();
    assert!(journal.ends_with("an operator terminated it\n"), "{journal}");
    assert_eq!(desk.dead_letters().list(None, 1).await.unwrap(), []);
}

#[tokio::test]
async fn a_call_that_takes_effect_after_its_instance_has_ended_is_in_the_journal_and_is_warned_of() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
    // While there is only one subscriber, another test's thread that has none can switch a line off for all threads.
    let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let _here = tracing::subscriber::set_default(subscriber.with_writer(Arc::new(log.reopen().unwrap())).finish());

    let api = Api::default();
    let desk = Desk::open(Site::memory().options(), api.clone()).await.unwrap();
    let journal = async || desk.errand("a").journal().await.unwrap().to_string();
    api.set("a", Mode::Hang);
    desk.start("a", Plan::Paired).await;
    until(async || !api.attempts("a").is_empty()).await;
    desk.errand("a").terminate().await.unwrap();
    until(async || journal().await.contains("late: `InPairs` of step 1 was given up")).await;

    api.set("a", Mode::Answer);
    until(async || journal().await.ends_with("late: `InPairs` of step 1 was carried out\n")).await;
    assert_eq!(desk.result("a").await, Err(Failed::Terminated));
    let log = std::fs::read_to_string(log.path()).unwrap();
    let warnings = Vec::from_iter(log.lines().filter(|line| line.contains("a call took effect after its workflow")));
    assert!(matches!(warnings[..], [line] if line.contains("errand") && line.contains("InPairs")), "{log}");
}
