//! Shows the rows of one window, and leaves out those that its `where` argument does not ask for.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value};

use super::mapping::{Member, NamedType, TypeMapping};
use super::skipped::Skipped;
use crate::domain::json::{check_finite, to_json};
use crate::{Stored, Timestamp};

pub(super) const MAX_FILTER_BYTES: usize = 1_024;

/// Fields of a row, and the tests that they must pass, both as a client writes them.
pub(in crate::service) type Filter = Vec<(String, Test)>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::service) enum Test {
    Among(Vec<Value>),
    Above { value: Value, or_equal: bool },
    Below { value: Value, or_equal: bool },
    IsNull(bool),
}

impl Test {
    pub(in crate::service) fn values(&self) -> &[Value] {
        match self {
            Self::Among(values) => values,
            Self::Above { value, .. } | Self::Below { value, .. } => std::slice::from_ref(value),
            Self::IsNull(_) => &[],
        }
    }

    pub(super) fn try_map(self, change: impl Fn(Value) -> Result<Value, String>) -> Result<Self, String> {
        Ok(match self {
            Self::Among(values) => Self::Among(values.into_iter().map(change).collect::<Result<_, _>>()?),
            Self::Above { value, or_equal } => Self::Above { value: change(value)?, or_equal },
            Self::Below { value, or_equal } => Self::Below { value: change(value)?, or_equal },
            Self::IsNull(_) => self,
        })
    }
}

impl TypeMapping {
    pub(super) fn filterable_members(&self) -> impl Iterator<Item = &Member> {
        let members = if let Self::Object(row) = self { &row.members[..] } else { &[] };
        members.iter().filter(|member| member.mapping.is_filterable())
    }

    /// Checks a view's `where` argument for rows of this type. A field that is null asks for nothing.
    pub(super) fn filter(&self, requested: Value) -> Result<Filter, String> {
        let Value::Object(mut requested) = requested else { return Err("`where` must be an object".into()) };
        let wanted = self.filterable_members().filter_map(|Member { name, mapping, .. }| {
            let value = mapping.comparand(requested.remove(name).filter(|value| !value.is_null())?);
            let wrong = |_| format!("`{name}` in `where` is of another type, or over 1 KiB");
            Some(value.map(|value| (name.clone(), value)).map_err(wrong))
        });
        let wanted = wanted.collect::<Result<BTreeMap<_, _>, _>>()?;
        Ok(wanted.into_iter().map(|(name, value)| (name, Test::Among(vec![value]))).collect())
    }

    /// Checks a value that a field of this type is to be compared with, and writes it as such a field is shown.
    pub(super) fn comparand(&self, value: Value) -> Result<Value, String> {
        // An integer of more than 64 bits can be compared, although a mutation does not take one.
        let value = self.to_client(&self.to_serde(value.clone()).unwrap_or(value)).ok();
        let value = value.filter(|value| !value.is_f64() || *self.content() == Self::Float);
        let value = value.filter(|value| value.as_str().is_none_or(|text| text.len() <= MAX_FILTER_BYTES));
        value.ok_or_else(|| "the value is of another type, or over 1 KiB".into())
    }

    /// Whether a field of this type can be used in a list's `where` filter without an index.
    pub(super) fn is_comparable(&self) -> bool {
        self.is_filterable() || *self.content() == Self::Float
    }

    fn content(&self) -> &Self {
        if let Self::Optional(inner) = self { inner } else { self }
    }

    /// How two shown values of this type compare. It is `None` if one is null.
    fn compare(&self, a: &Value, b: &Value) -> Option<Ordering> {
        let whole = |value: &Value| match value.as_str() {
            Some(digits) => digits.parse::<i128>().ok().or_else(|| digits.parse::<u128>().ok().map(|_| i128::MAX)),
            None => value.as_number()?.as_i128(),
        };
        match self.content() {
            Self::Int | Self::Long => Some(whole(a)?.cmp(&whole(b)?)),
            Self::Float => a.as_f64()?.partial_cmp(&b.as_f64()?),
            Self::Boolean => Some(a.as_bool()?.cmp(&b.as_bool()?)),
            Self::Enum(named) => Some(named.place_of(a.as_str()?)?.cmp(&named.place_of(b.as_str()?)?)),
            // The text of a moment has only as many decimals as it needs, so it does not sort as text.
            _ => match (a.as_str()?, b.as_str()?) {
                (a, b)
                    if let Ok(b) = b.parse::<Timestamp>()
                        && let Ok(a) = a.parse::<Timestamp>() =>
                {
                    Some(a.cmp(&b))
                }
                (a, b) => Some(a.cmp(b)),
            },
        }
    }
}

