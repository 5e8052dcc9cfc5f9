//! Several nodes in one process, on real sessions and one PostgreSQL. Run these under `.ci/with-postgres`.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use bombay::__private::{Commits, Faults};
use bombay::intercept::{Authorize, Call, Origin};
use bombay::remote::{Network, Node};
use bombay::{Cluster, CommandError, Error, Options, Reason};
use ciborium::{Value, cbor};
use futures_util::future::join_all;

use crate::bank::*;
use crate::postgres::{Schema, texts};
use crate::site::{Site, run, until};

const HOUR: Duration = Duration::from_hours(1);

/// A free address, below the ports that the system gives to outgoing connections.
pub fn free_address() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidates =
        std::iter::repeat_with(|| 10_000 + (std::process::id() * 200 + NEXT.fetch_add(1, Relaxed)) % 10_000);
    candidates.map(|port| format!("127.0.0.1:{port}")).find(|address| TcpListener::bind(address).is_ok()).unwrap()
}

pub struct Rig {
    pub schema: Schema,
    pub site: Site,
    endpoints: Vec<String>,
}

impl Rig {
    pub fn new() -> Self {
        let schema = Schema::new();
        Self { site: schema.site(), schema, endpoints: Vec::new() }
    }

    fn network(&mut self) -> Network {
        let own = format!("tcp/{}", free_address());
        let network =
            self.endpoints.iter().fold(Network::default().listen(&own), |network, other| network.connect(other));
        self.endpoints.push(own);
        network
    }

    pub fn cluster(&mut self) -> Cluster {
        // Long enough that a busy machine does not lose it.
        Cluster::new(self.network()).lease(Duration::from_secs(9)).patience(Duration::from_secs(60))
    }

    async fn join(&mut self, change: impl FnOnce(Options, Cluster) -> Options) -> Bank {
        let cluster = self.cluster();
        self.site.bank_with(|options| change(options, cluster)).await
    }

    async fn nodes<const N: usize>(&mut self) -> [Bank; N] {
        let mut nodes = Vec::new();
        for _ in 0..N {
            nodes.push(self.join(Options::cluster).await);
        }
        self.spread_over(N).await;
        nodes.try_into().unwrap()
    }

    pub async fn spread_over(&self, nodes: usize) {
        let (sql, spread) = (self.schema.sql().await, format!("{nodes} 64"));
        until(async || {
            texts(&sql, "SELECT count(DISTINCT holder) || ' ' || count(holder) FROM leases").await[0] == spread
        })
        .await;
    }
}

fn keys() -> impl Iterator<Item = String> {
    (0..24).map(|number| format!("k{number}"))
}

#[test]
fn any_node_takes_any_command_and_odd_ids_reach_exactly_their_own_entity() {
    run(async {
        let nodes = Rig::new().nodes::<3>().await;
        let ids: Vec<String> = ["*", "**", "a/b", "a", "x?y", "x", "$*", "@", &"é".repeat(256)]
            .map(id)
            .into_iter()
            .chain(keys())
            .collect();
        for (amount, account) in (1..).zip(&ids) {
            assert!(matches!(nodes[0].ask(account, Deposit(1)).await, Err(CommandError::Refused(Reason::NotFound))));
            assert_eq!(nodes[2].query(account, Balance).await, Err(Error::NotFound));
            nodes[1].opened(account).await;
            let paid = nodes[0].ask(account, Deposit(amount)).id("pay").await.unwrap();
            assert!(nodes[1].ask(account, Deposit(amount)).id("pay").await.unwrap().is_repeat());
            assert_eq!(nodes[2].ask(account, Withdraw(99)).await.unwrap_err().refusal(), Some(&No::Short(amount)));
            assert_eq!(
                nodes[2].ask(account, Deposit(0)).id("pay").await.unwrap_err().fault(),
                Some(&Error::IdReused(id("pay")))
            );
            assert_eq!(nodes[2].balance(account).await, amount);
            assert_eq!(
                nodes[amount as usize % 3].view::<Statement>().after(&paid).get(account).await.unwrap().unwrap().events,
                2
            );
        }
    });
}

