//! The operators' console.

use axum::response::{IntoResponse, Response};

use crate::Bus;
use crate::wiring::CommandBus;

pub(super) fn api<B: CommandBus>(_: Bus<B>) -> axum::Router {
    axum::Router::new()
}

pub(super) fn page(_: &str) -> Response {
    ().into_response()
}
