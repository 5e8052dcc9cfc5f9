//! A runner on a PostgreSQL that others change under it. Run these under `.ci/with-postgres`.

use bombay::__private::Commits;

use super::{CLERK, PATIENCE, STATEMENT, status, stopping};
use crate::bank::*;
use crate::cluster::Rig;
use crate::postgres::{Schema, texts};
use crate::site::{run, until};

/// Adds a node that holds on to whatever leases it is given, and does nothing.
const FROZEN_NODE: &str = "INSERT INTO nodes VALUES (1, 'leaving', '1 hour', now())";

#[test]
fn a_batch_that_comes_after_its_node_has_lost_the_lease_is_not_stored() {
    run(async {
        let schema = Schema::new();
        let (site, sql) = (schema.site(), schema.sql().await);
        let bank = site.bank().await;
        site.faults.hold(Commits::Of(STATEMENT));
        let ann = bank.opened("ann").await;
        site.faults.holding().await;
        sql.batch_execute(&format!("{FROZEN_NODE}; UPDATE leases SET holder = 1, epoch = epoch + 1")).await.unwrap();
        site.faults.release();
        bank.shutdown().await.unwrap();
        let reader = site.bank_with(bombay::Options::read_only).await;
        assert_eq!(reader.view::<Statement>().get(&ann).await, Ok(None));
    });
}

/// On one thread, the test holds the commits again before the runner can make its next one.
#[tokio::test]
async fn a_batch_from_before_a_restart_of_the_store_is_redone_and_does_not_count_as_a_failure() {
    let test = async {
        let schema = Schema::new();
        let (site, sql) = (schema.site(), schema.sql().await);
        let bank = site.bank().await;
        site.faults.hold(Commits::Of(STATEMENT));
        let ann = bank.opened("ann").await;
        site.faults.holding().await;
        // Five failures in a row would make it count as stalled.
        for _ in 0..5 {
            sql.batch_execute("REINDEX INDEX log_pkey").await.unwrap();
            bank.ask(&ann, Deposit(1)).await.unwrap();
            site.faults.release();
            until(async || site.faults.held() == 0).await;
            site.faults.hold(Commits::Of(STATEMENT));
            site.faults.holding().await;
            assert_eq!(bank.view::<Statement>().get(&ann).await, Ok(None));
        }
        assert_eq!(status(&bank, STATEMENT).await.trouble, None);
        site.faults.release();
        assert_eq!(bank.statement(&ann).await.events, 6);
    };
    tokio::time::timeout(PATIENCE, test).await.expect("the test is stuck");
}

#[test]
fn rows_that_have_lost_their_checkpoint_are_deleted_before_the_log_is_folded_again() {
    run(async {
        let schema = Schema::new();
        let bank = schema.site().bank().await;
        let ann = bank.opened("ann").await;
        bank.settle().await.unwrap();
        schema.sql().await.batch_execute(&format!("DELETE FROM cells WHERE key = '{STATEMENT}'")).await.unwrap();
        bank.ask(&ann, Deposit(1)).await.unwrap();
        assert_eq!(bank.statement(&ann).await.events, 2);
    });
}

/// Without its marks, only the checkpoints keep a tenant's records from being handled again.
#[test]
fn a_node_with_some_partitions_saves_all_their_checkpoints_only_when_a_tenant_rejoins() {
    run(async {
        let (mut rig, breakage, desk) = (Rig::new(), Breakage::new(), id(DESK));
        let alone = rig.site.bank_with(|options| options.consumers(stopping())).await;
        let north = alone.tenant("north");
        north.ask(&desk, Open).await.unwrap();
        for _ in 0..6 {
            north.ask(&desk, Instruct(Some(id("k")), Script::FailOn(breakage.text()))).await.unwrap();
        }
        until(async || status(&alone, CLERK).await.trouble.is_some()).await;
        alone.shutdown().await.unwrap();
        breakage.mend();

        let (sql, cluster) = (rig.schema.sql().await, rig.cluster());
        sql.batch_execute(&format!("{FROZEN_NODE}; UPDATE leases SET holder = 1 WHERE partition = 63")).await.unwrap();
        let _node = rig.site.bank_with(|options| options.cluster(cluster).consumers(stopping().commit_every(1))).await;
        let marks = "SELECT count(*)::text FROM cells WHERE key LIKE 'behind saga:clerk%'";
        until(async || texts(&sql, marks).await == ["1"]).await;
        let saves = (0..63).map(|partition| rig.site.faults.commits_of(&format!("{CLERK}\0{}", char::from(partition))));
        assert_eq!(saves.min(), Some(1));
    });
}
