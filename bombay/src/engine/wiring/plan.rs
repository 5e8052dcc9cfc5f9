//! The result of wiring: a list of a bus's aggregates, effects and consumers, and how to start each once the store is
//! open.

use std::any::TypeId;
use std::collections::BTreeSet;

use bombay_runtime::EntityOptions;
use bombay_runtime::platform::{BoxFuture, Shared};

use super::schema::StoredType;
use crate::bus::call::Signature;
use crate::bus::stream::check_name;
use crate::domain::{accumulator, blob};
use crate::engine::command::accumulators::AccumulatorKeeper;
use crate::engine::command::aggregate::AnyHost;
use crate::engine::command::effect::turns::Throttles;
use crate::engine::command::router::{Route, Router};
use crate::engine::command::unique::{Member, UniqueRules};
use crate::engine::consumer::handle::ConsumerHandle;
use crate::engine::consumer::tail::{Tail, TailReader};
use crate::engine::consumer::workflow::definition::Definition;
use crate::engine::consumer::{Consumer, runner};
use crate::engine::context::EngineContext;
use crate::engine::journal::owners::Owners;
use crate::engine::journal::tombstone::PurgeRule;
use crate::engine::wiring::diagram::{CommandLayout, Edge};
#[cfg(feature = "multi-thread")]
use crate::engine::{
    integration::mirrors::StandIn, integration::network::ServiceNetwork, tenant::databases::Databases,
};
use crate::store::port::Migration;
use crate::{ConsumerOptions, Error};

/// What an aggregate or effect is started with, and where it adds its host and its routes.
pub(crate) struct TargetSetup<'a, P> {
    pub(crate) context: &'a Shared<EngineContext>,
    pub(crate) parts: &'a Shared<P>,
    pub(crate) entities: &'a EntityOptions,
    pub(crate) unique: &'a Shared<UniqueRules>,
    pub(crate) accumulators: &'a Shared<AccumulatorKeeper>,
    pub(crate) throttles: &'a Throttles,
    #[cfg(feature = "multi-thread")]
    pub(crate) network: &'a Option<Shared<ServiceNetwork>>,
    pub(crate) hosts: Vec<(&'static str, Shared<dyn AnyHost>)>,
    pub(crate) routes: Vec<Route>,
}

/// What a consumer is built from.
pub(crate) struct ConsumerSetup<'a, P> {
    pub(crate) context: &'a Shared<EngineContext>,
    pub(crate) parts: &'a Shared<P>,
    pub(crate) router: &'a Shared<Router>,
    pub(crate) tail: Shared<Tail>,
    /// Each projection's name and version.
    pub(crate) projections: &'a [(&'static str, u32)],
    #[cfg(feature = "multi-thread")]
    pub(crate) network: &'a Option<Shared<ServiceNetwork>>,
    #[cfg(feature = "multi-thread")]
    pub(crate) databases: &'a Shared<Databases>,
    #[cfg(feature = "multi-thread")]
    pub(crate) stand_ins: &'a [StandIn],
}

