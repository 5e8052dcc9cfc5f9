//! What the engine stores, and how it is read back.
//!
//! The log has two kinds of record. An *event* belongs to the stream of an aggregate or saga, and has a version there.
//! A *note* stands in the log only, and tells a consumer that something has happened, such as a deadline that has
//! fired, a refusal of a saga's command, or an event from another service. `StreamKind` lists them all.

pub(crate) mod accumulator;
#[cfg(feature = "service")]
pub(crate) mod action;
pub(crate) mod backfill;
pub(crate) mod blob;
pub(crate) mod call;
pub(crate) mod cause;
mod compact;
pub(crate) mod decoded;
pub(crate) mod firing;
pub(crate) mod fold;
#[cfg(feature = "service")]
pub(crate) mod folded;
pub(crate) mod idempotency;
pub(crate) mod inbound;
pub(crate) mod owners;
mod provenance;
pub(crate) mod record;
pub(crate) mod rewind;
pub(crate) mod schedule;
pub(crate) mod snapshot;
pub(crate) mod timed;
pub(crate) mod tombstone;
pub(crate) mod workflow;

/// The name that takes the place of an aggregate's in the streams of scheduled commands and failed told commands. It is
/// also the name of the consumer that sends those commands.
pub(crate) const BUS: &str = "bus";
