//! What is stored for a workflow instance: its journal, the messages that are sent to it, and a summary of its state.
//! The fields and variants here are the stored format, and the streams that they name are bare.
//!
//! The journal is a saga's stream. Each entry is one input, with the steps that the function then opened and closed. A
//! *run* is the entries from one start of the function; continuing as new ends a run and starts the next.

mod text;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::call::CallOutcome;
use super::record::Body;
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::digest::Digest;
use crate::domain::failed::Failed;
use crate::store::format::Format;
use crate::store::pages::StreamPages;
use crate::store::port::{Commit, Note, Read, Record, Table};
use crate::{CommandId, Error, Metadata, Position, Timestamp, Version};

/// The encoded value that a workflow has returned, or why it has none.
pub(crate) type Ending = Result<ByteBuf, Failed>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) input: Input,
    /// When the input happened. This is the time that the function sees.
    pub(crate) time: Timestamp,
    /// The new steps, by their numbers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) opened: Vec<(u64, Step)>,
    /// The steps that have ended, or that the function has dropped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) closed: Vec<u64>,
    /// The calls and children that are being cancelled, and stay open until they say how they have ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) withdrawn: Vec<u64>,
    /// The marked changes whose new way the function has taken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) changes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) end: Option<End>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Input {
    Started(Start),
    Arrived(Arrival),
    /// The timer of the step with this number has fired.
    Fired(u64),
    Answered(u64, CallOutcome),
    ChildEnded(u64, Ending),
    Cancelled,
    /// An operator has ended the instance. The function does not see this.
    Terminated,
    /// The outcome of a call, with its command's name, for which the function no longer waits. It does not see this.
    Late(u64, String, CallOutcome),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Start {
    pub(crate) input: ByteBuf,
    /// The source of the run's command ids, keys and random numbers.
    pub(crate) seed: u128,
    /// Steps are numbered on from the run before, so that a late answer cannot be taken for one of this run.
    pub(crate) first_step: u64,
    pub(crate) parent: Option<Parent>,
    /// The length of the chain of causes that has started the instance.
    pub(crate) depth: u32,
    /// What the run before has left: arrivals that it has not taken, and whether the instance is cancelled.
    pub(crate) carried: Vec<Arrival>,
    pub(crate) is_cancelled: bool,
}

/// The step of another instance that waits for this one's result.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub(crate) instance: ByteBuf,
    pub(crate) step: u64,
}

/// Something that is kept for the function until it waits for it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Arrival {
    Event(Record),
    /// A signal's stored name and its value.
    Signal(String, ByteBuf),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Step {
    Call {
        /// The stream of the command's target.
        target: ByteBuf,
        command: String,
        /// A hash of the structure of the command's type. While that stays the same, `digest` can be compared.
        shape: u32,
        digest: Digest,
        give_up_at: Option<Timestamp>,
    },
    Wait {
        what: Awaited,
        until: Option<Timestamp>,
    },
    /// Starts the instance with this stream, and waits for its result.
    Child(ByteBuf),
    /// Starts the instance with this stream, and closes at once.
    Spawn(ByteBuf),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Awaited {
    Time,
    /// An event of the aggregate with this stored name.
    Event(String),
    Signal(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum End {
    Finished(Ending),
    ContinuedAsNew,
}

/// The payload of a note to an instance.
#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Start(ByteBuf, Option<Parent>),
    Signal(String, ByteBuf),
    /// From a caller or, if one is named, from the parent. A parent can cancel only the child that it has started.
    Cancel(Option<Parent>),
    End,
    ChildEnded(u64, Ending),
}

/// The stored names of the commands to an instance, which are also those of their notes.
pub(crate) const START: &str = "start";
pub(crate) const CANCEL: &str = "cancel";
pub(crate) const END: &str = "end";

impl Message {
    pub(crate) fn into_note(self, instance: &[u8], metadata: Metadata) -> Result<Note, Error> {
        let name = match &self {
            Self::Start(..) => START,
            Self::Signal(name, _) => name,
            Self::Cancel(_) => CANCEL,
            Self::End => END,
            Self::ChildEnded(..) => "result",
        };
        Body::new(name, codec::encode(&self)?, metadata)
            .into_note(stream::notes_for(StreamKind::Message, instance), Format::Two)
    }
}

/// The id of the command of a run's `step`. An effect may pass it on to another system, so it is unique beyond this store.
pub(crate) fn command_id(workflow: &str, seed: u128, step: u64) -> CommandId {
    format!("{workflow}-{seed:032x}-{step}").into()
}

/// The name of the deadline that is the timer of `step`.
pub(crate) fn timer_name(step: u64) -> String {
    format!("step {step}")
}

pub(crate) fn step_of_timer(name: &str) -> Option<u64> {
    name.strip_prefix("step ")?.parse().ok()
}

/// An instance's entry in [`Table::Workflows`]. It changes only when a run begins or ends, or the instance stops.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Summary {
    /// The journal's version just before the present run.
    pub(crate) run_after: Version,
    pub(crate) state: State,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum State {
    Running,
    /// The record at this position is a dead letter, for this reason. The instance may not even have started.
    Stopped(Position, String),
    /// The journal's last version, and the instance's result, which is `None` once the instance has been purged.
    Ended(Version, Option<Ending>),
}

impl Summary {
    /// The summary of an instance whose tombstone has this `version`.
    pub(crate) fn purged(version: Version) -> Self {
        Self { run_after: version, state: State::Ended(version, None) }
    }

    pub(crate) fn is_purged(&self) -> bool {
        matches!(self.state, State::Ended(_, None))
    }

    pub(crate) async fn read(store: &dyn Read, instance: &[u8]) -> Result<Option<Self>, Error> {
        store.get(Table::Workflows, instance).await?.as_deref().map(codec::decode).transpose()
    }

    /// Adds to `commit` the write that makes `summary` the instance's, or that leaves it with none.
    pub(crate) fn write(summary: Option<&Self>, instance: &[u8], commit: &mut Commit) -> Result<(), Error> {
        match summary {
            Some(summary) => commit.put(Table::Workflows, instance.into(), codec::encode(summary)?),
            None => commit.delete(Table::Workflows, instance.into()),
        }
        Ok(())
    }
}

/// The encoded entries of an instance's journal after the version `after`.
pub(crate) async fn read_entries(store: &dyn Read, instance: &[u8], after: Version) -> Result<Vec<Vec<u8>>, Error> {
    let (mut pages, mut entries) = (StreamPages::after(instance, after), Vec::new());
    while let Some(records) = pages.next(store).await? {
        for record in &records {
            entries.push(Body::of(record)?.payload);
        }
    }
    Ok(entries)
}
