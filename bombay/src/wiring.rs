//! The traits that Bombay's macros implement. Use them to write an aggregate, saga or projection by hand, or in code
//! that is generic over a bus. A program that uses the macros needs none of this.

pub use crate::domain::aggregate::{Answers, Decided, Handles, Policy, Snapshots};
pub use crate::domain::deadline::DeadlineHandler;
pub use crate::domain::decision::Decision;
pub use crate::domain::effect::Performs;
pub use crate::domain::event::{EventKind, Payload, Upcast};
pub use crate::domain::key::KeyBytes;
pub use crate::domain::projection::Folds;
pub use crate::domain::saga::{Awaits, EveryEvent, Reactor, Reacts, Sends};
#[cfg(feature = "engine")]
pub use crate::engine::wiring::{
    AnsweredBy, CommandBus, CommandLayout, HandledBy, HostedBy, KeptBy, ProjectionWiring, ReactorWiring, RunBy, RunsOn,
    SagaWiring, SinkWiring, SliceOf, Wiring,
};
