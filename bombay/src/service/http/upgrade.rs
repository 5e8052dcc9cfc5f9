//! `/graphql/ws`: turns an HTTP request into a WebSocket.
//!
//! axum's own `WebSocket` is not used. It cannot send a message in fragments, so each socket would keep a buffer as
//! large as its largest answer.

use axum::extract::ws::WebSocketUpgrade;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::connection::Connection;
use super::{HttpState, is_cross_site, socket};
use crate::service::Credentials;
use crate::service::problem::{Code, Problem};

const PROTOCOL: &str = "graphql-transport-ws";
const MAX_MESSAGE_BYTES: usize = 256 << 10;

pub(super) async fn upgrade(State(http): State<HttpState>, request: Request) -> Result<Response, Problem> {
    let (mut parts, _) = request.into_parts();
    let upgraded = parts.extensions.get::<OnUpgrade>().cloned();
    let checked = match WebSocketUpgrade::from_request_parts(&mut parts, &()).await {
        Ok(checked) => checked.protocols([PROTOCOL]),
        Err(rejection) => return Ok(rejection.into_response()),
    };
    let accept = parts.headers.get(header::SEC_WEBSOCKET_KEY).map(HeaderValue::as_bytes).map(derive_accept_key);
    // The headers of a cross-site request are ignored, since a browser adds its user's cookies to them. Such a page can
    // still send a token of its own in `connection_init`.
    let is_foreign = is_cross_site(&parts.headers) && !http.origins.trust(&parts.headers);
    let credentials = Credentials(if is_foreign { HeaderMap::new() } else { parts.headers });
    if credentials.0.contains_key(header::AUTHORIZATION) {
        http.executor.auth.authenticate(credentials.clone()).await?;
    }
    let (Some(_), Some(upgraded), Some(accept)) = (checked.selected_protocol(), upgraded, accept) else {
        return Err(Code::BadRequest.because(format_args!("the subprotocol must be `{PROTOCOL}`")));
    };
    let connection = Connection::of(&parts.extensions).cloned();
    tokio::spawn(async move {
        let Ok(stream) = upgraded.await else { return };
        let config = WebSocketConfig::default()
            .read_buffer_size(4 << 10)
            .write_buffer_size(0)
            .max_write_buffer_size(2 * MAX_MESSAGE_BYTES)
            .max_message_size(Some(MAX_MESSAGE_BYTES))
            .max_frame_size(Some(MAX_MESSAGE_BYTES));
        let stream = WebSocketStream::from_raw_socket(TokioIo::new(stream), Role::Server, Some(config)).await;
        socket::run(http, stream, credentials, connection).await;
    });
    let headers = [
        (header::CONNECTION, "upgrade"),
        (header::UPGRADE, "websocket"),
        (header::SEC_WEBSOCKET_ACCEPT, &accept),
        (header::SEC_WEBSOCKET_PROTOCOL, PROTOCOL),
    ];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}
