//! The error that tells a client which rows are missing from its answer.

use std::sync::Arc;

use async_graphql::{Error, ErrorExtensions};

use crate::service::live::window_state::Gap;
use crate::service::problem::Code;

const MAX_KEYS: usize = 20;

/// The error for `gaps`, if there are any.
pub(super) fn error<'a>(gaps: impl ExactSizeIterator<Item = &'a Arc<Gap>>) -> Option<Error> {
    let count = Some(gaps.len()).filter(|count| *count > 0)?;
    let named = gaps.filter_map(|gap| match &**gap {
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
