//! Decodes what reaches a saga, and passes it to the kernel's `React`.

use nexus::{DomainEvent, React};

use crate::bus::stream;
use crate::domain::codec;
use crate::domain::key::{id_bytes, stored_key};
use crate::domain::saga::{Reaction, react};
use crate::engine::consumer::Sources;
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::record::RefusedCommand;
use crate::{Error, Refused, Saga, StateOf, Stored, Target, Timestamp};

pub(crate) struct Handlers<S: Saga> {
    pub(crate) sources: Sources<Source<S>>,
    pub(crate) refusals: Vec<RefusalHandler<S>>,
}

impl<S: Saga> Default for Handlers<S> {
    fn default() -> Self {
        Self { sources: Sources::new(), refusals: Vec::new() }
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

pub(crate) struct RefusalHandler<S: Saga> {
    pub(super) command: std::any::TypeId,
    pub(super) react: fn(&StateOf<S>, &RefusedCommand, Timestamp) -> Reaction<S>,
}

impl<S: Saga> RefusalHandler<S> {
    pub(crate) fn new<T: Target, C: Stored + Send + Sync, const N: usize>() -> Self
    where
        S: React<Refused<T, C>, N>,
    {
        Self {
            command: std::any::TypeId::of::<C>(),
            react: |state, RefusedCommand { command, reason, .. }, time| {
                let reason = reason.clone().try_map(|refusal| refusal.read())?;
                react::<S, Refused<T, C>, N>(
                    state,
                    &Refused { id: stored_key(&command.id)?, command: codec::decode(&command.payload)?, reason, time },
                )
            },
        }
    }
}
