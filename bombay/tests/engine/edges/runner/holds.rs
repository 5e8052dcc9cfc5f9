//! Pausing and rebuilding a projection, which an operator does through the console.

use bombay::service::Service;
use bombay::wiring::CommandBus;
use bombay::{Bus, ViewState};
use serde_json::{Value, json};

use super::{STATEMENT, rest, run_paused};
use crate::bank::*;
use crate::service::client::Client;
use crate::service::{MEMBER, Trusting};
use crate::site::Site;
use crate::views::tasks::{EarlierOffice, Edit, Office, Task};

async fn act<B: CommandBus>(bus: &Bus<B>, action: Value) {
    let router = Service::new("console", Trusting).console(MEMBER).router(bus).unwrap();
    let (status, text) = Client(router, id("ann")).call("POST", "/console/api/actions", action).await;
    assert_eq!(status, 200, "{text}");
}

#[test]
fn a_paused_projection_folds_nothing_until_it_is_resumed() {
    run_paused(async {
        let bank = Site::memory().bank().await;
        act(&bank, json!({ "pause": STATEMENT })).await;
        let ann = bank.opened("ann").await;
        rest().await;
        assert_eq!(bank.view::<Statement>().get(&ann).await, Ok(None));
        assert_eq!(bank.view::<Statement>().state().await, Ok(ViewState::Stalled));
        act(&bank, json!({ "resume": STATEMENT })).await;
        assert_eq!(bank.statement(&ann).await.events, 1);
    });
}

#[test]
fn a_rebuild_folds_each_event_once_more_and_a_restart_does_not_repeat_it() {
    run_paused(async {
        let site = Site::memory();
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        bank.ask(&ann, Deposit(1)).await.unwrap();
        bank.settle().await.unwrap();
        let before = site.faults.rows_written();
        act(&bank, json!({ "rebuild": { "projection": STATEMENT, "force": false } })).await;
        assert_eq!(bank.statement(&ann).await.events, 2);
        assert_eq!(site.faults.rows_written() - before, 2, "the row is deleted, and written anew");

        let bank = site.restart(bank).await;
        bank.ask(&ann, Deposit(1)).await.unwrap();
        assert_eq!(bank.statement(&ann).await.events, 3);
    });
}

#[test]
fn a_reader_does_not_wait_for_an_index_that_a_paused_projection_is_not_building() {
    run_paused(async {
        let site = Site::memory();
        let earlier = EarlierOffice::open(site.options()).await.unwrap();
        earlier.ask(&0, Edit(vec![(0, Some(Task::plain("ann", 1)))])).await.unwrap();
        earlier.settle().await.unwrap();
        act(&earlier, json!({ "pause": "task" })).await;
        earlier.shutdown().await.unwrap();

        let office = Office::open(site.options()).await.unwrap();
        rest().await;
        let page = office.view::<Task>().caught_up().by(Task::QUEUE).page(None, 5).await.unwrap();
        assert!(page.is_building);
    });
}
