//! Compile-time checks that generated code calls, so that a mistake in a domain gives one plain compile error.
//!
//! Compile errors quote the paths of these items. The module `__private` therefore exposes them as type aliases: a
//! re-export would make the compiler print `__private` in every such path.

#[cfg(feature = "engine")]
pub(crate) mod bus;
mod shapes;
#[cfg(feature = "engine")]
pub(crate) mod slices;

use alloc::vec::Vec;
use core::fmt::Debug;

use self::shapes::{Correlation, Folded, HasItems, IndexPart, State};
use crate::domain::accumulator::{AccumulatorKey, Addressed, Sealed};
use crate::domain::blob::Blob;
use crate::domain::blob::kind::ListsBlobs;
use crate::domain::codec;
use crate::domain::decision::Decision;
use crate::domain::decision::{IntoKernel, bounded};
use crate::domain::effect::Performs;
use crate::domain::index::words::HasWords;
use crate::domain::key::{id_bytes, stored_key};
use crate::domain::unique::{UniqueRefusal, UniqueValue};
use crate::wiring::{Answers, Handles};
use crate::{Aggregate, BoxError, Event, IdOf, Key};
use crate::{MaybeSend, Projection, Refusal, Sink, Stored, Target};

/// A namespace for the checks. Each function compiles only if its bounds, or its assertion, hold.
pub enum Rule {}

#[expect(clippy::extra_unused_type_parameters, reason = "these are called in constants, for their bounds alone")]
impl Rule {
    pub const fn aggregate<T: Aggregate>() -> bool {
        true
    }

    pub const fn error<T: core::error::Error + Send + Sync>() -> bool {
        true
    }

    pub const fn event<T: Event>() -> bool {
        true
    }

    pub const fn event_content<T: Stored + Debug + Send + Sync>() -> bool {
        true
    }

    pub const fn key<T: Key>() -> bool {
        true
    }

    pub const fn index_part<T: IndexPart>() -> bool {
        true
    }

    pub const fn collection<T: HasItems>() -> bool {
        true
    }

    pub const fn refusal<T: Refusal>() -> bool {
        true
    }

    pub const fn state<T: State>() -> bool {
        true
    }

    pub const fn stored<T: Stored>() -> bool {
        true
    }

    pub const fn sendable<T: Stored + MaybeSend>() -> bool {
        true
    }

    pub const fn command<A: Handles<C>, C: Stored + MaybeSend>() -> bool {
        true
    }

    pub const fn effect<T: Performs<C>, C: Stored + MaybeSend>() -> bool {
        true
    }

    pub const fn projection<T: Projection>() -> bool {
        true
    }

    pub const fn query<A: Answers<Q, Answer: MaybeSend>, Q: MaybeSend>() -> bool {
        true
    }

    pub const fn sink<T: Sink>() -> bool {
        true
    }

    #[cfg(feature = "engine")]
    pub const fn workflow<T: crate::workflow::Workflow>() -> bool {
        true
    }

    #[cfg(all(feature = "engine", feature = "multi-thread"))]
    pub const fn offer<T: crate::integration::Offer>() -> bool {
        true
    }

    #[cfg(all(feature = "engine", feature = "multi-thread"))]
    pub const fn mirror<T: crate::integration::Mirror>() -> bool {
        true
    }

    #[cfg(all(feature = "engine", feature = "multi-thread"))]
    pub const fn remote_target<T: crate::integration::RemoteTarget>() -> bool {
        true
    }

    #[cfg(feature = "engine")]
    pub const fn slice<T: crate::slices::Slice>() -> bool {
        true
    }

    #[cfg(all(feature = "engine", feature = "multi-thread"))]
    pub const fn kept_offer<B, T: crate::integration::Offer<Of: crate::wiring::KeptBy<B>>>() -> bool {
        true
    }

    #[cfg(feature = "engine")]
    pub const fn routed<B, C: crate::wiring::HandledBy<B>>() -> bool {
        true
    }

