//! The types that a handler may return, and their conversion to `nexus::Events`, which has a fixed capacity. Nothing
//! here allocates.

use arrayvec::ArrayVec;

use super::event::Event;

/// A list of up to `MAX` events. A handler returns this type when the number of its events varies.
///
/// ```
/// fn pay(is_last: bool) -> bombay::Events<&'static str, 2> {
///     if is_last { ["paid", "closed"].into() } else { ["paid"].into() }
/// }
///
/// assert!(pay(false).push("thanked").is_ok());
/// assert!(pay(true).push("thanked").is_err());
/// ```
///
/// Converting an array of more than `MAX` events is a compile error:
///
/// ```compile_fail,E0080
/// let events: bombay::Events<&str, 1> = ["paid", "closed"].into();
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Events<E, const MAX: usize>(ArrayVec<E, MAX>);

/// [`Events::push`] was called on a list that was already full.
///
/// See [`Events`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("one decision may have at most {max} events")]
#[non_exhaustive]
pub struct TooManyEvents {
    /// The most events that the list can hold.
    pub max: usize,
}

impl<E, const MAX: usize> Events<E, MAX> {
    /// An empty list.
    pub const fn new() -> Self {
        Self(ArrayVec::new_const())
    }

    /// Adds an event, unless there are `MAX` already.
    pub fn push(&mut self, event: E) -> Result<(), TooManyEvents> {
        self.0.try_push(event).map_err(|_| TooManyEvents { max: MAX })
    }
}

impl<E, const MAX: usize, const N: usize> From<[E; N]> for Events<E, MAX> {
    fn from(events: [E; N]) -> Self {
        const { assert!(N <= MAX, "this array has more events than the `MAX` of its `Events`") };
        Self(events.into_iter().collect())
    }
}

impl<E, const MAX: usize> Default for Events<E, MAX> {
    fn default() -> Self {
        Self::new()
    }
}

/// The return type of a handler whose events are `E` and whose refusal is `R`. Only Bombay implements it.
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    label = "not a decision about `{E}`",
    note = "return `{E}`, `Option<{E}>`, `[{E}; N]` or `bombay::Events<{E}, N>`, alone or in a `Result<_, {R}>`"
)]
pub trait Decision<E, R> {
    /// The most events that a value of this type can hold.
    #[doc(hidden)]
    const MAX: usize;

    /// The events that were decided on, or the refusal.
    #[doc(hidden)]
    fn into_events(self) -> Result<impl Iterator<Item = E>, R>;
}

#[diagnostic::do_not_recommend]
impl<E: Event, R> Decision<E, R> for E {
    const MAX: usize = 1;

    fn into_events(self) -> Result<impl Iterator<Item = E>, R> {
        Ok(core::iter::once(self))
    }
}

#[diagnostic::do_not_recommend]
impl<E, R> Decision<E, R> for Option<E> {
    const MAX: usize = 1;

    fn into_events(self) -> Result<impl Iterator<Item = E>, R> {
        Ok(self.into_iter())
    }
}

#[diagnostic::do_not_recommend]
impl<E, R, const N: usize> Decision<E, R> for [E; N] {
    const MAX: usize = N;

    fn into_events(self) -> Result<impl Iterator<Item = E>, R> {
        Ok(self.into_iter())
    }
}

#[diagnostic::do_not_recommend]
impl<E, R, const N: usize> Decision<E, R> for Events<E, N> {
    const MAX: usize = N;

    fn into_events(self) -> Result<impl Iterator<Item = E>, R> {
        Ok(self.0.into_iter())
    }
}

#[diagnostic::do_not_recommend]
impl<E, R, D: Decision<E, R>> Decision<E, R> for Result<D, R> {
    const MAX: usize = D::MAX;

    fn into_events(self) -> Result<impl Iterator<Item = E>, R> {
        self?.into_events()
    }
}

/// Returns the function that converts a decision to `nexus::Events`, which holds one event and up to `REST` more.
///
/// `nexus::Events` panics when it overflows. Call this in a constant, so that a decision which might not fit is a
/// compile error instead.
#[track_caller]
pub(crate) const fn bounded<E: nexus::DomainEvent, R, D: Decision<E, R>, const REST: usize>()
-> IntoKernel<E, R, D, REST> {
    assert!(
        D::MAX <= REST + 1,
        "this handler can return more events than its bound; give it `max_events = N`, with the most it returns"
    );
    |decision| {
        let mut events = decision.into_events()?;
        Ok(events.next().map(|first| {
            let mut all = nexus::Events::new(first);
            events.for_each(|event| all.add(event));
            all
        }))
    }
}

pub(crate) type IntoKernel<E, R, D, const REST: usize> = fn(D) -> Result<Option<nexus::Events<E, REST>>, R>;
