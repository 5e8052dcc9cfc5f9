//! Three real processes under load, through every kind of failure, and a check of what they recorded.
//! `.ci/cluster` runs it. Each node is this test binary again, told by its environment to be one.

mod check;
mod claims;
mod moves;
mod node;
pub mod proxy;
mod rig;

use std::process::Command;

use self::node::Load;
use self::rig::{Rig, wait};
use crate::postgres::texts;

async fn kill_and_freeze(rig: &mut Rig, killed: usize) {
    let others = [(killed + 1) % 3, (killed + 2) % 3];
    rig.phase("kill -9", async |rig| {
        rig.signal(killed, "KILL");
        rig.spread_over(2).await;
        rig.progress(&others).await;
        rig.start(killed);
    })
    .await;
    rig.phase("SIGSTOP past the lease", async |rig| rig.freeze(others[0]).await).await;
    rig.phase("SIGSTOP inside a commit", async |rig| {
        // While this holds the lock, the node's commit is in the server and cannot finish.
        let waiting = "SELECT pid::text FROM pg_stat_activity WHERE application_name = 'node0' AND wait_event = 'advisory' AND query LIKE '%write_group%'";
        let (holder, watcher) = (rig.sql().await, rig.sql().await);
        tokio::spawn(async move { holder.batch_execute("SELECT take_turn(), pg_sleep(600)").await });
        wait(async || !texts(&watcher, waiting).await.is_empty()).await;
        rig.signal(0, "STOP");
        let release = "SELECT pg_cancel_backend(pid)::text FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
        wait(async || !texts(&watcher, release).await.is_empty()).await;
        rig.freeze(0).await;
    })
    .await;
}

async fn one_round(rig: &mut Rig) {
    kill_and_freeze(rig, 0).await;
    rig.phase("cut off from everything", async |rig| {
        rig.cut(true, true);
        rig.spread_over(2).await;
        rig.progress(&[0, 1]).await;
        rig.cut(false, false);
    })
    .await;
    rig.phase("cut off from the other nodes", async |rig| {
        let failures = rig.failures();
        rig.cut(true, false);
        rig.until(|rig| rig.failures() > failures).await;
        rig.cut(false, false);
    })
    .await;
    rig.phase("PostgreSQL restart", async |rig| {
        assert!(Command::new("../.ci/postgres").arg("restart").arg(&rig.folder).status().unwrap().success());
    })
    .await;
    let failures = rig.phase("rolling restart", async |rig| {
        for node in 0..3 {
            rig.stop(node).await;
            rig.start(node);
            rig.steady().await;
        }
    });
    assert_eq!(failures.await, 0, "a command failed during the rolling restart");
}

fn rounds() -> usize {
    std::env::var("BOMBAY_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap())
}

/// What the checker found wrong.
fn chaos(is_fenced: bool, rounds: usize) -> Vec<String> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut rig = Rig::new(Load::Bank { is_fenced }).await;
        for _ in 0..rounds {
            match is_fenced {
                true => one_round(&mut rig).await,
                false => drop(rig.phase("SIGSTOP past the lease", async |rig| rig.freeze(1).await).await),
            }
        }
        rig.stop_all().await;
        check::violations(&rig).await
    })
}

#[test]
#[ignore = "run by .ci/cluster"]
fn every_acknowledged_command_is_applied_once_through_every_failure() {
    assert_eq!(chaos(true, rounds()), [""; 0]);
}

#[test]
#[ignore = "run by .ci/cluster"]
fn r02_r03_one_claim_wins_and_transfers_keep_their_total_through_kills_and_freezes() {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut rig = Rig::new(Load::Claims).await;
        for round in 0..rounds() {
            kill_and_freeze(&mut rig, round % 3).await;
        }
        rig.stop_all().await;
        assert_eq!(claims::violations(&rig).await, [""; 0]);
    });
}

#[test]
#[ignore = "run by .ci/cluster"]
fn t05_a_tenant_moves_between_two_databases_under_load_and_through_kills() {
    let has = |cell: char| format!("EXISTS (SELECT FROM cells WHERE tab = 12 AND key = '{cell}nomad')");
    let (suspended, frozen) = (has('s'), format!("{} AND NOT {}", has('s'), has('w')));
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mut rig = Rig::new(Load::Moves).await;
        for _ in 0..rounds() {
            let draining = format!("{suspended} AND {}", has('w'));
            for (name, node, stage) in [
                ("kill -9 of the mover, with the tenant draining", 0, &draining),
                ("kill -9 of the mover, with the tenant frozen", 0, &frozen),
                ("kill -9 of another node", 1, &suspended),
            ] {
                rig.phase(name, async |rig| moves::kill_during_a_move(rig, node, stage).await).await;
            }
        }
        rig.stop_all().await;
        moves::check_ledgers(&rig).await;
    });
}

#[test]
#[ignore = "run by .ci/cluster"]
fn the_checker_fails_when_fencing_is_switched_off() {
    let caught =
        (0..5).find_map(|_| chaos(false, 1).into_iter().find(|violation| violation.contains("did not hold its lease")));
    println!("{}", caught.expect("the checker found nothing"));
}
