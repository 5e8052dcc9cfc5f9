//! A window sets one tenant aside, and goes on for the others.

use super::*;
use crate::tenants::Pair;

/// Writes each text under its first letter, and lets the sink take it.
async fn write(desk: &Desk, tenant: &str, texts: &[&str]) {
    for text in texts {
        desk.tenant(tenant).ask(&id(&text[..1]), Write(id(text))).await.unwrap();
    }
    sleep(MOMENT).await;
}

fn stopping() -> ConsumerOptions {
    side_by_side().on_failure(OnFailure::Stop)
}

#[tokio::test(start_paused = true)]
async fn while_a_stopped_tenants_last_call_runs_only_the_other_tenants_get_new_ones() {
    let (index, breakage) = (Index::holding(&["a1"]), Breakage::new());
    let desk = Desk::with(Site::memory().options(), stopping(), &index).await;
    write(&desk, "sick", &["a1", &breakage.0]).await;
    write(&desk, "sick", &["c1"]).await;
    write(&desk, "well", &["d1"]).await;
    assert_eq!(index.given(), ["a1", &breakage.0, "d1"]);
}

#[tokio::test(start_paused = true)]
async fn a_resumed_tenant_catches_up_in_order_while_a_call_for_another_hangs() {
    let (index, breakage) = (Index::holding(&["slow"]), Breakage::new());
    let desk = Desk::with(Site::memory().options(), stopping(), &index).await;
    write(&desk, "sick", &[&breakage.0]).await;
    write(&desk, "sick", &["b2"]).await;
    write(&desk, "well", &["slow"]).await;
    breakage.mend();
    desk.tenant("sick").resume(INDEX).await.unwrap();
    write(&desk, "sick", &["b3"]).await;
    assert_eq!(index.given(), [&breakage.0, "slow", &breakage.0, "b2", "b3"]);
}

#[tokio::test(start_paused = true)]
async fn an_overtaken_event_of_a_tenant_that_is_being_moved_keeps_no_other_from_settling() {
    let (pair, index, breakage) = (Pair::of(Site::memory()), Index::default(), Breakage::new());
    let desk = Desk::with(pair.options(), stopping(), &index).await;
    write(&desk, "north", &[&breakage.0]).await;
    assert_eq!(overtaken(&pair.0).await, 1);
    pair.1.faults.hold(Commits::OfCommands);
    let meanwhile = async {
        pair.1.faults.holding().await;
        write(&desk, "south", &["a1"]).await;
        assert_eq!(tokio::time::timeout(SECOND, desk.tenant("south").settle()).await, Ok(Ok(())));
        pair.1.faults.release();
    };
    let tenants = desk.tenants();
    tokio::join!(tenants.move_to("north", "east"), meanwhile).0.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_new_sink_reads_past_the_notes_of_an_earlier_move() {
    let (pair, index) = (Pair::of(Site::memory()), Index::default());
    let bank = pair.0.bank_with(|_| pair.options()).await;
    bank.tenant("north").ask(&id("a"), Write(id("before"))).await.unwrap();
    bank.tenants().move_to("north", "east").await.unwrap();
    bank.tenant("south").ask(&id("a"), Write(id("after"))).await.unwrap();
    bank.shutdown().await.unwrap();
    Desk::with(pair.options(), side_by_side(), &index).await.settle().await.unwrap();
    let mut given = index.given();
    given.sort();
    assert_eq!(given, ["after", "before"]);
}

#[tokio::test(start_paused = true)]
async fn a_tenant_whose_large_events_fill_the_window_gives_way_after_a_second_and_a_crash_then_loses_none() {
    let (site, index) = (Site::memory(), Index::holding(&["a1", "slow"]));
    let desk = Desk::with(site.options(), side_by_side(), &index).await;
    write(&desk, "calm", &["slow"]).await;
    write(&desk, "busy", &["a1"]).await;
    for _ in 0..17 {
        write(&desk, "busy", &[&"a".repeat(1_000_000)]).await;
    }
    write(&desk, "calm", &["c1"]).await;
    // Two more commits are stored: that of the slow call, and the one that sets the tenant aside.
    site.faults.freeze_at(Commits::Of(INDEX), 4);
    index.held.send_replace([id("a1")].into());
    sleep(SECOND * 9 / 10).await;
    assert_eq!(index.given(), ["slow", "a1"]);
    sleep(SECOND / 5).await;
    assert_eq!(index.given(), ["slow", "a1", "c1"]);

    desk.shutdown().await.unwrap();
    assert_eq!(site.faults.held(), 1);
    let _desk = Desk::with(bombay::Options::new(site.store.clone()), side_by_side(), &index).await;
    sleep(MOMENT).await;
    assert!(index.given()[3..] == ["a1", "c1"]);
}
