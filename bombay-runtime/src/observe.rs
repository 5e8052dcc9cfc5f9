//! What follows a message from its sender to its handler.

/// The sender's place in a trace.
pub struct Trace;

impl Trace {
    pub fn none() -> Self {
        Self
    }

    pub fn here() -> Self {
        Self
    }
}
