//! Allocations and retained bytes. The counts are per thread, so each test runs its actors on its own.

use std::convert::Infallible;
use std::future::ready;
use std::time::Duration;

use allocation_counter::{AllocationInfo, measure};
use bombay::{
    Actor, ActorRef, Context, Entities, EntityOptions, Registry, Reply, SpawnOptions, Supervision, Supervisor,
};
use bombay_macros::Msg;
use futures_util::future::join_all;
use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep;

struct Counter(u64);

#[derive(Msg)]
#[allow(clippy::large_enum_variant)]
enum CounterMsg {
    #[msg(from)]
    Add(u64),
    #[msg(from)]
    Get(Reply<u64>),
    Relay(ActorRef<Counter>, Reply<u64>),
    Load([u8; 4096]),
}

impl Actor for Counter {
    type Msg = CounterMsg;
    type Error = Infallible;
    const INLINE: bool = super::INLINE;

    async fn handle(&mut self, msg: CounterMsg, _: &mut Context<Self>) -> Result<(), Infallible> {
        match msg {
            CounterMsg::Add(number) => self.0 += number,
            CounterMsg::Get(reply) => reply.send(self.0),
            CounterMsg::Relay(other, reply) => reply.send(other.ask(CounterMsg::Get).await.unwrap()),
            CounterMsg::Load(bytes) => self.0 += bytes.len() as u64,
        }
        Ok(())
    }
}

const ROUNDS: u64 = 5000;

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
}

fn measured(runtime: &Runtime, work: impl Future<Output = ()>) -> AllocationInfo {
    let work = Box::pin(work);
    let bytes = size_of_val(&*work) as i64;
    let info = measure(|| runtime.block_on(work));
    AllocationInfo { bytes_current: info.bytes_current + bytes, ..info }
}

/// Counts the allocations in `ROUNDS` calls, after as many calls to warm up.
fn allocations(runtime: &Runtime, call: impl AsyncFn()) -> u64 {
    let run = async |rounds| {
        // Tokio allocates at the first yield in each `block_on`, so the empty run must have one too.
        tokio::task::yield_now().await;
        for _ in 0..rounds {
            call().await;
        }
    };
    runtime.block_on(run(ROUNDS));
    measured(runtime, run(ROUNDS)).count_total - measured(runtime, run(0)).count_total
}

fn entities(options: EntityOptions) -> Entities<u64, Counter> {
    Entities::new(options, |_| ready(Ok(Counter(0))))
}

#[test]
fn m02_a_tell_does_not_allocate_through_any_kind_of_address() {
    let runtime = runtime();
    let _inside = runtime.enter();
    let supervised = Supervisor::new(Supervision::one_for_one()).spawn(|| ready(Ok(Counter(0))));
    let roomy = bombay::spawn_with(SpawnOptions::default().mailbox(1024), ready(Ok(Counter(0))));
    for actor in [bombay::spawn(Counter(0)), supervised, roomy] {
        // The buffers grow on demand, so the steady state begins once the mailbox has been full.
        runtime.block_on(join_all((0..ROUNDS).map(|_| actor.tell(CounterMsg::Add(0)))));
        let (recipient, registry) = (actor.recipient::<u64>(), Registry::new());
        registry.register("counter", &actor).unwrap();
        let by_name = async || registry.get::<Counter>("counter").unwrap().tell(CounterMsg::Add(1)).await.unwrap();
        assert_eq!(allocations(&runtime, async || actor.tell(CounterMsg::Add(1)).await.unwrap()), 0);
        assert_eq!(allocations(&runtime, async || recipient.tell(1).await.unwrap()), 0);
        assert_eq!(allocations(&runtime, by_name), 0);
        assert_eq!(runtime.block_on(actor.ask(CounterMsg::Get)).unwrap(), 6 * ROUNDS);
    }
    let entities = entities(EntityOptions::default());
    assert_eq!(allocations(&runtime, async || entities.tell(&1, CounterMsg::Add(1)).await.unwrap()), 0);
}

#[test]
fn m03_an_ask_allocates_once() {
    let runtime = runtime();
    let _inside = runtime.enter();
    let (actor, other, entities) =
        (bombay::spawn(Counter(0)), bombay::spawn(Counter(0)), entities(EntityOptions::default()));
    assert_eq!(allocations(&runtime, async || drop(actor.ask(CounterMsg::Get).await)), ROUNDS);
    assert_eq!(allocations(&runtime, async || drop(entities.ask(&1, CounterMsg::Get).await)), ROUNDS);
    // Each round makes two asks. The count is rounded because, in a debug build, other tests can make the shared
    // wait-for graph grow meanwhile.
    let relayed =
        allocations(&runtime, async || drop(actor.ask(|reply| CounterMsg::Relay(other.clone(), reply)).await));
    assert_eq!(relayed / 10, 2 * ROUNDS / 10);
}

