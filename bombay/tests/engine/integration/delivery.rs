//! What reaches a receiver, and when, while either side is down, slow or killed.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::process::{Command, Stdio};

use bombay::__private::{Commits, Faults, Mishap};
use bombay::integration::Outbox;
use bombay::intercept::{Authorize, Call, Origin};
use bombay::{CauseKind, ConsumerOptions, Options, Store};
use futures_util::future::join_all;

use super::services::*;
use crate::bank::*;
use crate::site::{Site, run, until};

on_every_store! {
    async fn s10_events_take_effect_in_order_and_carry_their_trace(site) {
        let (there, endpoint) = ((site.another)(), Endpoint::new());
        let from_the_inbox = Authorize::new(|call: &Call| call.origin() == Origin::Inbox);
        let options = there.options().intercept(from_the_inbox).integration("archive", endpoint.listen());
        let archive = Archive::open(options, Outside::default()).await.unwrap();
        let (press, odd) = (endpoint.press(site.options()).await, id("**/$*?#@\0"));
        press.ask(&odd, Write(id("one"))).trace(7, 8).await.unwrap();
        press.write(&odd, &["private", "two", "two"]).await;
        press.delivered().await;
        assert_eq!(archive.lines(&odd).await, ["one", "two", "two"]);

        let cause = press.history::<Journal>(&odd).await.unwrap().remove(0).metadata;
        let effect = archive.history::<Journal>(&odd).await.unwrap().remove(0);
        assert_eq!((effect.metadata.trace_id(), effect.metadata.span_id()), (7, 8));
        assert!(effect.metadata.correlation_id() == cause.correlation_id() && effect.metadata.hlc() > cause.hlc());
        let first = archive.why(effect.position).await.unwrap().pop().unwrap();
        assert_eq!((first.kind, &*first.owner, &*first.name), (CauseKind::Inbound, "press", "journal.noted"));
    }
}

/// The restored producer gives its next events the versions of those that it has lost.
#[test]
fn a1_new_events_of_a_restored_producer_are_not_taken_for_repeats() {
    run(async {
        let (site, restored, there, endpoint) = (Site::memory(), Site::memory(), Site::memory(), Endpoint::new());
        let (archive, press) = (endpoint.archive(&there).await, endpoint.press(site.options()).await);
        let mut backup = Vec::new();
        press.write("k", &["kept"]).await;
        press.export(&mut backup).await.unwrap();
        press.write("k", &["lost", "lost too"]).await;
        press.delivered().await;
        press.shutdown().await.unwrap();

        restored.store.import(Cursor::new(backup)).await.unwrap();
        restored.store.skip_past(bombay::Position::new(100)).await.unwrap();
        let press = endpoint.press(restored.options()).await;
        press.write("k", &["new"]).await;
        press.delivered().await;
        assert_eq!(archive.lines("k").await, ["kept", "lost", "lost too", "new"]);
    });
}

#[test]
fn s10_nothing_leaves_before_it_is_durable() {
    run(async {
        let (site, there, endpoint) = (Site::fjall(), Site::fjall(), Endpoint::new());
        let (archive, press) = (endpoint.archive(&there).await, endpoint.press(site.options()).await);
        site.faults.plan(Commits::OfCommands, Mishap::Lost);
        press.ask(&id("k"), Write(id("lost"))).await.unwrap_err();
        site.faults.hold(Commits::OfCommands);
        press.tell(&id("k"), Write(id("held"))).await.unwrap();
        site.faults.holding().await;
        assert_eq!((status(&press, "outbox:archive").await.lag, archive.lines("k").await), (0, vec![]));
        site.faults.release();
        press.delivered().await;
        assert_eq!(archive.lines("k").await, ["held"]);
    });
}

