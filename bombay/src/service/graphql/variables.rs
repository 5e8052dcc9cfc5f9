//! Reads a field's arguments. An input field whose variable is not supplied is left out, as GraphQL requires;
//! async-graphql would make it null, which may mean "clear it".

use std::collections::HashSet;

use async_graphql::dynamic::ResolverContext;
use async_graphql::{Name, Value};

/// The variables that the operation declares, and that have neither a value nor a default.
#[derive(Default)]
pub(super) struct Unsupplied(pub(super) HashSet<Name>);

/// The field's argument with this name, or `None` if it is left out or null.
pub(super) fn argument(context: &ResolverContext<'_>, name: &str) -> Option<serde_json::Value> {
    let Unsupplied(unsupplied) = context.data_opt()?;
    let variable = |name: Name| match unsupplied.contains(&name) {
        // No request can hold binary data, so that stands for a missing value.
        true => Ok(Value::Binary(Default::default())),
        false => context.query_env.variables.get(&name).cloned().ok_or(()),
    };
    let mut value = context.item.node.get_argument(name)?.node.clone().into_const_with(variable).ok()?;
    if !unsupplied.is_empty() {
        leave_out_missing(&mut value);
    }
    value.into_json().ok().filter(|value| !value.is_null())
}

/// Anywhere but in a field of an object, a missing value is null.
fn leave_out_missing(value: &mut Value) {
    match value {
        Value::Binary(_) => *value = Value::Null,
        Value::List(items) => items.iter_mut().for_each(leave_out_missing),
        Value::Object(fields) => {
            fields.retain(|_, value| !matches!(value, Value::Binary(_)));
            fields.values_mut().for_each(leave_out_missing);
        }
        _ => {}
    }
}
