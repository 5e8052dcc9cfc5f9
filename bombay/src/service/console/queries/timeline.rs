//! The present run of a workflow instance as a list of steps, each with when it began and how it ended.

use std::collections::BTreeMap;

use serde::Serialize;

use super::dead_letters::DeadLetterRow;
use super::entity::Subject;
use super::entry::Entity;
use super::{Queries, Text};
use crate::bus::stream;
use crate::domain::codec;
use crate::domain::notation::readable;
use crate::domain::tenant::Tenant;
use crate::engine::journal::call::CallOutcome;
use crate::engine::journal::fold::Deadline;
use crate::engine::journal::record::Body;
use crate::engine::journal::workflow::{Arrival, Awaited, Ending, Entry, Input, State, Step, Summary, command_id};
use crate::{Error, Position, Timestamp, Version};

/// The most steps that are shown. Those that have ended give way first, oldest first.
const MAX_STEPS: usize = 500;
const MAX_VALUE_BYTES: usize = 1_000;

#[derive(Default, Serialize)]
pub(super) struct Timeline {
    pub(super) status: &'static str,
    /// The instance's result, or why it has stopped.
    outcome: Option<String>,
    input: String,
    began: Option<Text<Timestamp>>,
    ended: Option<Text<Timestamp>>,
    cancelled: Option<Text<Timestamp>>,
    parent: Option<Entity>,
    #[serde(serialize_with = "values")]
    steps: BTreeMap<u64, StepRow>,
    steps_left_out: usize,
    #[serde(skip)]
    seed: u128,
}

#[derive(Serialize)]
struct StepRow {
    number: Text<u64>,
    title: String,
    /// The aggregate that a call goes to, or the child.
    target: Option<Entity>,
    began: Text<Timestamp>,
    ended: Option<Text<Timestamp>>,
    /// When a wait ends, or a call is given up.
    until: Option<Text<Timestamp>>,
    status: Status,
    outcome: Option<String>,
    /// The record that ended the step or, while it is open, the one that began it.
    position: Text<Position>,
    /// The place of the call's dead letter among those of the page, while it is failing.
    letter: Option<usize>,
    #[serde(skip)]
    awaits: Option<Awaited>,
    #[serde(skip)]
    opened_by: Version,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Waiting,
    Done,
    Failed,
    Dropped,
}

fn values<S: serde::Serializer>(steps: &BTreeMap<u64, StepRow>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(steps.values())
}

/// A word for how an instance stands.
pub(super) fn status_of(state: &State) -> &'static str {
    match state {
        State::Running => "running",
        State::Stopped(..) => "stopped",
        State::Ended(_, None) => "purged",
        State::Ended(_, Some(Err(_))) => "failed",
        State::Ended(_, Some(Ok(_))) => "ended",
    }
}

fn returned(value: &[u8]) -> String {
    format!("returned {}", readable(value, MAX_VALUE_BYTES)).trim_end().into()
}

fn of_ending(ending: &Ending) -> (Status, String) {
    match ending {
        Ok(value) => (Status::Done, returned(value)),
        Err(failed) => (Status::Failed, format!("failed: {failed}")),
    }
}

fn of_call(outcome: &CallOutcome) -> (Status, String) {
    match outcome {
        CallOutcome::Returned(value) if !value.is_empty() => (Status::Done, returned(value)),
        CallOutcome::Returned(_) => (Status::Done, outcome.to_string()),
        _ => (Status::Failed, outcome.to_string()),
    }
}

impl StepRow {
    /// How the step has ended in the entry with this `input` and `version`.
    fn ending(&self, input: &Input, version: Version) -> (Status, String) {
        match (input, &self.awaits) {
            (Input::Answered(step, outcome), _) if *step == self.number.0 => of_call(outcome),
            (Input::ChildEnded(step, ending), _) if *step == self.number.0 => of_ending(ending),
            (Input::Fired(step), Some(Awaited::Time)) if *step == self.number.0 => {
                (Status::Done, "its time came".into())
            }
            (Input::Fired(step), _) if *step == self.number.0 => (Status::Done, "its time ran out".into()),
            _ if self.opened_by == version => (Status::Done, "ended at once".into()),
            (Input::Arrived(Arrival::Signal(name, value)), Some(Awaited::Signal(awaited))) if name == awaited => {
                (Status::Done, format!("got {name} {}", readable(value, MAX_VALUE_BYTES)))
            }
            (Input::Arrived(Arrival::Event(event)), Some(Awaited::Event(awaited)))
                if stream::parts(&event.stream).is_ok_and(|parts| parts.owner == awaited) =>
            {
                (Status::Done, input.to_string())
            }
            (Input::Cancelled, _) => (Status::Dropped, "was cancelled".into()),
            _ => (Status::Dropped, "was no longer waited for".into()),
        }
    }
}

