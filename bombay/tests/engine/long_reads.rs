//! Long reads of the embedded store stay off the async workers.

use futures_util::future::join_all;

use crate::bank::*;
use crate::site::Site;

#[test]
fn a_long_read_runs_on_a_blocking_thread_and_shutting_down_waits_for_it() {
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).enable_all().build().unwrap();
    runtime.block_on(async {
        let site = Site::fjall();
        let (bank, accounts) = (site.bank().await, (0..200).map(|number| number.to_string()).collect::<Vec<_>>());
        join_all(accounts.iter().map(|account| bank.opened(account))).await;
        bank.settle().await.unwrap();

        let (release, held) = std::sync::mpsc::channel::<()>();
        let occupied = tokio::task::spawn_blocking(move || held.recv());
        {
            let view = bank.view::<Statement>();
            let reading = std::pin::pin!(view.range(..));
            assert!(futures_util::poll!(reading).is_pending(), "the only blocking thread is taken");
        }
        drop((release, occupied));
        let bank = site.restart(bank).await;
        assert_eq!(bank.view::<Statement>().range(..).await.unwrap().len(), 200);
    });
}
