//! Decodes what reaches a saga, and passes it to the kernel's `React`.

use nexus::{DomainEvent, React};

use crate::domain::codec;
use crate::domain::key::{id_bytes, stored_key};
use crate::domain::saga::{Reaction, react};
use crate::engine::consumer::Sources;
use crate::engine::record::Bounced;
use crate::store::port::Record;
use crate::{Error, Refused, Saga, StateOf, Stored, Target, Timestamp};

pub(in crate::engine) struct Handlers<S: Saga> {
    pub(in crate::engine) sources: Sources<Source<S>>,
    pub(in crate::engine) refusals: Vec<RefusalHandler<S>>,
}

impl<S: Saga> Default for Handlers<S> {
    fn default() -> Self {
        Self { sources: Sources::new(), refusals: Vec::new() }
    }
}

type Correlate = dyn Fn(&Record) -> Result<Option<Vec<u8>>, Error> + Send + Sync;
type ReactTo<S> = dyn Fn(&StateOf<S>, &Record) -> Reaction<S> + Send + Sync;

pub(in crate::engine) struct Source<S: Saga> {
    pub(super) correlate: Box<Correlate>,
    pub(super) react: Box<ReactTo<S>>,
}

impl<S: Saga> Source<S> {
    pub(in crate::engine) fn new<E: DomainEvent, const N: usize>(read: fn(&Record) -> Result<E, Error>) -> Self
    where
        S: React<E, N>,
    {
        Self {
            correlate: Box::new(move |record| S::correlate(&read(record)?).as_ref().map(id_bytes).transpose()),
            react: Box::new(move |state, record| react::<S, E, N>(state, &read(record)?)),
        }
    }
}

pub(in crate::engine) struct RefusalHandler<S: Saga> {
    pub(super) command: std::any::TypeId,
    pub(super) react: fn(&StateOf<S>, &Bounced, Timestamp) -> Reaction<S>,
}

impl<S: Saga> RefusalHandler<S> {
    pub(in crate::engine) fn new<T: Target, C: Stored + Send + Sync, const N: usize>() -> Self
    where
        S: React<Refused<T, C>, N>,
    {
        Self {
            command: std::any::TypeId::of::<C>(),
            react: |state, Bounced { order, reason, .. }, time| {
                let reason = reason.clone().try_map(|refusal| refusal.read())?;
                react::<S, Refused<T, C>, N>(
                    state,
                    &Refused { id: stored_key(&order.id)?, command: codec::decode(&order.payload)?, reason, time },
                )
            },
        }
    }
}
