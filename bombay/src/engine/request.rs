//! Sending a command from the application.

use std::any::{TypeId, type_name};
use std::future::poll_fn;
use std::marker::PhantomData;
use std::sync::atomic::AtomicBool;
use std::task::Poll;

use bombay_runtime::MaybeSend;
use bombay_runtime::platform::{self, BoxFuture, Shared};

use super::context::Core;
use super::handle::Bus;
use super::record::{Body, Order, Step};
use super::running::{BUS, Engine};
use super::wiring::{CommandBus, HandledBy};
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::{Call, Details, Origin};
use crate::bus::stream::Kind;
use crate::domain::aggregate::IdentifiedBy;
use crate::domain::codec;
use crate::domain::key::{check_id, id_bytes};
use crate::domain::metadata::Lineage;
use crate::store::port::Commit;
use crate::{CommandError, CommandId, Error, Receipt, Refusal, Stored, Target};

pub(super) type RefusalOf<B, C> = <<C as HandledBy<B>>::Target as Target>::Refusal;

/// The command `C`, ready to go. Awaiting it sends it, and gives `T` or a [`CommandError`].
///
/// # Cancel safety
///
/// Once polled, the command may take effect whether or not anyone waits. Give it an
/// [`id`](Self::id) to be able to send it again safely.
#[must_use = "a command is sent only when it is awaited"]
pub struct Request<'a, C, R, T = Receipt> {
    engine: &'a Engine,
    target: Result<Vec<u8>, Error>,
    command: C,
    id: Option<CommandId>,
    principal: Option<String>,
    trace: Option<(u128, u64)>,
    answer: PhantomData<fn() -> (R, T)>,
}

impl<B: CommandBus> Bus<B> {
    /// Sends a command to the instance `id` of its target, and answers once what it did is durable.
    pub fn ask<C: HandledBy<B, Target: IdentifiedBy<I>>, I>(
        &self,
        id: &I,
        command: C,
    ) -> Request<'_, C, RefusalOf<B, C>> {
        Request::new(&self.engine, id_bytes(C::Target::id(id)), command)
    }

    /// Sends a command, and answers as soon as it has its place in its target's queue.
    ///
    /// That is no acknowledgement: a crash may lose it. If it is refused or fails afterwards, it
    /// becomes a dead letter.
    pub fn tell<C: HandledBy<B, Target: IdentifiedBy<I>>, I>(
        &self,
        id: &I,
        command: C,
    ) -> Request<'_, C, RefusalOf<B, C>, ()> {
        Request::new(&self.engine, id_bytes(C::Target::id(id)), command)
    }
}

impl<'a, C, R, T> Request<'a, C, R, T> {
    fn new(engine: &'a Engine, target: Result<Vec<u8>, Error>, command: C) -> Self {
        Self { engine, target, command, id: None, principal: None, trace: current_trace(), answer: PhantomData }
    }

    /// Names the command, in 1 to 512 bytes. Sent again to the same target under this id, it gets
    /// the first answer and has no second effect.
    pub fn id(self, id: impl Into<CommandId>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Says, in 1 to 512 bytes, on whose behalf it is sent, for interceptors, policies and the
    /// events' metadata.
    pub fn principal(self, principal: impl Into<String>) -> Self {
        Self { principal: Some(principal.into()), ..self }
    }

    /// Sets the OpenTelemetry ids that its events, and all that follows from them, carry.
    pub fn trace(self, trace_id: u128, span_id: u64) -> Self {
        Self { trace: Some((trace_id, span_id)), ..self }
    }

    fn call(&mut self) -> Result<Call, Error>
    where
        C: Stored,
    {
        self.engine.check_writable()?;
        let signature = self.engine.station.router.by_type(TypeId::of::<C>(), type_name::<C>())?;
        let given = [self.id.as_ref().map(CommandId::as_str), self.principal.as_deref()];
        given.into_iter().flatten().try_for_each(|text| check_id(text.as_bytes()))?;
        let lineage = first_link(self.trace);
        Ok(Call(Shared::new(Details {
            stream: signature.kind.stream(signature.target, self.target.as_ref().map_err(Error::clone)?).into(),
            signature,
            payload: codec::encode_bounded(&self.command)?,
            unclaimed: AtomicBool::new(self.id.is_none()),
            id: self.id.take().unwrap_or_else(|| format!("{:032x}", lineage.correlation).into()),
            origin: Origin::Caller,
            principal: self.principal.take(),
            lineage,
            after_hlc: 0,
            admitted: AtomicBool::new(false),
        })))
    }
}

/// The start of a new chain of causes.
pub(crate) fn first_link(trace: Option<(u128, u64)>) -> Lineage {
    Lineage {
        correlation: u128::from(platform::random_u64()) << 64 | u128::from(platform::random_u64()),
        cause: None,
        depth: 0,
        trace: trace.map(|(trace, _)| trace),
        span: trace.map_or_else(platform::random_u64, |(_, span)| span),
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
                Ok(call) => self
                    .engine
                    .station
                    .router
                    .send(&call)
                    .await
                    .map_err(|failure| failure.typed(self.command, call.id())),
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
                Ok(call) => tell(self.engine, &call).await.map_err(|failure| failure.typed(self.command, call.id())),
                Err(cause) => Err(CommandError::NotSent { command: self.command, cause }),
            }
        })
    }
}

/// A told command on its way. Once dropped it goes on in the background, where it can still become a dead letter.
struct Telling(Option<BoxFuture<'static, Outcome>>);

impl Drop for Telling {
    fn drop(&mut self) {
        if let Some(sending) = self.0.take() {
            platform::spawn(async move { drop(sending.await) });
        }
    }
}

/// Runs the call here until it is admitted, which keeps a sender's order.
async fn tell(engine: &Engine, call: &Call) -> Result<(), Failure> {
    let in_flight = (engine.told.clone().acquire_owned().await, engine.station.telling.subscribe());
    engine.check_writable()?;
    let (station, told) = (engine.station.clone(), call.clone());
    let mut telling = Telling(Some(Box::pin(async move {
        let outcome = station.router.send(&told).await;
        if let Err(failure) = &outcome
            && told.is_admitted()
            && let Err(error) = dead_letter(&station.core, &told, failure).await
        {
            tracing::error!(command = told.name(), %failure, %error, "a told command failed, and no dead letter could be stored");
        }
        drop(in_flight);
        outcome
    })));
    poll_fn(|cx| {
        let Some(Poll::Ready(outcome)) = telling.0.as_mut().map(|sending| sending.as_mut().poll(cx)) else {
            return if call.is_admitted() { Poll::Ready(Ok(())) } else { Poll::Pending };
        };
        telling.0 = None;
        Poll::Ready(if call.is_admitted() { Ok(()) } else { outcome.map(drop) })
    })
    .await
}

async fn dead_letter(core: &Core, call: &Call, failure: &Failure) -> Result<(), Error> {
    let steps = vec![Step::Undelivered(Order::of(call), format!("`{}` was told, and {failure}", call.name()))];
    let note = Body { steps, ..Body::new(call.name(), Vec::new(), core.stamp_call(call)) }
        .into_note(Kind::Told.stream(BUS, &call.0.stream))?;
    core.commit(Commit { notes: vec![note], ..Commit::default() }).await?;
    Ok(())
}