    pub const fn target<T: Target>() -> bool {
        true
    }
}

impl Rule {
    /// Returns `rest` unchanged, for use as the `N` of `nexus::Handle<C, N>`. If two handlers take the same command,
    /// this call fails to compile, and the compiler then does not report the conflict a second time for `Handle`.
    #[expect(clippy::extra_unused_type_parameters, reason = "the bound is the rule")]
    pub const fn one_handler<A: Handles<C>, C>(rest: usize) -> usize {
        rest
    }

    /// Fails the build with `message` unless `T` has no state, and so needs no `apply`.
    #[track_caller]
    pub const fn stateless<T>(message: &str) {
        assert!(size_of::<T>() == 0, "{}", message);
    }

    /// Fails the build if another service carries out the command of an effect.
    #[track_caller]
    pub const fn local<T: Performs<C>, C>() {
        assert!(!T::IS_REMOTE, "this is a command to another service; move its target to `remotes(..)`");
    }

    /// Fails the build unless an effect's limits let it run at all.
    #[track_caller]
    pub const fn limits(concurrency: usize, per_second: f64) {
        assert!(concurrency > 0, "`concurrency` must be 1 or more");
        assert!(per_second > 0.0, "`per_second` must be above zero");
    }

    /// Returns the function that converts a handler's result to `nexus::Events`. Fails the build if the result may hold
    /// too many events.
    #[track_caller]
    pub const fn decision<E: Event, R, D: Decision<E, R>, const REST: usize>() -> IntoKernel<E, R, D, REST> {
        bounded()
    }

    /// Converts what a projection's handler returns to a result with a boxed error.
    pub fn folded<T: Folded>(result: T) -> Result<(), BoxError> {
        result.boxed()
    }

    /// Appends the words of a field that an index searches.
    pub fn words<T: HasWords<Form>, Form>(field: &T, words: &mut Vec<Vec<u8>>) {
        field.words(words);
    }

    /// Fails the build unless the number of an enum's variant fits the one byte that it has in a key.
    #[track_caller]
    pub const fn variant_byte(discriminant: i128) -> u8 {
        assert!(0 <= discriminant && discriminant < 256, "as a key, an enum's variants must be numbered from 0 to 255");
        discriminant as u8
    }

    /// Appends what a `#[blobs]` method returns.
    pub fn blobs<'a, T: ListsBlobs<'a>>(listed: T, all: &mut Vec<&'a Blob>) {
        listed.add_to(all);
    }

    /// Runs an `#[accumulator]` method on the encoded `key`.
    pub fn seal<A: Aggregate, K: AccumulatorKey<IdOf<A>>, C: Stored>(
        key: &[u8],
        sealed: Sealed,
        method: fn(K, Sealed) -> C,
    ) -> Addressed {
        let key: K = stored_key(key)?;
        Ok((id_bytes(key.instance())?, codec::encode_command(&method(key, sealed))?))
    }

    /// Encodes what a `#[unique]` method returns.
    pub fn unique_values<T, V: UniqueValue<T>>(values: impl IntoIterator<Item = V>) -> Vec<Vec<u8>> {
        values.into_iter().map(V::encode).collect()
    }

    /// Makes a unique rule's refusal from the encoded `value`.
    pub fn unique_refusal<T: Key, R, Form>(value: &[u8], refusal: impl UniqueRefusal<T, R, Form>) -> Option<R> {
        T::read(value).map(|value| refusal.of(value))
    }

    /// The same for a closure, whose parameter gets its type from this bound.
    pub fn unique_refusal_by<T: Key, R>(value: &[u8], refusal: impl FnOnce(T) -> R) -> Option<R> {
        T::read(value).map(refusal)
    }

    /// Converts what a saga's `correlate` function returns to an optional key.
    pub fn correlation<K, T: Correlation<K>>(found: T) -> Option<K> {
        found.into_key()
    }
}
