//! A fingerprint of an encoded value that does not depend on the order of a map's entries.
//!
//! Idempotency records hold the digest of their command, so the hash function is part of the stored format.

use alloc::collections::{BTreeMap, BTreeSet};

use ciborium::Value;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

use super::codec;
use super::error::Error;
#[cfg(feature = "engine")]
use super::personal::stored;

#[cfg(feature = "engine")]
const LOWER_HALF: u64 = u32::MAX as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Digest(u64);

/// Whether the order of a list's items changes the digest.
#[derive(Clone, Copy)]
pub(crate) enum Lists {
    Ordered,
    /// Order is ignored. This is for comparing two encodings of one value, in which a hash set's items may be in any
    /// order.
    Unordered,
}

impl Digest {
    pub(crate) fn of(bytes: &[u8], lists: Lists) -> Result<Self, Error> {
        Ok(Self(digest(&codec::tree(bytes)?, lists)))
    }

    /// The digest of a command. If that has personal values, only the lower half depends on them, and then on their
    /// ciphertext, which is a MAC under their subjects' keys.
    #[cfg(feature = "engine")]
    pub(crate) fn of_command(payload: &[u8]) -> Result<Self, Error> {
        let mut tree = codec::tree(payload)?;
        let whole = digest(&tree, Lists::Ordered);
        if !stored::has_any(payload) {
            return Ok(Self(whole));
        }
        wipe(&mut tree);
        Ok(Self(digest(&tree, Lists::Ordered) & !LOWER_HALF | whole & LOWER_HALF))
    }

    /// Whether `payload` is the command with this digest. Its personal values do not count once one of them is forgotten.
    #[cfg(feature = "engine")]
    pub(crate) fn is_of_command(self, payload: &[u8]) -> Result<bool, Error> {
        let ignored = if stored::has_dropped(payload) { LOWER_HALF } else { 0 };
        Ok((self.0 ^ Self::of_command(payload)?.0) & !ignored == 0)
    }
}

/// Makes `value` what it would be if the subjects of all its personal values had been forgotten.
#[cfg(feature = "engine")]
fn wipe(value: &mut Value) {
    match value {
        Value::Bytes(bytes) => *bytes = stored::wiped(bytes),
        Value::Array(items) => items.iter_mut().for_each(wipe),
        Value::Map(entries) => entries.iter_mut().flat_map(|(key, value)| [key, value]).for_each(wipe),
        Value::Tag(_, value) => wipe(value),
        _ => {}
    }
}

/// If `again` lacks a field of `stored` or has other text in its place, a hash of the names of those fields.
pub(crate) fn of_dropped_fields(stored: &[u8], again: &[u8]) -> Result<Option<u64>, Error> {
    let (stored, again) = (codec::tree(stored)?, codec::tree(again)?);
    let (mut pending, mut dropped) = (alloc::vec![(&stored, &again)], BTreeSet::new());
    while let Some(parts) = pending.pop() {
        match parts {
            (Value::Array(stored), Value::Array(again)) => pending.extend(stored.iter().zip(again)),
            (Value::Map(stored), Value::Map(again)) => {
                let again: BTreeMap<_, _> =
                    again.iter().map(|(key, value)| (digest(key, Lists::Ordered), value)).collect();
                for (key, value) in stored.iter().map(|(key, value)| (digest(key, Lists::Ordered), value)) {
                    match again.get(&key) {
                        Some(again) => pending.push((value, again)),
                        None => drop(dropped.insert(key)),
                    }
                }
            }
            // This is how a variant that is read by `#[serde(other)]` shows.
            (Value::Text(_), again) if parts.0 != again => drop(dropped.insert(0)),
            _ => {}
        }
    }
    Ok(dropped.into_iter().reduce(|left, right| hash(&right.to_be_bytes(), left)))
}

fn digest(value: &Value, lists: Lists) -> u64 {
    let chain = |left: u64, right: u64| hash(&right.to_be_bytes(), left);
    let of = |value| digest(value, lists);
    match value {
        Value::Bool(value) => hash(&[u8::from(*value)], 1),
        Value::Integer(value) => hash(&i128::from(*value).to_be_bytes(), 2),
        Value::Float(value) => hash(&value.to_be_bytes(), 3),
        Value::Bytes(value) => hash(value, 4),
        Value::Text(value) => hash(value.as_bytes(), 5),
        Value::Array(items) => match lists {
            Lists::Ordered => items.iter().map(of).fold(6, chain),
            Lists::Unordered => chain(6, items.iter().map(of).fold(0, u64::wrapping_add)),
        },
        Value::Map(entries) => {
            let entries = entries.iter().map(|(key, value)| chain(of(key), of(value)));
            chain(7, entries.fold(0, u64::wrapping_add))
        }
        Value::Tag(tag, value) => chain(chain(8, *tag), of(value)),
        _ => hash(&[], 0),
    }
}
