//! An operator retries and discards dead letters while a window has other work.

use bombay::DeadLetter;

use super::*;
use crate::site::{run, until};

async fn letters(desk: &Desk) -> Vec<DeadLetter> {
    desk.dead_letters().list(None, 9).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_retry_makes_room_in_a_sink_that_has_stopped_at_its_bound_on_parked_events() {
    let (index, breakage) = (Index::default(), Breakage::new());
    let desk = Desk::with(Site::memory().options(), ConsumerOptions::default().max_parked(1), &index).await;
    desk.write(&[&breakage.0, "b2"]).await;
    assert!(matches!(desk.settle().await, Err(Error::Stopped { .. })));
    breakage.mend();
    desk.dead_letters().retry(&letters(&desk).await[0]).await.unwrap();
    desk.settle().await.unwrap();
    assert_eq!(index.given(), [&breakage.0, &breakage.0, "b2"]);
}

/// The second store stands for one that has been restored from a backup since the letter was listed.
#[tokio::test(start_paused = true)]
async fn a_dead_letter_whose_position_has_another_event_by_now_is_not_found() {
    let (index, breakage) = (Index::holding(&["a1"]), Breakage::new());
    let lost = Desk::with(Site::memory().options(), side_by_side(), &index).await;
    let restored = Desk::with(Site::memory().options(), side_by_side(), &index).await;
    lost.write(&[&breakage.0]).await;
    restored.write(&["a1"]).await;
    sleep(MOMENT).await;
    let (store, letter) = (restored.dead_letters(), letters(&lost).await.remove(0));
    assert_eq!(tokio::time::timeout(SECOND, store.retry(&letter)).await, Ok(Err(Error::NotFound)));
}

#[tokio::test(start_paused = true)]
async fn discarding_a_dead_letter_loses_no_other_retry_that_waits_for_its_commit() {
    let (site, index, slow, quick) = (Site::memory(), Index::default(), Breakage::new(), Breakage::new());
    let desk = Desk::with(site.options(), side_by_side(), &index).await;
    for (key, breakage) in [("a", &slow), ("b", &quick), ("c", &quick)] {
        desk.ask(&id(key), Write(breakage.text())).await.unwrap();
    }
    desk.settle().await.unwrap();
    let (store, first) = (desk.dead_letters(), letters(&desk).await.remove(0));
    quick.mend();
    index.held.send_replace([slow.text(), quick.text()].into());
    site.clock.set(site.clock.now() + SECOND);
    sleep(MOMENT).await;

    // Two retries end together, and each has a commit of its own. The request comes between those.
    site.faults.hold(Commits::Of(INDEX));
    index.held.send_replace([slow.text()].into());
    site.faults.holding().await;
    let releasing = async {
        sleep(MOMENT).await;
        site.faults.release();
    };
    tokio::join!(store.discard(&first), releasing).0.unwrap();
    sleep(MOMENT).await;
    assert_eq!((letters(&desk).await, index.given().len()), (vec![], 6));
}

/// Without marks, the failure cannot be committed before the slow call has ended.
#[test]
fn in_format_1_no_event_starts_after_a_failure_that_will_stop_the_sink_whatever_is_committed_or_discarded() {
    run(async {
        let (site, index, old, new) = (Site::in_format_1(), Index::default(), Breakage::new(), Breakage::new());
        let policy = |on_failure| side_by_side().skip_history().on_failure(on_failure);
        let desk = Desk::with(site.options(), policy(OnFailure::Skip), &index).await;
        desk.ask(&id("x"), Write(old.text())).await.unwrap();
        until(async || letters(&desk).await.iter().any(|letter| letter.consumer == INDEX)).await;
        desk.shutdown().await.unwrap();

        let index = Index::holding(&[&old.0, "a1", "slow"]);
        let desk = Desk::with(site.options(), policy(OnFailure::Stop), &index).await;
        let letter = letters(&desk).await.into_iter().find(|letter| letter.consumer == INDEX).unwrap();
        let store = desk.dead_letters();
        let meanwhile = async {
            index.until_given(1).await;
            desk.write(&["a1", "slow"]).await;
            index.until_given(3).await;
            index.held.send_replace([old.text(), id("slow")].into());
            desk.write(&[&new.0]).await;
            until(async || *index.failures.borrow() == 1).await;
            desk.write(&["c1"]).await;
            store.discard(&letter).await.unwrap();
            // A resume changes nothing here, and is answered only after the step that has discarded the letter.
            desk.resume(INDEX).await.unwrap();
        };
        assert_eq!(tokio::join!(store.retry(&letter), meanwhile).0, Err(Error::NotFound));
        index.release();
        assert!(matches!(desk.settle().await, Err(Error::Stopped { .. })));
        assert!(!index.given().contains(&id("c1")));
    });
}
