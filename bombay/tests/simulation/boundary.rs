//! Transactions and unique values. The simulation's own audit does most of the checking.

use bombay::testing::{Simulated, Simulation};
use bombay::{BoxError, CommandError};

use crate::vault::without_rule::OldVault;
use crate::vault::*;

const WALLETS: [&str; 4] = ["a", "b", "c", "d"];

fn answered<T, C, R: std::fmt::Display>(sent: Result<T, CommandError<C, R>>) -> Result<bool, BoxError> {
    match sent {
        Ok(_) => Ok(true),
        Err(CommandError::Refused(_)) => Ok(false),
        Err(error) => Err(error.to_string().into()),
    }
}

async fn transfers(sim: &Simulated<Vault>) -> Result<(), BoxError> {
    sim.transaction(|all| WALLETS.iter().fold(all, |all, wallet| all.ask(&id(wallet), Open(100)))).await?;
    sim.concurrently(4, async |client| {
        for round in 0..5 {
            let [from, to] = [(); 2].map(|()| WALLETS[sim.random(0..4)]);
            let payment = Payment::new(from, to, sim.random(1..120));
            match client {
                0 => answered(sim.start::<Pay>(&round.to_string(), payment).await)?,
                1 => answered(sim.ask(&payment.to, Require(payment.amount)).await)?,
                _ => answered(sim.transaction(|all| payment.add_to(all)).await)?,
            };
            if let Some(Ok(total)) = sim.call(Vault::total).await {
                assert!([(0, 0), (400, 4)].contains(&total), "the view has {total:?}");
            }
        }
        Ok(())
    })
    .await
}

#[test]
fn sim_r03_transfers_keep_their_total_at_every_read() {
    for nodes in [3, 1] {
        Simulation::new(Vault::open).nodes(nodes).seeds(0..40).run(async |sim| {
            transfers(sim).await?;
            assert_eq!(sim.settle().await.balances(WALLETS).await.iter().sum::<u64>(), 400);
            Ok(())
        });
    }
}

#[test]
fn sim_r03_the_audit_passes_transfers_that_assert_nothing_themselves() {
    Simulation::new(Vault::open).nodes(3).seeds(0..20).run(async |sim| {
        sim.transaction(|all| WALLETS.iter().fold(all, |all, wallet| all.ask(&id(wallet), Open(100)))).await?;
        sim.concurrently(4, async |_| {
            for _ in 0..5 {
                let payment = Payment::new(WALLETS[sim.random(0..4)], WALLETS[sim.random(0..4)], 1);
                sim.transaction(|all| payment.add_to(all)).await?;
            }
            Ok(())
        })
        .await
    });
}

#[test]
fn sim_r02_of_racing_claims_one_wins() {
    for nodes in [3, 1] {
        Simulation::new(Vault::open).nodes(nodes).seeds(0..40).run(async |sim| {
            let winners = std::cell::Cell::new(0);
            sim.concurrently(4, async |client| {
                let wallet = id(WALLETS[client as usize]);
                sim.ask(&wallet, Open(0)).await?;
                for _ in 0..3 {
                    answered(sim.ask(&wallet, name(["ace", "bee"][sim.random(0..2)])).await)?;
                }
                let has_won = match client {
                    0 => answered(sim.ask(&1, Found(vec![id("cup")])).await)?,
                    1 => {
                        answered(sim.transaction(|all| all.ask(&wallet, name("cup")).ask(&2, Found(Vec::new()))).await)?
                    }
                    _ => answered(sim.ask(&wallet, name("cup")).await)?,
                };
                winners.set(winners.get() + u32::from(has_won));
                Ok(())
            })
            .await?;
            assert_eq!(winners.get(), 1);
            Ok(())
        });
    }
}

#[test]
fn sim_transactions_and_unique_values_agree_with_a_store_that_goes_back() {
    Simulation::new(Vault::open).nodes(2).rewinds().seeds(50..80).run(async |sim| {
        sim.concurrently(3, async |_| {
            for _ in 0..6 {
                bombay::sleep(std::time::Duration::from_millis(sim.random(0..2_000))).await;
                let ([from, to], handle) =
                    ([(); 2].map(|()| id(WALLETS[sim.random(0..4)])), ["ace", "bee"][sim.random(0..2)]);
                let _ = sim.ask(&from, Open(9)).await;
                let _ = sim.transaction(|all| Payment::new(&from, &to, 1).add_to(all).ask(&to, name(handle))).await;
            }
            Ok(())
        })
        .await
    });
}

#[test]
fn sim_r02_a_rule_is_right_after_a_rolling_deploy_and_a_rollback() {
    Simulation::new(Vault::open).nodes(3).seeds(0..20).run_after(OldVault::open, async |old, new| {
        for wallet in WALLETS {
            old.ask(&id(wallet), Open(0)).await?;
        }
        for (round, new_nodes) in [1, 3, 2, 0, 2].into_iter().enumerate() {
            new.deploy_on(new_nodes).await;
            for wallet in WALLETS {
                old.ask(&id(wallet), name(&format!("{wallet}{}", round % 3))).await?;
            }
        }
        Ok(())
    });
}
