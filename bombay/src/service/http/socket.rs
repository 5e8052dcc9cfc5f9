//! `/graphql/ws`: the graphql-transport-ws protocol.
//!
//! async-graphql has its own loop for this protocol, which is not used: it does not limit the number of operations,
//! lets one starve the others, and closes with codes that clients do not know.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_graphql::http::ClientMessage;
use async_graphql::{Request, Response, ServerError};
use axum::extract::State;
use axum::extract::ws::{CloseFrame, Message, Utf8Bytes, WebSocket, WebSocketUpgrade, close_code};
use axum::http::{HeaderMap, header};
use futures_util::stream::{self, AbortHandle, BoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};

use super::budget::RequestReservation;
use super::{HttpState, KEEP_ALIVE, STALL_TIMEOUT, is_cross_site};
use crate::service::Credentials;
use crate::service::live::session::SessionEnd;
use crate::service::problem::{Code, Problem};

const PROTOCOL: &str = "graphql-transport-ws";
pub(super) const MAX_SOCKETS: usize = 10_000;
pub(super) const MAX_UNAUTHENTICATED: usize = 1_024;
const MAX_OPERATIONS: usize = 100;
/// The most operations of one socket that work on their first response at once. This limits the responses that can pile
/// up for a slow client.
const MAX_STARTING: usize = 8;
const MAX_MESSAGE_BYTES: usize = 256 << 10;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Outgoing {
    ConnectionAck,
    Ping,
    Pong,
    Next { id: String, payload: Box<Response> },
    Error { id: String, payload: Vec<ServerError> },
    Complete { id: String },
}

