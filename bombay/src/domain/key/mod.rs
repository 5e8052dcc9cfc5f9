//! The encoding of ids and keys as bytes.
//!
//! The bytes are part of the stored format, and they sort as the values do.

mod calendar;
pub(super) mod tuple;

use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::{self, Debug, Display};
use core::hash::Hash;

pub use self::tuple::StartsWith;
pub(crate) use self::tuple::{escape, part_length, push_part};
use super::error::Error;

pub(crate) const MAX_ID_BYTES: usize = 512;

/// An aggregate's id, a saga's correlation key or the key of a projection's row.
///
/// Bombay implements it for strings, integers, `bool`, `()`, [`Timestamp`](crate::Timestamp), options of keys, and tuples of
/// two or three keys. The features `uuid`, `chrono`, `jiff` and `time` add those crates' ids, dates and moments. Derive it
/// for a newtype, or for an enum without content:
///
/// ```
/// #[derive(bombay::Key, Clone, Debug, PartialEq, Eq, Hash)]
/// struct FineId(String);
///
/// #[derive(bombay::Key, Clone, Debug, PartialEq, Eq, Hash)]
/// enum Stage { Lodged, Heard }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as an id or key",
    label = "has no stable bytes",
    note = "use a string, an integer, a time, or an option or tuple of them; a newtype or a plain enum needs `#[derive(bombay::Key)]`"
)]
pub trait Key: Clone + Eq + Hash + Debug + Send + Sync + 'static {
    /// Appends the key's encoding to `bytes`. Stored data is found by this encoding, so it must never change.
    fn write(&self, bytes: &mut Vec<u8>);

    /// The inverse of [`write`](Self::write). Returns `None` unless `bytes` is exactly one key.
    fn read(bytes: &[u8]) -> Option<Self>;

    /// The key as text, which is how dead letters, the causes of an event and GraphQL show it.
    fn text(&self) -> String;

    /// The inverse of [`text`](Self::text). Returns `None` if `text` is not a key of this type.
    fn parse(text: &str) -> Option<Self>;

    /// Whether the examples are all values of the type.
    #[doc(hidden)]
    const __IS_ENUMERATED: bool = false;

    /// Values whose encoding must be pinned, and whose text nobody could guess, such as the variants of an enum.
    #[doc(hidden)]
    fn __examples() -> Vec<Self> {
        Vec::new()
    }
}

pub(crate) fn bytes_of<K: Key>(key: &K) -> Vec<u8> {
    let mut bytes = Vec::new();
    key.write(&mut bytes);
    bytes
}

#[cfg(feature = "service")]
pub(crate) fn parsed_bytes<K: Key>(text: &str) -> Option<Vec<u8>> {
    K::parse(text).as_ref().map(bytes_of)
}

pub(crate) fn check_id(bytes: &[u8]) -> Result<(), Error> {
    match bytes.len() {
        1..=MAX_ID_BYTES => Ok(()),
        length => Err(Error::InvalidId(length)),
    }
}

pub(crate) fn id_bytes<K: Key>(id: &K) -> Result<Vec<u8>, Error> {
    let bytes = bytes_of(id);
    check_id(&bytes)?;
    Ok(bytes)
}

pub(crate) fn stored_key<K: Key>(bytes: &[u8]) -> Result<K, Error> {
    K::read(bytes).ok_or_else(|| {
        let wanted = core::any::type_name::<K>();
        Error::Unreadable(format!("the key `{}` as `{wanted}`", bytes.escape_ascii()))
    })
}

impl Key for String {
    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(self.as_bytes());
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        str::from_utf8(bytes).ok().map(Self::from)
    }

    fn text(&self) -> String {
        self.clone()
    }

    fn parse(text: &str) -> Option<Self> {
        Some(text.into())
    }
}

impl Key for () {
    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.push(0);
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        (bytes == [0]).then_some(())
    }

    fn text(&self) -> String {
        "()".into()
    }

    fn parse(text: &str) -> Option<Self> {
        (text == "()").then_some(())
    }
}

