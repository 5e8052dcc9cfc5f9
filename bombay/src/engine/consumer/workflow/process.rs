//! One workflow instance as a state machine with no I/O: an input goes in, and entries of its journal come out.
//! The runner and the test fixture both drive it.

use bombay_runtime::platform::Shared;

use super::definition::Definition;
use super::ledger::{Action, JournalSize, Ledger, MAX_BYTES, MAX_ENTRIES};
use super::run::{Moment, Progress, Run};
use super::steps::Turn;
use crate::bus::stream;
use crate::domain::codec;
use crate::domain::failed::Failed;
use crate::engine::journal::workflow::{End, Entry, Input};
use crate::{Error, Timestamp, Version};

/// How often a function may continue as new without waiting for anything in between.
const MAX_RUNS: usize = 100;

pub(crate) struct Process {
    definition: Shared<Definition>,
    pub(crate) instance: Vec<u8>,
    pub(crate) ledger: Ledger,
    /// The function where it waits, or why it does not run. It is `None` before the instance has started.
    run: Option<Result<Run, Error>>,
}

/// A new entry of the journal.
pub(crate) struct Written {
    pub(crate) entry: Entry,
    pub(crate) encoded: Vec<u8>,
    pub(crate) version: Version,
    /// The seed of the entry's run.
    pub(crate) seed: u128,
    pub(crate) actions: Vec<Action>,
}

impl Process {
    /// An instance whose journal ends at `version`, and none of whose entries has been replayed.
    pub(crate) fn new(definition: Shared<Definition>, instance: Vec<u8>, version: Version) -> Self {
        Self { definition, instance, ledger: Ledger { version, ..Ledger::default() }, run: None }
    }

    /// Takes in the next entry of the stored journal. If the function does not match it, the next input fails.
    pub(crate) fn replay(&mut self, encoded: &[u8]) -> Result<(), Error> {
        let entry: Entry = codec::decode_as(encoded, "an entry of the journal")?;
        let size = self.begin_run(&entry.input);
        if let Some(Ok(run)) = &mut self.run
            && !matches!(entry.input, Input::Late(..) | Input::Terminated)
            && let Err(error) = run.replay(&entry, size)
        {
            self.run = Some(Err(error));
        }
        self.ledger.add(&entry, encoded.len());
        Ok(())
    }

    /// Fails unless the function does what the encoded `entries` of `instance` have recorded, in each of their runs.
    pub(crate) fn check_journal(
        definition: Shared<Definition>,
        instance: &[u8],
        entries: &[impl AsRef<[u8]>],
    ) -> Result<(), Error> {
        let mut process = Self::new(definition, instance.into(), Version::ZERO);
        entries.iter().try_for_each(|entry| {
            process.replay(entry.as_ref())?;
            process.run.as_ref().and_then(|run| run.as_ref().err().cloned()).map_or(Ok(()), Err)
        })
    }

    /// Calls the function if `input` is a start. Returns the size of the run's journal before `input`.
    fn begin_run(&mut self, input: &Input) -> JournalSize {
        let Input::Started(start) = input else { return self.ledger.size };
        self.run = Some(stream::parts(&self.instance).and_then(|parts| Run::new(&self.definition, parts.id, start)));
        JournalSize::before(start)
    }

    /// Handles an input that happened at `time`, while the bus's clock shows `clock`. There are several entries if the
    /// function continues as new. After an error the process is of no further use.
    pub(crate) fn advance(
        &mut self,
        mut input: Input,
        time: Timestamp,
        clock: Timestamp,
    ) -> Result<Vec<Written>, Error> {
        let mut written = Vec::new();
        while written.len() < MAX_RUNS {
            let size = self.begin_run(&input);
            let is_seen = !matches!(input, Input::Late(..) | Input::Terminated);
            let Progress { mut turn, end } = match &input {
                Input::Late(..) => Progress { turn: Turn::default(), end: None },
                Input::Terminated => {
                    Progress { turn: Turn::default(), end: Some(End::Finished(Err(Failed::Terminated))) }
                }
                input => self.run()?.advance(input, Moment { time, clock, size }, None)?,
            };
            if !is_seen && end.is_some() {
                turn.closed = self.ledger.open.keys().copied().collect();
            }
            let next_input = turn.next_input.take().filter(|_| matches!(end, Some(End::ContinuedAsNew)));
            let is_waiting = is_seen && end.is_none();
            written.push(self.write(input, time, turn, end)?);
            match next_input.zip(self.ledger.start.clone()) {
                Some((next, start)) => input = Input::Started(self.run()?.successor(&start, next)),
                None if is_waiting && self.ledger.is_full() => {
                    let limit = format!("{MAX_ENTRIES} entries or {} MiB", MAX_BYTES >> 20);
                    let what = format!("its journal has reached {limit}; a long workflow must `continue_as_new`");
                    return Err(self.run()?.after_last_step(&what));
                }
                None => return Ok(written),
            }
        }
        Err(Error::Handler(format!("it continues as new {MAX_RUNS} times without waiting for anything")))
    }

    fn run(&mut self) -> Result<&mut Run, Error> {
        self.run.as_mut().ok_or(Error::NotFound)?.as_mut().map_err(|error| error.clone())
    }

    fn write(&mut self, input: Input, time: Timestamp, turn: Turn, end: Option<End>) -> Result<Written, Error> {
        let Turn { opened, closed, withdrawn, changes, .. } = turn;
        let steps = opened.iter().map(|(number, opened)| (*number, opened.step.clone())).collect();
        let entry = Entry { input, time, opened: steps, closed, withdrawn, changes, end };
        let (encoded, actions) = (codec::encode(&entry)?, self.ledger.actions(&self.instance, &entry, opened));
        self.ledger.add(&entry, encoded.len());
        let seed = self.ledger.start.as_ref().map_or(0, |start| start.seed);
        Ok(Written { entry, encoded, version: self.ledger.version, seed, actions })
    }
}
