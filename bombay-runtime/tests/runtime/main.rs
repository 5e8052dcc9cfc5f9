//! The runtime's behaviour, through its public interface. Most tests run on a paused clock, where a wait
//! that would never end shows as a timeout at once.

#![cfg(all(feature = "multi-thread", not(bombay_loom)))]

extern crate bombay_runtime as bombay;

mod derive;
mod entities;
mod probe;
