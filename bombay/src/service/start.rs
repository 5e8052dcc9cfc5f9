//! Turns what a service's builder has recorded into routes, on the open bus.

use std::collections::HashMap;
use std::sync::Arc;

use axum::{Extension, Router};
use bombay_runtime::platform::catch_panic;
use tokio::sync::watch;

use super::auth::caller::{AuthState, Rights};
use super::blobs::Transfers;
use super::budget::Budget;
use super::budget::limits::{Limits, Settings};
use super::graphql::events::EventReader;
use super::graphql::mutation::{self, Mutation, OpenMutation};
use super::graphql::plan::Plans;
use super::graphql::schema::Schemas;
use super::graphql::{Executor, query, workflow};
use super::http::Reach;
use super::http::cors::Origins;
use super::http::{self, HttpState, probes};
use super::live::feed::Feeds;
use super::live::locations::Locations;
use super::live::streams::StreamFeed;
use super::live::view::{LiveView, Views};
use super::manifest::{self, Standing};
use super::{Scope, Service, console};
use crate::domain::tenant::Tenant;
use crate::engine::api::rows::RowSource;
use crate::engine::tenant::tenancy::no_tenant;
use crate::engine::until_stopped;
use crate::integration::DeclareScopes;
use crate::wiring::Wiring;
use crate::wiring::{CommandBus, KeptBy};
use crate::{Bus, Error};

pub(super) type SetupStep<B> = Box<dyn FnOnce(&mut ServiceParts<B>) + Send>;

/// What the setup steps build on the open bus.
pub(super) struct ServiceParts<B: CommandBus> {
    /// In a service with tenants, this refuses every call until one is named.
    pub(super) bus: Bus<B>,
    pub(super) whole_bus: Bus<B>,
    draining: watch::Sender<bool>,
    feeds: HashMap<String, Arc<Feeds>>,
    pub(super) mutations: Vec<(Mutation, mutation::Sender)>,
    pub(super) queries: Vec<query::Asker>,
    pub(super) views: Vec<Arc<LiveView>>,
    pub(super) events: Vec<Arc<EventReader>>,
    pub(super) workflows: Vec<workflow::Runner>,
    pub(super) rights: Vec<Rights>,
    pub(super) routes: Vec<(Option<(Scope, Reach)>, Router)>,
}

impl<B: CommandBus> ServiceParts<B> {
    /// The feeds of changes to the projection `P`, which are shared by all that read `P`.
    pub(super) fn feeds<P: KeptBy<B>>(&mut self) -> Arc<Feeds> {
        let source = RowSource::of::<B, P>(&self.bus);
        self.feeds
            .entry(source.consumer.clone())
            .or_insert_with(|| Feeds::start(source, self.draining.subscribe()))
            .clone()
    }
}

/// What checking a service's configuration has made of it.
pub(super) struct Checked {
    schemas: Schemas,
    origins: Origins,
    manifest: DeclareScopes,
}

