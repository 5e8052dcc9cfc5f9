//! Time in the engine: what time it is, what is due when, and waiting for it.

pub(crate) mod backoff;
pub(crate) mod clock;
pub(crate) mod cron;
pub(crate) mod due;
pub(crate) mod hlc;
pub(crate) mod timer;
