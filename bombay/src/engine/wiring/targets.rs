//! Registers what commands are sent to: aggregates and side effects.

use std::any::TypeId;
use std::collections::HashMap;
use std::time::Duration;

use bombay_runtime::platform::Shared;
use bombay_runtime::{MaybeSend, Msg};
use nexus::EventOf;

use super::plan::{Plan, TargetSetup};
use super::schema::{Role, StoredType};
use super::{CommandBus, Handler, Host, Routes, Wiring};
use crate::bus::call::Signature;
use crate::bus::stream::StreamKind;
use crate::domain::codec;
use crate::domain::effect::{EffectSettings, Performs};
use crate::domain::form::{Form, RefusalForm};
use crate::domain::key::{Key, bytes_of, key_text};
use crate::engine::command::aggregate::{AggregateRoute, AnyHandler, Hosted, RunningHost};
use crate::engine::command::effect::local::Local;
use crate::engine::command::effect::turns::KeyLocks;
use crate::engine::command::effect::{EffectRoute, Performer, stub};
use crate::engine::command::router::Route;
use crate::engine::command::unique::Member;
use crate::engine::fingerprint;
use crate::engine::journal::owners::Owner;
use crate::engine::purge::rules;
use crate::engine::wiring::diagram::{CommandLayout, Edge, Node};
use crate::{Aggregate, Event, Never, Retry, Stored, Target};

/// Registers the commands of one aggregate.
pub struct AggregateWiring<'a, B: CommandBus, R: Routes> {
    plan: &'a mut Plan<B::Parts>,
    handlers: HashMap<TypeId, AnyHandler<R>>,
    routes: Vec<MakeRoute<R>>,
}

type MakeRoute<R> = Box<dyn FnOnce(RunningHost<R>) -> Route>;

/// Registers the commands of one handler of side effects.
pub struct EffectWiring<'a, B: CommandBus, T> {
    plan: &'a mut Plan<B::Parts>,
    target: fn(&B::Parts) -> &T,
    locks: Shared<KeyLocks>,
}

fn owner<T: Target>(kind: StreamKind) -> String {
    format!("{} {}", if kind == StreamKind::Effect { "effect" } else { "aggregate" }, T::NAME)
}

/// The signature of a command to a target whose id is a `K`.
pub(super) fn signature<K: Key>(
    kind: StreamKind,
    target: &'static str,
    command: &'static str,
    type_id: TypeId,
    form: Form,
) -> Signature {
    Signature {
        kind,
        target,
        command,
        was: &[],
        type_id,
        shape: fingerprint(form.shape),
        id_text: key_text::<K>,
        is_id: |bytes| K::read(bytes).is_some_and(|id| bytes_of(&id) == bytes),
        retry: Retry::FOREVER,
        time_limit: Duration::ZERO,
        refusal: RefusalForm::of::<Never>(),
    }
}

impl<P> Plan<P> {
    pub(super) fn target<T: Target>(&mut self, kind: StreamKind) {
        self.name("the aggregate or effect", T::NAME);
        self.stored_types.push(StoredType::id::<T::Id>(&owner::<T>(kind)));
        self.stored_types.push(StoredType::new(&owner::<T>(kind), Role::Refusal, Form::of::<T::Refusal>()));
        self.owners.0.push(Owner::new::<T::Id>(kind, T::NAME));
    }

    fn unique_rules<A: Aggregate>(&mut self) {
        self.unique.extend(Member::all_of::<A>());
        for rule in A::UNIQUE {
            let (name, owner) = (rule.name, owner::<A>(StreamKind::Aggregate));
            self.needs_format_two.get_or_insert_with(|| format!("the unique rule `{name}` of the {owner}"));
            let stored = StoredType::new(&owner, Role::Unique, Form::of::<()>());
            self.stored_types.push(StoredType { name, version: rule.version, key: Some(rule.form), ..stored });
            self.edges.push(Edge(Node::Aggregate(A::NAME), Node::Unique(rule.set.0, rule.set.1)));
        }
    }

