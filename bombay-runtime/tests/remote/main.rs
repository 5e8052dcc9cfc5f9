//! Tests of remote actors and their transport, with real Zenoh sessions on loopback.

extern crate bombay_runtime as bombay;

mod actors;
mod harness;
mod ledger;
mod process;
mod tls;
mod transport;
mod wire;
