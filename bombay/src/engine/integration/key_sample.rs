//! Tells whether two services' types of key are stored alike.
//!
//! A key travels as its bytes, and those of a `u32` are also an `i32` or a `String`, with another meaning. A type has no
//! name that two programs could compare, so each says what it makes of the same few texts.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::Key;
use crate::domain::key::bytes_of;
use crate::engine::panic_to_error;

/// These are part of the wire format.
const TEXTS: [&str; 5] = ["1", "1/1", "1/1/1", "true", "00000000-0000-0000-0000-000000000001"];

/// The bytes of the key that each of [`TEXTS`] stands for, if the type has such a key.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct KeySample(Vec<Option<ByteBuf>>);

impl KeySample {
    pub(crate) fn of<K: Key>() -> Self {
        let bytes = |text| panic_to_error(|| Ok(K::parse(text).map(|key| bytes_of(&key).into()))).ok()?;
        Self(TEXTS.map(bytes).into())
    }

    /// Whether one text is a key of both types, with other bytes. Types that share no text cannot be told apart.
    pub(super) fn contradicts(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|pair| matches!(pair, (Some(own), Some(other)) if own != other))
    }
}
