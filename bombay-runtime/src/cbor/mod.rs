//! Encodes the application's values as CBOR, the same way for a remote message as for a stored event.
//!
//! It uses ciborium, which writes unit as null. cbor4ii writes unit as an empty array, which would silently turn a JSON
//! null into `[]`.

mod exact;
mod fingerprint;

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use ciborium::{de, ser};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::exact::{Exact, encode_exact, fingerprint, is_unread, not_finite};

/// The name of a newtype whose content is known only by its CBOR. Its form for JSON may depend on more than the value, as
/// that of a personal value does on its key, so two of them are not compared by that.
pub const OPAQUE_NEWTYPE: &str = "$bombay::Opaque";

/// Why a value could not be encoded or decoded.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The value is nested too deeply for the reader.
    #[error("it is nested too deeply")]
    TooDeep,
    /// The bytes end before the value does, or are no CBOR.
    #[error("it is not whole CBOR")]
    Incomplete,
    /// Any other failure, with its description.
    #[error("{0}")]
    Other(String),
}

/// Encodes a value that is known to read back unchanged. An application's value needs [`encode_exact`].
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::with_capacity(128);
    match ciborium::into_writer(value, &mut bytes) {
        Ok(()) => Ok(bytes),
        Err(ser::Error::Value(cause)) => Err(Fault::Other(cause)),
        Err(cause) => Err(Fault::Other(cause.to_string())),
    }
}

/// Reads the first value in `bytes`.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Fault> {
    // ciborium refuses some strings that do not fit its scratch buffer, so the buffer is as large as the input.
    let (mut small, mut large) = ([0; 512], Vec::new());
    let buffer = if bytes.len() <= small.len() {
        &mut small[..]
    } else {
        large.resize(bytes.len(), 0);
        &mut large[..]
    };
    de::from_reader_with_buffer(bytes, buffer).map_err(|cause| match cause {
        de::Error::RecursionLimitExceeded => Fault::TooDeep,
        de::Error::Semantic(_, cause) => Fault::Other(cause),
        de::Error::Syntax(_) | de::Error::Io(_) => Fault::Incomplete,
    })
}
