//! The interceptors that come with Bombay.

use std::fmt::Display;
use std::marker::PhantomData;
use std::pin::pin;
use std::time::Duration;

use bombay_runtime::{MaybeSend, MaybeSync, platform};
use futures_util::future::{Either, select};

use super::answer::{Failure, Outcome};
use super::call::Call;
use super::interceptor::{Interceptor, Next};
use crate::{Error, Stored};

/// An interceptor that lets a command through only if a function allows it. Any other command fails with
/// [`Error::Denied`].
///
/// ```
/// # use book::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// use bombay::intercept::{Authorize, Call, Origin};
///
/// let allows = |call: &Call| call.origin() != Origin::Caller || call.fact("role") == Some("staff");
/// let library = Library::open(bombay::Options::new(bombay::Store::memory()).intercept(Authorize::new(allows))).await?;
/// assert!(library.ask(&Barcode(7), Shelve).principal("ann").await.is_err());
/// assert!(library.ask(&Barcode(7), Shelve).principal("bob").fact("role", "staff").await.is_ok());
/// # Ok(()) }
/// ```
pub struct Authorize<F>(F);

impl<F: Fn(&Call) -> bool> Authorize<F> {
    /// Creates the interceptor. `allows` is also asked about the commands of sagas and schedules, which
    /// [`Call::origin`] tells apart from the application's.
    pub fn new(allows: F) -> Self {
        Self(allows)
    }
}

impl<F: Fn(&Call) -> bool + MaybeSend + MaybeSync + 'static> Interceptor for Authorize<F> {
    async fn intercept(&self, call: &Call, next: Next<'_>) -> Outcome {
        if !(self.0)(call) {
            let who = call.principal().unwrap_or("this sender");
            return Err(Error::Denied(format!("{who} may not send `{}`", call.name())).into());
        }
        next.run().await
    }
}

/// An interceptor that checks the content of each command of type `C`, before the command's aggregate is loaded. A
/// command that does not pass fails with [`Error::Invalid`].
///
/// ```
/// # use book::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// use bombay::{Error, Options, Store, intercept::Validate};
///
/// let named = Validate::new(|lend: &Lend| if lend.member.is_empty() { Err("name a member") } else { Ok(()) });
/// let library = Library::open(Options::new(Store::memory()).intercept(named)).await?;
/// let error = library.ask(&Barcode(7), Lend { member: String::new() }).await.unwrap_err();
/// assert!(matches!(error.fault(), Some(Error::Invalid(_))));
/// # Ok(()) }
/// ```
pub struct Validate<C, F>(F, PhantomData<fn(C)>);

impl<C, E, F: Fn(&C) -> Result<(), E>> Validate<C, F> {
    /// Creates the interceptor. An error from `check` rejects the command, and should say what is wrong with it.
    pub fn new(check: F) -> Self {
        Self(check, PhantomData)
    }
}

impl<C, E, F> Interceptor for Validate<C, F>
where
    C: Stored,
    E: Display,
    F: Fn(&C) -> Result<(), E> + MaybeSend + MaybeSync + 'static,
{
    async fn intercept(&self, call: &Call, next: Next<'_>) -> Outcome {
        if let Some(command) = call.command() {
            (self.0)(&command).map_err(|cause| Error::Invalid(cause.to_string()))?;
        }
        next.run().await
    }
}

/// An interceptor that stops waiting for a command after a time limit. The command may still take effect, so its
/// outcome is reported as unknown.
///
/// See [`Options`](crate::Options) for an example.
#[derive(Debug)]
pub struct Timeout(Duration);

impl Timeout {
    /// Creates the interceptor. `limit` covers the interceptors added after this one, and the command's handler.
    pub fn new(limit: Duration) -> Self {
        Self(limit)
    }
}

impl Interceptor for Timeout {
    async fn intercept(&self, _: &Call, next: Next<'_>) -> Outcome {
        match select(pin!(next.run()), pin!(platform::sleep(self.0))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => Err(Failure::Unknown(Error::TimedOut)),
        }
    }
}

/// An interceptor that reports each command's names, ids and outcome, but not its content, to `tracing`.
///
/// See [`Options`](crate::Options) for an example.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Log;

impl Log {
    /// Creates the interceptor. It logs receipts and refusals at `INFO`, and other failures at `WARN`.
    pub fn new() -> Self {
        Self
    }
}

impl Interceptor for Log {
    async fn intercept(&self, call: &Call, next: Next<'_>) -> Outcome {
        let outcome = next.run().await;
        let (command, to, id, command_id) = (call.name(), call.target(), call.target_id(), call.id().as_str());
        let tenant = call.tenant();
        match &outcome {
            Ok(receipt) => {
                tracing::info!(tenant, command, to, id, command_id, version = receipt.version.get(), "accepted")
            }
            Err(Failure::Refused(reason)) => {
                tracing::info!(tenant, command, to, id, command_id, reason = reason.to_string(), "refused")
            }
            Err(failure) => {
                tracing::warn!(tenant, command, to, id, command_id, failure = failure.to_string(), "failed")
            }
        }
        outcome
    }
}
