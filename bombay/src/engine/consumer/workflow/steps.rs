//! What a workflow's function shares with the code that polls it: its open steps, and what has arrived for it.
//!
//! Nothing here reads a clock, a store or a source of randomness, so the same inputs always lead to the same steps.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::panic::Location;
use std::task::Waker;

use bombay_runtime::platform::{Mutex, Shared};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::definition::Definition;
use super::ledger::JournalSize;
use crate::engine::journal::call::CallOutcome;
use crate::engine::journal::workflow::{Arrival, Ending, Input, Start, Step};
use crate::{Error, Retry, Timestamp};

pub(crate) type SharedSteps = Shared<Mutex<Steps>>;
/// Where in the application's code a step was made.
pub(super) type Place = &'static Location<'static>;

/// How many steps may fail for a cancellation in one turn. A loop that ignores such failures would otherwise never yield.
const MAX_CANCELLED: usize = 10_000;

pub(crate) struct Steps {
    pub(super) definition: Shared<Definition>,
    seed: u128,
    draws: u64,
    /// The latest time of any input so far.
    pub(super) now: Timestamp,
    /// The time on the bus's clock, from which the time limit of a call counts. The function never sees it.
    pub(super) clock: Timestamp,
    pub(super) next_step: u64,
    pub(super) open: BTreeMap<u64, Open>,
    /// The events and signals that no step has taken, numbered in the order of their arrival.
    pub(super) arrivals: BTreeMap<u64, Shared<Arrival>>,
    next_arrival: u64,
    /// Whether the instance has been cancelled. Every step that is not shielded then fails.
    pub(super) is_cancelled: bool,
    /// For each marked change that the function has asked about, whether this run goes the new way.
    changes: BTreeMap<String, bool>,
    /// The place of the step that ended last.
    pub(super) last_place: Option<Place>,
    pub(super) size: JournalSize,
    pub(super) turn: Turn,
}

/// What the function has done since its last input.
#[derive(Default)]
pub(super) struct Turn {
    /// While an entry is replayed, the changes that it has recorded.
    pub(super) replayed_changes: Option<Vec<String>>,
    pub(super) opened: BTreeMap<u64, Opened>,
    pub(super) closed: Vec<u64>,
    pub(super) withdrawn: Vec<u64>,
    pub(super) changes: Vec<String>,
    /// How many new steps have failed at once, because the instance is cancelled.
    pub(super) cancelled: usize,
    /// The input with which the function wants to continue as new.
    pub(super) next_input: Option<Vec<u8>>,
    /// Set if a step could not be made or read. The instance then stops.
    pub(super) error: Option<(Place, Error)>,
}

/// A new step, with what it takes to carry it out.
pub(crate) struct Opened {
    pub(crate) step: Step,
    pub(super) place: Place,
    /// The encoded command, or the child's input.
    pub(crate) payload: Vec<u8>,
    pub(crate) command: Option<Command>,
}

pub(crate) struct Command {
    pub(crate) types: CommandTypes,
    pub(crate) retry: Option<Retry>,
}

/// What a call sends.
pub(crate) enum CommandTypes {
    One(CommandType),
    Transaction(Vec<CommandType>),
}

#[derive(Clone, Copy)]
pub(crate) struct CommandType {
    pub(crate) id: TypeId,
    pub(crate) type_name: &'static str,
    /// The command's stored name, and its former ones.
    pub(super) names: (&'static str, &'static [&'static str]),
}

/// What stands between the names of a transaction's commands in a journal.
const AND: &str = " + ";

impl CommandType {
    pub(super) fn of<C: 'static>(names: (&'static str, &'static [&'static str])) -> Self {
        Self { id: TypeId::of::<C>(), type_name: type_name::<C>(), names }
    }

    fn is_named(&self, name: &str) -> bool {
        self.names.0 == name || self.names.1.contains(&name)
    }
}

impl CommandTypes {
    pub(crate) fn all(&self) -> &[CommandType] {
        match self {
            Self::One(command) => std::slice::from_ref(command),
            Self::Transaction(commands) => commands,
        }
    }

    /// The call's name in a journal.
    pub(super) fn name(&self) -> String {
        self.all().iter().map(|command| command.names.0).collect::<Vec<_>>().join(AND)
    }

    /// Whether a journal may have the call under `name`, from before a command was renamed.
    pub(super) fn was_named(&self, name: &str) -> bool {
        let mut names = name.splitn(self.all().len(), AND);
        self.all().iter().all(|command| names.next().is_some_and(|name| command.is_named(name)))
    }

    /// A hash of the structures of the commands' types. A transaction's payload has their names, so those count too.
    pub(super) fn shape(&self, definition: &Definition) -> u32 {
        let shape = |command: &CommandType| {
            definition.commands.iter().find(|known| known.0 == command.id).map_or(0, |known| known.1)
        };
        match self {
            Self::One(command) => shape(command),
            Self::Transaction(commands) => commands.iter().fold(0, |hash: u32, command| {
                xxh3_128_with_seed(command.names.0.as_bytes(), u64::from(hash) << 32 | u64::from(shape(command))) as u32
            }),
        }
    }
}

