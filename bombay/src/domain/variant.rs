//! Encodes and decodes the content of an enum's variant without the variant's name.
//!
//! Bombay stores the name beside the content, so that renaming a variant in Rust leaves the
//! stored bytes readable.

use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;

use serde::de::value::{EnumAccessDeserializer, U64Deserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, EnumAccess, SeqAccess, VariantAccess, Visitor};

use super::codec::{self, Stored};
use super::error::Error;

const EMPTY_MAP: u8 = 0xA0;
const MAP_OF_ONE: u8 = 0xA1;
/// The first bytes of a CBOR array of two items: the array's header, and the header of a four-byte number.
const PAIR: [u8; 2] = [0x82, 0x1A];

pub(super) fn encode<E: Stored>(value: &E) -> Result<Vec<u8>, Error> {
    let mut bytes = codec::encode_lossless(value)?;
    // A variant with content is encoded as a map from its name to that content. Find where the name ends.
    let name_ends = match bytes[..] {
        [MAP_OF_ONE, short @ 0x60..=0x77, ..] => 2 + usize::from(short - 0x60),
        [MAP_OF_ONE, 0x78, length, ..] => 3 + usize::from(length),
        [MAP_OF_ONE, ..] => return Err(Error::Unstorable("a variant whose name is over 255 bytes long".into())),
        // A unit variant is stored as an empty map, so that it can later gain fields that have defaults.
        _ => return Ok(alloc::vec![EMPTY_MAP]),
    };
    bytes.drain(..name_ends);
    codec::check_limits(&bytes)?;
    Ok(bytes)
}

/// Decodes `content` as the variant of `E` with this index. `what` names the value in an error message.
pub(super) fn decode<E: Stored>(index: usize, content: &[u8], what: &str) -> Result<E, Error> {
    // ciborium cannot decode with a `DeserializeSeed`, so the index is passed in the data, in front of the content.
    let pair = [&PAIR[..], &(index as u32).to_be_bytes(), content].concat();
    codec::decode_as(&pair, what).map(|Indexed(value)| value)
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
