//! Runs the interceptors around a transaction.
//!
//! An interceptor sees each command as if it had been sent alone. The interceptors of each command stand around those
//! of the next, with the commit innermost, so any of them can stop the transaction, and each learns how it has ended.

use bombay_runtime::Shared;
use bombay_runtime::platform::{BoxFuture, Mutex};

use crate::Error;
use crate::bus::answer::Outcome;
use crate::bus::call::Call;
use crate::bus::interceptor::{Deliver, Layer, Next};
use crate::bus::transaction::{failure_of_whole, outcome_of_part};

#[derive(Clone, Copy)]
pub(crate) struct Intercepted<'a> {
    pub(crate) transaction: &'a Call,
    pub(crate) layers: &'a [Shared<dyn Layer>],
    pub(crate) coordinator: &'a dyn Deliver,
}

/// What the interceptors of the command at `index` pass it on to.
struct Rest<'a> {
    of: Intercepted<'a>,
    index: usize,
    /// How the whole transaction has ended, if they have passed the command on.
    outcome: Mutex<Option<Outcome>>,
}

impl<'a> Intercepted<'a> {
    /// Runs the interceptors of the commands from `index` on, and returns the outcome of the whole transaction.
    pub(crate) fn run_from(self, index: usize) -> BoxFuture<'a, Outcome> {
        let Some(part) = self.transaction.parts().get(index).filter(|_| !self.layers.is_empty()) else {
            return self.coordinator.deliver(self.transaction);
        };
        Box::pin(async move {
            let rest = Rest { of: self, index, outcome: Mutex::new(None) };
            let own = Next { call: part, layers: self.layers, handler: &rest }.run().await;
            let whole = rest.outcome.lock().take();
            match (own, whole) {
                (own, Some(whole)) if own.is_ok() || own == outcome_of_part(&whole, index) => whole,
                (Err(failure), _) => Err(failure_of_whole(part, failure)),
                (Ok(_), _) => {
                    let what = format!("an interceptor has answered `{}` itself, within a transaction", part.name());
                    Err(Error::Wiring(what).into())
                }
            }
        })
    }
}

impl Deliver for Rest<'_> {
    fn deliver<'a>(&'a self, _: &'a Call) -> BoxFuture<'a, Outcome> {
        Box::pin(async {
            // An interceptor that retries has done so for the last command. If it did for each, the attempts would
            // multiply.
            let is_last = self.index + 1 == self.of.transaction.parts().len();
            let earlier = self.outcome.lock().take().filter(|_| !is_last);
            let whole = match earlier {
                Some(whole) => whole,
                None => self.of.run_from(self.index + 1).await,
            };
            let own = outcome_of_part(&whole, self.index);
            *self.outcome.lock() = Some(whole);
            own
        })
    }
}
