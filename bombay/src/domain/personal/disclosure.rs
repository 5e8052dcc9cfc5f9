//! Lets the console show personal values, in stored payloads and in the `Debug` text of a state.
//!
//! Only formatting sees these keys. The application's own `Debug` code still cannot call `get`.

use std::cell::RefCell;

use super::keys::{Keys, Opened};
use super::stored::{Located, State, TAG_BYTES};

thread_local! {
    static DISCLOSED: RefCell<Option<Keys>> = const { RefCell::new(None) };
}

/// The keys of what an operator is about to see, or `None` if that operator may see no personal value.
#[derive(Default)]
pub(crate) struct Disclosure(pub(crate) Option<Keys>);

impl Disclosure {
    pub(crate) fn during<T>(&self, formatting: impl FnOnce() -> T) -> T {
        struct Restore(Option<Keys>);

        impl Drop for Restore {
            fn drop(&mut self) {
                DISCLOSED.set(self.0.take());
            }
        }

        let _restore = Restore(DISCLOSED.replace(self.0.clone()));
        formatting()
    }
}

/// What may be shown of a personal value.
pub(crate) enum Disclosed {
    Nothing,
    /// Its CBOR, with padding.
    Value(Vec<u8>),
    Erased,
    KeyUnavailable,
}

/// What the present disclosure shows of `bytes`, or `None` if those are no personal value.
pub(crate) fn disclosed(bytes: &[u8]) -> Option<Disclosed> {
    let Located { state, id, body } = Located::at(bytes, 0)?;
    Some(DISCLOSED.with_borrow(|keys| match (keys, state) {
        (None, _) => Disclosed::Nothing,
        (Some(keys), State::Sealed) => match keys.of(id).map(|key| key.open(id, &bytes[body])) {
            Some(Ok(Opened::Value(content))) => Disclosed::Value(content),
            Some(Ok(Opened::Erased)) => Disclosed::Erased,
            Some(Err(_)) | None => Disclosed::KeyUnavailable,
        },
        (Some(_), state) if state.is_plain() => Disclosed::Value(bytes[body][TAG_BYTES..].into()),
        (Some(_), _) => Disclosed::Erased,
    }))
}
