//! The macros of Bombay. Use them through the `bombay` crate.

mod msg;

/// Makes an enum an actor's message type.
///
/// A variant whose fields take more than the budget is boxed in the mailbox, alone. The handler still
/// matches on the enum as written.
///
/// | on the enum | effect |
/// |---|---|
/// | `#[msg(budget = N)]` | the bytes that a variant may take inline; 64 by default |
/// | `#[msg(strict)]` | a variant over the budget is a compile error instead of being boxed |
/// | `#[msg(slot = N)]` | the bytes that a whole mailbox slot may take; by default the budget and the tags |
/// | `#[msg(crate = path)]` | where to find `bombay`, if the dependency is renamed |
///
/// | on a variant | effect |
/// |---|---|
/// | `#[msg(boxed)]` | boxes it whatever its size |
/// | `#[msg(from)]` | converts its one field to and from the enum, for a `Recipient` or for queries |
///
/// A variant that mentions a generic parameter cannot be measured here, so it stays inline unless it is
/// marked. Its size is checked when the program is built.
#[proc_macro_derive(Msg, attributes(msg))]
pub fn derive_msg(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    msg::derive(input.into()).into()
}
