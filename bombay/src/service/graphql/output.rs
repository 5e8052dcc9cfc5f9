//! Converts a value of the application's into the JSON that a client gets. Nothing is changed silently: a value that
//! JSON cannot hold is an error.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::blobs;
use super::mapping::{MAX_SAFE_INTEGER, Member, NULL_VARIANT, NamedType, TypeMapping};
use super::skipped::Skipped;
use crate::Stored;
use crate::domain::blob::Blob;
use crate::domain::json::{check_finite, to_json};
use crate::domain::personal::ERASED_FIELD;

impl TypeMapping {
    /// Converts `value`, whose type this maps, into the value that a client gets.
    pub(super) fn show<T: Stored>(&self, value: &T) -> Result<Value, String> {
        let json = to_json(value)?;
        self.learn_skipped::<T>(&json);
        check_finite(value)?;
        self.to_client(&json)
    }

    /// Converts a value that serde wrote into the value that a client gets.
    pub(in crate::service) fn to_client(&self, value: &Value) -> Result<Value, String> {
        Ok(match (self, value) {
            (Self::Optional(_), Value::Null) => Value::Null,
            (Self::Optional(inner), value) => inner.to_client(value)?,
            (Self::Personal(_), value) if value.get(ERASED_FIELD).is_some() => {
                json!({ "value": null, "isErased": true })
            }
            (Self::Personal(inner), value) => json!({ "value": inner.to_client(value)?, "isErased": false }),
            (Self::Unit, _) => true.into(),
            (Self::Blob, value) => blobs::to_client(&Blob::deserialize(value).map_err(|cause| cause.to_string())?),
            (Self::Long, Value::Number(number))
                if number.as_i128().is_some_and(|whole| whole.unsigned_abs() > MAX_SAFE_INTEGER.into()) =>
            {
                number.to_string().into()
            }
            (Self::Long, Value::String(digits)) if digits.parse::<u128>().is_ok() || digits.parse::<i128>().is_ok() => {
                value.clone()
            }
            // A `Timestamp` beyond the calendar, such as `Timestamp::MAX`, writes itself as a number.
            (Self::String, Value::Number(number)) => number.to_string().into(),
            (Self::Boolean, Value::Bool(_))
            | (Self::Int | Self::Long | Self::Float, Value::Number(_))
            | (Self::String, Value::String(_))
            | (Self::Json, _) => value.clone(),
            (Self::List(item), Value::Array(items)) => {
                items.iter().map(|value| item.to_client(value)).collect::<Result<_, _>>()?
            }
            (Self::Enum(named), Value::String(variant)) => named.written_as(variant)?.name.clone().into(),
            (Self::Object(named), Value::Object(fields)) => {
                let shown = named.members.iter().map(|member| Ok((member.name.clone(), member.to_client(fields)?)));
                let hidden = named.members.iter().filter(|member| member.is_hidden_default(fields));
                let marks = hidden.map(|member| Ok((hidden_mark(&member.name), true.into())));
                shown.chain(marks).collect::<Result<Map<_, _>, String>>()?.into()
            }
            (Self::OneOf(named), Value::String(variant)) => named.variant_to_client(variant, &Value::Null)?,
            (Self::OneOf(named), Value::Object(entry))
                if let (Some((variant, content)), 1) = (entry.iter().next(), entry.len()) =>
            {
                named.variant_to_client(variant, content)?
            }
            _ => return Err(format!("it writes `{:.64}` where it reads another type", value.to_string())),
        })
    }
}

/// The key that marks a field of a shown object as null only because serde has skipped its value. No field has this name.
pub(super) fn hidden_mark(field: &str) -> String {
    format!("!{field}")
}

impl Member {
    fn is_hidden_default(&self, fields: &Map<String, Value>) -> bool {
        self.skipped.get() == Some(&Skipped::Unusual) && self.find(fields).is_none()
    }

    /// The value that a client gets for this field, given all `fields` of its struct.
    pub(super) fn to_client(&self, fields: &Map<String, Value>) -> Result<Value, String> {
        let written = self.find(fields).map(|(_, value)| value);
        match written.or_else(|| self.skipped.get()?.value()) {
            None if self.has_default => Ok(Value::Null),
            None if !matches!(self.mapping, TypeMapping::Optional(_) | TypeMapping::Json | TypeMapping::Unit) => {
                Err(format!("serde skips `{}`, and does not tell its value", self.name))
            }
            value => {
                self.mapping.to_client(value.unwrap_or(&Value::Null)).map_err(|why| format!("`{}`: {why}", self.name))
            }
        }
    }
}

impl NamedType {
    /// The member under which a client gets the variant that serde writes as `variant`.
    pub(super) fn written_as(&self, variant: &str) -> Result<&Member, String> {
        let own = self.members.iter().find(|member| member.spellings.contains(&variant));
        let member = own.or_else(|| self.members.iter().find(|member| member.aliases.contains(&variant)));
        member.ok_or_else(|| format!("`{}` writes the variant `{variant}`, which it does not read", self.name))
    }

    /// The content is given under each of the variant's names, since a client may know only a former one.
    fn variant_to_client(&self, variant: &str, content: &Value) -> Result<Value, String> {
        let own = self.written_as(variant)?;
        let content = own.mapping.to_client(content)?;
        if content.is_null() {
            return Ok(serde_json::json!({ NULL_VARIANT: own.name }));
        }
        let names = self.members.iter().filter(|member| member.aliases == own.aliases);
        Ok(names.map(|member| (member.name.clone(), content.clone())).collect())
    }
}
