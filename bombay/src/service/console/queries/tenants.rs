//! The databases of a bus, and its tenants.

use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::{PAGE_SIZE, Text};
use crate::engine::lifecycle::health::Health;
use crate::wiring::CommandBus;
use crate::{Bus, Error, Position, TenantStatus};

/// A database that takes longer than this counts as unreachable.
const ANSWERS_WITHIN: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
pub(crate) struct TenantsQuery {
    /// The last name of the previous page, or any text that the list is to start after.
    after: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Tenants {
    databases: Vec<Database>,
    tenants: Vec<TenantRow>,
    has_more: bool,
}

#[derive(Serialize)]
struct Database {
    name: String,
    /// It is `None` if the database cannot be reached.
    figures: Option<Figures>,
}

#[derive(Serialize)]
struct Figures {
    head: Text<Position>,
    format: u32,
    letters: usize,
}

#[derive(Serialize)]
struct TenantRow {
    name: String,
    database: String,
    state: String,
}

pub(crate) async fn tenants<B: CommandBus>(bus: &Bus<B>, query: TenantsQuery) -> Result<Tenants, Error> {
    let databases = join_all(bus.databases().into_iter().map(|(name, health)| database(name.into(), health))).await;
    let found = bus.tenants().list(query.after.as_deref(), PAGE_SIZE + 1).await?;
    let row = |TenantStatus { name, database, state }| TenantRow {
        name,
        database,
        state: format!("{state:?}").to_lowercase(),
    };
    Ok(Tenants {
        databases,
        has_more: found.len() > PAGE_SIZE,
        tenants: found.into_iter().take(PAGE_SIZE).map(row).collect(),
    })
}

async fn database(name: String, health: Option<Health<'_>>) -> Database {
    let Some(health) = health else { return Database { name, figures: None } };
    let letters = tokio::time::timeout(ANSWERS_WITHIN, health.count_dead_letters()).await.ok().and_then(Result::ok);
    Database {
        name,
        figures: letters.map(|letters| Figures { head: Text(health.head()), format: health.format(), letters }),
    }
}
