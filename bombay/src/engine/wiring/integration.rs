//! Registers integration events, and gathers them into a consumer for each other service.

use std::any::TypeId;
use std::collections::BTreeMap;

use super::plan::Plan;
use super::schema::{Role, StoredType};
use super::{CommandBus, HostedBy, Wiring};
use crate::domain::form::Form;
use crate::engine::consumer::sending::Sending;
use crate::engine::integration::inbox::{self, Acceptor, InboxSource};
use crate::engine::integration::outbox::{OutboxRunner, Publication};
use crate::engine::wiring::diagram::{Edge, Node};
use crate::integration::{Accepts, Inbox, Outbox, Published, Publishes};

/// The integration events that have been declared so far, by the name of the other service.
#[derive(Default)]
pub(super) struct Services {
    receivers: BTreeMap<&'static str, Vec<Publication>>,
    producers: BTreeMap<&'static str, BTreeMap<&'static str, Acceptor>>,
    /// The type of each integration event, by `"outbox"` or `"inbox"` and then the event's name.
    types: BTreeMap<(&'static str, &'static str), TypeId>,
}

impl<B: CommandBus> Wiring<B> {
    /// Publishes events of the aggregate `A` as the integration event `E`.
    #[doc(hidden)]
    pub fn outbox<A: HostedBy<B>, E: Published>(&mut self)
    where
        B: Publishes<A, E>,
    {
        let plan = &mut self.0;
        plan.integration_event::<E>("outbox");
        for receiver in B::TO {
            plan.name(&format!("for `{}` of `{}`, the receiver", E::NAME, A::NAME), receiver);
            let publications = plan.services.receivers.entry(receiver).or_default();
            publications.push(Publication::of::<B, A, E>());
            plan.edges.push(Edge(Node::Published(E::NAME), Node::Service(receiver)));
        }
        plan.edges.push(Edge(Node::Events(A::NAME), Node::Published(E::NAME)));
    }

    /// Accepts the integration event `E`.
    #[doc(hidden)]
    pub fn inbox<E: Published>(&mut self)
    where
        B: Accepts<E>,
    {
        let plan = &mut self.0;
        plan.integration_event::<E>("inbox");
        for producer in B::FROM {
            plan.name(&format!("for `{}`, the producer", E::NAME), producer);
            plan.services.producers.entry(producer).or_default().insert(E::NAME, inbox::acceptor::<B, E>());
            plan.edges.push(Edge(Node::Service(producer), Node::Published(E::NAME)));
        }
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
        let Services { receivers, producers, .. } = std::mem::take(&mut self.services);
        for (receiver, publications) in receivers {
            self.stored_types.push(StoredType::name(&format!("outbox to {receiver}"), true));
            self.consumer(format!("outbox:{receiver}"), TypeId::of::<Outbox>(), move |setup| OutboxRunner {
                clock: setup.context.clock.clone(),
                network: setup.network.clone(),
                receiver,
                publications,
            });
        }
        for (producer, acceptors) in producers {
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
