//! An actor's messages.

use framework::{Msg, Reply};

crate::shadows::shadow_the_prelude!();

/// What a till is told.
#[derive(Msg)]
#[msg(crate = framework)]
#[allow(clippy::large_enum_variant)]
pub enum TillMsg {
    /// Takes this many cents.
    #[msg(from)]
    Take(u64),
    /// Asks for the sum.
    Sum(Reply<u64>),
    /// Prints a receipt.
    Print([u8; 4096]),
    /// Closes for the day.
    Close,
}
