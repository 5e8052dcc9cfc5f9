//! Looks into samples, as trees of CBOR.

use std::collections::BTreeSet;

use ciborium::Value;

use super::candidates::RARE_OFFSET;
use super::sampler::is_untraced;
use super::{join_path, place};
use crate::Timestamp;
use crate::domain::shape::Shape;

/// Each text in `tree`, and whether it is the key of a map.
pub(super) fn texts(tree: &Value) -> BTreeSet<(&str, bool)> {
    let (mut pending, mut texts) = (vec![(tree, false)], BTreeSet::new());
    while let Some((value, is_key)) = pending.pop() {
        texts.extend(value.as_text().map(|text| (text, is_key)));
        pending.extend(value.as_array().into_iter().flatten().map(|item| (item, false)));
        pending.extend(value.as_map().into_iter().flatten().flat_map(|(key, value)| [(key, true), (value, false)]));
    }
    texts
}

/// Writes each time in UTC, unless it has kept the offset that it was given. A type such as chrono's `DateTime<Local>`
/// writes the machine's own offset, and a lock must pass on every machine.
pub(super) fn unify_times(tree: &mut Value) {
    match tree {
        Value::Text(text) if !text.contains(RARE_OFFSET) && !text.ends_with(']') => {
            if let Ok(time) = text.parse::<jiff::Timestamp>()
                && text.contains('T')
            {
                *text = time.to_string();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(unify_times),
        Value::Map(entries) => entries.iter_mut().flat_map(|(key, value)| [key, value]).for_each(unify_times),
        _ => {}
    }
}

/// The forms in which a value that a user has written as JSON may be stored: a UUID as bytes, a time as a number.
pub(super) fn stored_forms(json: &Value) -> Vec<Value> {
    fn convert(value: &Value, text: &dyn Fn(&str) -> Option<Value>) -> Value {
        match value {
            Value::Array(items) => Value::Array(items.iter().map(|item| convert(item, text)).collect()),
            Value::Map(fields) => {
                Value::Map(fields.iter().map(|(name, value)| (name.clone(), convert(value, text))).collect())
            }
            other => other.as_text().and_then(text).unwrap_or_else(|| other.clone()),
        }
    }
    let uuid = |text: &str| {
        let is_uuid = text.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
        hex::decode(text.replace('-', "")).ok().filter(|_| is_uuid).map(Value::Bytes)
    };
    let time = |text: &str| text.parse::<Timestamp>().ok().map(|time| time.unix_micros().into());
    let with_uuids = convert(json, &uuid);
    let mut forms = vec![json.clone(), with_uuids.clone(), convert(&with_uuids, &time)];
    forms.dedup();
    forms
}

/// Describes a part that is in both values, and differs. Fields and variants may have been renamed, or added.
pub(super) fn changed_part(shape: &Shape, path: &str, old: &Value, new: &Value) -> Option<String> {
    let is_name = |text: &str| {
        text.starts_with(char::is_alphabetic) && text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
    };
    match (shape, old, new) {
        (Shape::Option(inner) | Shape::Default(inner), _, _) if !old.is_null() => changed_part(inner, path, old, new),
        (Shape::Enum(_), Value::Text(_), _) => None,
        // This may be the tag of a variant that has been renamed.
        (Shape::Unknown, Value::Text(old), Value::Text(new)) if is_name(old) && is_name(new) => None,
        (_, Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            (0..).zip(old).find_map(|(index, old)| {
                let item = match shape {
                    Shape::Tuple(parts) => return changed_part(parts.get(index)?, path, old, &new[index]),
                    Shape::List(item) => item,
                    _ => &Shape::Unknown,
                };
                // The items of a hash set may be in any order, so an item has changed only if none is like it.
                let changes = new.iter().map(|new| changed_part(item, path, old, new));
                changes.collect::<Option<Vec<_>>>()?.into_iter().nth(index)
            })
        }
        (Shape::Map(key, value), Value::Map(old), Value::Map(new)) if !is_untraced(shape) => {
            old.iter().zip(new).find_map(|(old, new)| {
                changed_part(key, path, &old.0, &new.0).or_else(|| changed_part(value, path, &old.1, &new.1))
            })
        }
        (_, Value::Map(old), Value::Map(new)) => old.iter().find_map(|(key, old)| {
            let (name, (_, new)) = key.as_text().zip(new.iter().find(|(same, _)| same == key))?;
            let field = match shape {
                Shape::Struct(fields) | Shape::Enum(fields) => fields.by_name.get(name)?,
                _ => &Shape::Unknown,
            };
            changed_part(field, &join_path(path, name), old, new)
        }),
        _ => (old != new).then(|| format!("changes: {} is read as {:.100}", place(path), show(new))),
    }
}

pub(super) fn show(value: &Value) -> String {
    match value {
        // As JSON, a number that an `f32` can hold would be shown with fewer digits than it has.
        Value::Float(number) => number.to_string(),
        value => serde_json::to_string(value).unwrap_or_else(|_| format!("{value:?}")),
    }
}
