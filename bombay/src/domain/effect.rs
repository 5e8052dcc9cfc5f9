//! Handlers that reach outside the store: side effects of commands, and sinks for events.

use alloc::boxed::Box;
use core::time::Duration;

use bombay_runtime::{BoxError, MaybeSend, MaybeSync};

use super::aggregate::{Aggregate, Target};
use super::metadata::CommandId;
use super::recorded::Recorded;

/// The handler of a command `C` that does something in the world, such as sending a letter.
///
/// It runs at least once for each command id, and not again once its answer is stored. Give that
/// id to the outside system as the idempotency key.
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
    /// After this long the handler is cancelled, and the command's outcome is unknown.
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

/// A projection into an outside system, such as a search index.
pub trait Sink: MaybeSend + MaybeSync + 'static {
    /// The stored name of its checkpoint: 1 to 64 letters, digits, `_`, `-` or `.`.
    const NAME: &'static str;
}

/// The part of a [`Sink`] that takes the events of the aggregate `A`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not take the events of `{A}`",
    note = "add `impl bombay::Receives<{A}> for {Self}`"
)]
pub trait Receives<A: Aggregate>: Sink {
    /// Called at least once for each event, in each aggregate's order. A repeat has the same
    /// [`position`](Recorded::position).
    fn receive(&self, event: &Recorded<A>) -> impl Future<Output = Result<(), BoxError>> + MaybeSend;
}
