//! Workflows and effects on several nodes.

use bombay::workflow::{Failed, Status};
use futures_util::future::join_all;

use super::desk::*;
use crate::cluster::Rig;
use crate::site::run;

async fn join(rig: &mut Rig, api: &Api) -> Desk {
    let cluster = rig.cluster();
    Desk::open(rig.site.options().cluster(cluster), api.clone()).await.unwrap()
}

fn keys() -> Vec<String> {
    (0..24).map(|number| format!("k{number}")).collect()
}

#[test]
fn w08_any_node_starts_signals_cancels_and_awaits_any_instance() {
    run(async {
        let (mut rig, api) = (Rig::new(), Api::default());
        let nodes = [join(&mut rig, &api).await, join(&mut rig, &api).await, join(&mut rig, &api).await];
        rig.spread_over(3).await;
        join_all(keys().iter().enumerate().map(async |(number, key)| {
            nodes[0].start(key, Plan::Cancellable).await;
            assert!(nodes[1].errand(key).start(Plan::Cancellable).await.unwrap().is_repeat());
            assert_eq!(nodes[2].errand(key).status().await, Ok(Status::Running));
            let (instance, is_cancelled) = (nodes[1].errand(key), number % 2 == 0);
            let acting = async {
                if is_cancelled { instance.cancel().await.is_ok() } else { instance.signal(Poke(1)).await.is_ok() }
            };
            let expected = if is_cancelled { Err(Failed::Cancelled) } else { Ok(id("done")) };
            assert_eq!(tokio::join!(nodes[2].result(key), acting), (expected, true));
            let value = nodes[0].ask_value(key, Fetch).id("once").await.unwrap();
            assert_eq!(nodes[1].ask_value(key, Fetch).id("once").await.unwrap(), value);
        }))
        .await;
    });
}

#[test]
fn w04_commands_to_one_id_stay_one_at_a_time_when_its_partition_is_handed_over() {
    run(async {
        let (mut rig, api, keys) = (Rig::new(), Api::default(), keys());
        let first = join(&mut rig, &api).await;
        keys.iter().for_each(|key| api.set(key, Mode::Hang));
        let fetching = join_all(keys.iter().map(|key| first.ask_value(key, Fetch).into_future()));
        let undoing = async {
            api.until_attempts("", keys.len()).await;
            let second = join(&mut rig, &api).await;
            rig.spread_over(2).await;
            let undoing = join_all(keys.iter().map(|key| second.ask(key, Undo).into_future()));
            let releasing = async {
                // Other ids are not held up, and have had time to overtake the waiting commands.
                for key in &keys {
                    second.ask(&format!("other {key}"), Undo).await.unwrap();
                }
                for key in &keys {
                    assert_eq!(api.attempts(key), ["fetch"]);
                    api.set(key, Mode::Answer);
                }
            };
            tokio::join!(undoing, releasing).0
        };
        let (fetched, undone) = tokio::join!(fetching, undoing);
        assert!(fetched.iter().all(Result::is_ok) && undone.iter().all(Result::is_ok));
    });
}
