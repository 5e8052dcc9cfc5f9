//! The traits that the macros implement, for an aggregate, saga or projection that is written by hand, and for
//! code that is generic over a bus. A program that uses the macros needs none of this.

pub use crate::domain::aggregate::{Answers, Decided, Handles, Policy, Snapshots};
pub use crate::domain::deadline::DeadlineHandler;
pub use crate::domain::decision::Decision;
pub use crate::domain::event::{EventKind, Payload, Upcast};
pub use crate::domain::key::KeyBytes;
pub use crate::domain::projection::Folds;
pub use crate::domain::saga::{Awaits, EveryEvent, Reactor, Reacts, Sends};
#[cfg(feature = "engine")]
pub use crate::engine::wiring::{
    AnsweredBy, CommandBus, CommandLayout, HandledBy, HostedBy, KeptBy, ProjectionWiring, ReactorWiring, RunsOn,
    SagaWiring, SinkWiring, Wiring,
};
