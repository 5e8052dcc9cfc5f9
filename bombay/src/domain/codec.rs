//! How everything stored is encoded: as CBOR through serde, within fixed limits of size and depth.

use alloc::format;
use alloc::vec::Vec;
use core::any::{TypeId, type_name};
use core::fmt::Display;

use bombay_runtime::__private::cbor;
use ciborium::Value;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::Error;

pub(crate) const MAX_BYTES: usize = 1 << 20;
pub(crate) const MAX_DEPTH: usize = 128;

pub(crate) type Read<'a, T> = dyn Fn(&[u8]) -> Result<T, cbor::Fault> + 'a;

/// A type that can be stored and sent: any type with serde's `Serialize` and `Deserialize`.
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Renew { weeks: u8 }
///
/// fn assert_stored<T: bombay::Stored>() {}
/// assert_stored::<Renew>();
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored",
    label = "needs serde's `Serialize` and `Deserialize`",
    note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to `{Self}`"
)]
pub trait Stored: Serialize + DeserializeOwned + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + 'static> Stored for T {}

/// Encodes one of Bombay's own records. This checks no limits of size or depth, since the application's values inside
/// the record were checked when they were encoded.
pub(crate) fn encode<T: Serialize>(value: &T) -> Result<Vec<u8>, Error> {
    cbor::encode(value).map_err(unstorable::<T>)
}

/// Encodes one of the application's values, of any size. A value that would not read back unchanged is refused now,
/// while there is still a caller to tell.
pub(crate) fn encode_unbounded<T: Stored>(value: &T) -> Result<Vec<u8>, Error> {
    Ok(encode_exact(value, &cbor::decode)?.bytes)
}

/// Like [`encode_unbounded`], but also fails if the value is too large or too deeply nested.
pub(crate) fn encode_value<T: Stored>(value: &T) -> Result<Vec<u8>, Error> {
    let bytes = encode_unbounded(value)?;
    check_limits(&bytes).map(|()| bytes)
}

/// Like [`encode_value`], but sorts hash sets, so that a command which is sent again is known by its digest.
pub(crate) fn encode_command<C: Stored>(command: &C) -> Result<Vec<u8>, Error> {
    let bytes = encode_exact(command, &cbor::decode)?.into_sorted(command);
    check_limits(&bytes).map(|()| bytes)
}

pub(super) fn encode_exact<T: Stored>(value: &T, read: &Read<'_, T>) -> Result<cbor::Exact<T>, Error> {
    cbor::encode_exact(value, read).map_err(|cause| match cause {
        cbor::Fault::TooDeep => Error::TooDeep,
        cause => unstorable::<T>(cause),
    })
}

pub(crate) fn check_limits(bytes: &[u8]) -> Result<(), Error> {
    if bytes.len() > MAX_BYTES {
        return Err(Error::TooLarge(bytes.len()));
    }
    // Each level of nesting starts with the head of an array, a map or a tag, so most values need not be parsed.
    let heads = bytes.iter().filter(|byte| (0x80..0xE0).contains(*byte)).count();
    if heads >= MAX_DEPTH && depth(&tree(bytes)?) > MAX_DEPTH {
        return Err(Error::TooDeep);
    }
    Ok(())
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    decode_as(bytes, type_name::<T>())
}

/// Like [`decode`], for a value that is encoded again as the condition of a commit. It refuses any bytes but the value's
/// own, since with those the commit would conflict, and be tried again, for ever. So such a type cannot gain a field
/// within a format.
pub(crate) fn decode_exact<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let value = decode(bytes)?;
    if encode(&value)? != bytes {
        return Err(Error::Unreadable(format!("`{}`: it is not as Bombay writes it", type_name::<T>())));
    }
    Ok(value)
}

/// Encodes what an effect has returned. `()` takes no bytes, as in the answers of effects that can return nothing.
pub(crate) fn encode_returned<T: Stored>(value: &T) -> Result<Vec<u8>, Error> {
    if is_unit::<T>() { Ok(Vec::new()) } else { encode_value(value) }
}

