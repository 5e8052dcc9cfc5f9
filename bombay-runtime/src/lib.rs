//! The actor runtime of Bombay. Use it through the `bombay` crate.

#![no_std]
