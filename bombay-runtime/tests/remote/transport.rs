//! Calls, hints and presence between nodes, and from outside.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bombay::remote::{CallError, Declared, Network, Node, NodeError};
use tokio::sync::mpsc::unbounded_channel;

use crate::harness::{Proxy, TEST_TIMEOUT, ZenohClient, endpoint, mesh, open, soon, until};

fn answer(node: &Node, key: &str, reply: u8) -> Declared {
    node.serve_bytes(key, move |call| call.reply(vec![reply])).unwrap()
}

async fn call(node: &Node, key: &str) -> Result<Vec<u8>, CallError> {
    node.call_bytes(key, Vec::new(), TEST_TIMEOUT).await
}

async fn reach(node: &Node, key: &str, reply: u8) {
    until(async || call(node, key).await == Ok(vec![reply])).await;
}

#[tokio::test]
async fn nodes_reach_each_other_both_ways_when_one_side_dials() {
    let (nodes, _) = mesh::<3>().await;
    let _served = [0, 1, 2].map(|n| answer(&nodes[usize::from(n)], &format!("node/{n}"), n));
    for (node, n) in nodes.iter().flat_map(|node| [0, 1, 2].map(|n| (node, n))) {
        reach(node, &format!("node/{n}"), n).await;
    }
}

#[tokio::test]
async fn nodes_that_all_dial_one_list_reach_each_other_again_after_each_has_restarted() {
    let endpoints = [(); 3].map(|()| endpoint("tcp"));
    let start = async |n: u8, life: u8| {
        let network = Network::default().listen(&endpoints[usize::from(n)]);
        let node = open(endpoints.iter().fold(network, |network, other| network.connect(other))).await;
        (answer(&node, &format!("node/{n}"), life), node, life)
    };
    let mut nodes = [start(0, 0).await, start(1, 0).await, start(2, 0).await];
    for restarted in [None, Some(0), Some(1), Some(2)] {
        if let Some(n) = restarted {
            nodes[usize::from(n)].1.close().await;
            nodes[usize::from(n)] = start(n, 1).await;
        }
        for (from, to) in (0..9).map(|pair| (pair / 3, pair % 3)) {
            reach(&nodes[from].1, &format!("node/{to}"), nodes[to].2).await;
        }
    }
}

#[tokio::test]
async fn nodes_reach_each_other_again_after_their_link_was_cut() {
    let address = endpoint("tcp");
    let proxy = Proxy::to(&address);
    let nodes =
        [open(Network::default().listen(&address)).await, open(Network::default().connect(&proxy.endpoint)).await];
    let _served = [0, 1].map(|n| answer(&nodes[usize::from(n)], &format!("node/{n}"), n));
    for _ in 0..10 {
        proxy.cut();
        reach(&nodes[0], "node/1", 1).await;
        reach(&nodes[1], "node/0", 0).await;
    }
}

