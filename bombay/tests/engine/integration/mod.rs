//! Events, mirrors and commands between services, on real sessions. Run these under `.ci/with-postgres`.

mod commands;
mod delivery;
mod failures;
pub mod fixture;
mod frames;
mod mirrors;
pub mod offices;
mod replicas;
mod restores;
#[cfg(feature = "service")]
mod service;
pub mod services;
mod wiring;
