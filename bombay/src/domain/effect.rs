//! Handlers that reach outside the store: side effects of commands, and sinks for events.

use alloc::boxed::Box;
use core::time::Duration;

use bombay_runtime::{BoxError, MaybeSend, MaybeSync};

use super::aggregate::{Aggregate, Target};
use super::metadata::CommandId;
use super::recorded::Recorded;

/// The handler of a command `C` that does something in the world, such as sending a letter.
///
/// The handler runs at least once for each command id, and never again once its answer is stored. Since it may run
/// twice, pass the command id to the outside system as an idempotency key.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no handler for the command `{C}`",
    label = "no handler",
    note = "add `impl bombay::Effect<{C}> for {Self}`"
)]
pub trait Effect<C>: Target + MaybeSend + MaybeSync {
    /// The command's stored name.
    const COMMAND: &'static str;
    /// The names under which the command was stored before it was renamed.
    const WAS: &'static [&'static str] = &[];
    /// How long the handler may run. After that it is cancelled, and the command's outcome is reported as unknown.
    const TIME_LIMIT: Duration = Duration::from_secs(30);

    /// Carries the command out. Commands to one `id` run one at a time.
    fn perform(
        &self,
        id: Self::Id,
        command: C,
        command_id: &CommandId,
    ) -> impl Future<Output = Result<(), EffectError<Self::Refusal>>> + MaybeSend;
}

/// Why a side effect did not succeed. `?` turns any error into [`EffectError::Failed`].
#[derive(Debug)]
#[non_exhaustive]
pub enum EffectError<R> {
    /// The command is refused for good: a repeat of it gets the same refusal.
    Refused(R),
    /// The side effect may or may not have happened, and a repeat of the command runs the handler again.
    Failed(BoxError),
}

impl<R, E: core::error::Error + Send + Sync + 'static> From<E> for EffectError<R> {
    fn from(error: E) -> Self {
        Self::Failed(Box::new(error))
    }
}

/// A consumer that passes events to an outside system, such as a search index. Implement [`Receives`] for each
/// aggregate whose events the sink needs.
pub trait Sink: MaybeSend + MaybeSync + 'static {
    /// The name under which the sink's checkpoint is stored: 1 to 64 letters, digits, `_`, `-` or `.`.
    const NAME: &'static str;
}

/// The handler of a [`Sink`] for the events of the aggregate `A`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not take the events of `{A}`",
    note = "add `impl bombay::Receives<{A}> for {Self}`"
)]
pub trait Receives<A: Aggregate>: Sink {
    /// Handles one event. Each event is delivered at least once, and the events of one aggregate instance arrive in
    /// order. An event that is delivered again has the same [`position`](Recorded::position) as before.
    fn receive(&self, event: &Recorded<A>) -> impl Future<Output = Result<(), BoxError>> + MaybeSend;
}
