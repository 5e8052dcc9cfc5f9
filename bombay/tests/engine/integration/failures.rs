//! Retry, Park and Terminal on both sides, and their dead letters.

use std::time::Duration;

use bombay::__private::Commits;

use super::services::*;
use crate::bank::*;
use crate::site::{Site, run, until};

const DAY: Duration = Duration::from_hours(24);

/// Each of `lines` has been written under one key, and is acknowledged or a dead letter of the press.
async fn pair(here: &Site, there: &Site, lines: &[&str]) -> (Press, Archive) {
    let endpoint = Endpoint::new();
    let (archive, press) = (endpoint.archive(there).await, endpoint.press(here.options()).await);
    press.write("k", lines).await;
    press.delivered().await;
    (press, archive)
}

#[test]
fn s10_retry_holds_its_key_and_needs_no_operator() {
    run(async {
        for word in ["retry", "mail"] {
            let (here, there, breakage) = (Site::memory(), Site::fjall(), Breakage::new());
            let line = format!("{word} {}", breakage.0);
            let (press, archive) = pair(&here, &there, &[&line, "after"]).await;
            press.write("other", &["free"]).await;
            press.delivered().await;
            assert_eq!((archive.lines("k").await, archive.lines("other").await), (vec![], vec![id("free")]));
            assert_eq!(status(&archive, "inbox:press").await.parked, 2);
            breakage.mend();
            there.clock.run_for(&archive, DAY).await.unwrap();
            assert_eq!((archive.lines("k").await, letters(&archive).await), (vec![line, id("after")], vec![]));
        }
    });
}

#[test]
fn s10_park_holds_its_key_until_an_operator_retries_or_discards() {
    run(async {
        let (here, there, first, second) = (Site::memory(), Site::fjall(), Breakage::new(), Breakage::new());
        let lines = [&*format!("park {}", first.0), &*format!("park {}", second.0), "after"];
        let (_press, archive) = pair(&here, &there, &lines).await;
        let parked = letters(&archive).await.remove(0);
        assert_eq!(
            parked.to_string(),
            "inbox:press at position 1 (the service press published journal.noted for journal/k): ask someone"
        );
        assert_eq!((parked.parks_its_key, parked.retry_at), (true, None));
        archive.dead_letters().retry(&parked).await.unwrap_err();
        first.mend();
        there.clock.run_for(&archive, DAY).await.unwrap();
        assert_eq!(archive.lines("k").await, [""; 0]);

        archive.dead_letters().retry(&parked).await.unwrap();
        archive.settle().await.unwrap();
        archive.dead_letters().discard(&letters(&archive).await[0]).await.unwrap();
        archive.settle().await.unwrap();
        assert_eq!((archive.lines("k").await, letters(&archive).await), (vec![id(lines[0]), id("after")], vec![]));
    });
}

#[test]
fn s10_terminal_a_panic_and_a_refusal_hold_up_nothing() {
    run(async {
        let (here, there, breakage) = (Site::memory(), Site::fjall(), Breakage::new());
        let (press, archive) = pair(&here, &there, &[]).await;
        archive.ask(&id("ann"), Open).await.unwrap();
        let (terminal, panic) = (format!("terminal {}", breakage.0), format!("panic {}", breakage.0));
        press.write("k", &[&terminal, &panic, "curse ann", "deposit nobody", "after"]).await;
        press.delivered().await;
        assert_eq!(archive.lines("k").await, ["deposit nobody", "after"]);
        let letters = letters(&archive).await;
        assert_eq!(letters.len(), 4);
        for (letter, reason) in letters.iter().zip(["never", "in the archive", "in the handler", "NOT_FOUND"]) {
            assert!(letter.reason.contains(reason) && !letter.parks_its_key && letter.retry_at.is_none(), "{letter:?}");
        }
    });
}

