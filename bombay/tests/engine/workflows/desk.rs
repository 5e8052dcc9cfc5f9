//! A domain for the tests of effects and workflows: a pad of notes, and an outside API that the test controls.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bombay::workflow::{CallError, Failed, Flow, Winner};
use bombay::{Answered, CallOptions, CommandId, EffectError, GivenUp, Intents, Recorded, Refused, Retry, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_mins(1);
pub const HOUR: Duration = Duration::from_hours(1);

pub fn id(text: &str) -> String {
    text.into()
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Note(pub String);

pub fn note(text: impl ToString) -> Note {
    Note(text.to_string())
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum PadEvent {
    Noted(String),
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("no")]
pub struct No;

#[derive(Debug, Default)]
pub struct Pad;

#[bombay::aggregate(name = "pad", id = String, event = PadEvent, refusal = No, always_exists)]
impl Pad {
    #[command]
    fn note(&self, Note(text): Note) -> Result<PadEvent, No> {
        if text == "no" { Err(No) } else { Ok(PadEvent::Noted(text)) }
    }
}

pub fn is(text: &'static str) -> impl Fn(&PadEvent) -> bool {
    move |PadEvent::Noted(noted)| noted == text
}

#[derive(Serialize, Deserialize)]
pub struct Plant;

#[derive(Serialize, Deserialize)]
pub struct Water;

#[derive(Debug, Default)]
pub struct Tree;

#[bombay::aggregate(name = "tree", id = String, event = PadEvent)]
impl Tree {
    #[command(creates)]
    fn plant(_: Plant) -> PadEvent {
        PadEvent::Noted("planted".into())
    }

    #[command]
    fn water(&self, _: Water) -> PadEvent {
        PadEvent::Noted("watered".into())
    }
}

/// Its value is the number of the attempt, among all attempts at any id, so a second run would show.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Fetch;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Undo;

#[derive(Serialize, Deserialize)]
pub struct InPairs;

#[derive(Serialize, Deserialize)]
pub struct Paced;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Answer,
    Fail,
    Refuse,
    Hang,
}

/// An attempt's command, id and key.
type Attempt = (&'static str, String, String);

#[derive(Clone, Default)]
pub struct Api {
    /// How `Fetch` and `InPairs` behave for each id.
    modes: watch::Sender<BTreeMap<String, Mode>>,
    attempts: Arc<Mutex<Vec<Attempt>>>,
}

impl Api {
    pub fn set(&self, id: &str, mode: Mode) {
        self.modes.send_modify(|modes| _ = modes.insert(id.into(), mode));
    }

    /// The commands of the attempts at `id`, or at any id if that is empty.
    pub fn attempts(&self, id: &str) -> Vec<&'static str> {
        let attempts = self.attempts.lock().unwrap();
        attempts.iter().filter(|(_, at, _)| at == id || id.is_empty()).map(|(command, ..)| *command).collect()
    }

    pub fn keys(&self) -> Vec<String> {
        self.attempts.lock().unwrap().iter().map(|(.., key)| key.clone()).collect()
    }

    fn begin(&self, command: &'static str, id: &str, key: &str) -> usize {
        let mut attempts = self.attempts.lock().unwrap();
        attempts.push((command, id.into(), key.into()));
        attempts.len()
    }

    async fn end(&self, id: &str) -> Result<(), EffectError<No>> {
        let mut modes = self.modes.subscribe();
        let mode = modes.wait_for(|modes| modes.get(id) != Some(&Mode::Hang)).await?.get(id).copied();
        match mode {
            Some(Mode::Fail) => Err(EffectError::Failed("it is down".into())),
            Some(Mode::Refuse) => Err(EffectError::Refused(No)),
            _ => Ok(()),
        }
    }
}

#[bombay::effects(name = "api", id = String, refusal = No)]
impl Api {
    #[effect(time_limit = Duration::from_mins(2), replay = 0)]
    async fn fetch(&self, id: String, _: Fetch, key: &CommandId) -> Result<usize, EffectError<No>> {
        let number = self.begin("fetch", &id, key.as_str());
        self.end(&id).await.map(|()| number)
    }

    #[effect]
    async fn undo(&self, id: String, _: Undo) -> Result<(), EffectError<No>> {
        self.begin("undo", &id, "");
        self.end("undo").await
    }

    #[effect(concurrency = 2, retry = Retry::attempts(2))]
    async fn in_pairs(&self, id: String, _: InPairs) -> Result<(), EffectError<No>> {
        self.begin("in_pairs", &id, "");
        self.end(&id).await
    }

    #[effect(per_second = 0.5)]
    async fn paced(&self, id: String, _: Paced) -> Result<(), EffectError<No>> {
        self.begin("paced", &id, "");
        Ok(())
    }
}

/// What an instance of [`Errand`] is to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Plan {
    /// Fetches, sleeps an hour, and fetches again.
    TwoFetches,
    /// Fetches within a minute, or undoes it.
    Timed,
    /// Fetches, with three attempts.
    Brief,
    /// Sends `InPairs` within a minute.
    Paired,
    /// Notes within a minute.
    TimedNote,
    Refusals,
    /// Waits for "b" and then "a" on its pad, for an hour each.
    Events,
    /// Races a fetch against a signal, and then waits for another signal.
    Race,
    /// Fetches from this many ids at once.
    Join(u32),
    /// Starts children with these keys, and with the plan.
    Children(Vec<String>, Box<Plan>),
    Detach(String),
    /// Fetches, waits for a signal, and undoes the fetch if either is cancelled.
    Cancellable,
    /// Adds signals up to this total, and continues as new after each.
    Sum(u32),
    /// Notes this many times, and continues as new if that is allowed and the journal is long.
    Loop(u32, bool),
    Sleep,
    /// Sleeps, and then takes this many signals.
    Backlog(u32),
    /// Waits for a child that cannot be cancelled, and then fetches from two ids.
    AfterChild,
    /// Sleeps again and again, whatever becomes of that.
    Deaf,
    /// Continues as new at each signal, and forgets the events before it.
    Forgetful,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Poke(pub u32);

fn told<T: std::fmt::Debug>(answer: Result<T, CallError<No>>) -> String {
    match answer {
        Err(CallError::GivenUp { cause, may_have_happened, .. }) => format!("{cause:?} {may_have_happened}"),
        answer => format!("{answer:?}"),
    }
}

fn begins(recorded: &Recorded<Pad>) -> Option<Plan> {
    let PadEvent::Noted(text) = &recorded.event;
    serde_json::from_str(text.strip_prefix("begin ")?).ok()
}

#[bombay::workflow(
    name = "errand",
    on(Pad, start = begins),
    sends(Pad: [Note], Tree: [Water], Api: [Fetch, Undo, InPairs]),
    signals(Poke),
    children(Errand),
)]
pub async fn errand(flow: Flow<Errand>, key: String, plan: Plan) -> Result<String, Failed> {
    let log = id("log");
    Ok(match plan {
        Plan::TwoFetches => {
            let (own, began) = (format!("{} {}", flow.idempotency_key(), flow.random()), flow.now());
            flow.ask(&log, note(&own)).await?;
            let first = flow.ask(&key, Fetch).await?;
            flow.sleep(HOUR).await?;
            format!("{own}: {first} {} after {:?}", flow.ask(&key, Fetch).await?, flow.now().since(began))
        }
        Plan::Timed => {
            let fetched = flow.ask(&key, Fetch).timeout(MINUTE).retry(Retry::FOREVER.pauses(40 * SECOND, HOUR)).await;
            if fetched.is_err() {
                let (undone, noted) = flow.join(flow.ask(&key, Undo), flow.ask(&log, note("timed out"))).await;
                undone.and(noted)?;
            }
            told(fetched)
        }
        Plan::Brief => told(flow.ask(&key, Fetch).retry(Retry::attempts(3)).await),
        Plan::Paired => told(flow.ask(&key, InPairs).timeout(MINUTE).await),
        Plan::TimedNote => told(flow.ask(&log, note("in time")).timeout(MINUTE).await),
        Plan::Refusals => {
            let (by_pad, by_api) = (flow.ask(&log, note("no")).await, flow.ask(&key, Fetch).await);
            format!("{} {} {:?}", told(by_pad), told(by_api), flow.ask(&key, Water).await)
        }
        Plan::Events => {
            let second = flow.event::<Pad>(is("b")).timeout(HOUR).await?;
            let first = flow.event::<Pad>(is("a")).timeout(HOUR).await?;
            format!("{} {}", first.version, second.version)
        }
        Plan::Race => {
            let winner = match flow.race(flow.ask(&key, Fetch), flow.signal::<Poke>()).await {
                Winner::First(fetched) => told(fetched),
                Winner::Second(poke) => format!("{:?}", poke?),
            };
            flow.signal::<Poke>().await.map(|_| winner)?
        }
        Plan::Join(count) => {
            let all = flow.join_all((0..count).map(|number| flow.ask(&format!("{key}{number}"), Fetch))).await;
            all.into_iter().sum::<Result<usize, _>>()?.to_string()
        }
        Plan::Children(keys, plan) => {
            format!("{:?}", flow.join_all(keys.iter().map(|key| flow.child::<Errand>(key, (*plan).clone()))).await)
        }
        Plan::Detach(child) => flow.child::<Errand>(&child, Plan::Sleep).detached().await.map(|()| child)?,
        Plan::Cancellable => {
            let steps = async {
                flow.ask(&key, Fetch).await?;
                flow.signal::<Poke>().await
            };
            if let Err(failed) = steps.await {
                flow.ask(&key, Undo).shielded().await?;
                return Err(failed);
            }
            "done".into()
        }
        Plan::Sum(left) => match left.saturating_sub(flow.signal::<Poke>().await?.0) {
            0 => "summed".into(),
            left => return flow.continue_as_new(Plan::Sum(left)).await,
        },
        Plan::Loop(times, may_continue_as_new) => {
            for left in (1..=times).rev() {
                if may_continue_as_new && flow.is_journal_long() {
                    return flow.continue_as_new(Plan::Loop(left, true)).await;
                }
                flow.ask(&log, note(left)).await?;
            }
            "looped".into()
        }
        Plan::Backlog(count) => {
            flow.sleep(HOUR).await?;
            for _ in 0..count {
                flow.signal::<Poke>().await?;
            }
            "taken".into()
        }
        Plan::AfterChild => {
            flow.child::<Errand>(&id("child"), Plan::Sleep).shielded().await?;
            format!("{:?}", flow.join_all(["a", "b"].map(async |key| told(flow.ask(&id(key), Fetch).await))).await)
        }
        Plan::Deaf => loop {
            let _ = flow.sleep(HOUR).await;
        },
        Plan::Forgetful => {
            flow.signal::<Poke>().await?;
            flow.discard_events();
            return flow.continue_as_new(Plan::Events).await;
        }
        Plan::Sleep => flow.sleep(HOUR).await.map(|()| flow.now().to_string())?,
    })
}

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum FetcherEvent {
    Asked,
    Heard(String),
}

