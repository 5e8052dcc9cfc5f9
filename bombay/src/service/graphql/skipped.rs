//! Finds the value of a field that serde leaves out, as `skip_serializing_if` does, so that a client can be shown it.
//!
//! serde never tells that value. So likely values are put into a real row, one by one, until the row reads as the same
//! row. The result is kept for all later rows.

use bombay_runtime::__private::cbor::fingerprint;
use serde_json::{Value, json};

use super::mapping::{Member, TypeMapping};
use crate::Stored;

/// What a field holds when serde leaves it out.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Skipped {
    Known(Value),
    /// A value that is not among the likely ones.
    Unusual,
    /// Any of several values, as with `skip_serializing`.
    Ambiguous,
}

impl Skipped {
    pub(super) fn value(&self) -> Option<&Value> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }
}

impl TypeMapping {
    /// Looks for the value of each field that is missing from `json`, a `V` as serde writes it, unless that has been
    /// done before.
    pub(super) fn learn_skipped<V: Stored>(&self, json: &Value) {
        while let Some((pointer, member)) = self.first_skipped(json) {
            let Ok(original) = V::deserialize(json).map(|original| fingerprint(&original)) else { return };
            let mut changed = json.clone();
            let mut fitting = member.mapping.likely_defaults().into_iter().filter(|candidate| {
                if let Some(Value::Object(fields)) = changed.pointer_mut(&pointer) {
                    fields.insert(member.spellings[0].into(), candidate.clone());
                }
                V::deserialize(&changed).is_ok_and(|changed| fingerprint(&changed) == original)
            });
            let found = match fitting.next() {
                Some(Value::Null) => Skipped::Known(Value::Null),
                // This is an `Option<Option<T>>` that is `None`, for which GraphQL has only null.
                None if matches!(member.mapping, Self::Optional(_)) => Skipped::Known(Value::Null),
                None => Skipped::Unusual,
                // The candidates for untyped JSON include several spellings of one value.
                Some(value) if member.mapping == Self::Json || fitting.next().is_none() => Skipped::Known(value),
                Some(_) => Skipped::Ambiguous,
            };
            member.skipped.get_or_init(|| found);
        }
    }

    /// A missing field whose value has not been looked for yet, and the JSON pointer to its struct.
    fn first_skipped(&self, json: &Value) -> Option<(String, &Member)> {
        let under = |step: &str, (pointer, member)| {
            (format!("/{}{pointer}", step.replace('~', "~0").replace('/', "~1")), member)
        };
        match (self, json) {
            (Self::Optional(inner), _) => inner.first_skipped(json),
            (Self::List(item), Value::Array(items)) => (items.iter().enumerate())
                .find_map(|(index, json)| item.first_skipped(json).map(|found| under(&index.to_string(), found))),
            (Self::Object(named) | Self::OneOf(named), Value::Object(fields)) => {
                named.members.iter().find_map(|member| match member.find(fields) {
                    Some((name, json)) => member.mapping.first_skipped(json).map(|found| under(name, found)),
                    None if matches!(self, Self::OneOf(_)) => None,
                    None => member.skipped.get().is_none().then(|| (String::new(), member)),
                })
            }
            _ => None,
        }
    }

    /// As serde reads them, the likeliest first.
    fn likely_defaults(&self) -> Vec<Value> {
        let once_each = |members: &[Member]| -> Vec<(&str, Self)> {
            let mut members = members.to_vec();
            members.dedup_by_key(|member| member.aliases[0]);
            members.into_iter().map(|member| (member.spellings[0], member.mapping)).collect()
        };
        match self {
            Self::Boolean => vec![false.into(), true.into()],
            Self::Int | Self::Long | Self::Float => (0..=100).chain([-1]).map(Value::from).collect(),
            Self::String => {
                ["", "0", "1970-01-01T00:00:00Z", "00000000-0000-0000-0000-000000000000"].map(Value::from).into()
            }
            Self::Json => vec![json!({}), json!([]), json!("0"), json!(0), Value::Null],
            Self::Unit => vec![Value::Null],
            Self::Blob | Self::BlobInJson | Self::Personal(_) => Vec::new(),
            Self::Optional(inner) => [vec![Value::Null], inner.likely_defaults()].concat(),
            Self::List(_) => vec![json!([])],
            Self::Enum(named) | Self::OneOf(named) => {
                let variants = once_each(&named.members).into_iter();
                variants.filter(|(_, content)| *content == Self::Unit).map(|(name, _)| name.into()).collect()
            }
            Self::Object(named) => {
                let fields = once_each(&named.members).into_iter();
                vec![
                    fields
                        .filter_map(|(name, field)| Some((name, field.likely_defaults().into_iter().next()?)))
                        .collect(),
                ]
            }
        }
    }
}
