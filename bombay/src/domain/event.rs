//! Events, their stored names, and how older forms of them are read.
//!
//! Every reader decodes through [`decode`], so all of them see the same renames and upcasts.

use alloc::format;
use alloc::vec::Vec;

use bombay_runtime::__private::cbor::{self, Fault};
use ciborium::Value;

use super::codec::{self, Stored};
use super::error::Error;
use super::shape::{Fields, Shape};
use super::variant;

/// The events of an aggregate or saga, as an enum with a variant for each kind of event. Derive this trait together
/// with serde's `Serialize` and `Deserialize`.
///
/// ```
/// #[derive(bombay::Event, Debug, serde::Serialize, serde::Deserialize)]
/// enum FineEvent {
///     Issued { amount: u64 },
///     #[event(was = "Settled")]
///     Paid { amount: u64 },
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an event",
    note = "add `#[derive(bombay::Event)]` to `{Self}`"
)]
pub trait Event: nexus::DomainEvent + Stored {
    /// How each variant is stored, in the order in which the variants are declared.
    const KINDS: &'static [EventKind<Self>];
}

/// An upcaster: a function that reads one older version of an event and converts it to the current version.
pub type Upcast<E> = fn(Payload<'_>) -> Result<E, Error>;

/// How one variant of an [`Event`] is stored.
pub struct EventKind<E: 'static> {
    pub(crate) name: &'static str,
    pub(crate) was: &'static [&'static str],
    pub(crate) version: u32,
    pub(crate) upcasts: &'static [Upcast<E>],
    pub(crate) renamed_fields: &'static [(&'static str, &'static str)],
    pub(crate) ends: bool,
}

impl<E> EventKind<E> {
    /// Describes a variant that is stored under `name`. `nexus::DomainEvent::name` must return the same name for it.
    pub const fn new(name: &'static str) -> Self {
        Self { name, was: &[], version: 1, upcasts: &[], renamed_fields: &[], ends: false }
    }

    /// Sets the names under which the variant was stored before it was renamed.
    pub const fn was(self, was: &'static [&'static str]) -> Self {
        Self { was, ..self }
    }

    /// Sets the variant's current version, and the upcasters that read its older versions. `upcasts` has one for each
    /// version, oldest first, and its last one reads `version - 1`.
    pub const fn version(self, version: u32, upcasts: &'static [Upcast<E>]) -> Self {
        Self { version, upcasts, ..self }
    }

    /// Sets the renamed fields, as pairs of a former name and the present one.
    pub const fn renamed_fields(self, renamed_fields: &'static [(&'static str, &'static str)]) -> Self {
        Self { renamed_fields, ..self }
    }

    /// Marks the variant as one that ends its aggregate.
    pub const fn ends(self) -> Self {
        Self { ends: true, ..self }
    }

    fn read_current(&self, index: usize, payload: &[u8]) -> Result<E, Fault>
    where
        E: Stored,
    {
        if self.renamed_fields.is_empty() {
            return variant::decode(index, payload);
        }
        let mut tree: Value = cbor::decode(payload)?;
        if let Value::Map(fields) = &mut tree {
            for (field, _) in fields {
                if let Value::Text(name) = field
                    && let Some((_, now)) = self.renamed_fields.iter().find(|(was, _)| was == name)
                {
                    *name = (*now).into();
                }
            }
        }
        variant::decode(index, &cbor::encode(&tree)?)
    }

    fn upcast(&self, age: usize) -> Option<&Upcast<E>> {
        self.upcasts.iter().rev().nth(age.checked_sub(1)?)
    }

    /// Reads a payload of the version `age` steps before the current one, and encodes it again. An old version is only
    /// read, and returned as it is: its upcaster may rightly count on more than a made-up value gives it.
    pub(crate) fn rewrite(&self, index: usize, age: usize, payload: &[u8]) -> Result<Vec<u8>, Fault>
    where
        E: Event,
    {
        if let Some(upcast) = self.upcast(age) {
            let mut read = Ok(());
            let _ = upcast(Payload(Content::ReadProbe(payload, &mut read)));
            return read.map(|()| payload.into());
        }
        let event = match self.read_current(index, payload) {
            // Renaming needs the whole payload, but the schema lock also asks whether the start of one fits.
            Err(Fault::Incomplete) => variant::decode(index, payload),
            event => event,
        };
        encode(&event?).map(|encoded| encoded.payload).map_err(|error| Fault::Other(format!("{error}")))
    }

    /// The shape that is read for the version `age` steps before the current one. `index` is the variant's index.
    pub(crate) fn shape(&self, index: usize, age: usize) -> Shape
    where
        E: Stored,
    {
        if let Some(upcast) = self.upcast(age) {
            let mut shape = Shape::Unknown;
            let _ = upcast(Payload(Content::ShapeProbe(&mut shape)));
            return shape;
        }
        let mut fields = match Shape::of_variant::<E>(index) {
            Shape::Struct(fields) => fields,
            Shape::Unit => Fields::default(),
            other => return other,
        };
        for (was, now) in self.renamed_fields {
            fields.aliases.iter_mut().filter(|names| names.contains(now)).for_each(|names| names.push(was));
            fields.by_name.extend(fields.by_name.get(*now).cloned().map(|shape| ((*was).into(), shape)));
        }
        Shape::Struct(fields)
    }
}

