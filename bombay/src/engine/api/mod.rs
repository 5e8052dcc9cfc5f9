//! What an application holds: the [`Bus`](bus::Bus), with all its methods in `bus`, and the handles that they return.
//!
//! `controls`, `gates`, `inspect`, `location`, `rows` and `transfers` hold the handles through which the `service` module
//! reaches the store.

pub(crate) mod blobs;
pub(crate) mod bus;
#[cfg(feature = "service")]
pub(crate) mod controls;
pub(crate) mod dead_letters;
#[cfg(feature = "service")]
pub(crate) mod gates;
pub(crate) mod history;
pub(crate) mod import;
#[cfg(feature = "service")]
pub(crate) mod inspect;
#[cfg(feature = "service")]
pub(crate) mod location;
pub(crate) mod query;
pub(crate) mod request;
#[cfg(feature = "service")]
pub(crate) mod rows;
pub(crate) mod schedule;
#[cfg(feature = "postgres")]
pub(crate) mod select;
pub(crate) mod tenants;
#[cfg(feature = "tower")]
pub(crate) mod tower;
pub(crate) mod transaction;
#[cfg(feature = "service")]
pub(crate) mod transfers;
pub(crate) mod view;
pub(crate) mod walk;
pub(crate) mod workflow;
