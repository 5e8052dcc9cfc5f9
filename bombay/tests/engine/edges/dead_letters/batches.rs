//! Where a batch ends, and when it is worth a commit.

use bombay::__private::{Commits, Mishap};

use super::*;

/// Leaves what `write` stores in the log, with nothing of it in the statements.
async fn leave_backlog(site: &Site, write: impl AsyncFnOnce(&Bank)) {
    site.faults.hold(Commits::Of(STATEMENT));
    let bank = site.bank().await;
    write(&bank).await;
    bank.shutdown().await.unwrap();
    site.faults.release();
}

#[test]
fn a_batch_shrinks_to_a_quarter_with_each_failure_and_grows_back_by_an_eighth_and_one() {
    run_paused(async {
        let site = Site::memory();
        leave_backlog(&site, async |bank| {
            for account in 0..64 {
                bank.opened(&account.to_string()).await;
            }
        })
        .await;
        (0..3).for_each(|_| site.faults.plan(Commits::Of(STATEMENT), Mishap::Lost));
        site.bank().await.settle().await.unwrap();
        assert_eq!(site.faults.commits_of(STATEMENT), 3 + 11, "64, 16 and 4 fail; then 1 to 8, 10, 12 and the last 6");
    });
}

#[test]
fn one_batch_goes_past_all_the_tenants_for_which_it_stops() {
    run_paused(async {
        let site = Site::memory();
        leave_backlog(&site, async |bank| {
            for tenant in ["ailing", "ill", "sick"] {
                poison(&bank.tenant(tenant), "ann", &Breakage::new()).await;
            }
            bank.tenant("well").ask(&id("ann"), Open).await.unwrap();
        })
        .await;
        let well = site.bank_with(policy(OnFailure::Stop)).await.tenant("well");
        assert!(well.view::<Statement>().caught_up().get(&id("ann")).await.unwrap().is_some());
        assert_eq!(site.faults.commits_of(STATEMENT), 1);
    });
}

#[test]
fn a_shutdown_does_not_end_a_projections_batch_in_the_middle_of_a_transaction() {
    run_paused(async {
        let (site, ann) = (Site::memory(), id("ann"));
        leave_backlog(&site, async |bank| _ = bank.transaction().ask(&ann, Open).ask(&ann, Deposit(1)).await.unwrap())
            .await;
        site.faults.hold_reads_from_the_start();
        let bank = site.bank().await;
        idle().await;
        let release = async {
            idle().await;
            site.faults.release();
        };
        tokio::join!(bank.shutdown(), release).0.unwrap();
        let bank = site.bank_with(Options::read_only).await;
        assert_eq!(bank.view::<Statement>().get(&ann).await.unwrap().unwrap().events, 2);
    });
}

#[test]
fn records_that_are_for_other_consumers_cost_one_commit_in_ten_thousand_positions() {
    run_paused(async {
        let site = Site::memory();
        let bank = site.bank().await;
        for commits in [0, 1, 1] {
            // Each of these takes 101 positions.
            for _ in 0..60 {
                site.faults.plan(Commits::OfCommands, Mishap::LeavesGap);
                bank.ask(&id("k"), Write(id("a line"))).await.unwrap();
                bank.settle().await.unwrap();
            }
            assert_eq!([STATEMENT, "sink:search"].map(|consumer| site.faults.commits_of(consumer)), [commits; 2]);
        }
    });
}

#[cfg(feature = "cluster")]
mod outbox {
    use super::*;
    use crate::integration::services::{Archive, Endpoint, Press, letters};
    use crate::site::run;

    const OUTBOX: &str = "outbox:archive";

    /// Writes the lines under one key, and only then connects the press.
    async fn connect_after(here: &Site, lines: &[&str]) -> (Press, Archive) {
        let (press, endpoint) = (Press::open(here.options()).await.unwrap(), Endpoint::new());
        press.write("k", lines).await;
        press.shutdown().await.unwrap();
        let archive = endpoint.archive(&Site::memory()).await;
        (endpoint.press(here.options()).await, archive)
    }

    #[test]
    fn an_outbox_commits_all_that_one_frame_has_delivered_together() {
        run(async {
            let here = Site::memory();
            let (press, archive) = connect_after(&here, &["a line"; 20]).await;
            press.delivered().await;
            // Batches shrink while the session is not up yet, at worst to 1, 2, 3, 4, 5 and 5 lines.
            assert!(here.faults.commits_of(OUTBOX) <= 6);
            assert_eq!(archive.lines("k").await.len(), 20);
        });
    }

    #[test]
    fn an_outbox_stores_a_dead_letter_before_it_sends_a_later_event_of_its_key() {
        run(async {
            let here = Site::memory();
            let (press, archive) = connect_after(&here, &["first"]).await;
            press.delivered().await;
            here.faults.hold(Commits::Of(OUTBOX));
            let (key, unprintable) = (id("k"), format!("unprintable {}", Breakage::new().0));
            press.transaction().ask(&key, Write(unprintable)).ask(&key, Write(id("later"))).await.unwrap();
            here.faults.holding().await;
            archive.settle().await.unwrap();
            assert_eq!(archive.lines("k").await, ["first"]);
            here.faults.release();
            press.delivered().await;
            assert_eq!((archive.lines("k").await, letters(&press).await.len()), (vec![id("first"), id("later")], 1));
        });
    }

    #[test]
    fn an_outbox_does_not_send_what_waits_behind_a_dead_letter_of_an_earlier_batch() {
        run(async {
            let (press, archive) = connect_after(&Site::memory(), &[&format!("huge {}", Breakage::new().0)]).await;
            press.delivered().await;
            press.write("k", &["later"]).await;
            press.delivered().await;
            assert_eq!((archive.lines("k").await, letters(&press).await.len()), (vec![], 2));
        });
    }
}
