//! The work that a consumer has for a tenant when that stops, floods it, is moved or is deleted.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use bombay::__private::Commits;
use bombay::{BoxError, Receives, Recorded, Sink};
use tokio::sync::watch;

use super::*;

const SINK: &str = "sink:gate";

/// Notes each text that it is given, without its padding. It waits while that is `held`, and fails on a breakage.
#[derive(Clone, Default)]
struct Gate {
    given: Arc<Mutex<Vec<String>>>,
    held: watch::Sender<BTreeSet<String>>,
}

impl Gate {
    fn hold(&self, texts: &[&str]) {
        self.held.send_replace(texts.iter().copied().map(id).collect());
    }

    fn given(&self) -> Vec<String> {
        self.given.lock().unwrap().clone()
    }

    async fn open(&self, options: Options, on_failure: OnFailure) -> Gated {
        let side_by_side = ConsumerOptions::default().on_failure(on_failure).concurrency(9);
        Gated::open(options.consumers(side_by_side), self.clone()).await.unwrap()
    }
}

impl Sink for Gate {
    const NAME: &'static str = "gate";
}

impl Receives<Journal> for Gate {
    async fn receive(&self, recorded: &Recorded<Journal>) -> Result<(), BoxError> {
        let JournalEvent::Written(text) = &recorded.event;
        let text = text.split_once('|').map_or(&text[..], |(text, _padding)| text);
        self.given.lock().unwrap().push(text.into());
        self.held.subscribe().wait_for(|held| !held.contains(text)).await?;
        Ok(Breakage::check(text)?)
    }
}

#[bombay::command_bus(routes(Journal: [Write]), sinks(Gate: [Journal]))]
struct Gated;

impl Gated {
    /// Writes each text under its first letter, and lets the sink act on that.
    async fn write(&self, tenant: &str, texts: &[&str]) {
        for text in texts {
            self.tenant(tenant).ask(&id(&text[..1]), Write(id(text))).await.unwrap();
        }
        idle().await;
    }
}

/// Adds the database `east`, to which no tenant goes unless it is moved.
fn with_east(options: Options, east: &Site) -> Options {
    options.database("east", east.store.clone().with_faults(&east.faults)).new_tenants_in(["main"])
}

#[test]
fn a_sink_that_stops_for_a_tenant_at_an_overtaken_event_goes_on_for_others_and_loses_nothing() {
    run_paused(async {
        let (gate, breakage) = (Gate::default(), Breakage::new());
        let bus = gate.open(Site::memory().options(), OnFailure::Stop).await;
        gate.hold(&[&breakage.0]);
        bus.write("sick", &[&breakage.0, "b2"]).await;
        bus.write("well", &["w1"]).await;
        tokio::time::sleep(SECOND).await;
        bus.write("sick", &["b3"]).await;
        gate.hold(&[]);
        bus.tenant("sick").settle().await.unwrap_err();
        bus.write("well", &["w2"]).await;
        bus.tenant("well").settle().await.unwrap();

        breakage.mend();
        bus.tenant("sick").resume(SINK).await.unwrap();
        bus.settle().await.unwrap();
        assert_eq!(gate.given(), [&breakage.0, "w1", "w2", &breakage.0, "b2", "b3"]);
    });
}

#[test]
fn a_flood_gives_way_after_a_second_and_what_had_not_begun_of_it_is_read_again() {
    run_paused(async {
        let (site, gate) = (Site::memory(), Gate::default());
        let bus = gate.open(site.options(), OnFailure::Skip).await;
        gate.hold(&["a1", "f1"]);
        bus.write("busy", &["a1", "a2"]).await;
        bus.write("calm", &["c1"]).await;
        tokio::time::sleep(SECOND).await;
        bus.write("busy", &["f1"]).await;
        // Together these have the 16 MiB that fill the window.
        let large = format!("f2|{}", "x".repeat(1 << 19));
        bus.write("busy", &[&large[..]; 32]).await;
        bus.write("calm", &["c2", "c3"]).await;
        idle().await;
        assert_eq!(gate.given(), ["a1", "c1", "f1"]);

        let read = site.faults.records_read();
        tokio::time::sleep(SECOND).await;
        assert_eq!(gate.given()[3..], ["c2", "c3"]);
        gate.hold(&["f1"]);
        idle().await;
        gate.hold(&[]);
        bus.settle().await.unwrap();
        assert_eq!(gate.given()[5..], [&["a2"][..], &["f2"; 32]].concat());
        assert!(site.faults.records_read() - read >= 32, "the window has kept the flood in memory");
    });
}

#[test]
fn a_move_waits_for_a_sinks_call_and_takes_the_events_behind_it_along() {
    run_paused(async {
        let (gate, east) = (Gate::default(), Site::memory());
        let bus = gate.open(with_east(Site::memory().options(), &east), OnFailure::Skip).await;
        gate.hold(&["a1"]);
        bus.write("north", &["a1", "a2"]).await;
        let release = async {
            idle().await;
            gate.hold(&[]);
        };
        tokio::join!(async { bus.tenants().move_to("north", "east").await.unwrap() }, release);
        bus.settle().await.unwrap();
        assert_eq!(gate.given(), ["a1", "a2"]);
    });
}

