//! The GraphQL schema of a service, and the running of one operation on it.

mod bounds;
pub(super) mod cost;
pub(super) mod mapping;
pub(super) mod mutation;
mod prepare;
pub(super) mod schema;
mod types;
pub(super) mod view;

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use async_graphql::dynamic::{FieldValue, ResolverContext, Schema};
use async_graphql::{Request, Response};
use bombay_runtime::platform::catch_panic_async;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use opentelemetry::context::FutureExt;
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use self::cost::{ResponseBudget, ResponseReservation};
use self::mutation::Sender;
use self::prepare::Prepared;
use super::auth::caller::{AuthState, Caller};
use super::live::session::SessionEnd;
use super::live::view::LiveView;
use super::problem::{Code, Problem};
use super::program::telemetry;

/// The most subscriptions that are open at once.
pub(super) const MAX_SESSIONS: usize = 10_000;

/// Runs GraphQL operations: it holds the schema, and all that the resolvers need of the open bus.
pub(super) struct Executor {
    pub(super) schema: Schema,
    pub(super) auth: Arc<AuthState>,
    /// `mutations` and `views` must stay in the order of their declaration, since each resolver finds its entry by
    /// index.
    pub(super) mutations: Vec<Sender>,
    pub(super) views: Vec<Arc<dyn LiveView>>,
    pub(super) sessions: Arc<Semaphore>,
    pub(super) response_budget: ResponseBudget,
    pub(super) session_age: Duration,
    pub(super) draining: watch::Sender<bool>,
}

/// What each resolver of one request can reach.
struct Operation {
    executor: Arc<Executor>,
    caller: Caller,
    end: SessionEnd,
    reservation: Arc<ResponseReservation>,
}

impl Executor {
    /// Works out when the subscriptions of a connection that opens now must end.
    pub(super) fn session_end(&self) -> SessionEnd {
        SessionEnd { at: Instant::now() + self.session_age, draining: self.draining.subscribe() }
    }

    /// Runs a query or a mutation.
    pub(super) async fn answer(
        self: Arc<Self>,
        caller: Caller,
        request: Request,
    ) -> (Response, Arc<ResponseReservation>) {
        let operation = self.operation(caller, self.session_end());
        let reservation = operation.reservation.clone();
        let answer = match prepare::prepare(&self.schema, request) {
            Ok(Prepared::Once(request)) => self.once(operation, request).await,
            Ok(Prepared::Subscription(_)) => {
                Code::BadQuery.because("a subscription needs `Accept: text/event-stream`, or a WebSocket").into_answer()
            }
            Err(problem) => problem.into_answer(),
        };
        (answer, reservation)
    }

    /// Runs any kind of operation. A response's memory stays reserved until the stream is polled again.
    pub(super) fn stream(
        self: Arc<Self>,
        caller: Caller,
        request: Request,
        end: SessionEnd,
    ) -> BoxStream<'static, Response> {
        let operation = self.operation(caller, end);
        match prepare::prepare(&self.schema, request) {
            Ok(Prepared::Once(request)) => {
                let reservation = operation.reservation.clone();
                let release = stream::poll_fn(move |_| {
                    reservation.release();
                    Poll::Ready(None)
                });
                stream::once(self.once(operation, request)).chain(release).boxed()
            }
            Ok(Prepared::Subscription(request)) => {
                self.schema.execute_stream(request.data(operation)).map(with_codes).boxed()
            }
            Err(problem) => stream::iter([problem.into_answer()]).boxed(),
        }
    }

    fn operation(self: &Arc<Self>, caller: Caller, end: SessionEnd) -> Operation {
        Operation { executor: self.clone(), caller, end, reservation: Arc::new(self.response_budget.reserve()) }
    }

    async fn once(self: Arc<Self>, operation: Operation, request: Request) -> Response {
        let span = telemetry::operation_span(&operation.caller.credentials, request.operation_name.as_deref());
        let running = catch_panic_async(self.schema.execute(request.data(operation))).with_context(span);
        running.await.map_or_else(|panic| Problem::internal("an operation", &panic).into_answer(), with_codes)
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.draining.send_replace(true);
    }
}

/// Gives the code `BAD_QUERY` to errors that have none. Those come from async-graphql itself, and are about the
/// document or its variables.
fn with_codes(mut response: Response) -> Response {
    for error in response.errors.iter_mut().filter(|error| error.extensions.is_none()) {
        error.extensions = Code::BadQuery.because("").into_graphql().extensions;
    }
    response
}

/// The field's argument with this name, or `None` if it is left out or null.
fn argument(context: &ResolverContext<'_>, name: &str) -> Option<Value> {
    context.args.get(name)?.as_value().clone().into_json().ok().filter(|value| !value.is_null())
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
