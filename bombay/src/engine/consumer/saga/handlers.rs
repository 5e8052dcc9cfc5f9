//! Decodes what reaches a saga, and passes it to the kernel's `React`.

use nexus::{DomainEvent, EventOf, React};

use crate::domain::aggregate::encode_all;
use crate::domain::codec;
use crate::domain::event::Encoded;
use crate::domain::key::{id_bytes, stored_key};
use crate::engine::consumer::Sources;
use crate::engine::handler_error;
use crate::engine::record::{Bounced, Fired};
use crate::store::port::Record;
use crate::{Awaits, Due, Error, Refused, Saga, StateOf, Stored, Target, Timestamp};

pub(super) type Reaction<S> = Result<Vec<Encoded<EventOf<S>>>, Error>;

pub(in crate::engine) struct Handlers<S: Saga> {
    pub(in crate::engine) sources: Sources<Source<S>>,
    pub(in crate::engine) deadlines: Vec<DeadlineHandler<S>>,
    pub(in crate::engine) refusals: Vec<RefusalHandler<S>>,
}

impl<S: Saga> Default for Handlers<S> {
    fn default() -> Self {
        Self { sources: Sources::new(), deadlines: Vec::new(), refusals: Vec::new() }
    }
}

fn react<S: Saga + React<E, N>, E: DomainEvent, const N: usize>(state: &StateOf<S>, event: &E) -> Reaction<S> {
    encode_all(S::react(state, event).map_err(|error| handler_error(&error))?)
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

pub(in crate::engine) struct DeadlineHandler<S: Saga> {
    pub(in crate::engine) name: &'static str,
    pub(in crate::engine) was: &'static [&'static str],
    pub(super) react: fn(&StateOf<S>, &Fired, Timestamp) -> Reaction<S>,
}

impl<S: Saga> DeadlineHandler<S> {
    pub(in crate::engine) fn new<D: Stored + Send + Sync, const N: usize>() -> Self
    where
        S: Awaits<D> + React<Due<D>, N>,
    {
        Self {
            name: S::DEADLINE,
            was: S::WAS,
            react: |state, fired, fired_at| {
                react::<S, _, N>(state, &Due { deadline: codec::decode::<D>(&fired.payload)?, at: fired.at, fired_at })
            },
        }
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        self.name == name || self.was.contains(&name)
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
