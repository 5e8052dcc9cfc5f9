//! Maps a serde type to a GraphQL type, and converts values between the two.

use heck::{ToLowerCamelCase, ToShoutySnakeCase, ToUpperCamelCase};
use serde_json::{Map, Number, Value};

use crate::Stored;
use crate::domain::shape::{Fields, Shape};

/// The largest integer that is sent as a JSON number. JavaScript would round a larger one, so that is sent as a string.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::service) enum TypeMapping {
    Boolean,
    Int,
    Long,
    Float,
    String,
    /// Any JSON value, for what GraphQL has no type for: maps, tuples, recursive types and enums without an outer tag.
    Json,
    /// A unit type, or a unit variant of an enum whose other variants have content. A client sees it as `true`.
    Unit,
    Optional(Box<TypeMapping>),
    List(Box<TypeMapping>),
    Enum(NamedType),
    Object(NamedType),
    /// An enum with content: an object in which exactly one field is set.
    OneOf(NamedType),
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::service) struct NamedType {
    pub(super) name: String,
    pub(super) members: Vec<Member>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Member {
    pub(super) name: String,
    /// The member's serde name, followed by the other names (aliases) of the same field.
    serde: Vec<&'static str>,
    pub(super) mapping: TypeMapping,
    /// Whether a client may leave this field out of an input. A null is then taken as left out, and not passed to
    /// serde.
    pub(super) may_be_absent: bool,
    /// Whether serde has a default for the field. Such a field may be skipped when a value is serialized, so it is
    /// nullable in an output type.
    pub(super) has_default: bool,
}

pub(super) fn long(number: u64) -> Value {
    if number <= MAX_SAFE_INTEGER { number.into() } else { number.to_string().into() }
}

impl TypeMapping {
    /// The mapping of the type `T`. `hint` becomes the GraphQL type's name if `T` has no name of its own.
    pub(in crate::service) fn of<T: Stored>(hint: &str) -> Self {
        Self::from_shape(&Shape::readable::<T>(), &hint.to_upper_camel_case())
    }

    fn from_shape(shape: &Shape, hint: &str) -> Self {
        match shape {
            Shape::Unit => Self::Unit,
            Shape::Bool => Self::Boolean,
            Shape::U8 | Shape::U16 | Shape::I8 | Shape::I16 | Shape::I32 => Self::Int,
            Shape::U32 | Shape::U64 | Shape::U128 | Shape::I64 | Shape::I128 => Self::Long,
            Shape::F32 | Shape::F64 => Self::Float,
            Shape::Char | Shape::Text => Self::String,
            Shape::Default(inner) => Self::from_shape(inner, hint),
            Shape::Option(inner) => match Self::from_shape(inner, hint) {
                optional @ Self::Optional(_) => optional,
                inner => Self::Optional(inner.into()),
            },
            // A list of options falls through to `Json`, since async-graphql cannot resolve a null in a list of
            // objects.
            Shape::List(item) if !matches!(**item, Shape::Option(_)) => Self::List(Self::from_shape(item, hint).into()),
            Shape::Struct(fields) if !fields.by_name.is_empty() => {
                Self::Object(NamedType::of(fields, hint, str::to_lower_camel_case))
            }
            Shape::Enum(variants) if variants.by_name.is_empty() => Self::Json,
            Shape::Enum(variants) if variants.by_name.values().all(|content| *content == Shape::Unit) => {
                Self::Enum(NamedType::of(variants, hint, str::to_shouty_snake_case))
            }
            Shape::Enum(variants) => Self::OneOf(NamedType::of(variants, hint, str::to_lower_camel_case)),
            _ => Self::Json,
        }
    }

    /// Whether a field of this type can be used in a view's `where` filter.
    pub(super) fn is_filterable(&self) -> bool {
        match self {
            Self::Optional(inner) => inner.is_filterable(),
            mapping => matches!(mapping, Self::Boolean | Self::Int | Self::Long | Self::String | Self::Enum(_)),
        }
    }

    /// Converts a value that serde wrote into the value that a client gets.
    pub(in crate::service) fn to_client(&self, value: Value) -> Result<Value, String> {
        Ok(match (self, value) {
            (Self::Optional(_), Value::Null) => Value::Null,
            (Self::Optional(inner), value) => inner.to_client(value)?,
            (Self::Unit, _) => true.into(),
            (Self::Long, Value::Number(number))
                if number.as_i128().is_some_and(|whole| whole.unsigned_abs() > MAX_SAFE_INTEGER.into()) =>
            {
                number.to_string().into()
            }
            (Self::Boolean, value @ Value::Bool(_))
            | (Self::Int | Self::Long | Self::Float, value @ Value::Number(_))
            | (Self::String, value @ Value::String(_))
            | (Self::Json, value) => value,
            (Self::List(item), Value::Array(items)) => {
                items.into_iter().map(|value| item.to_client(value)).collect::<Result<_, _>>()?
            }
            (Self::Enum(named), Value::String(variant)) => named.by_serde_name(&variant)?.name.clone().into(),
            (Self::Object(named), Value::Object(fields)) => named.fields_to_client(&fields)?.into(),
            (Self::OneOf(named), Value::String(variant)) => named.variant_to_client(&variant, Value::Null)?,
            (Self::OneOf(named), Value::Object(entry)) if entry.len() == 1 => {
                let (variant, content) = entry.into_iter().next().unwrap_or_default();
                named.variant_to_client(&variant, content)?
            }
            (_, value) => return Err(format!("it writes `{:.64}` where it reads another type", value.to_string())),
        })
    }

    /// Converts a client's input into the value that serde reads. It checks nothing, since serde does that next.
    pub(super) fn to_serde(&self, value: Value) -> Value {
        match (self, value) {
            (_, Value::Null) | (Self::Unit, _) => Value::Null,
            (Self::Optional(inner), value) => inner.to_serde(value),
            (Self::Long, Value::String(digits)) => digits.parse::<Number>().map_or(digits.into(), Value::Number),
            (Self::List(item), Value::Array(items)) => items.into_iter().map(|value| item.to_serde(value)).collect(),
            (Self::List(item), value) => Value::Array(vec![item.to_serde(value)]),
            (Self::Enum(named), Value::String(name)) => {
                named.member(&name).map_or(name.into(), |member| member.serde[0].into())
            }
            (Self::Object(named) | Self::OneOf(named), Value::Object(fields)) => {
                let fields = fields.into_iter().filter_map(|(name, value)| {
                    let member = named.member(&name).filter(|member| !(value.is_null() && member.may_be_absent))?;
                    Some((member.serde[0].to_owned(), member.mapping.to_serde(value)))
                });
                fields.collect::<Map<_, _>>().into()
            }
            (_, value) => value,
        }
    }
}

impl NamedType {
    /// Maps the fields of a struct or the variants of an enum. A field with serde aliases is offered under each of its
    /// names, so that a rename breaks no client.
    fn of(fields: &Fields, hint: &str, case: fn(&str) -> String) -> Self {
        let name = if fields.name.is_empty() { hint.to_owned() } else { fields.name.to_upper_camel_case() };
        let mut members: Vec<Member> = Vec::new();
        for names in &fields.aliases {
            let first = members.len();
            for (own, shape) in names.iter().filter_map(|own| Some((*own, fields.by_name.get(*own)?))) {
                if members[first..].iter().any(|alias| alias.name == case(own)) {
                    continue;
                }
                let has_default = matches!(shape, Shape::Default(_));
                members.push(Member {
                    name: case(own),
                    serde: [&[own], &names[..]].concat(),
                    mapping: TypeMapping::from_shape(shape, &format!("{name}{}", own.to_upper_camel_case())),
                    may_be_absent: has_default || names.len() > 1,
                    has_default,
                });
            }
        }
        Self { name, members }
    }

    pub(super) fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name)
    }

    fn by_serde_name(&self, name: &str) -> Result<&Member, String> {
        let member = self.members.iter().find(|member| member.serde.contains(&name));
        member.ok_or_else(|| format!("`{}` writes the variant `{name}`, which it does not read", self.name))
    }

    fn fields_to_client(&self, fields: &Map<String, Value>) -> Result<Map<String, Value>, String> {
        let shown = self.members.iter().map(|Member { name, serde, mapping, has_default, .. }| {
            let value = match serde.iter().find_map(|name| fields.get(*name)) {
                None if *has_default => Value::Null,
                value => mapping
                    .to_client(value.cloned().unwrap_or_default())
                    .map_err(|cause| format!("`{name}`: {cause}"))?,
            };
            Ok((name.clone(), value))
        });
        shown.collect()
    }

    fn variant_to_client(&self, variant: &str, content: Value) -> Result<Value, String> {
        let Member { name, mapping, .. } = self.by_serde_name(variant)?;
        Ok(Map::from_iter([(name.clone(), mapping.to_client(content)?)]).into())
    }
}
