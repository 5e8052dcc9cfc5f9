//! The types by which a bus declares its aggregates, routes and consumers. [`#[command_bus]`](macro@crate::command_bus)
//! generates the code that uses them.
//!
//! Wiring starts nothing. It makes a plan, from which a bus is opened or a diagram drawn.

mod consumers;
mod content;
pub(crate) mod diagram;
#[cfg(feature = "multi-thread")]
pub(crate) mod integration;
pub(crate) mod plan;
pub(crate) mod schema;
pub(crate) mod slices;
mod targets;
mod workflow;

use bombay_runtime::{MaybeSend, MaybeSync};

pub use self::consumers::{ProjectionWiring, ReactorWiring, SagaWiring, SinkWiring};
pub use self::diagram::CommandLayout;
#[cfg(feature = "multi-thread")]
pub use self::integration::RemoteWiring;
use self::plan::Plan;
pub use self::slices::{Claim, HasServicePart, SliceOf};
pub use self::targets::{AggregateWiring, EffectWiring};
pub use self::workflow::RunBy;
pub use super::command::aggregate::{Answering, Handler, Host, QueryReply, QueryTenant, Routes, answer};
pub use super::command::{HandledBy, TargetOf};
pub use super::consumer::workflow::definition::{AskedBy, ChildOf, Declarations, HeardBy, SignalOf};
use crate::{Aggregate, IdOf, Projection};

/// A type that declares a bus. Only [`#[command_bus]`](macro@crate::command_bus) implements this trait.
pub trait CommandBus: Sized + 'static {
    /// The values that the bus holds: a [`Host`] for each aggregate, and each value that handles effects or is a sink.
    #[doc(hidden)]
    type Parts: MaybeSend + MaybeSync + 'static;

    /// Registers everything on the bus.
    #[doc(hidden)]
    fn wire(wiring: &mut Wiring<Self>);
}

/// Collects the routes and consumers of the bus `B`.
pub struct Wiring<B: CommandBus>(pub(super) Plan<B::Parts>);

impl<B: CommandBus> Wiring<B> {
    pub(crate) fn plan() -> Plan<B::Parts> {
        let mut wiring = Self(Plan::default());
        B::wire(&mut wiring);
        #[cfg(feature = "multi-thread")]
        wiring.0.gather_services();
        wiring.0
    }
}

/// A query that the bus `B` routes.
#[diagnostic::on_unimplemented(
    message = "the bus `{B}` does not route the query `{Self}`",
    label = "no route on `{B}`",
    note = "add `{Self}` to its aggregate's list in `#[command_bus(queries(..))]`"
)]
pub trait AnsweredBy<B: CommandBus> {
    /// The aggregate that answers the query.
    type Target: Aggregate;
    /// The type of the query's answer.
    type Answer;

    /// Passes the query to its aggregate's [`Host::query`].
    #[doc(hidden)]
    fn send<'a>(
        self,
        parts: &'a B::Parts,
        tenant: QueryTenant<'a>,
        id: &IdOf<Self::Target>,
    ) -> Answering<'a, Self::Answer>;
}

/// An aggregate that the bus `B` hosts.
#[diagnostic::on_unimplemented(
    message = "the bus `{B}` does not host the aggregate `{Self}`",
    label = "needs `{Self}` on `{B}`",
    note = "add `{Self}: [..]` to `#[command_bus(routes(..))]`"
)]
pub trait HostedBy<B>: Aggregate {}

/// A projection that the bus `B` keeps.
#[diagnostic::on_unimplemented(
    message = "the bus `{B}` does not keep the projection `{Self}`",
    label = "not on `{B}`",
    note = "list `{Self}` in `projections(..)` or `mirrors(..)`, or include the slice that does"
)]
pub trait KeptBy<B>: Projection {}

/// A saga, pure reactor or projection whose sources and commands are all on the bus `B`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a saga nor a projection",
    note = "put `#[bombay::saga(..)]` or `#[bombay::projection(..)]` on an `impl {Self}` block"
)]
pub trait RunsOn<B: CommandBus> {
    /// The stored name of the saga, reactor or projection.
    const NAME: &'static str;
    /// The version of a projection, since several versions can run side by side. It is zero for a saga or reactor.
    const VERSION: u32 = 0;

    /// Registers the saga, reactor or projection, and its handlers.
    fn wire(wiring: &mut Wiring<B>);
}
