//! Exposes a workflow in GraphQL: a mutation that starts an instance, and a query that finds one.
//!
//! Both give the same type. They wait for the instance's end only if the client selects its `result` or `failure`.

use std::sync::Arc;
use std::time::Duration;

use async_graphql::dynamic::{Enum, Field, FieldFuture, InputValue, Object, ResolverContext, TypeRef};
use bombay_runtime::platform::BoxFuture;
use serde_json::{Value, json};

use super::mapping::TypeMapping;
use super::mutation::{bad_input, input_reader};
use super::selection::Selection;
use super::types::{Direction, Types, nullable, plain_field};
use super::variables::argument;
use super::{Operation, id_text};
use crate::engine::{panic_to_error, until_stopped};
use crate::service::budget::Account;
use crate::service::problem::{Code, Problem};
use crate::service::{Principal, Scope};
use crate::wiring::{CommandBus, RunBy};
use crate::workflow::{Failed, Instance, Status};
use crate::{Bus, Error, Key, Stored};

const DEFAULT_WAIT: Duration = Duration::from_secs(30);
const LONGEST_WAIT: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub(in crate::service) struct Workflow {
    pub(in crate::service) name: String,
    pub(in crate::service) scope: Scope,
    /// `None` if clients may not start the workflow.
    pub(in crate::service) input: Option<TypeMapping>,
    pub(in crate::service) output: Arc<TypeMapping>,
}

/// What one field asks of one instance.
pub(in crate::service) struct Invocation<'a> {
    workflow: &'a Workflow,
    principal: &'a Principal,
    account: &'a Account,
    id: String,
    /// The input, if the instance is to be started.
    start: Option<Value>,
    /// Ends when the client has waited long enough. It is `None` if the client does not wait.
    patience: Option<BoxFuture<'a, ()>>,
}

/// Carries an invocation out, and gives the instance as a client sees it, or null. It hides the workflow's type from the
/// executor.
pub(in crate::service) type Runner =
    Box<dyn for<'a> Fn(Invocation<'a>) -> BoxFuture<'a, Result<Value, Problem>> + Send + Sync>;

/// The names of the types that all workflows of a service share.
pub(super) struct SharedTypes {
    status: String,
    failure: String,
}

impl SharedTypes {
    pub(super) fn declare(types: &mut Types) -> Self {
        let (status, failure) = (types.unique_name("WorkflowStatus"), types.unique_name("WorkflowFailure"));
        types.all.push(Enum::new(&status).items(["RUNNING", "STOPPED", "SUCCEEDED", "FAILED"]).into());
        let text = |name| plain_field(name, TypeRef::named_nn(TypeRef::STRING));
        types.all.push(Object::new(&failure).field(text("code")).field(text("message")).into());
        Self { status, failure }
    }
}

impl Workflow {
    /// The workflow's query, and its mutation if it has one.
    pub(super) fn fields(
        &self,
        index: usize,
        shared: &SharedTypes,
        types: &mut Types,
    ) -> Result<(Field, Option<Field>), Error> {
        let instance = types.unique_name(&format!("{}Instance", heck::AsUpperCamelCase(&self.name)));
        let result = plain_field("result", nullable(types.type_ref(&self.output, Direction::Out)?));
        let failure = plain_field("failure", TypeRef::named(&shared.failure));
        let object = Object::new(&instance)
            .field(plain_field("status", TypeRef::named_nn(&shared.status)))
            .field(result.description("What the workflow has returned. Selecting it waits for the workflow's end."))
            .field(failure.description("Why it has failed. Selecting it waits for the workflow's end."));
        types.all.push(object.into());

        let field = |is_start: bool, about: &str| {
            let workflow = Arc::new(self.clone());
            let field = Field::new(&self.name, TypeRef::named(&instance), move |context| {
                let workflow = workflow.clone();
                FieldFuture::new(async move {
                    let (operation, root): (&Operation, _) =
                        (context.data()?, if is_start { "Mutation" } else { "Query" });
                    let resolve = |selection: &Selection| {
                        let waits = selection.has("result") || selection.has("failure");
                        workflow.resolve(index, is_start, waits, operation, &context)
                    };
                    Ok(operation.write_root(&context, root, resolve).await)
                })
            });
            let wait = InputValue::new("waitSeconds", TypeRef::named(TypeRef::INT));
            field
                .description(format!("{about} Needs the scope `{}`.", self.scope))
                .argument(InputValue::new("id", TypeRef::named_nn(TypeRef::ID)))
                .argument(wait.description("How long to wait for the end, from 0 to 300; 30 by default."))
        };
        let find = field(false, "The instance, or null if it has not been started.");
        let Some(input) = &self.input else { return Ok((find, None)) };
        let mut start = field(true, "Starts the instance, unless it has been started with the same input.");
        if *input != TypeMapping::Unit {
            start = start.argument(InputValue::new("input", types.type_ref(input, Direction::In)?));
        }
        Ok((find, Some(start)))
    }

