//! Tools for testing a domain and its bus.

mod aggregate;
mod clock;
mod difference;
mod saga;
pub(crate) mod schema;

pub use self::aggregate::AggregateTest;
pub use self::clock::TestClock;
pub use self::saga::SagaTest;
pub use self::schema::assert_schema;
#[cfg(feature = "simulation")]
pub use crate::simulation::{Simulation, workload::Simulated};
