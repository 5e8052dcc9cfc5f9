//! Real Zenoh sessions, on loopback.

mod rig;
mod transport;
