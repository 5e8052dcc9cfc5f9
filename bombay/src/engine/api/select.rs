//! Reading the application's own tables in PostgreSQL, under their row security.

use std::fmt::Display;
use std::marker::PhantomData;

use bombay_runtime::platform::BoxFuture;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::engine::MAX_ITEMS;
use crate::engine::tenant::databases::Site;
use crate::engine::tenant::tenancy::Tenancy;
use crate::store::port::Selection;

/// A query of the application's own tables, from [`Bus::select`](crate::Bus::select). Awaiting it gives its rows.
///
/// See [`Bus::select`](crate::Bus::select) for an example.
#[must_use = "nothing is read until it is awaited"]
pub struct Select<'a, T> {
    tenancy: &'a Tenancy,
    sql: &'static str,
    arguments: Vec<String>,
    principal: String,
    row: PhantomData<fn() -> T>,
}

impl<'a, T> Select<'a, T> {
    pub(super) fn new(tenancy: &'a Tenancy, sql: &'static str, arguments: &[&dyn Display]) -> Self {
        let arguments = arguments.iter().map(ToString::to_string).collect();
        Self { tenancy, sql, arguments, principal: String::new(), row: PhantomData }
    }

    /// Sets for whom the rows are read. A policy gets it as `current_setting('bombay.principal', true)`.
    pub fn principal(self, principal: impl Into<String>) -> Self {
        Self { principal: principal.into(), ..self }
    }
}

impl<'a, T: DeserializeOwned> IntoFuture for Select<'a, T> {
    type Output = Result<Vec<T>, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { tenancy, sql, arguments, principal, .. } = self;
        Box::pin(async move {
            if arguments.iter().chain([&principal]).any(|text| text.contains('\0')) {
                return Err(Error::Invalid("text for PostgreSQL cannot hold a zero byte".into()));
            }
            let tenant = tenancy.tenant()?.clone();
            let selection = &Selection { sql, arguments, principal, tenant, limit: MAX_ITEMS + 1 };
            let rows = tenancy.read(|site: Site| async move { site.context.store.select(selection).await }).await?;
            if rows.len() > MAX_ITEMS {
                return Err(Error::TooMany(MAX_ITEMS));
            }
            let unreadable = |cause| Error::Unreadable(format!("a row as `{}`: {cause}", std::any::type_name::<T>()));
            rows.iter().map(|row| serde_json::from_str(row).map_err(unreadable)).collect()
        })
    }
}
