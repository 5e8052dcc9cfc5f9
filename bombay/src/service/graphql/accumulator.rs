//! Sends a client the chunks of one accumulator: first those so far, and then each as it comes.

use std::sync::Arc;

use async_graphql::dynamic::{
    Enum, FieldValue, InputValue, Object, ResolverContext, SubscriptionField, SubscriptionFieldFuture, TypeRef,
};
use futures_util::stream;
use serde_json::json;

use super::answer::Answer;
use super::instance_watch::InstanceWatch;
use super::mapping::TypeMapping;
use super::subscription::{Messenger, Outgoing};
use super::types::{Types, plain_field};
use super::variables::argument;
use super::{Operation, id_text};
use crate::domain::accumulator::handle::{Address, IfNothing};
use crate::domain::accumulator::{Accumulator, AccumulatorState, Progress, Terms};
use crate::domain::key::id_bytes;
use crate::engine::panic_to_error;
use crate::engine::tenant::tenancy::Tenancy;
use crate::service::budget::cpu::in_task;
use crate::service::budget::{Reservation, Resource};
use crate::service::problem::Problem;
use crate::service::{Principal, Scope};
use crate::{Error, Key};

const STATES: [(AccumulatorState, &str); 3] = [
    (AccumulatorState::Open, "OPEN"),
    (AccumulatorState::Sealed, "SEALED"),
    (AccumulatorState::Abandoned, "ABANDONED"),
];

/// Parses a key, checks that the principal may follow it, and returns its encoding.
type FindKey = dyn Fn(&Principal, &str) -> Result<Vec<u8>, Error> + Send + Sync;

/// The subscription to one accumulator, as the service has declared it.
pub(in crate::service) struct Streamed {
    pub(in crate::service) name: String,
    scope: Scope,
    terms: Terms,
    find: Box<FindKey>,
}

impl Streamed {
    pub(in crate::service) fn new<A, K: Key>(
        name: &str,
        scope: Scope,
        accumulator: Accumulator<A, K>,
        allows: impl Fn(&Principal, &K) -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        let field = name.to_owned();
        let find = move |principal: &Principal, text: &str| match K::parse(text) {
            None => Err(Error::Invalid(format!("{:?} is no id of `{field}`", format!("{text:.64}")))),
            Some(key) if allows(principal, &key) => id_bytes(&key),
            Some(_) => Err(Error::Denied(format!("{} may not ask for this `{field}`", principal.id()))),
        };
        Arc::new(Self { name: name.into(), scope, terms: accumulator.terms, find: Box::new(find) })
    }

    fn find(&self, principal: &Principal, id: &str) -> Result<Vec<u8>, Problem> {
        principal.require(self.scope)?;
        panic_to_error(|| (self.find)(principal, id)).map_err(|error| Problem::of(&self.name, error))
    }

    pub(super) fn field(self: &Arc<Self>, types: &mut Types) -> SubscriptionField {
        let state = types.shared("AccumulatorState", |name| Enum::new(name).items(STATES.map(|(_, name)| name)).into());
        let fields = [
            ("text", TypeRef::named_nn(TypeRef::STRING), "The new chunks, joined. Append it to what has come before."),
            ("next", TypeRef::named_nn(TypeRef::INT), "Pass it as `from` to go on after this message."),
            ("state", TypeRef::named_nn(state), "Unless it is OPEN, this is the last message."),
            (
                "isPartial",
                TypeRef::named_nn(TypeRef::BOOLEAN),
                "Whether it ends with chunks left out, as it does from a minute after the seal.",
            ),
        ];
        let fields = fields.map(|(name, ty, about)| plain_field(name, ty).description(about));
        let chunks = types.shared("Chunks", |name| fields.into_iter().fold(Object::new(name), Object::field).into());
        let declared = self.clone();
        let field = SubscriptionField::new(&self.name, TypeRef::named_nn(chunks), move |context| {
            let declared = declared.clone();
            SubscriptionFieldFuture::new(async move {
                let operation: &Operation = context.data()?;
                let session = Session::open(declared, operation, &context).map_err(Problem::into_graphql)?;
                operation.output.lock().subscription = Some(session.messages());
                Ok(stream::empty::<async_graphql::Result<FieldValue<'_>>>())
            })
        });
        let from =
            InputValue::new("from", TypeRef::named(TypeRef::INT)).description("The first chunk to send; 0 by default.");
        let about = format!("Text as it is written, first all so far. Needs the scope `{}`.", self.scope);
        field.description(about).argument(InputValue::new("id", TypeRef::named_nn(TypeRef::ID))).argument(from)
    }
}

struct Session {
    declared: Arc<Streamed>,
    id: String,
    tenancy: Tenancy,
    watch: InstanceWatch,
    next: u32,
    /// The state in the last message, once one has been sent.
    state: Option<AccumulatorState>,
}

impl Session {
    fn open(declared: Arc<Streamed>, operation: &Operation, context: &ResolverContext<'_>) -> Result<Self, Problem> {
        let id = argument(context, "id").map(id_text).unwrap_or_default();
        declared.find(&operation.caller.principal, &id)?;
        let from = argument(context, "from").map(|from| TypeMapping::whole_number("from", "sequence number", from));
        Ok(Self {
            next: from.transpose()?.unwrap_or(0).try_into().unwrap_or(u32::MAX),
            watch: InstanceWatch::open(None, 1, operation, context)?,
            tenancy: operation.executor.tenancy.clone(),
            state: None,
            declared,
            id,
        })
    }

    /// Reads in a task of its own, since this stream is not polled while the client does not read. The text counts in
    /// the principal's share until it is taken. It gives `None` once the bus has shut down.
    fn read(
        &self,
        principal: &Principal,
        key: Vec<u8>,
    ) -> impl Future<Output = Result<Option<(Progress, Reservation)>, Problem>> + use<> {
        let (declared, account) = (self.declared.clone(), self.watch.outgoing.account().clone());
        let (tenancy, from) = (self.tenancy.narrowed_to(&principal.tenant), self.next);
        let if_nothing = if self.state.is_some() { IfNothing::Wait } else { IfNothing::Return };
        in_task(async move {
            let at = Address { terms: &declared.terms, key: &key };
            let progress = match tenancy.read_chunks(at, from, if_nothing, Some(&account.lookups)).await {
                Err(Error::ShutDown) => return Ok(None),
                progress => progress.map_err(|error| Problem::of(&declared.name, error))?,
            };
            account.reserve(Resource::Answers, progress.text.len()).map(|memory| Some((progress, memory)))
        })
    }
}

impl Messenger for Session {
    fn outgoing(&self) -> &Outgoing {
        &self.watch.outgoing
    }

    async fn next(&mut self) -> Result<Option<Answer>, Problem> {
        while !self.watch.end.is_reached() && self.state.is_none_or(|state| state == AccumulatorState::Open) {
            let principal = self.watch.principal().await?;
            let reading = self.read(&principal, self.declared.find(&principal, &self.id)?);
            let read = tokio::select! {
                biased;
                () = self.watch.until_news() => continue,
                read = reading => read,
            };
            let Some((Progress { text, next, state, is_partial }, _memory)) = read? else { break };
            (self.next, self.state) = (next, Some(state));
            let state = STATES.into_iter().find_map(|(own, name)| (own == state).then_some(name));
            return self
                .watch
                .outgoing
                .value(&json!({ "text": text, "next": next, "state": state, "isPartial": is_partial }))
                .map(Some);
        }
        Ok(None)
    }
}