impl Key for bool {
    const __IS_ENUMERATED: bool = true;

    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.push((*self).into());
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        [false, true].into_iter().find(|value| bytes == [u8::from(*value)])
    }

    fn text(&self) -> String {
        self.to_string()
    }

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn __examples() -> Vec<Self> {
        [false, true].into()
    }
}

/// The first byte of a `Some`. `None` is one zero byte, and so sorts first.
pub(crate) const SOME: u8 = 1;

/// The text of `None` is `~`. That of `Some` is its content's, with a further `~` in front if it starts with one.
impl<K: Key> Key for Option<K> {
    const __IS_ENUMERATED: bool = K::__IS_ENUMERATED;

    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.push(if self.is_some() { SOME } else { 0 });
        self.iter().for_each(|key| key.write(bytes));
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0] => Some(None),
            [SOME, key @ ..] => K::read(key).map(Some),
            _ => None,
        }
    }

    fn text(&self) -> String {
        match self.as_ref().map(K::text) {
            Some(text) if !text.starts_with('~') => text,
            text => format!("~{}", text.unwrap_or_default()),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        match text.strip_prefix('~') {
            Some("") => Some(None),
            escaped => K::parse(escaped.filter(|rest| rest.starts_with('~')).unwrap_or(text)).map(Some),
        }
    }

    fn __examples() -> Vec<Self> {
        K::__examples().into_iter().map(Some).chain([None]).collect()
    }
}

macro_rules! integer_keys {
    ($($integer:ty)*) => {$(
        // Flipping the sign bit puts negative numbers first; for unsigned types it flips nothing.
        impl Key for $integer {
            fn write(&self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(&(self ^ Self::MIN).to_be_bytes());
            }

            fn read(bytes: &[u8]) -> Option<Self> {
                Some(Self::from_be_bytes(bytes.try_into().ok()?) ^ Self::MIN)
            }

            fn text(&self) -> String {
                self.to_string()
            }

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )*};
}
integer_keys!(u8 u16 u32 u64 u128 i8 i16 i32 i64 i128);

#[cfg(feature = "uuid")]
impl Key for uuid::Uuid {
    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(self.as_bytes());
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        Self::from_slice(bytes).ok()
    }

    fn text(&self) -> String {
        self.to_string()
    }

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

/// A key's bytes, with the traits that `nexus::Id` requires.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeyBytes(Box<[u8]>);

impl<K: Key> From<&K> for KeyBytes {
    fn from(key: &K) -> Self {
        Self(bytes_of(key).into())
    }
}

impl AsRef<[u8]> for KeyBytes {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Display for KeyBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.0.escape_ascii(), f)
    }
}

/// A stored key as text. If `K` cannot read the bytes, they are shown escaped.
pub(crate) fn key_text<K: Key>(bytes: &[u8]) -> String {
    K::read(bytes).map_or_else(|| bytes.escape_ascii().to_string(), |key| key.text())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use crate::Timestamp;

    type Mixed = (String, i32, (Option<Option<String>>, (bool, Timestamp), String));

    fn mixed() -> impl Strategy<Value = Mixed> {
        let number = prop_oneof![-2..2, any::<i32>()];
        let time = prop_oneof![-2..2i64, any::<i64>()].prop_map(Timestamp::from_unix_micros);
        let rest = (proptest::option::of(proptest::option::of("[~a]{0,2}")), (any::<bool>(), time), "[\\x00a/]{0,2}");
        ("([\\x00aé/%]|%2F|%25){0,3}", number, rest)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn keys_read_back_and_sort_as_their_values(a in mixed(), b in mixed()) {
            prop_assert_eq!(Mixed::read(&bytes_of(&a)), Some(a.clone()));
            prop_assert_eq!(Mixed::parse(&a.text()), Some(a.clone()));
            prop_assert_eq!(bytes_of(&a).cmp(&bytes_of(&b)), a.cmp(&b));
            prop_assert_eq!(bytes_of(&a.2).cmp(&bytes_of(&b.2)), a.2.cmp(&b.2));
            prop_assert_eq!(bytes_of(&a.2.1).cmp(&bytes_of(&b.2.1)), a.2.1.cmp(&b.2.1));
        }
    }
}