/// A close code and its reason.
type Close = (u16, &'static str);

const GOING_AWAY: Close = (close_code::AWAY, "Going away");

pub(super) async fn upgrade(
    State(http): State<HttpState>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Result<axum::response::Response, Problem> {
    // The headers of a cross-site request are ignored, since a browser adds its user's cookies to them. Such a page can
    // still send a token of its own in `connection_init`.
    let credentials = Credentials(if is_cross_site(&headers) { HeaderMap::new() } else { headers });
    if credentials.0.contains_key(header::AUTHORIZATION) {
        http.executor.auth.authenticate(credentials.clone()).await?;
    }
    let upgrade = upgrade.protocols([PROTOCOL]).read_buffer_size(4 << 10).write_buffer_size(0);
    if upgrade.selected_protocol().is_none() {
        return Err(Code::BadRequest.because(format_args!("the subprotocol must be `{PROTOCOL}`")));
    }
    let [slot, unauthenticated] = [&http.sockets, &http.unauthenticated]
        .map(|limit| limit.clone().try_acquire_owned().map_err(|_| Problem::busy("sockets")));
    let (slot, unauthenticated) = (slot?, unauthenticated?);
    Ok(upgrade.max_message_size(MAX_MESSAGE_BYTES).max_frame_size(MAX_MESSAGE_BYTES).on_upgrade(async move |socket| {
        let mut connection = SocketConnection {
            end: http.executor.session_end(),
            http,
            socket,
            credentials,
            running: SelectAll::new(),
            handles: HashMap::new(),
            starting: Arc::new(Semaphore::new(MAX_STARTING)),
        };
        let handshake = timeout(HANDSHAKE_TIMEOUT, connection.handshake())
            .await
            .unwrap_or(Err((4408, "Connection initialisation timeout")));
        drop(unauthenticated);
        let Err((code, reason)) = async {
            handshake?;
            connection.serve().await
        }
        .await;
        connection.close(CloseFrame { code, reason: reason.into() }).await;
        drop(slot);
    }))
}

/// One client's WebSocket, and the operations that run on it.
struct SocketConnection {
    http: HttpState,
    socket: WebSocket,
    credentials: Credentials,
    end: SessionEnd,
    running: SelectAll<BoxStream<'static, Outgoing>>,
    handles: HashMap<String, AbortHandle>,
    starting: Arc<Semaphore>,
}

async fn receive(socket: &mut WebSocket) -> Result<(ClientMessage, Utf8Bytes), Close> {
    loop {
        match socket
            .recv()
            .await
            .ok_or(GOING_AWAY)?
            .map_err(|_| (close_code::SIZE, "The message is broken or too large"))?
        {
            Message::Text(text) => {
                return Ok((serde_json::from_str(&text).map_err(|_| (4400, "Invalid message"))?, text));
            }
            Message::Binary(_) => return Err((4400, "Invalid message")),
            Message::Close(_) => return Err(GOING_AWAY),
            Message::Ping(_) | Message::Pong(_) => {}
        }
    }
}

impl SocketConnection {
    async fn send(&mut self, message: &Outgoing) -> Result<(), Close> {
        let text = serde_json::to_string(message).map_err(|_| (4500, "Internal server error"))?;
        timeout(STALL_TIMEOUT, self.socket.send(text.into())).await.ok().and_then(Result::ok).ok_or(GOING_AWAY)
    }

    async fn handshake(&mut self) -> Result<(), Close> {
        let parameters = loop {
            let message = tokio::select! {
                message = receive(&mut self.socket) => message?.0,
                _ = self.end.draining.wait_for(|draining| *draining).map(drop) => return Err(GOING_AWAY),
            };
            match message {
                ClientMessage::ConnectionInit { payload } => break payload.unwrap_or_default(),
                ClientMessage::Ping { .. } => self.send(&Outgoing::Pong).await?,
                ClientMessage::Pong { .. } => {}
                _ => return Err((4401, "Unauthorized")),
            }
        };
        // Only `authorization` is taken from the client's parameters. The authenticator may trust other headers because
        // a proxy sets them, so the client must not be able to forge those.
        let given = parameters
            .as_object()
            .and_then(|all| all.iter().find(|(name, _)| name.eq_ignore_ascii_case("authorization")));
        if let Some(value) = given.and_then(|(_, value)| value.as_str()?.parse().ok()) {
            self.credentials.0.insert(header::AUTHORIZATION, value);
        }
        match self.http.executor.auth.authenticate(self.credentials.clone()).await {
            Ok(_) => self.send(&Outgoing::ConnectionAck).await,
            Err(problem) if problem.code == Code::Internal => Err((4500, "Internal server error")),
            Err(_) => Err((4403, "Forbidden")),
        }
    }

    async fn serve(&mut self) -> Result<std::convert::Infallible, Close> {
        let mut ping = interval_at(Instant::now() + KEEP_ALIVE, KEEP_ALIVE);
        ping.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            // Once the connection reaches its maximum age or the service shuts down, no more messages are read. The
            // socket stays open until its subscriptions have completed and its mutations are answered.
            let is_ending = self.end.is_reached();
            if is_ending && self.running.is_empty() {
                return Err(GOING_AWAY);
            }
            tokio::select! {
                message = receive(&mut self.socket), if !is_ending => self.handle_message(message?).await?,
                () = self.end.reached(), if !is_ending => {}
                _ = ping.tick() => self.send(&Outgoing::Ping).await?,
                message = self.running.next(), if !self.running.is_empty() => if let Some(message) = message {
                    if let Outgoing::Error { id, .. } | Outgoing::Complete { id } = &message {
                        self.handles.remove(id).iter().for_each(AbortHandle::abort);
                    }
                    self.send(&message).await?;
                }
            }
        }
    }

    async fn handle_message(&mut self, (message, text): (ClientMessage, Utf8Bytes)) -> Result<(), Close> {
        match message {
            ClientMessage::ConnectionInit { .. } => return Err((4429, "Too many initialisation requests")),
            ClientMessage::ConnectionTerminate => return Err(GOING_AWAY),
            ClientMessage::Ping { .. } => self.send(&Outgoing::Pong).await?,
            ClientMessage::Pong { .. } => {}
            ClientMessage::Stop { id } => self.handles.remove(&id).iter().for_each(AbortHandle::abort),
            ClientMessage::Start { id, .. } if self.handles.contains_key(&id) => {
                return Err((4409, "Subscriber already exists"));
            }
            ClientMessage::Start { id, payload } => match self.reserve_for(&text) {
                Ok(reservation) => self.start(id, payload, reservation),
                Err(problem) => self.send(&Outgoing::Error { id, payload: problem.into_answer().errors }).await?,
            },
        }
        Ok(())
    }

    fn reserve_for(&self, message: &str) -> Result<RequestReservation, Problem> {
        if self.handles.len() == MAX_OPERATIONS {
            return Err(Problem::busy("operations on this socket"));
        }
        let mut reservation = self.http.request_budget.reserve()?;
        reservation.add(message.as_bytes()).map(|()| reservation)
    }

    /// Starts an operation on this socket. The credentials are authenticated again for each operation, as they would be
    /// for a separate HTTP request.
    fn start(&mut self, id: String, request: Request, reservation: RequestReservation) {
        let (executor, credentials, end) = (self.http.executor.clone(), self.credentials.clone(), self.end.clone());
        let first = async move {
            match executor.auth.authenticate(credentials).await {
                Ok(caller) => executor.stream(caller, request, end).into_future().await,
                Err(problem) => (Some(problem.into_answer()), stream::empty().boxed()),
            }
        };
        // The first response is made in a task of its own. This stream is not polled while the client is not reading,
        // so a store query that ran inside the stream could stall and keep its connection to the store.
        let answers = self.starting.clone().acquire_owned().then(async |permit| {
            match tokio::spawn(async { (first.await, permit, reservation) }).await {
                Ok(((first, rest), ..)) => stream::iter(first).chain(rest).boxed(),
                Err(panic) => stream::iter([Problem::internal("an operation", &panic).into_answer()]).boxed(),
            }
        });
        let (own, complete) = (id.clone(), Outgoing::Complete { id: id.clone() });
        let messages = answers.flatten_stream().map(move |answer| match answer.data {
            async_graphql::Value::Null if answer.is_err() => {
                Outgoing::Error { id: own.clone(), payload: answer.errors }
            }
            _ => Outgoing::Next { id: own.clone(), payload: answer.into() },
        });
        let (messages, handle) = stream::abortable(messages.chain(stream::iter([complete])));
        self.running.push(messages.boxed());
        self.handles.insert(id, handle);
    }

    /// Sends the close frame, and waits up to a second for the client's close frame. Dropping the socket with input
    /// still unread would reset the connection, and the client might never see the close code.
    async fn close(self, frame: CloseFrame) {
        let Self { mut socket, running, .. } = self;
        drop(running);
        let closing = async {
            if socket.send(Message::Close(Some(frame))).await.is_ok() {
                while let Some(Ok(_)) = socket.recv().await {}
            }
        };
        let _ = timeout(Duration::from_secs(1), closing).await;
    }
}
