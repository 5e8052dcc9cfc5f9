//! Registers the consumers of the log: sagas, pure reactors, projections and sinks.

use std::any::TypeId;

use nexus::{EventOf, React};

use super::plan::{ConsumerSetup, Plan};
use super::schema::{Role, StoredType};
use super::{CommandBus, HandledBy, HostedBy, Wiring};
use crate::bus::stream::StreamKind;
use crate::domain::call::{AnswerOf, Returns};
use crate::domain::form::{Form, KeyForm};
use crate::domain::key::{StartsWith, bytes_of, stored_key};
use crate::engine::consumer::Sources;
use crate::engine::consumer::dispatch::{self, Dispatcher};
use crate::engine::consumer::projection::{self, Projector, consumer_name};
use crate::engine::consumer::reactor::{self, ReactorRunner};
use crate::engine::consumer::saga::SagaRunner;
use crate::engine::consumer::saga::handlers::{EndingHandler, Handlers, Source};
use crate::engine::consumer::sending::Sending;
use crate::engine::consumer::sink::{self, SinkRunner};
use crate::engine::journal::decoded::Decoded;
use crate::engine::journal::owners::Owner;
use crate::engine::purge::rules;
use crate::engine::wiring::diagram::{Edge, Node};
use crate::wiring::{DeadlineHandler, Folds, Reactor, Reacts, Sends};
use crate::{
    Aggregate, Answered, GivenUp, IdOf, Key, Projection, Receives, Recorded, Refused, Saga, Sink, Stored, Target,
};

/// Registers the handlers of one saga.
pub struct SagaWiring<'a, B: CommandBus, S: Saga>(&'a mut Plan<B::Parts>, Handlers<S>);

/// Registers the handlers of one pure reactor.
pub struct ReactorWiring<'a, B: CommandBus, R>(
    &'a mut Plan<B::Parts>,
    Sources<reactor::Source>,
    std::marker::PhantomData<R>,
);

/// Registers the handlers of one projection.
pub struct ProjectionWiring<'a, B: CommandBus, P>(&'a mut Plan<B::Parts>, Sources<projection::Source<P>>);

/// Registers the aggregates whose events one sink receives.
pub struct SinkWiring<'a, B: CommandBus, S>(&'a mut Plan<B::Parts>, Sources<sink::Source<S>>);

impl<P: 'static> Plan<P> {
    /// Declares that `listener` handles the events of `A`, and returns the prefix of that aggregate's streams.
    fn listen<A: Aggregate>(&mut self, listener: Node) -> Vec<u8> {
        self.unique(format!("the handler of {listener:?} for the events of `{}`", A::NAME));
        self.edges.push(Edge(Node::Events(A::NAME), listener));
        StreamKind::Aggregate.prefix(A::NAME)
    }

    fn deadline<S: Saga>(&mut self, owner: &str, &DeadlineHandler { name, was, form, .. }: &DeadlineHandler<S>) {
        for name in was.iter().chain([&name]) {
            self.unique(format!("the deadline `{name}` of the {owner}"));
        }
        self.stored_types.push(StoredType { name, was, ..StoredType::new(owner, Role::Deadline, form) });
        self.edges.push(Edge(Node::Saga(S::NAME), Node::Deadline(S::NAME, name)));
        self.edges.push(Edge(Node::Deadline(S::NAME, name), Node::Saga(S::NAME)));
    }

    /// Declares the rows of the projection or mirror `R`.
    pub(super) fn rows<R: Projection>(&mut self) {
        self.name(&format!("version {} of the projection", R::VERSION), R::NAME);
        self.projections.push((R::NAME, R::VERSION));
        let owner = format!("projection {}", R::NAME);
        self.add_migrations(&owner, R::__MIGRATIONS);
        if let Some(index) = R::__INDEXES.layout.indexes.first() {
            self.needs_format_two.get_or_insert_with(|| format!("the index `{}` of the {owner}", index.name));
        }
        self.stored_types.push(StoredType::name(&owner, false));
        self.stored_types.push(StoredType {
            version: R::VERSION,
            key: Some(KeyForm::of::<R::Key>()),
            ..StoredType::new(&owner, Role::Row, Form::of::<R>())
        });
    }

    pub(super) fn dispatcher<S: 'static>(
        &mut self,
        kinds: &'static [StreamKind],
        name: &'static str,
        makes_calls: bool,
    ) {
        self.sagas.push(name);
        self.consumer(dispatch::consumer_name(name), TypeId::of::<S>(), move |setup| {
            Sending(Dispatcher {
                context: setup.context.clone(),
                router: setup.router.clone(),
                saga: Some(name),
                makes_calls,
                prefixes: kinds.iter().map(|kind| kind.prefix(name)).collect(),
            })
        });
    }
}

