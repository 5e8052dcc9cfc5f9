//! The stand-in for `Trace` in a build without the `tracing` feature. It is zero-sized and does nothing.

use crate::ActorId;

pub struct Trace;

impl Trace {
    pub fn none() -> Self {
        Self
    }

    #[inline]
    pub fn current() -> Self {
        Self
    }

    #[inline]
    pub fn ends_chain(&self) -> bool {
        false
    }

    #[inline(always)]
    pub fn in_span<F: Future>(self, _: ActorId, handler: F) -> F {
        handler
    }
}
