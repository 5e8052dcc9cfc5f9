//! Reads a field's arguments. An input field whose variable is not supplied is left out, as GraphQL requires;
//! async-graphql would make it null, which may mean "clear it".

use std::borrow::Cow;
use std::collections::HashSet;

use async_graphql::dynamic::ResolverContext;
use async_graphql::parser::types::Field;
use async_graphql::{Name, Value, Variables};
/// A value in a document, which may have variables in it.
pub(super) use async_graphql_value::Value as Template;

/// No request can hold binary data, so that stands for a missing value.
static MISSING: Value = Value::Binary(axum::body::Bytes::new());

/// The variables that the operation declares, and that have neither a value nor a default.
#[derive(Default)]
pub(super) struct Unsupplied(pub(super) HashSet<Name>);

/// Replaces the variables in `template`. It is `None` if one of them has no value.
pub(super) fn fill_in<'a>(
    template: &Template,
    variable: impl Fn(&Name) -> Option<&'a Value>,
) -> Option<Cow<'a, Value>> {
    match template {
        Template::Variable(name) => variable(name).map(Cow::Borrowed),
        _ => template.clone().into_const_with(|name| variable(&name).cloned().ok_or(())).ok().map(Cow::Owned),
    }
}

/// The arguments of one field in a request.
#[derive(Clone, Copy)]
pub(super) struct Arguments<'a> {
    pub(super) field: &'a Field,
    pub(super) variables: &'a Variables,
    pub(super) unsupplied: &'a Unsupplied,
}

impl<'a> Arguments<'a> {
    pub(super) fn of(context: &'a ResolverContext<'_>) -> Self {
        let (field, variables) = (&context.item.node, &context.query_env.variables);
        Self { field, variables, unsupplied: context.data_unchecked() }
    }

    /// The argument with this name, or `None` if it is left out or null.
    pub(super) fn get(self, name: &str) -> Option<serde_json::Value> {
        let Unsupplied(unsupplied) = self.unsupplied;
        let variable = |name: &Name| if unsupplied.contains(name) { Some(&MISSING) } else { self.variables.get(name) };
        let mut value = fill_in(&self.field.get_argument(name)?.node, variable)?;
        if !unsupplied.is_empty() {
            leave_out_missing(value.to_mut());
        }
        serde_json::to_value(value).ok().filter(|value| !value.is_null())
    }
}

/// The argument with this name of the field that is being resolved, or `None` if it is left out or null.
pub(super) fn argument(context: &ResolverContext<'_>, name: &str) -> Option<serde_json::Value> {
    Arguments::of(context).get(name)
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
