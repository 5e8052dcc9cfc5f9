//! The bytes of a personal value, which stand as a CBOR byte string wherever the value is encoded.
//!
//! They are [`MARK`], a [`State`], a [`KeyId`], the length of the body in four bytes, and the body: an authentication tag
//! and the value's own CBOR, padded. A value has the same length in every state. So the engine can find it in any
//! encoding, however deeply that is nested, and seal it in place, without knowing its type. All this is the stored format.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::domain::tenant::Tenant;

/// None of these bytes can occur in text or begin an item of CBOR, and they are too many to be a number.
const MARK: [u8; 10] = [0xFD, 0xFC, 0xFE, 0xFE, 0xFC, 0xFC, 0xFE, 0xFC, 0xFE, 0xFE];
/// What the key of an [owner entry](owner_entry) starts with.
const OWNER_MARK: [u8; 10] = [0xFD, 0xFE, 0xFC, 0xFC, 0xFE, 0xFE, 0xFC, 0xFE, 0xFC, 0xFC];
const HEADER_BYTES: usize = MARK.len() + 1 + size_of::<KeyId>() + size_of::<u32>();
pub(crate) const TAG_BYTES: usize = 16;
/// A value is padded to a multiple of this, so that its length does not give away a flag or a short word.
const BLOCK_BYTES: usize = 16;

/// The name of a subject's key: a hash of its tenant and the subject.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct KeyId(#[serde(with = "serde_bytes")] pub(crate) [u8; 16]);

impl KeyId {
    fn hash(parts: [&[u8]; 2]) -> Self {
        let mut id = Self::default();
        id.0.copy_from_slice(&Sha256::new().chain_update(parts[0]).chain_update(parts[1]).finalize()[..16]);
        id
    }

    /// What stands for `subject` until the bus knows the tenant.
    pub(crate) fn of_subject(subject: &str) -> Self {
        Self::hash([b"subject ", subject.as_bytes()])
    }

    /// The id of the key, where `self` is from [`of_subject`](Self::of_subject).
    pub(crate) fn in_tenant(self, tenant: &Tenant) -> Self {
        Self::hash([&self.0, tenant.name().unwrap_or_default().as_bytes()])
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    /// In the clear, with no subject.
    New = b'n' as isize,
    /// In the clear. The id is from [`KeyId::of_subject`].
    Named = b'm' as isize,
    /// In the clear, with the id of its key.
    Assigned = b'a' as isize,
    Sealed = b's' as isize,
    /// Its subject was forgotten before it came, so its body has been wiped in place of being sealed.
    Dropped = b'd' as isize,
    /// It has never had a value.
    Empty = b'e' as isize,
}

impl State {
    const ALL: [Self; 6] = [Self::New, Self::Named, Self::Assigned, Self::Sealed, Self::Dropped, Self::Empty];

    pub(crate) fn is_plain(self) -> bool {
        matches!(self, Self::New | Self::Named | Self::Assigned)
    }
}

/// A personal value within some bytes.
#[derive(Clone)]
pub(crate) struct Located {
    pub(crate) state: State,
    pub(crate) id: KeyId,
    pub(crate) body: Range<usize>,
}

impl Located {
    /// The value that begins at `start`, if one does.
    pub(crate) fn at(bytes: &[u8], start: usize) -> Option<Self> {
        let (state, rest) = bytes.get(start..)?.strip_prefix(&MARK)?.split_first()?;
        let (id, rest) = rest.split_first_chunk()?;
        let (length, rest) = rest.split_first_chunk()?;
        let length = Some(u32::from_be_bytes(*length) as usize).filter(|it| (TAG_BYTES..=rest.len()).contains(it))?;
        Some(Self {
            state: State::ALL.into_iter().find(|known| *known as u8 == *state)?,
            id: KeyId(*id),
            body: start + HEADER_BYTES..start + HEADER_BYTES + length,
        })
    }

