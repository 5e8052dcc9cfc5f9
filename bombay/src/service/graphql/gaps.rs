//! The error that tells a client what is missing from its answer.

use std::sync::Arc;

use async_graphql::{Error, ErrorExtensions};

use crate::service::live::rows::Gap;
use crate::service::problem::Code;

const MAX_KEYS: usize = 20;

/// The error for `gaps` if there are any, and otherwise for a `hidden` field.
pub(super) fn error(gaps: &[Arc<Gap>], hidden: Option<&str>) -> Option<Error> {
    let count = gaps.len();
    if count == 0 {
        let why = format!("`{}` is null where it has its default, which `skip_serializing_if` hides", hidden?);
        return Some(Code::FieldNotShown.because(why).into_graphql());
    }
    let named = gaps.iter().filter_map(|gap| match &**gap {
        Gap::Named { key, cause } => Some((&**key, cause)),
        Gap::Anonymous => None,
    });
    let named: Vec<_> = named.take(MAX_KEYS).collect();
    let rows = if count == 1 { "a row".into() } else { format!("{count} rows") };
    let first = named.first().map(|(key, cause)| format!("; in {key:?}, {cause}")).unwrap_or_default();
    let error = Code::RowNotShown.because(format_args!("{rows} cannot be shown{first}")).into_graphql();
    Some(error.extend_with(|_, extensions| {
        extensions.set("count", count);
        extensions.set("keys", named.iter().map(|(key, _)| *key).collect::<Vec<_>>());
    }))
}
