//! Code of the application's that hangs under a consumer, and the time limit that ends it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bombay::__private::Commits;
use bombay::intercept::{Call, Interceptor, Next, Origin, Outcome};
use bombay::{BoxError, Bus, ConsumerOptions, Options, Receives, Recorded, Sink};
use tokio::time::sleep;

use crate::bank::*;
use crate::site::{Site, until};

const SECOND: Duration = Duration::from_secs(1);
const SINK: &str = "sink:index";

/// Hangs on whatever is for `stuck`, until that is cleared. It notes what it lets pass.
#[derive(Clone)]
struct Index {
    stuck: Arc<Mutex<Option<&'static str>>>,
    passed: Arc<Mutex<Vec<String>>>,
}

impl Index {
    fn stuck_on(id: &'static str) -> Self {
        Self { stuck: Arc::new(Mutex::new(Some(id))), passed: Arc::default() }
    }

    async fn pass(&self, id: &str) {
        if *self.stuck.lock().unwrap() == Some(id) {
            std::future::pending::<()>().await;
        }
        self.passed.lock().unwrap().push(id.into());
    }

    fn mend(&self) {
        *self.stuck.lock().unwrap() = None;
    }

    fn passed(&self) -> Vec<String> {
        self.passed.lock().unwrap().clone()
    }
}

impl Sink for Index {
    const NAME: &'static str = "index";
}

impl Receives<Journal> for Index {
    async fn receive(&self, recorded: &Recorded<Journal>) -> Result<(), BoxError> {
        self.pass(&recorded.id).await;
        Ok(())
    }
}

/// It hangs after the handler has answered, so the retry is a repeat.
impl Interceptor for Index {
    async fn intercept(&self, call: &Call, next: Next<'_>) -> Outcome {
        let outcome = next.run().await;
        if call.origin() != Origin::Caller {
            self.pass(&call.target_id()).await;
        }
        outcome
    }
}

#[bombay::command_bus(routes(Journal: [Write]), sinks(Index: [Journal]))]
struct Desk;

async fn desk(options: Options, index: &Index) -> Desk {
    let desk = Desk::open(options, index.clone()).await.unwrap();
    for key in ["ann", "bob", "ann"] {
        desk.ask(&id(key), Write(id("a line"))).await.unwrap();
    }
    desk
}

async fn trouble<B: bombay::wiring::CommandBus>(bus: &Bus<B>, consumer: &str) -> Option<String> {
    let status = bus.consumers().await.unwrap().into_iter().find(|status| status.name == consumer);
    status.unwrap().trouble.map(|trouble| trouble.to_string())
}

on_every_store! {
    async fn a_sink_that_hangs_holds_up_only_its_key_and_shows_until_it_is_mended(site) {
        let (index, limit) = (Index::stuck_on("ann"), ConsumerOptions::default().time_limit(SECOND / 10));
        let desk = desk(site.options().consumer::<Index>(limit), &index).await;
        desk.settle().await.unwrap();
        let letters = desk.dead_letters().list(None, 9).await.unwrap();
        assert_eq!((index.passed(), letters.len()), (vec![id("bob")], 2));
        assert_eq!(letters[0].reason, "it did not finish within 100ms, the consumer's `time_limit`");
        assert!(trouble(&desk, SINK).await.unwrap().contains("took over 100ms"));

        index.mend();
        site.clock.run_for(&desk, SECOND).await.unwrap();
        assert_eq!((index.passed(), trouble(&desk, SINK).await), (["bob", "ann", "ann"].map(id).into(), None));
    }
}

#[cfg(feature = "service")]
#[tokio::test(start_paused = true)]
async fn by_default_a_hung_sink_shows_in_the_console_and_the_metrics_within_75_s_and_the_node_stays_ready() {
    use serde_json::Value;

    use crate::service::{MEMBER, Trusting, client::Client};

    let index = Index::stuck_on("ann");
    let desk = desk(Site::memory().options(), &index).await;
    let service = bombay::service::Service::new("desk", Trusting).console(MEMBER);
    let client = Client(service.router(&desk).unwrap(), id("ann"));
    let get = async |route| client.call("GET", route, Value::Null).await;
    let metric = async |name: &str| -> f64 {
        let (text, name) = (get("/metrics").await.1, format!("bombay_consumer_{name}{{consumer=\"{SINK}\"}} "));
        text.lines().find_map(|line| line.strip_prefix(&name)).map_or(f64::NAN, |value| value.parse().unwrap())
    };
    sleep(50 * SECOND).await;
    let early = (index.passed().len(), metric("up").await, metric("stalled_seconds").await.round());
    sleep(25 * SECOND).await;
    assert_eq!((index.passed(), metric("up").await, get("/readyz").await.0), (vec![id("bob")], 0.0, 200));
    assert_eq!(early, (1, 1.0, 49.0));
    assert!(metric("timeouts_total").await >= 1.0);
    assert!(get("/console/api/progress").await.1.contains("took over 60s"));
}

