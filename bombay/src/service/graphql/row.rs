//! Shows the rows of one window, and leaves out those that its `where` argument does not ask for.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value};

use super::mapping::{Member, NamedType, TypeMapping};
use super::skipped::Skipped;
use crate::Stored;
use crate::domain::json::{check_finite, to_json};

const MAX_FILTER_BYTES: usize = 1_024;

/// Fields of a row, and the values that they must have, both as a client writes them.
pub(in crate::service) type Filter = BTreeMap<String, Value>;

impl TypeMapping {
    pub(super) fn filterable_members(&self) -> impl Iterator<Item = &Member> {
        let members = if let Self::Object(row) = self { &row.members[..] } else { &[] };
        members.iter().filter(|member| member.mapping.is_filterable())
    }

    /// Checks a `where` argument for rows of this type. A field that is null asks for nothing.
    pub(super) fn filter(&self, requested: Value) -> Result<Filter, String> {
        let Value::Object(mut requested) = requested else { return Err("`where` must be an object".into()) };
        let wanted = self.filterable_members().filter_map(|Member { name, mapping, .. }| {
            let value = requested.remove(name).filter(|value| !value.is_null())?;
            // An integer of more than 64 bits can be compared, although a mutation does not take one.
            let value = mapping.to_client(&mapping.to_serde(value.clone()).unwrap_or(value)).ok();
            let value = value.filter(|value| !value.is_f64());
            let value = value.filter(|value| value.as_str().is_none_or(|text| text.len() <= MAX_FILTER_BYTES));
            let wrong = || format!("`{name}` in `where` is of another type, or over 1 KiB");
            Some(value.map(|value| (name.clone(), value)).ok_or_else(wrong))
        });
        wanted.collect()
    }
}

pub(in crate::service) struct RowWriter {
    mapping: Arc<TypeMapping>,
    conditions: Vec<Condition>,
}

struct Condition {
    field: String,
    wanted: Value,
    /// How a row that was given the wanted value shows it: a time in UTC, say, or a variant under its present name.
    shown_as: OnceLock<Option<Value>>,
}

impl RowWriter {
    pub(in crate::service) fn new(mapping: Arc<TypeMapping>, filter: &Filter) -> Self {
        let condition = |(field, wanted)| Condition { field, wanted, shown_as: OnceLock::new() };
        Self { mapping, conditions: filter.clone().into_iter().map(condition).collect() }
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
        if found == condition.wanted {
            return Ok(true);
        }
        if found.is_null() && !matches!(member.mapping, TypeMapping::Optional(_)) && member.skipped.get().is_none() {
            return Err(format!("the value of `{}`, which serde skips, cannot be found out", member.name));
        }
        // Only the whole row's type can be run, so the wanted value is put into a real row, which is then read back.
        if condition.shown_as.get().is_none() && V::deserialize(&Value::from(fields.clone())).is_ok() {
            condition.shown_as.get_or_init(|| {
                let mut fields = fields.clone();
                fields.retain(|name, _| !member.aliases.contains(&&**name));
                fields.insert(member.spellings[0].into(), member.mapping.to_serde(condition.wanted.clone()).ok()?);
                let json = to_json(&V::deserialize(Value::from(fields)).ok()?).ok()?;
                self.mapping.learn_skipped::<V>(&json);
                // A null stands for the wanted value only if that is the one value which serde skips.
                let shown_as = member.to_client(json.as_object()?).ok();
                shown_as.filter(|value| !value.is_null() || member.skipped.get() == Some(&Skipped::Unusual))
            });
        }
        Ok(condition.shown_as.get().is_some_and(|shown_as| shown_as.as_ref() == Some(&found)))
    }
}
