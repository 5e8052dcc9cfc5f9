//! Exposes a command or a transaction as a GraphQL mutation: declares its field, decodes its input, and sends it.

use std::sync::Arc;

use async_graphql::dynamic::ResolverContext;
use async_graphql::dynamic::{Field, FieldFuture, InputValue, TypeRef};
use bombay_runtime::platform::BoxFuture;
use serde_json::Value;

use super::blobs::upload;
use super::mapping::TypeMapping;
use super::receipt::Sent;
use super::receipt::{RECEIPT, receipt_value};
use super::refusal::outcome_value;
use super::types::{Direction, Types};
use super::variables::Arguments;
use super::{Operation, id_text, outcome};
use crate::domain::blob::BlobId;
use crate::domain::codec;
use crate::domain::json::check_finite;
use crate::domain::key::MAX_ID_BYTES;
use crate::domain::shape::Shape;
use crate::engine::panic_to_error;
use crate::service::auth::caller::Caller;
use crate::service::budget::Account;
use crate::service::problem::Problem;
use crate::service::{Principal, Scope};
use crate::wiring::{CommandBus, HandledBy};
use crate::{Bus, CommandError, CommandId, Error, IdOf, Key, Receipt, Stored, Target, Transaction};

#[derive(Clone)]
pub(in crate::service) struct Mutation {
    pub(in crate::service) name: String,
    pub(in crate::service) scope: Scope,
    pub(in crate::service) input: TypeMapping,
    /// The stored name of the command's target. A transaction has none, and takes no `id`.
    pub(in crate::service) target: Option<&'static str>,
}

pub(in crate::service) struct Invocation<'a> {
    mutation: &'a str,
    principal: &'a Principal,
    id: String,
    input: Value,
    command_id: Option<CommandId>,
}

/// Decodes, authorizes and sends the command of one mutation. It hides the command's type from the executor.
pub(in crate::service) type Sender =
    Box<dyn for<'a> Fn(Invocation<'a>) -> BoxFuture<'a, Result<Receipt, Problem>> + Send + Sync>;

/// A mutation on an open bus.
pub(in crate::service) struct OpenMutation {
    pub(in crate::service) mutation: Mutation,
    pub(in crate::service) sender: Sender,
    pub(in crate::service) has_idempotency_keys_by_principal: bool,
    pub(in crate::service) takes_blobs: bool,
}

impl Mutation {
    /// `outcome_type` is the type that the mutation returns if refusals are data.
    pub(super) fn field(&self, index: usize, outcome_type: Option<&str>, types: &mut Types) -> Result<Field, Error> {
        let (has_outcome, target) = (outcome_type.is_some(), self.target.unwrap_or_default());
        let mut field = Field::new(&self.name, TypeRef::named(outcome_type.unwrap_or(RECEIPT)), move |context| {
            FieldFuture::new(async move {
                let operation: &Operation = context.data()?;
                let sent = operation.executor.mutations[index].run_with_uploads(operation, &context).await;
                Ok(outcome(&context, if has_outcome { outcome_value(sent, target) } else { sent.map(receipt_value) }))
            })
        });
        field = field.description(format!("Needs the scope `{}`.", self.scope));
        if self.target.is_some() {
            field = field.argument(InputValue::new("id", TypeRef::named_nn(TypeRef::ID)));
        }
        if self.input != TypeMapping::Unit {
            field = field.argument(InputValue::new("input", types.type_ref(&self.input, Direction::In)?));
        }
        Ok(field.argument(InputValue::new("idempotencyKey", TypeRef::named(TypeRef::STRING))))
    }
}

impl OpenMutation {
    async fn run_with_uploads(&self, operation: &Operation, context: &ResolverContext<'_>) -> Result<Sent, Problem> {
        let Operation { executor, caller: Caller { principal, .. }, account, .. } = operation;
        let (mut receipt, blobs) = self.run(principal, account, Arguments::of(context)).await?;
        if blobs.is_empty() {
            return Ok(Sent(receipt, Vec::new()));
        }
        let uploading = executor.transfers()?.uploads(principal, blobs, context.data_opt(), &mut receipt.position);
        // No other code may be given here, since each of them says that the command was not stored.
        let uploads = account.send(uploading).await.map_err(|error| Problem::internal(&self.mutation.name, &error))?;
        Ok(Sent(receipt, uploads))
    }

    /// Sends the command, and returns its receipt and the ids of the blobs that it has declared.
    pub(super) async fn run(
        &self,
        principal: &Principal,
        account: &Account,
        arguments: Arguments<'_>,
    ) -> Result<(Receipt, Vec<BlobId>), Problem> {
        let Mutation { name, scope, input: mapping, .. } = &self.mutation;
        principal.require(*scope)?;
        let key = arguments.get("idempotencyKey").map(id_text);
        let id = arguments.get("id").map(id_text).unwrap_or_default();
        let (mut input, mut blobs) = (arguments.get("input").unwrap_or_default(), Vec::new());
        if self.takes_blobs {
            let given = upload::give_ids(mapping, &mut input, key.as_deref(), [principal.id(), name, &id]);
            blobs = given.map_err(|error| Problem::of(name, error))?;
        }
        let sending = (self.sender)(Invocation {
            mutation: name,
            principal,
            id,
            input: mapping.to_serde(input).map_err(|cause| Problem::of(name, bad_input(cause)))?,
            command_id: key.map(|key| self.command_id(principal, key)).transpose()?,
        });
        Ok((account.send(sending).await?, blobs))
    }

