//! The edges of the commit path, the consumer runner and the workflow journal: bounds, rare orders of events, and what
//! is left in the store. `.ci/mutants` shows where such a test is missing.

mod commands;
mod dead_letters;
mod journals;
mod runner;
mod window;