/// A step whose future has been polled, and has not returned.
pub(super) struct Open {
    pub(super) place: Place,
    /// Whether it waits for an event, a signal or a time, and not for a call or a child.
    is_wait: bool,
    is_shielded: bool,
    pub(super) waker: Option<Waker>,
    pub(super) resolution: Option<Resolution>,
}

pub(super) enum Resolution {
    Answered(CallOutcome),
    ChildEnded(Ending),
    /// The step's time has come. Only arrivals with a lower number than this came before that.
    Fired(u64),
    Cancelled,
}

impl Steps {
    pub(super) fn new(definition: Shared<Definition>, start: &Start) -> Self {
        Self {
            definition,
            seed: start.seed,
            draws: 0,
            now: Timestamp::MIN,
            clock: Timestamp::MIN,
            next_step: start.first_step,
            open: BTreeMap::new(),
            arrivals: (0..).zip(start.carried.iter().cloned().map(Shared::new)).collect(),
            next_arrival: start.carried.len() as u64,
            is_cancelled: start.is_cancelled,
            changes: BTreeMap::new(),
            last_place: None,
            size: JournalSize::default(),
            turn: Turn::default(),
        }
    }

    /// The run's next random number.
    pub(super) fn draw(&mut self) -> u128 {
        self.draws += 1;
        xxh3_128_with_seed(&self.seed.to_be_bytes(), self.draws)
    }

    /// Whether the run goes the new way of the change `name`. It does unless it passed this place before the change.
    pub(super) fn has_change(&mut self, name: &str) -> bool {
        *self.changes.entry(name.into()).or_insert_with(|| {
            let is_new =
                self.turn.replayed_changes.as_ref().is_none_or(|taken| taken.iter().any(|taken| taken == name));
            self.turn.changes.extend(is_new.then(|| name.into()));
            is_new
        })
    }

    /// Opens the step `number`, unless it must fail because the instance is cancelled. Returns whether it did.
    pub(super) fn open(&mut self, number: u64, opened: Opened, is_shielded: bool) -> Result<bool, Error> {
        if self.is_cancelled && !is_shielded {
            self.turn.cancelled += 1;
            return match self.turn.cancelled {
                ..MAX_CANCELLED => Ok(false),
                _ => Err(Error::Handler("it has been cancelled, and keeps trying steps that are not shielded".into())),
            };
        }
        let is_wait = matches!(opened.step, Step::Wait { .. });
        self.open.insert(number, Open { place: opened.place, is_wait, is_shielded, waker: None, resolution: None });
        self.turn.opened.insert(number, opened);
        Ok(true)
    }

    /// Forgets the step `number`, whose future has returned or is dropped. Its waker must be dropped outside the lock.
    pub(super) fn close(&mut self, number: u64) -> Option<Open> {
        let open = self.open.remove(&number)?;
        self.turn.closed.extend(open.resolution.is_none().then_some(number));
        self.last_place = Some(open.place);
        Some(open)
    }

    /// Takes an input in, and returns the wakers of the steps that it concerns.
    pub(super) fn accept(&mut self, input: &Input) -> Vec<Waker> {
        let (number, resolution) = match input {
            Input::Fired(number) => (number, Resolution::Fired(self.next_arrival)),
            Input::ChildEnded(number, ending) => (number, Resolution::ChildEnded(ending.clone())),
            Input::Answered(number, outcome) => (number, Resolution::Answered(outcome.clone())),
            Input::Arrived(arrival) => {
                self.arrivals.insert(self.next_arrival, Shared::new(arrival.clone()));
                self.next_arrival += 1;
                let waits = self.open.values_mut().filter(|open| open.is_wait);
                return waits.filter_map(|open| open.waker.take()).collect();
            }
            Input::Cancelled => return self.cancel(),
            Input::Started(_) | Input::Terminated | Input::Late(..) => return Vec::new(),
        };
        let Some(open) = self.open.get_mut(number) else { return Vec::new() };
        open.resolution = Some(resolution);
        self.turn.closed.push(*number);
        open.waker.take().into_iter().collect()
    }

    /// A wait fails at once. A call or a child is withdrawn, and stays open until it says how it has ended.
    fn cancel(&mut self) -> Vec<Waker> {
        let mut wakers = Vec::new();
        self.is_cancelled = true;
        for (number, open) in self.open.iter_mut().filter(|(_, open)| !open.is_shielded && open.resolution.is_none()) {
            if open.is_wait {
                open.resolution = Some(Resolution::Cancelled);
                self.turn.closed.push(*number);
                wakers.extend(open.waker.take());
            } else {
                self.turn.withdrawn.push(*number);
            }
        }
        wakers
    }
}
