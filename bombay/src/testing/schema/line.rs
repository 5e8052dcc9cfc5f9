//! One line of a lock file: a stored form, with samples of it. The names of the fields are the file's format.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use bombay_runtime::__private::cbor;
use ciborium::Value;
use serde::{Deserialize, Serialize};

use super::sampler::{self, Samples, is_untraced};
use super::tree::texts;
use super::{candidates, join_path, place};
use crate::domain::digest::{Digest, Lists};
use crate::domain::form::KeyForm;
use crate::domain::shape::Shape;
use crate::engine::panic_to_error;
use crate::engine::wiring::schema::{Role, StoredType};

/// The end of an entry of `blind` for a part whose shape cannot be traced.
pub(super) const ONLY_SAMPLES: &str = " is known only by its samples";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Line {
    /// The owner of the stored type, such as an aggregate or a projection.
    pub(super) of: String,
    pub(super) is: Role,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) name: String,
    pub(super) version: u32,
    pub(super) shape: Shape,
    /// What the lock cannot judge of this form. This and the fields below are absent in format 1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) blind: Vec<String>,
    /// The fields and variants in `shape` that were read, and never written.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) aliases: BTreeSet<String>,
    /// Samples of the id or key: the bytes of each, by its text.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) keys: BTreeMap<String, Hex>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    samples: Vec<serde_json::Value>,
    /// The samples that JSON cannot hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    cbor: Vec<Hex>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Hex(#[serde(with = "hex")] pub(super) Vec<u8>);

impl Line {
    /// Describes `stored` as it is now. `own` are values from the application to make samples of.
    pub(super) fn of(stored: &StoredType, own: &[Value]) -> Self {
        let (blind, aliases, keys, samples, cbor) = Default::default();
        let (of, name, shape) = (stored.owner.clone(), stored.name.into(), shape_of(stored));
        let mut line =
            Self { of, is: stored.role, name, version: stored.version, shape, blind, aliases, keys, samples, cbor };
        if let Some(key) = stored.key {
            line.add_keys(key, own);
        }
        if !matches!(stored.role, Role::Id | Role::Name | Role::Unique) {
            let shape = (stored.shape)();
            line.add_samples(&shape, sampler::sample(&shape, &*stored.rewrite, own));
        }
        line
    }

    fn add_keys(&mut self, key: KeyForm, own: &[Value]) {
        let sample = |text: &String| (key.parse)(text).and_then(|bytes| Some(((key.text)(&bytes)?, Hex(bytes))));
        for texts in candidates::for_key(&Vec::from_iter(own.iter().filter_map(Value::as_text))) {
            self.keys.extend(texts.iter().find_map(|text| panic_to_error(|| Ok(sample(text))).ok()?));
        }
        let examples = || (key.examples)().into_iter().filter_map(|bytes| Some(((key.text)(&bytes)?, Hex(bytes))));
        self.keys.extend(panic_to_error(|| Ok(Vec::from_iter(examples()))).unwrap_or_default());
        if self.keys.is_empty() {
            self.blind.push("no sample of the id or key was found".into());
        }
    }

    fn add_samples(&mut self, shape: &Shape, Samples { values, unfilled, is_cut_short, .. }: Samples) {
        let trees: Vec<Value> = values.iter().filter_map(|bytes| cbor::decode(bytes).ok()).collect();
        let written: BTreeSet<&str> = trees.iter().flat_map(texts).map(|(text, _)| text).collect();
        let mut untraced = BTreeSet::new();
        each_place(shape, "", &mut |shape, path| match shape {
            Shape::Struct(fields) | Shape::Enum(fields) => {
                let seen = fields.aliases.iter().filter(|names| names.iter().any(|name| written.contains(name)));
                let unwritten = seen.flatten().filter(|name| !written.contains(*name));
                self.aliases.extend(unwritten.map(|name| join_path(path, name)));
            }
            shape if is_untraced(shape) => drop(untraced.insert(place(path))),
            _ => {}
        });
        let is_uninhabited = matches!(shape, Shape::Enum(variants) if variants.by_name.is_empty());
        let unfilled: BTreeSet<_> = unfilled.iter().filter(|_| !is_uninhabited).map(|path| place(path)).collect();
        self.blind.extend(unfilled.iter().map(|place| format!("no sample of {place} was found")));
        self.blind.extend(untraced.difference(&unfilled).map(|place| format!("{place}{ONLY_SAMPLES}")));
        self.blind.extend(is_cut_short.then(|| "it has too many variants for each to get a sample".into()));
        for (bytes, tree) in values.into_iter().zip(&trees) {
            let digest = |bytes: &[u8]| Digest::of(bytes, Lists::Ordered).ok();
            let json = serde_json::to_value(tree).ok();
            match json.filter(|json| cbor::encode(json).is_ok_and(|again| digest(&again) == digest(&bytes))) {
                Some(json) => self.samples.push(json),
                None => self.cbor.push(Hex(bytes)),
            }
        }
    }

