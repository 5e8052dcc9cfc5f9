//! What [`Table::Accumulators`] holds of one accumulator: its chunks, and a head that counts them.
//!
//! Every push and every seal expects the head as it was read. So a seal has seen each chunk that was acknowledged, and
//! no chunk is stored after it. The head stays for good, as the marker of the seal.

use serde::{Deserialize, Serialize};

use super::timed::Timed;
use crate::bus::stream::StreamKind;
use crate::domain::accumulator::AccumulatorState;
use crate::domain::accumulator::handle::Address;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::{self, Tenant};
use crate::store::port::Table;
use crate::{Error, Timestamp};

/// After the tenant's prefix, a head's key is this byte, the aggregate's name, a zero, the accumulator's name, a zero
/// and the accumulator's key.
const HEAD: u8 = b'h';
/// A chunk's key is this byte, the length of its head's bare key, that key, and the sequence number.
const CHUNK: u8 = b'c';

/// The fields are the stored format.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    /// When it is abandoned or, after its seal, when its chunks are deleted. It is `None` once they are.
    pub(crate) due: Option<Timestamp>,
    pub(crate) state: AccumulatorState,
    pub(crate) chunks: u32,
    /// One more than the highest sequence number.
    pub(crate) end: u32,
    pub(crate) bytes: usize,
}

impl Timed for Head {
    const TABLE: Table = Table::Accumulators;
}

pub(crate) fn head_key(tenant: &Tenant, Address { terms, key }: Address<'_>) -> Vec<u8> {
    tenant.key([&[HEAD], terms.aggregate.as_bytes(), &[0], terms.name.as_bytes(), &[0], key].concat())
}

/// The aggregate's name, the accumulator's name and its key, if `head` is the key of a head.
pub(crate) fn parts(head: &[u8]) -> Result<(&str, &str, &[u8]), Error> {
    let split = || {
        let mut parts = tenant::bare(head).strip_prefix(&[HEAD])?.splitn(3, |byte| *byte == 0);
        Some((str::from_utf8(parts.next()?).ok()?, str::from_utf8(parts.next()?).ok()?, parts.next()?))
    };
    split().ok_or_else(|| Error::Unreadable(format!("the accumulator `{}`", head.escape_ascii())))
}

fn chunk_prefix(head: &[u8]) -> Vec<u8> {
    let (prefix, bare) = tenant::split(head);
    [prefix, &[CHUNK], &(bare.len() as u16).to_be_bytes(), bare].concat()
}

pub(crate) fn chunk_key(head: &[u8], sequence: u32) -> Vec<u8> {
    [&chunk_prefix(head)[..], &sequence.to_be_bytes()].concat()
}

/// The chunks with the sequence numbers from `from` up to, and not including, `until`.
pub(crate) fn chunks(head: &[u8], from: u32, until: u32) -> KeyRange {
    let until = until.checked_sub(1).map_or_else(Vec::new, |last| KeyRange::after(&chunk_key(head, last)));
    KeyRange { from: chunk_key(head, from), until: Some(until) }
}

pub(crate) fn sequence_in(chunk: &[u8]) -> u32 {
    chunk.last_chunk().copied().map_or(0, u32::from_be_bytes)
}

/// The bare stream and the name of the note that the deadline of this `head` has come.
pub(super) fn subject_of_note(head: &[u8]) -> Result<(Vec<u8>, &str), Error> {
    parts(head).map(|(aggregate, name, key)| (StreamKind::Accumulator.stream(aggregate, key), name))
}
