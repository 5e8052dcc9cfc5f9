//! A stored type with the type itself erased: all that the schema lock and a route need to know of it.

use alloc::string::String;
use alloc::vec::Vec;

use bombay_runtime::__private::cbor::{self, Fault};

use super::codec::{self, Stored};
use super::error::Error;
use super::key::{Key, bytes_of};
use super::shape::Shape;

#[derive(Clone, Copy)]
pub(crate) struct Form {
    pub(crate) shape: fn() -> Shape,
    /// Fails unless the bytes are a value of the type.
    pub(crate) read: fn(&[u8]) -> Result<(), Error>,
    /// Reads a value, and encodes it again.
    pub(crate) rewrite: fn(&[u8]) -> Result<Vec<u8>, Fault>,
}

impl Form {
    pub(crate) const fn of<T: Stored>() -> Self {
        Self {
            shape: Shape::of::<T>,
            read: |bytes| codec::decode::<T>(bytes).map(drop),
            rewrite: |bytes| Ok(cbor::encode_exact(&cbor::decode::<T>(bytes)?, &cbor::decode)?.bytes),
        }
    }
}

/// The type of an id or key, erased.
#[derive(Clone, Copy)]
pub(crate) struct KeyForm {
    pub(crate) shape: fn() -> Shape,
    /// The bytes of the key that a text stands for.
    pub(crate) parse: fn(&str) -> Option<Vec<u8>>,
    /// The text of the key that is stored as exactly these bytes.
    pub(crate) text: fn(&[u8]) -> Option<String>,
    /// The encodings of keys whose text nobody could guess, such as the variants of an enum.
    pub(crate) examples: fn() -> Vec<Vec<u8>>,
    /// Whether the type has no other keys than those.
    pub(crate) is_enumerated: bool,
}

impl KeyForm {
    pub(crate) const fn of<K: Key>() -> Self {
        Self {
            shape: Shape::of_key::<K>,
            parse: |text| K::parse(text).as_ref().map(bytes_of),
            text: |bytes| K::read(bytes).filter(|key| bytes_of(key) == bytes).map(|key| key.text()),
            examples: || K::__examples().iter().map(bytes_of).collect(),
            is_enumerated: K::__IS_ENUMERATED,
        }
    }
}

/// A refusal's type, erased, for a service that shows refusals to its clients. It is empty in a build without one.
#[derive(Clone, Copy)]
pub(crate) struct RefusalForm {
    #[cfg(feature = "service")]
    pub(crate) shown: fn() -> ShownForm,
}

#[cfg(feature = "service")]
pub(crate) struct ShownForm {
    pub(crate) type_id: core::any::TypeId,
    pub(crate) type_name: &'static str,
    pub(crate) stored_shape: fn() -> Shape,
    pub(crate) readable_shape: fn() -> Shape,
    pub(crate) to_json: fn(&[u8]) -> Result<serde_json::Value, String>,
}

impl RefusalForm {
    #[cfg_attr(not(feature = "service"), expect(clippy::extra_unused_type_parameters))]
    pub(crate) const fn of<R: Stored>() -> Self {
        Self {
            #[cfg(feature = "service")]
            shown: || ShownForm {
                type_id: core::any::TypeId::of::<R>(),
                type_name: core::any::type_name::<R>(),
                stored_shape: Shape::of::<R>,
                readable_shape: Shape::readable::<R>,
                to_json: |bytes| super::json::to_finite_json(&codec::decode::<R>(bytes).map_err(|it| it.to_string())?),
            },
        }
    }
}

/// The type of a command that Bombay makes itself, by which its route is found.
#[derive(Clone, Copy)]
pub(crate) struct CommandType {
    pub(crate) id: fn() -> core::any::TypeId,
    pub(crate) name: fn() -> &'static str,
}

impl CommandType {
    pub(crate) const fn of<C: 'static>() -> Self {
        Self { id: core::any::TypeId::of::<C>, name: core::any::type_name::<C> }
    }
}