impl<B: CommandBus> Service<B> {
    /// The stored names of the aggregates that hold blobs.
    pub(super) fn blob_holders() -> Vec<&'static str> {
        Wiring::<B>::plan().blobs.iter().map(|kind| kind.aggregate).collect()
    }

    /// Finds the mistakes in the configuration. It needs no open bus.
    pub(super) fn check(&self) -> Result<Checked, Error> {
        self.authenticator.dyn_check()?;
        self.check_slices()?;
        self.limits.uploads.check()?;
        self.offered.check_uploads(&Self::blob_holders())?;
        if self.console.is_none() && self.console_personal.is_some() {
            return Err(Error::Wiring("`console_personal` needs a `console`".into()));
        }
        let spanning = self.offered.views.iter().find(|view| view.outline.spans_tenants);
        match (&self.tenant_of, self.console, spanning) {
            (Some(_), Some((_, Reach::OwnTenant)), _) => {
                return Err(Error::Wiring(
                    "the console shows the events of all tenants; say so with `console_across_tenants`".into(),
                ));
            }
            (None, _, Some(view)) => {
                return Err(Error::Wiring(format!(
                    "`{}` has `across_tenants`, which needs `Service::tenant`",
                    view.name
                )));
            }
            _ => {}
        }
        Ok(Checked {
            schemas: Schemas::new(&self.offered)?,
            origins: Origins::parse(&self.origins)?,
            manifest: DeclareScopes::new(self.manifest()?),
        })
    }

    pub(super) fn start(
        self,
        Checked { schemas, origins, manifest }: Checked,
        bus: &Bus<B>,
    ) -> Result<(Router, HttpState, Standing), Error> {
        let whole_bus = bus;
        let bus = match &self.tenant_of {
            Some(_) => &bus.with(bus.tenancy.of(Err(no_tenant()))),
            None if bus.tenancy.tenant().is_ok_and(Tenant::is_default) => bus,
            None => {
                return Err(Error::Wiring(
                    "the bus needs or has a tenant; give the service `tenant`, and the bus as it was opened".into(),
                ));
            }
        };
        if self.offered.mutations.iter().any(|mutation| mutation.input.has_personal()) {
            bus.tenancy.keyring().for_tokens(&Tenant::DEFAULT)?;
        }
        let transfers = (!Self::blob_holders().is_empty()).then(|| Transfers::new(bus.tenancy.clone())).transpose()?;
        let limits = Limits::new(Settings { has_blobs: transfers.is_some(), ..self.limits });
        let (draining, budget) = (watch::Sender::new(false), Budget::new(limits, bus.databases().len()));
        let scopes = manifest::declare(bus, self.identity_service, manifest, draining.subscribe())?;
        let (feeds, mutations, queries, views, events, workflows, rights, routes) = Default::default();
        let mut parts = ServiceParts {
            bus: bus.clone(),
            whole_bus: whole_bus.clone(),
            draining,
            feeds,
            mutations,
            queries,
            views,
            events,
            workflows,
            rights,
            routes,
        };
        self.steps.into_iter().for_each(|step| step(&mut parts));
        let ServiceParts { draining, mutations, queries, views, events, workflows, rights, routes: own, .. } = parts;
        let has_idempotency_keys_by_principal = self.has_idempotency_keys_by_principal;
        let mutations = mutations.into_iter().map(|(mutation, sender)| OpenMutation {
            takes_blobs: mutation.input.has_blobs(),
            mutation,
            sender,
            has_idempotency_keys_by_principal,
        });
        let streams = Arc::<StreamFeed>::default();
        if !self.offered.actions.is_empty() || !events.is_empty() {
            bus.gates().follow_logs().for_each(|log| streams.start(log, draining.subscribe()));
        }

        let (stopping, drain) = (bus.health().stopping(), draining.clone());
        tokio::spawn(async move {
            until_stopped(&mut drain.subscribe(), stopping).await;
            drain.send_replace(true);
        });
        let locations = Locations::new(bus.locator());
        let auth = Arc::new(AuthState {
            authenticator: self.authenticator,
            tenant_of: self.tenant_of,
            locations: locations.clone(),
            rights,
            budget: budget.clone(),
            reauthenticate_every: self.reauthenticate_every,
        });
        let executor = Executor {
            schemas,
            plans: Plans::new(budget.limits.plan_bytes),
            auth: auth.clone(),
            mutations: mutations.collect(),
            has_outcomes: self.offered.has_outcomes,
            queries,
            gates: bus.gates(),
            streams,
            events,
            views: Views::new(views, budget.clone(), locations),
            transfers,
            takes_uploads: self.offered.takes_uploads(),
            tenancy: bus.tenancy.clone(),
            workflows,
            budget: budget.clone(),
            session_age: self.session_age,
            draining,
        };
        let state = HttpState::new(Arc::new(executor), origins);
        let mut for_clients = state.routes();
        for (guard, own) in own {
            let own = http::with_budget(own, budget.clone());
            let own = match guard {
                Some((scope, reach)) => http::require_scope(own, auth.clone(), scope, reach),
                None => own.layer(Extension(auth.clone())),
            };
            for_clients = merge(for_clients, own)?;
        }
        let mut for_operators = probes::routes(bus.clone(), state.executor.clone(), scopes.clone());
        if let Some((scope, _)) = self.console {
            let api = http::with_budget(
                console::api(whole_bus.clone(), state.executor.clone(), self.console_personal),
                budget,
            );
            for_operators = for_operators.merge(http::console_routes(self.name, api, auth, scope));
        }
        Ok((merge(for_operators, state.origins.allow(for_clients))?, state, scopes))
    }
}

/// axum panics if two routes overlap, so the panic is turned into an error.
fn merge(routes: Router, others: Router) -> Result<Router, Error> {
    catch_panic(|| routes.merge(others)).map_err(|overlap| Error::Wiring(overlap.to_string()))
}
