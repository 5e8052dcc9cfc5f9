//! Builds the GraphQL schema from the declared mutations, queries, views and workflows. It needs no open bus.

use std::sync::Arc;

use async_graphql::ValidationMode;
use async_graphql::dynamic::{Enum, Field, FieldFuture, FieldValue, Object, Schema, Subscription, TypeRef};

use super::Operation;
use super::accumulator::Streamed;
use super::actions::{Action, Actions};
use super::blobs::upload::{CONFIRM, confirm_field, declare_upload};
use super::events::Events;
use super::list::Lists;
use super::mutation::Mutation;
use super::query::Query;
use super::receipt::receipt_type;
use super::refusal::{Refusals, declare_outcome, declare_refusal};
use super::types::{Types, check_names, plain_field};
use super::view::View;
use super::workflow::{SharedTypes, Workflow};
use crate::Error;
use crate::service::Scope;

const ME: &str = "me";

/// What a service offers to its clients.
#[derive(Default)]
pub(in crate::service) struct Offered {
    pub(in crate::service) mutations: Vec<Mutation>,
    pub(in crate::service) views: Vec<Arc<View>>,
    pub(in crate::service) events: Vec<Events>,
    pub(in crate::service) accumulators: Vec<Arc<Streamed>>,
    pub(in crate::service) workflows: Vec<Workflow>,
    pub(in crate::service) queries: Vec<Query>,
    pub(in crate::service) actions: Vec<Actions>,
    /// The mutations that can be among the `actions`.
    pub(in crate::service) gated: Vec<Action>,
    /// The refusals that the mutations can give.
    pub(in crate::service) refusals: Refusals,
    /// Whether a mutation returns a refusal as data, and not as an error.
    pub(in crate::service) has_outcomes: bool,
}

impl Offered {
    pub(in crate::service) fn takes_uploads(&self) -> bool {
        self.mutations.iter().any(|mutation| mutation.input.has_blobs())
    }

    /// Fails if a client could declare a blob that no aggregate can hold. `holders` are those with a `#[blobs]` method.
    pub(in crate::service) fn check_uploads(&self, holders: &[&str]) -> Result<(), Error> {
        let is_held = |target: Option<&str>| target.map_or(!holders.is_empty(), |target| holders.contains(&target));
        let mutations = self.mutations.iter().filter(|it| !is_held(it.target)).map(|it| (&it.name, &it.input));
        let workflows = self.workflows.iter().filter_map(|it| Some((&it.name, it.input.as_ref()?)));
        let mut inputs = mutations.chain(workflows).chain(self.queries.iter().map(|it| (&it.name, &it.input)));
        inputs.find(|(_, input)| input.has_blobs()).map_or(Ok(()), |(name, _)| {
            let rule = "only a command to an aggregate with a `#[blobs]` method can";
            Err(Error::Wiring(format!("`{name}` takes a `Blob`, and {rule}")))
        })
    }

    /// The mutations that `actions` lists, each with its scope.
    fn mutations_of(&self, actions: &Actions) -> Result<Vec<(Action, Scope)>, Error> {
        let own = self.gated.iter().filter(|action| action.target == actions.target);
        check_names(&format!("the actions `{}`", actions.access.name), own.clone().map(|action| &action.mutation))?;
        let with_scope = |action: &Action| match self.mutations.iter().find(|each| each.name == action.mutation) {
            Some(mutation) => Ok((action.clone(), mutation.scope)),
            None => Err(Error::Wiring(format!("the action `{}` is no mutation of the service", action.mutation))),
        };
        own.map(with_scope).collect()
    }
}

/// One schema, built twice, since async-graphql cannot be told for one request that it need not validate it.
pub(in crate::service) struct Schemas {
    pub(in crate::service) validating: Schema,
    /// For requests that are known to be valid.
    pub(super) trusting: Schema,
}

impl Schemas {
    pub(in crate::service) fn new(offered: &Offered) -> Result<Self, Error> {
        Ok(Self {
            validating: schema(offered, ValidationMode::Strict)?,
            trusting: schema(offered, ValidationMode::Fast)?,
        })
    }
}

pub(in crate::service) fn sdl(offered: &Offered) -> Result<String, Error> {
    Ok(schema(offered, ValidationMode::Strict)?.sdl())
}

