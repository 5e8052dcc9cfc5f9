//! An aggregate and a saga written by hand against nexus, on the same bus as annotated ones.

use bombay::nexus::{self, AggregateState, Handle, React};
use bombay::wiring::{CommandBus, HandledBy, HostedBy, RunsOn, Wiring};
use bombay::wiring::{Decided, Handles, KeyBytes, Sends};
use bombay::{Error, Intents, Never};
use serde::{Deserialize, Serialize};

use crate::bank::{Journal, JournalEvent, Write, id};

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum Counted {
    Up,
}

#[derive(Debug)]
pub struct Count(u32);

impl AggregateState for Count {
    type Event = Counted;

    fn initial() -> Self {
        Self(0)
    }

    fn apply(self, _: &Counted) -> Self {
        Self(self.0 + 1)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Bump;

pub struct Counter;

impl nexus::Aggregate for Counter {
    type State = Count;
    type Error = Never;
    type Id = KeyBytes;
}

impl Handle<Bump, 1> for Counter {
    fn handle(_: &Count, _: Bump) -> Result<Option<nexus::Events<Counted, 1>>, Never> {
        Ok(Some(nexus::events![Counted::Up, Counted::Up]))
    }
}

impl bombay::Target for Counter {
    const NAME: &'static str = "counter";
    type Id = u8;
    type Refusal = Never;
}

impl bombay::Aggregate for Counter {
    const ALWAYS_EXISTS: bool = true;
}

impl Handles<Bump> for Counter {
    const COMMAND: &'static str = "Bump";

    fn decide(state: &Count, command: Bump, decided: &mut Decided<Self>) {
        decided.record(Self::handle(state, command));
    }
}

pub struct Tally;

#[derive(Debug)]
pub struct Report;

impl nexus::Message for Report {}

impl nexus::Aggregate for Tally {
    type State = Count;
    type Error = Never;
    type Id = KeyBytes;
}

impl nexus::Saga for Tally {
    type CorrelationKey = ();
    type Command = Report;

    fn intent_for(_: &Counted) -> Option<Report> {
        Some(Report)
    }
}

impl React<Counted> for Tally {
    fn correlate(_: &Counted) -> Option<()> {
        Some(())
    }

    fn react(_: &Count, _: &Counted) -> Result<Option<nexus::Events<Counted>>, Never> {
        Ok(Some(nexus::Events::new(Counted::Up)))
    }
}

// ANCHOR: saga
impl Sends<Write> for Tally {
    type To = Journal;
}

impl bombay::Saga for Tally {
    const NAME: &'static str = "tally";

    fn enrich(state: &Count, (): &(), _: &Counted, _: Report, next: &mut Intents<Self>) {
        next.send(&id("tally"), Write(state.0.to_string()));
    }
}

impl<B: CommandBus> RunsOn<B> for Tally
where
    Counter: HostedBy<B>,
    Write: HandledBy<B, Target = Journal>,
{
    const NAME: &'static str = <Self as bombay::Saga>::NAME;

    fn wire(wiring: &mut Wiring<B>) {
        wiring.saga::<Self>(|saga| {
            saga.on_bare::<Counter, 0>();
            saga.sends::<Write>();
        });
    }
}
// ANCHOR_END: saga

#[bombay::command_bus(routes(Counter: [Bump], Journal: [Write]), sagas(Tally))]
struct Mixed;

/// A bus wired by hand, which registers one saga twice.
struct Doubled;

impl HostedBy<Doubled> for Counter {}

impl CommandBus for Doubled {
    type Parts = ();

    fn wire(wiring: &mut Wiring<Self>) {
        (0..2).for_each(|_| wiring.saga::<Tally>(|_| {}));
    }
}

on_every_store! {
    async fn code_written_against_the_kernel_runs_on_the_bus(site) {
        let bus = Mixed::open(site.options()).await.unwrap();
        bus.ask(&1, Bump).await.unwrap();
        let receipt = bus.ask(&2, Bump).await.unwrap();
        assert_eq!(bus.state::<Counter>(&2, receipt.version()).await.unwrap().0, 2);
        bus.settle().await.unwrap();
        let written: Vec<_> = bus.history::<Journal>(&id("tally")).await.unwrap().into_iter().map(|each| each.event).collect();
        assert_eq!(written, ["1", "2", "3", "4"].map(|count| JournalEvent::Written(id(count))));
    }

    async fn a_mistake_in_wiring_by_hand_fails_at_start(site) {
        let opened = bombay::Bus::<Doubled>::open(site.options(), ()).await;
        assert_eq!(opened.unwrap_err(), Error::Wiring(id("the saga `tally` is declared twice")));
    }
}

#[test]
fn n22_a_decision_past_its_bound_is_an_error_and_not_a_panic() {
    let mut events = bombay::Events::<Counted, 2>::new();
    let pushed = [(); 3].map(|()| events.push(Counted::Up).map_err(|full| full.to_string()));
    assert_eq!(pushed, [Ok(()), Ok(()), Err(id("one decision may have at most 2 events"))]);
}