#[test]
fn n14_each_key_has_one_instance_and_each_deadline_one_effect_however_the_partitions_move() {
    run(async {
        let mut rig = Rig::new();
        let round = async |bank: &Bank, start: bombay::Timestamp| {
            join_all(keys().map(async |key| {
                bank.instruct(&key, Script::Count).await;
                bank.instruct(&key, Script::Arm(start + HOUR, id("ring"))).await;
            }))
            .await;
        };
        let alone = rig.site.bank().await;
        round(&alone, rig.site.clock.now()).await;
        alone.shutdown().await.unwrap();

        let [first, second, third] = rig.nodes().await;
        second.schedule("once", rig.site.clock.now() + HOUR, &id("tick"), Write(id("tick"))).await.unwrap();
        first.settle().await.unwrap();
        rig.site.clock.set(rig.site.clock.now() + HOUR);
        third.settle().await.unwrap();
        round(&third, rig.site.clock.now()).await;
        let sql = rig.schema.sql().await;
        let own = "SELECT (count(*) > 8)::text FROM cells WHERE tab = 3 AND key LIKE 'saga:clerk%'";
        assert_eq!(texts(&sql, own).await, ["true"], "partitions have checkpoints of their own");
        for node in [first, second, third] {
            node.shutdown().await.unwrap();
        }

        let alone = rig.site.bank().await;
        rig.site.clock.run_for(&alone, HOUR).await.unwrap();
        for key in keys() {
            assert_eq!(alone.journal(&key).await, ["event 1", "ring 0s late", "event 4", "ring 0s late"]);
        }
        assert_eq!((alone.journal("tick").await.len(), alone.statement(DESK).await.events), (1, 1 + 4 * 24));
    });
}

#[test]
fn n14_a_saga_that_stops_at_an_unreadable_event_moves_no_other_nodes_checkpoint() {
    run(async {
        let mut rig = Rig::new();
        let alone = rig.site.bank().await;
        rig.site.faults.hold(Commits::OfSagas);
        for key in keys() {
            alone.instruct(&key, Script::Count).await;
        }
        alone.shutdown().await.unwrap();
        rig.site.faults.release();
        // Events from newer code, and a frozen node with half of the leases.
        let sql = rig.schema.sql().await;
        let newer = "INSERT INTO log SELECT position + 100, stream || position::text::bytea, 1,
                         overlay(body PLACING 'X' FROM position('Instructed' IN body)) FROM log WHERE version > 1;
                     INSERT INTO nodes VALUES (1, 'leaving', '1 hour', now());
                     UPDATE leases SET holder = 1 WHERE partition >= 32";
        sql.batch_execute(newer).await.unwrap();
        let _node = rig.join(Options::cluster).await;
        let moved = "SELECT max(get_byte(key, 11))::text FROM cells WHERE tab = 3 AND key LIKE 'saga:clerk__' HAVING count(*) > 0";
        until(async || !texts(&sql, moved).await.is_empty()).await;
        assert!(texts(&sql, moved).await[0].parse::<u8>().unwrap() < 32);
    });
}

#[test]
fn nodes_join_and_leave_under_load_with_no_failed_command_and_a_senders_order_kept() {
    run(async {
        let (mut rig, is_done) = (Rig::new(), AtomicBool::new(false));
        let [steady] = rig.nodes().await;
        let sender = async |key: String| {
            let account = steady.opened(&key).await;
            while !is_done.load(Relaxed) {
                steady.tell(&account, Deposit(1)).await.unwrap();
                steady.ask(&account, Withdraw(1)).await.unwrap();
            }
        };
        let churn = async {
            for _ in 0..3 {
                let visitor = rig.join(Options::cluster).await;
                rig.spread_over(2).await;
                visitor.shutdown().await.unwrap();
            }
            is_done.store(true, Relaxed);
        };
        tokio::join!(join_all(keys().map(sender)), churn);
        assert_eq!(steady.letters().await, []);
    });
}

#[test]
fn n16_with_every_hint_lost_rereading_still_delivers() {
    run(async {
        let mut rig = Rig::new();
        let deaf = |options: Options, cluster: Cluster| options.cluster(cluster.without_hints());
        let (bank, _other) = (rig.join(deaf).await, rig.join(deaf).await);
        rig.spread_over(2).await;
        for key in keys() {
            // One at a time and with no waiting read, since either would tell the projection's node how far the log goes.
            bank.opened(&key).await;
            until(async || bank.view::<Statement>().get(&key).await.unwrap().is_some()).await;
        }
    });
}

#[test]
fn the_store_fences_out_an_old_owner_whose_slow_write_comes_late() {
    run(async {
        let mut rig = Rig::new();
        let (site, sql) = (rig.schema.site(), rig.schema.sql().await);
        let old = site.bank().await;
        let ann = old.opened("ann").await;
        site.faults.hold(Commits::OfCommands);
        let mut late = old.ask(&id("bob"), Open).into_future();
        assert!(futures_util::poll!(&mut late).is_pending());
        site.faults.holding().await;
        // As if it had been frozen past its lease, and a node of a cluster had come.
        sql.batch_execute("SELECT leave(id) FROM nodes; INSERT INTO nodes VALUES (1, 'leaving', '1 hour', now())")
            .await
            .unwrap();
        let [new] = rig.nodes().await;
        new.ask(&ann, Deposit(5)).await.unwrap();
        site.faults.release();
        assert_eq!(late.await.unwrap_err().fault(), Some(&Error::Moved));
        assert_eq!((old.balance("ann").await, new.query(&id("bob"), Balance).await), (5, Err(Error::NotFound)));
    });
}

