//! Personal values in a fixture, which has no keys.
//!
//! On a bus, whatever reaches a workflow has been encrypted, and a value in the clear is refused. So a fixture marks the
//! test's values as encrypted on their way in, and takes the mark off on their way out.

use crate::domain::personal::stored::{self, State};

/// Each value keeps its former state in the first byte of its unused tag.
pub(super) fn as_if_sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    for mut value in Vec::from_iter(stored::find(&bytes).filter(|value| value.state.is_plain())) {
        bytes[value.body.start] = value.state as u8;
        value.set(State::Sealed, value.id, &mut bytes);
    }
    bytes
}

/// Undoes [`as_if_sealed`].
pub(super) fn in_the_clear(sealed: &[u8]) -> Vec<u8> {
    let mut bytes = sealed.to_vec();
    for mut value in stored::find(sealed).filter(|value| value.state == State::Sealed) {
        let (tag, rest) = (value.body.start, value.body.start + 1..value.body.start + stored::TAG_BYTES);
        let former = [State::New, State::Named, State::Assigned].into_iter().find(|state| *state as u8 == sealed[tag]);
        // A value from a real bus has a real tag, and stays as it is.
        if let Some(former) = former.filter(|_| sealed[rest].iter().all(|byte| *byte == 0)) {
            bytes[tag] = 0;
            value.set(former, value.id, &mut bytes);
        }
    }
    bytes
}
