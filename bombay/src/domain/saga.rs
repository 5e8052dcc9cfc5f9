//! Sagas: long-running processes that turn events and deadlines into commands.

use alloc::vec::Vec;

use nexus::{DomainEvent, EventOf, React};

use super::aggregate::{Aggregate, Snapshots, StateOf, Target, encode_all};
use super::deadline::DeadlineHandler;
use super::error::Error;
use super::event::{Encoded, Event};
use super::intents::Intents;
use super::key::Key;
use super::recorded::Recorded;

/// A saga with state, which it rebuilds from its own stream of events. This trait adds to `nexus::Saga` what a bus
/// needs to run the saga. [`#[saga]`](macro@crate::saga) implements it.
///
/// See [`Intents`] for an example of what a saga sends, and [`#[saga]`](macro@crate::saga) for how one
/// is declared.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a saga with state",
    note = "put `#[bombay::saga(key = .., event = ..)]` on an `impl {Self}` block; a pure reactor has no state, no deadlines and no end"
)]
#[doc(alias = "ProcessManager")]
pub trait Saga: nexus::Saga<CorrelationKey: Key, State: nexus::AggregateState<Event: Event>> + 'static {
    /// The name under which the saga is stored: 1 to 64 letters, digits, `_`, `-` or `.`.
    const NAME: &'static str;
    /// How snapshots of the saga's state are saved, so that a long stream loads quickly. `None` turns them off.
    const SNAPSHOTS: Option<Snapshots<StateOf<Self>>> = None;

    /// A handler for each type of deadline that the saga [`Awaits`].
    const DEADLINES: &'static [DeadlineHandler<Self>] = &[];

    /// Whether a failing command holds back only the instance's later commands to the same target, and not all of them.
    /// It is so for every saga that handles an [`Answered`](crate::Answered) or a [`GivenUp`](crate::GivenUp).
    const ORDERED_BY_TARGET: bool = false;

    /// How long after its finish an instance is purged. `None` keeps it for good.
    #[doc(hidden)]
    fn __purge_after() -> Option<core::time::Duration> {
        None
    }

    /// Adds to `next` the commands and deadlines that follow from `event`. `intent` is what `nexus::Saga::intent_for`
    /// returned for the event, and `state` already has the event applied.
    fn enrich(
        state: &StateOf<Self>,
        key: &Self::CorrelationKey,
        event: &EventOf<Self>,
        intent: Self::Command,
        next: &mut Intents<Self>,
    );
}

/// A pure reactor: a saga with no state, which turns each event straight into commands. [`#[saga]`](macro@crate::saga)
/// implements this trait when it is given no `event` argument.
pub trait Reactor: Sized + 'static {
    /// The name under which the reactor is stored: 1 to 64 letters, digits, `_`, `-` or `.`.
    const NAME: &'static str;
}

/// The handler of a [`Reactor`], a saga with no state, for the events of the aggregate `A`.
pub trait Reacts<A: Aggregate>: Reactor {
    /// Adds to `next` the commands that follow from `event`.
    fn react(event: &Recorded<A>, next: &mut Intents<Self>);
}

/// A saga that may send the command `C`.
#[diagnostic::on_unimplemented(
    message = "the saga `{Self}` does not declare that it sends `{C}`",
    note = "add it to `#[saga(sends(Target: [{C}]))]`"
)]
pub trait Sends<C> {
    /// The target that handles the command.
    type To: Target;
}

/// A saga that handles the deadline `D`.
pub trait Awaits<D> {
    /// The deadline's stored name.
    const DEADLINE: &'static str;
    /// The names under which the deadline was stored before it was renamed.
    const WAS: &'static [&'static str] = &[];
}

/// `C: SentBy<S>` means `S: Sends<C>`: the saga `S` may send the command `C`.
///
/// The bound is on the command so that a compile error can name the command's type. The compiler would report a failed
/// bound on the saga before it has inferred that type.
#[diagnostic::on_unimplemented(
    message = "the saga `{S}` does not declare that it sends `{Self}`",
    label = "not among its `sends`",
    note = "add it to `#[saga(sends(Target: [{Self}]))]`"
)]
pub trait SentBy<S> {
    /// The target that handles the command.
    type To: Target;
}

#[diagnostic::do_not_recommend]
impl<S: Sends<C>, C> SentBy<S> for C {
    type To = S::To;
}

/// `D: AwaitedBy<S>` means `S: Awaits<D>`: the saga `S` handles the deadline `D`.
///
/// The bound is on the deadline so that a compile error can name the deadline's type, as with [`SentBy`].
#[diagnostic::on_unimplemented(
    message = "the saga `{S}` does not handle the deadline `{Self}`",
    label = "nothing would receive it",
    note = "add `#[deadline] fn ..(&self, due: &Due<{Self}>)` to `{S}`",
    note = "a pure reactor cannot have deadlines; give it state with `key = ..` and `event = ..` in `#[saga(..)]`"
)]
pub trait AwaitedBy<S> {
    /// The deadline's stored name.
    const DEADLINE: &'static str;
}

#[diagnostic::do_not_recommend]
impl<S: Awaits<D>, D> AwaitedBy<S> for D {
    const DEADLINE: &'static str = S::DEADLINE;
}

/// A command whose giving up the saga `S` handles.
#[diagnostic::on_unimplemented(
    message = "the saga `{S}` would not hear that `{Self}` was given up",
    label = "has a time limit or a retry policy",
    note = "add `#[given_up] fn ..(&self, call: &GivenUp<Target, {Self}>)` to `{S}`"
)]
pub trait GivenUpBy<S> {}

/// A saga that handles the giving up of its command `C`. It exists so that `GivenUpBy` needs no impl on a foreign type.
pub trait GivesUp<C> {}

#[diagnostic::do_not_recommend]
impl<S: GivesUp<C>, C> GivenUpBy<S> for C {}

/// A placeholder intent, which a `#[saga]` returns from `nexus::Saga::intent_for` for every event. An event without an
/// intent would not reach the saga's `#[intent]` method, and that method must see all events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EveryEvent;

impl nexus::Message for EveryEvent {}

/// The encoded events that a saga's handler decided on, or why it failed.
pub(crate) type Reaction<S> = Result<Vec<Encoded<EventOf<S>>>, Error>;

/// Runs the saga's handler for `input`, and encodes the events that it returns.
pub(crate) fn react<S: Saga + React<E, N>, E: DomainEvent, const N: usize>(
    state: &StateOf<S>,
    input: &E,
) -> Reaction<S> {
    encode_all(S::react(state, input).map_err(|error| Error::of_handler(&error))?)
}
