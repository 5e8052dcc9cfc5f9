//! What an application holds: the [`Bus`](bus::Bus), with all its methods in `bus`, and the handles that they return.
//!
//! `rows` and `inspect` hold the handles for the `service` module, which reads the store only through them.

pub(crate) mod bus;
pub(crate) mod dead_letters;
#[cfg(feature = "service")]
pub(crate) mod gates;
pub(crate) mod history;
pub(crate) mod import;
#[cfg(feature = "service")]
pub(crate) mod inspect;
pub(crate) mod query;
pub(crate) mod request;
#[cfg(feature = "service")]
pub(crate) mod rows;
pub(crate) mod schedule;
pub(crate) mod tenants;
#[cfg(feature = "tower")]
pub(crate) mod tower;
pub(crate) mod transaction;
pub(crate) mod view;
pub(crate) mod walk;
pub(crate) mod workflow;
