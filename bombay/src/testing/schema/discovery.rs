//! Makes up values of a struct with `flatten`, or of an enum with `tag`. Such a type cannot be probed, but serde's errors
//! name the field that is missing, and the variants that there are.

use ciborium::Value;

use super::candidates::{self, Tone};
use crate::domain::shape::Shape;

/// How deep the search goes into structs within the type.
const MAX_DEPTH: usize = 4;

type Fields = Vec<(Value, Value)>;

pub(super) struct Discovery<'a> {
    /// What the type has against a value, if anything.
    pub(super) complain: &'a mut dyn FnMut(&Value) -> Option<String>,
    /// Further candidates from the application.
    pub(super) own: &'a [Value],
    pub(super) tone: Tone,
    /// The variants that were met, and whether a value of each was found.
    pub(super) variants: Vec<(String, bool)>,
}

/// A struct that is being completed.
#[derive(Clone, Copy)]
struct Level<'a> {
    /// Makes a whole value from the struct.
    wrap: &'a dyn Fn(Value) -> Value,
    depth: usize,
    /// Whether to make a value for each variant of the next enum, and not just for one.
    branches: bool,
}

impl Discovery<'_> {
    pub(super) fn values(&mut self) -> Vec<Value> {
        self.complete(Fields::new(), Level { wrap: &|whole| whole, depth: 0, branches: true })
    }

    /// Adds the missing fields one by one.
    fn complete(&mut self, fields: Fields, level: Level<'_>) -> Vec<Value> {
        let Some(complaint) = (self.complain)(&(level.wrap)(Value::Map(fields.clone()))) else {
            return vec![Value::Map(fields)];
        };
        let Some(name) = missing_field(&complaint).map(Value::from) else { return Vec::new() };
        let with = |value: Value| [&fields[..], &[(name.clone(), value)]].concat();
        let whole = |value: Value| (level.wrap)(Value::Map(with(value)));
        // A field that this struct has already, or does not react to, is missing from a struct around it.
        if fields.iter().any(|(given, _)| *given == name)
            || (self.complain)(&whole(Value::Bytes(Vec::new())))
                .is_some_and(|other| other == complaint || other.contains("unknown field"))
        {
            return if level.depth > 0 { vec![Value::Map(fields)] } else { Vec::new() };
        }

        let leaves = [Shape::Text, Shape::U64, Shape::I64, Shape::U32, Shape::U8, Shape::Unknown, Shape::Bytes];
        let usual =
            leaves.iter().flat_map(|leaf| candidates::for_leaf(leaf, self.tone)).filter(|value| !value.is_map());
        for candidate in Vec::from_iter(usual.chain(self.own.iter().cloned())) {
            let complaint = (self.complain)(&whole(candidate.clone()));
            if let Some(variants) = complaint.as_deref().and_then(expected_variants) {
                let mut found = Vec::new();
                for variant in variants {
                    let values = self.complete(with(variant.into()), Level { branches: false, ..level });
                    if level.branches {
                        self.variants.push((variant.into(), !values.is_empty()));
                    } else if !values.is_empty() {
                        return values;
                    }
                    found.extend(values);
                }
                return found;
            }
            if complaint.is_none_or(|complaint| missing_field(&complaint).is_some() && !candidate.is_map()) {
                return self.complete(with(candidate), level);
            }
        }
        let inner = Level { wrap: &whole, depth: level.depth + 1, branches: false };
        let inner = (level.depth < MAX_DEPTH).then(|| self.complete(Fields::new(), inner).pop()).flatten();
        inner.map_or_else(Vec::new, |inner| self.complete(with(inner), level))
    }
}

fn missing_field(complaint: &str) -> Option<&str> {
    complaint.split_once("missing field `")?.1.split('`').next()
}

fn expected_variants(complaint: &str) -> Option<impl Iterator<Item = &str>> {
    let (_, expected) = complaint.split_once("unknown variant")?.1.split_once("expected")?;
    Some(expected.split('`').skip(1).step_by(2))
}
