//! Finds the one route of a command, by its type or by its stored name, and runs the interceptors around its handler.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::OnceLock;

use bombay_runtime::platform::{BoxFuture, Shared, Stopwatch, WeakShared, catch_panic_async};

use super::activity::Activity;
use super::aggregate::{GateAnswer, GateQuery};
use super::transaction::Coordinator;
use super::transaction::intercept::Intercepted;
use super::transaction::reservation::Reserve;
use crate::Error;
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::{Call, Envelope, Signature};
use crate::bus::interceptor::{Deliver, Layer, Next};
use crate::bus::stream::StreamId;
use crate::bus::transaction;
use crate::domain::codec;
use crate::domain::personal::stored;
use crate::engine::context::keyring::Keyring;
use crate::engine::journal::record::StoredCommand;

pub(crate) struct Route {
    pub(crate) signature: Signature,
    pub(crate) handler: Box<dyn Deliver>,
}

pub(crate) struct Router {
    routes: HashMap<TypeId, Route>,
    /// The signatures by the target's stored name and then the command's, former names included.
    names: HashMap<&'static str, HashMap<&'static str, Signature>>,
    /// The application's interceptors, and last the one that retries a command after a conflict.
    layers: Vec<Shared<dyn Layer>>,
    pub(crate) transactions: Shared<Coordinator>,
    pub(crate) activity: Activity,
    /// The stored names of the sagas, from which a call that another node relays gets its `Origin`.
    #[cfg_attr(not(any(feature = "cluster", feature = "simulation")), expect(dead_code))]
    pub(crate) sagas: Vec<&'static str>,
    /// The cluster, if this node is in one. The reference is weak, since the cluster holds the router too.
    forward: OnceLock<WeakShared<dyn Forward>>,
}

/// Takes a command to the node that holds its target's partition, and calls [`Router::send_here`] there.
pub(crate) trait Forward: Reserve {
    fn forward<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Outcome>;
}

impl Router {
    pub(crate) fn new(
        all: Vec<Route>,
        layers: Vec<Shared<dyn Layer>>,
        transactions: Coordinator,
        sagas: Vec<&'static str>,
    ) -> Result<Self, Error> {
        let (routes, names, forward, activity) = Default::default();
        let mut router =
            Self { routes, names, layers, transactions: Shared::new(transactions), activity, sagas, forward };
        for route in all {
            let signature @ Signature { target, command, was, .. } = route.signature;
            for name in was.iter().chain([&command]) {
                if router.names.entry(target).or_default().insert(name, signature).is_some() {
                    return Err(Error::Wiring(format!("two commands of `{target}` have the stored name `{name}`")));
                }
            }
            if router.routes.insert(signature.type_id, route).is_some() {
                return Err(Error::Wiring(format!("the command `{command}` has two handlers")));
            }
        }
        Ok(router)
    }

    pub(crate) fn by_type(&self, command: TypeId, type_name: &str) -> Result<Signature, Error> {
        self.route(command, type_name).map(|route| route.signature)
    }

    pub(crate) fn by_name(&self, target: &str, command: &str) -> Result<Signature, Error> {
        let signature = self.names.get(target).and_then(|commands| commands.get(command));
        signature.copied().ok_or_else(|| Error::UnknownCommand(format!("{command:.255?} to {target:.64?}")))
    }

    /// The call of a stored command. If that stands for a transaction, its payload is the list of the commands.
    pub(crate) fn call_of(&self, stored: &StoredCommand, envelope: Envelope) -> Result<Call, Error> {
        if stored.target != transaction::TARGET {
            return Ok(Call::new(
                self.by_name(&stored.target, &stored.command)?,
                &stored.id,
                stored.payload.clone(),
                envelope,
            ));
        }
        let part = |part: StoredCommand| Ok((self.by_name(&part.target, &part.command)?, part.id, part.payload));
        let parts = codec::decode::<Vec<_>>(&stored.payload)?.into_iter().map(part).collect::<Result<_, Error>>()?;
        Call::transaction(parts, envelope)
    }

    pub(crate) fn forward_through(&self, cluster: WeakShared<dyn Forward>) {
        self.transactions.reserve_through(cluster.clone());
        self.forward.get_or_init(|| cluster);
    }

    /// Sends the command to its handler, on whichever node holds its target's partition.
    pub(crate) async fn send(&self, call: &Call) -> Outcome {
        let sealed = self.keyring().sealed(call).await?;
        let call = sealed.as_ref().unwrap_or(call);
        let taken = (cfg!(feature = "service") && self.activity.is_on()).then(Stopwatch::start);
        let outcome = match self.forward.get() {
            Some(cluster) => cluster.upgrade().ok_or(Error::ShutDown)?.forward(call).await,
            None => self.send_here(call).await,
        };
        if let Some(taken) = taken {
            self.activity.count(self.transactions.context.clock.now(), call, &outcome, taken.elapsed());
        }
        outcome
    }

    /// Sends the command through the interceptors to its handler on this node.
    pub(crate) async fn send_here(&self, call: &Call) -> Outcome {
        let route = (!call.is_transaction()).then(|| self.route(call.signature().type_id, call.name())).transpose()?;
        // The last layer is Bombay's own, and does not look at the command.
        if self.layers.len() > 1 && call.payloads().any(stored::has_any) {
            let keys = self.keyring().fetch(&call.envelope().tenant, &stored::key_ids(call.payloads())).await?;
            call.set_keys(&keys.all_usable()?);
        }
        let running = async {
            match route {
                Some(route) => Next { call, layers: &self.layers, handler: &*route.handler }.run().await,
                None => {
                    // The coordinator does its own retries.
                    let layers = &self.layers[..self.layers.len().saturating_sub(1)];
                    Intercepted { transaction: call, layers, coordinator: &self.transactions }.run_from(0).await
                }
            }
        };
        let _with_interceptor = call.set_with_interceptor(true);
        let outcome = catch_panic_async(running).await.unwrap_or_else(|panic| {
            let cause = Error::Panicked(panic.to_string());
            Err(if call.is_admitted() { Failure::Unknown(cause) } else { Failure::NotSent(cause) })
        });
        #[cfg(feature = "metrics")]
        super::meter::count(call, &outcome);
        outcome
    }

    /// Asks the gates of the aggregate with this `stream`, on this node's copy of its latest state.
    pub(crate) async fn check_gates(&self, stream: &StreamId, query: GateQuery) -> Result<GateAnswer, Error> {
        self.transactions.host(stream)?.check_gates(stream, query).await
    }

    fn keyring(&self) -> &Keyring {
        &self.transactions.context.keyring
    }

    fn route(&self, command: TypeId, name: &str) -> Result<&Route, Error> {
        self.routes.get(&command).ok_or_else(|| Error::Wiring(format!("the bus does not route `{name}`")))
    }
}
