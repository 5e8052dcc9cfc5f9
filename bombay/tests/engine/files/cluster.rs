//! Blobs and accumulators on three nodes, where the node that takes a request is seldom the aggregate's.

use bombay::accumulators::{AccumulatorError, AccumulatorState};
use futures_util::future::join_all;

use super::Place;
use super::accumulators::sha256;
use super::archive::*;
use super::service::service;
use crate::bank::id;
use crate::cluster::Rig;
use crate::service::client::Client;
use crate::site::run;

async fn three(rig: &mut Rig, blobs: &tempfile::TempDir) -> Vec<Archive> {
    let mut nodes = Vec::new();
    for _ in 0..3 {
        let options = rig.site.options().blobs(Place::Directory(blobs.path().into()).store());
        nodes.push(open(options.cluster(rig.cluster())).await.unwrap());
    }
    rig.spread_over(3).await;
    nodes
}

#[test]
fn s14_each_step_of_an_upload_can_be_on_another_node() {
    run(async {
        let (mut rig, blobs) = (Rig::new(), tempfile::tempdir().unwrap());
        let nodes = three(&mut rig, &blobs).await;
        let routers = Vec::from_iter(nodes.iter().map(|node| service().router(node).unwrap()));
        for owner in (0..6).map(|owner| format!("owner-{owner}")) {
            let clients = Vec::from_iter(routers.iter().map(|router| Client(router.clone(), owner.clone())));
            let upload = clients[0].declare(&pdf(b"x")).await;
            assert_eq!(clients[1].put(&upload, b"x").await, 200);
            let done = join_all(clients.iter().map(|client| client.confirm(&upload))).await;
            assert!(done.iter().all(|done| done["blob"]["status"] == "UPLOADED"), "{done:?}");
            assert_eq!(clients[2].get(&clients[1].download_url(&owner, &done[1]).await).await.2, b"x");
            assert_eq!(nodes[0].history::<Folder>(&owner).await.unwrap().len(), 2);
        }
    });
}

#[test]
fn s17_a_chunk_that_races_a_seal_from_another_node_is_in_it_or_refused_and_a_third_node_sees_which() {
    run(async {
        let (mut rig, blobs) = (Rig::new(), tempfile::tempdir().unwrap());
        let nodes = three(&mut rig, &blobs).await;
        for round in 0..30 {
            let page = (format!("folder-{round}"), 1);
            let [sealer, pusher, viewer] = [0, 1, 2].map(|node| nodes[node].accumulators().of(Folder::NOTE, &page));
            assert_eq!(tokio::join!(viewer.wait(0), pusher.push(0, "a")).0.unwrap().text, "a");
            let pushing = async {
                // A few reads let the push come at any point of the seal.
                for _ in 0..round % 15 {
                    pusher.read(0).await.unwrap();
                }
                pusher.push(1, "b").await
            };
            let (seen, sealed, pushed) = tokio::join!(viewer.wait(1), sealer.seal(0, sha256("a")), pushing);
            let (seen, notes) = (seen.unwrap(), nodes[2].query(&page.0, Notes).await.unwrap());
            match (sealed, pushed) {
                (Ok(_), Err(AccumulatorError::Sealed)) => {
                    assert_eq!((seen.state, &notes[0].text), (AccumulatorState::Sealed, &id("a")))
                }
                (Err(AccumulatorError::BeyondLast(1)), Ok(())) => assert_eq!((seen.text, notes.len()), (id("b"), 0)),
                both => panic!("{both:?}"),
            }
        }
    });
}
