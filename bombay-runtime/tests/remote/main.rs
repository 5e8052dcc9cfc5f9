//! Real Zenoh sessions, on loopback.

extern crate bombay_runtime as bombay;

mod actors;
mod ledger;
mod process;
mod rig;
mod tls;
mod transport;
mod wire;
