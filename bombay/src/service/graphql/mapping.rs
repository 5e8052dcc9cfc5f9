//! Maps a serde type to a GraphQL type. The modules `input` and `output` convert values between the two.

use std::sync::OnceLock;

use heck::{ToLowerCamelCase, ToShoutySnakeCase, ToUpperCamelCase};
use serde_json::{Map, Value};

use super::skipped::Skipped;
use super::types::is_name;
use crate::Stored;
use crate::domain::blob;
use crate::domain::shape::{Fields, Shape};

/// The largest integer that is sent as a JSON number. JavaScript would round a larger one, so that is sent as a string.
pub(super) const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// The field that names an enum's variant whose content is null, since the variant's own field cannot show that.
pub(in crate::service) const NULL_VARIANT: &str = "_null";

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
    /// A reference to a file. A client declares less of it than it is shown.
    Blob,
    /// What would be `Json`, but has a blob inside. A schema refuses it, since that blob could not be transferred.
    BlobInJson,
    /// A client sends the plain value, and is shown an object that has it or says that it is erased.
    Personal(Box<TypeMapping>),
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
    /// Whether a member's value can be null. An enum with such a variant has the extra field [`NULL_VARIANT`].
    pub(super) may_hold_null: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Member {
    pub(super) name: String,
    /// The serde names that `name` stands for.
    pub(super) spellings: Vec<&'static str>,
    /// All serde names of the same field or variant.
    pub(super) aliases: Vec<&'static str>,
    pub(super) mapping: TypeMapping,
    /// Whether serde has a default for the field. Such a field may be skipped when a value is serialized, so it is
    /// nullable in an output type.
    pub(super) has_default: bool,
    /// The value that the field has when serde skips it, once that has been looked for.
    pub(super) skipped: OnceLock<Skipped>,
}

pub(super) fn long(number: u64) -> Value {
    if number <= MAX_SAFE_INTEGER { number.into() } else { number.to_string().into() }
}

fn is_blob(shape: &Shape) -> bool {
    matches!(shape, Shape::Struct(fields) if fields.name == blob::SERDE_NAME)
}

impl TypeMapping {
    /// The mapping of the type `T`. `hint` becomes the GraphQL type's name if `T` has no name of its own.
    pub(in crate::service) fn of<T: Stored>(hint: &str) -> Self {
        Self::from_shape(&Shape::readable::<T>(), &hint.to_upper_camel_case())
    }

    pub(in crate::service) fn from_shape(shape: &Shape, hint: &str) -> Self {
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
            Shape::Personal(inner) if !inner.any(&is_blob) => Self::Personal(Self::from_shape(inner, hint).into()),
            shape if is_blob(shape) => Self::Blob,
            Shape::Struct(fields) if !fields.by_name.is_empty() => {
                Self::Object(NamedType::of(fields, hint, str::to_lower_camel_case))
            }
            Shape::Enum(variants) if variants.by_name.is_empty() => Self::Json,
            Shape::Enum(variants) if variants.by_name.values().all(|content| *content == Shape::Unit) => {
                Self::Enum(NamedType::of(variants, hint, str::to_shouty_snake_case))
            }
            Shape::Enum(variants) => Self::OneOf(NamedType::of(variants, hint, str::to_lower_camel_case)),
            shape if shape.any(&is_blob) => Self::BlobInJson,
            _ => Self::Json,
        }
    }

    pub(in crate::service) fn has_personal(&self) -> bool {
        match self {
            Self::Personal(_) => true,
            Self::Optional(inner) | Self::List(inner) => inner.has_personal(),
            Self::Object(named) | Self::OneOf(named) => {
                named.members.iter().any(|member| member.mapping.has_personal())
            }
            _ => false,
        }
    }

    /// Whether a field of this type can be used in a view's `where` filter.
    pub(super) fn is_filterable(&self) -> bool {
        match self {
            Self::Optional(inner) => inner.is_filterable(),
            mapping => matches!(mapping, Self::Boolean | Self::Int | Self::Long | Self::String | Self::Enum(_)),
        }
    }
}

impl NamedType {
    /// Maps the fields of a struct or the variants of an enum. One with serde aliases is offered under each of its
    /// names, so that a rename breaks no client.
    fn of(fields: &Fields, hint: &str, case: fn(&str) -> String) -> Self {
        let name = if fields.name.is_empty() { hint.to_owned() } else { fields.name.to_upper_camel_case() };
        let mut members: Vec<Member> = Vec::new();
        for names in &fields.aliases {
            let first = members.len();
            // An alias that GraphQL cannot spell is still read from the store, and needs no name for clients.
            let has_valid_name = names.iter().any(|own| is_name(&case(own)));
            for (own, shape) in names.iter().filter_map(|own| Some((*own, fields.by_name.get(*own)?))) {
                if let Some(alike) = members[first..].iter_mut().find(|alias| alias.name == case(own)) {
                    alike.spellings.push(own);
                } else if is_name(&case(own)) || !has_valid_name {
                    members.push(Member {
                        name: case(own),
                        spellings: vec![own],
                        aliases: names.clone(),
                        mapping: TypeMapping::from_shape(shape, &format!("{name}{}", own.to_upper_camel_case())),
                        has_default: matches!(shape, Shape::Default(_)),
                        skipped: OnceLock::new(),
                    });
                }
            }
        }
        let may_hold_null = fields.by_name.values().any(|shape| matches!(shape, Shape::Option(_) | Shape::Unknown));
        Self { name, members, may_hold_null }
    }

    /// Whether the variant that a client knows as `name` has no content.
    pub(in crate::service) fn is_unit(&self, name: &str) -> bool {
        self.member(name).is_some_and(|member| member.mapping == TypeMapping::Unit)
    }

    pub(super) fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name)
    }
}

impl Member {
    /// Whether a client may leave this field out of an input.
    pub(super) fn may_be_absent(&self) -> bool {
        self.has_default || self.aliases.len() > 1
    }

    /// This member's value among the fields that serde has written.
    pub(super) fn find<'a>(&self, fields: &'a Map<String, Value>) -> Option<(&'static str, &'a Value)> {
        self.aliases.iter().find_map(|name| Some((*name, fields.get(*name)?)))
    }
}
