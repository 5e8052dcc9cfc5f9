//! Tells a client which mutations an aggregate instance allows, and why not: as a query, and as a subscription.

use std::any::TypeId;
use std::sync::Arc;

use async_graphql::dynamic::{
    Field, FieldFuture, FieldValue, InputValue, Object, ResolverContext, SubscriptionField, SubscriptionFieldFuture,
    TypeRef,
};
use futures_util::{StreamExt, stream};
use heck::ToUpperCamelCase;
use serde_json::{Map, Value, json};

use super::mutation::parse_id;
use super::refusal::refusal_value;
use super::selection::Selection;
use super::subscription::Outgoing;
use super::types::{Types, plain_field};
use super::variables::argument;
use super::{Messages, Operation, id_text};
use crate::bus::answer::Failure;
use crate::bus::stream::{StreamId, StreamKind};
use crate::domain::form::RefusalForm;
use crate::domain::key::id_bytes;
use crate::engine::api::gates::Gates;
use crate::engine::api::request::Header;
use crate::engine::panic_to_error;
use crate::service::auth::caller::WatchedCaller;
use crate::service::budget::{Account, Reservation, Resource};
use crate::service::live::session::SessionEnd;
use crate::service::live::streams::{StreamFeed, StreamWatcher};
use crate::service::problem::Problem;
use crate::service::refusal::Shown;
use crate::service::{Principal, Scope};
use crate::{Aggregate, Error, IdOf};

/// A mutation, and the command whose gates say whether it is allowed.
#[derive(Clone)]
pub(in crate::service) struct Action {
    pub(in crate::service) mutation: String,
    pub(in crate::service) target: &'static str,
    pub(in crate::service) command: TypeId,
}

type FindStream = dyn Fn(&Principal, &str) -> Result<StreamId, Error> + Send + Sync;

/// The field that gives the actions of one aggregate.
#[derive(Clone)]
pub(in crate::service) struct Actions {
    pub(in crate::service) name: String,
    pub(super) target: &'static str,
    scope: Scope,
    refusal: RefusalForm,
    /// Parses an id, and checks that the principal may ask about it.
    find: Arc<FindStream>,
}

/// [`Actions`] with its mutations, each of which has its scope.
struct Listed(Actions, Vec<(Action, Scope)>);

impl Actions {
    pub(in crate::service) fn new<A: Aggregate>(
        name: &str,
        scope: Scope,
        allows: impl Fn(&Principal, &IdOf<A>) -> bool + Send + Sync + 'static,
    ) -> Self {
        let field = name.to_owned();
        let find = move |principal: &Principal, id: &str| match parse_id::<A>(id)? {
            id if allows(principal, &id) => Ok(StreamKind::Aggregate.stream(A::NAME, &id_bytes(&id)?).into()),
            _ => Err(Error::Denied(format!("{} may not ask for this `{field}`", principal.id()))),
        };
        Self {
            name: name.into(),
            target: A::NAME,
            scope,
            refusal: RefusalForm::of::<A::Refusal>(),
            find: Arc::new(find),
        }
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
                self.name, self.target
            )));
        }
        let ty = types.unique_name(&self.name.to_upper_camel_case());
        let fields = mutations.iter().map(|(action, _)| plain_field(&action.mutation, TypeRef::named_nn(action_type)));
        types.all.push(fields.fold(Object::new(&ty), Object::field).into());

        let listed = Arc::new(Listed(self.clone(), mutations));
        let shared = listed.clone();
        let query = Field::new(&self.name, TypeRef::named(&ty), move |context| {
            let listed = shared.clone();
            FieldFuture::new(async move {
                let operation @ Operation { executor, caller, account, .. } = context.data()?;
                let read = async {
                    let stream = listed.find(&caller.principal, &id_in(&context))?;
                    listed.read(&executor.gates, &stream, &caller.principal, account).await
                };
                Ok(operation.write_root(&context, "Query", |_| read).await)
            })
        });
        let subscription = SubscriptionField::new(&self.name, TypeRef::named_nn(ty), move |context| {
            let listed = listed.clone();
            SubscriptionFieldFuture::new(async move {
                let operation: &Operation = context.data()?;
                let session = Session::open(listed, operation, &context).map_err(Problem::into_graphql)?;
                operation.output.lock().subscription = Some(session.messages());
                Ok(stream::empty::<async_graphql::Result<FieldValue<'_>>>())
            })
        });
        let about = format!("Which mutations the caller may send now, and why not. Needs the scope `{}`.", self.scope);
        let id = || InputValue::new("id", TypeRef::named_nn(TypeRef::ID));
        Ok((query.description(&about).argument(id()), subscription.description(about).argument(id())))
    }
}