    fn command_id(&self, principal: &Principal, key: String) -> Result<CommandId, Problem> {
        if !self.has_idempotency_keys_by_principal {
            return Ok(key.into());
        }
        let id = principal.command_id(&key);
        let room = (MAX_ID_BYTES + key.len()).saturating_sub(id.as_str().len());
        if key.len() > room {
            let why = format!("this principal's `idempotencyKey` may take {room} bytes, and takes {}", key.len());
            return Err(Problem::of(&self.mutation.name, Error::Invalid(why)));
        }
        Ok(id)
    }
}

pub(super) fn bad_input(cause: impl ToString) -> Error {
    Error::Invalid(format!("the input: {:.256}", cause.to_string()))
}

pub(super) fn parse_id<T: Target>(text: &str) -> Result<T::Id, Error> {
    T::Id::parse(text).ok_or_else(|| Error::Invalid(format!("{text:.64?} is no id of `{}`", T::NAME)))
}

/// Returns the function that reads a `T` from a field's `input`.
pub(super) fn input_reader<T: Stored>() -> impl Fn(Value) -> Result<T, Error> + Send + Sync {
    // A struct with braces and no fields is read from an empty object, and its `input` may be left out.
    let is_empty = matches!(Shape::readable::<T>(), Shape::Struct(fields) if fields.by_name.is_empty());
    move |input| {
        let input = if is_empty && input.is_null() { Value::Object(Default::default()) } else { input };
        let value = serde_path_to_error::deserialize(input).map_err(bad_input)?;
        check_finite(&value).map_err(bad_input)?;
        Ok(value)
    }
}

pub(in crate::service) fn sender<B: CommandBus, C: HandledBy<B> + Stored + Send>(
    bus: Bus<B>,
    prepare: impl Fn(&Principal, &IdOf<C::Target>, C) -> Result<C, Error> + Send + Sync + 'static,
) -> Sender {
    let read_input = input_reader::<C>();
    Box::new(move |Invocation { mutation, principal, id, input, command_id }| {
        let checked = panic_to_error(|| {
            let id = parse_id::<C::Target>(&id)?;
            prepare(principal, &id, read_input(input)?).map(|command| (id, command))
        });
        let bus = bus.tenant_of(principal);
        Box::pin(async move {
            let (id, command): (_, C) = checked.map_err(|error| Problem::of_application(mutation, error))?;
            let mut request = bus.ask(&id, command).on_behalf_of(principal);
            if let Some(id) = command_id {
                request = request.id(id);
            }
            request.await.map_err(|error| match error {
                // If the command itself can be stored, it was one of its events that could not, which is no bad input.
                CommandError::NotSent { command, cause: cause @ Error::Unstorable(_) }
                    if codec::encode_command(&command).is_err() =>
                {
                    Problem::of(mutation, bad_input(cause))
                }
                error => Problem::of_command(mutation, error),
            })
        })
    })
}

/// The sender of a mutation whose input `build` turns into a transaction.
pub(in crate::service) fn transaction_sender<B: CommandBus, I: Stored>(
    bus: Bus<B>,
    build: impl for<'a> Fn(&Principal, I, Transaction<'a, B>) -> Result<Transaction<'a, B>, Error> + Send + Sync + 'static,
) -> Sender {
    let shared = Arc::new((bus, build, input_reader::<I>()));
    Box::new(move |Invocation { mutation, principal, input, command_id, .. }| {
        let shared = shared.clone();
        Box::pin(async move {
            let (bus, build, read_input) = &*shared;
            let bus = bus.tenant_of(principal);
            let built = panic_to_error(|| build(principal, read_input(input)?, bus.transaction()));
            let transaction = built.map_err(|error| Problem::of_application(mutation, error))?.on_behalf_of(principal);
            let sending = command_id.into_iter().fold(transaction, Transaction::id).into_future();
            let receipts = sending.await.map_err(|error| Problem::of_command(mutation, error))?;
            // A client that waits for the last position sees all of the transaction.
            let position = receipts.iter().map(Receipt::position).max().unwrap_or_default();
            let first = receipts.into_iter().next().ok_or_else(|| Problem::of(mutation, Error::NotFound))?;
            Ok(Receipt { position, ..first })
        })
    })
}

/// The sender of a mutation that forgets the subject which `subject_of` finds for its input.
#[cfg(feature = "personal")]
pub(in crate::service) fn forgetting_sender<B: CommandBus, I: Stored>(
    bus: Bus<B>,
    subject_of: impl Fn(&Principal, I) -> Result<String, Error> + Send + Sync + 'static,
) -> Sender {
    let read_input = input_reader::<I>();
    Box::new(move |Invocation { mutation, principal, input, .. }| {
        let (subject, bus) = (panic_to_error(|| subject_of(principal, read_input(input)?)), bus.tenant_of(principal));
        Box::pin(async move {
            let subject = subject.map_err(|error| Problem::of_application(mutation, error))?;
            tracing::info!(principal = principal.id(), subject, "a client asks for a subject to be forgotten");
            // A client that hangs up must not leave the rest to the next pass over the list.
            let forgetting = crate::service::budget::cpu::in_task(async move { bus.forget(&subject).await });
            forgetting.await.map_err(|error| Problem::of(mutation, error))?;
            Ok(Receipt::without_events(&Vec::new().into()))
        })
    })
}