impl<P> ConsumerSetup<'_, P> {
    pub(super) fn projector<R: Projection>(&self, sources: Sources<projection::Source<R>>) -> Projector<R> {
        let is_oldest = !self.projections.iter().any(|(name, version)| *name == R::NAME && *version < R::VERSION);
        Projector::new(self.context.clone(), sources, is_oldest)
    }
}

impl<B: CommandBus> Wiring<B> {
    /// Registers the saga `S`, which keeps its state in streams of its own. `handlers` registers its handlers.
    pub fn saga<S: Saga>(&mut self, handlers: impl FnOnce(&mut SagaWiring<'_, B, S>)) {
        let mut wiring = SagaWiring(&mut self.0, Handlers::default());
        handlers(&mut wiring);
        let SagaWiring(plan, handlers) = wiring;
        plan.name("the saga", S::NAME);
        let owner = format!("saga {}", S::NAME);
        plan.stored_types.push(StoredType { acts_on_history: true, ..StoredType::id::<S::CorrelationKey>(&owner) });
        plan.events::<EventOf<S>>(&owner);
        S::DEADLINES.iter().for_each(|handler| plan.deadline(&owner, handler));
        plan.owners.0.push(Owner::new::<S::CorrelationKey>(StreamKind::Saga, S::NAME));
        #[cfg(feature = "service")]
        plan.fold_last_owner::<crate::engine::journal::fold::OfSaga<S>>();
        plan.purge_last_owner(rules::of_saga(S::__purge_after()));
        plan.consumer(format!("saga:{}", S::NAME), TypeId::of::<S>(), |setup| {
            SagaRunner::new(setup.context.clone(), setup.router.clone(), handlers)
        });
        plan.dispatcher::<S>(&[StreamKind::Saga, StreamKind::Call], S::NAME, S::ORDERED_BY_TARGET);
        if S::ORDERED_BY_TARGET {
            plan.needs_format_two.get_or_insert_with(|| format!("the {owner}, which is ordered by target,"));
        }
    }

    /// Registers the pure reactor `R`, a saga with no state. `handlers` registers its handlers.
    pub fn reactor<R: Reactor>(&mut self, handlers: impl FnOnce(&mut ReactorWiring<'_, B, R>)) {
        let mut wiring = ReactorWiring(&mut self.0, Sources::new(), std::marker::PhantomData);
        handlers(&mut wiring);
        let ReactorWiring(plan, sources, _) = wiring;
        plan.name("the saga", R::NAME);
        plan.stored_types.push(StoredType::name(&format!("reactor {}", R::NAME), true));
        plan.consumer(format!("saga:{}", R::NAME), TypeId::of::<R>(), |setup| ReactorRunner {
            context: setup.context.clone(),
            router: setup.router.clone(),
            name: R::NAME,
            sources,
        });
        plan.dispatcher::<R>(&[StreamKind::Reactor], R::NAME, false);
    }

    /// Registers the projection `P`. `handlers` registers its handlers.
    pub fn projection<P: Projection>(&mut self, handlers: impl FnOnce(&mut ProjectionWiring<'_, B, P>)) {
        let mut wiring = ProjectionWiring(&mut self.0, Sources::new());
        handlers(&mut wiring);
        let ProjectionWiring(plan, sources) = wiring;
        plan.rows::<P>();
        plan.consumer(consumer_name(P::NAME, P::VERSION), TypeId::of::<P>(), |setup| setup.projector(sources));
    }

    /// Registers the sink `S`. `sink` finds it among the bus's parts, and `sources` registers the aggregates whose
    /// events it receives.
    #[doc(hidden)]
    pub fn sink<S: Sink>(&mut self, sink: fn(&B::Parts) -> &S, sources: impl FnOnce(&mut SinkWiring<'_, B, S>)) {
        let mut wiring = SinkWiring(&mut self.0, Sources::new());
        sources(&mut wiring);
        let SinkWiring(plan, sources) = wiring;
        plan.name("the sink", S::NAME);
        plan.stored_types.push(StoredType::name(&format!("sink {}", S::NAME), true));
        plan.consumer(format!("sink:{}", S::NAME), TypeId::of::<S>(), move |setup| SinkRunner {
            context: setup.context.clone(),
            parts: setup.parts.clone(),
            sink,
            sources,
        });
    }
}

impl<B: CommandBus, S: Saga> SagaWiring<'_, B, S> {
    /// Declares that the saga reacts to the events of `A`, each with its aggregate's id and its time.
    pub fn on<A: HostedBy<B>, const N: usize>(&mut self)
    where
        S: React<Recorded<A>, N>,
    {
        self.1.sources.add(self.0.listen::<A>(Node::Saga(S::NAME)), Source::new(Decoded::recorded::<A>));
    }

    /// As [`on`](Self::on), for a saga whose key is the aggregate's id.
    #[doc(hidden)]
    pub fn on_by_id<A: HostedBy<B>, const N: usize>(&mut self)
    where
        S: React<Recorded<A>, N>,
    {
        let source = Source::new(Decoded::recorded::<A>).by_id();
        self.1.sources.add(self.0.listen::<A>(Node::Saga(S::NAME)), source);
    }

    /// Declares that the saga reacts to the events of `A` without their id and time, as does a saga that is written
    /// only against the traits of the nexus kernel.
    pub fn on_bare<A: HostedBy<B>, const N: usize>(&mut self)
    where
        S: React<EventOf<A>, N>,
    {
        self.1.sources.add(
            self.0.listen::<A>(Node::Saga(S::NAME)),
            Source::new::<EventOf<A>, N>(|record| Ok(&record.recorded::<A>()?.event)),
        );
    }

    /// Declares that the saga sends the command `C`.
    pub fn sends<C: HandledBy<B, Target = S::To> + 'static>(&mut self)
    where
        S: Sends<C>,
    {
        self.sends_checked::<C>();
    }

    /// Like `sends`, for generated code, which has checked the route with `TargetOf`.
    #[doc(hidden)]
    pub fn sends_checked<C: 'static>(&mut self) {
        self.0.edges.push(Edge(Node::Saga(S::NAME), Node::Command(TypeId::of::<C>())));
    }

    /// Declares that the saga reacts when its command `C` is refused.
    pub fn refused<T: Target, C: Stored + Send + Sync, const N: usize>(&mut self)
    where
        S: Sends<C, To = T> + React<Refused<T, C>, N>,
    {
        self.1.endings.push(EndingHandler::refused::<T, C, N>());
    }

    /// Declares that the saga reacts when its command `C` is carried out, and gives the value `V`.
    #[doc(hidden)]
    pub fn answered<T, C, V, Kind, const N: usize>(&mut self)
    where
        T: Returns<C, Kind, Output: AnswerOf<C, V>>,
        C: Stored + Send + Sync,
        V: Stored + Send + Sync,
        S: Sends<C, To = T> + React<Answered<T, C, V>, N>,
    {
        self.1.endings.push(EndingHandler::answered::<T, C, V, N>());
    }

    /// Declares that the saga reacts when its command `C` is given up.
    #[doc(hidden)]
    pub fn given_up<T: Target, C: Stored + Send + Sync, const N: usize>(&mut self)
    where
        S: Sends<C, To = T> + React<GivenUp<T, C>, N>,
    {
        self.1.endings.push(EndingHandler::given_up::<T, C, N>());
    }
}

impl<B: CommandBus, R: Reactor> ReactorWiring<'_, B, R> {
    /// Declares that the reactor reacts to the events of `A`.
    pub fn on<A: HostedBy<B>>(&mut self)
    where
        R: Reacts<A>,
    {
        self.1.add(self.0.listen::<A>(Node::Saga(R::NAME)), reactor::source::<R, A>());
    }

    /// Declares that the reactor sends the command `C`.
    pub fn sends<C: HandledBy<B, Target = R::To> + 'static>(&mut self)
    where
        R: Sends<C>,
    {
        self.sends_checked::<C>();
    }

    /// Like `sends`, for generated code, which has checked the route with `TargetOf`.
    #[doc(hidden)]
    pub fn sends_checked<C: 'static>(&mut self) {
        self.0.edges.push(Edge(Node::Saga(R::NAME), Node::Command(TypeId::of::<C>())));
    }
}

