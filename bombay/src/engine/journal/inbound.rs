//! The words that stand before an inbound stream's name in the keys of the inbox's marks.

/// The last sequence number that has come in.
pub(crate) const RECEIVED: &[u8] = b"received ";
/// That number, with its event's position in the producer's log.
pub(crate) const PRODUCED: &[u8] = b"produced ";
/// The position in this log of the stream's last note that has taken effect.
pub(crate) const APPLIED: &[u8] = b"applied ";
