//! Personal values, which are stored only under a key of their subject's, so that destroying the key erases them.
//!
//! `value.rs` has the type that an application uses, `stored.rs` its bytes, and `keys.rs` the way in which the engine
//! lends keys to the application's code.

// Without the feature no such value can be made, and the engine only ever finds none.
#![cfg_attr(not(feature = "personal"), allow(dead_code))]

#[cfg(feature = "service")]
pub(crate) mod disclosure;
pub(crate) mod keys;
#[cfg(feature = "personal")]
pub(crate) mod lookup;
pub(crate) mod stored;
#[cfg(feature = "personal")]
pub(crate) mod value;

use super::key::MAX_ID_BYTES;
use crate::Error;
#[cfg(feature = "personal")]
use crate::{Key, Target};

/// An erased value is written in JSON as an object with this one field.
pub(crate) const ERASED_FIELD: &str = "$erased";

/// The subject that a personal value has if it is sent to this instance and [names no
/// other](crate::Personal::concerning): the target's stored name, a `/` and the id, as in `customer/7`.
///
/// See [`Bus::forget`](crate::Bus::forget) for an example.
#[cfg(feature = "personal")]
pub fn subject_of<T: Target>(id: &T::Id) -> String {
    default_subject(T::NAME, &id.text())
}

pub(crate) fn default_subject(target: &str, id: &str) -> String {
    format!("{target}/{id}")
}

/// A subject that could not be forgotten must not get a key either.
pub(crate) fn check_subject(subject: &str) -> Result<(), Error> {
    match subject.len() {
        1..=MAX_ID_BYTES => Ok(()),
        length => Err(Error::Invalid(format!("a subject has 1 to {MAX_ID_BYTES} bytes, and this one has {length}"))),
    }
}

/// Fails if `bytes`, which are about to be stored or sent, have a personal value in the clear.
pub(crate) fn refuse_plain(bytes: &[u8]) -> Result<(), Error> {
    if !stored::has_plain(bytes) {
        return Ok(());
    }
    let rule = "what follows from events can only copy one; make it in a command, its handler or an effect";
    Err(Error::Unstorable(format!("a new `Personal` value here: {rule}")))
}

/// Encodes what is published or offered to another service.
#[cfg(feature = "multi-thread")]
pub(crate) fn encode_outgoing<T: crate::Stored>(value: &T) -> Result<Vec<u8>, Error> {
    super::codec::encode_value(value).and_then(|bytes| refuse_plain(&bytes).map(|()| bytes))
}
