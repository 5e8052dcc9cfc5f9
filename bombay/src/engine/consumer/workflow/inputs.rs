//! Turns a record of the log into the input that it is for one workflow instance.

use xxhash_rust::xxh3::xxh3_128;

use super::definition::Definition;
use super::ledger::Ledger;
use crate::bus::call::Asker;
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::engine::consumer::sending::check_chain;
use crate::engine::journal::call::CallAnswer;
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::record::Body;
use crate::engine::journal::workflow::{Arrival, Input, Message, Parent, Start, step_of_timer};
use crate::store::port::Record;
use crate::{Error, Metadata};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    NotStarted,
    Running,
    Ended,
}

pub(super) enum Routed {
    Input(Input),
    /// A parent wants to start an instance that has been started already.
    Taken(Parent),
    Nothing,
}

pub(super) fn route(
    definition: &Definition,
    instance: &[u8],
    (stage, ledger): (Stage, &Ledger),
    record: &Decoded,
) -> Result<Routed, Error> {
    let Body { name, payload, metadata, .. } = record.body()?;
    let is_open = |step: &u64| ledger.open.contains_key(step);
    let input = match (stream::parts(&record.stream)?.kind, stage) {
        (StreamKind::Answer, _) => {
            let CallAnswer { asker, command, outcome, .. } = codec::decode(payload)?;
            match asker {
                Asker::Step(step) if is_open(&step) => Some(Input::Answered(step, outcome)),
                Asker::Step(step) => Some(Input::Late(step, command.command, outcome)),
                Asker::Event(_) => None,
            }
        }
        (StreamKind::Deadline, _) => step_of_timer(name).filter(is_open).map(Input::Fired),
        (StreamKind::Message, _) => match (codec::decode(payload)?, stage) {
            (Message::Start(input, parent), Stage::NotStarted) => {
                Some(started(instance, input.into_vec(), parent, metadata)?)
            }
            (Message::Start(_, Some(parent)), _) => return Ok(Routed::Taken(parent)),
            (Message::End, Stage::NotStarted | Stage::Running) => Some(Input::Terminated),
            (Message::Signal(name, value), Stage::Running) => Some(Input::Arrived(Arrival::Signal(name, value))),
            (Message::Cancel(by), Stage::Running) => {
                let parent = ledger.start.as_ref().and_then(|start| start.parent.as_ref());
                by.is_none_or(|by| Some(&by) == parent).then_some(Input::Cancelled)
            }
            (Message::ChildEnded(step, ending), _) if is_open(&step) => Some(Input::ChildEnded(step, ending)),
            _ => None,
        },
        // An instance would act on what it gets, and for a backfill nothing may be sent.
        _ if metadata.is_backfilled() => None,
        (_, Stage::NotStarted) => {
            definition.input_of(record)?.map(|input| started(instance, input, None, metadata)).transpose()?
        }
        (_, Stage::Running) => Some(Input::Arrived(Arrival::Event(Record::clone(record)))),
        (_, Stage::Ended) => None,
    };
    Ok(input.map_or(Routed::Nothing, Routed::Input))
}

/// Whether an instance, or whoever has started it, depends on getting `record`. One can do without an event or a signal.
pub(super) fn is_awaited(record: &Decoded) -> bool {
    let message = || codec::decode(&record.body().ok()?.payload).ok();
    match stream::parts(&record.stream).map(|parts| parts.kind) {
        Ok(StreamKind::Answer | StreamKind::Deadline) => true,
        Ok(StreamKind::Message) => matches!(message(), Some(Message::Start(..) | Message::ChildEnded(..))),
        _ => false,
    }
}

/// The first input of `instance`, which a record with the metadata `cause` starts.
pub(crate) fn started(
    instance: &[u8],
    input: Vec<u8>,
    parent: Option<Parent>,
    cause: &Metadata,
) -> Result<Input, Error> {
    check_chain(cause).map_err(|_| Error::ChainTooLong(cause.lineage.depth))?;
    // The correlation id is random, and the rest tells the instances of one chain of causes apart.
    let seed = xxh3_128(&[&cause.lineage.correlation.to_be_bytes()[..], &cause.hlc.to_be_bytes(), instance].concat());
    let (input, depth) = (input.into(), cause.lineage.depth);
    Ok(Input::Started(Start { input, seed, first_step: 1, parent, depth, carried: Vec::new(), is_cancelled: false }))
}