    async fn resolve(
        &self,
        index: usize,
        is_start: bool,
        waits: bool,
        Operation { executor, caller, account, .. }: &Operation,
        context: &ResolverContext<'_>,
    ) -> Result<Value, Problem> {
        caller.principal.require(self.scope)?;
        let wait =
            argument(context, "waitSeconds").map_or(Some(DEFAULT_WAIT), |wait| wait.as_u64().map(Duration::from_secs));
        let wait = wait.filter(|wait| *wait <= LONGEST_WAIT);
        let wait = wait.ok_or_else(|| Code::BadInput.because("`waitSeconds` must be from 0 to 300"))?;
        let patience = async { _ = until_stopped(&mut executor.draining.subscribe(), tokio::time::sleep(wait)).await };
        let input = self.input.as_ref().filter(|_| is_start);
        let input = input.map(|input| input.to_serde(argument(context, "input").unwrap_or_default()));
        let invocation = Invocation {
            workflow: self,
            principal: &caller.principal,
            account,
            id: argument(context, "id").map(id_text).unwrap_or_default(),
            start: input.transpose().map_err(|cause| Problem::of(&self.name, bad_input(cause)))?,
            patience: waits.then(|| Box::pin(patience) as _),
        };
        executor.workflows[index](invocation).await
    }

    fn show<T: Stored>(&self, status: Status<T>) -> Result<Value, Error> {
        Ok(match status {
            Status::Running => json!({ "status": "RUNNING" }),
            Status::Stopped(_) => json!({ "status": "STOPPED" }),
            Status::Ended(Err(failed)) => json!({ "status": "FAILED", "failure": failure(&failed) }),
            Status::Ended(Ok(result)) => {
                let shown = panic_to_error(|| self.output.show(&result).map_err(Error::Handler))?;
                json!({ "status": "SUCCEEDED", "result": shown })
            }
        })
    }
}

fn failure(failed: &Failed) -> Value {
    let code = match failed {
        Failed::TimedOut => "TIMED_OUT",
        Failed::Cancelled => "CANCELLED",
        Failed::Refused(_) => "REFUSED",
        // The cause quotes an error of the application's, which a client must not see.
        Failed::GivenUp(_) => return json!({ "code": "GIVEN_UP", "message": "a call was given up" }),
        Failed::KeyReused => "KEY_REUSED",
        Failed::Terminated => "TERMINATED",
        Failed::Because(_) => "FAILED",
    };
    json!({ "code": code, "message": failed.to_string() })
}

/// The instance's status, once it has ended or stopped or `patience` has run out.
async fn status<W: crate::workflow::Workflow>(
    instance: &Instance<'_, W>,
    patience: Option<BoxFuture<'_, ()>>,
) -> Result<Status<W::Output>, Error> {
    let Some(patience) = patience else { return instance.status().await };
    tokio::select! {
        biased;
        result = instance.result() => match result {
            Err(Error::Stopped { reason, .. }) => return Ok(Status::Stopped(reason)),
            result => return result.map(Status::Ended),
        },
        () = patience => {}
    }
    instance.status().await
}

pub(in crate::service) fn runner<B: CommandBus, W: RunBy<B>>(
    bus: Bus<B>,
    allows: impl Fn(&Principal, &W::Key) -> bool + Send + Sync + 'static,
) -> Runner {
    let read_input = input_reader::<W::Input>();
    Box::new(move |Invocation { workflow, principal, account, id, start, patience }| {
        let name = &workflow.name;
        let checked = panic_to_error(|| {
            let key =
                W::Key::parse(&id).ok_or_else(|| Error::Invalid(format!("{id:.64?} is no key of `{}`", W::NAME)))?;
            match allows(principal, &key) {
                true => Ok((key, start.map(&read_input).transpose()?)),
                false => Err(Error::Denied(format!("{} may not use this `{name}`", principal.id()))),
            }
        });
        let bus = bus.tenant_of(principal);
        Box::pin(async move {
            let (key, input) = checked.map_err(|error| Problem::of(name, error))?;
            let instance = bus.workflow::<W>(&key);
            if let Some(input) = input {
                let starting = instance.start(input).on_behalf_of(principal).into_future();
                account.send(starting).await.map_err(|error| Problem::of_command(name, error))?;
            }
            match status(&instance, patience).await {
                Err(Error::NotFound) => Ok(Value::Null),
                status => status.and_then(|status| workflow.show(status)).map_err(|error| Problem::of(name, error)),
            }
        })
    })
}
