//! A kind of blob: which files an aggregate takes, where its state lists them, and how it hears of their uploads.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::vec::Vec;

use super::Blob;
use crate::domain::codec;
use crate::domain::form::CommandType;
use crate::domain::key::MAX_ID_BYTES;
use crate::{Aggregate, Error, StateOf};

/// The most that S3 takes in one request.
const MAX_BYTES: u64 = 5 << 30;
/// The longest name, and the longest content type, in bytes.
const MAX_TEXT_BYTES: usize = 255;

/// The blobs that one `#[blobs]` method of the aggregate `A` lists. `#[blobs] fn documents` makes the constant
/// `A::DOCUMENTS`.
///
/// See [`Options::check_blobs`](crate::Options::check_blobs) for an example.
pub struct BlobKind<A: Aggregate> {
    pub(crate) terms: Terms,
    pub(crate) listed: for<'a> fn(&'a StateOf<A>, &mut Vec<&'a Blob>),
}

/// What a [`BlobKind`] says apart from its aggregate's state.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) aggregate: &'static str,
    pub(crate) name: &'static str,
    max_bytes: u64,
    /// Media types without parameters, or such as `image/*`. With none, every type is taken.
    types: &'static [&'static str],
    /// The command by which the aggregate hears how an upload has ended, and the function that encodes it.
    pub(crate) command: CommandType,
    pub(crate) outcome: fn(Blob) -> Result<Vec<u8>, Error>,
}

impl<A: Aggregate> BlobKind<A> {
    #[doc(hidden)]
    #[track_caller]
    pub const fn __new<C: 'static>(
        name: &'static str,
        (max_bytes, types): (u64, &'static [&'static str]),
        listed: for<'a> fn(&'a StateOf<A>, &mut Vec<&'a Blob>),
        outcome: fn(Blob) -> Result<Vec<u8>, Error>,
    ) -> Self {
        assert!(max_bytes <= MAX_BYTES, "a blob's `max_bytes` may be 5 GiB at most");
        let command = CommandType::of::<C>();
        Self { terms: Terms { aggregate: A::NAME, name, max_bytes, types, command, outcome }, listed }
    }
}

/// Encodes the command that a `#[blobs]` or an `#[accumulator]` method has made.
pub fn encode_command<C: crate::Stored>(command: &C) -> Result<Vec<u8>, Error> {
    codec::encode_command(command)
}

/// The type and subtype of `content_type`, unless it is no media type or could not stand in a signed header as it is.
fn essence(content_type: &str) -> Option<(&str, &str)> {
    let is_token = |text: &str| {
        !text.is_empty() && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"!#$&^_.+-".contains(&it))
    };
    let is_parameter = |text: &str| {
        text.strip_prefix(' ')
            .unwrap_or(text)
            .split_once('=')
            .is_some_and(|(name, value)| is_token(name) && is_token(value))
    };
    let mut parts = content_type.split(';');
    let (main, sub) = parts.next()?.split_once('/')?;
    (content_type.len() <= MAX_TEXT_BYTES && is_token(main) && is_token(sub) && parts.all(is_parameter))
        .then_some((main, sub))
}

impl Terms {
    pub(crate) fn is(&self, other: &Self) -> bool {
        (self.aggregate, self.name) == (other.aggregate, other.name)
    }

    /// Fails if an entry of `types` can match no file.
    pub(crate) fn check_types(&self) -> Result<(), Error> {
        let is_valid = |pattern: &&&str| !pattern.contains(';') && essence(&pattern.replace("/*", "/x")).is_some();
        self.types.iter().find(|pattern| !is_valid(pattern)).map_or(Ok(()), |pattern| {
            let (name, cure) = (self.name, "write it as `application/pdf` or `image/*`");
            Err(Error::Wiring(format!("{pattern:?} among the `types` of `{name}` is no media type; {cure}")))
        })
    }

    /// Fails unless `blob` is well-formed, and of a size and a type that this kind takes.
    pub(crate) fn admit(&self, blob: &Blob) -> Result<(), Error> {
        let Blob { name, content_type, size, sha256, .. } = blob;
        let (kind, max_bytes) = (self.name, self.max_bytes);
        let why = if !(1..=MAX_TEXT_BYTES).contains(&name.len()) || name.contains(char::is_control) {
            format!("must have a name of 1 to {MAX_TEXT_BYTES} bytes with no control character")
        } else if sha256.len() != 64 || !sha256.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')) {
            "must have a SHA-256 of 64 hexadecimal digits".into()
        } else if *size > max_bytes {
            format!("has {size} bytes, and `{kind}` takes at most {max_bytes}")
        } else {
            let given = format!("{content_type:.64}");
            match essence(content_type) {
                None => format!("has the type {given:?}, which is no media type, such as `application/pdf`"),
                Some(_) if self.types.is_empty() || self.types.iter().any(|pattern| blob.has_type(pattern)) => {
                    return Ok(());
                }
                Some(_) => format!("has the type {given:?}, and `{kind}` takes only {}", self.types.join(", ")),
            }
        };
        Err(invalid(blob, &why))
    }
}

impl Blob {
    /// Whether the declared type is `pattern`, such as `application/pdf` or `image/*`, whatever its capitals and
    /// parameters.
    pub fn has_type(&self, pattern: &str) -> bool {
        essence(&self.content_type).zip(pattern.split_once('/')).is_some_and(|((main, sub), wanted)| {
            wanted.0.eq_ignore_ascii_case(main) && (wanted.1 == "*" || wanted.1.eq_ignore_ascii_case(sub))
        })
    }

    /// Fails unless the subject, if there is one, fits into a key.
    pub(crate) fn check_subject(&self) -> Result<(), Error> {
        if self.subject.as_ref().is_some_and(|subject| !(1..=MAX_ID_BYTES).contains(&subject.len())) {
            return Err(invalid(self, &format!("must name whom it concerns in 1 to {MAX_ID_BYTES} bytes")));
        }
        Ok(())
    }
}

/// The error for a blob of which `why` is true.
pub(crate) fn invalid(blob: &Blob, why: &str) -> Error {
    let name = format!("{:.64}", blob.name);
    Error::Invalid(format!("the file {name:?} {why}"))
}

/// What a `#[blobs]` method returns.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not list blobs",
    note = "return `&Blob`, `Option<&Blob>`, `&[Blob]`, `Vec<&Blob>`, or a `&BTreeMap` whose values are blobs"
)]
pub trait ListsBlobs<'a> {
    /// Adds the blobs to `all`.
    fn add_to(self, all: &mut Vec<&'a Blob>);
}

macro_rules! lists_blobs {
    ($([$($generics:tt)*] $type:ty: $blobs:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, $($generics)*> ListsBlobs<'a> for $type {
            fn add_to(self, all: &mut Vec<&'a Blob>) {
                all.extend($blobs(self));
            }
        }
    )*};
}

lists_blobs! {
    [] &'a Blob: Some;
    [] Option<&'a Blob>: Option::into_iter;
    [] &'a Option<Blob>: Option::iter;
    [] &'a [Blob]: <[Blob]>::iter;
    [] &'a Vec<Blob>: Vec::as_slice;
    [] Vec<&'a Blob>: Vec::into_iter;
    [K] &'a BTreeMap<K, Blob>: BTreeMap::values;
}