    fn route<T: Target, C: 'static>(
        &mut self,
        kind: StreamKind,
        command: &'static str,
        was: &'static [&'static str],
        form: Form,
    ) -> Signature {
        self.stored_types.push(StoredType {
            name: command,
            was,
            ..StoredType::new(&owner::<T>(kind), Role::Command, form)
        });
        let refusal = RefusalForm::of::<T::Refusal>();
        let signature =
            Signature { was, refusal, ..signature::<T::Id>(kind, T::NAME, command, TypeId::of::<C>(), form) };
        self.signatures.push(signature);
        let target = if kind == StreamKind::Effect { Node::Effect(T::NAME) } else { Node::Aggregate(T::NAME) };
        self.edges.push(Edge(Node::Command(signature.type_id), target));
        signature
    }

    /// Routes the command `C` to the effect `T`. `performer` makes what carries it out, once the store is open.
    pub(super) fn effect_route<T: Performs<C>, C: Stored, H: Performer>(
        &mut self,
        locks: Shared<KeyLocks>,
        performer: impl FnOnce(&TargetSetup<'_, P>) -> H + 'static,
    ) {
        let EffectSettings { command, was, retry, time_limit, .. } = T::SETTINGS;
        let signature =
            Signature { retry, time_limit, ..self.route::<T, C>(StreamKind::Effect, command, was, Form::of::<C>()) };
        if !codec::is_unit::<T::Output>() {
            let result = StoredType::new(&owner::<T>(StreamKind::Effect), Role::Result, Form::of::<T::Output>());
            self.stored_types.push(StoredType { name: command, was, ..result });
            self.needs_format_two.get_or_insert_with(|| format!("the value that the effect `{command}` returns"));
            self.cannot_replay = self.cannot_replay.take().or_else(|| T::STUB.is_none().then(stub::<T, C>)?.err());
        }
        self.targets.push(Box::new(move |setup| {
            let route = EffectRoute::<H, T, C>::new(setup.context.clone(), performer(setup), locks, setup.throttles);
            setup.routes.push(Route { signature, handler: Box::new(route) });
        }));
    }
}

impl<B: CommandBus> Wiring<B> {
    /// Registers an aggregate. `commands` must register the variants of `R`, the enum of the aggregate's commands, in
    /// the order of their declaration.
    #[doc(hidden)]
    pub fn aggregate<R: Routes>(
        &mut self,
        host: fn(&B::Parts) -> &Host<R>,
        commands: impl FnOnce(&mut AggregateWiring<'_, B, R>),
    ) {
        let (plan, name) = (&mut self.0, R::Aggregate::NAME);
        plan.target::<R::Aggregate>(StreamKind::Aggregate);
        #[cfg(feature = "service")]
        plan.fold_last_owner::<crate::engine::journal::fold::OfAggregate<R::Aggregate>>();
        plan.purge_last_owner(rules::of_aggregate::<R::Aggregate>());
        plan.events::<EventOf<R::Aggregate>>(&owner::<R::Aggregate>(StreamKind::Aggregate));
        let mut wiring = AggregateWiring { plan, handlers: HashMap::new(), routes: Vec::new() };
        commands(&mut wiring);
        let AggregateWiring { plan, handlers, routes } = wiring;
        plan.targets.push(Box::new(move |setup| {
            let hosted = Hosted { context: setup.context.clone(), unique: setup.unique.of::<R::Aggregate>(), handlers };
            let host = host(setup.parts).start(hosted, setup.entities);
            setup.routes.extend(routes.into_iter().map(|route| route(host.clone())));
            setup.hosts.push((name, Shared::new(host)));
        }));
        let events = <EventOf<R::Aggregate>>::KINDS.iter().map(|kind| kind.name).collect();
        plan.edges.push(Edge(Node::Aggregate(name), Node::Events(name)));
        plan.event_names.push((name, events));
        plan.unique_rules::<R::Aggregate>();
        plan.content::<R::Aggregate>();
    }

    /// Routes commands to a value that handles them with side effects.
    #[doc(hidden)]
    pub fn effects<T: Target>(
        &mut self,
        target: fn(&B::Parts) -> &T,
        commands: impl FnOnce(&mut EffectWiring<'_, B, T>),
    ) {
        self.0.target::<T>(StreamKind::Effect);
        commands(&mut EffectWiring { plan: &mut self.0, target, locks: Shared::new(KeyLocks::new()) });
    }
}

impl<B: CommandBus, R: Routes> AggregateWiring<'_, B, R> {
    /// Routes the command `C` to this aggregate. `variant` wraps it in `R`, the enum of the aggregate's commands.
    pub fn command<C: 'static>(&mut self, handler: Handler<R::Aggregate, C>, variant: fn(C) -> R) {
        let signature =
            self.plan.route::<R::Aggregate, C>(StreamKind::Aggregate, handler.command, handler.was, handler.form);
        let boxed = <R as Msg>::VARIANTS.get(self.routes.len()).is_some_and(|layout| layout.boxed);
        self.plan.layouts.push(CommandLayout {
            aggregate: signature.target,
            command: signature.command,
            bytes: size_of::<C>(),
            boxed,
        });
        self.handlers.insert(signature.type_id, AnyHandler::of(&handler, variant));
        self.routes.push(Box::new(move |host| Route {
            signature,
            handler: Box::new(AggregateRoute { host, handler, variant }),
        }));
    }
}

impl<B: CommandBus, T: 'static> EffectWiring<'_, B, T> {
    /// Routes the command `C` to this handler of side effects.
    pub fn command<C: Stored + MaybeSend>(&mut self)
    where
        T: Performs<C>,
    {
        let target = self.target;
        self.plan.effect_route::<T, C, _>(self.locks.clone(), move |setup| {
            Local::<_, T, C>::new(setup.parts.clone(), target, setup.accumulators.clone())
        });
    }
}
