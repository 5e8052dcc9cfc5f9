//! The encoding of ids and keys as bytes.
//!
//! The bytes are part of the stored format, and they sort as the values do.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::{self, Debug, Display};
use core::hash::Hash;

use super::error::Error;

pub(crate) const MAX_ID_BYTES: usize = 512;

/// An aggregate's id, a saga's correlation key or the key of a projection's row.
///
/// Bombay implements it for strings, integers, `()`, tuples of two or three keys and, with the `uuid` feature, UUIDs.
/// Derive it for a newtype:
///
/// ```
/// #[derive(bombay::Key, Clone, Debug, PartialEq, Eq, Hash)]
/// struct FineId(String);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as an id or key",
    label = "has no stable bytes",
    note = "use a string, an integer or a tuple of them, or wrap one in a struct with `#[derive(bombay::Key)]`"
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
}

/// A key that is a `K`, or a tuple whose first part is one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not start with the partition key `{K}`",
    label = "is neither `{K}` nor a tuple whose first part is `{K}`",
    note = "every row's key must start with it; so must an aggregate's id, unless its `#[on]` has `correlate = f`"
)]
pub trait StartsWith<K> {
    /// The key itself, or its first part.
    fn start(&self) -> &K;
}

#[diagnostic::do_not_recommend]
impl<K> StartsWith<K> for K {
    fn start(&self) -> &K {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<K, B> StartsWith<K> for (K, B) {
    fn start(&self) -> &K {
        &self.0
    }
}

#[diagnostic::do_not_recommend]
impl<K, B, C> StartsWith<K> for (K, B, C) {
    fn start(&self) -> &K {
        &self.0
    }
}

pub(crate) fn bytes_of<K: Key>(key: &K) -> Vec<u8> {
    let mut bytes = Vec::new();
    key.write(&mut bytes);
    bytes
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

/// Encodes the first part of a pair. It ends with `00 00`, and a zero byte inside it becomes `00 FF`, so that the bytes
/// of pairs sort as the pairs do.
pub(crate) fn first_part<A: Key>(first: &A) -> Vec<u8> {
    let escaped = bytes_of(first).into_iter().flat_map(|byte| [Some(byte), (byte == 0).then_some(0xFF)]);
    escaped.flatten().chain([0, 0]).collect()
}

/// In a pair's text, a `/` separates the two parts. A `%` or `/` inside the first part is written `%25` or `%2F`.
impl<A: Key, B: Key> Key for (A, B) {
    fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend(first_part(&self.0));
        self.1.write(bytes);
    }

    fn read(mut bytes: &[u8]) -> Option<Self> {
        let mut first = Vec::new();
        loop {
            match bytes {
                [0, 0, second @ ..] => return Some((A::read(&first)?, B::read(second)?)),
                [byte @ 0, 0xFF, rest @ ..] | [byte @ 1..=0xFF, rest @ ..] => {
                    first.push(*byte);
                    bytes = rest;
                }
                _ => return None,
            }
        }
    }

    fn text(&self) -> String {
        format!("{}/{}", self.0.text().replace('%', "%25").replace('/', "%2F"), self.1.text())
    }

    fn parse(text: &str) -> Option<Self> {
        let (first, second) = text.split_once('/')?;
        Some((A::parse(&first.replace("%2F", "/").replace("%25", "%"))?, B::parse(second)?))
    }
}

impl<A: Key, B: Key, C: Key> Key for (A, B, C) {
    fn write(&self, bytes: &mut Vec<u8>) {
        let (a, b, c) = self.clone();
        (a, (b, c)).write(bytes);
    }

    fn read(bytes: &[u8]) -> Option<Self> {
        <(A, (B, C))>::read(bytes).map(|(a, (b, c))| (a, b, c))
    }

    fn text(&self) -> String {
        let (a, b, c) = self.clone();
        (a, (b, c)).text()
    }

    fn parse(text: &str) -> Option<Self> {
        <(A, (B, C))>::parse(text).map(|(a, (b, c))| (a, b, c))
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

    type Mixed = (String, i32, String);

    fn mixed() -> impl Strategy<Value = Mixed> {
        let number = prop_oneof![-2..2, any::<i32>()];
        ("([\\x00aé/%]|%2F|%25){0,3}", number, "[\\x00a/]{0,2}")
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn keys_read_back_and_sort_as_their_values(a in mixed(), b in mixed()) {
            prop_assert_eq!(Mixed::read(&bytes_of(&a)), Some(a.clone()));
            prop_assert_eq!(Mixed::parse(&a.text()), Some(a.clone()));
            prop_assert_eq!(bytes_of(&a).cmp(&bytes_of(&b)), a.cmp(&b));
        }
    }
}