    pub(crate) fn set(&mut self, state: State, id: KeyId, bytes: &mut [u8]) {
        let at = self.body.start - HEADER_BYTES + MARK.len();
        bytes[at] = state as u8;
        bytes[at + 1..][..size_of::<KeyId>()].copy_from_slice(&id.0);
        (self.state, self.id) = (state, id);
    }

    pub(crate) fn wipe(&mut self, bytes: &mut [u8]) {
        bytes[self.body.clone()].fill(0);
        self.set(State::Dropped, self.id, bytes);
    }
}

/// The bytes of a value whose own CBOR is `content`.
pub(crate) fn encode(state: State, id: KeyId, content: &[u8]) -> Vec<u8> {
    let length = TAG_BYTES + content.len().next_multiple_of(BLOCK_BYTES);
    let mut bytes = Vec::with_capacity(HEADER_BYTES + length);
    for part in [&MARK[..], &[state as u8], &id.0, &(length as u32).to_be_bytes(), &[0; TAG_BYTES], content] {
        bytes.extend_from_slice(part);
    }
    bytes.resize(HEADER_BYTES + length, 0);
    bytes
}

/// All personal values in `bytes`.
pub(crate) fn find(bytes: &[u8]) -> impl Iterator<Item = Located> {
    let mut from = if cfg!(feature = "personal") { 0 } else { bytes.len() };
    std::iter::from_fn(move || {
        let found = memchr::memchr_iter(MARK[0], &bytes[from..]).find_map(|at| Located::at(bytes, from + at))?;
        from = found.body.end;
        Some(found)
    })
}

pub(crate) fn has_any(bytes: &[u8]) -> bool {
    find(bytes).next().is_some()
}

pub(crate) fn has_plain(bytes: &[u8]) -> bool {
    find(bytes).any(|value| value.state.is_plain())
}

pub(crate) fn has_dropped(bytes: &[u8]) -> bool {
    find(bytes).any(|value| value.state == State::Dropped)
}

/// The keys that it takes to read the values in all `encodings`.
pub(crate) fn key_ids<'a>(encodings: impl IntoIterator<Item = &'a [u8]>) -> BTreeSet<KeyId> {
    encodings.into_iter().flat_map(find).filter(|value| value.state == State::Sealed).map(|value| value.id).collect()
}

/// `bytes` as they would be if all their subjects had been forgotten.
pub(crate) fn wiped(bytes: &[u8]) -> Vec<u8> {
    let mut wiped = bytes.to_vec();
    find(bytes).for_each(|mut value| value.wipe(&mut wiped));
    wiped
}

/// The key of an *owner entry*, which stands beside an index entry or a unique value that was made from a personal value.
/// It leads from the subject to that `entry`, which nobody can work out once the key is destroyed.
pub(crate) fn owner_entry(id: KeyId, entry: &[u8]) -> Vec<u8> {
    [&OWNER_MARK[..], &id.0, entry].concat()
}

/// The subject's key, if `key` is the stored key of an owner entry.
pub(crate) fn owner_in(key: &[u8]) -> Option<KeyId> {
    let mut starts = memchr::memchr_iter(OWNER_MARK[0], key).filter(|_| cfg!(feature = "personal"));
    starts.find_map(|start| key[start..].strip_prefix(&OWNER_MARK)?.first_chunk().copied().map(KeyId))
}

#[cfg(all(test, feature = "personal"))]
mod tests {
    use super::*;
    use crate::domain::codec;

    #[test]
    fn a_value_is_found_at_any_depth_and_no_cut_or_number_passes_for_one() {
        let value = serde_bytes::ByteBuf::from(encode(State::Sealed, KeyId([7; 16]), &MARK));
        let inner = serde_bytes::ByteBuf::from(codec::encode(&("a", &value)).unwrap());
        let outer = codec::encode(&(inner, [u64::from_be_bytes(*MARK.first_chunk().unwrap()); 3], &value)).unwrap();
        assert_eq!(Vec::from_iter(find(&outer).map(|value| value.id)), [KeyId([7; 16]); 2]);
        assert!((0..value.len()).all(|length| !has_any(&value[..length])));
    }
}
