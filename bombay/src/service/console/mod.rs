//! The operators' console: one document that holds no data, and the JSON routes that it reads.

mod api;
mod error;
mod page;
mod queries;

use axum::Router;
use axum::response::Response;

use crate::Bus;
use crate::wiring::CommandBus;

/// The routes below `/console/api`. Each request must carry its [`Principal`](super::Principal).
pub(super) fn api<B: CommandBus>(bus: Bus<B>) -> Router {
    api::routes(bus)
}

pub(super) fn page(service_name: &str) -> Response {
    page::document(service_name)
}
