//! The bus and its engine, from the outside. Most tests run on every store.
//!
//! Those that need a PostgreSQL server are behind `cluster`, since the fines turn `postgres` on in a plain `cargo test`.

#[macro_use]
mod site;

mod bank;
mod boundary;
mod change;
#[cfg(all(unix, feature = "cluster"))]
mod chaos;
#[cfg(feature = "cluster")]
mod cluster;
mod commands;
mod consumers;
mod disk;
mod edges;
mod export;
mod failing_disk;
mod files;
mod fixture;
mod given_when_then;
#[cfg(feature = "cluster")]
mod integration;
mod interceptors;
mod kernel;
#[cfg(feature = "cluster")]
mod long_keys;
mod long_reads;
mod metadata;
#[cfg(all(feature = "personal", feature = "cluster", feature = "service"))]
mod personal;
mod pipeline;
#[cfg(feature = "cluster")]
mod postgres;
mod projections;
mod refusal_marks;
#[cfg(feature = "cluster")]
mod rewind;
mod rollback;
mod sagas;
mod schedules;
#[cfg(feature = "service")]
mod service;
mod shop;
mod slices;
mod snapshots;
mod stalls;
mod tenants;
mod values;
mod views;
mod workflows;
