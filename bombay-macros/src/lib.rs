//! The macros of Bombay. Use them through the `bombay` crate.