fn id_in(context: &ResolverContext<'_>) -> String {
    argument(context, "id").map(id_text).unwrap_or_default()
}

impl Listed {
    fn find(&self, principal: &Principal, id: &str) -> Result<StreamId, Problem> {
        principal.require(self.0.scope)?;
        panic_to_error(|| (self.0.find)(principal, id)).map_err(|error| Problem::of(&self.0.name, error))
    }

    async fn read(
        &self,
        gates: &Gates,
        stream: &StreamId,
        principal: &Principal,
        account: &Account,
    ) -> Result<Value, Problem> {
        let (Self(Actions { name, target, refusal, .. }, mutations), mut header) = (self, Header::new());
        principal.sign(&mut header);
        let commands: Vec<_> = mutations.iter().map(|(action, _)| action.command).collect();
        let verdicts = account.send(gates.check(stream, commands, header)).await;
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
    watcher: StreamWatcher,
    watched: WatchedCaller,
    end: SessionEnd,
    sent: Option<Value>,
    outgoing: Outgoing,
    _slot: Reservation,
}

impl Session {
    fn open(listed: Arc<Listed>, operation: &Operation, context: &ResolverContext<'_>) -> Result<Self, Problem> {
        let (Operation { executor, caller, account, end, .. }, id) = (operation, id_in(context));
        let stream = listed.find(&caller.principal, &id)?;
        let selection = Selection::of(context, "Subscription");
        Ok(Self {
            _slot: account.reserve(Resource::Subscriptions, 1)?,
            outgoing: Outgoing::new(selection, context.item.pos, caller, listed.1.len(), 0, account)?,
            watcher: StreamFeed::watch(&executor.streams, stream),
            gates: executor.gates.clone(),
            watched: WatchedCaller::new(executor.auth.clone(), caller.clone()),
            end: end.clone().unwrap_or_else(|| executor.session_end()),
            sent: None,
            listed,
            id,
        })
    }

    /// The messages. An error is the last of them.
    fn messages(self) -> Messages {
        let next = async |session: Option<Self>| {
            let mut session = session?;
            match session.next().await {
                Ok(message) => Some((message?, Some(session))),
                Err(problem) => Some((session.outgoing.error(problem), None)),
            }
        };
        stream::unfold(Some(self), next).boxed()
    }

    async fn next(&mut self) -> Result<Option<super::answer::Answer>, Problem> {
        while !self.end.is_reached() {
            if self.sent.is_some() {
                tokio::select! {
                    () = self.end.reached() => continue,
                    () = self.watched.until_stale() => {}
                    () = self.watcher.changed() => {}
                }
            }
            if self.watched.is_stale() {
                self.watched.refresh().await?;
            }
            let principal = &self.watched.caller.principal;
            let stream = self.listed.find(principal, &self.id)?;
            let actions = match self.listed.read(&self.gates, &stream, principal, self.outgoing.account()).await {
                Err(_) if self.end.is_reached() => break,
                actions => actions?,
            };
            if self.sent.as_ref() != Some(&actions) {
                return self.outgoing.value(self.sent.insert(actions)).map(Some);
            }
        }
        Ok(None)
    }
}