impl NamedType {
    /// The place of a variant among all, in the order of their declaration.
    fn place_of(&self, name: &str) -> Option<usize> {
        let aliases = &self.member(name)?.aliases;
        self.members.iter().position(|member| member.aliases == *aliases)
    }
}

pub(in crate::service) struct RowWriter {
    mapping: Arc<TypeMapping>,
    conditions: Vec<Condition>,
}

struct Condition {
    field: String,
    test: Test,
    /// How a row that was given each of the test's values shows it: a time in UTC, say, or a variant under its present name.
    shown_as: OnceLock<Vec<Value>>,
}

impl RowWriter {
    pub(in crate::service) fn new(mapping: Arc<TypeMapping>, filter: &Filter) -> Self {
        let condition = |(field, test)| Condition { field, test, shown_as: OnceLock::new() };
        Self { mapping, conditions: filter.iter().cloned().map(condition).collect() }
    }

    /// The row as a client gets it, or `None` if the filter leaves it out. The error may be shown to the client.
    pub(in crate::service) fn show<V: Stored>(&self, row: &V) -> Result<Option<Value>, String> {
        let json = to_json(row)?;
        self.mapping.learn_skipped::<V>(&json);
        if let (TypeMapping::Object(named), Value::Object(fields)) = (&*self.mapping, &json) {
            for condition in &self.conditions {
                if !self.meets::<V>(condition, named, fields)? {
                    return Ok(None);
                }
            }
        }
        check_finite(row)?;
        self.mapping.to_client(&json).map(Some)
    }

    fn meets<V: Stored>(
        &self,
        condition: &Condition,
        row: &NamedType,
        fields: &Map<String, Value>,
    ) -> Result<bool, String> {
        let Some(member) = row.member(&condition.field) else { return Ok(false) };
        let found = member.to_client(fields)?;
        if matches!(&condition.test, Test::Among(wanted) if wanted.contains(&found)) {
            return Ok(true);
        }
        let is_unknown = found.is_null() && !matches!(member.mapping, TypeMapping::Optional(_));
        if is_unknown && (member.skipped.get().is_none() || !matches!(condition.test, Test::Among(_))) {
            return Err(format!("the value of `{}`, which serde skips, cannot be found out", member.name));
        }
        let is_beyond = |value, side, or_equal| {
            member.mapping.compare(&found, value).is_some_and(|order| order == side || (or_equal && order.is_eq()))
        };
        Ok(match &condition.test {
            Test::Above { value, or_equal } => is_beyond(value, Ordering::Greater, *or_equal),
            Test::Below { value, or_equal } => is_beyond(value, Ordering::Less, *or_equal),
            Test::IsNull(is_null) => found.is_null() == *is_null,
            Test::Among(wanted) => {
                if condition.shown_as.get().is_none() && V::deserialize(&Value::from(fields.clone())).is_ok() {
                    let shown_as = wanted.iter().filter_map(|value| self.shown_as::<V>(member, value, fields.clone()));
                    condition.shown_as.get_or_init(|| shown_as.collect());
                }
                condition.shown_as.get().is_some_and(|shown_as| shown_as.contains(&found))
            }
        })
    }

    /// Only the whole row's type can be run, so `value` is put into the `fields` of a real row, which is then read back.
    fn shown_as<V: Stored>(&self, member: &Member, value: &Value, mut fields: Map<String, Value>) -> Option<Value> {
        fields.retain(|name, _| !member.aliases.contains(&&**name));
        fields.insert(member.spellings[0].into(), member.mapping.to_serde(value.clone()).ok()?);
        let json = to_json(&V::deserialize(Value::from(fields)).ok()?).ok()?;
        self.mapping.learn_skipped::<V>(&json);
        // A null stands for the wanted value only if that is the one value which serde skips.
        let shown_as = member.to_client(json.as_object()?).ok();
        shown_as.filter(|value| !value.is_null() || member.skipped.get() == Some(&Skipped::Unusual))
    }
}