#[test]
fn s10_a_receiver_that_was_down_catches_up_over_many_frames_and_a_restart() {
    run(async {
        let (site, there, endpoint) = (Site::fjall(), Site::fjall(), Endpoint::new());
        let press = endpoint.press(site.options()).await;
        let (keys, large): (Vec<_>, _) = ((0..100).map(|key| format!("k{key}")).collect(), "x".repeat(900_000));
        join_all(keys.iter().map(|key| press.write(key, &["1", "2", "3", "4"]))).await;
        press.write("large", &[&*large; 3]).await;
        until(async || status(&press, "outbox:archive").await.trouble.is_some()).await;
        let waiting = status(&press, "outbox:archive").await;
        assert!(waiting.lag == 403 && waiting.trouble.unwrap().to_string().contains("`archive` has not acknowledged"));
        press.shutdown().await.unwrap();

        let (press, archive) = (endpoint.press(site.options()).await, endpoint.archive(&there).await);
        press.delivered().await;
        for key in &keys {
            assert_eq!(archive.lines(key).await, ["1", "2", "3", "4"]);
        }
        assert!(archive.lines("large").await == [&*large; 3]);
        assert_eq!((status(&press, "outbox:archive").await.trouble, letters(&press).await), (None, vec![]));
    });
}

#[test]
fn s10_a_slow_or_absent_receiver_is_visible_and_holds_up_no_other() {
    run(async {
        let (site, quick, slow) = (Site::memory(), Site::memory(), Site::memory());
        let (endpoint, other) = (Endpoint::new(), Endpoint::new());
        slow.outside.is_paused.send_replace(true);
        let archive = endpoint.archive(&quick).await;
        let sluggard = Archive::open(slow.options().integration("slow", other.listen()), slow.outside.clone());
        let sluggard = sluggard.await.unwrap();
        let options = site.options().integration("press", endpoint.dial().connect(&other.0));
        let press = Syndicate::open(options).await.unwrap();
        press.ask(&id("k"), Write(id("mail it"))).await.unwrap();
        until(async || !slow.outside.letters.lock().unwrap().is_empty()).await;
        press.ask(&id("k"), Write(id("next"))).await.unwrap();

        until(async || status(&press, "outbox:archive").await.lag == 0).await;
        assert_eq!(archive.lines("k").await, ["mail it", "next"]);
        assert_eq!((status(&press, "outbox:slow").await.lag, status(&press, "outbox:absent").await.lag), (2, 2));
        slow.outside.is_paused.send_replace(false);
        until(async || status(&press, "outbox:slow").await.lag == 0).await;
        assert_eq!(sluggard.lines("k").await, ["mail it", "next"]);
    });
}

#[test]
fn s10_a_producer_that_loses_its_checkpoint_sends_again_with_no_second_effect() {
    run(async {
        let (site, there, endpoint) = (Site::fjall(), Site::fjall(), Endpoint::new());
        let (archive, press) = (endpoint.archive(&there).await, endpoint.press(site.options()).await);
        site.faults.plan(Commits::Of("outbox:archive"), Mishap::Lost);
        there.faults.plan(Commits::Of("inbox:press"), Mishap::Lost);
        press.write("k", &["one", "two"]).await;
        press.delivered().await;
        assert_eq!((site.faults.planned(), there.faults.planned()), (0, 0));
        assert_eq!(archive.lines("k").await, ["one", "two"]);
    });
}

const DOOMED: &str = "BOMBAY_ARCHIVE";

/// Says when an effect is on disk and its acknowledgement is not, and stays there until its input ends.
#[test]
#[ignore = "started by another test here"]
fn doomed_archive() {
    let Ok(settings) = std::env::var(DOOMED) else { return };
    let ((endpoint, directory), faults) = (settings.split_once(' ').unwrap(), Faults::default());
    faults.hold(Commits::Of("inbox:press"));
    let store = Store::from(std::path::Path::new(directory)).with_faults(&faults);
    run(async {
        let options = Options::new(store).integration("archive", Endpoint(endpoint.into()).listen());
        let archive = Archive::open(options, Outside::default()).await.unwrap();
        faults.holding().await;
        println!("\nstored {:?}", archive.lines("k").await);
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    });
}

