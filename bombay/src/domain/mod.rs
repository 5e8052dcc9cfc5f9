//! Events, aggregates, sagas and projections as pure code, built on the traits of the `nexus` crate (the kernel).
//!
//! Nothing here needs `std`, a clock or a store.

// Much of this module is called only by the engine, and so is unused in a build without it.
#![cfg_attr(not(feature = "engine"), allow(dead_code))]

pub(crate) mod accumulator;
pub(crate) mod aggregate;
pub(crate) mod blob;
pub(crate) mod call;
pub(crate) mod codec;
pub(crate) mod deadline;
pub(crate) mod decision;
pub(crate) mod digest;
pub(crate) mod effect;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod failed;
pub(crate) mod form;
pub(crate) mod index;
pub(crate) mod intents;
#[cfg(feature = "service")]
pub(crate) mod json;
pub(crate) mod key;
pub(crate) mod key_range;
pub(crate) mod key_ranges;
pub(crate) mod metadata;
#[cfg(feature = "service")]
pub(crate) mod notation;
pub(crate) mod order;
#[cfg(feature = "engine")]
pub(crate) mod personal;
pub(crate) mod projection;
pub(crate) mod recorded;
pub(crate) mod refusal;
pub(crate) mod saga;
pub(crate) mod sender;
pub(crate) mod shape;
pub(crate) mod tenant;
pub(crate) mod time;
pub(crate) mod unique;
mod variant;
