//! What a service declares to publish integration events.

use crate::{Aggregate, Recorded, Stored};

/// An integration event: a type of its own that other services read, so that the domain's events stay free to change.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integration event",
    note = "add `impl bombay::integration::Published for {Self}`, with its `NAME`"
)]
pub trait Published: Stored {
    /// The name by which services know it: 1 to 64 letters, digits, `_`, `-` or `.`. It can never change.
    const NAME: &'static str;
}

/// A bus that turns events of the aggregate `A` into the integration event `E`.
#[diagnostic::on_unimplemented(
    message = "the bus `{Self}` does not say which events of `{A}` become `{E}`",
    note = "add `impl bombay::integration::Publishes<{A}, {E}> for {Self}`"
)]
pub trait Publishes<A: Aggregate, E: Published> {
    /// The names of the services that get it.
    const TO: &'static [&'static str];

    /// What to publish for `recorded`, if anything. It may be called any number of times for one event.
    fn publish(recorded: &Recorded<A>) -> Option<E>;
}

/// Stands for the consumers `outbox:RECEIVER` in [`Options::consumer`](crate::Options::consumer).
#[derive(Debug)]
#[non_exhaustive]
pub struct Outbox;
