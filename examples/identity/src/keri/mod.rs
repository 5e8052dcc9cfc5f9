//! KERI 1.0 on the wire: JSON events, with signatures attached in CESR's text form.
//!
//! Reading checks the form alone, and may allocate. Whether an event is true is for the aggregate to say.

mod attachments;
mod body;
mod message;
mod primitives;

pub use attachments::Signature;
pub use message::{Establishment, Kind, Malformed, Message, Threshold};
pub use primitives::{Digest, Prefix, PublicKey};

/// The most keys in a list, and the most signatures on an event.
pub const MAX_KEYS: usize = 16;

/// A list that needs no heap.
pub type List<T> = arrayvec::ArrayVec<T, MAX_KEYS>;
