//! Tells a client which mutations an aggregate instance allows, and why not: as a query, and as a subscription.

use std::any::TypeId;
use std::sync::Arc;

use async_graphql::dynamic::{
    Field, FieldFuture, FieldValue, InputValue, Object, ResolverContext, SubscriptionField, SubscriptionFieldFuture,
    TypeRef,
};
use futures_util::stream;
use heck::ToUpperCamelCase;
use serde_json::{Map, Value, json};

use super::answer::Answer;
use super::instance_watch::{InstanceAccess, InstanceWatch};
use super::refusal::refusal_value;
use super::subscription::{Messenger, Outgoing};
use super::types::{Types, plain_field};
use super::variables::argument;
use super::{Operation, id_text};
use crate::bus::answer::Failure;
use crate::bus::stream::StreamId;
use crate::domain::form::RefusalForm;
use crate::engine::api::gates::Gates;
use crate::engine::api::request::Header;
use crate::service::budget::Account;
use crate::service::problem::Problem;
use crate::service::refusal::Shown;
use crate::service::{Principal, Scope};
use crate::{Aggregate, Error};

/// A mutation, and the command whose gates say whether it is allowed.
#[derive(Clone)]
pub(in crate::service) struct Action {
    pub(in crate::service) mutation: String,
    pub(in crate::service) target: &'static str,
    pub(in crate::service) command: TypeId,
}

/// The field that gives the actions of one aggregate.
#[derive(Clone)]
pub(in crate::service) struct Actions {
    pub(in crate::service) access: InstanceAccess,
    pub(super) target: &'static str,
    refusal: RefusalForm,
}

/// [`Actions`] with its mutations, each of which has its scope.
struct Listed(Actions, Vec<(Action, Scope)>);

impl Actions {
    pub(in crate::service) fn new<A: Aggregate>(access: InstanceAccess) -> Self {
        Self { access, target: A::NAME, refusal: RefusalForm::of::<A::Refusal>() }
    }

    /// Declares the type of one action, and returns its name.
    pub(super) fn declare_action(refusal: &str, types: &mut Types) -> String {
        let name = types.unique_name("Action");
        let action = Object::new(&name)
            .description("Whether a mutation would get as far as its handler, which may still refuse its input.")
            .field(plain_field("allowed", TypeRef::named_nn(TypeRef::BOOLEAN)))
            .field(plain_field("refusal", TypeRef::named(refusal)));
        types.all.push(action.into());
        name
    }

    pub(super) fn fields(
        &self,
        mutations: Vec<(Action, Scope)>,
        action_type: &str,
        types: &mut Types,
    ) -> Result<(Field, SubscriptionField), Error> {
        if mutations.is_empty() {
            return Err(Error::Wiring(format!(
                "`{}` has no actions, since no mutation goes to `{}`",
                self.access.name, self.target
            )));
        }
        let ty = types.unique_name(&self.access.name.to_upper_camel_case());
        let fields = mutations.iter().map(|(action, _)| plain_field(&action.mutation, TypeRef::named_nn(action_type)));
        types.all.push(fields.fold(Object::new(&ty), Object::field).into());

        let listed = Arc::new(Listed(self.clone(), mutations));
        let shared = listed.clone();
        let query = Field::new(&self.access.name, TypeRef::named(&ty), move |context| {
            let listed = shared.clone();
            FieldFuture::new(async move {
                let operation @ Operation { executor, caller, account, .. } = context.data()?;
                let read = async {
                    let stream = listed.0.access.find(&caller.principal, &id_in(&context))?;
                    listed.read(&executor.gates, &stream, &caller.principal, account).await
                };
                Ok(operation.write_root(&context, "Query", |_| read).await)
            })
        });
        let subscription = SubscriptionField::new(&self.access.name, TypeRef::named_nn(ty), move |context| {
            let listed = listed.clone();
            SubscriptionFieldFuture::new(async move {
                let operation: &Operation = context.data()?;
                let session = Session::open(listed, operation, &context).map_err(Problem::into_graphql)?;
                operation.output.lock().subscription = Some(session.messages());
                Ok(stream::empty::<async_graphql::Result<FieldValue<'_>>>())
            })
        });
        let about =
            format!("Which mutations the caller may send now, and why not. Needs the scope `{}`.", self.access.scope);
        let id = || InputValue::new("id", TypeRef::named_nn(TypeRef::ID));
        Ok((query.description(&about).argument(id()), subscription.description(about).argument(id())))
    }
}

fn id_in(context: &ResolverContext<'_>) -> String {
    argument(context, "id").map(id_text).unwrap_or_default()
}

impl Listed {
    async fn read(
        &self,
        gates: &Gates,
        stream: &StreamId,
        principal: &Principal,
        account: &Account,
    ) -> Result<Value, Problem> {
        let (Self(Actions { access: InstanceAccess { name, .. }, target, refusal }, mutations), mut header) =
            (self, Header::new());
        principal.sign(&mut header);
        let commands: Vec<_> = mutations.iter().map(|(action, _)| action.command).collect();
        let verdicts = account.send(gates.of(&principal.tenant).check(stream, commands, header)).await;
        let mut actions = Map::new();
        for ((action, scope), verdict) in mutations.iter().zip(verdicts.map_err(|error| Problem::of(name, error))?) {
            let refusal = match (principal.require(*scope), verdict) {
                // As for the mutation itself, a principal without its scope learns nothing of the gates.
                (Err(forbidden), _) => json!({ "code": forbidden.code, "message": forbidden.message }),
                (_, Ok(())) => Value::Null,
                (_, Err(Failure::Refused(reason))) => refusal_value(Shown::of_stored(&reason, *refusal), target),
                (_, Err(Failure::NotSent(error) | Failure::Unknown(error))) => return Err(Problem::of(name, error)),
            };
            actions.insert(action.mutation.clone(), json!({ "allowed": refusal.is_null(), "refusal": refusal }));
        }
        Ok(actions.into())
    }
}

/// One subscription. It asks the gates again when the instance has a new event, and when the caller is authenticated
/// anew.
struct Session {
    listed: Arc<Listed>,
    id: String,
    gates: Gates,
    watch: InstanceWatch,
    sent: Option<Value>,
}

impl Session {
    fn open(listed: Arc<Listed>, operation: &Operation, context: &ResolverContext<'_>) -> Result<Self, Problem> {
        let id = id_in(context);
        let stream = listed.0.access.find(&operation.caller.principal, &id)?;
        let watch = InstanceWatch::open(Some(stream), listed.1.len(), operation, context)?;
        Ok(Self { listed, id, gates: operation.executor.gates.clone(), watch, sent: None })
    }
}

impl Messenger for Session {
    fn outgoing(&self) -> &Outgoing {
        &self.watch.outgoing
    }

    async fn next(&mut self) -> Result<Option<Answer>, Problem> {
        loop {
            if self.sent.is_some() {
                self.watch.until_news().await;
            }
            if self.watch.end.is_reached() {
                return Ok(None);
            }
            let principal = self.watch.principal().await?;
            let stream = self.listed.0.access.find(&principal, &self.id)?;
            let actions = match self.listed.read(&self.gates, &stream, &principal, self.watch.outgoing.account()).await
            {
                Err(_) if self.watch.end.is_reached() => return Ok(None),
                actions => actions?,
            };
            if self.sent.as_ref() != Some(&actions) {
                return self.watch.outgoing.value(self.sent.insert(actions)).map(Some);
            }
        }
    }
}
