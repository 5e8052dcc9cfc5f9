//! [`Personal`], a value about a person.

use std::any::type_name;
use std::fmt::{self, Debug};
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::sync::Arc;

use bombay_runtime::__private::cbor::OPAQUE_NEWTYPE;
use serde::de::{self, Visitor};
use serde::ser::{self, SerializeMap};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::keys::{self, Opened};
use super::stored::{self, KeyId, Located, State, TAG_BYTES};
use super::{ERASED_FIELD, check_subject};
use crate::domain::codec;
use crate::{Error, Stored};

/// A value about a person, such as a name. It is stored only in encrypted form, under a key of that person's own, and
/// [`Bus::forget`](crate::Bus::forget) erases every copy of it by destroying the key.
///
/// A command's handler, an effect, a sink and whoever reads from the bus can [`get`](Self::get) the value. `apply`,
/// sagas, workflows and projections can only copy it, so that they do the same after an erasure as before.
///
/// ```
/// use bombay::Personal;
///
/// let name = Personal::new("Ann Lee".to_owned()).concerning("customer/7");
/// assert_eq!(name.get().as_deref(), Some("Ann Lee"));
/// assert_eq!(format!("{name:?}"), "Personal(..)");
/// ```
///
/// Two values that the bus has encrypted are equal if they have the same subject and value, also after an erasure. In
/// JSON it is the plain value, or `{"$erased":true}`.
pub struct Personal<T> {
    /// Why the value cannot be encoded is kept until it is stored, where there is a caller to tell.
    bytes: Result<Arc<[u8]>, Arc<Error>>,
    /// What a sealed value has opened to, for a reader.
    revealed: Option<Arc<Opened>>,
    value: PhantomData<fn() -> T>,
}

impl<T> Personal<T> {
    /// A value that is erased from the start. It is also the default.
    ///
    /// See [`map`](Self::map) for an example.
    pub fn erased() -> Self {
        Self::of_bytes(stored::encode(State::Empty, KeyId::default(), &[]).into())
    }

    fn of_bytes(bytes: Arc<[u8]>) -> Self {
        let mut value = Self { bytes: Ok(bytes), revealed: None, value: PhantomData };
        if keys::is_revealing()
            && let Some((bytes, Located { state: State::Sealed, id, body })) = value.located()
        {
            value.revealed = keys::open(id, &bytes[body]).map(Arc::new);
        }
        value
    }

    fn failed(error: Arc<Error>) -> Self {
        Self { bytes: Err(error), revealed: None, value: PhantomData }
    }

    fn located(&self) -> Option<(&[u8], Located)> {
        let bytes = self.bytes.as_deref().ok()?;
        Some((bytes, Located::at(bytes, 0)?))
    }

    /// The id of the subject's key, if the value is sealed.
    pub(super) fn key_id(&self) -> Option<KeyId> {
        self.located().filter(|(_, value)| value.state == State::Sealed).map(|(_, value)| value.id)
    }
}

/// The code that runs may not read the value.
struct Sealed;

impl<T: Stored> Personal<T> {
    /// A new value. Its subject is the instance that its command is sent to, as
    /// [`subject_of`](crate::personal::subject_of) names that, unless it is given [another](Self::concerning).
    ///
    /// See [`Personal`] for an example.
    pub fn new(value: T) -> Self {
        Self::plain(State::New, KeyId::default(), &value)
    }

    fn plain(state: State, id: KeyId, value: &T) -> Self {
        match codec::encode_command(value) {
            // Forgetting the inner value's subject would not erase it.
            Ok(content) if stored::has_any(&content) => {
                Self::failed(Error::Unstorable("a `Personal` value inside another".into()).into())
            }
            Ok(content) => Self::of_bytes(stored::encode(state, id, &content).into()),
            Err(error) => Self::failed(error.into()),
        }
    }

    /// The same value with this `subject`: an id of the person, of 1 to 512 bytes, which is not personal itself.
    ///
    /// See [`Personal`] for an example.
    ///
    /// # Panics
    ///
    /// Where [`get`](Self::get) does.
    #[must_use]
    #[track_caller]
    pub fn concerning(self, subject: &str) -> Self {
        if let Err(error) = check_subject(subject) {
            return Self::failed(error.into());
        }
        self.get().map_or(self, |value| Self::plain(State::Named, KeyId::of_subject(subject), &value))
    }

    /// The value, or `None` if its subject has been forgotten.
    ///
    /// See [`Personal`] for an example.
    ///
    /// # Panics
    ///
    /// In `apply`, a saga, a workflow, a projection's handler or a refusal's `Display`, none of which is given any key.
    #[track_caller]
    pub fn get(&self) -> Option<T> {
        let rule = "`apply`, a saga, a workflow, a projection and a refusal's `Display` can only copy one";
        match self.read() {
            Ok(Ok(value)) => value,
            Ok(Err(error)) if keys::fail(error.clone()) => None,
            Ok(Err(error)) => panic!("{error}"),
            Err(Sealed) => panic!("a `Personal` value cannot be read here: {rule}"),
        }
    }

