//! Exposes a command as a GraphQL mutation: declares its field, decodes its input, and sends it to the bus.

use std::sync::Arc;

use async_graphql::dynamic::{Field, FieldFuture, InputValue, Object, ResolverContext, TypeRef};
use bombay_runtime::platform::BoxFuture;
use serde_json::Value;

use super::mapping::{TypeMapping, long};
use super::output::check_finite;
use super::types::{Direction, LONG, Types, plain_field};
use super::{Operation, argument, id_text, outcome};
use crate::domain::codec;
use crate::domain::shape::Shape;
use crate::engine::panic_to_error;
use crate::service::problem::Problem;
use crate::service::{Principal, Scope};
use crate::wiring::{CommandBus, HandledBy};
use crate::{Bus, CommandError, Error, IdOf, Key, Receipt, Stored, Target};

#[derive(Clone)]
pub(in crate::service) struct Mutation {
    pub(in crate::service) name: String,
    pub(in crate::service) scope: Scope,
    pub(in crate::service) input: TypeMapping,
}

pub(in crate::service) struct Invocation {
    mutation: String,
    principal: Principal,
    id: String,
    input: Value,
    idempotency_key: Option<String>,
}

/// Decodes, authorizes and sends the command of one mutation. It hides the command's type from the executor.
pub(in crate::service) type Sender =
    Box<dyn Fn(Invocation) -> BoxFuture<'static, Result<Receipt, Problem>> + Send + Sync>;

pub(super) fn receipt_type() -> Object {
    let field = |name, ty, about| plain_field(name, TypeRef::named_nn(ty)).description(about);
    Object::new("Receipt")
        .description("Proof that a command is durable.")
        .field(field("version", LONG, "The aggregate's version just after the command."))
        .field(field("position", LONG, "Pass it to a query as `atLeast` to read this write."))
        .field(field(
            "repeat",
            TypeRef::BOOLEAN,
            "Whether the idempotency key had been seen, so that nothing new happened.",
        ))
}

impl Mutation {
    pub(super) fn field(&self, index: usize, types: &mut Types) -> Result<Field, Error> {
        let mutation = Arc::new(self.clone());
        let mut field = Field::new(&self.name, TypeRef::named("Receipt"), move |context| {
            let mutation = mutation.clone();
            FieldFuture::new(async move { Ok(outcome(&context, mutation.run(index, context.data()?, &context).await)) })
        });
        field = field.description(format!("Needs the scope `{}`.", self.scope));
        field = field.argument(InputValue::new("id", TypeRef::named_nn(TypeRef::ID)));
        if self.input != TypeMapping::Unit {
            field = field.argument(InputValue::new("input", types.type_ref(&self.input, Direction::In)?));
        }
        Ok(field.argument(InputValue::new("idempotencyKey", TypeRef::named(TypeRef::STRING))))
    }

    async fn run(
        &self,
        index: usize,
        operation: &Operation,
        context: &ResolverContext<'_>,
    ) -> Result<async_graphql::Value, Problem> {
        let principal = operation.caller.principal.clone();
        principal.require(self.scope)?;
        let invocation = Invocation {
            mutation: self.name.clone(),
            principal,
            id: argument(context, "id").map(id_text).unwrap_or_default(),
            input: self
                .input
                .to_serde(argument(context, "input").unwrap_or_default())
                .map_err(|cause| Problem::of(&self.name, bad_input(cause)))?,
            idempotency_key: argument(context, "idempotencyKey").map(id_text),
        };
        let receipt = operation.account.send(operation.executor.mutations[index](invocation)).await?;
        let (version, position) = (long(receipt.version().get()), long(receipt.position().get()));
        Ok(async_graphql::value!({ "version": version, "position": position, "repeat": receipt.is_repeat() }))
    }
}

fn bad_input(cause: impl ToString) -> Error {
    Error::Invalid(format!("the input: {:.256}", cause.to_string()))
}

pub(in crate::service) fn sender<B: CommandBus, C: HandledBy<B> + Stored + Send>(
    bus: Bus<B>,
    allows: impl Fn(&Principal, &IdOf<C::Target>, &C) -> bool + Send + Sync + 'static,
) -> Sender {
    // A struct with braces and no fields is read from an empty object, and its `input` may be left out.
    let is_empty = matches!(Shape::readable::<C>(), Shape::Struct(fields) if fields.by_name.is_empty());
    Box::new(move |Invocation { mutation, principal, id, input, idempotency_key }| {
        let input = if is_empty && input.is_null() { Value::Object(Default::default()) } else { input };
        let checked = panic_to_error(|| {
            let id = <IdOf<C::Target>>::parse(&id)
                .ok_or_else(|| Error::Invalid(format!("{id:.64?} is no id of `{}`", C::Target::NAME)))?;
            let command = serde_path_to_error::deserialize(input).map_err(bad_input)?;
            check_finite(&command).map_err(bad_input)?;
            match allows(&principal, &id, &command) {
                true => Ok((id, command)),
                false => Err(Error::Denied(format!("{} may not send this `{mutation}`", principal.id()))),
            }
        });
        let bus = bus.clone();
        Box::pin(async move {
            let (id, command): (_, C) = checked.map_err(|error| Problem::of(&mutation, error))?;
            let mut request = bus.ask(&id, command).principal(principal.id());
            if let Some(key) = idempotency_key {
                request = request.id(key);
            }
            request.await.map_err(|error| match error {
                // If the command itself can be stored, it was one of its events that could not, which is no bad input.
                CommandError::NotSent { command, cause: cause @ Error::Unstorable(_) }
                    if codec::encode_command(&command).is_err() =>
                {
                    Problem::of(&mutation, bad_input(cause))
                }
                error => Problem::of_command(&mutation, error),
            })
        })
    })
}
