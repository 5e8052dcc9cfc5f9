//! The GraphQL schema of a service, and the running of one operation on it.

pub(super) mod accumulator;
pub(super) mod actions;
pub(super) mod answer;
mod argument_check;
mod blobs;
mod bounds;
pub(super) mod cost;
pub(super) mod events;
mod field_order;
mod gaps;
mod input;
pub(super) mod instance_watch;
mod list;
pub(super) mod mapping;
pub(super) mod mutation;
mod output;
pub(super) mod plan;
mod prepare;
pub(super) mod query;
mod receipt;
pub(super) mod refusal;
pub(super) mod row;
pub(super) mod schema;
mod selection;
mod single_mutation;
mod skipped;
mod subscription;
pub(super) mod text;
mod types;
mod variables;
pub(super) mod view;
pub(super) mod workflow;

use std::sync::Arc;
use std::time::Duration;

use async_graphql::Request;
use async_graphql::dynamic::{FieldValue, ResolverContext, Schema};
use async_graphql::parser::types::OperationType;
use bombay_runtime::platform::{BoxFuture, Mutex, catch_panic_async};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt as _, StreamExt};
use opentelemetry::context::FutureExt;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;

use self::answer::{Answer, ViewTexts};
use self::events::EventReader;
use self::field_order::FieldOrder;
use self::mutation::OpenMutation;
use self::plan::{Plan, Plans};
use self::prepare::Prepared;
use self::schema::Schemas;
use self::selection::{Selected, Selection};
use self::text::Text;
use self::variables::{Arguments, argument};
use super::auth::caller::{AuthState, Caller};
use super::blobs::Transfers;
use super::budget::cpu::heavy;
use super::budget::{Account, Budget, Reservation};
use super::live::session::SessionEnd;
use super::live::streams::StreamFeed;
use super::live::view::Views;
use super::problem::{Code, Problem};
use super::program::telemetry;
use crate::ViewState;
use crate::engine::api::gates::Gates;
use crate::engine::tenant::tenancy::Tenancy;

/// Runs GraphQL operations: it holds the schema, and all that the resolvers need of the open bus.
pub(super) struct Executor {
    pub(super) schemas: Schemas,
    pub(super) plans: Plans,
    pub(super) auth: Arc<AuthState>,
    /// `mutations`, `queries`, `events` and `workflows` must stay in the order of their declaration, since each resolver
    /// finds its entry by index.
    pub(super) mutations: Vec<OpenMutation>,
    /// Whether a mutation returns a refusal as data, and not as an error.
    pub(super) has_outcomes: bool,
    pub(super) queries: Vec<query::Asker>,
    pub(super) gates: Gates,
    pub(super) streams: Arc<StreamFeed>,
    pub(super) events: Vec<Arc<EventReader>>,
    pub(super) views: Arc<Views>,
    /// It is `None` if the bus has no blobs.
    pub(super) transfers: Option<Transfers>,
    /// Whether any mutation takes files.
    pub(super) takes_uploads: bool,
    pub(super) tenancy: Tenancy,
    pub(super) workflows: Vec<workflow::Runner>,
    pub(super) budget: Arc<Budget>,
    pub(super) session_age: Duration,
    pub(super) draining: watch::Sender<bool>,
}

/// What the way by which a request has come allows.
pub(super) struct Transport {
    /// When a subscription must end. It is `None` if there can be only one answer.
    pub(super) end: Option<SessionEnd>,
    /// A link or an image can make a browser send a `GET` with its user's cookies, so that must change nothing.
    pub(super) takes_mutations: bool,
}

/// What each resolver of one request can reach.
struct Operation {
    executor: Arc<Executor>,
    caller: Caller,
    account: Arc<Account>,
    /// When a subscription must end. It is `None` if the transport can carry only one answer.
    end: Option<SessionEnd>,
    output: Arc<Mutex<Output>>,
}

/// What the resolvers of views and workflows leave for the executor. They give async-graphql no rows.
#[derive(Default)]
struct Output {
    views: ViewTexts,
    /// The views that are not current, by their fields' keys.
    states: Vec<(Box<str>, ViewState)>,
    subscription: Option<Messages>,
}

