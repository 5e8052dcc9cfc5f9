//! Sending a command from the application.

use std::any::{TypeId, type_name};
use std::marker::PhantomData;
use std::sync::Arc;

use bombay_runtime::MaybeSend;
use bombay_runtime::platform::BoxFuture;

use super::workflow::catch_up;
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::{Call, Envelope, Signature};
use crate::bus::lineage;
use crate::bus::stream::StreamKind;
use crate::domain::codec;
use crate::domain::effect::Performs;
use crate::domain::key::check_id;
use crate::domain::sender::Facts;
use crate::engine::command::aggregate::GateAnswer;
use crate::engine::command::aggregate::GateQuery;
use crate::engine::command::router::Router;
use crate::engine::command::tell::record_failure;
use crate::engine::tenant::databases::{IfNew, Site};
use crate::engine::tenant::tenancy::Tenancy;
use crate::engine::wiring::HandledBy;
use crate::{CommandError, CommandId, Error, Reason, Receipt, Refusal, Stored, Target};

pub(super) type RefusalOf<B, C> = <<C as HandledBy<B>>::Target as Target>::Refusal;
pub(super) type ValueOf<B, C> = <<C as HandledBy<B>>::Target as Performs<C>>::Output;

/// Stands for the value `V` of an effect as the `T` of a [`Request`].
pub struct Returning<V>(PhantomData<V>);

/// Stands as the `T` of a [`Request`] that only asks whether its command is allowed.
pub enum Allowed {}

/// What a caller says of a command or a transaction, beside its content.
pub(crate) struct Header {
    pub(super) id: Option<CommandId>,
    principal: Option<String>,
    facts: Option<Arc<Facts>>,
    pub(super) trace: Option<(u128, u64)>,
}

impl Header {
    pub(crate) fn new() -> Self {
        Self { id: None, principal: None, facts: None, trace: current_trace() }
    }

    pub(super) fn set_principal(&mut self, principal: String) {
        self.principal = Some(principal);
    }

    /// Sets the principal, and replaces any facts with its own.
    #[cfg(feature = "service")]
    pub(crate) fn set_sender(&mut self, principal: &str, facts: &Arc<Facts>) {
        (self.principal, self.facts) = (Some(principal.into()), Some(facts.clone()));
    }

    pub(super) fn add_fact(&mut self, name: String, value: String) {
        Arc::make_mut(self.facts.get_or_insert_default()).insert(name, value);
    }

    /// Makes the envelope, and says whether its id is a new one.
    pub(super) fn take_envelope(&mut self, tenancy: &Tenancy) -> Result<(Envelope, bool), Error> {
        let (tenant, context) = (tenancy.tenant()?.clone(), &tenancy.first.context);
        context.check_writable()?;
        let given = [self.id.as_ref().map(CommandId::as_str), self.principal.as_deref()];
        given.into_iter().flatten().try_for_each(|text| check_id(text.as_bytes()))?;
        let (lineage, id_is_new) = (context.root(self.trace), self.id.is_none());
        let id = self.id.take().unwrap_or_else(|| lineage::generated_command_id(lineage.correlation));
        Ok((
            Envelope { facts: self.facts.take(), ..Envelope::of_caller(id, tenant, self.principal.take(), lineage) },
            id_is_new,
        ))
    }

    /// Asks whether a sender with this header may send the `commands`.
    pub(super) fn gate_query(self, commands: Vec<TypeId>) -> GateQuery {
        GateQuery { commands, principal: self.principal, facts: self.facts }
    }
}

type FindRoute = fn(&Router) -> Result<Signature, Error>;

/// A request to send the command `C`. Awaiting the request sends the command, and gives `T` or a [`CommandError`].
///
/// ```
/// # use book::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// # let library = Library::open(bombay::Store::memory()).await?;
/// # let book = Barcode(7);
/// # library.ask(&book, Shelve).await?;
/// let lend = || library.ask(&book, Lend { member: "ann".into() }).id("loan 1").principal("desk 2");
/// assert!(!lend().await?.is_repeat());
/// assert!(lend().await?.is_repeat()); // It gets the first answer, and not `OnLoan`.
/// # Ok(()) }
/// ```
///
/// # Cancel safety
///
/// Once the request has been polled, the command may take effect even if the future is dropped. Give the command an
/// [`id`](Self::id) to be able to send it again safely.
#[must_use = "a command is sent only when it is awaited"]
pub struct Request<'a, C, R, T = Receipt> {
    tenancy: &'a Tenancy,
    target: Result<Vec<u8>, Error>,
    command: C,
    pub(crate) header: Header,
    /// Finds the command's route, if its type does not.
    route: Option<FindRoute>,
    answer: PhantomData<fn() -> (R, T)>,
}

