//! What an answer will take in memory, worked out before it is built.

use std::sync::Arc;

use async_graphql::{Name, SelectionField, Value};

use crate::service::live::sheet::Row;
use crate::service::problem::{Code, Problem};

/// For one answer or message.
pub(super) const ANSWER_BYTES: usize = 128 << 20;
/// About what a value takes in a tree, beside its name and its text.
const VALUE_BYTES: usize = 64;

/// A field of a request with all that is selected below it, fragments included.
pub(super) struct Selected {
    name: Name,
    key_bytes: usize,
    below: Vec<Selected>,
}

impl Selected {
    pub(super) fn of(field: SelectionField<'_>) -> Self {
        let key_bytes = field.alias().unwrap_or(field.name()).len();
        Self { name: Name::new(field.name()), key_bytes, below: field.selection_set().map(Self::of).collect() }
    }

    /// Takes what this selects of `value` from `left`.
    pub(super) fn charge(&self, value: &Value, left: &mut usize) -> Result<(), Problem> {
        let text = if let Value::String(text) = value { text.len() } else { 0 };
        let too_large =
            || Code::QueryTooComplex.because("the answer would be too large; select fewer fields or fewer rows");
        *left = left.checked_sub(VALUE_BYTES + self.key_bytes + text).ok_or_else(too_large)?;
        match value {
            Value::List(items) => items.iter().try_for_each(|item| self.charge(item, left)),
            // A JSON scalar is copied whole.
            Value::Object(fields) if self.below.is_empty() => fields.iter().try_for_each(|(name, inner)| {
                *left = left.saturating_sub(name.len());
                self.charge(inner, left)
            }),
            Value::Object(fields) => self
                .below
                .iter()
                .try_for_each(|field| field.charge(fields.get(&field.name).unwrap_or(&Value::Null), left)),
            _ => Ok(()),
        }
    }
}

pub(super) fn entries<'a>(rows: impl IntoIterator<Item = &'a Arc<Row>>) -> Value {
    let entry = |row: &Arc<Row>| {
        let fields = [("key", row.key.as_str().into()), ("row", serde_json::from_str(&row.json).unwrap_or_default())];
        Value::Object(fields.into_iter().map(|(name, value)| (Name::new(name), value)).collect())
    };
    Value::List(rows.into_iter().map(entry).collect())
}
