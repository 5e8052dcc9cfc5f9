//! The traits that Bombay's macros implement. Use them to write an aggregate, saga or projection by hand, or in code
//! that is generic over a bus. A program that uses the macros needs none of this.
//!
//! Only generated code implements `CommandBus`, and the traits that say what a bus has (`HandledBy`, `AnsweredBy`,
//! `HostedBy`, `KeptBy`, `RunBy` and `SliceOf`), so use those as bounds. The others can be implemented by hand, as the
//! book's page "Without the macros" explains. Here, an aggregate that was written for the [`nexus`](crate::nexus)
//! kernel gets what a bus needs of it:
//!
//! ```
//! # use bombay::nexus::{self, Handle};
//! # use bombay::wiring::{Decided, Handles, KeyBytes};
//! # use bombay::{Never, testing::AggregateTest};
//! # #[derive(bombay::Event, Debug, PartialEq, serde::Serialize, serde::Deserialize)] enum Counted { Up }
//! # #[derive(Debug)] struct Count(u32);
//! # impl nexus::AggregateState for Count { type Event = Counted;
//! #     fn initial() -> Self { Self(0) } fn apply(self, _: &Counted) -> Self { Self(self.0 + 1) } }
//! # struct Bump;
//! # struct Counter;
//! # impl nexus::Aggregate for Counter { type State = Count; type Error = Never; type Id = KeyBytes; }
//! # impl Handle<Bump> for Counter { fn handle(_: &Count, _: Bump) -> Result<Option<nexus::Events<Counted>>, Never> {
//! #     Ok(Some(nexus::events![Counted::Up])) } }
//! impl bombay::Target for Counter {
//!     const NAME: &'static str = "counter";
//!     type Id = u8;
//!     type Refusal = Never;
//! }
//!
//! impl bombay::Aggregate for Counter {
//!     const ALWAYS_EXISTS: bool = true;
//! }
//!
//! impl Handles<Bump> for Counter {
//!     const COMMAND: &'static str = "Bump";
//!
//!     fn decide(state: &Count, command: Bump, decided: &mut Decided<Self>) {
//!         decided.record(Self::handle(state, command));
//!     }
//! }
//! # fn main() { AggregateTest::<Counter>::given([]).when(Bump).then([Counted::Up]); }
//! ```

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
