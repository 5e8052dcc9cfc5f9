//! Aggregates: state that is rebuilt from events, and that answers each command with new events or a refusal.

use alloc::vec::Vec;
use core::time::Duration;

use super::accumulator;
use super::blob::kind::BlobKind;
use super::codec::{self, Stored};
use super::error::Error;
use super::event::{self, Encoded, Event};
use super::key::Key;
use super::metadata::Metadata;
use super::refusal::Refusal;
use super::sender::Sender;
use super::shape::Shape;
use super::unique::UniqueRule;

/// Something that commands are sent to: an [`Aggregate`], or a type that handles them as an [`Effect`](crate::Effect).
///
/// See [`Effect`](crate::Effect) for an example.
#[diagnostic::on_unimplemented(
    message = "commands cannot be sent to `{Self}`",
    note = "put `#[bombay::aggregate(..)]` on an `impl {Self}` block or, for side effects, add `impl bombay::Target for {Self}`"
)]
pub trait Target: Sized + 'static {
    /// The name under which the target is stored: 1 to 64 letters, digits, `_`, `-` or `.`.
    const NAME: &'static str;
    /// The type of the id that identifies one instance.
    type Id: Key;
    /// The error with which the target's handlers refuse a command.
    type Refusal: Refusal;
}

/// A [`Target`] whose id is an `I`. It is used as a bound so that an id of the wrong type gets a clear compile error.
#[diagnostic::on_unimplemented(
    message = "`{I}` is not the type of id that `{Self}` has",
    label = "goes to `{Self}`",
    note = "pass a reference to the type that `{Self}` names with `id = ..`"
)]
pub trait IdentifiedBy<I>: Target {
    /// Returns `id` unchanged, typed as the target's `Id`.
    fn id(id: &I) -> &Self::Id;
}

#[diagnostic::do_not_recommend]
impl<T: Target<Id: Same<I>>, I> IdentifiedBy<I> for T {
    fn id(id: &I) -> &T::Id {
        Same::same(id)
    }
}

/// `A: Same<B>` holds only if `A` and `B` are the same type. [`IdentifiedBy`] uses it in place of the bound `Id = I`,
/// because the compile error of that bound cannot be given a custom message.
pub trait Same<T> {
    /// Returns `value` unchanged.
    fn same(value: &T) -> &Self;
}

impl<T> Same<T> for T {
    fn same(value: &T) -> &T {
        value
    }
}

/// The id of a [`Target`].
///
/// See [`Aggregate`] for an example.
pub type IdOf<T> = <T as Target>::Id;
/// The state of an aggregate or saga.
///
/// See [`Aggregate`] for an example.
pub type StateOf<A> = <A as nexus::Aggregate>::State;

/// An event-sourced aggregate. This trait adds to `nexus::Aggregate` what a bus needs to run the aggregate.
/// [`#[aggregate]`](macro@crate::aggregate) implements it.
///
/// ```
/// # use book::*;
/// use bombay::{Aggregate, IdOf, StateOf};
///
/// fn describe<A: Aggregate>(id: &IdOf<A>, state: &StateOf<A>) -> String {
///     format!("{} {id:?}: {state:?}", A::NAME)
/// }
/// assert_eq!(describe::<Book>(&Barcode(7), &Book::default()), "book Barcode(7): Book { borrower: None }");
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an aggregate",
    note = "name a type whose `impl` block has `#[bombay::aggregate(..)]`, or put that on an `impl {Self}` block"
)]
#[doc(alias = "EventSourcedBehavior", alias = "PersistentActor")]
pub trait Aggregate:
    Target + nexus::Aggregate<Error = <Self as Target>::Refusal, State: nexus::AggregateState<Event: Event>>
{
    /// Whether an instance exists for every id from the start, in the initial state, so that no command has to create
    /// it.
    const ALWAYS_EXISTS: bool = false;
    /// How snapshots of the aggregate's state are saved, so that a long stream loads quickly. `None` turns them off.
    const SNAPSHOTS: Option<Snapshots<StateOf<Self>>> = None;
    /// An optional check that sees the state before and after a command, and may refuse the command.
    const POLICY: Option<Policy<Self>> = None;
    /// The aggregate's `#[unique]` rules.
    #[doc(hidden)]
    const UNIQUE: &'static [UniqueRule<Self>] = &[];
    /// The aggregate's `#[blobs]` methods.
    #[doc(hidden)]
    const __BLOBS: &'static [BlobKind<Self>] = &[];
    /// The aggregate's `#[accumulator]` methods.
    #[doc(hidden)]
    const __ACCUMULATORS: &'static [accumulator::Terms] = &[];
    /// The aggregate's `#[purge]` method.
    #[doc(hidden)]
    const __PURGE: Option<PurgePolicy<Self>> = None;
}

/// The handler of the command `C` in an aggregate.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no handler for the command `{C}`",
    label = "no handler",
    note = "add `#[command] fn ..(&self, command: {C})` to the `#[aggregate]` block of `{Self}`"
)]
pub trait Handles<C>: Aggregate {
    /// The command's stored name.
    const COMMAND: &'static str;
    /// The names under which the command was stored before it was renamed.
    const WAS: &'static [&'static str] = &[];
    /// Whether the command creates the aggregate.
    const CREATES: bool = false;

    /// Runs the handler and passes its result to `decided`. An implementation is normally just
    /// `decided.record(nexus::Handle::handle(state, command))`.
    fn decide(state: &StateOf<Self>, command: C, decided: &mut Decided<Self>);

    /// Like [`decide`](Self::decide), for a handler that needs to know the `sender`. This is what a bus calls.
    fn decide_for(state: &StateOf<Self>, command: C, sender: &Sender<'_>, decided: &mut Decided<Self>) {
        let _ = sender;
        Self::decide(state, command, decided);
    }

    /// Refuses the command whatever its content. It runs before the handler, and also answers whether the command is
    /// allowed.
    fn gate(state: &StateOf<Self>, sender: &Sender<'_>) -> Result<(), Self::Refusal> {
        let _ = (state, sender);
        Ok(())
    }
}

