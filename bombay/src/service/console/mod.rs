//! The operators' console: one HTML page that holds no data, and the JSON routes from which it loads the data.

mod api;
mod error;
mod page;
mod queries;

use axum::Router;
use axum::response::Response;

use crate::Bus;
use crate::wiring::CommandBus;

/// The routes below `/console/api`. They expect a layer that has put the [`Principal`](super::Principal) in the
/// request.
pub(super) fn api<B: CommandBus>(bus: Bus<B>) -> Router {
    api::routes(bus)
}

pub(super) fn page(service_name: &str) -> Response {
    page::document(service_name)
}
