//! Handlers that reach outside the store: side effects of commands, and sinks for events.

use alloc::boxed::Box;
use core::time::Duration;

use bombay_runtime::{BoxError, MaybeSend, MaybeSync};

use super::accumulator::handle::Accumulators;
use super::aggregate::{Aggregate, Target};
use super::call::Retry;
use super::codec::Stored;
use super::metadata::CommandId;
use super::recorded::Recorded;

/// The handler of a command `C` that does something in the world, such as sending a letter, written by hand.
/// [`#[effects]`](macro@crate::effects) is shorter, and its handlers can also return a value.
///
/// The handler runs at least once for each command id, and never again once its answer is stored. Since it may run
/// twice, pass the command id to the outside system as an idempotency key.
///
/// ```
/// # use bombay::{CommandId, Effect, EffectError, Never, Target};
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Remind;
/// # struct Post;
/// impl Target for Post {
///     const NAME: &str = "post";
///     type Id = String;
///     type Refusal = Never;
/// }
///
/// impl Effect<Remind> for Post {
///     const COMMAND: &str = "Remind";
///     async fn perform(&self, member: String, _: Remind, key: &CommandId) -> Result<(), EffectError<Never>> {
///         println!("letter {key} to {member}");
///         Ok(())
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no handler for the command `{C}`",
    label = "no handler",
    note = "add `impl bombay::Effect<{C}> for {Self}`"
)]
#[doc(alias = "Activity")]
pub trait Effect<C>: Target + MaybeSend + MaybeSync {
    /// The command's stored name.
    const COMMAND: &'static str;
    /// The names under which the command was stored before it was renamed.
    const WAS: &'static [&'static str] = &[];
    /// How long the handler may run. After that it is cancelled, and the command's outcome is reported as unknown.
    const TIME_LIMIT: Duration = EffectSettings::DEFAULT.time_limit;

    /// Carries the command out. Commands to one `id` run one at a time.
    fn perform(
        &self,
        id: Self::Id,
        command: C,
        command_id: &CommandId,
    ) -> impl Future<Output = Result<(), EffectError<Self::Refusal>>> + MaybeSend;
}

/// The handler of a side effect as the bus runs it, whether it is written with `#[effects]` or as an [`Effect`]. Do not
/// implement it by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no handler for the command `{C}`",
    label = "no handler",
    note = "add `#[effect] async fn ..(&self, id: .., command: {C})` to the `#[effects]` block of `{Self}`, or `impl bombay::Effect<{C}> for {Self}`; a remote target needs `#[command({C})]`"
)]
pub trait Performs<C>: Target + MaybeSend + MaybeSync {
    /// What the handler returns when it succeeds.
    type Output: Stored + MaybeSend;
    /// The command's names and the handler's limits.
    #[doc(hidden)]
    const SETTINGS: EffectSettings;
    /// Makes the value that stands for the handler's own in a replay. A handler that returns `()` needs none.
    #[doc(hidden)]
    const STUB: Option<fn() -> Self::Output> = None;
    /// Whether another service carries the command out, so that `run` is never called.
    #[doc(hidden)]
    const IS_REMOTE: bool = false;

    /// Carries the command out.
    #[doc(hidden)]
    fn run(
        &self,
        id: Self::Id,
        command: C,
        command_id: &CommandId,
        accumulators: &Accumulators<'_>,
    ) -> impl Future<Output = Result<Self::Output, EffectError<Self::Refusal>>> + MaybeSend;
}

#[diagnostic::do_not_recommend]
impl<T: Effect<C>, C> Performs<C> for T {
    type Output = ();
    const SETTINGS: EffectSettings =
        EffectSettings { command: T::COMMAND, was: T::WAS, time_limit: T::TIME_LIMIT, ..EffectSettings::DEFAULT };

    fn run(
        &self,
        id: T::Id,
        command: C,
        command_id: &CommandId,
        _: &Accumulators<'_>,
    ) -> impl Future<Output = Result<(), EffectError<T::Refusal>>> + MaybeSend {
        self.perform(id, command, command_id)
    }
}

/// The arguments of `#[effect(..)]`.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the macro documents them")]
pub struct EffectSettings {
    pub command: &'static str,
    pub was: &'static [&'static str],
    pub time_limit: Duration,
    pub retry: Retry,
    pub concurrency: usize,
    pub per_second: f64,
}

impl EffectSettings {
    /// The settings of a handler that has no arguments.
    pub const DEFAULT: Self = Self {
        command: "",
        was: &[],
        time_limit: Duration::from_secs(30),
        retry: Retry::FOREVER,
        concurrency: usize::MAX,
        per_second: f64::INFINITY,
    };

    /// Those of a command to another service. The pauses are short, since a restart of that service is soon over.
    pub const REMOTE: Self =
        Self { retry: Retry::FOREVER.pauses(Duration::from_millis(250), Duration::from_secs(30)), ..Self::DEFAULT };
}

/// Why a side effect did not succeed. `?` turns any error into [`EffectError::Failed`].
///
/// ```
/// # use bombay::EffectError;
/// # #[derive(Debug)] struct NoAddress;
/// fn post(address: &str, mut printer: impl std::io::Write) -> Result<(), EffectError<NoAddress>> {
///     if address.is_empty() {
///         return Err(EffectError::Refused(NoAddress)); // This is the final answer.
///     }
///     Ok(writeln!(printer, "To {address}")?) // After this error, the command can be tried again.
/// }
/// assert!(matches!(post("", Vec::new()), Err(EffectError::Refused(NoAddress))));
/// ```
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
///
/// ```
/// # use book::*;
/// # use bombay::{BoxError, Receives, Recorded, Sink};
/// # struct Printer;
/// impl Sink for Printer {
///     const NAME: &str = "printer";
/// }
///
/// // The bus lists `sinks(Printer: [Book])`.
/// impl Receives<Book> for Printer {
///     async fn receive(&self, recorded: &Recorded<Book>) -> Result<(), BoxError> {
///         println!("{}: {:?} to {:?}", recorded.position, recorded.event, recorded.id);
///         Ok(())
///     }
/// }
/// ```
pub trait Sink: MaybeSend + MaybeSync + 'static {
    /// The name under which the sink's checkpoint is stored: 1 to 64 letters, digits, `_`, `-` or `.`.
    const NAME: &'static str;
}

/// The handler of a [`Sink`] for the events of the aggregate `A`.
///
/// See [`Sink`] for an example.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not take the events of `{A}`",
    note = "add `impl bombay::Receives<{A}> for {Self}`"
)]
pub trait Receives<A: Aggregate>: Sink {
    /// Handles one event. Each event is delivered at least once, and the events of one aggregate instance arrive in
    /// order. An event that is delivered again has the same [`position`](Recorded::position) as before.
    fn receive(&self, event: &Recorded<A>) -> impl Future<Output = Result<(), BoxError>> + MaybeSend;
}