impl<B: CommandBus, P: Projection> ProjectionWiring<'_, B, P> {
    /// Declares that the projection folds the events of `A` into its rows.
    pub fn on<A: HostedBy<B>>(&mut self)
    where
        P: Folds<A>,
    {
        self.add::<A>(projection::Source::new::<A>());
    }

    /// As [`on`](Self::on), for a projection with the partition key `K`, with which the ids of `A` start.
    #[doc(hidden)]
    pub fn on_by_id<A: HostedBy<B>, K: Key>(&mut self)
    where
        P: Folds<A, Key: StartsWith<K>>,
        IdOf<A>: StartsWith<K>,
    {
        self.add::<A>(projection::Source::new::<A>().split_by_id::<A, K>());
    }

    /// As [`on`](Self::on), for a projection with the partition key `K`, which `correlate` finds for an event.
    #[doc(hidden)]
    pub fn on_correlated<A: HostedBy<B>, K: Key>(&mut self, correlate: fn(&Recorded<A>) -> Option<K>)
    where
        P: Folds<A, Key: StartsWith<K>>,
    {
        self.add::<A>(projection::Source::new::<A>().split_by(correlate));
    }

    fn add<A: Aggregate>(&mut self, source: projection::Source<P>) {
        self.1.add(self.0.listen::<A>(Node::Projection(P::NAME, P::VERSION)), source);
        self.0.outliving.push((P::NAME, P::VERSION, A::NAME));
    }

    /// Declares that the rows whose keys start with the id of an instance of `A` go when that is purged. It must come
    /// after the handler for `A`.
    #[doc(hidden)]
    pub fn purge_with<A: HostedBy<B>>(&mut self)
    where
        P: Folds<A, Key: StartsWith<IdOf<A>>>,
    {
        let owns_row =
            |id: &[u8], row: &[u8]| stored_key::<P::Key>(row).is_ok_and(|key| bytes_of::<IdOf<A>>(key.start()) == id);
        self.1.with_prefix(&StreamKind::Aggregate.prefix(A::NAME)).for_each(|source| source.owns_row = Some(owns_row));
        self.0.outliving.retain(|listed| *listed != (P::NAME, P::VERSION, A::NAME));
    }
}

impl<B: CommandBus, S: Sink> SinkWiring<'_, B, S> {
    /// Declares that the sink receives the events of `A`.
    pub fn on<A: HostedBy<B>>(&mut self)
    where
        S: Receives<A>,
    {
        self.1.add(self.0.listen::<A>(Node::Sink(S::NAME)), sink::source::<S, A>());
    }
}
