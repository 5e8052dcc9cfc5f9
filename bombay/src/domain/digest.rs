//! A fingerprint of an encoded value that does not depend on the order of a map's entries.
//!
//! Idempotency records hold the digest of their command, so the hash function is part of the stored format.

use alloc::collections::BTreeSet;

use ciborium::Value;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

use super::codec;
use super::error::Error;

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
}

/// If `stored` has some text that `again` lacks, a hash of the field names among that text.
pub(crate) fn of_dropped_fields(stored: &[u8], again: &[u8]) -> Result<Option<u64>, Error> {
    let (stored, again) = (codec::tree(stored)?, codec::tree(again)?);
    let (stored, again) = (texts(&stored), texts(&again));
    let mut dropped = stored.difference(&again).peekable();
    let has_dropped = dropped.peek().is_some();
    let names = dropped.filter(|(_, is_name)| *is_name);
    Ok(has_dropped.then(|| names.fold(0, |seed, (name, _)| hash(name.as_bytes(), seed))))
}

/// Each text in `tree`, and whether it is the key of a map.
pub(crate) fn texts(tree: &Value) -> BTreeSet<(&str, bool)> {
    let (mut pending, mut texts) = (alloc::vec![(tree, false)], BTreeSet::new());
    while let Some((value, is_key)) = pending.pop() {
        texts.extend(value.as_text().map(|text| (text, is_key)));
        pending.extend(value.as_array().into_iter().flatten().map(|item| (item, false)));
        pending.extend(value.as_map().into_iter().flatten().flat_map(|(key, value)| [(key, true), (value, false)]));
    }
    texts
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