impl<'a, C, R, T> Request<'a, C, R, T> {
    pub(crate) fn new(tenancy: &'a Tenancy, target: Result<Vec<u8>, Error>, command: C) -> Self {
        Self { tenancy, target, command, header: Header::new(), route: None, answer: PhantomData }
    }

    /// Sends the command by the route of the type `Route`, and not by that of its own.
    pub(crate) fn by_route<Route: 'static>(self) -> Self {
        Self { route: Some(|router| router.by_type(TypeId::of::<Route>(), type_name::<Route>())), ..self }
    }

    /// Sends the command under the name that it has on the bus `B`, to a node that runs another release than `B`.
    #[cfg(feature = "simulation")]
    pub(crate) fn by_stored_name<B: crate::wiring::CommandBus>(self) -> Self
    where
        C: 'static,
    {
        let route = |router: &Router| {
            let signatures = crate::wiring::Wiring::<B>::plan().signatures;
            let own = signatures.iter().find(|own| own.type_id == TypeId::of::<C>()).ok_or(Error::NotFound)?;
            router.by_name(own.target, own.command)
        };
        Self { route: Some(route), ..self }
    }

    /// Sets the command's id, of 1 to 512 bytes. If the command is sent again to the same target under this id, it gets
    /// the first answer and has no second effect.
    #[doc(alias = "idempotency_key")]
    pub fn id(mut self, id: impl Into<CommandId>) -> Self {
        self.header.id = Some(id.into());
        self
    }

    /// Sets on whose behalf the command is sent, as a name of 1 to 512 bytes. The name is in the command's
    /// [`Sender`](crate::Sender), and is stored in the events' metadata.
    pub fn principal(mut self, principal: impl Into<String>) -> Self {
        self.header.set_principal(principal.into());
        self
    }

    /// Sets a fact about the principal, such as a role, which a handler reads with
    /// [`Sender::fact`](crate::Sender::fact).
    pub fn fact(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.header.add_fact(name.into(), value.into());
        self
    }

    /// Sets the OpenTelemetry ids that are carried by the command's events, and by all that follows from them.
    pub fn trace(mut self, trace_id: u128, span_id: u64) -> Self {
        self.header.trace = Some((trace_id, span_id));
        self
    }

    fn call(&mut self) -> Result<Call, Error>
    where
        C: Stored,
    {
        let (router, (envelope, id_is_new)) = (&self.tenancy.first.router, self.header.take_envelope(self.tenancy)?);
        let signature = match self.route {
            Some(route) => route(router)?,
            None => router.by_type(TypeId::of::<C>(), type_name::<C>())?,
        };

        let target = self.target.as_ref().map_err(Error::clone)?;
        Ok(Call::new(signature, target, codec::encode_command(&self.command)?, envelope).with_new_id(id_is_new))
    }
}

#[cfg(feature = "opentelemetry")]
fn current_trace() -> Option<(u128, u64)> {
    use opentelemetry::trace::TraceContextExt;

    opentelemetry::Context::map_current(|context| {
        let span = context.span();
        let span = span.span_context();
        let ids = (u128::from_be_bytes(span.trace_id().to_bytes()), u64::from_be_bytes(span.span_id().to_bytes()));
        span.is_valid().then_some(ids)
    })
}

#[cfg(not(feature = "opentelemetry"))]
fn current_trace() -> Option<(u128, u64)> {
    None
}

