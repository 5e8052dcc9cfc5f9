//! Encodes and decodes the content of an enum's variant without the variant's name.
//!
//! Bombay stores the name beside the content, so that renaming a variant in Rust leaves the
//! stored bytes readable.

use alloc::string::ToString;
use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;

use bombay_runtime::__private::cbor::{self, Exact, Fault};
use serde::de::value::{EnumAccessDeserializer, U64Deserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, EnumAccess, SeqAccess, VariantAccess, Visitor};

use super::codec::{self, Stored};
use super::error::Error;

const EMPTY_MAP: &[u8] = &[0xA0];
const MAP_OF_ONE: u8 = 0xA1;
/// The first bytes of a CBOR array of two items: the array's header, and the header of a four-byte number.
const PAIR: [u8; 2] = [0x82, 0x1A];

/// Encodes the content of `value`'s variant. Returns it with the copy that `read` makes of it.
pub(super) fn encode<E: Stored>(value: &E, read: &codec::Read<'_, E>) -> Result<(Vec<u8>, E), Error> {
    let Exact { mut bytes, copy, .. } = codec::encode_exact(value, &|whole| read(content(whole)?))?;
    match content(&bytes).map_err(|cause| Error::Unstorable(cause.to_string()))? {
        EMPTY_MAP => bytes = EMPTY_MAP.to_vec(),
        content => drop(bytes.drain(..bytes.len() - content.len())),
    }
    codec::check_limits(&bytes)?;
    Ok((bytes, copy))
}

/// The part of an encoded variant that follows its name.
fn content(whole: &[u8]) -> Result<&[u8], Fault> {
    // A variant with content is encoded as a map from its name to that content.
    match whole {
        [MAP_OF_ONE, short @ 0x60..=0x77, rest @ ..] => Ok(&rest[usize::from(short - 0x60)..]),
        [MAP_OF_ONE, 0x78, length, rest @ ..] => Ok(&rest[usize::from(*length)..]),
        [MAP_OF_ONE, ..] => Err(Fault::Other("a variant whose name is over 255 bytes long".into())),
        // A unit variant is stored as an empty map, so that it can later gain fields that have defaults.
        _ => Ok(EMPTY_MAP),
    }
}

/// Decodes `content` as the variant of `E` with this index.
pub(super) fn decode<E: Stored>(index: usize, content: &[u8]) -> Result<E, Fault> {
    // ciborium cannot decode with a `DeserializeSeed`, so the index is passed in the data, in front of the content.
    let pair = [&PAIR[..], &(index as u32).to_be_bytes(), content].concat();
    cbor::decode(&pair).map(|Indexed(value)| value)
}

/// An enum that is read from a pair of a variant's index and its content.
struct Indexed<E>(E);

impl<'de, E: Deserialize<'de>> Deserialize<'de> for Indexed<E> {
    fn deserialize<D: Deserializer<'de>>(pair: D) -> Result<Self, D::Error> {
        pair.deserialize_tuple(2, Content(0, PhantomData)).map(Self)
    }
}

/// Reads the content of one variant of `E`. The `usize` is the variant's index.
struct Content<E>(usize, PhantomData<E>);

impl<'de, E: Deserialize<'de>> Visitor<'de> for Content<E> {
    type Value = E;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an index and a variant's content")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<E, A::Error> {
        let index = pair.next_element()?.unwrap_or_default();
        pair.next_element_seed(Self(index, PhantomData))?.ok_or_else(|| de::Error::invalid_length(1, &self))
    }
}

impl<'de, E: Deserialize<'de>> DeserializeSeed<'de> for Content<E> {
    type Value = E;

    fn deserialize<D: Deserializer<'de>>(self, content: D) -> Result<E, D::Error> {
        E::deserialize(EnumAccessDeserializer::new(Variant { index: self.0, content }))
    }
}

struct Variant<D> {
    index: usize,
    content: D,
}

impl<'de, D: Deserializer<'de>> EnumAccess<'de> for Variant<D> {
    type Error = D::Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), D::Error> {
        Ok((seed.deserialize(U64Deserializer::new(self.index as u64))?, self))
    }
}

impl<'de, D: Deserializer<'de>> VariantAccess<'de> for Variant<D> {
    type Error = D::Error;

    fn unit_variant(self) -> Result<(), D::Error> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, D::Error> {
        seed.deserialize(self.content)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, D::Error> {
        self.content.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.content.deserialize_struct("", fields, visitor)
    }
}
