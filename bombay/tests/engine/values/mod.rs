//! Values of many serde shapes, through the store, the schema lock and GraphQL.

mod exact;
mod lock;
#[cfg(feature = "service")]
mod round_trip;
pub mod zoo;