#[test]
fn a_conditional_append_refuses_a_second_writer_even_with_no_fence() {
    run(async {
        let (mut rig, faults) = (Rig::new(), Faults::default());
        faults.ignore_fences();
        let old = Site { faults: faults.clone(), ..rig.schema.site() }.bank().await;
        let ann = old.opened("ann").await;
        faults.hold(Commits::OfCommands);
        let mut late = old.ask(&ann, Deposit(1)).into_future();
        assert!(futures_util::poll!(&mut late).is_pending());
        faults.holding().await;
        let usurp = "SELECT leave(id) FROM nodes; INSERT INTO nodes VALUES (1, 'leaving', '1 hour', now())";
        rig.schema.sql().await.batch_execute(usurp).await.unwrap();
        let [new] = rig.nodes().await;
        new.ask(&ann, Deposit(5)).await.unwrap();
        faults.release();
        let _ = late.await;
        assert_eq!(new.history::<Account>(&ann).await.unwrap()[1].event, AccountEvent::Deposited { amount: 5 });
        assert_eq!(new.statement("ann").await.events, new.balance("ann").await - 3);
    });
}

#[test]
fn while_an_owner_cannot_be_reached_its_commands_are_held_for_a_while_and_then_handed_back() {
    run(async {
        let mut rig = Rig::new();
        let [_holder] = rig.nodes().await;
        let cut_off = Cluster::new(Network::default()).patience(Duration::from_millis(50));
        let bank = rig.site.bank_with(|options| options.cluster(cut_off)).await;
        assert!(matches!(
            bank.ask(&id("ann"), Open).await,
            Err(CommandError::NotSent { cause: Error::Unavailable(_), .. })
        ));
        assert!(matches!(bank.settle().await, Err(Error::Unavailable(_))));
    });
}

#[test]
fn dead_letters_and_consumers_are_served_from_any_node() {
    run(async {
        let (nodes, breakage) = (Rig::new().nodes::<2>().await, Breakage::new());
        for key in keys() {
            nodes[0].instruct(&key, Script::FailOn(breakage.text())).await;
        }
        let remark = nodes[0].ask(&id(DESK), Remark(breakage.text())).await.unwrap();
        for node in &nodes {
            assert_eq!(
                node.view::<Statement>().after(&remark).get(&id(DESK)).await,
                Err(Error::Parked(remark.position()))
            );
            node.settle().await.unwrap();
            assert_eq!(
                node.consumers()
                    .await
                    .unwrap()
                    .iter()
                    .map(|consumer| (consumer.parked, consumer.lag))
                    .fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1)),
                (25, 0)
            );
        }
        breakage.mend();
        for letter in nodes[1].letters().await {
            nodes[1].dead_letters().retry(&letter).await.unwrap();
        }
        assert_eq!((nodes[0].letters().await, nodes[0].journal("k7").await), (vec![], vec![breakage.text()]));
    });
}

#[test]
fn n21_the_logical_clock_goes_on_rising_across_a_hop_to_a_node_whose_clock_is_behind() {
    run(async {
        let mut rig = Rig::new();
        let slow = bombay::testing::TestClock::at(rig.site.clock.now() - HOUR);
        let (first, second) = (
            rig.join(Options::cluster).await,
            rig.join(|options, cluster| options.clock(&slow).cluster(cluster)).await,
        );
        rig.spread_over(2).await;
        let mut events = Vec::new();
        for (number, key) in keys().enumerate() {
            let position =
                [&first, &second][number / 12].ask(&key, Write(id("x"))).trace(7, 8).await.unwrap().position();
            events.push(first.why(position).await.unwrap().remove(0).metadata);
        }
        assert!(
            events[..12].is_sorted_by(|a, b| a.hlc() < b.hlc()) && events[12..].is_sorted_by(|a, b| a.hlc() < b.hlc())
        );
        assert!(
            events.iter().any(|event| event.time() == slow.now()) && events.iter().all(|event| event.trace_id() == 7)
        );
    });
}

fn bytes(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).unwrap();
    bytes
}

