//! Checks the value of an argument against its type, once the variables in it are known.
//!
//! async-graphql does this only as part of validating a whole document. The check here gives no reason when it fails, and
//! may fail on a valid value: async-graphql then validates the request, and words the error. It must never pass a value
//! that async-graphql would refuse.

use async_graphql::Value;
use async_graphql::registry::{MetaType, MetaTypeName, Registry};

/// `ty` is in GraphQL's notation, such as `[ID!]`.
pub(super) fn fits(value: &Value, ty: &str, registry: &Registry) -> bool {
    match (MetaTypeName::create(ty), value) {
        (ty, Value::Null) => !ty.is_non_null(),
        (MetaTypeName::NonNull(ty), _) => fits(value, ty, registry),
        (MetaTypeName::List(item), Value::List(values)) => values.iter().all(|value| fits(value, item, registry)),
        (MetaTypeName::List(_), _) => false,
        (MetaTypeName::Named(name), _) => registry.types.get(name).is_some_and(|ty| fits_named(value, ty, registry)),
    }
}

fn fits_named(value: &Value, ty: &MetaType, registry: &Registry) -> bool {
    match (ty, value) {
        (MetaType::Scalar { is_valid, .. }, _) => is_valid.as_ref().is_none_or(|is_valid| is_valid(value)),
        (MetaType::Enum { enum_values, .. }, Value::String(name)) => enum_values.contains_key(name),
        (MetaType::Enum { enum_values, .. }, Value::Enum(name)) => enum_values.contains_key(name.as_str()),
        (MetaType::InputObject { input_fields, oneof, .. }, Value::Object(given)) => {
            let is_one_given = given.len() == 1 && given[0] != Value::Null;
            let mut required = input_fields.values().filter(|field| MetaTypeName::create(&field.ty).is_non_null());
            (!oneof || is_one_given)
                && required.all(|field| given.contains_key(field.name.as_str()))
                && given.iter().all(|(name, value)| {
                    input_fields.get(name.as_str()).is_some_and(|field| fits(value, &field.ty, registry))
                })
        }
        _ => false,
    }
}
