//! Registers what commands are sent to: aggregates and side effects.

use std::any::TypeId;
use std::marker::PhantomData;

use bombay_runtime::platform::Shared;
use bombay_runtime::{MaybeSend, Msg};
use nexus::EventOf;

use super::plan::{Owner, Plan};
use super::schema::{Reader, Role};
use super::{CommandBus, Handler, Host, Routes, Wiring};
use crate::bus::call::Signature;
use crate::bus::router::Route;
use crate::bus::stream::Kind;
use crate::domain::codec;
use crate::domain::key::{Key, bytes_of, key_text};
use crate::domain::shape::Shape;
use crate::engine::diagram::{CommandLayout, Link, Node};
use crate::engine::effect::{Perform, Turns};
use crate::engine::guarded;
use crate::engine::host::Lift;
use crate::{Effect, Event, Stored, Target};

/// Registers the commands of one aggregate.
pub struct AggregateWiring<'a, B: CommandBus, R: Routes> {
    plan: &'a mut Plan<B::Parts>,
    host: fn(&B::Parts) -> &Host<R>,
    registered: usize,
}

/// Registers the commands of one handler of side effects.
pub struct EffectWiring<'a, B: CommandBus, T> {
    plan: &'a mut Plan<B::Parts>,
    target: fn(&B::Parts) -> &T,
    turns: Shared<Turns>,
}

fn owner<T: Target>(kind: Kind) -> String {
    format!("{} {}", if kind == Kind::Effect { "effect" } else { "aggregate" }, T::NAME)
}

fn fingerprint(shape: fn() -> Shape) -> u32 {
    guarded(|| codec::encode(&shape())).map_or(0, |shape| xxhash_rust::xxh3::xxh3_64(&shape) as u32)
}

impl<P> Plan<P> {
    fn target<T: Target>(&mut self, kind: Kind) {
        self.name("the aggregate or effect", T::NAME);
        self.readers.push(Reader::new(&owner::<T>(kind), Role::Id, Shape::of_key::<T::Id>));
        self.readers.push(Reader::new(&owner::<T>(kind), Role::Refusal, Shape::of::<T::Refusal>));
        self.owners.push(Owner::new::<T::Id>(kind, T::NAME));
    }

    fn route<T: Target, C: 'static>(
        &mut self,
        kind: Kind,
        command: &'static str,
        was: &'static [&'static str],
        shape: fn() -> Shape,
    ) -> Signature {
        self.readers.push(Reader { name: command, was, ..Reader::new(&owner::<T>(kind), Role::Command, shape) });
        let signature = Signature {
            kind,
            target: T::NAME,
            command,
            was,
            type_id: TypeId::of::<C>(),
            shape: fingerprint(shape),
            id_text: key_text::<T::Id>,
            is_id: |bytes| T::Id::read(bytes).is_some_and(|id| bytes_of(&id) == bytes),
        };
        self.signatures.push(signature);
        let target = if kind == Kind::Effect { Node::Effect(T::NAME) } else { Node::Aggregate(T::NAME) };
        self.links.push(Link(Node::Command(signature.type_id), target));
        signature
    }
}

impl<B: CommandBus> Wiring<B> {
    /// Hosts an aggregate. `commands` registers the variants of `R`, in their order.
    #[doc(hidden)]
    pub fn aggregate<R: Routes>(
        &mut self,
        host: fn(&B::Parts) -> &Host<R>,
        commands: impl FnOnce(&mut AggregateWiring<'_, B, R>),
    ) {
        let (plan, name) = (&mut self.0, R::Aggregate::NAME);
        plan.target::<R::Aggregate>(Kind::Aggregate);
        plan.events::<EventOf<R::Aggregate>>(&owner::<R::Aggregate>(Kind::Aggregate));
        plan.targets
            .push(Box::new(move |site| site.hosts.push(Box::new(host(site.parts).start(site.core, site.entities)))));
        commands(&mut AggregateWiring { plan, host, registered: 0 });
        let events = <EventOf<R::Aggregate>>::KINDS.iter().map(|kind| kind.name).collect();
        plan.links.push(Link(Node::Aggregate(name), Node::Events(name)));
        plan.event_names.push((name, events));
    }

    /// Routes commands to a value that handles them with side effects.
    #[doc(hidden)]
    pub fn effects<T: Target>(
        &mut self,
        target: fn(&B::Parts) -> &T,
        commands: impl FnOnce(&mut EffectWiring<'_, B, T>),
    ) {
        self.0.target::<T>(Kind::Effect);
        commands(&mut EffectWiring { plan: &mut self.0, target, turns: Shared::new(Turns::new()) });
    }
}

impl<B: CommandBus, R: Routes> AggregateWiring<'_, B, R> {
    /// Routes the command `C`, which travels in `variant`.
    pub fn command<C: 'static>(&mut self, handler: Handler<R::Aggregate, C>, variant: fn(C) -> R) {
        let signature =
            self.plan.route::<R::Aggregate, C>(Kind::Aggregate, handler.command, handler.was, handler.shape);
        let boxed = <R as Msg>::VARIANTS.get(self.registered).is_some_and(|layout| layout.boxed);
        self.plan.layouts.push(CommandLayout {
            aggregate: signature.target,
            command: signature.command,
            bytes: size_of::<C>(),
            boxed,
        });
        self.registered += 1;
        let host = self.host;
        self.plan.targets.push(Box::new(move |site| {
            let host = host(site.parts).start(site.core, site.entities);
            site.routes.push(Route { signature, end: Box::new(Lift { host, handler, variant }) });
        }));
    }
}

impl<B: CommandBus, T: 'static> EffectWiring<'_, B, T> {
    /// Routes the command `C`.
    pub fn command<C: Stored + MaybeSend>(&mut self)
    where
        T: Effect<C>,
    {
        let signature = self.plan.route::<T, C>(Kind::Effect, T::COMMAND, T::WAS, Shape::of::<C>);
        let (target, turns) = (self.target, self.turns.clone());
        self.plan.targets.push(Box::new(move |site| {
            let end = Perform {
                core: site.core.clone(),
                parts: site.parts.clone(),
                target,
                turns,
                command: PhantomData::<fn(C)>,
            };
            site.routes.push(Route { signature, end: Box::new(end) });
        }));
    }
}