/// A client's `Deposit` of 5, with these fields in place of the usual ones.
fn frame(changes: Value) -> Vec<u8> {
    let usual = cbor!({ "target" => "account", "id" => Value::Bytes(b"ann".into()), "name" => "Deposit", "body" => Value::Bytes(vec![5]), "command_id" => "pay", "principal" => "teller" });
    let (mut command, changes) = (usual.unwrap().into_map().unwrap(), changes.into_map().unwrap());
    command.retain(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
    bytes(&cbor!({ "v" => 1, "command" => Value::Map([command, changes].concat()) }).unwrap())
}

#[test]
fn n23_a_clients_frames_get_typed_answers_and_pass_the_same_interceptors() {
    run(async {
        let mut rig = Rig::new();
        let rule = |call: &Call| {
            let is_teller = call.principal() == Some("teller") || call.fact("role") == Some("teller");
            call.name() == "Open" || is_teller || call.origin() != Origin::Caller
        };
        let guarded = |options: Options, cluster| options.intercept(Authorize::new(rule)).cluster(cluster);
        let (bank, _other) = (rig.join(guarded).await, rig.join(guarded).await);
        let (ann, client) = (bank.opened("ann").await, Node::open(rig.network()).await.unwrap());
        let ask = async |frame: Vec<u8>| loop {
            if let Ok(reply) = client.call_bytes("bus/commands", frame.clone(), Duration::from_secs(60)).await {
                break ciborium::from_reader::<Value, _>(&reply[..]).map(|reply| format!("{reply:?}")).unwrap();
            }
            tokio::task::yield_now().await;
        };
        let saga =
            cbor!({ "origin" => "schedule", "lineage" => { "c" => 1, "d" => 0, "s" => 1 }, "unclaimed" => true, "facts" => { "role" => "teller" } })
                .unwrap();
        for (frame, code) in [
            (vec![], "UNREADABLE"),
            (b"GET / HTTP/1.1".into(), "UNREADABLE"),
            (vec![0x9B, 0x7F, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF], "UNREADABLE"),
            (bytes(&cbor!({ "v" => 1 }).unwrap()), "UNREADABLE"),
            (bytes(&cbor!({ "v" => 2, "command" => 7 }).unwrap()), "NEWER_FORMAT"),
            (vec![0; 2 << 20], "TOO_LARGE"),
            (frame(cbor!({ "name" => "Steal" }).unwrap()), "UNKNOWN_COMMAND"),
            (frame(cbor!({ "id" => Value::Bytes(vec![]) }).unwrap()), "INVALID_ID"),
            (frame(cbor!({ "id" => Value::Bytes(vec![0xFF]) }).unwrap()), "INVALID"),
            (frame(cbor!({ "hlc" => u64::MAX }).unwrap()), "INVALID"),
            (frame(cbor!({ "body" => Value::Bytes(bytes(&"five".into())) }).unwrap()), "UNREADABLE"),
            (frame(cbor!({ "body" => Value::Bytes([vec![0x81; 200], vec![0]].concat()) }).unwrap()), "TOO_DEEP"),
            (frame(cbor!({ "principal" => "thief", "relayed" => saga }).unwrap()), "DENIED"),
            (frame(cbor!({ "name" => "Withdraw", "command_id" => "take" }).unwrap()), "DOMAIN"),
        ] {
            let answer = ask(frame).await;
            assert!(answer.contains(&format!("Text({code:?})")), "{code}: {answer}");
        }
        let ahead = |hours: u32| ((bank.now() + hours * HOUR).unix_micros() as u64 / 1_000_000) << 32;
        for (hours, code) in [(23, "DOMAIN"), (46, "INVALID")] {
            let answer = ask(frame(
                cbor!({ "name" => "Withdraw", "command_id" => hours.to_string(), "hlc" => ahead(hours) }).unwrap(),
            ))
            .await;
            assert!(answer.contains(code), "the clock can be dragged on step by step: {answer}");
        }
        let trace = cbor!({ "hlc" => null, "trace" => { "trace_id" => Value::Bytes(7u128.to_be_bytes().into()), "span_id" => Value::Bytes(vec![1; 8]) } });
        assert!(ask(frame(trace.unwrap())).await.contains("accepted"));
        let paid = bank.history::<Account>(&ann).await.unwrap().pop().unwrap();
        assert_eq!(
            (paid.event, paid.metadata.trace_id(), paid.metadata.principal()),
            (AccountEvent::Deposited { amount: 5 }, 7, Some("teller"))
        );
    });
}

#[test]
fn a_cluster_needs_postgresql_and_an_open_endpoint_needs_tls_or_an_opt_out() {
    run(async {
        let open = async |site: Site, network| {
            Bank::open(site.options().cluster(network), site.outside.clone(), site.outside).await
        };
        assert_eq!(
            open(Site::memory(), Network::default()).await.unwrap_err(),
            Error::Wiring(id("a cluster needs the PostgreSQL store"))
        );
        let refused = open(Site::postgres(), Network::default().listen("tcp/0.0.0.0:0")).await.unwrap_err();
        assert!(refused.to_string().contains("insecure"), "{refused}");
    });
}
