//! The rules that generated code puts to the compiler, so that a mistake is one sentence.
//!
//! Errors quote the paths of these items. So `__private` holds aliases of them and no re-exports,
//! which would put its own name into every path.

#[cfg(feature = "engine")]
pub(crate) mod bus;
mod shapes;

use core::fmt::Debug;

use self::shapes::{Correlation, Folded, State};
use crate::domain::decision::Decision;
use crate::domain::decision::{IntoKernel, bounded};
use crate::wiring::{Answers, Handles};
use crate::{Aggregate, BoxError, Effect, Event, Key};
use crate::{MaybeSend, Projection, Refusal, Sink, Stored, Target};

/// Each of its functions states one rule.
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

    pub const fn refusal<T: Refusal>() -> bool {
        true
    }

    pub const fn state<T: State>() -> bool {
        true
    }

    pub const fn stored<T: Stored>() -> bool {
        true
    }

    pub const fn command<A: Handles<C>, C: Stored + MaybeSend>() -> bool {
        true
    }

    pub const fn effect<T: Effect<C>, C: Stored + MaybeSend>() -> bool {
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

    pub const fn target<T: Target>() -> bool {
        true
    }
}

impl Rule {
    /// Gives back the kernel's bound. Where two handlers conflict, the kernel's impls are then in
    /// error, and the conflict is not reported for them a second time.
    #[expect(clippy::extra_unused_type_parameters, reason = "the bound is the rule")]
    pub const fn one_handler<A: Handles<C>, C>(rest: usize) -> usize {
        rest
    }

    /// Fails the build with `message` unless `T` has no state, and so needs no `apply`.
    #[track_caller]
    pub const fn stateless<T>(message: &str) {
        assert!(size_of::<T>() == 0, "{}", message);
    }

    /// The conversion of what a handler returns. Fails the build if it may hold too many events.
    #[track_caller]
    pub const fn decision<E: Event, R, D: Decision<E, R>, const REST: usize>() -> IntoKernel<E, R, D, REST> {
        bounded()
    }

    /// Converts what a projection's handler returns.
    pub fn folded<T: Folded>(result: T) -> Result<(), BoxError> {
        result.boxed()
    }

    /// Converts what a saga correlates an event by.
    pub fn correlation<K, T: Correlation<K>>(found: T) -> Option<K> {
        found.into_key()
    }
}
