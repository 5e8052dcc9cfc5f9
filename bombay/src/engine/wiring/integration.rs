//! Registers what passes between services. Integration events are gathered into a consumer for each other service.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use bombay_runtime::platform::Shared;

use super::plan::Plan;
use super::schema::{Role, StoredType};
use super::{CommandBus, HandledBy, HostedBy, KeptBy, Wiring};
use crate::bus::stream::{StreamKind, check_name};
use crate::domain::effect::Performs;
use crate::domain::form::{Form, KeyForm};
use crate::engine::command::effect::turns::KeyLocks;
use crate::engine::consumer::Sources;
use crate::engine::consumer::projection::consumer_name;
use crate::engine::consumer::sending::Sending;
use crate::engine::integration::commands::send::Remote;
use crate::engine::integration::commands::take::Taken;
use crate::engine::integration::events::inbox::{self, Acceptor, InboxSource};
use crate::engine::integration::events::outbox::{self, OutboxRunner, Publication};
use crate::engine::integration::key_sample::KeySample;
use crate::engine::integration::mirrors::follower::Origin;
use crate::engine::integration::mirrors::runner::MirrorRunner;
use crate::engine::integration::mirrors::source::Offered;
use crate::engine::integration::mirrors::{StandIn, Terms};
use crate::engine::integration::serve::Exposed;
use crate::engine::wiring::diagram::{Edge, Node};
use crate::integration::{Accepts, Inbox, Mirror, Offer, Outbox, Published, Publishes, RemoteTarget};
use crate::{Error, IdOf, Projection, Stored};

/// What has been declared about other services. Integration events are listed by the name of the other service.
#[derive(Default)]
pub(crate) struct Services {
    pub(crate) exposed: Exposed,
    pub(crate) mirrors: Vec<Terms>,
    /// The name and the version of each offer's projection, which may be a mirror, and the offer's node in the diagram.
    offered: Vec<(&'static str, u32, Node)>,
    receivers: BTreeMap<&'static str, Vec<Publication>>,
    producers: BTreeMap<&'static str, BTreeMap<&'static str, Acceptor>>,
    /// The type of each integration event, by `"outbox"` or `"inbox"` and then the event's name.
    types: BTreeMap<(&'static str, &'static str), TypeId>,
}

/// Registers the commands to one target in another service.
pub struct RemoteWiring<'a, B: CommandBus, T> {
    plan: &'a mut Plan<B::Parts>,
    locks: Shared<KeyLocks>,
    target: PhantomData<T>,
}

impl Services {
    pub(crate) fn check_stand_ins(&self, stand_ins: &[StandIn]) -> Result<(), Error> {
        stand_ins.iter().try_for_each(|StandIn { mirror, type_name, rows }| {
            if self.mirrors.iter().all(|terms| terms.mirror != *mirror) {
                return Err(Error::Wiring(format!("`{type_name}` has a stand-in, but is no mirror of this bus")));
            }
            rows.as_ref().map(drop).map_err(Clone::clone)
        })
    }
}

impl<B: CommandBus> Wiring<B> {
    /// Publishes events of the aggregate `A` as the integration event `E`. `By` is the bus, or one of its slices.
    #[doc(hidden)]
    pub fn outbox<By: Publishes<A, E>, A: HostedBy<B>, E: Published>(&mut self) {
        let plan = &mut self.0;
        plan.integration_event::<E>("outbox");
        for receiver in By::TO {
            plan.name(&format!("for `{}` of `{}`, the receiver", E::NAME, A::NAME), receiver);
            let publications = plan.services.receivers.entry(receiver).or_default();
            publications.push(Publication::of::<By, A, E>());
            plan.edges.push(Edge(Node::Published(E::NAME), Node::Service(receiver)));
        }
        plan.edges.push(Edge(Node::Events(A::NAME), Node::Published(E::NAME)));
    }

    /// Accepts the integration event `E`. `By` is the bus, or one of its slices.
    #[doc(hidden)]
    pub fn inbox<By: Accepts<E>, E: Published>(&mut self) {
        let plan = &mut self.0;
        plan.integration_event::<E>("inbox");
        for producer in By::FROM {
            plan.name(&format!("for `{}`, the producer", E::NAME), producer);
            plan.services.producers.entry(producer).or_default().insert(E::NAME, inbox::acceptor::<By, E>());
            plan.edges.push(Edge(Node::Service(producer), Node::Published(E::NAME)));
        }
    }

    /// Lets other services mirror the offer `O`.
    #[doc(hidden)]
    pub fn offer<O: Offer<Of: KeptBy<B>>>(&mut self) {
        let (plan, node) = (&mut self.0, Node::Offer(O::NAME, O::VERSION));
        plan.name(&format!("version {} of the offer", O::VERSION), O::NAME);
        let stored = StoredType::new(&format!("offer {}", O::NAME), Role::Offer, Form::of::<O>());
        let key = Some(KeyForm::of::<<O::Of as Projection>::Key>());
        plan.stored_types.push(StoredType { version: O::VERSION, key, ..stored });
        plan.services.exposed.offers.push(Offered::of::<O>());
        plan.services.offered.push((<O::Of>::NAME, <O::Of>::VERSION, node));
        for service in O::TO {
            plan.require(check_name(service));
            plan.edges.push(Edge(node, Node::Service(service)));
        }
    }

