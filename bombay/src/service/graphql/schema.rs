//! Builds the GraphQL schema from the declared mutations and views. It needs no open bus.

use async_graphql::ValidationMode;
use async_graphql::dynamic::{Enum, Field, FieldFuture, FieldValue, Object, Schema, Subscription, TypeRef};

use super::Operation;
use super::mutation::Mutation;
use super::receipt::receipt_type;
use super::types::{Types, check_names, plain_field};
use super::view::View;
use crate::Error;

const ME: &str = "me";

/// One schema, built twice, since async-graphql cannot be told for one request that it need not validate it.
pub(in crate::service) struct Schemas {
    pub(in crate::service) validating: Schema,
    /// For requests that are known to be valid.
    pub(super) trusting: Schema,
}

impl Schemas {
    pub(in crate::service) fn new(mutations: &[Mutation], views: &[View]) -> Result<Self, Error> {
        Ok(Self {
            validating: schema(mutations, views, ValidationMode::Strict)?,
            trusting: schema(mutations, views, ValidationMode::Fast)?,
        })
    }
}

pub(in crate::service) fn sdl(mutations: &[Mutation], views: &[View]) -> Result<String, Error> {
    Ok(schema(mutations, views, ValidationMode::Strict)?.sdl())
}

fn schema(mutations: &[Mutation], views: &[View], validation: ValidationMode) -> Result<Schema, Error> {
    check_names("the mutations", mutations.iter().map(|mutation| &mutation.name))?;
    check_names("the views", views.iter().map(|view| &view.name))?;
    if views.iter().any(|view| view.name == ME) {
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

    let (has_mutations, has_views) = (!mutations.is_empty(), !views.is_empty());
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
