//! The indexes that a row type declares, and the entries that a row has in them.
//!
//! An entry is the index's id, each of its parts escaped and ended, and then the row's key. That is the stored format.

use alloc::collections::BTreeSet;
use alloc::vec;
use alloc::vec::Vec;

use serde::de::DeserializeOwned;

use crate::domain::form::KeyForm;
use crate::domain::key::{Key, bytes_of, escape, part_length, push_part};
use crate::domain::key_range::KeyRange;

/// An entry holds this much of a value, which keeps the whole within what a key in PostgreSQL may take.
pub(crate) const MAX_PART_BYTES: usize = 200;
const USUAL_PART_BYTES: usize = 24;
/// Only this many distinct values of one field of one row are indexed, in the order in which they come.
const MAX_VALUES: usize = 1_000;

/// All indexes of the row type `P`.
pub struct Indexes<P> {
    pub(crate) layout: Layout,
    /// The encoded values of a field, given by its place in `layout`.
    values: fn(&P, usize) -> Vec<Vec<u8>>,
}

/// [`Indexes`] without the row type.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) fields: &'static [Field],
    pub(crate) indexes: &'static [Definition],
}

impl<P> Indexes<P> {
    /// No index at all.
    pub const NONE: Self = Self::new(&[], &[], |_, _| Vec::new());

    /// For generated code.
    pub const fn new(
        fields: &'static [Field],
        indexes: &'static [Definition],
        values: fn(&P, usize) -> Vec<Vec<u8>>,
    ) -> Self {
        Self { layout: Layout { fields, indexes }, values }
    }
}

/// A row, as far as its indexes see it.
pub(crate) trait RowFields {
    fn values(&self, field: usize) -> Vec<Vec<u8>>;
}

impl<P: crate::Projection> RowFields for P {
    fn values(&self, field: usize) -> Vec<Vec<u8>> {
        let mut values = (P::__INDEXES.values)(self, field);
        if values.len() > MAX_VALUES {
            let mut seen = BTreeSet::new();
            values.retain(|value| seen.len() < MAX_VALUES && seen.insert(value.clone()));
        }
        values
    }
}

/// How many values a field has. The numbers are hashed into the ids of stored indexes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    One,
    /// Each item of a collection.
    Each,
    /// Each word of one or more texts.
    Words,
}

/// Something that is a part of one or more indexes.
#[derive(Clone, Copy)]
pub struct Field {
    /// The name under which serde stores the field. For words it is the names of all their fields.
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) form: KeyForm,
    /// Whether it has personal values, for which the index has tokens.
    pub(crate) is_personal: bool,
    /// It is `None` for words, and for a field that serde reads with a function of the application's.
    #[cfg(feature = "service")]
    pub(crate) input: Option<Input>,
}

/// How a client's value for a field is read.
#[cfg(feature = "service")]
#[derive(Clone, Copy)]
pub(crate) struct Input {
    pub(crate) shape: fn() -> crate::domain::shape::Shape,
    pub(crate) encode: fn(serde_json::Value) -> Result<Vec<u8>, serde_json::Error>,
}

impl Field {
    /// A field that is a `T`, or a collection of them if it `has_many`.
    pub const fn new<T: Key>(name: &'static str, has_many: bool) -> Self {
        Self {
            name,
            kind: if has_many { Kind::Each } else { Kind::One },
            form: KeyForm::of::<T>(),
            is_personal: false,
            #[cfg(feature = "service")]
            input: None,
        }
    }

    /// The words of the fields with these `names`.
    pub const fn words(names: &'static str) -> Self {
        Self { kind: Kind::Words, ..Self::new::<alloc::string::String>(names, true) }
    }

    /// Says that the field has personal values.
    pub const fn personal(self) -> Self {
        Self { is_personal: true, ..self }
    }

    /// Lets clients compare the field with values of their own.
    pub const fn read_as<T: Key + DeserializeOwned>(self) -> Self {
        Self {
            #[cfg(feature = "service")]
            input: Some(Input {
                shape: crate::domain::shape::Shape::readable::<T>,
                encode: |value| T::deserialize(value).map(|value| bytes_of(&value)),
            }),
            ..self
        }
    }

    pub(crate) fn has_many(&self) -> bool {
        self.kind != Kind::One
    }
}

/// The encodings of `keys`.
pub fn encode<'a, T: Key>(keys: impl IntoIterator<Item = &'a T>) -> Vec<Vec<u8>> {
    keys.into_iter().map(bytes_of).collect()
}

