//! A head office that offers its staff and keeps counters, and a branch that mirrors the one and adds to the other.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use bombay::integration::{Accepts, Commands, Inbound, InboxError, Published, Publishes};
use bombay::workflow::{CallError, Flow};
use bombay::{EffectError, Never, Reason, Recorded, Rows};
use serde::{Deserialize, Serialize};

/// Gives each number a name, or takes it away.
#[derive(Serialize, Deserialize)]
pub struct Assign(pub Vec<(u32, Option<String>)>);

impl Assign {
    pub fn one(number: u32, name: &str) -> Self {
        Self(vec![(number, Some(name.into()))])
    }

    pub fn all(numbers: std::ops::Range<u32>, name: Option<&str>) -> Self {
        Self(numbers.map(|number| (number, name.map(Into::into))).collect())
    }
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum TeamEvent {
    Assigned(Vec<(u32, Option<String>)>),
}

#[derive(Debug, Default)]
pub struct Team;

#[bombay::aggregate(name = "team", id = String, event = TeamEvent, always_exists)]
impl Team {
    #[command]
    fn assign(&self, Assign(names): Assign) -> TeamEvent {
        TeamEvent::Assigned(names)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Employee {
    pub name: String,
    /// It differs after each event, and is not offered.
    pub version: u64,
}

#[bombay::projection(name = "employee", key = u32)]
impl Employee {
    #[on(Team)]
    fn team(rows: &mut Rows<Self>, recorded: &Recorded<Team>) {
        let TeamEvent::Assigned(names) = &recorded.event;
        for (number, name) in names {
            match name {
                Some(name) => rows.insert(number, Self { name: name.clone(), version: recorded.version.get() }),
                None => rows.remove(number),
            }
        }
    }
}

#[bombay::offer(name = "people", to = ["branch"], of = Employee, render = person)]
#[derive(Serialize, Deserialize)]
pub struct Person {
    name: String,
    /// The mirror reads only small numbers.
    letters: u32,
}

fn person(_: &u32, Employee { name, .. }: Employee) -> Option<Person> {
    assert!(name != "unprintable", "in the head office");
    let letters = if name == "unreadable" { u32::MAX } else { name.len().min(200) as u32 };
    (name != "hidden").then_some(Person { name, letters })
}

/// A projection that is split over the nodes, and offered as it is.
#[bombay::offer(name = "sizes", to = ["branch"])]
#[derive(Serialize, Deserialize)]
pub struct TeamSize(pub u64);

#[bombay::projection(name = "size", key = String, partition = String)]
impl TeamSize {
    #[on(Team)]
    fn team(rows: &mut Rows<Self>, recorded: &Recorded<Team>) {
        rows.insert(&recorded.id, Self(recorded.version.get()));
    }
}

#[derive(Serialize, Deserialize)]
pub struct Install;

#[derive(Serialize, Deserialize)]
pub struct Add(pub u32);

#[derive(Serialize, Deserialize)]
pub struct Total;

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum CounterEvent {
    Added(u32),
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{0} is too much")]
pub struct TooMuch(pub u32);

#[derive(Debug, Default)]
pub struct Counter(u32);

#[bombay::aggregate(name = "counter", id = String, event = CounterEvent, refusal = TooMuch)]
impl Counter {
    #[command(creates)]
    fn install(_: Install) -> CounterEvent {
        CounterEvent::Added(0)
    }

    #[command]
    fn add(&self, Add(amount): Add) -> Result<CounterEvent, TooMuch> {
        if amount > 100 { Err(TooMuch(amount)) } else { Ok(CounterEvent::Added(amount)) }
    }

    #[query]
    fn total(&self, _: Total) -> u32 {
        self.0
    }

    #[apply]
    fn apply(&mut self, CounterEvent::Added(amount): &CounterEvent) {
        self.0 += amount;
    }
}

#[derive(Serialize, Deserialize)]
pub struct Draw;

/// Gives out numbers from 1.
#[derive(Clone, Default)]
pub struct Tickets(pub Arc<AtomicU32>);

#[bombay::effects(name = "tickets", id = String)]
impl Tickets {
    #[effect]
    async fn draw(&self, _: String, _: Draw) -> Result<u32, EffectError<Never>> {
        Ok(self.0.fetch_add(1, Relaxed) + 1)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Counted(String, u32);

impl Published for Counted {
    const NAME: &'static str = "counted";
}

#[bombay::command_bus(
    routes(Team: [Assign], Counter: [Install, Add]),
    queries(Counter: [Total]),
    effects(Tickets: [Draw]),
    projections(Employee, TeamSize),
    offers(Person, TeamSize),
    takes("branch": [Add, Draw]),
)]
pub struct Head;

#[bombay::mirror(name = "colleague", key = u32, from = "head", offer = "people")]
#[derive(bombay::Indexed, Debug, PartialEq, Serialize, Deserialize)]
#[index(by_name = (name))]
pub struct Colleague {
    pub name: String,
    pub letters: u8,
}

/// The same rows, for a head office that has tenants.
#[bombay::mirror(name = "neighbour", key = u32, from = "head", offer = "people", per_tenant)]
#[derive(Serialize, Deserialize)]
pub struct Neighbour {
    pub name: String,
}

#[bombay::mirror(name = "sizes", key = String, from = "head")]
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Size(pub u64);

#[bombay::remote_target(service = "head", name = "counter", id = String, refusal = TooMuch)]
#[command(Add)]
#[command(Install)]
pub struct HeadCounter;

#[bombay::remote_target(service = "head", name = "tickets", id = String)]
#[command(Draw, returns = u32, replay = 0)]
pub struct HeadTickets;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    Added,
    TooMuch(u32),
    NoCounter,
    GivenUp { may_have_happened: bool },
}

/// Adds to a counter of the head office, within `seconds` if that is given.
#[bombay::workflow(name = "report", sends(HeadCounter: [Add]))]
pub async fn reporting(
    flow: Flow<Reporting>,
    _id: u32,
    input: (String, u32, Option<u64>),
) -> Result<Report, bombay::workflow::Failed> {
    let (counter, amount, seconds) = input;
    let call = flow.ask(&counter, Add(amount));
    Ok(match if let Some(seconds) = seconds { call.timeout(Duration::from_secs(seconds)).await } else { call.await } {
        Ok(()) => Report::Added,
        Err(CallError::Refused(Reason::Domain(TooMuch(amount)))) => Report::TooMuch(amount),
        Err(CallError::Refused(_)) => Report::NoCounter,
        Err(error) => Report::GivenUp { may_have_happened: error.may_have_happened() },
    })
}

#[bombay::command_bus(mirrors(Colleague, Size), remotes(HeadCounter: [Add, Install], HeadTickets: [Draw]), workflows(Reporting))]
pub struct Branch;

#[bombay::command_bus(routes(Team: [Assign]), mirrors(Neighbour))]
pub struct Franchise;

/// Tells the auditor of each addition.
#[bombay::command_bus(routes(Counter: [Install, Add]), queries(Counter: [Total]), outbox(Counter: [Counted]))]
pub struct Till;

impl Publishes<Counter, Counted> for Till {
    const TO: &'static [&'static str] = &["auditor"];

    fn publish(Recorded { id, event: CounterEvent::Added(amount), .. }: &Recorded<Counter>) -> Option<Counted> {
        Some(Counted(id.clone(), *amount))
    }
}

#[bombay::command_bus(routes(Team: [Assign]), inbox(Counted))]
pub struct Auditor;

impl Accepts<Counted> for Auditor {
    const FROM: &'static [&'static str] = &["till"];

    fn accept(
        Inbound { event: Counted(counter, amount), .. }: Inbound<Counted>,
        commands: &mut Commands<Self>,
    ) -> Result<(), InboxError> {
        commands.send(&counter, Assign(vec![(amount, None)]));
        Ok(())
    }
}

/// The amounts that the auditor has heard of, in order.
pub async fn heard(auditor: &bombay::Bus<Auditor>, counter: &str) -> Vec<u32> {
    let events = auditor.history::<Team>(&counter.to_owned()).await.unwrap();
    events.into_iter().map(|Recorded { event: TeamEvent::Assigned(names), .. }| names[0].0).collect()
}
