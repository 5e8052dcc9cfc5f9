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

/// Holds if `Self`, the target that a bus routes the command `C` to, is the target `T` that its sender declares. It
/// stands for the bound `Target = T`, whose compile error cannot be given a message.
#[diagnostic::on_unimplemented(
    message = "the bus routes `{C}` to `{Self}`, not to `{T}`",
    label = "sends `{C}` to `{T}`",
    note = "list `{C}` under `{Self}` in its `sends(..)`"
)]
pub trait TargetOf<C, T> {}

#[diagnostic::do_not_recommend]
impl<C, T> TargetOf<C, T> for T {}
