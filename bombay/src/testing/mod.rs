//! Tools for testing a domain and its bus.

mod aggregate;
mod clock;
mod difference;
mod personal;
mod saga;
pub(crate) mod schema;
mod workflow;

pub use self::aggregate::AggregateTest;
pub use self::clock::TestClock;
pub use self::saga::SagaTest;
pub use self::schema::assert_schema;
pub use self::workflow::{WorkflowTest, assert_replays};
#[cfg(feature = "simulation")]
pub use crate::simulation::{Simulation, workload::Simulated};
