//! Decides on a command again when its commit has met a conflict.

use bombay_runtime::platform::Shared;

use crate::Error;
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::bus::interceptor::{Interceptor, Next};
use crate::engine::context::EngineContext;

/// The retries that a command gets on top of `Options::conflict_retries` if it can conflict with the commands of other
/// aggregates, as in a transaction or over a unique value. Such conflicts are no sign of a fault.
pub(crate) const EXTRA_RETRIES: u32 = 16;

/// Sends a command again after a conflict. The aggregate reloads first, so it decides afresh. This is always the
/// innermost interceptor, so the others see one call.
pub(crate) struct RetryOnConflict {
    pub(crate) context: Shared<EngineContext>,
    /// The most retries after a conflict with another writer. One after a restart of the store does not count.
    pub(crate) retries: u32,
}

impl Interceptor for RetryOnConflict {
    async fn intercept(&self, call: &Call, next: Next<'_>) -> Outcome {
        let _with_handler = call.set_with_interceptor(false);
        let incarnation = || self.context.placement.has_leases.then(|| self.context.incarnation());
        let mut left = self.retries;
        loop {
            let before = incarnation();
            match next.run().await {
                Err(Failure::NotSent(Error::Conflict)) if incarnation() != before => {}
                Err(Failure::NotSent(Error::Conflict)) if left > 0 => left -= 1,
                outcome => return outcome,
            }
        }
    }
}
