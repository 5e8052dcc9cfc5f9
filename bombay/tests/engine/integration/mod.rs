//! Integration events between services, on real sessions. Run these under `.ci/with-postgres`.

mod delivery;
mod failures;
pub mod fixture;
mod frames;
mod replicas;
pub mod services;
mod wiring;
