//! Handling a command: the router takes it through the interceptors to its aggregate, effect or workflow, which
//! commits the answer before the sender gets it.

pub(crate) mod accumulators;
pub(crate) mod activity;
pub(crate) mod aggregate;
pub(crate) mod blobs;
pub(crate) mod conflicts;
pub(crate) mod effect;
pub(crate) mod expires;
#[cfg(feature = "metrics")]
mod meter;
pub(crate) mod router;
mod side_tables;
pub(crate) mod swap;
pub(crate) mod tell;
pub(crate) mod transaction;
pub(crate) mod unique;
pub(crate) mod workflow;

use crate::Target;

/// A command that the bus `B` routes. Routing one command twice does not compile, since it implements this trait twice.
#[diagnostic::on_unimplemented(
    message = "the bus `{B}` does not route the command `{Self}`",
    label = "no route on `{B}`",
    note = "list `{Self}` under its target in `routes(..)`, `effects(..)` or `remotes(..)`, or include the slice that does"
)]
pub trait HandledBy<B> {
    /// The aggregate or effect that handles the command.
    type Target: Target;
}
