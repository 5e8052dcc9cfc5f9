//! The shape of a type: a description of the data that it can read. The schema lock and the GraphQL schema use it.
//!
//! The shape is found by running the type's `Deserialize` many times against a probe, a `Deserializer` that records
//! what it is asked for. Each run follows a path to one place in the type and stops there, so types that validate their
//! content, such as dates, need no valid sample.
//!
//! Schema locks, idempotency records and snapshots hold shapes or their hashes, so a type's shape must never change.

mod probe;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::probe::{Found, Goal, Root, SAMPLES, Step, ask};
use super::key::Key;

/// A type that is nested deeper than this gets the shape `Unknown`.
const MAX_DEPTH: usize = 24;

/// The structure of the data that a type reads. Schema lock files hold its serialized form, so that must not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Shape {
    Unit,
    Bool,
    U8,
    U16,
    U32,
    U64,
    U128,
    I8,
    I16,
    I32,
    I64,
    I128,
    F32,
    F64,
    Char,
    Text,
    Bytes,
    /// The shape cannot be traced, for example because the type looks at the data first, as an untagged enum does.
    Unknown,
    /// The type contains itself here. The number says how many levels further out the same type occurs.
    Recursive(usize),
    Option(Box<Shape>),
    /// A field that may be absent.
    Default(Box<Shape>),
    /// A `Personal` of this type. It is stored as bytes.
    Personal(Box<Shape>),
    List(Box<Shape>),
    Map(Box<Shape>, Box<Shape>),
    Tuple(Vec<Shape>),
    Struct(Fields),
    Enum(Fields),
}

/// The fields of a struct or the variants of an enum, under every name that is read, aliases included.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Fields {
    pub(crate) by_name: BTreeMap<String, Shape>,
    /// For each field or variant, all the names that it is read by. This is empty in a shape read from a lock file, since a
    /// comparison needs only the aliases of the current shape.
    #[serde(skip)]
    pub(crate) aliases: Vec<Vec<&'static str>>,
    /// The name of the Rust type. It is empty for a variant's fields, and in a shape read from a lock file.
    #[serde(skip)]
    #[cfg_attr(not(feature = "service"), allow(dead_code))]
    pub(crate) name: &'static str,
    /// Whether the probe could not build the struct, so that a field with a default may look required.
    #[serde(skip)]
    pub(crate) may_hide_defaults: bool,
}

impl PartialEq for Fields {
    fn eq(&self, other: &Self) -> bool {
        self.by_name == other.by_name
    }
}

impl Shape {
    pub(crate) fn of<T: DeserializeOwned>() -> Self {
        Tracer::of::<T>(false).shape()
    }

    /// The shape that `T` reads from JSON, where a value such as an address or a time is text.
    #[cfg(feature = "service")]
    pub(crate) fn readable<T: DeserializeOwned>() -> Self {
        Tracer::of::<T>(true).shape()
    }

    pub(super) fn of_variant<T: DeserializeOwned>(index: usize) -> Self {
        Tracer::of::<T>(false).at(Step::VariantAt(index))
    }

    pub(crate) fn hash(&self) -> u64 {
        super::codec::encode(self).map_or(0, |bytes| xxhash_rust::xxh3::xxh3_64(&bytes))
    }

    /// Whether `test` holds for this shape or for any inside it.
    pub(crate) fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Option(inner) | Self::Default(inner) | Self::Personal(inner) | Self::List(inner) => {
                    inner.any(test)
                }
                Self::Map(key, value) => key.any(test) || value.any(test),
                Self::Tuple(items) => items.iter().any(|item| item.any(test)),
                Self::Struct(fields) | Self::Enum(fields) => fields.by_name.values().any(|part| part.any(test)),
                _ => false,
            }
    }

    pub(crate) fn is_optional(&self) -> bool {
        matches!(self, Self::Option(_) | Self::Default(_))
    }

    /// Guesses a key's shape from how many bytes `K::read` accepts, since a key has no `Deserialize` to probe. If it
    /// accepts only one of the lengths tried, the key is an integer of that width. If it accepts several, the key is
    /// text.
    pub(crate) fn of_key<K: Key>() -> Self {
        let widths = [(1, Self::U8), (2, Self::U16), (4, Self::U32), (8, Self::U64), (16, Self::U128)];
        let mut read = widths.into_iter().filter(|(width, _)| K::read(&[b'1'; 16][..*width]).is_some());
        match (read.next(), read.next()) {
            (Some((_, integer)), None) => integer,
            (Some(_), Some(_)) => Self::Text,
            (None, _) => Self::Unknown,
        }
    }
}

