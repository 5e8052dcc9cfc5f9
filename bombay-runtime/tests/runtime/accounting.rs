//! A seeded mix of sends, cancellations, panics, restarts and stops. Every message must meet exactly one fate: handled,
//! dead-lettered, handed back, or dropped by a cancelled send.

use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bombay::{
    Actor, ActorRef, AskError, Context, Entities, EntityOptions, Reply, Restart, SpawnOptions, Supervision, Supervisor,
};
use bombay_macros::Msg;
use fastrand::Rng;
use tokio::time::{sleep, timeout};

use super::probe::{Broken, soon};

const TARGETS: usize = 6;
const SENDERS: usize = 4;
const STEPS: usize = 40;

/// How a send ended, as its sender saw it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum SendOutcome {
    Accepted,
    Refused,
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Handled,
    DeadLetter,
    HandedBack,
    /// Dropped by a cancelled send, or lost.
    Dropped,
}

type Ledger = Arc<Mutex<Vec<(Label, Fate)>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Label {
    sender: usize,
    step: usize,
    target: usize,
}

/// A payload that records its fate in the ledger when it is dropped.
struct Tracked {
    label: Label,
    fate: Fate,
    action: u8,
    ledger: Ledger,
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.ledger.lock().unwrap().push((self.label, self.fate));
    }
}

#[derive(Msg)]
enum WorkerMsg {
    Deliver(Tracked, Option<Reply<()>>),
}

impl WorkerMsg {
    fn record_fate(self, fate: Fate) -> (u8, Option<Reply<()>>) {
        let WorkerMsg::Deliver(mut tracked, reply) = self;
        tracked.fate = fate;
        (tracked.action, reply)
    }
}

struct Worker;

impl Actor for Worker {
    type Msg = WorkerMsg;
    type Error = Broken;
    const INLINE: bool = super::INLINE;

    async fn handle(&mut self, msg: WorkerMsg, cx: &mut Context<Self>) -> Result<(), Broken> {
        let (action, reply) = msg.record_fate(Fate::Handled);
        match action {
            0 => std::panic::resume_unwind(Box::new("on purpose")),
            1 => return Err(Broken),
            2 => cx.stop(),
            3 => drop(cx.try_next().map(|next| next.record_fate(Fate::Handled))),
            4..12 => sleep(Duration::from_millis(action.into())).await,
            _ => {}
        }
        reply.into_iter().for_each(|reply| reply.send(()));
        Ok(())
    }
}

/// Half the targets are supervised actors, and half are entities, of which only two may be live at once.
#[derive(Clone)]
struct World {
    actors: Vec<ActorRef<Worker>>,
    entities: Entities<usize, Worker>,
    ledger: Ledger,
}

fn flaky(rng: &mut Rng) -> impl Fn() -> std::future::Ready<Result<Worker, Broken>> + use<> {
    let rng = Mutex::new(rng.fork());
    move || ready(if rng.lock().unwrap().u8(..8) == 0 { Err(Broken) } else { Ok(Worker) })
}

macro_rules! send_somehow {
    ($rng:ident, $tracked:ident, $to:expr $(, $id:expr)?) => {{
        let limit = Duration::from_millis($rng.u64(..6));
        let sent = match $rng.u8(..6) {
            0 => Some($to.try_tell($($id,)? WorkerMsg::Deliver($tracked, None))),
            1 => Some($to.tell($($id,)? WorkerMsg::Deliver($tracked, None)).timeout(limit).await),
            2 => timeout(limit, $to.tell($($id,)? WorkerMsg::Deliver($tracked, None))).await.ok(),
            3 => match $to.ask($($id,)? |reply| WorkerMsg::Deliver($tracked, Some(reply))).timeout(limit).await {
                Err(AskError::NotSent(error)) => Some(Err(error)),
                _ => Some(Ok(())),
            },
            _ => Some($to.tell($($id,)? WorkerMsg::Deliver($tracked, None)).await),
        };
        match sent.map(|sent| sent.map_err(|error| error.into_message().record_fate(Fate::HandedBack))) {
            Some(Ok(())) => SendOutcome::Accepted,
            Some(Err(_)) => SendOutcome::Refused,
            None => SendOutcome::Cancelled,
        }
    }};
}

