//! What a runner tells of itself, and where a projection's batch ends.

use bombay::ViewState;

use super::*;

const STATEMENT: &str = "projection:statement@1";

async fn state(bank: &Bank, tenant: &str) -> ViewState {
    bank.tenant(tenant).view::<Statement>().state().await.unwrap()
}

async fn poison(bank: &Bank, breakage: &Breakage) {
    bank.tenant("sick").ask(&id("a"), Open).await.unwrap();
    bank.tenant("sick").ask(&id("a"), Remark(breakage.text())).await.unwrap();
    bank.tenant("well").ask(&id("a"), Open).await.unwrap();
    sleep(MOMENT).await;
}

#[tokio::test(start_paused = true)]
async fn a_parked_event_shows_in_the_status_and_the_views_of_its_own_tenant_only() {
    let bank = Site::memory().bank().await;
    poison(&bank, &Breakage::new()).await;
    for (tenant, expected) in [("sick", (1, ViewState::Stalled)), ("well", (0, ViewState::Current))] {
        let parked = bank.tenant(tenant).consumers().await.unwrap().iter().map(|status| status.parked).sum::<usize>();
        assert_eq!((parked, state(&bank, tenant).await), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_restart_a_view_is_building_only_for_the_tenant_that_has_to_catch_up() {
    let (site, breakage) = (Site::memory(), Breakage::new());
    let bank = site
        .bank_with(|options| options.consumer::<Statement>(ConsumerOptions::default().on_failure(OnFailure::Stop)))
        .await;
    poison(&bank, &breakage).await;
    bank.shutdown().await.unwrap();
    breakage.mend();
    site.faults.hold(Commits::Of(STATEMENT));
    let bank = site.bank().await;
    site.faults.holding().await;
    assert_eq!((state(&bank, "sick").await, state(&bank, "well").await), (ViewState::Building, ViewState::Current));
}

#[tokio::test(start_paused = true)]
async fn a_view_that_lags_stays_current_and_shows_all_of_a_transaction_that_is_larger_than_its_batch() {
    let site = Site::memory();
    let bank = site.bank_with(|options| options.consumers(ConsumerOptions::default().commit_every(1))).await;
    let (ann, bob) = (bank.opened("ann").await, bank.opened("bob").await);
    bank.settle().await.unwrap();
    // The projection stores two more batches, and reads the second once the log has a record after the transaction.
    site.faults.hold(Commits::Of(STATEMENT));
    site.faults.freeze_at(Commits::Of(STATEMENT), 4);
    bank.ask(&ann, Deposit(1)).await.unwrap();
    site.faults.holding().await;
    bank.transaction().ask(&ann, Withdraw(1)).ask(&bob, Deposit(1)).await.unwrap();
    bank.ask(&bob, Deposit(1)).await.unwrap();
    site.faults.release();
    sleep(MOMENT).await;
    let view = bank.view::<Statement>();
    let events = Vec::from_iter(view.range(..).await.unwrap().iter().map(|(_, row)| row.events));
    assert_eq!((events, view.lag().await, view.state().await), (vec![3, 2], Ok(1), Ok(ViewState::Current)));
}

#[cfg(feature = "service")]
#[tokio::test(start_paused = true)]
async fn a_paused_projection_goes_on_when_it_is_resumed() {
    use crate::service::{MEMBER, Trusting, client::Client};

    let bank = Site::memory().bank().await;
    let service = bombay::service::Service::new("bank", Trusting).console(MEMBER);
    let client = Client(service.router(&bank).unwrap(), id("ann"));
    let (status, answer) = client.call("POST", "/console/api/actions", serde_json::json!({ "pause": STATEMENT })).await;
    assert_eq!(status, 200, "{answer}");
    let ann = bank.opened("ann").await;
    assert!(matches!(bank.settle().await, Err(Error::Stopped { .. })));
    bank.resume(STATEMENT).await.unwrap();
    assert_eq!(bank.statement(&ann).await.events, 1);
}