#[test]
fn s10_a_kill_between_effect_and_acknowledgement_loses_and_doubles_nothing() {
    run(async {
        let (site, there, endpoint) = (Site::fjall(), Site::fjall(), Endpoint::new());
        let press = endpoint.press(site.options()).await;
        press.write("k", &["one"]).await;
        let mut child = Command::new(std::env::current_exe().unwrap())
            .args(["--ignored", "--nocapture", "doomed_archive"])
            .env(DOOMED, format!("{} {}", endpoint.0, there._directory.as_ref().unwrap().path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut said = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let stored = said.find(|line| line.starts_with("stored"));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!((stored.unwrap(), status(&press, "outbox:archive").await.lag), (id(r#"stored ["one"]"#), 1));

        press.write("k", &["two"]).await;
        let archive = endpoint.archive(&there).await;
        press.delivered().await;
        assert_eq!(archive.lines("k").await, ["one", "two"]);
    });
}

#[test]
fn s10_a_bus_with_no_network_opens_settles_and_sends_later() {
    run(async {
        let (site, there, endpoint) = (Site::fjall(), Site::fjall(), Endpoint::new());
        let press = Press::open(site.options()).await.unwrap();
        press.write("k", &["one"]).await;
        press.settle().await.unwrap();
        let waiting = status(&press, "outbox:archive").await;
        assert!(waiting.lag == 1 && waiting.trouble.unwrap().to_string().contains("Options::integration"));
        press.shutdown().await.unwrap();

        // The port is taken, which a reader does not notice.
        let archive = endpoint.archive(&there).await;
        let reader = Press::open(site.options().read_only().integration("press", endpoint.listen())).await.unwrap();
        assert_eq!(status(&reader, "outbox:archive").await.lag, 1);
        reader.shutdown().await.unwrap();

        endpoint.press(site.options()).await.delivered().await;
        assert_eq!(archive.lines("k").await, ["one"]);
    });
}

#[test]
fn s10_a_new_outbox_can_skip_history() {
    #[bombay::command_bus(routes(Journal: [Write]))]
    struct Earlier;

    run(async {
        let (site, there, endpoint) = (Site::fjall(), Site::memory(), Endpoint::new());
        let earlier = Earlier::open(site.options()).await.unwrap();
        earlier.ask(&id("k"), Write(id("old"))).await.unwrap();
        earlier.shutdown().await.unwrap();
        let options = site.options().consumer::<Outbox>(ConsumerOptions::default().skip_history());
        let (archive, press) = (endpoint.archive(&there).await, endpoint.press(options).await);
        press.write("k", &["new"]).await;
        press.delivered().await;
        assert_eq!(archive.lines("k").await, ["new"]);
    });
}

#[test]
fn s10_an_import_knows_what_its_export_had_received() {
    run(async {
        let (site, there, copy, endpoint) = (Site::fjall(), Site::fjall(), Site::fjall(), Endpoint::new());
        let (press, mut unsent, mut received) = (Press::open(site.options()).await.unwrap(), Vec::new(), Vec::new());
        press.write("k", &["one", "two"]).await;
        press.export(&mut unsent).await.unwrap();
        press.shutdown().await.unwrap();
        let (archive, press) = (endpoint.archive(&there).await, endpoint.press(site.options()).await);
        press.delivered().await;
        archive.export(&mut received).await.unwrap();
        archive.shutdown().await.and(press.shutdown().await).unwrap();

        let site = Site::fjall();
        site.store.import(Cursor::new(&unsent)).await.unwrap();
        copy.store.import(Cursor::new(&received)).await.unwrap();
        let (archive, press) = (endpoint.archive(&copy).await, endpoint.press(site.options()).await);
        press.write("k", &["three"]).await;
        press.delivered().await;
        assert_eq!(archive.lines("k").await, ["one", "two", "three"]);
    });
}
