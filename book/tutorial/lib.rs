//! The tutorial's domain, a lending library, for the samples on other pages.

mod book;
mod library;
mod loan;
mod member;

pub use self::{book::*, library::*, loan::*, member::*};

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