/// A saga that fetches when its pad says "fetch", and notes in the log all that it hears of that.
#[derive(Debug, Default)]
pub struct Fetcher;

#[bombay::saga(name = "fetcher", key = String, event = FetcherEvent, sends(Pad: [Note], Api: [Fetch]))]
impl Fetcher {
    #[on(Pad)]
    fn noted(&self, recorded: &Recorded<Pad>) -> Option<FetcherEvent> {
        let PadEvent::Noted(text) = &recorded.event;
        match text.as_str() {
            "fetch" => Some(FetcherEvent::Asked),
            "echo" => Some(FetcherEvent::Heard("echoed".into())),
            _ => None,
        }
    }

    #[answered]
    fn fetched(&self, answer: &Answered<Api, Fetch, usize>) -> FetcherEvent {
        FetcherEvent::Heard(format!("{}{}", answer.value, if answer.is_late { " late" } else { "" }))
    }

    #[refused]
    fn refused(&self, refused: &Refused<Api, Fetch>) -> FetcherEvent {
        FetcherEvent::Heard(format!("refused: {}", refused.reason))
    }

    #[given_up]
    fn given_up(&self, call: &GivenUp<Api, Fetch>) -> FetcherEvent {
        FetcherEvent::Heard(format!("{:?} {}", call.cause, call.may_have_happened))
    }