/// The stored fields of an older version of an event.
pub struct Payload<'a>(Content<'a>);

enum Content<'a> {
    Stored(&'a [u8]),
    /// There is no data: the upcaster is being run only to learn which type it reads, for the schema lock.
    ShapeProbe(&'a mut Shape),
    /// The upcaster is being run only to learn whether its type reads these bytes.
    ReadProbe(&'a [u8], &'a mut Result<(), Fault>),
}

impl Payload<'_> {
    /// Decodes the fields as `T`, a type with the fields that the event had in that older version.
    pub fn read<T: serde::de::DeserializeOwned>(self) -> Result<T, Error> {
        match self.0 {
            Content::Stored(bytes) => return codec::decode(bytes),
            Content::ShapeProbe(shape) => *shape = Shape::of::<T>(),
            Content::ReadProbe(bytes, read) => *read = cbor::decode::<T>(bytes).map(drop),
        }
        // This error stops the upcaster, and whoever probes ignores it.
        Err(Error::NotFound)
    }
}

/// An event that is ready to be stored.
pub(crate) struct Encoded<E: 'static> {
    pub(crate) kind: &'static EventKind<E>,
    pub(crate) payload: Vec<u8>,
    /// The event decoded again from `payload`. Applying this copy, and not the one that the handler returned, keeps the
    /// state in memory equal to what a replay would give.
    pub(crate) event: E,
}

pub(crate) fn encode<E: Event>(event: &E) -> Result<Encoded<E>, Error> {
    let name = event.name();
    let unstorable = |cause: &dyn core::fmt::Display| Error::Unstorable(format!("`{name}`: {cause}"));
    let (index, kind) = find::<E>(name).ok_or_else(|| unstorable(&"it is not among its type's kinds"))?;
    let (payload, event) = variant::encode(event, &|payload| kind.read_current(index, payload))?;
    if event.name() != name {
        return Err(unstorable(&format_args!("it reads back as `{}`", event.name())));
    }
    Ok(Encoded { kind, payload, event })
}

pub(crate) fn decode<E: Event>(name: &str, version: u32, payload: &[u8]) -> Result<E, Error> {
    let unreadable = |cause: &str| Error::Unreadable(format!("version {version} of the event `{name}`: {cause}"));
    let (index, kind) = find::<E>(name).ok_or_else(|| {
        unreadable("no variant has that name; it is from newer code, or a rename needs `#[event(was = \"..\")]`")
    })?;
    match kind.version.checked_sub(version) {
        Some(0) => kind.read_current(index, payload).map_err(|cause| codec::unreadable(kind.name, cause)),
        Some(age) => match kind.upcast(age as usize) {
            Some(upcast) => upcast(Payload(Content::Stored(payload))),
            None => Err(unreadable("no upcaster reads it")),
        },
        None => Err(unreadable("it was written by newer code")),
    }
}

pub(crate) fn ends<E: Event>(event: &E) -> bool {
    is_ending::<E>(event.name())
}

/// Whether the event that is stored under `name` ends its aggregate.
pub(crate) fn is_ending<E: Event>(name: &str) -> bool {
    find::<E>(name).is_some_and(|(_, kind)| kind.ends)
}

fn find<E: Event>(name: &str) -> Option<(usize, &'static EventKind<E>)> {
    E::KINDS.iter().enumerate().find(|(_, kind)| kind.name == name || kind.was.contains(&name))
}