async fn send_at_random(world: World, sender: usize, mut rng: Rng) -> Vec<(Label, SendOutcome)> {
    let mut outcomes = Vec::new();
    for step in 0..STEPS {
        let label = Label { sender, step, target: rng.usize(..TARGETS) };
        let tracked = Tracked { label, fate: Fate::Dropped, action: rng.u8(..24), ledger: world.ledger.clone() };
        let actor = world.actors.get(label.target);
        match (rng.u8(..100), actor) {
            (0, Some(actor)) => actor.stop(),
            (1, Some(actor)) => actor.kill(),
            (0..15, None) => drop(world.entities.passivate(&label.target)),
            (15, None) if step > STEPS / 2 => world.entities.shutdown().await,
            _ => {}
        }
        let outcome = match actor {
            Some(actor) => send_somehow!(rng, tracked, actor),
            None => send_somehow!(rng, tracked, world.entities, &label.target),
        };
        outcomes.push((label, outcome));
    }
    outcomes
}

async fn run(seed: u64) -> Vec<(SendOutcome, Fate)> {
    let mut rng = Rng::with_seed(seed);
    let policies = [Supervision::one_for_one(), Supervision::one_for_all(), Supervision::rest_for_one()];
    // The backoff is at most one step of tokio's clock, so its random jitter cannot change a seeded run.
    let pause = Duration::from_millis(rng.u64(..2));
    let supervisor =
        Supervisor::new(rng.choice(policies).unwrap().budget(rng.usize(..20), Duration::MAX).backoff(pause, pause));
    let actors = (0..TARGETS / 2).map(|_| {
        let restart = rng.choice([Restart::Always, Restart::Always, Restart::OnFailure, Restart::Never]).unwrap();
        let actor = supervisor.spawn_with(SpawnOptions::default().mailbox(rng.usize(1..5)), restart, flaky(&mut rng));
        actor.on_dead_letter(|message, _| drop(message.record_fate(Fate::DeadLetter)));
        actor
    });
    let actors = actors.collect();
    let options = EntityOptions::default().max_live(2).mailbox(rng.usize(1..5)).idle_after(Duration::from_millis(5));
    let start = flaky(&mut rng);
    let world = World { actors, entities: Entities::new(options, move |_| start()), ledger: Ledger::default() };
    world.entities.on_dead_letter(|_, message, _| drop(message.record_fate(Fate::DeadLetter)));

    let senders: Vec<_> =
        (0..SENDERS).map(|sender| tokio::spawn(send_at_random(world.clone(), sender, rng.fork()))).collect();
    let mut outcomes = Vec::new();
    for sender in senders {
        outcomes.extend(sender.await.unwrap());
    }
    tokio::join!(supervisor.shutdown(Duration::from_millis(rng.u64(..30))), world.entities.shutdown());

    let mut ledger = world.ledger.lock().unwrap().clone();
    for (sender, target) in (0..SENDERS).flat_map(|sender| (0..TARGETS).map(move |target| (sender, target))) {
        let handled = ledger
            .iter()
            .filter(|(label, fate)| (label.sender, label.target, *fate) == (sender, target, Fate::Handled));
        assert!(handled.is_sorted_by_key(|(label, _)| label.step), "seed {seed}: out of order");
    }
    ledger.sort_by_key(|(label, _)| *label);
    assert!(
        ledger.iter().map(|entry| entry.0).eq(outcomes.iter().map(|outcome| outcome.0)),
        "seed {seed}: a message is left over"
    );
    let pair = |((label, outcome), (_, fate))| match (outcome, fate) {
        (SendOutcome::Accepted | SendOutcome::Cancelled, Fate::Handled | Fate::DeadLetter)
        | (SendOutcome::Refused, Fate::HandedBack)
        | (SendOutcome::Cancelled, Fate::Dropped) => (outcome, fate),
        _ => panic!("seed {seed}: {label:?} was {outcome:?} and then {fate:?}"),
    };
    outcomes.into_iter().zip(ledger).map(pair).collect()
}

#[tokio::test(start_paused = true)]
async fn every_accepted_message_is_handled_or_dead_lettered_exactly_once() {
    let mut seen = Vec::new();
    for seed in 0..400 {
        seen.extend(soon(run(seed)).await);
    }
    for case in [
        (SendOutcome::Accepted, Fate::Handled),
        (SendOutcome::Accepted, Fate::DeadLetter),
        (SendOutcome::Refused, Fate::HandedBack),
        (SendOutcome::Cancelled, Fate::Dropped),
    ] {
        assert!(seen.iter().filter(|seen| **seen == case).count() > 100, "{case:?} is too rare");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_same_holds_across_threads() {
    let runs: Vec<_> = (400..500).map(|seed| tokio::spawn(run(seed))).collect();
    for run in runs {
        assert_eq!(run.await.unwrap().len(), SENDERS * STEPS);
    }
}