    #[intent]
    fn intent(&self, key: &String, event: &FetcherEvent, next: &mut Intents<Self>) {
        match event {
            FetcherEvent::Asked => next.send_with(key, Fetch, CallOptions::default().timeout(MINUTE)),
            FetcherEvent::Heard(text) => next.send(&id("log"), note(text)),
        }
    }
}

#[bombay::command_bus(
    routes(Pad: [Note], Tree: [Plant, Water]),
    effects(Api: [Fetch, Undo, InPairs, Paced]),
    sagas(Fetcher),
    workflows(Errand),
)]
pub struct Desk;

/// The notes on the pad "log", with their times.
pub async fn timed_log<B: bombay::wiring::CommandBus>(bus: &bombay::Bus<B>) -> Vec<(String, Timestamp)>
where
    Pad: bombay::wiring::HostedBy<B>,
{
    let events = bus.history::<Pad>(&id("log")).await.unwrap();
    events
        .iter()
        .map(|recorded @ Recorded { event: PadEvent::Noted(text), .. }| (text.clone(), recorded.time()))
        .collect()
}

impl Desk {
    pub async fn log(&self) -> Vec<String> {
        timed_log(self).await.into_iter().map(|(text, _)| text).collect()
    }

    pub fn errand(&self, key: &str) -> bombay::workflow::Instance<'_, Errand> {
        self.workflow(&id(key))
    }

    pub async fn start(&self, key: &str, plan: Plan) {
        self.errand(key).start(plan).await.unwrap();
    }

    pub async fn result(&self, key: &str) -> Result<String, Failed> {
        self.errand(key).result().await.unwrap()
    }
}