/// Builds a type's shape by probing one path into it after another.
struct Tracer {
    root: Root,
    path: Vec<Step>,
    /// The names of the types that enclose the end of the path. Meeting one of them again means recursion.
    outer: Vec<&'static str>,
}

impl Tracer {
    fn of<T: DeserializeOwned>(is_readable: bool) -> Self {
        Self {
            root: Root { read: |probe| T::deserialize(probe).map(drop), is_readable },
            path: Vec::new(),
            outer: Vec::new(),
        }
    }

    fn shape(&mut self) -> Shape {
        let Some((found, name)) = (0..SAMPLES).find_map(|sample| ask(self.root, &self.path, Goal::Kind, sample)) else {
            return Shape::Unknown;
        };
        if let Some(levels) = self.outer.iter().rev().position(|outer| *outer == name) {
            return Shape::Recursive(levels + 1);
        }
        if self.outer.len() >= MAX_DEPTH {
            return Shape::Unknown;
        }
        self.outer.push(name);
        let shape = match found {
            Found::Leaf(shape) => shape,
            Found::Option => Shape::Option(self.at(Step::Some).into()),
            Found::Personal => Shape::Personal(self.at(Step::Some).into()),
            Found::List => Shape::List(self.at(Step::Item(0)).into()),
            Found::Map => Shape::Map(self.at(Step::Key).into(), self.at(Step::Value).into()),
            Found::Tuple(length) => Shape::Tuple((0..length).map(|index| self.at(Step::Item(index))).collect()),
            Found::Enum(name, names) => Shape::Enum(Fields {
                by_name: names.iter().map(|name| ((*name).into(), self.at(Step::Variant(name)))).collect(),
                aliases: self.aliases(names),
                name,
                ..Fields::default()
            }),
            Found::Struct(name, names) => Shape::Struct(Fields { name, ..self.fields(names) }),
            Found::Field(_) | Found::Missing(_) | Found::Built => Shape::Unknown,
        };
        self.outer.pop();
        shape
    }

    fn at(&mut self, step: Step) -> Shape {
        self.path.push(step);
        let shape = self.shape();
        self.path.pop();
        shape
    }

    /// Groups the names that stand for the same field or variant.
    fn aliases(&self, names: &'static [&'static str]) -> Vec<Vec<&'static str>> {
        let mut groups: Vec<(Option<Found>, Vec<&'static str>)> = Vec::new();
        for name in names {
            let field = self.ask(Goal::Identify(name));
            match groups.iter_mut().find(|(known, _)| known.is_some() && *known == field) {
                Some((_, group)) => group.push(name),
                None => groups.push((field, alloc::vec![name])),
            }
        }
        groups.into_iter().map(|(_, group)| group).collect()
    }

    fn fields(&mut self, names: &'static [&'static str]) -> Fields {
        let required = self.required(names.len());
        let mut fields = Fields { may_hide_defaults: required.is_none(), ..Fields::default() };
        for group in self.aliases(names) {
            let may_be_absent =
                required.as_ref().is_some_and(|required| !required.iter().any(|(name, _)| group.contains(name)));
            let shape = match self.at(Step::Field(group[0])) {
                shape if may_be_absent && !matches!(shape, Shape::Option(_)) => Shape::Default(shape.into()),
                shape => shape,
            };
            fields.by_name.extend(group.iter().map(|name| ((*name).into(), shape.clone())));
            fields.aliases.push(group);
        }
        fields
    }

    /// Finds the struct's required fields, by adding each field that serde reports as missing until the struct can be
    /// built. Returns each field's name with the index of a sample value that it accepts, or `None` if some field
    /// accepts no sample.
    fn required(&self, field_count: usize) -> Option<Vec<(&'static str, usize)>> {
        let mut given = Vec::new();
        let mut answer = self.ask(Goal::Build(&given))?;
        while let Found::Missing(name) = answer {
            if given.len() == field_count {
                return None;
            }
            given.push((name, 0));
            answer = (0..SAMPLES).find_map(|sample| {
                *given.last_mut()? = (name, sample);
                self.ask(Goal::Build(&given))
            })?;
        }
        Some(given)
    }

    fn ask(&self, goal: Goal<'_>) -> Option<Found> {
        (0..SAMPLES).find_map(|sample| ask(self.root, &self.path, goal, sample)).map(|(found, _)| found)
    }
}