#[test]
fn s10_an_inbound_dead_letter_can_be_retried_until_a_later_event_has_taken_effect() {
    run(async {
        let (here, there, breakage) = (Site::memory(), Site::fjall(), Breakage::new());
        let line = format!("terminal {}", breakage.0);
        let (_press, archive) = pair(&here, &there, &[&line, "later", &line]).await;
        let [overtaken, last] = letters(&archive).await.try_into().unwrap();
        breakage.mend();
        assert!(archive.dead_letters().retry(&overtaken).await.unwrap_err().to_string().contains("a later event"));
        archive.dead_letters().retry(&last).await.unwrap();
        archive.dead_letters().discard(&overtaken).await.unwrap();
        assert_eq!((archive.lines("k").await, letters(&archive).await), (vec![id("later"), line], vec![]));
    });
}

#[test]
fn s10_an_outbound_dead_letter_that_was_overtaken_is_ignored_and_says_so() {
    run(async {
        let (here, there, breakage) = (Site::fjall(), Site::fjall(), Breakage::new());
        let line = format!("unprintable {}", breakage.0);
        let (press, archive) = pair(&here, &there, &[&line, "later", &line]).await;
        let [overtaken, last] = letters(&press).await.try_into().unwrap();
        assert_eq!((&*overtaken.consumer, overtaken.parks_its_key), ("outbox:archive", false));
        breakage.mend();
        assert!(press.dead_letters().retry(&overtaken).await.unwrap_err().to_string().contains("ignored it"));
        press.dead_letters().retry(&last).await.unwrap();
        press.dead_letters().discard(&overtaken).await.unwrap();
        assert_eq!((archive.lines("k").await, letters(&press).await), (vec![id("later"), line], vec![]));
    });
}

#[test]
fn s10_an_event_that_is_too_large_holds_its_key_at_the_producer() {
    run(async {
        let (here, there, breakage) = (Site::fjall(), Site::fjall(), Breakage::new());
        let line = format!("huge {}", breakage.0);
        let (press, archive) = pair(&here, &there, &[&line, "after"]).await;
        assert_eq!((status(&press, "outbox:archive").await.parked, archive.lines("k").await), (2, vec![]));
        breakage.mend();
        here.clock.run_for(&press, DAY).await.unwrap();
        assert_eq!(archive.lines("k").await, [&line, "after"]);
    });
}

#[test]
fn s10_a_dead_letter_is_durable_before_it_is_overtaken() {
    run(async {
        let (here, there, endpoint) = (Site::memory(), Site::memory(), Endpoint::new());
        let press = Press::open(here.options()).await.unwrap();
        press.write("k", &[&format!("terminal {}", Breakage::new().0), "later"]).await;
        press.shutdown().await.unwrap();
        there.faults.hold(Commits::Of("inbox:press"));
        let (archive, press) = (endpoint.archive(&there).await, endpoint.press(here.options()).await);
        there.faults.holding().await;
        assert_eq!((archive.lines("k").await, status(&press, "outbox:archive").await.lag), (vec![], 2));
        there.faults.release();
        press.delivered().await;
        assert_eq!((archive.lines("k").await, letters(&archive).await.len()), (vec![id("later")], 1));
    });
}

#[test]
fn s10_an_outbox_shows_its_trouble_also_behind_records_that_are_not_for_it() {
    use super::offices::{Assign, Counted, Counter, Install, Team};

    #[bombay::command_bus(routes(Counter: [Install], Team: [Assign]), outbox(Counter: [Counted]))]
    struct Mixed;

    impl bombay::integration::Publishes<Counter, Counted> for Mixed {
        const TO: &'static [&'static str] = &["absent"];

        fn publish(recorded: &bombay::Recorded<Counter>) -> Option<Counted> {
            super::offices::Till::publish(recorded)
        }
    }

    run(async {
        let options = Site::memory().options().integration("till", Endpoint::new().listen());
        let bus = Mixed::open(options).await.unwrap();
        for number in 0..3 {
            bus.ask(&id("team"), Assign::one(number, "ann")).await.unwrap();
        }
        bus.ask(&id("c"), Install).await.unwrap();
        until(async || status(&bus, "outbox:absent").await.trouble.is_some()).await;
    });
}
