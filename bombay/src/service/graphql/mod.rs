//! The GraphQL schema of a service, and the running of one operation on it.

mod bounds;
mod cost;
pub(super) mod form;
pub(super) mod mutation;
mod prepare;
pub(super) mod schema;
mod types;
pub(super) mod view;

use std::sync::Arc;
use std::time::Duration;

use async_graphql::dynamic::{FieldValue, ResolverContext, Schema};
use async_graphql::{Request, Response};
use bombay_runtime::platform::{Mutex, catch_panic_async};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use opentelemetry::context::FutureExt;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use self::mutation::Sender;
use self::prepare::Prepared;
use super::auth::gate::{Caller, Gate};
use super::live::session::End;
use super::live::view::LiveView;
use super::problem::{Code, Problem};
use super::program::telemetry;

/// The most subscriptions that are open at once.
pub(super) const SESSIONS: usize = 10_000;

/// A schema with the bus behind it.
pub(super) struct Executor {
    pub(super) schema: Schema,
    pub(super) gate: Arc<Gate>,
    /// These two are in the order of their declaration.
    pub(super) mutations: Vec<Sender>,
    pub(super) views: Vec<Arc<dyn LiveView>>,
    pub(super) sessions: Arc<Semaphore>,
    pub(super) session_age: Duration,
    pub(super) draining: watch::Sender<bool>,
}

/// What each resolver of one request can reach.
struct Operation {
    executor: Arc<Executor>,
    caller: Caller,
    end: End,
    /// What the rest of the answer may take.
    bytes_left: Mutex<usize>,
}

impl Executor {
    /// For a connection that opens now.
    pub(super) fn end(&self) -> End {
        End { at: Instant::now() + self.session_age, draining: self.draining.subscribe() }
    }

    /// Runs a query or a mutation.
    pub(super) async fn answer(self: Arc<Self>, caller: Caller, request: Request) -> Response {
        match prepare::prepare(&self.schema, request) {
            Ok(Prepared::Once(request)) => self.once(caller, request).await,
            Ok(Prepared::Subscription(_)) => {
                Code::BadQuery.because("a subscription needs `Accept: text/event-stream`, or a WebSocket").into_answer()
            }
            Err(problem) => problem.into_answer(),
        }
    }

    /// Runs any operation.
    pub(super) fn stream(self: Arc<Self>, caller: Caller, request: Request, end: End) -> BoxStream<'static, Response> {
        match prepare::prepare(&self.schema, request) {
            Ok(Prepared::Once(request)) => stream::once(self.once(caller, request)).boxed(),
            Ok(Prepared::Subscription(request)) => {
                let operation =
                    Operation { executor: self.clone(), caller, end, bytes_left: Mutex::new(cost::ANSWER_BYTES) };
                self.schema.execute_stream(request.data(operation)).map(with_codes).boxed()
            }
            Err(problem) => stream::iter([problem.into_answer()]).boxed(),
        }
    }

    async fn once(self: Arc<Self>, caller: Caller, request: Request) -> Response {
        let span = telemetry::operation_span(&caller.credentials, request.operation_name.as_deref());
        let operation =
            Operation { executor: self.clone(), caller, end: self.end(), bytes_left: Mutex::new(cost::ANSWER_BYTES) };
        let running = catch_panic_async(self.schema.execute(request.data(operation))).with_context(span);
        running.await.map_or_else(|panic| Problem::internal("an operation", &panic).into_answer(), with_codes)
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.draining.send_replace(true);
    }
}

/// What async-graphql reports by itself is about the document or its variables.
fn with_codes(mut response: Response) -> Response {
    for error in response.errors.iter_mut().filter(|error| error.extensions.is_none()) {
        error.extensions = Code::BadQuery.because("").into_graphql().extensions;
    }
    response
}

/// `None` if it is left out or null.
fn argument(context: &ResolverContext<'_>, name: &str) -> Option<Value> {
    context.args.get(name)?.as_value().clone().into_json().ok().filter(|value| !value.is_null())
}

/// An `ID` may be written as a string or as an integer.
fn id_text(id: Value) -> String {
    match id {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// The value of a field at the root. async-graphql would leave a failed one out, where GraphQL has it null.
fn outcome<'a>(context: &ResolverContext<'_>, result: Result<async_graphql::Value, Problem>) -> Option<FieldValue<'a>> {
    let report = |problem: Problem| {
        context.add_error(context.set_error_path(problem.into_graphql().into_server_error(context.item.pos)))
    };
    result.map(FieldValue::value).map_err(report).ok()
}
