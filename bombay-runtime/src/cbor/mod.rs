//! Encodes the application's values as CBOR, the same way for a remote message as for a stored event.
//!
//! It uses ciborium, which writes unit as null. cbor4ii writes unit as an empty array, which would silently turn a JSON
//! null into `[]`.

mod lossless;

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use ciborium::{de, ser};
use serde::Serialize;
use serde::de::DeserializeOwned;

const NULL: u8 = 0xF6;

/// Why a value could not be encoded or decoded.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The value is nested too deeply for the reader.
    #[error("it is nested too deeply")]
    TooDeep,
    /// Any other failure, with its description.
    #[error("{0}")]
    Other(String),
}

/// Encodes a value that is known to hold no `Some(None)` or `Some(())`, which would read back as `None`.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::with_capacity(128);
    match ciborium::into_writer(value, &mut bytes) {
        Ok(()) => Ok(bytes),
        Err(ser::Error::Value(cause)) => Err(Fault::Other(cause)),
        Err(cause) => Err(Fault::Other(cause.to_string())),
    }
}

/// Encodes a value, or fails if it holds a `Some(None)` or `Some(())`, which would read back as `None`.
pub fn encode_lossless<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, Fault> {
    let bytes = encode(value)?;
    if bytes.contains(&NULL) {
        lossless::check(value).map_err(|cause| Fault::Other(cause.to_string()))?;
    }
    Ok(bytes)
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
        de::Error::Syntax(_) | de::Error::Io(_) => Fault::Other("it is not whole CBOR".into()),
    })
}
