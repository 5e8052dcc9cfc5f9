//! The identity, under whichever tier's feature is on.
//!
//! keri-logs.json and edge-logs.json were generated with keripy 1.1.17, the second by edge-logs.py. Each `state`
//! is the key state that keripy itself reaches on `messages`, or null where it accepts none.

mod cases;
mod command_line;
mod forms;
mod heap;
mod rules;
mod stream;
mod tiers;