pub(crate) type Starting = BoxFuture<'static, Result<ConsumerHandle, Error>>;
type StartTarget<P> = Box<dyn FnOnce(&mut TargetSetup<'_, P>)>;
type StartConsumer<P> = Box<dyn FnOnce(&ConsumerSetup<'_, P>, String, ConsumerOptions) -> Starting>;

pub(crate) struct PlannedConsumer<P> {
    pub(crate) name: String,
    /// The type by which `Options::consumer` names this consumer.
    pub(crate) owner: TypeId,
    pub(crate) start: StartConsumer<P>,
}

pub(crate) struct Plan<P> {
    pub(crate) owners: Owners,
    pub(crate) targets: Vec<StartTarget<P>>,
    pub(crate) consumers: Vec<PlannedConsumer<P>>,
    pub(crate) projections: Vec<(&'static str, u32)>,
    /// The name and version of each projection, with each aggregate whose instances can be purged without their rows.
    pub(crate) outliving: Vec<(&'static str, u32, &'static str)>,
    pub(crate) signatures: Vec<Signature>,
    pub(crate) edges: Vec<Edge>,
    pub(crate) layouts: Vec<CommandLayout>,
    pub(crate) event_names: Vec<(&'static str, Vec<&'static str>)>,
    /// The stored names of the sagas, reactors and workflows.
    pub(crate) sagas: Vec<&'static str>,
    pub(crate) workflows: Vec<Shared<Definition>>,
    pub(crate) unique: Vec<Member>,
    pub(crate) blobs: Vec<blob::kind::Terms>,
    /// For the simulation's audit, by the stored names of the aggregates that hold blobs.
    #[cfg(feature = "simulation")]
    pub(crate) blob_folds: Vec<(&'static str, crate::engine::command::blobs::listing::Fold)>,
    pub(crate) accumulators: Vec<accumulator::Terms>,
    /// The type of each slice that has a part for a service, and its name.
    pub(crate) service_slices: Vec<(TypeId, &'static str)>,
    pub(crate) migrations: Vec<Migration>,
    /// The first thing on the bus that a store in format 1 cannot hold.
    pub(crate) needs_format_two: Option<String>,
    /// Why the bus cannot be opened for a replay, if it cannot.
    pub(crate) cannot_replay: Option<Error>,
    pub(super) stored_types: Vec<StoredType>,
    #[cfg(feature = "multi-thread")]
    pub(crate) services: super::integration::Services,
    /// A description of each thing that has been declared, to notice one that is declared twice.
    declared: BTreeSet<String>,
    first_error: Option<Error>,
}

impl<P> Default for Plan<P> {
    fn default() -> Self {
        Self {
            owners: Owners::default(),
            targets: Vec::new(),
            consumers: Vec::new(),
            projections: Vec::new(),
            outliving: Vec::new(),
            signatures: Vec::new(),
            edges: Vec::new(),
            layouts: Vec::new(),
            event_names: Vec::new(),
            sagas: Vec::new(),
            workflows: Vec::new(),
            unique: Vec::new(),
            blobs: Vec::new(),
            #[cfg(feature = "simulation")]
            blob_folds: Vec::new(),
            accumulators: Vec::new(),
            service_slices: Vec::new(),
            migrations: Vec::new(),
            needs_format_two: None,
            cannot_replay: None,
            stored_types: Vec::new(),
            #[cfg(feature = "multi-thread")]
            services: Default::default(),
            declared: BTreeSet::new(),
            first_error: None,
        }
    }
}

impl<P> Plan<P> {
    /// Declares `what` under the stored `name`, which must be valid and unique. The macros check that as they compile,
    /// so only wiring that is written by hand can fail here.
    pub(super) fn name(&mut self, what: &str, name: &str) {
        self.require(check_name(name));
        self.unique(format!("{what} `{name}`"));
    }

    pub(super) fn unique(&mut self, what: String) {
        if let Some(what) = self.declared.replace(what) {
            self.first_error.get_or_insert(Error::Wiring(format!("{what} is declared twice")));
        }
    }

    /// Declares the scripts for the own tables of `owner`, which is a slice or a projection.
    pub(super) fn add_migrations(&mut self, owner: &str, scripts: &[&'static str]) {
        for (number, &script) in (1..).zip(scripts) {
            self.needs_format_two.get_or_insert_with(|| format!("the migrations of the {owner}"));
            self.migrations.push(Migration { name: format!("migration {number} of the {owner}"), script });
        }
    }

    /// Gives the owner that has just been declared its `rule`.
    pub(super) fn purge_last_owner(&mut self, rule: Option<PurgeRule>) {
        if let Some(owner) = self.owners.0.last_mut().filter(|_| rule.is_some()) {
            owner.purge = rule;
            self.needs_format_two.get_or_insert_with(|| format!("the purging of `{}`", owner.name));
        }
    }

    /// Lets the console show the state of the owner that has just been declared.
    #[cfg(feature = "service")]
    pub(super) fn fold_last_owner<T: crate::engine::journal::fold::EventSourced>(&mut self) {
        if let Some(owner) = self.owners.0.last_mut() {
            owner.fold = Some(crate::engine::journal::folded::fold::<T>);
        }
    }

    pub(super) fn require(&mut self, check: Result<(), Error>) {
        self.first_error = self.first_error.take().or(check.err());
    }

    /// Each aggregate's stored name, with one of the parts that get its events.
    #[cfg(feature = "service")]
    pub(crate) fn listeners(&self) -> impl Iterator<Item = (&'static str, super::diagram::Node)> {
        self.edges.iter().filter_map(|edge| match *edge {
            Edge(super::diagram::Node::Events(aggregate), listener) => Some((aggregate, listener)),
            _ => None,
        })
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.first_error.clone().map_or(Ok(()), Err)
    }

    /// Adds a consumer, which `build` makes once the store is open. Its checkpoint is stored under `name`.
    pub(crate) fn consumer<C: Consumer>(
        &mut self,
        name: String,
        owner: TypeId,
        build: impl FnOnce(&ConsumerSetup<'_, P>) -> C + 'static,
    ) {
        let start = move |setup: &ConsumerSetup<'_, P>, name: String, options: ConsumerOptions| -> Starting {
            Box::pin(runner::start(build(setup), setup.context.clone(), TailReader::of(&setup.tail), name, options))
        };
        self.consumers.push(PlannedConsumer { name, owner, start: Box::new(start) });
    }
}