/// The handler of the query `Q` in an aggregate.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not answer the query `{Q}`",
    label = "no handler",
    note = "add `#[query] fn ..(&self, query: {Q})` to the `#[aggregate]` block of `{Self}`"
)]
pub trait Answers<Q>: Aggregate {
    /// The type of the query's answer.
    type Answer;

    /// Answers the query. `state` includes only events that are already durable.
    fn answer(state: &StateOf<Self>, query: Q) -> Self::Answer;
}

/// Receives the result of a command's handler, in [`Handles::decide`].
pub struct Decided<A: Aggregate>(pub(crate) Verdict<A>);

/// The result of a command's handler: its encoded events, its refusal, or the error from encoding an event.
pub(crate) enum Verdict<A: Aggregate> {
    Events(Vec<Encoded<nexus::EventOf<A>>>),
    Refused(A::Refusal),
    Failed(Error),
}

impl<A: Aggregate> Decided<A> {
    /// Runs the gates of `command`, and then its handler.
    #[doc(hidden)]
    pub fn __of<C>(state: &StateOf<A>, command: C, sender: &Sender<'_>) -> Self
    where
        A: Handles<C>,
    {
        if let Err(refusal) = A::gate(state, sender) {
            return Self(Verdict::Refused(refusal));
        }
        let mut decided = Self(Verdict::Events(Vec::new()));
        A::decide_for(state, command, sender, &mut decided);
        decided
    }

    /// Records the events or the refusal that `nexus::Handle::handle` returned.
    pub fn record<const N: usize>(
        &mut self,
        decision: Result<Option<nexus::Events<nexus::EventOf<A>, N>>, A::Refusal>,
    ) {
        self.0 = match decision {
            Ok(events) => encode_all(events).map_or_else(Verdict::Failed, Verdict::Events),
            Err(refusal) => Verdict::Refused(refusal),
        };
    }
}

pub(crate) fn encode_all<E: Event, const N: usize>(
    events: Option<nexus::Events<E, N>>,
) -> Result<Vec<Encoded<E>>, Error> {
    events.iter().flatten().map(event::encode).collect()
}

/// The setting that turns on snapshots of the state `S`, as the value of an aggregate's or saga's `SNAPSHOTS`.
pub struct Snapshots<S> {
    pub(crate) version: u32,
    pub(crate) encode: fn(&S) -> Result<Vec<u8>, Error>,
    pub(crate) decode: fn(&[u8]) -> Result<S, Error>,
    pub(crate) shape: fn() -> Shape,
}

impl<S: Stored> Snapshots<S> {
    /// Turns on snapshots, and marks each with `version`. A stored snapshot with another version is ignored. Raise the
    /// version whenever `apply` would build a different state from the same events, or outdated states will be loaded.
    pub const fn version(version: u32) -> Self {
        Self { version, encode: codec::encode_unbounded, decode: |bytes| codec::decode(bytes), shape: Shape::of::<S> }
    }
}

/// A check that sees what a command would change, and may refuse it before anything is saved.
pub struct Policy<A: Aggregate> {
    pub(crate) copy: fn(&StateOf<A>) -> StateOf<A>,
    pub(crate) check: fn(&Change<'_, A>) -> Result<(), A::Refusal>,
}

impl<A: Aggregate<State: Clone>> Policy<A> {
    /// A policy that runs `check`. Since `check` sees the state both before and after, the state is cloned for each
    /// command that produces events.
    pub const fn new(check: fn(&Change<'_, A>) -> Result<(), A::Refusal>) -> Self {
        Self { copy: Clone::clone, check }
    }
}

/// A `#[purge]` method, for generated code.
pub struct PurgePolicy<A: Aggregate> {
    /// The age at which an instance is purged without being asked for. It is a function, so that `30 * DAY` can be
    /// written.
    pub after: fn() -> Option<Duration>,
    /// Takes the state of an instance that has ended, and the time since then.
    pub check: fn(&StateOf<A>, Duration) -> Result<(), A::Refusal>,
}

/// What a command would do to an aggregate. The aggregate's policy gets this before the command's events are saved.
///
/// ```
/// # use book::*;
/// // In the aggregate's block, this method is marked `#[policy]`.
/// fn keep_while_lent(change: &bombay::Change<Book>) -> Result<(), OnLoan> {
///     if change.ends && change.before.borrower.is_some() { Err(OnLoan) } else { Ok(()) }
/// }
/// ```
#[non_exhaustive]
pub struct Change<'a, A: Aggregate> {
    /// The state before the command.
    pub before: &'a StateOf<A>,
    /// The state once the command's events are applied.
    pub after: &'a StateOf<A>,
    /// Whether one of the events ends the aggregate.
    pub ends: bool,
    /// The command's name, id and principal.
    pub metadata: &'a Metadata,
    /// Who has sent the command, with their facts.
    pub sender: &'a Sender<'a>,
}
