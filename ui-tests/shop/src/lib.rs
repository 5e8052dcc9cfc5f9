//! A small domain that uses every macro under the strictest conditions: no `std`, a renamed
//! `bombay`, the prelude's names shadowed, and lints denied. The cases build on it.

#![no_std]
#![forbid(unsafe_code)]
#![deny(warnings, missing_docs, unreachable_pub, unused_qualifications, clippy::pedantic)]

#[cfg(feature = "bus")]
mod bus;
#[cfg(feature = "bus")]
mod checkout;
mod followers;
mod messages;
mod order;
mod shadows;
mod stock;

#[cfg(feature = "bus")]
pub use self::{bus::*, checkout::*};
pub use self::{followers::*, messages::*, order::*, stock::*};
