//! A KERI identity: a log of signed events, in which each set of keys commits to the next.
//!
//! [`keri`] reads messages, [`identity`] decides on them, and [`keeper`] is the actor that hosts one
//! identity. None of them knows which platform it is on. [`tour`] is what every platform runs.

#![no_std]
#![allow(missing_docs)]

extern crate alloc;

pub mod identity;
pub mod keeper;
pub mod keri;
pub mod refusal;
#[cfg(feature = "bus")]
pub mod registry;
mod rules;
pub mod state;
pub mod tour;