impl Output {
    /// Whether the root field `key` is yet to be resolved. async-graphql resolves each mention of a field, and the first
    /// one's selection includes those of the others.
    fn claim(&mut self, key: &str) -> bool {
        !self.views.contains_key(key) && self.views.insert(key.into(), None).is_none()
    }
}

impl Operation {
    /// Keeps the text of the root field `key`, and reports what it lacks. `select` is told how long the answer is so far.
    fn write(
        &self,
        context: &ResolverContext<'_>,
        key: &str,
        select: impl FnOnce(usize) -> Result<Selected, Problem>,
    ) -> Result<(), Problem> {
        let before = self.output.lock().views.values().flatten().map(Text::len).sum();
        let Selected { text, hidden, gaps } = select(before)?;
        if let Some(error) = gaps::error(&gaps, hidden.as_deref()) {
            context.add_error(context.set_error_path(error.into_server_error(context.item.pos)));
        }
        self.output.lock().views.insert(key.into(), Some(text));
        Ok(())
    }

    /// Resolves a field of the type `root` to the selected parts of the value that `read` gives.
    async fn write_root<'a, F: Future<Output = Result<Value, Problem>>>(
        &self,
        context: &ResolverContext<'_>,
        root: &str,
        read: impl FnOnce(&Selection) -> F,
    ) -> Option<FieldValue<'a>> {
        let selection = Selection::of(context, root);
        if !self.output.lock().claim(&selection.key) {
            return None;
        }
        let written = read(&selection).await.and_then(|value| {
            self.write(context, &selection.key, |before| selection.value(&value, &self.account, before))?;
            Ok(async_graphql::Value::Null)
        });
        // The executor puts the text in the place of this null.
        outcome(context, written).and(FieldValue::NONE)
    }
}

/// What a subscription sends.
type Messages = BoxStream<'static, Answer>;

/// An operation's one answer, if it has one, or else the subscription that it has opened.
type Started = (Option<Answer>, Option<Messages>);

impl Executor {
    pub(super) fn transfers(&self) -> Result<&Transfers, Problem> {
        self.transfers.as_ref().ok_or_else(|| Code::NotFound.because("no aggregate of this service holds files"))
    }

    /// Works out when the subscriptions of a connection that opens now must end.
    pub(super) fn session_end(&self) -> SessionEnd {
        SessionEnd { at: Instant::now() + self.session_age, draining: self.draining.subscribe() }
    }

