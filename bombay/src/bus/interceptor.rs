//! Interceptors: code that runs around every command. The first interceptor that is added is the outermost.

use bombay_runtime::Shared;
use bombay_runtime::platform::BoxFuture;
use bombay_runtime::{MaybeSend, MaybeSync};

use super::answer::Outcome;
use super::call::Call;

/// Code that runs around the handler of every command, whoever sent the command and even if it is a repeat.
///
/// ```
/// use bombay::intercept::{Call, Interceptor, Next, Outcome};
///
/// struct Print;
///
/// impl Interceptor for Print {
///     async fn intercept(&self, call: &Call, next: Next<'_>) -> Outcome {
///         let outcome = next.run().await;
///         println!("{} to {}: {outcome:?}", call.name(), call.target_id());
///         outcome
///     }
/// }
/// ```
pub trait Interceptor: MaybeSend + MaybeSync + 'static {
    /// Returns the outcome of `call`, usually by running `next`.
    fn intercept(&self, call: &Call, next: Next<'_>) -> impl Future<Output = Outcome> + MaybeSend;
}

/// An [`Interceptor`] in a form that can be boxed.
pub(crate) trait Layer: MaybeSend + MaybeSync {
    fn around<'a>(&'a self, next: Next<'a>) -> BoxFuture<'a, Outcome>;
}

impl<I: Interceptor> Layer for I {
    fn around<'a>(&'a self, next: Next<'a>) -> BoxFuture<'a, Outcome> {
        Box::pin(self.intercept(next.call, next))
    }
}

/// What follows the last interceptor: it takes the command to its aggregate or effect, and returns the answer.
pub(crate) trait Deliver: MaybeSend + MaybeSync {
    fn deliver<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Outcome>;
}

/// What an [`Interceptor`] passes a command on to: the remaining interceptors, and then the command's handler.
///
/// See [`Interceptor`] for an example.
#[derive(Clone, Copy)]
pub struct Next<'a> {
    pub(crate) call: &'a Call,
    pub(crate) layers: &'a [Shared<dyn Layer>],
    pub(crate) handler: &'a dyn Deliver,
}

impl<'a> Next<'a> {
    /// Runs the remaining interceptors and the handler. Calling this again is safe, since the command keeps its id.
    pub fn run(self) -> impl Future<Output = Outcome> + MaybeSend + 'a {
        match self.layers.split_first() {
            Some((layer, layers)) => layer.around(Self { layers, ..self }),
            None => self.handler.deliver(self.call),
        }
    }
}
