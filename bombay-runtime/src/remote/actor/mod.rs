//! Remote actors, on top of the transport. Each incoming frame is decoded into the message that a local sender would
//! have sent, and enters the same mailbox.

mod cbor;
pub mod derived;
mod error;
mod frame;
mod reference;
mod serve;

use alloc::string::String;
use core::fmt::Write;

pub use derived::RemoteMsg;
pub use error::{Ended, Rejection, RemoteError};
pub use reference::RemoteRef;
pub use serve::Served;

use super::NodeError;
use super::network::is_plain;

const MAX_NAME: usize = 512;

/// Returns the transport key for an actor's name. It escapes whatever Zenoh could read as syntax, and `%` itself, so
/// that no two names share a key.
fn key(name: &str) -> Result<String, NodeError> {
    if !(1..=MAX_NAME).contains(&name.len()) {
        return Err(NodeError::Name(alloc::format!(
            "a name is 1 to {MAX_NAME} bytes, and this one has {}",
            name.len()
        )));
    }
    let mut key = String::from("actor/");
    for byte in name.bytes() {
        let _ = if is_plain(byte) { key.write_char(byte.into()) } else { write!(key, "%{byte:02X}") };
    }
    Ok(key)
}