/// A field that `each(..)` can index.
pub trait Collection {
    /// The type of each value.
    type Item: Key;

    /// The encodings of all values.
    fn encode(&self) -> Vec<Vec<u8>>;
}

macro_rules! collections {
    ($($collection:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Key> Collection for $collection {
            type Item = T;

            fn encode(&self) -> Vec<Vec<u8>> {
                encode(self)
            }
        }
    )*};
}
collections!(Vec<T>, Option<T>, BTreeSet<T>);

/// The values are sorted, so that the same ones are indexed each time if there are too many.
#[cfg(feature = "std")]
#[diagnostic::do_not_recommend]
impl<T: Key, S> Collection for std::collections::HashSet<T, S> {
    type Item = T;

    fn encode(&self) -> Vec<Vec<u8>> {
        BTreeSet::from_iter(encode(self)).into_iter().collect()
    }
}

/// One index.
#[derive(Clone, Copy)]
pub struct Definition {
    pub(crate) name: &'static str,
    /// The places of its fields. At most one of them has many values.
    pub(crate) parts: &'static [usize],
}

impl Definition {
    /// For generated code.
    pub const fn new(name: &'static str, parts: &'static [usize]) -> Self {
        Self { name, parts }
    }
}

/// What an index's entries start with: the number of its parts, and a hash of them. So an index that is renamed keeps
/// its entries, and one whose parts change is built anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct IndexId(u64);

impl IndexId {
    const BYTES: usize = 6;
    /// Stands for the rows themselves, which are like an index with no parts.
    pub(crate) const ROWS: Self = Self(0);

    pub(crate) fn new(parts: usize, hash: u64) -> Self {
        if parts == 0 { Self::ROWS } else { Self(((parts as u64) << 40) | (hash >> 24)) }
    }

    pub(crate) fn bytes(self) -> Vec<u8> {
        self.0.to_be_bytes()[8 - Self::BYTES..].into()
    }

    pub(crate) fn parts(self) -> usize {
        (self.0 >> 40) as usize
    }
}

impl Layout {
    pub(crate) fn has_many(&self, parts: &[usize]) -> bool {
        parts.iter().any(|field| self.fields[*field].has_many())
    }
}

/// Appends `value` as a part of an entry.
pub(crate) fn push_value(value: &[u8], entry: &mut Vec<u8>) {
    push_part(&value[..value.len().min(MAX_PART_BYTES)], entry);
}

/// The smallest range that holds all parts, with whatever follows them, whose values are in `values`.
pub(crate) fn part_range(values: &KeyRange) -> KeyRange {
    let escaped = |value: &[u8]| {
        let mut bytes = Vec::new();
        escape(&value[..value.len().min(MAX_PART_BYTES)], &mut bytes);
        bytes
    };
    let until = values.until.as_deref().map(|until| match until.len() > MAX_PART_BYTES {
        // Smaller values that start alike are cut to the same part, which ends with `00 00`.
        true => [escaped(until), vec![0, 1]].concat(),
        false => escaped(until),
    });
    KeyRange { from: escaped(&values.from), until }
}

/// `start`, then one value of each of the `parts` of `row`, and then its `key`; in every way in which that can be done.
pub(crate) fn entries(mut start: Vec<u8>, parts: &[usize], key: &[u8], row: &dyn RowFields) -> Vec<Vec<u8>> {
    start.reserve(USUAL_PART_BYTES * parts.len() + key.len());
    let mut entries = vec![start];
    for values in parts.iter().map(|field| row.values(*field)) {
        match &values[..] {
            [only] => entries.iter_mut().for_each(|entry| push_value(only, entry)),
            _ => {
                let extended = |(entry, value): (&Vec<u8>, &Vec<u8>)| {
                    let mut entry = entry.clone();
                    push_value(value, &mut entry);
                    entry
                };
                entries =
                    entries.iter().flat_map(|entry| values.iter().map(move |it| (entry, it))).map(extended).collect();
            }
        }
    }
    entries.iter_mut().for_each(|entry| entry.extend_from_slice(key));
    entries
}

/// The row's key at the end of `bytes`, after this many `parts`.
pub(crate) fn key_after(parts: usize, bytes: &[u8]) -> Option<&[u8]> {
    (0..parts).try_fold(bytes, |rest, _| rest.get(part_length(rest)?..))
}

/// The row's key at the end of a whole entry.
#[cfg(feature = "personal")]
pub(crate) fn key_in_entry(entry: &[u8]) -> Option<&[u8]> {
    key_after(usize::from(*entry.first()?), entry.get(IndexId::BYTES..)?)
}