    /// Like [`start`](Self::start), but gives all answers as one stream.
    pub(super) fn stream(
        self: Arc<Self>,
        caller: Caller,
        request: Request,
        memory: Reservation,
        transport: Transport,
    ) -> BoxStream<'static, Answer> {
        let answers =
            |(answer, subscription): Started| stream::iter(answer).chain(stream::iter(subscription).flatten());
        stream::once(self.start(caller, request, memory, transport)).flat_map(answers).boxed()
    }

    /// Runs an operation. `memory` is the request's, and its account pays for the work.
    pub(super) fn start(
        self: Arc<Self>,
        caller: Caller,
        request: Request,
        memory: Reservation,
        transport: Transport,
    ) -> impl Future<Output = Started> {
        let account = memory.account.clone();
        account.run(catch_panic_async(self.execute(caller, request, memory, transport))).map(|started| {
            let started = started.unwrap_or_else(|panic| Err(Problem::internal("an operation", &panic)));
            started.unwrap_or_else(|problem| (Some(problem.into()), None))
        })
    }

    async fn execute(
        self: Arc<Self>,
        caller: Caller,
        mut request: Request,
        mut memory: Reservation,
        Transport { end, takes_mutations }: Transport,
    ) -> Result<Started, Problem> {
        memory.grow(request.query.len().min(bounds::MAX_QUERY_BYTES) * cost::QUERY_FACTOR)?;
        let _large = heavy(cost::is_heavy(&memory)).await;
        let registry = self.schemas.validating.registry();
        let (is_cached, plan) = match self.plans.get(&request.query) {
            Some(plan) => (true, plan),
            None => (false, Arc::new(Plan::of(&request.query, registry)?)),
        };
        let Prepared { kind, unsupplied } = prepare::prepare(registry, &plan, &mut request, &mut memory)?;
        if kind == OperationType::Mutation && !takes_mutations {
            return Err(Code::MethodNotAllowed.because("a mutation must be sent by POST"));
        }
        let _intricate = heavy(plan.is_intricate || cost::is_heavy(&memory)).await;
        let is_valid = is_cached && plan.accepts(&request, registry);
        if is_valid
            && !self.has_outcomes
            && let Some(single) = plan.single_mutation()
            && let Some(mutation) = self.mutations.iter().find(|open| open.mutation.name == single.field.node.name.node)
            && !mutation.takes_blobs
        {
            let span = telemetry::operation_span(&caller.credentials, request.operation_name.as_deref());
            let arguments =
                Arguments { field: &single.field.node, variables: &request.variables, unsupplied: &unsupplied };
            let sent = mutation.run(&caller.principal, &memory.account, arguments).with_context(span).await;
            return Ok((Some(single.answer(sent.map(|(receipt, _)| receipt))), None));
        }

        let to_cache =
            (!is_cached && plan.is_worth_caching(&request.query)).then(|| (request.query.clone(), plan.clone()));
        request.set_parsed_query(plan.into_document());
        request.data.insert(unsupplied);
        let operation =
            Operation { executor: self.clone(), caller, account: memory.account.clone(), end, output: Arc::default() };
        let schema = if is_valid { &self.schemas.trusting } else { &self.schemas.validating };
        let started = resolve(schema, operation, request, kind).await?;
        // An invalid request has no data, and opens no subscription.
        if let Some((query, plan)) = to_cache.filter(|_| matches!(started, (Some(Answer::Data(_)), _) | (_, Some(_)))) {
            self.plans.insert(query, plan);
        }
        Ok(started)
    }
}

/// Has async-graphql run a request. The future is boxed, so that a request which does not need it stays small.
fn resolve(
    schema: &Schema,
    operation: Operation,
    mut request: Request,
    kind: OperationType,
) -> BoxFuture<'_, Result<Started, Problem>> {
    Box::pin(async move {
        let (output, account) = (operation.output.clone(), operation.account.clone());
        if kind == OperationType::Subscription {
            if operation.end.is_none() {
                return Err(Code::BadQuery.because("a subscription needs `Accept: text/event-stream`, or a WebSocket"));
            }
            let refusal = schema.execute_stream(request.data(operation)).next().await;
            let subscription = output.lock().subscription.take();
            return Ok((refusal.map(|response| Answer::of(response, ViewTexts::new(), &[])), subscription));
        }
        let span = telemetry::operation_span(&operation.caller.credentials, request.operation_name.as_deref());
        let order = FieldOrder::of(&mut request);
        let mut response = schema.execute(request.data(operation)).with_context(span).await;
        order.apply(&mut response.data);
        let Output { views, states, .. } = std::mem::take(&mut *output.lock());
        let mut answer = Answer::of(response, views, &states);
        // A mutation's answer is short, and must never be refused: its commands are already stored.
        if let (Answer::Data(text), OperationType::Query) = (&mut answer, kind) {
            text.reserve(&account, 0)?;
        }
        Ok((Some(answer), None))
    })
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.draining.send_replace(true);
    }
}

/// The text of an `ID` argument, which a client may write as a string or as an integer.
fn id_text(id: Value) -> String {
    match id {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// Resolves a root field to its value, or to null with an error. If the resolver returned the error, async-graphql
/// would leave the field out, although GraphQL requires a null.
fn outcome<'a>(context: &ResolverContext<'_>, result: Result<async_graphql::Value, Problem>) -> Option<FieldValue<'a>> {
    let report = |problem: Problem| {
        context.add_error(context.set_error_path(problem.into_graphql().into_server_error(context.item.pos)))
    };
    result.map(FieldValue::value).map_err(report).ok()
}
