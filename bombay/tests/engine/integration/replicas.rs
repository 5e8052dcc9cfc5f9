//! Services that are clusters.

use std::time::Duration;

use bombay::intercept::{Authorize, Call, Origin};
use bombay::remote::Network;
use bombay::{Cluster, Options};
use futures_util::future::join_all;

use super::frames::{Client, frame, message};
use super::services::*;
use crate::bank::*;
use crate::postgres::{Schema, texts};
use crate::site::{Site, run, until};

/// The options of two nodes.
fn cluster(site: &Site, namespace: &str) -> [Options; 2] {
    let (inner, network) = (Endpoint::new(), Network::default().namespace(namespace));
    [network.clone().listen(&inner.0), network.connect(&inner.0)].map(|network| {
        // Long enough that a busy machine does not lose it.
        site.options().cluster(Cluster::new(network).lease(Duration::from_secs(9)).patience(Duration::from_secs(60)))
    })
}

async fn spread(schema: &Schema) {
    let sql = schema.sql().await;
    until(async || texts(&sql, "SELECT count(DISTINCT holder) || ' ' || count(holder) FROM leases").await[0] == "2 64")
        .await;
}

async fn archives(schema: &Schema, endpoints: &[Endpoint; 2]) -> [Archive; 2] {
    let mut nodes = Vec::new();
    for (options, endpoint) in cluster(&schema.site(), "archive").into_iter().zip(endpoints) {
        let from_the_inbox = Authorize::new(|call: &Call| call.origin() == Origin::Inbox);
        let options = options.intercept(from_the_inbox).integration("archive", endpoint.listen());
        nodes.push(Archive::open(options, Outside::default()).await.unwrap());
    }
    spread(schema).await;
    nodes.try_into().unwrap()
}

fn keys() -> Vec<String> {
    (0..24).map(|number| format!("k{number}")).collect()
}

#[test]
fn s10_copies_that_race_at_two_replicas_take_effect_once() {
    run(async {
        let (schema, endpoints) = (Schema::new(), [Endpoint::new(), Endpoint::new()]);
        let nodes = archives(&schema, &endpoints).await;
        let clients = [Client::of(&endpoints[0]).await, Client::of(&endpoints[1]).await];
        for key in keys() {
            let copy = async |client: &Client| {
                let frame = frame("press", [message(&key, 1, "one"), message(&key, 2, "two")]);
                until(async || client.send(frame.clone()).await.is_ok()).await;
                assert_eq!(nodes[0].lines(&key).await, ["one", "two"]);
            };
            join_all(clients.iter().chain(&clients).map(copy)).await;
        }
    });
}

#[test]
fn s10_one_cluster_reaches_another_while_a_node_of_each_leaves() {
    run(async {
        let (here, there, endpoints) = (Schema::new(), Schema::new(), [Endpoint::new(), Endpoint::new()]);
        let [archive, leaving] = archives(&there, &endpoints).await;
        let mut presses = Vec::new();
        for options in cluster(&here.site(), "press") {
            let network = endpoints[0].dial().connect(&endpoints[1].0);
            presses.push(Press::open(options.integration("press", network)).await.unwrap());
        }
        spread(&here).await;
        let (keys, lines) = (keys(), ["1", "2", "3", "4", "5", "6"]);
        join_all(keys.iter().map(|key| presses[1].write(key, &lines[..2]))).await;
        presses[0].delivered().await;
        let writing = join_all(keys.iter().map(|key| presses[0].write(key, &lines[2..])));
        let (_, left, gone) = tokio::join!(writing, leaving.shutdown(), presses[1].shutdown());
        left.and(gone).unwrap();
        presses[0].delivered().await;
        for key in &keys {
            assert_eq!(archive.lines(key).await, lines);
        }
        assert_eq!((letters(&archive).await, letters(&presses[0]).await), (vec![], vec![]));
    });
}