    /// Keeps `M` as a copy of another service's offer.
    #[doc(hidden)]
    pub fn mirror<M: Mirror>(&mut self) {
        let (plan, terms) = (&mut self.0, Terms::of::<M>());
        plan.rows::<M>();
        plan.require(check_name(M::FROM).and(check_name(M::OFFER)));
        plan.needs_format_two.get_or_insert_with(|| format!("the mirror `{}`", M::NAME));
        plan.edges.push(Edge(Node::Service(M::FROM), Node::Mirror(M::NAME, M::VERSION)));
        plan.services.mirrors.push(terms);
        plan.consumer(consumer_name(M::NAME, M::VERSION), TypeId::of::<M>(), move |setup| {
            let stand_in = setup.stand_ins.iter().rfind(|stand_in| stand_in.mirror == terms.mirror);
            let origin = match stand_in.and_then(|stand_in| stand_in.rows.clone().ok()) {
                Some(rows) => Origin::StandIn(rows),
                None => Origin::Service(setup.network.clone()),
            };
            MirrorRunner::<M>::new(setup.projector(Sources::new()), setup.context, setup.databases, origin)
        });
    }

    /// Routes commands to a target in another service.
    #[doc(hidden)]
    pub fn remote<T: RemoteTarget>(&mut self, commands: impl FnOnce(&mut RemoteWiring<'_, B, T>)) {
        self.0.target::<T>(StreamKind::Effect);
        self.0.require(check_name(T::SERVICE));
        self.0.edges.push(Edge(Node::Effect(T::NAME), Node::Service(T::SERVICE)));
        commands(&mut RemoteWiring { plan: &mut self.0, locks: Shared::new(KeyLocks::new()), target: PhantomData });
    }

    /// Takes the command `C` from the service `sender`.
    #[doc(hidden)]
    pub fn take<C: HandledBy<B> + 'static>(&mut self, sender: &'static str) {
        let command = TypeId::of::<C>();
        self.0.require(check_name(sender));
        self.0.services.exposed.takes.push(Taken { sender, command, id_sample: KeySample::of::<IdOf<C::Target>>() });
        self.0.edges.push(Edge(Node::Service(sender), Node::Command(command)));
    }
}

impl<B: CommandBus, T: RemoteTarget> RemoteWiring<'_, B, T> {
    /// Routes the command `C` to this target.
    pub fn command<C: Stored>(&mut self)
    where
        T: Performs<C>,
    {
        self.plan.effect_route::<T, C, _>(self.locks.clone(), |setup| Remote::of::<T, C>(setup.network.clone()));
    }
}

impl<P> Plan<P> {
    /// Declares the integration event `E` in `owner`, which is `"outbox"` or `"inbox"`. Several aggregates may publish
    /// one type, but two types may not share a name.
    fn integration_event<E: Published>(&mut self, owner: &'static str) {
        if self.services.types.insert((owner, E::NAME), TypeId::of::<E>()) != Some(TypeId::of::<E>()) {
            self.name(&format!("in the {owner}, the integration event"), E::NAME);
            self.stored_types
                .push(StoredType { name: E::NAME, ..StoredType::new(owner, Role::IntegrationEvent, Form::of::<E>()) });
        }
    }

    /// Adds an outbox for each receiver and an inbox for each producer. Each has a checkpoint of its own, so that one
    /// service that is down does not hold up the others.
    pub(super) fn gather_services(&mut self) {
        for (name, version, offer) in std::mem::take(&mut self.services.offered) {
            let is_mirror = self.services.mirrors.iter().any(|it| (it.keys.name, it.keys.version) == (name, version));
            let rows = if is_mirror { Node::Mirror(name, version) } else { Node::Projection(name, version) };
            self.edges.push(Edge(rows, offer));
        }
        for (receiver, publications) in std::mem::take(&mut self.services.receivers) {
            self.stored_types.push(StoredType::name(&format!("outbox to {receiver}"), true));
            self.consumer(outbox::consumer_name(receiver), TypeId::of::<Outbox>(), move |setup| {
                let database = (setup.context.clone(), setup.databases.name(setup.context.database));
                OutboxRunner::new(database, setup.network.clone(), receiver, publications)
            });
        }
        for (producer, acceptors) in std::mem::take(&mut self.services.producers) {
            self.stored_types.push(StoredType::name(&format!("inbox from {producer}"), false));
            self.consumer(inbox::consumer_name(producer), TypeId::of::<Inbox>(), move |setup| {
                Sending(InboxSource {
                    context: setup.context.clone(),
                    router: setup.router.clone(),
                    producer,
                    acceptors,
                })
            });
        }
    }
}
