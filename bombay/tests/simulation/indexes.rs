//! Indexes under crashes, while releases with different ones take turns and run side by side.

use bombay::BoxError;
use bombay::testing::{Simulated, Simulation};

use crate::tasks::{EarlierOffice, Edit, Office, Raise, Task};

fn edit(seed: u64) -> Edit {
    let random = &mut fastrand::Rng::with_seed(seed);
    Edit((0..3).map(|_| (random.u32(..6), (random.u8(..5) > 0).then(|| Task::random(random)))).collect())
}

/// The simulation's own audit compares the entries with those of a fresh fold.
async fn workload(old: &Simulated<EarlierOffice>, new: &Simulated<Office>, nodes: usize) -> Result<(), BoxError> {
    old.concurrently(5, async |client| {
        for _ in 0..4 {
            match client {
                0 if old.random(0..3) == 0 => old.deploy_on(old.random(1..nodes + 1)).await,
                0 => new.deploy_on(new.random(1..nodes + 1)).await,
                _ => {
                    let _ = old.ask(&old.random(0..8u8), edit(old.random(0..1 << 32))).await;
                    let _ = new.ask(&new.random(0..8u8), edit(new.random(0..1 << 32))).await;
                    let _ = new.ask(&new.random(0..8u8), Raise(new.random(0..6))).await;
                }
            }
        }
        Ok(())
    })
    .await?;
    new.deploy().await;
    let office = new.settle().await;
    let (view, mut rows) = (office.view::<Task>(), office.view::<Task>().range(..).await?);
    rows.sort_by_key(|(_, task)| (task.status, task.cost));
    let page = view.by(Task::BY_COST).page(None, 100).await?;
    assert_eq!((page.is_building, page.rows), (false, rows));
    Ok(())
}

#[test]
fn sim_q01_an_index_equals_a_scan_after_releases_in_turn_on_one_node() {
    Simulation::new(Office::open)
        .seeds(0..30)
        .run_after(EarlierOffice::open, async |old, new| workload(old, new, 1).await);
}

#[test]
fn sim_q01_an_index_equals_a_scan_after_releases_side_by_side() {
    Simulation::new(Office::open)
        .nodes(3)
        .seeds(0..30)
        .run_after(EarlierOffice::open, async |old, new| workload(old, new, 3).await);
}