    /// The samples, as they would be stored.
    pub(super) fn values(&self) -> impl Iterator<Item = Vec<u8>> {
        let json = self.samples.iter().filter_map(|sample| cbor::encode(sample).ok());
        json.chain(self.cbor.iter().map(|Hex(bytes)| bytes.clone()))
    }

    /// The shape of the samples.
    pub(super) fn value_shape(&self) -> &Shape {
        match (self.is, &self.shape) {
            (Role::Row | Role::Offer, Shape::Map(_, row)) => row,
            (_, shape) => shape,
        }
    }

    /// The place of each field and variant, aliases included.
    pub(super) fn places(&self) -> BTreeSet<String> {
        let mut places = BTreeSet::new();
        each_place(self.value_shape(), "", &mut |_, path| _ = places.insert(path.into()));
        places
    }

    pub(super) fn is_in_first_format(&self) -> bool {
        self.is != Role::Name && self.keys.is_empty() && self.blind.is_empty() && self.values().next().is_none()
    }

    pub(super) fn has_shape_of(&self, other: &Self) -> bool {
        (&self.of, self.is, &self.name, self.version, &self.shape)
            == (&other.of, other.is, &other.name, other.version, &other.shape)
    }

    /// Whether this line says all that `other` does.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.has_shape_of(other)
            && (other.is_in_first_format() || self.aliases.is_subset(&other.aliases))
            && other.keys.iter().all(|(text, bytes)| self.keys.get(text) == Some(bytes))
            && other.samples.iter().all(|sample| self.samples.contains(sample))
            && other.cbor.iter().all(|sample| self.cbor.contains(sample))
    }
}

/// The shape in a line, which for a row includes that of its key.
pub(super) fn shape_of(stored: &StoredType) -> Shape {
    match (stored.role, stored.key) {
        (Role::Row | Role::Offer, Some(key)) => Shape::Map((key.shape)().into(), (stored.shape)().into()),
        (_, Some(key)) => (key.shape)(),
        (_, None) => (stored.shape)(),
    }
}

fn each_place(shape: &Shape, path: &str, visit: &mut impl FnMut(&Shape, &str)) {
    visit(shape, path);
    match shape {
        _ if is_untraced(shape) => {}
        Shape::Option(inner) | Shape::Default(inner) => each_place(inner, path, visit),
        Shape::List(item) => each_place(item, &format!("{path}[]"), visit),
        Shape::Map(key, value) => {
            each_place(key, &format!("{path}[key]"), visit);
            each_place(value, &format!("{path}[]"), visit);
        }
        Shape::Tuple(parts) => {
            (0..).zip(parts).for_each(|(index, part)| each_place(part, &join_path(path, &index.to_string()), visit))
        }
        Shape::Struct(fields) | Shape::Enum(fields) => {
            fields.by_name.iter().for_each(|(name, part)| each_place(part, &join_path(path, name), visit))
        }
        _ => {}
    }
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { of, name, version, .. } = self;
        match self.is {
            Role::Id => write!(f, "the id or key of the {of}"),
            Role::Event => write!(f, "version {version} of the event `{name}` of the {of}"),
            Role::Command => write!(f, "the command `{name}` of the {of}"),
            Role::Refusal => write!(f, "the refusal of the {of}"),
            Role::Deadline => write!(f, "the deadline `{name}` of the {of}"),
            Role::Row | Role::Offer => write!(f, "version {version} of the {of}"),
            Role::IntegrationEvent => write!(f, "the integration event `{name}` of the {of}"),
            Role::Input => write!(f, "the input of the {of}"),
            Role::Signal => write!(f, "the signal `{name}` of the {of}"),
            Role::Result if name.is_empty() => write!(f, "the result of the {of}"),
            Role::Result => write!(f, "the result of the command `{name}` of the {of}"),
            Role::Name => write!(f, "the {of}"),
            Role::Unique => write!(f, "version {version} of the unique value `{name}` of the {of}"),
        }
    }
}