#[tokio::test]
async fn what_outlives_a_closed_node_can_be_dropped_on_a_single_threaded_runtime() {
    for call_goes_last in [false, true] {
        let ([server, client], _) = mesh().await;
        let (hold, mut held) = unbounded_channel();
        let served = (server.serve_bytes("held", move |call| hold.send(call).unwrap()), answer(&server, "mark", 1));
        reach(&client, "mark", 1).await;
        let pending = tokio::spawn(async move { call(&client, "held").await });
        let unanswered = soon(held.recv()).await.filter(|_| call_goes_last);
        server.close().await;
        assert!(matches!(soon(pending).await.unwrap(), Err(CallError::Unknown(_))));
        drop((server, served, unanswered));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_key_that_every_node_serves_is_handled_once_by_the_node_that_a_client_is_attached_to() {
    let (nodes, address) = mesh::<3>().await;
    let _shared = [0, 1, 2].map(|n| answer(&nodes[usize::from(n)], "any", n));
    let _far = answer(&nodes[2], "far", 2);
    reach(&nodes[0], "far", 2).await;
    for mode in ["client", "peer"] {
        let client = ZenohClient::attach(mode, &address).await;
        until(async || !client.get("bombay/any", b"").await.is_empty()).await;
        assert_eq!(client.get("bombay/any", b"").await, [Ok(vec![0])]);
        assert_eq!(client.get("bombay/far", b"").await, [Ok(vec![2])]);
        assert_eq!(client.get("bombay/none", b"").await, [Err("absent".into())]);
        for wild in ["bombay/*", "bombay/**", "*/any", "**", "bombay/an$*"] {
            assert_eq!(client.get(wild, b"").await, [Err("bad-key".into())], "{wild}");
        }
    }
}

#[tokio::test]
async fn a_call_reaches_one_of_the_other_nodes_that_serve_its_key() {
    let (nodes, _) = mesh::<3>().await;
    let handled = Arc::new(AtomicUsize::new(0));
    let _shared = [1, 2].map(|n| {
        let handled = handled.clone();
        nodes[n].serve_bytes("any", move |call| call.reply(vec![handled.fetch_add(1, SeqCst) as u8])).unwrap()
    });
    let _marks = [1, 2].map(|n| answer(&nodes[usize::from(n)], &format!("node/{n}"), n));
    reach(&nodes[0], "node/1", 1).await;
    reach(&nodes[0], "node/2", 2).await;
    for round in 0..5 {
        assert_eq!(call(&nodes[0], "any").await, Ok(vec![round]));
    }
}

#[tokio::test]
async fn a_key_goes_to_its_newest_server_and_back_when_that_one_withdraws() {
    let ([client, old, new], _) = mesh().await;
    let _old = answer(&old, "moving", 1);
    reach(&client, "moving", 1).await;
    let newer = answer(&new, "moving", 2);
    reach(&client, "moving", 2).await;
    drop(newer);
    reach(&client, "moving", 1).await;
}

#[tokio::test]
async fn a_call_is_not_sent_only_if_no_handler_saw_it() {
    let ([server, client], _) = mesh().await;
    assert!(matches!(call(&client, "held").await, Err(CallError::NotSent(_))));
    assert!(matches!(call(&client, "*").await, Err(CallError::NotSent(_))));

    let (hold, mut held) = unbounded_channel();
    let _held = server.serve_bytes("held", move |call| hold.send(call).unwrap()).unwrap();
    let _dropped = server.serve_bytes("dropped", drop).unwrap();
    let _broken = server.serve_bytes("broken", |_| panic!("on purpose")).unwrap();
    let mark = answer(&server, "mark", 1);
    reach(&client, "mark", 1).await;
    assert_eq!(server.serve_bytes("mark", drop).unwrap_err(), NodeError::Taken);
    assert!(matches!(call(&client, "dropped").await, Err(CallError::Unknown(_))));
    assert!(matches!(call(&client, "broken").await, Err(CallError::Unknown(_))));
    assert!(matches!(
        client.call_bytes("held", vec![0; (8 << 20) + 1], TEST_TIMEOUT).await,
        Err(CallError::NotSent(_))
    ));
    assert!(matches!(server.call_bytes("held", vec![7], Duration::ZERO).await, Err(CallError::Unknown(_))));
    assert_eq!(held.recv().await.unwrap().payload(), [7]);

    drop(mark);
    assert!(matches!(call(&client, "mark").await, Err(CallError::NotSent(_))));

    let pending = tokio::spawn(async move { client.call_bytes("held", Vec::new(), Duration::MAX).await });
    let _unanswered = soon(held.recv()).await;
    server.close().await;
    assert!(matches!(soon(pending).await.unwrap(), Err(CallError::Unknown(_))));
    assert!(matches!(call(&server, "held").await, Err(CallError::NotSent(_))));
    assert_eq!(server.announce("late").unwrap_err(), NodeError::Closed);
}

#[tokio::test]
async fn a_reply_that_was_queued_before_closing_arrives() {
    let ([server, client], _) = mesh().await;
    let (hold, mut held) = unbounded_channel();
    let _served = (server.serve_bytes("held", move |call| hold.send(call).unwrap()), answer(&server, "mark", 1));
    reach(&client, "mark", 1).await;
    let pending = tokio::spawn(async move { call(&client, "held").await });
    soon(held.recv()).await.unwrap().reply(vec![9]);
    server.close().await;
    assert_eq!(pending.await.unwrap(), Ok(vec![9]));
}

#[tokio::test]
async fn hints_reach_other_nodes_only() {
    let (nodes, _) = mesh::<2>().await;
    let counts = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let _listening = [0, 1].map(|n| {
        let count = counts[n].clone();
        nodes[n].on_hint("wake", move || _ = count.fetch_add(1, SeqCst)).unwrap()
    });
    until(async || {
        nodes[0].hint("wake");
        counts[1].load(SeqCst) > 0
    })
    .await;
    assert_eq!(counts[0].load(SeqCst), 0);
}

#[tokio::test]
async fn presence_includes_earlier_tokens_and_ends_with_the_token_or_its_node() {
    let ([watcher, near, far], _) = mesh().await;
    let (first, _second) = (near.announce("up/near").unwrap(), far.announce("up/far").unwrap());
    let _mark = answer(&far, "mark", 1);
    reach(&watcher, "mark", 1).await;
    let present = Arc::new(Mutex::new(BTreeSet::new()));
    let seen = present.clone();
    let _watching = watcher.on_presence("up", move |name, there| {
        let mut seen = seen.lock().unwrap();
        _ = if there { seen.insert(name.to_owned()) } else { seen.remove(name) };
    });
    let become_ = async |names: &[&str]| until(async || present.lock().unwrap().iter().eq(names)).await;
    become_(&["far", "near"]).await;
    drop(first);
    become_(&["far"]).await;
    far.close().await;
    become_(&[]).await;
}

#[tokio::test]
async fn a_port_in_use_is_an_error_until_its_node_is_dropped() {
    let network = Network::default().listen(&endpoint("tcp"));
    let node = open(network.clone()).await;
    let error = Node::open(network.clone()).await.unwrap_err();
    assert!(matches!(&error, NodeError::Open(text) if !text.contains(".rs:")), "{error}");
    drop(node);
    until(async || Node::open(network.clone()).await.is_ok()).await;
}