#[test]
fn m03_an_entity_that_is_never_idle_for_long_allocates_once_for_an_ask() {
    let runtime = runtime();
    let _inside = runtime.enter();
    let entities = entities(EntityOptions::default());
    // The asks run in a task, which unlike the future of `block_on` asks again before the idle timer is first polled.
    let asker = async move {
        for _ in 0..ROUNDS {
            entities.ask(&1, CounterMsg::Get).await.unwrap();
        }
    };
    let total = measured(&runtime, async { tokio::spawn(asker).await.unwrap() }).count_total;
    assert!(total < ROUNDS + 50, "{total}");
}

#[test]
fn m04_only_the_large_variant_pays_for_its_box() {
    assert!(size_of::<<CounterMsg as bombay::Msg>::Slot>() <= 32);
    let runtime = runtime();
    let actor = runtime.block_on(async { bombay::spawn(Counter(0)) });
    assert!(size_of_val(&actor.tell(CounterMsg::Add(1))) <= 64);
    assert_eq!(allocations(&runtime, async || actor.tell(CounterMsg::Load([0; 4096])).await.unwrap()), ROUNDS);
}

#[test]
fn a_bursts_memory_is_given_back_even_while_a_trickle_goes_on() {
    let runtime = runtime();
    let _inside = runtime.enter();
    let actor = bombay::spawn_with(SpawnOptions::default().mailbox(50_000), ready(Ok(Counter(0))));
    let burst = measured(&runtime, async {
        let sends = (0..100_000).map(|_| actor.tell(CounterMsg::Add(1)));
        join_all(sends).await;
        for _ in 0..30 {
            sleep(Duration::from_millis(100)).await;
            assert_eq!(actor.ask(CounterMsg::Get).await.unwrap(), 100_000);
        }
    });
    assert!(burst.bytes_max > 1_000_000 && burst.bytes_current < 10_000, "{burst:?}");
}

#[test]
fn passivated_entities_give_their_memory_back() {
    let runtime = runtime();
    let _inside = runtime.enter();
    let entities = entities(EntityOptions::default().idle_after(Duration::from_secs(1)));
    let crowd = measured(&runtime, async {
        for id in 0..5000 {
            entities.tell(&id, CounterMsg::Add(1)).await.unwrap();
        }
        sleep(Duration::from_secs(2)).await;
    });
    assert!(crowd.bytes_max > 1_000_000 && crowd.bytes_current < 100_000, "{crowd:?}");
}

/// The heap bytes for each of `count` actors that have answered once, with their tasks and mailboxes.
fn idle_bytes<A: Actor<Msg: From<Reply<u64>>>>(count: usize, spawn: impl Fn() -> ActorRef<A>) -> i64 {
    let (runtime, mut actors) = (runtime(), Vec::with_capacity(count));
    let idle = measured(&runtime, async {
        for _ in 0..count {
            let actor = spawn();
            actor.ask(|reply| reply).await.unwrap();
            actors.push(actor);
        }
    });
    runtime.block_on(async {
        for actor in &actors {
            assert_eq!(actor.ask(|reply| reply).await.unwrap(), 0);
        }
    });
    idle.bytes_current / count as i64
}

/// Like `Counter`, without a large variant or a handler that waits.
struct Small(u64);

#[derive(Msg)]
enum SmallMsg {
    #[msg(from)]
    Get(Reply<u64>),
    Load(Box<[u8; 4096]>),
}

impl Actor for Small {
    type Msg = SmallMsg;
    type Error = Infallible;
    const INLINE: bool = super::INLINE;

    async fn handle(&mut self, msg: SmallMsg, _: &mut Context<Self>) -> Result<(), Infallible> {
        match msg {
            SmallMsg::Get(reply) => reply.send(self.0),
            SmallMsg::Load(bytes) => self.0 += bytes.len() as u64,
        }
        Ok(())
    }
}

#[test]
fn a_large_variant_enlarges_an_idle_actor_unless_its_field_is_boxed() {
    let (fat, cured) = (idle_bytes(100, || bombay::spawn(Counter(0))), idle_bytes(100, || bombay::spawn(Small(0))));
    println!("{fat} bytes for each idle actor with a 4 KB variant, and {cured} with that field boxed");
    assert!(fat > 4096 && cured < 1500);
}

#[test]
#[ignore = "takes 600 MB; run it in a release build, without `tracing` and `metrics`"]
fn a_million_idle_actors_take_under_640_bytes_each() {
    let bytes = idle_bytes(1_000_000, || bombay::spawn(Small(0)));
    println!("{bytes} bytes for each of a million idle actors");
    assert!(bytes < 640);
}
