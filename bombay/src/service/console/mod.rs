//! The operators' console: one HTML page that holds no data, and the JSON routes from which it loads the data.
//!
//! `queries` reads, and `actions` changes something and records who asked. The command line uses the same routes.

pub(super) mod actions;
mod api;
mod error;
mod page;
mod queries;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::Response;
use tokio::sync::Semaphore;

use self::queries::{Outline, Queries};
use super::graphql::Executor;
use super::{Principal, Scope};
use crate::engine::until_stopped;
use crate::wiring::CommandBus;
use crate::{Bus, Error};

/// How often the consumers' lag is noted for the chart of the last hour.
const LAG_INTERVAL: Duration = Duration::from_secs(2);

struct Console<B: CommandBus> {
    /// The bus as it was opened, which reaches all tenants.
    bus: Bus<B>,
    executor: Arc<Executor>,
    outline: Outline,
    /// The scope of those who may see personal values.
    personal: Option<Scope>,
    /// A permit for each action that may be under way.
    turns: Arc<Semaphore>,
}

impl<B: CommandBus> Console<B> {
    fn queries(&self, database: usize, principal: &Principal) -> Result<Queries<'_>, Error> {
        let shows_personal = self.personal.is_some_and(|scope| principal.has(scope));
        Ok(Queries { node: self.bus.inspector(database)?, outline: &self.outline, shows_personal })
    }

    fn database_names(&self) -> Vec<String> {
        self.bus.databases().into_iter().map(|(name, _)| name.into()).collect()
    }
}

/// The routes below `/console/api`. They expect a layer that has put the [`Principal`] in the request.
pub(super) fn api<B: CommandBus>(bus: Bus<B>, executor: Arc<Executor>, personal: Option<Scope>) -> Router {
    note_activity(&bus);
    let (watched, mut draining) = (bus.clone(), executor.draining.subscribe());
    let noting = async move {
        loop {
            tokio::time::sleep(LAG_INTERVAL).await;
            note_activity(&watched);
        }
    };
    tokio::spawn(async move { until_stopped(&mut draining, noting).await });
    let turns = Arc::new(Semaphore::new(actions::MAX_UNDER_WAY));
    api::routes(Console { bus, executor, outline: Outline::of::<B>(), personal, turns })
}

fn note_activity<B: CommandBus>(bus: &Bus<B>) {
    for (database, (_, health)) in bus.databases().into_iter().enumerate() {
        if let (Some(health), Ok(node)) = (health, bus.inspector(database)) {
            node.note_activity(health.consumers().iter().map(|consumer| consumer.lag).max().unwrap_or(0));
        }
    }
}

pub(super) fn page(service_name: &str) -> Response {
    page::document(service_name)
}