fn schema(offered: &Offered, validation: ValidationMode) -> Result<Schema, Error> {
    let Offered { mutations, views, workflows, queries, actions, events, accumulators, has_outcomes, .. } = offered;
    let workflow_names = || workflows.iter().map(|workflow| &workflow.name);
    let (confirm, downloads) =
        (offered.takes_uploads().then(|| CONFIRM.to_owned()), views.iter().filter_map(|it| it.download_name()));
    check_names(
        "the mutations",
        mutations.iter().map(|mutation| &mutation.name).chain(workflow_names()).chain(&confirm),
    )?;
    let downloads: Vec<_> = downloads.collect();
    let reads = views.iter().map(|view| &view.name).chain(workflow_names());
    let mut reads = reads
        .chain(queries.iter().map(|query| &query.name))
        .chain(actions.iter().map(|each| &each.access.name))
        .chain(events.iter().map(|each| &each.access.name))
        .chain(accumulators.iter().map(|each| &each.name))
        .chain(&downloads);
    check_names("the views", reads.clone())?;
    if reads.any(|name| name == ME) {
        return Err(Error::Wiring(format!("a view cannot be named `{ME}`, which every service has")));
    }
    let mut types = Types::new();
    let mut query = Object::new("Query").field(me(&mut types));
    let (mut changes, mut live) = (Object::new("Mutation"), Subscription::new("Subscription"));
    let refusal = has_outcomes.then(|| declare_refusal(&offered.refusals, &mut types)).transpose()?;
    let outcome =
        refusal.as_ref().filter(|_| !mutations.is_empty()).map(|refusal| declare_outcome(refusal, &mut types));
    for (index, mutation) in mutations.iter().enumerate() {
        changes = changes.field(mutation.field(index, outcome.as_deref(), &mut types)?);
    }
    for (index, view) in views.iter().enumerate().filter(|(_, view)| !view.is_list) {
        let (once, subscription) = view.fields(index, view.declare(&mut types)?);
        (query, live) = (query.field(once), live.field(subscription));
    }
    if !workflows.is_empty() {
        let shared = SharedTypes::declare(&mut types);
        for (index, workflow) in workflows.iter().enumerate() {
            let (find, start) = workflow.fields(index, &shared, &mut types)?;
            (query, changes) = (query.field(find), start.into_iter().fold(changes, Object::field));
        }
    }
    for (index, asked) in queries.iter().enumerate() {
        query = query.field(asked.field(index, &mut types)?);
    }
    if !actions.is_empty() {
        let refusal = refusal.map_or_else(|| declare_refusal(&offered.refusals, &mut types), Ok)?;
        let action = Actions::declare_action(&refusal, &mut types);
        for actions in actions {
            let (once, subscription) = actions.fields(offered.mutations_of(actions)?, &action, &mut types)?;
            (query, live) = (query.field(once), live.field(subscription));
        }
    }
    // These come last, so that adding one renames no type of the others.
    let listed = || views.iter().enumerate().filter(|(_, view)| view.is_list);
    if listed().next().is_some() {
        let lists = Lists::name(listed().map(|(_, view)| &**view), &mut types)?;
        for (index, view) in listed() {
            let (once, subscription) = view.fields(index, lists.declare(view, &mut types)?);
            (query, live) = (query.field(once), live.field(subscription));
        }
    }
    for (index, events) in events.iter().enumerate() {
        live = live.field(events.field(index, &mut types)?);
    }

    live = accumulators.iter().fold(live, |live, accumulator| live.field(accumulator.field(&mut types)));
    query = views
        .iter()
        .enumerate()
        .filter_map(|(index, view)| view.download_field(index, &mut types))
        .fold(query, Object::field);
    let upload = confirm.map(|_| declare_upload(&mut types));
    changes = upload.as_deref().map(confirm_field).into_iter().fold(changes, Object::field);
    let (has_mutations, has_subscriptions) = (
        !mutations.is_empty() || workflows.iter().any(|each| each.input.is_some()),
        !views.is_empty() || !actions.is_empty() || !events.is_empty() || !accumulators.is_empty(),
    );
    let mut schema =
        Schema::build("Query", has_mutations.then_some("Mutation"), has_subscriptions.then_some("Subscription"))
            .register(query);
    if has_mutations {
        schema = schema.register(changes).register(receipt_type(upload.as_deref()));
    }
    if has_subscriptions {
        schema = schema.register(live);
    }
    if views.iter().any(|view| !view.is_list) {
        schema = schema.register(Enum::new("ChangeKind").items(["RESET", "UPSERT", "REMOVE"]));
    }
    let schema = types.all.into_iter().fold(schema, |schema, ty| schema.register(ty)).validation_mode(validation);
    // The module `bounds` limits each request's depth first, so async-graphql's own limit only has to be higher.
    schema.limit_recursive_depth(64).finish().map_err(|error| Error::Wiring(format!("the GraphQL schema: {error}")))
}

fn me(types: &mut Types) -> Field {
    let me = Object::new("Me").field(plain_field("id", TypeRef::named_nn(TypeRef::ID)));
    types.all.push(me.field(plain_field("scopes", TypeRef::named_nn_list_nn(TypeRef::STRING))).into());
    let field = Field::new(ME, TypeRef::named_nn("Me"), |context| {
        FieldFuture::new(async move {
            let principal = &context.data::<Operation>()?.caller.principal;
            Ok(Some(FieldValue::value(async_graphql::value!({ "id": principal.id(), "scopes": *principal.scopes }))))
        })
    });
    field.description("Who the service takes the caller for.")
}
