//! Builds the GraphQL schema from the declared mutations, views and workflows. It needs no open bus.

use async_graphql::ValidationMode;
use async_graphql::dynamic::{Enum, Field, FieldFuture, FieldValue, Object, Schema, Subscription, TypeRef};

use super::Operation;
use super::mutation::Mutation;
use super::receipt::receipt_type;
use super::types::{Types, check_names, plain_field};
use super::view::View;
use super::workflow::{SharedTypes, Workflow};
use crate::Error;

const ME: &str = "me";

/// What a service offers to its clients.
#[derive(Default)]
pub(in crate::service) struct Offered {
    pub(in crate::service) mutations: Vec<Mutation>,
    pub(in crate::service) views: Vec<View>,
    pub(in crate::service) workflows: Vec<Workflow>,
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

fn schema(Offered { mutations, views, workflows }: &Offered, validation: ValidationMode) -> Result<Schema, Error> {
    let workflow_names = || workflows.iter().map(|workflow| &workflow.name);
    check_names("the mutations", mutations.iter().map(|mutation| &mutation.name).chain(workflow_names()))?;
    check_names("the views", views.iter().map(|view| &view.name).chain(workflow_names()))?;
    if views.iter().map(|view| &view.name).chain(workflow_names()).any(|name| name == ME) {
        return Err(Error::Wiring(format!("a view cannot be named `{ME}`, which every service has")));
    }
    let mut types = Types::new();
    let mut query = Object::new("Query").field(me(&mut types));
    let (mut changes, mut live) = (Object::new("Mutation"), Subscription::new("Subscription"));
    for (index, mutation) in mutations.iter().enumerate() {
        changes = changes.field(mutation.field(index, &mut types)?);
    }
    for (index, view) in views.iter().enumerate() {
        let (once, subscription) = view.fields(index, &mut types)?;
        (query, live) = (query.field(once), live.field(subscription));
    }
    if !workflows.is_empty() {
        let shared = SharedTypes::declare(&mut types);
        for (index, workflow) in workflows.iter().enumerate() {
            let (find, start) = workflow.fields(index, &shared, &mut types)?;
            (query, changes) = (query.field(find), start.into_iter().fold(changes, Object::field));
        }
    }

    let (has_mutations, has_views) =
        (!mutations.is_empty() || workflows.iter().any(|each| each.input.is_some()), !views.is_empty());
    let mut schema = Schema::build("Query", has_mutations.then_some("Mutation"), has_views.then_some("Subscription"))
        .register(query);
    if has_mutations {
        schema = schema.register(changes).register(receipt_type());
    }
    if has_views {
        schema = schema.register(live).register(Enum::new("ChangeKind").items(["RESET", "UPSERT", "REMOVE"]));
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