#[tokio::test(start_paused = true)]
async fn an_interceptor_that_hangs_on_a_sagas_command_holds_up_only_that_instance() {
    let (site, index) = (Site::memory(), Index::stuck_on("k"));
    let bank = site.bank_with(|options| options.intercept(index.clone())).await;
    bank.instruct("k", Script::Count).await;
    sleep(SECOND).await;
    bank.instruct("j", Script::Count).await;
    sleep(75 * SECOND).await;
    assert_eq!(index.passed(), ["j"]);
    assert!(trouble(&bank, "commands:clerk").await.is_some());
    assert!(bank.letters().await[0].reason.starts_with("`Write` to journal k: it did not finish within 60s"));

    index.mend();
    site.clock.run_for(&bank, SECOND).await.unwrap();
    assert_eq!((bank.journal("k").await.len(), trouble(&bank, "commands:clerk").await), (1, None));
}

#[tokio::test(start_paused = true)]
async fn later_commands_that_succeed_do_not_put_off_the_limit_of_one_that_hangs() {
    let (site, limit) = (Site::memory(), ConsumerOptions::default().time_limit(5 * SECOND));
    let bank = site.bank_with(|options| options.consumers(limit).intercept(Index::stuck_on("k"))).await;
    for key in ["k", "a", "b", "c", "d", "e"] {
        bank.instruct(key, Script::Count).await;
        sleep(SECOND).await;
    }
    assert_eq!(bank.dead_letters().list(None, 9).await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_limit_spares_a_slow_effect_and_commands_that_take_turns_at_an_interceptor() {
    struct OneAtATime(tokio::sync::Mutex<()>);

    impl Interceptor for OneAtATime {
        async fn intercept(&self, call: &Call, next: Next<'_>) -> Outcome {
            if call.name() == "Deposit" {
                let _turn = self.0.lock().await;
                sleep(2 * SECOND).await;
            }
            next.run().await
        }
    }

    let (site, limit) = (Site::memory(), ConsumerOptions::default().time_limit(3 * SECOND));
    let bank = site.bank_with(|options| options.consumers(limit).intercept(OneAtATime(Default::default()))).await;
    let accounts = futures_util::future::join_all(["a", "b", "c", "d"].map(|account| bank.opened(account))).await;
    bank.instruct("k", Script::PayAll(accounts)).await;
    assert_eq!(bank.letters().await, []);

    site.outside.is_paused.send_replace(true);
    let told = bank.instruct("k", Script::Mail(id("slow"))).await;
    sleep(20 * SECOND).await;
    site.outside.is_paused.send_replace(false);
    let letters: Vec<_> = bank.letters().await.into_iter().map(|l| (l.consumer, l.record.position)).collect();
    assert_eq!(letters, [(id("sink:search"), told.position())], "the sink hung too, and only it is cut short");
}

#[tokio::test(start_paused = true)]
async fn a_projection_whose_commit_hangs_shows_as_stalled_and_can_still_be_waited_for() {
    let (site, name) = (Site::memory(), "projection:statement@1");
    let bank = site.bank().await;
    sleep(100 * SECOND).await;
    site.faults.hold(Commits::Of(name));
    let ann = bank.opened("ann").await;
    sleep(50 * SECOND).await;
    assert_eq!(trouble(&bank, name).await, None, "the time without work does not count");
    sleep(25 * SECOND).await;
    assert!(trouble(&bank, name).await.unwrap().ends_with("it has made no progress for over 60s"));

    let (statement, ()) = tokio::join!(biased; bank.statement(&ann), async { site.faults.release() });
    assert_eq!(statement.events, 1);
    until(async || trouble(&bank, name).await.is_none()).await;
}
