//! The trace of a build without `tracing`, which takes no space and no time.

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

    #[inline(always)]
    pub fn in_span<F: Future>(self, _: ActorId, handler: F) -> F {
        handler
    }
}
