//! Transactions, gates and unique values on several nodes in one process.

use bombay::__private::{Commits, Faults};
use bombay::{Cluster, Options, Reason};
use futures_util::future::join_all;

use super::vault::without_rule::OldVault;
use super::vault::*;
use crate::cluster::Rig;
use crate::site::{run, until};

async fn join(rig: &mut Rig) -> Vault {
    Vault::open(rig.site.options().cluster(rig.cluster())).await.unwrap()
}

fn wallets() -> Vec<String> {
    (0..16).map(|number| format!("w{number}")).collect()
}

#[test]
fn r03_transactions_from_every_node_meet_at_busy_aggregates_without_a_deadlock() {
    run(async {
        let (mut rig, wallets) = (Rig::new(), wallets());
        let nodes = [join(&mut rig).await, join(&mut rig).await, join(&mut rig).await];
        rig.spread_over(3).await;
        wallets.iter().fold(nodes[0].transaction(), |all, wallet| all.ask(wallet, Open(1_000))).await.unwrap();
        join_all((0..24).map(async |client: usize| {
            let (node, mut random) = (&nodes[client % 3], fastrand::Rng::with_seed(client as u64));
            for _ in 0..10 {
                let [from, to, third] = [(); 3].map(|()| &wallets[random.usize(..16)]);
                let receipts = node.transfer(from, to, 2).ask(third, Sign).await.unwrap();
                let direct =
                    nodes[random.usize(..3)].ask(to, Sign).principal("ann").fact("branch", "north").await.unwrap();
                assert!(direct.version() > receipts[1].version());
            }
        }))
        .await;
        for node in &nodes {
            let balances =
                join_all(wallets.iter().map(async |wallet| node.query(wallet, Balance).await.unwrap())).await;
            assert_eq!(balances.iter().sum::<u64>(), 16_000);
        }
        for wallet in &wallets {
            let events = nodes[0].history::<Wallet>(wallet).await.unwrap();
            assert!(events.is_sorted_by(|a, b| a.metadata.hlc() < b.metadata.hlc()));
            for event in events {
                if let WalletEvent::Signed { by, branch, .. } = event.event {
                    assert_eq!(by.is_some(), branch.is_some(), "the facts go along to the holder");
                }
            }
            nodes[1].ask(wallet, Freeze(true)).fact("role", "teller").await.unwrap();
            assert_eq!(nodes[2].allows::<Debit>(wallet).await.unwrap_err().refusal(), Some(&No::Frozen));
        }
    });
}

#[test]
fn r03_a_reservation_expires_and_the_commit_that_comes_after_it_is_decided_again() {
    run(async {
        let (mut rig, wallets, faults) = (Rig::new(), wallets(), Faults::default());
        let short = |cluster: Cluster| cluster.lease(std::time::Duration::from_secs(3));
        let holder = Vault::open(rig.site.options().cluster(short(rig.cluster()))).await.unwrap();
        let options = Options::new(bombay::Store::from(rig.schema.store()).with_faults(&faults));
        let slow = Vault::open(options.cluster(short(rig.cluster()))).await.unwrap();
        rig.spread_over(2).await;
        wallets.iter().fold(holder.transaction(), |all, wallet| all.ask(wallet, Open(1))).await.unwrap();

        faults.hold(Commits::OfCommands);
        let emptying = wallets.iter().fold(slow.transaction(), |all, wallet| all.ask(wallet, Debit(1)));
        let overtaking = async {
            faults.holding().await;
            // Those that the slow node holds wait for it. The first answer comes when its reservation has expired.
            let debits = wallets.iter().map(|wallet| holder.ask(wallet, Debit(1)).into_future());
            let (first, _, rest) = futures_util::future::select_all(debits).await;
            first.unwrap();
            faults.release();
            join_all(rest).await.into_iter().for_each(|sent| drop(sent.unwrap()));
        };
        let (emptied, ()) = tokio::join!(emptying.into_future(), overtaking);
        let reason = emptied.unwrap_err().refusal().unwrap().reason::<Wallet>();
        assert_eq!(reason, Some(Reason::Domain(No::Short { cents_left: 0 })));
    });
}

#[test]
fn r02_a_rule_that_comes_with_a_rolling_deploy_makes_up_for_what_the_old_nodes_wrote() {
    run(async {
        let (mut rig, wallets) = (Rig::new(), wallets());
        let old = OldVault::open(rig.site.options().cluster(rig.cluster())).await.unwrap();
        for wallet in &wallets {
            old.transaction().ask(wallet, Open(0)).ask(wallet, name(&format!("first {wallet}"))).await.unwrap();
        }
        let new = join(&mut rig).await;
        rig.spread_over(2).await;
        for wallet in &wallets {
            old.ask(wallet, name(&format!("second {wallet}"))).await.unwrap();
        }
        old.shutdown().await.unwrap();
        for wallet in &wallets {
            until(async || new.holder_of(&format!("second {wallet}")).await.as_ref() == Some(wallet)).await;
            assert_eq!(new.holder_of(&format!("first {wallet}")).await, None);
        }
    });
}