#[test]
fn a_call_that_outlasts_a_moves_patience_holds_up_nobody_and_is_made_again_if_the_move_is_undone() {
    run_paused(async {
        let (gate, east) = (Gate::default(), Site::memory());
        let options = with_east(Site::memory().options().drain(SECOND), &east);
        let bus = gate.open(options, OnFailure::Skip).await;
        gate.hold(&["a1"]);
        bus.write("north", &["a1", "a2"]).await;
        // The move stands still when it copies the idempotency records of the frozen tenant, and is then killed.
        east.faults.hold(Commits::OfCommands);
        let tenants = bus.tenants();
        tokio::select! {
            moved = tenants.move_to("north", "east") => panic!("{moved:?}"),
            () = east.faults.holding() => east.faults.release(),
        }
        bus.write("south", &["s1"]).await;
        bus.tenant("south").settle().await.unwrap();

        gate.hold(&[]);
        tenants.move_to("north", "main").await.unwrap();
        bus.settle().await.unwrap();
        assert_eq!(gate.given(), ["a1", "s1", "a1", "a2"]);
    });
}

#[test]
fn during_a_move_an_operator_is_turned_away_but_a_retry_that_had_begun_is_committed() {
    run_paused(async {
        let (gate, east, breakage) = (Gate::default(), Site::memory(), Breakage::new());
        let bus = gate.open(with_east(Site::memory().options(), &east), OnFailure::Skip).await;
        let (north, tenants) = (bus.tenant("north"), bus.tenants());
        for key in ["a", "b"] {
            north.ask(&id(key), Write(breakage.text())).await.unwrap();
        }
        bus.settle().await.unwrap();
        let letters = north.dead_letters();
        let [begun, other] = letters.list(None, 9).await.unwrap().try_into().unwrap();
        breakage.mend();
        gate.hold(&[&breakage.0]);
        let moving = async {
            idle().await;
            let meanwhile = async {
                idle().await;
                assert_eq!(letters.retry(&other).await, Err(Error::Paused(id("north"))));
                assert_eq!(letters.discard(&other).await, Err(Error::Paused(id("north"))));
                gate.hold(&[]);
            };
            tokio::join!(tenants.move_to("north", "east"), meanwhile).0
        };
        assert_eq!(tokio::join!(letters.retry(&begun), moving), (Ok(()), Ok(())));
        bus.settle().await.unwrap();
        assert_eq!((letters.list(None, 9).await.unwrap().len(), gate.given().len()), (1, 3));
    });
}

#[test]
fn a_sink_that_has_missed_a_tenants_deletion_begins_nothing_more_of_it() {
    run_paused(async {
        let (site, gate) = (Site::memory(), Gate::default());
        let bus = gate.open(site.options(), OnFailure::Skip).await;
        gate.hold(&["a1"]);
        bus.write("north", &["a1", "a2"]).await;
        site.faults.hold(Commits::Of(SINK));
        bus.write("south", &["s1"]).await;
        site.faults.holding().await;
        // The other consumers read this one, so it waits for the sink in the tail that they share.
        bus.write("north", &["b1"]).await;
        bus.tenants().delete("north").await.unwrap();
        idle().await;
        site.faults.release();
        idle().await;
        gate.hold(&[]);
        bus.settle().await.unwrap();
        assert_eq!(gate.given(), ["a1", "s1"]);
    });
}

#[test]
fn an_event_costs_as_few_reads_after_a_tenants_deletion_as_before() {
    run_paused(async {
        let site = Site::memory();
        let bus = Gate::default().open(site.options(), OnFailure::Skip).await;
        let reads_for_an_event = async || {
            let before = site.faults.reads();
            bus.write("south", &["s"]).await;
            site.faults.reads() - before
        };
        bus.write("north", &["n"]).await;
        bus.write("south", &["s"]).await;
        assert_eq!(reads_for_an_event().await, 1, "that of the log");
        bus.tenants().delete("north").await.unwrap();
        idle().await;
        assert_eq!(reads_for_an_event().await, 2, "the tenant is looked up again, once");
    });
}

#[test]
fn a_saga_that_goes_on_in_another_database_stamps_its_events_after_all_that_the_tenant_has_brought() {
    run_paused(async {
        let (site, east, breakage) = (Site::memory(), Site::memory(), Breakage::new());
        let bank = site.bank_with(|options| policy(OnFailure::Stop)(with_east(options, &east))).await;
        let (north, desk, now) = (bank.tenant("north"), id(DESK), bank.now());
        north.ask(&desk, Open).await.unwrap();
        north.ask(&desk, Instruct(Some(id("k")), Script::FailOn(breakage.text()))).await.unwrap();
        north.settle().await.unwrap_err();
        site.clock.set(now + 60 * SECOND);
        north.ask(&id("ahead"), Write(id("a line"))).await.unwrap();
        site.clock.set(now);

        breakage.mend();
        bank.tenants().move_to("north", "east").await.unwrap();
        bank.settle().await.unwrap();
        let first_in = async |journal| north.history::<Journal>(&id(journal)).await.unwrap().remove(0);
        let causes = north.why(first_in("k").await.position).await.unwrap();
        let told = causes.iter().find(|cause| cause.name == "Told").unwrap();
        assert!(told.metadata.hlc() > first_in("ahead").await.metadata.hlc());
    });
}