impl<'a, C: Stored + MaybeSend, R: Refusal> IntoFuture for Request<'a, C, R, Receipt> {
    type Output = Result<Receipt, CommandError<C, R>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            match self.call() {
                Ok(call) => {
                    let mut outcome = self.tenancy.send(&call).await;
                    if call.signature().kind == StreamKind::Saga && outcome == Err(Failure::Refused(Reason::NotFound)) {
                        outcome = Box::pin(send_once_caught_up(self.tenancy, &call)).await;
                    }
                    outcome.map_err(|failure| failure.typed(self.command, call.id()))
                }
                Err(cause) => Err(CommandError::NotSent { command: self.command, cause }),
            }
        })
    }
}

/// Sends a command to a workflow again. An event may have started the instance, and its consumer be behind.
async fn send_once_caught_up(tenancy: &Tenancy, call: &Call) -> Outcome {
    tenancy.read(|site| async move { catch_up(&site, call.target(), call.stream()).await }).await?;
    tenancy.send(call).await
}

/// Sends a told command, and returns once it is in its target's queue.
async fn tell(tenancy: &Tenancy, call: &Call) -> Result<(), Failure> {
    // What is queued, and stored if it fails, must be the sealed call itself.
    let sealed = tenancy.keyring().sealed(call).await?;
    let call = sealed.as_ref().unwrap_or(call);
    if call.tenant().is_none() || tenancy.databases.count() == 1 {
        let site = tenancy.locate(IfNew::Create).await?;
        return site.node.tells.send(&site.context, &site.node.router, call).await;
    }
    // A move could refuse the command after it was queued, and the sender's next one would then overtake it.
    match &tenancy.databases.send(call).await {
        Ok(_) => Ok(()),
        Err(failure) if !call.is_admitted() || matches!(failure, Failure::NotSent(_)) => Err(failure.clone()),
        Err(failure) => {
            let recording = |site: Site| async move { record_failure(&site.context, call, failure).await };
            Box::pin(tenancy.write(recording)).await.map_err(|_| failure.clone())
        }
    }
}

async fn returned<V: Stored>(tenancy: &Tenancy, value: &[u8]) -> Result<V, Error> {
    tenancy.keyring().keys_for(tenancy.tenant()?, value).await?.reveal(|| codec::decode_returned(value))
}

impl<'a, C: Stored + MaybeSend, R: Refusal, V: Stored> IntoFuture for Request<'a, C, R, Returning<V>> {
    type Output = Result<V, CommandError<C, R>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            match self.call() {
                Ok(call) => {
                    let value = match self.tenancy.send(&call).await {
                        Ok(receipt) => returned(self.tenancy, &receipt.value).await.map_err(Failure::Unknown),
                        Err(failure) => Err(failure),
                    };
                    value.map_err(|failure| failure.typed(self.command, call.id()))
                }
                Err(cause) => Err(CommandError::NotSent { command: self.command, cause }),
            }
        })
    }
}

impl<'a, C: Stored + MaybeSend, R: Refusal> IntoFuture for Request<'a, C, R, ()> {
    type Output = Result<(), CommandError<C, R>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            match self.call() {
                Ok(call) => tell(self.tenancy, &call).await.map_err(|failure| failure.typed(self.command, call.id())),
                Err(cause) => Err(CommandError::NotSent { command: self.command, cause }),
            }
        })
    }
}

impl<'a, R: Refusal> IntoFuture for Request<'a, (), R, Allowed> {
    type Output = Result<(), CommandError<(), R>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let router = &self.tenancy.first.router;
            let checking = async {
                let signature = self.route.ok_or(Error::NotFound)?(router)?;
                let stream = signature.kind.stream(signature.target, &self.target?);
                let answer =
                    check_gates(self.tenancy, &stream, self.header.gate_query(vec![signature.type_id])).await?;
                answer.verdicts.into_iter().collect::<Result<(), _>>()
            };
            checking.await.map_err(|failure: Failure| failure.typed((), &"".into()))
        })
    }
}

/// Asks the gates of the tenant's aggregate with this bare `stream`.
pub(super) async fn check_gates(tenancy: &Tenancy, stream: &[u8], query: GateQuery) -> Result<GateAnswer, Error> {
    let query = &query;
    let asking = |site: Site| async move {
        site.node.router.check_gates(&site.tenant.key(stream.into()).into(), query.clone()).await
    };
    tenancy.read(asking).await
}