    /// Makes another value of the same subject from this one, such as an address in lower case. An erased one stays so.
    ///
    /// ```
    /// # use bombay::Personal;
    /// let email = Personal::new("Ann@example.org".to_owned()).map(|email| email.to_lowercase());
    /// assert_eq!(email.get().as_deref(), Some("ann@example.org"));
    /// assert_eq!(Personal::<String>::erased().map(|email| email.len()).get(), None);
    /// ```
    ///
    /// # Panics
    ///
    /// Where [`get`](Self::get) does.
    #[track_caller]
    pub fn map<U: Stored>(&self, change: impl FnOnce(T) -> U) -> Personal<U> {
        match (self.get(), self.located()) {
            (Some(value), Some((_, Located { state, id, .. }))) => {
                Personal::plain(if state == State::Sealed { State::Assigned } else { state }, id, &change(value))
            }
            _ => self.bytes.clone().map_or_else(Personal::failed, |_| Personal::erased()),
        }
    }

    fn read(&self) -> Result<Result<Option<T>, Error>, Sealed> {
        if keys::are_withheld() {
            return Err(Sealed);
        }
        // serde's own error may quote the value.
        let unreadable = |_| Error::Unreadable(format!("a personal value as `{}`", type_name::<T>()));
        let decode = |content: &[u8]| codec::decode(content).map(Some).map_err(unreadable);
        let content = |opened: &Opened| if let Opened::Value(content) = opened { decode(content) } else { Ok(None) };
        Ok(match (self.located(), &self.revealed) {
            (_, Some(opened)) => content(opened),
            (Some((bytes, value)), _) if value.state.is_plain() => decode(&bytes[value.body][TAG_BYTES..]),
            (Some((bytes, Located { state: State::Sealed, id, body })), _) => {
                content(&keys::open(id, &bytes[body]).ok_or(Sealed)?)
            }
            _ => Ok(None),
        })
    }
}

impl<T: Stored> From<T> for Personal<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl From<&str> for Personal<String> {
    fn from(text: &str) -> Self {
        Self::new(text.into())
    }
}

impl<T> Default for Personal<T> {
    fn default() -> Self {
        Self::erased()
    }
}

/// A query answers with clones from its aggregate's state, which its caller must be able to read.
impl<T> Clone for Personal<T> {
    fn clone(&self) -> Self {
        match (&self.bytes, &self.revealed) {
            (Ok(bytes), None) => Self::of_bytes(bytes.clone()),
            (bytes, revealed) => Self { bytes: bytes.clone(), revealed: revealed.clone(), value: PhantomData },
        }
    }
}

impl<T> PartialEq for Personal<T> {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl<T> Eq for Personal<T> {}

impl<T> Hash for Personal<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bytes.as_ref().ok().hash(state);
    }
}

impl<T> Debug for Personal<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        #[cfg(feature = "service")]
        if let Ok(bytes) = &self.bytes {
            return f.write_str(&crate::domain::notation::personal(bytes));
        }
        f.write_str("Personal(..)")
    }
}

impl<T: Stored> Serialize for Personal<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_newtype_struct(OPAQUE_NEWTYPE, &Content(self))
    }
}

struct Content<'a, T>(&'a Personal<T>);

impl<T: Stored> Serialize for Content<'_, T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let bytes = self.0.bytes.as_deref().map_err(ser::Error::custom)?;
        if !to.is_human_readable() {
            return to.serialize_bytes(bytes);
        }
        let read = self.0.read().map_err(|Sealed| ser::Error::custom("a `Personal` value cannot be read here"))?;
        if let Some(value) = read.map_err(ser::Error::custom)? {
            return value.serialize(to);
        }
        let mut erased = to.serialize_map(Some(1))?;
        erased.serialize_entry(ERASED_FIELD, &true)?;
        erased.end()
    }
}

impl<'de, T: Stored> Deserialize<'de> for Personal<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_newtype_struct(OPAQUE_NEWTYPE, PersonalVisitor(PhantomData))
    }
}

struct PersonalVisitor<T>(PhantomData<T>);

/// serde calls its buffer for a flattened or untagged type human-readable, whatever that was filled from. So only the
/// data tells a stored value from a client's. The error has no part of the value, and so may be logged.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a personal value of another type")]
enum Readable<T> {
    Stored(StoredBytes),
    Plain(T),
}

struct StoredBytes(Arc<[u8]>);

impl<'de, T: Stored> Visitor<'de> for PersonalVisitor<T> {
    type Value = Personal<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a personal value")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<Personal<T>, D::Error> {
        let read = match from.is_human_readable() {
            true => Readable::deserialize(from)?,
            false => Readable::Stored(StoredBytes::deserialize(from)?),
        };
        Ok(match read {
            Readable::Stored(StoredBytes(bytes)) => Personal::of_bytes(bytes),
            Readable::Plain(value) => Personal::new(value),
        })
    }

    /// Only the probe that finds a type's shape calls this, to see the type inside.
    fn visit_some<D: Deserializer<'de>>(self, probe: D) -> Result<Personal<T>, D::Error> {
        T::deserialize(probe).map(Personal::new)
    }
}

impl<'de> Deserialize<'de> for StoredBytes {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct BytesVisitor;

        impl Visitor<'_> for BytesVisitor {
            type Value = StoredBytes;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("the stored form of a personal value")
            }

            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<StoredBytes, E> {
                let is_whole = Located::at(bytes, 0).is_some_and(|value| value.body.end == bytes.len());
                is_whole
                    .then(|| StoredBytes(bytes.into()))
                    .ok_or_else(|| E::custom("these bytes are no personal value"))
            }
        }

        from.deserialize_bytes(BytesVisitor)
    }
}
