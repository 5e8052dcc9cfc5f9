//! What a service declares to publish integration events.

use crate::{Aggregate, Recorded, Stored};

/// An integration event: a type of its own that other services read, so that the domain's events stay free to change.
///
/// See [`Publishes`] for an example.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an integration event",
    note = "add `impl bombay::integration::Published for {Self}`, with its `NAME`"
)]
pub trait Published: Stored {
    /// The name by which services know the event: 1 to 64 letters, digits, `_`, `-` or `.`. It must never change.
    const NAME: &'static str;
}

/// A bus that turns events of the aggregate `A` into the integration event `E`.
///
/// ```
/// # use book::*;
/// # use bombay::Recorded;
/// # use bombay::integration::{Published, Publishes};
/// # #[derive(serde::Serialize, serde::Deserialize)] struct Available { barcode: u32 }
/// # struct Branch;
/// impl Published for Available {
///     const NAME: &'static str = "book.available";
/// }
///
/// // The bus `Branch` lists `outbox(Book: [Available])`.
/// impl Publishes<Book, Available> for Branch {
///     const TO: &'static [&'static str] = &["catalogue"];
///     fn publish(recorded: &Recorded<Book>) -> Option<Available> {
///         (recorded.event == BookEvent::Returned).then_some(Available { barcode: recorded.id.0 })
///     }
/// }
/// # fn main() {}
/// ```
#[diagnostic::on_unimplemented(
    message = "the bus `{Self}` does not say which events of `{A}` become `{E}`",
    note = "add `impl bombay::integration::Publishes<{A}, {E}> for {Self}`"
)]
pub trait Publishes<A: Aggregate, E: Published> {
    /// The names of the services that the integration event is sent to.
    const TO: &'static [&'static str];

    /// The integration event to publish for `recorded`, if any. This may be called any number of times for one event.
    fn publish(recorded: &Recorded<A>) -> Option<E>;
}

/// A marker type: pass it to [`Options::consumer`](crate::Options::consumer) to set the options of the outbox's
/// consumers, which are named `outbox:RECEIVER`.
///
/// See [`Inbox`](crate::integration::Inbox) for an example.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outbox;