pub(crate) fn decode_returned<T: Stored>(bytes: &[u8]) -> Result<T, Error> {
    const NULL: &[u8] = &[0xF6];
    decode(if bytes.is_empty() || is_unit::<T>() { NULL } else { bytes })
}

pub(crate) fn is_unit<T: 'static>() -> bool {
    TypeId::of::<T>() == TypeId::of::<()>()
}

/// Like [`decode`], but an error message names the value with `what` in place of its type's name.
pub(crate) fn decode_as<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T, Error> {
    cbor::decode(bytes).map_err(|cause| unreadable(what, cause))
}

pub(super) fn unreadable(what: &str, cause: cbor::Fault) -> Error {
    match cause {
        cbor::Fault::TooDeep => Error::TooDeep,
        cause => Error::Unreadable(format!("`{what}`: {cause}")),
    }
}

/// Decodes the bytes as an untyped CBOR tree.
pub(crate) fn tree(bytes: &[u8]) -> Result<Value, Error> {
    decode_as(bytes, "a value")
}

fn unstorable<T>(cause: impl Display) -> Error {
    Error::Unstorable(format!("`{}`: {cause}", type_name::<T>()))
}

fn depth(value: &Value) -> usize {
    let inner = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Map(entries) => entries.iter().map(|(k, v)| depth(k).max(depth(v))).max(),
        Value::Tag(_, value) => Some(depth(value)),
        _ => return 0,
    };
    1 + inner.unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use alloc::boxed::Box;

    use serde::Deserialize;

    use super::*;

    #[test]
    fn an_exact_value_has_only_its_own_bytes() {
        assert_eq!(decode_exact::<u64>(&[5]), Ok(5));
        for bytes in [[5, 0], [0x18, 5]] {
            assert!(matches!(decode_exact::<u64>(&bytes), Err(Error::Unreadable(_))));
        }
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Nest {
        inner: Option<Box<Nest>>,
    }

    fn nest(levels: usize) -> Nest {
        (1..levels).fold(Nest { inner: None }, |inner, _| Nest { inner: Some(Box::new(inner)) })
    }

    #[test]
    fn a_value_reads_back_at_the_depth_limit_and_is_refused_past_it() {
        assert_eq!(decode(&encode_value(&nest(128)).unwrap()), Ok(nest(128)));
        assert_eq!(encode_value(&nest(129)), Err(Error::TooDeep));
        assert_eq!(encode_value(&nest(700)), Err(Error::TooDeep));
        assert_eq!(check_limits(&[0xC6; 100_000]), Err(Error::TooDeep));
    }

    #[test]
    fn a_value_is_stored_at_the_size_limit_and_refused_past_it() {
        let header = 5;
        assert!(encode_value(&"x".repeat(MAX_BYTES - header)).is_ok());
        let over = encode_value(&"x".repeat(MAX_BYTES - header + 1));
        assert_eq!(over, Err(Error::TooLarge(MAX_BYTES + 1)));
    }

    #[test]
    fn wide_numbers_and_odd_values_pass_the_limit_check_and_read_back() {
        let json = serde_json::json!({ "null": null, "empty": [], "x".repeat(5_000): {} });
        let odd = (u128::MAX, i128::MIN, -0.5f32, 0.1f64, (), 'é', json);
        assert_eq!(decode(&encode_value(&odd).unwrap()), Ok(odd));
    }

    #[test]
    fn a_value_that_would_read_back_as_none_is_refused() {
        assert!(encode_value(&(None::<u8>, Some(Some(1)), Some([None::<u8>]))).is_ok());
        assert!(matches!(encode_value(&[Some(None::<u8>)]), Err(Error::Unstorable(why)) if why.contains("`None`")));
        assert!(encode_value(&Ok::<_, ()>(Some(()))).is_err());
    }
}