impl Timeline {
    fn open_steps(&self) -> impl Iterator<Item = &StepRow> {
        self.steps.values().filter(|step| step.status == Status::Waiting)
    }

    pub(super) fn deadlines(&self) -> impl Iterator<Item = Deadline> {
        self.open_steps()
            .filter_map(|step| Some(Deadline { name: step.title.clone(), at: step.until?.0, set_by: step.opened_by }))
    }

    /// How it has ended, or else what it waits for.
    pub(super) fn in_brief(&self) -> Vec<String> {
        self.outcome.iter().chain(self.open_steps().map(|step| &step.title)).take(10).cloned().collect()
    }
}

impl Queries<'_> {
    /// It is `None` for an instance that has not been started. `letters` are its dead letters.
    pub(super) async fn timeline(
        &self,
        subject: &Subject<'_>,
        letters: &[DeadLetterRow],
    ) -> Result<Option<Timeline>, Error> {
        let Some(Summary { mut run_after, state }) = self.node.workflow(&subject.stream).await? else {
            return Ok(None);
        };
        let (tenant, mut timeline) = (Tenant::of(&subject.stream), Timeline::default());
        (timeline.status, timeline.outcome) = (status_of(&state), self.outcome_of(&tenant, &state).await);
        // The engine limits a run to 10,000 entries and 16 MiB.
        while let page = self.node.stream(&subject.stream, run_after, 512).await?
            && let Some(last) = page.last()
        {
            run_after = last.version;
            for record in &page {
                let entry = codec::decode(&Body::of(record)?.payload)?;
                let adding = || self.add_entry(&mut timeline, &tenant, &entry, (record.position, record.version));
                self.disclosure(&tenant, &record.body).await.during(adding);
            }
        }
        for (number, step) in &mut timeline.steps {
            let id = command_id(subject.owner.name, timeline.seed, *number);
            step.letter = letters.iter().position(|letter| letter.record.command_id() == Some(id.as_str()));
        }
        let extra = timeline.steps.len().saturating_sub(MAX_STEPS);
        timeline.steps_left_out = timeline.steps.extract_if(.., |_, step| step.ended.is_some()).take(extra).count();
        Ok(Some(timeline))
    }

    /// An instance's result, or why it has stopped.
    pub(super) async fn outcome_of(&self, tenant: &Tenant, state: &State) -> Option<String> {
        match state {
            State::Running | State::Ended(_, None) => None,
            State::Stopped(_, reason) => Some(reason.clone()),
            State::Ended(_, Some(Err(failed))) => Some(failed.to_string()),
            State::Ended(_, Some(Ok(value))) => Some(self.disclosure(tenant, value).await.during(|| returned(value))),
        }
    }

    fn add_entry(
        &self,
        timeline: &mut Timeline,
        tenant: &Tenant,
        entry: &Entry,
        (position, version): (Position, Version),
    ) {
        let (time, entity) = (Text(entry.time), |bare: &[u8]| self.entity_at(&tenant.key(bare.into())));
        match &entry.input {
            Input::Started(start) => {
                (timeline.began, timeline.seed) = (Some(time), start.seed);
                timeline.input = readable(&start.input, MAX_VALUE_BYTES);
                timeline.parent = start.parent.as_ref().and_then(|parent| entity(&parent.instance));
            }
            Input::Cancelled => timeline.cancelled = Some(time),
            Input::Late(number, _, outcome) => {
                let said = timeline.steps.get_mut(number).and_then(|step| step.outcome.as_mut());
                said.into_iter().for_each(|said| *said += &format!(", and later {}", of_call(outcome).1));
            }
            _ => {}
        }
        for (number, step) in &entry.opened {
            let (title, target, until, awaits) = match step {
                Step::Call { target, give_up_at, .. } => (step.to_string(), entity(target), *give_up_at, None),
                Step::Wait { what, until } => {
                    (Step::Wait { what: what.clone(), until: None }.to_string(), None, *until, Some(what.clone()))
                }
                Step::Child(child) | Step::Spawn(child) => (step.to_string(), entity(child), None, None),
            };
            let row = StepRow {
                number: Text(*number),
                title: title.replace('`', ""),
                target,
                began: time,
                ended: None,
                until: until.map(Text),
                status: Status::Waiting,
                outcome: None,
                position: Text(position),
                letter: None,
                awaits,
                opened_by: version,
            };
            timeline.steps.insert(*number, row);
        }
        let closed = match entry.end {
            Some(_) => timeline.open_steps().map(|step| step.number.0).collect(),
            None => entry.closed.clone(),
        };
        for number in closed {
            if let Some(step) = timeline.steps.get_mut(&number) {
                let (status, outcome) = step.ending(&entry.input, version);
                (step.status, step.outcome, step.ended, step.position) =
                    (status, Some(outcome), Some(time), Text(position));
            }
        }
        timeline.ended = timeline.ended.or(entry.end.as_ref().map(|_| time));
    }
}
