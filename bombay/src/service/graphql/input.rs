//! Converts a client's input into the JSON that serde reads. serde checks the rest.

use serde_json::{Map, Number, Value};

use super::blobs;
use super::mapping::{NULL_VARIANT, NamedType, TypeMapping};
use crate::service::problem::{Code, Problem};

impl TypeMapping {
    /// Reads the argument `name`, a `Long` that stands for `what` and cannot be negative.
    pub(super) fn whole_number(name: &str, what: &str, value: Value) -> Result<u64, Problem> {
        let number = Self::Long.to_serde(value).ok().and_then(|number| number.as_u64());
        number.ok_or_else(|| Code::BadInput.because(format_args!("`{name}` is no {what}")))
    }

    pub(super) fn to_serde(&self, value: Value) -> Result<Value, String> {
        Ok(match (self, value) {
            (Self::Unit, Value::Bool(false)) => return Err("a value without content is written `true`".into()),
            (_, Value::Null) | (Self::Unit, _) => Value::Null,
            (Self::Optional(inner) | Self::Personal(inner), value) => inner.to_serde(value)?,
            (Self::Blob, value) => blobs::to_serde(value)?,
            (Self::Long, Value::String(digits)) => match digits.parse::<Number>() {
                Ok(number) if !number.is_f64() => number.into(),
                _ => return Err(format!("{:.64} is no integer of up to 64 bits", Value::from(digits).to_string())),
            },
            (Self::List(item), Value::Array(items)) => {
                items.into_iter().map(|value| item.to_serde(value)).collect::<Result<_, _>>()?
            }
            (Self::List(item), value) => Value::Array(vec![item.to_serde(value)?]),
            (Self::Enum(named), Value::String(name)) => {
                named.member(&name).map_or(name.into(), |member| member.spellings[0].into())
            }
            (Self::Object(named), Value::Object(fields)) => named.fields_to_serde(fields)?.into(),
            (Self::OneOf(named), Value::Object(fields)) => named.variant_to_serde(fields)?.into(),
            // async-graphql lets any value pass for an input object, and serde would read a list as the fields in order.
            (Self::Object(named), _) => return Err(format!("`{}` must be an object", named.name)),
            (_, value) => value,
        })
    }
}

impl NamedType {
    fn fields_to_serde(&self, fields: Map<String, Value>) -> Result<Map<String, Value>, String> {
        let mut read = Map::new();
        for (name, value) in fields {
            let Some(member) = self.member(&name) else { continue };
            // An optional field gets its null, since that may mean something other than leaving the field out.
            if value.is_null() && member.may_be_absent() && !matches!(member.mapping, TypeMapping::Optional(_)) {
                continue;
            }
            let value = member.mapping.to_serde(value).map_err(|cause| format!("{name}: {cause}"))?;
            match member.find(&read) {
                Some((_, earlier)) if value.is_null() || *earlier == value => {}
                Some((alias, Value::Null)) => drop(read.insert(alias.into(), value)),
                Some((alias, _)) => {
                    return Err(format!("`{name}` is another name for `{alias}`, and has another value"));
                }
                None => drop(read.insert(member.spellings[0].into(), value)),
            }
        }
        Ok(read)
    }

    fn variant_to_serde(&self, fields: Map<String, Value>) -> Result<Map<String, Value>, String> {
        let variant = |(name, content): (String, Value)| {
            let (name, content) = match content {
                Value::String(variant) if name == NULL_VARIANT => (variant, Value::Null),
                content => (name, content),
            };
            let member = self.member(&name).ok_or_else(|| format!("`{}` has no variant {name:.64?}", self.name))?;
            let content = member.mapping.to_serde(content).map_err(|cause| format!("{name}: {cause}"))?;
            Ok((member.spellings[0].into(), content))
        };
        fields.into_iter().map(variant).collect()
    }
}
