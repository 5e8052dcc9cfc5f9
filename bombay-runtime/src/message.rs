//! What an actor's message enum is, and how it is stored in a mailbox.

/// The enum of all the messages that an actor takes. Implement this trait with `#[derive(Msg)]`.
///
/// A mailbox stores each message as a [`Msg::Slot`]: a copy of the enum in which the derive has boxed each variant that
/// is over the size budget, 64 bytes by default. One large variant therefore does not make every queued message large,
/// and the handler still matches on the enum as it was written.
///
/// ```
/// # use {bombay_macros::Msg, bombay_runtime::{self as bombay, *}};
/// #[derive(Msg)]
/// # #[msg(crate = bombay)]
/// enum DiskMsg {
///     Flush(Reply<()>),
///     Write([u8; 4096]),
/// }
///
/// let boxed: Vec<_> = DiskMsg::VARIANTS.iter().filter(|variant| variant.boxed).map(|variant| variant.name).collect();
/// assert_eq!(boxed, ["Write"]);
/// ```
///
/// The slot's size is checked at compile time, against the budget or against a bound that you set. This enum exceeds
/// its bound, so it does not compile:
///
/// ```compile_fail,E0080
/// # extern crate bombay_runtime as bombay;
/// # use bombay::*;
/// # use bombay_macros::Msg;
/// #[derive(Msg)]
/// #[msg(slot = 16)]
/// enum Shape {
///     Line([u64; 4]),
/// }
/// # fn main() {}
/// ```
#[diagnostic::on_unimplemented(message = "`{Self}` is not a message enum", note = "add `#[derive(bombay::Msg)]` to it")]
pub trait Msg: Sized {
    /// The form in which a mailbox stores the message.
    type Slot;

    /// Each variant's size, and whether it is boxed, in the order of declaration.
    const VARIANTS: &'static [VariantLayout] = &[];

    /// Converts the message to the form in which a mailbox stores it.
    fn pack(self) -> Self::Slot;

    /// Gives back the message that was packed.
    fn unpack(slot: Self::Slot) -> Self;
}

/// How one variant of a [`Msg`] is stored.
///
/// See [`Msg`] for an example.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct VariantLayout {
    /// The variant's name.
    pub name: &'static str,
    /// The size of the variant's fields together, before any boxing.
    pub bytes: usize,
    /// Whether the mailbox stores the variant's fields in a box.
    pub boxed: bool,
}

impl VariantLayout {
    /// Describes a variant, for a [`Msg`] that is implemented by hand.
    pub const fn new(name: &'static str, bytes: usize, boxed: bool) -> Self {
        Self { name, bytes, boxed }
    }
}
