//! Decodes what reaches a saga, and passes it to the kernel's `React`.

use std::any::TypeId;

use nexus::{DomainEvent, React};

use crate::bus::stream;
use crate::domain::codec;
use crate::domain::key::{id_bytes, stored_key};
use crate::domain::saga::{Reaction, react};
use crate::engine::consumer::Sources;
use crate::engine::journal::call::{CallAnswer, CallOutcome};
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::record::StoredCommand;
use crate::{Answered, Error, GivenUp, Refused, Saga, StateOf, Stored, Target, Timestamp};

pub(crate) struct Handlers<S: Saga> {
    pub(crate) sources: Sources<Source<S>>,
    pub(crate) endings: Vec<EndingHandler<S>>,
}

impl<S: Saga> Default for Handlers<S> {
    fn default() -> Self {
        Self { sources: Sources::new(), endings: Vec::new() }
    }
}

type Correlate = dyn Fn(&Decoded) -> Result<Option<Vec<u8>>, Error> + Send + Sync;
type ReactTo<S> = dyn Fn(&StateOf<S>, &Decoded) -> Reaction<S> + Send + Sync;

pub(crate) struct Source<S: Saga> {
    pub(super) correlate: Box<Correlate>,
    pub(super) react: Box<ReactTo<S>>,
}

impl<S: Saga> Source<S> {
    pub(crate) fn new<E: DomainEvent, const N: usize>(read: fn(&Decoded) -> Result<&E, Error>) -> Self
    where
        S: React<E, N>,
    {
        Self {
            correlate: Box::new(move |record| S::correlate(read(record)?).as_ref().map(id_bytes).transpose()),
            react: Box::new(move |state, record| react::<S, E, N>(state, read(record)?)),
        }
    }

    /// Routes each event by its aggregate's id, which is known even for an event that cannot be read.
    pub(crate) fn by_id(self) -> Self {
        let correlate =
            |record: &Decoded| id_bytes(&stored_key::<S::CorrelationKey>(stream::parts(&record.stream)?.id)?).map(Some);
        Self { correlate: Box::new(correlate), ..self }
    }
}

/// The ways in which a saga's command can end. Each has a marker of its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Answered,
    Refused,
    GivenUp,
}

impl Ending {
    pub(super) fn of(outcome: &CallOutcome) -> Self {
        match outcome {
            CallOutcome::Returned(_) => Self::Answered,
            CallOutcome::Refused(_) => Self::Refused,
            CallOutcome::GivenUp { .. } => Self::GivenUp,
        }
    }

    pub(super) fn marker(self) -> &'static str {
        match self {
            Self::Answered => "answered",
            Self::Refused => "refused",
            Self::GivenUp => "given_up",
        }
    }
}

/// A saga's handler for one way in which one type of its commands ends. It is given no other answers.
pub(crate) struct EndingHandler<S: Saga> {
    pub(super) command: TypeId,
    pub(super) ending: Ending,
    pub(super) react: fn(&StateOf<S>, CallAnswer, Timestamp) -> Reaction<S>,
}

fn sent<T: Target, C: Stored>(command: &StoredCommand) -> Result<(T::Id, C), Error> {
    Ok((stored_key(&command.id)?, codec::decode(&command.payload)?))
}

impl<S: Saga> EndingHandler<S> {
    pub(crate) fn answered<T: Target, C: Stored + Send + Sync, V: Stored + Send + Sync, const N: usize>() -> Self
    where
        S: React<Answered<T, C, V>, N>,
    {
        Self {
            command: TypeId::of::<C>(),
            ending: Ending::Answered,
            react: |state, CallAnswer { command, outcome, is_late, .. }, time| {
                let CallOutcome::Returned(value) = outcome else { return Ok(Vec::new()) };
                let ((id, command), value) = (sent::<T, C>(&command)?, codec::decode_returned(&value)?);
                react::<S, Answered<T, C, V>, N>(state, &Answered { id, command, value, is_late, time })
            },
        }
    }

    pub(crate) fn refused<T: Target, C: Stored + Send + Sync, const N: usize>() -> Self
    where
        S: React<Refused<T, C>, N>,
    {
        Self {
            command: TypeId::of::<C>(),
            ending: Ending::Refused,
            react: |state, CallAnswer { command, outcome, .. }, time| {
                let CallOutcome::Refused(reason) = outcome else { return Ok(Vec::new()) };
                let ((id, command), reason) = (sent::<T, C>(&command)?, reason.try_map(|refusal| refusal.read())?);
                react::<S, Refused<T, C>, N>(state, &Refused { id, command, reason, time })
            },
        }
    }

    pub(crate) fn given_up<T: Target, C: Stored + Send + Sync, const N: usize>() -> Self
    where
        S: React<GivenUp<T, C>, N>,
    {
        Self {
            command: TypeId::of::<C>(),
            ending: Ending::GivenUp,
            react: |state, CallAnswer { command, outcome, .. }, time| {
                let CallOutcome::GivenUp { cause, may_have_happened } = outcome else { return Ok(Vec::new()) };
                let (id, command) = sent::<T, C>(&command)?;
                react::<S, GivenUp<T, C>, N>(state, &GivenUp { id, command, cause, may_have_happened, time })
            },
        }
    }
}
