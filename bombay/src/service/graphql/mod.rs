//! The GraphQL schema of a service, and the running of one operation on it.

pub(super) mod answer;
mod bounds;
pub(super) mod cost;
mod gaps;
mod input;
pub(super) mod mapping;
pub(super) mod mutation;
mod output;
mod prepare;
pub(super) mod row;
pub(super) mod schema;
mod selection;
mod skipped;
mod subscription;
pub(super) mod text;
mod types;
mod variables;
pub(super) mod view;

use std::sync::Arc;
use std::time::Duration;

use async_graphql::Request;
use async_graphql::dynamic::{FieldValue, ResolverContext, Schema};
use async_graphql::parser::types::OperationType;
use bombay_runtime::platform::{Mutex, catch_panic_async};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use opentelemetry::context::FutureExt;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::Instant;

use self::answer::{Answer, ViewTexts};
use self::mutation::Sender;
use self::prepare::Prepared;
use self::subscription::Subscription;
use self::variables::argument;
use super::auth::caller::{AuthState, Caller};
use super::budget::cpu::heavy;
use super::budget::{Account, Budget, Reservation};
use super::live::session::SessionEnd;
use super::live::view::LiveView;
use super::problem::{Code, Problem};
use super::program::telemetry;

/// Runs GraphQL operations: it holds the schema, and all that the resolvers need of the open bus.
pub(super) struct Executor {
    pub(super) schema: Schema,
    pub(super) auth: Arc<AuthState>,
    /// `mutations` and `views` must stay in the order of their declaration, since each resolver finds its entry by
    /// index.
    pub(super) mutations: Vec<Sender>,
    pub(super) views: Vec<Arc<dyn LiveView>>,
    pub(super) budget: Arc<Budget>,
    pub(super) session_age: Duration,
    pub(super) draining: watch::Sender<bool>,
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

/// What the resolvers of views leave for the executor. They give async-graphql no rows.
#[derive(Default)]
struct Output {
    views: ViewTexts,
    subscription: Option<Subscription>,
}

/// An operation's one answer, if it has one, or else the subscription that it has opened.
type Started = (Option<Answer>, Option<Subscription>);

impl Executor {
    /// Works out when the subscriptions of a connection that opens now must end.
    pub(super) fn session_end(&self) -> SessionEnd {
        SessionEnd { at: Instant::now() + self.session_age, draining: self.draining.subscribe() }
    }

    /// Runs a query or a mutation. `memory` is the request's, and its account pays for the work.
    pub(super) async fn answer(self: Arc<Self>, caller: Caller, request: Request, memory: Reservation) -> Answer {
        let (answer, _) = self.start(caller, request, memory, None).await;
        answer.expect("only a subscription may have no answer")
    }

    /// Runs any kind of operation.
    pub(super) fn stream(
        self: Arc<Self>,
        caller: Caller,
        request: Request,
        memory: Reservation,
        end: SessionEnd,
    ) -> BoxStream<'static, Answer> {
        let answers = |(answer, subscription): Started| {
            stream::iter(answer).chain(stream::iter(subscription).flat_map(Subscription::messages))
        };
        stream::once(Box::pin(self.start(caller, request, memory, Some(end)))).flat_map(answers).boxed()
    }

    async fn start(
        self: Arc<Self>,
        caller: Caller,
        request: Request,
        memory: Reservation,
        end: Option<SessionEnd>,
    ) -> Started {
        let account = memory.account.clone();
        let operation =
            Operation { executor: self.clone(), caller, account: account.clone(), end, output: Arc::default() };
        let work = async move { catch_panic_async(self.execute(operation, request, memory)).await };
        let started = account.run(work).await.unwrap_or_else(|panic| Err(Problem::internal("an operation", &panic)));
        started.unwrap_or_else(|problem| (Some(problem.into()), None))
    }

    async fn execute(
        &self,
        operation: Operation,
        request: Request,
        mut memory: Reservation,
    ) -> Result<Started, Problem> {
        memory.grow(request.query.len().min(bounds::MAX_QUERY_BYTES) * cost::QUERY_FACTOR)?;
        let _large = heavy(cost::is_heavy(&memory)).await;
        let Prepared { request, kind, is_intricate, unsupplied } =
            prepare::prepare(&self.schema, request, &mut memory)?;
        let request = request.data(unsupplied);
        let _intricate = heavy(is_intricate || cost::is_heavy(&memory)).await;
        let output = operation.output.clone();
        if kind == OperationType::Subscription {
            if operation.end.is_none() {
                return Err(Code::BadQuery.because("a subscription needs `Accept: text/event-stream`, or a WebSocket"));
            }
            let refusal = self.schema.execute_stream(request.data(operation)).next().await;
            let subscription = output.lock().subscription.take();
            return Ok((refusal.map(|response| Answer::of(response, ViewTexts::new())), subscription));
        }
        let span = telemetry::operation_span(&operation.caller.credentials, request.operation_name.as_deref());
        let response = self.schema.execute(request.data(operation)).with_context(span).await;
        let views = std::mem::take(&mut output.lock().views);
        let mut answer = Answer::of(response, views);
        // A mutation's answer is short, and must never be refused: its commands are already stored.
        if let (Answer::Data(text), OperationType::Query) = (&mut answer, kind) {
            text.reserve(&memory.account, 0)?;
        }
        Ok((Some(answer), None))
    }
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
