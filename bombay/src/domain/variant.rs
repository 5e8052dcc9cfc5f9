//! An enum's content, stored without the name of its variant.
//!
//! Bombay stores the name beside the content, so that renaming a variant in Rust leaves the
//! stored bytes readable.

use alloc::vec::Vec;

use cbor4ii::core::dec::Decode;
use cbor4ii::core::utils::SliceReader;
use serde::de::value::{EnumAccessDeserializer, U64Deserializer};
use serde::de::{DeserializeSeed, Deserializer, EnumAccess, VariantAccess, Visitor};

use super::codec::{self, Stored};
use super::error::Error;

const EMPTY_MAP: u8 = 0xA0;
const MAP_OF_ONE: u8 = 0xA1;

pub(super) fn encode<E: Stored>(value: &E) -> Result<Vec<u8>, Error> {
    let mut bytes = codec::encode(value)?;
    let Some((&MAP_OF_ONE, entry)) = bytes.split_first() else {
        // A unit variant. As a map it can later gain fields that have defaults.
        return Ok(alloc::vec![EMPTY_MAP]);
    };
    let name = <&str>::decode(&mut SliceReader::new(entry)).map_err(codec::unstorable::<E>)?;
    let header = match name.len() {
        0..24 => 1,
        24..256 => 2,
        _ => 3,
    };
    bytes.drain(..1 + header + name.len());
    codec::check_limits(&bytes)?;
    Ok(bytes)
}

pub(super) fn decode<E: Stored>(index: usize, content: &[u8]) -> Result<E, Error> {
    let content = &mut codec::deserializer(content);
    E::deserialize(EnumAccessDeserializer::new(Variant { index, content })).map_err(codec::unreadable::<E>)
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
