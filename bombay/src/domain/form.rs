//! A stored type with the type itself erased: all that the schema lock needs to know of it.

use alloc::vec::Vec;

use bombay_runtime::__private::cbor::{self, Fault};

use super::codec::Stored;
use super::shape::Shape;

#[derive(Clone, Copy)]
pub(crate) struct Form {
    pub(crate) shape: fn() -> Shape,
    /// Reads a value, and encodes it again.
    pub(crate) rewrite: fn(&[u8]) -> Result<Vec<u8>, Fault>,
}

impl Form {
    pub(crate) const fn of<T: Stored>() -> Self {
        Self {
            shape: Shape::of::<T>,
            rewrite: |bytes| Ok(cbor::encode_exact(&cbor::decode::<T>(bytes)?, &cbor::decode)?.bytes),
        }
    }
}
