//! The graphql-transport-ws protocol, on an open WebSocket.
//!
//! async-graphql has its own loop for this protocol, which is not used: it does not limit the number of operations,
//! lets one starve the others, and closes with codes that clients do not know.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_graphql::http::ClientMessage;
use async_graphql::{Request, ServerError};
use axum::extract::ws::close_code;
use axum::http::header;
use futures_util::stream::{self, AbortHandle, BoxStream, SelectAll};
use futures_util::{FutureExt, SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use serde::Serialize;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, MissedTickBehavior, interval_at, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::CloseFrame;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::{Message, Utf8Bytes};

use super::connection::Connection;
use super::{HttpState, KEEP_ALIVE, LIGHT_JSON_BYTES, STALL_TIMEOUT};
use crate::service::Credentials;
use crate::service::budget::cpu::heavy;
use crate::service::budget::{Account, Reservation, Resource};
use crate::service::graphql::answer::Answer;
use crate::service::graphql::text::Text;
use crate::service::graphql::{Transport, cost};
use crate::service::live::session::SessionEnd;
use crate::service::problem::{Code, Problem};

const MAX_OPERATIONS: usize = 100;
/// The most operations of one socket that work on their first response at once. This limits the responses that can pile
/// up for a slow client.
const MAX_STARTING: usize = 8;
/// An operation keeps this many copies of its id, which may be as long as a message.
const ID_COPIES: usize = 4;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Outgoing {
    ConnectionAck,
    Ping,
    Pong,
    Next {
        id: String,
        /// This is JSON already, and is added when the message is sent.
        #[serde(skip)]
        payload: Text,
    },
    Error {
        id: String,
        payload: Vec<ServerError>,
    },
    Complete {
        id: String,
    },
}

/// A close code and its reason.
type Close = (u16, &'static str);

type WebSocket = WebSocketStream<TokioIo<Upgraded>>;

const GOING_AWAY: Close = (close_code::AWAY, "Going away");
const BUSY: Close = (close_code::AGAIN, "BUSY");

/// Serves a WebSocket until it closes, or gives way to a newer one because it has not authenticated.
pub(super) async fn run(
    http: HttpState,
    socket: WebSocket,
    credentials: Credentials,
    connection: Option<Arc<Connection>>,
) {
    let (budget, displaced) = (http.executor.budget.clone(), Arc::new(Notify::new()));
    let place = http.handshakes.enter(None, displaced.clone());
    http.handshakes.evict(budget.limits.handshakes);
    let mut socket = SocketConnection {
        end: http.executor.session_end(),
        http,
        socket,
        connection: connection.clone(),
        account: budget.anonymous(),
        credentials,
        running: SelectAll::new(),
        handles: HashMap::new(),
        starting: Arc::new(Semaphore::new(MAX_STARTING)),
    };
    let serving = async {
        let late = (4408, "Connection initialisation timeout");
        let (code, reason) = match timeout(HANDSHAKE_TIMEOUT, socket.handshake()).await.unwrap_or(Err(late)) {
            Ok(_slot) => {
                drop(place);
                let Err(close) = socket.serve().await;
                close
            }
            Err(close) => close,
        };
        socket.close(CloseFrame { code: code.into(), reason: reason.into() }).await;
    };
    let evicted = async {
        match &connection {
            Some(connection) => connection.evicted().await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        () = serving => {}
        () = displaced.notified() => {}
        () = evicted => {}
    }
}

/// One client's WebSocket, and the operations that run on it.
struct SocketConnection {
    http: HttpState,
    socket: WebSocket,
    connection: Option<Arc<Connection>>,
    /// The anonymous account until the handshake is done.
    account: Arc<Account>,
    credentials: Credentials,
    end: SessionEnd,
    running: SelectAll<BoxStream<'static, Outgoing>>,
    handles: HashMap<String, AbortHandle>,
    starting: Arc<Semaphore>,
}

async fn receive(socket: &mut WebSocket) -> Result<Message, Close> {
    socket.next().await.ok_or(GOING_AWAY)?.map_err(|_| (close_code::SIZE, "The message is broken or too large"))
}

impl SocketConnection {
    /// Parses a message, on the account's processor time. It is `None` for the WebSocket's own pings and pongs.
    async fn parse(&mut self, message: Message) -> Result<Option<(ClientMessage, Utf8Bytes)>, Close> {
        self.connection.iter().for_each(|connection| connection.end_message());
        let parsing = async move {
            let _heavy = heavy(message.len() > LIGHT_JSON_BYTES).await;
            match message {
                Message::Text(text) => {
                    Ok(Some((serde_json::from_str(&text).map_err(|_| (4400, "Invalid message"))?, text)))
                }
                Message::Binary(_) | Message::Frame(_) => Err((4400, "Invalid message")),
                Message::Close(_) => Err(GOING_AWAY),
                Message::Ping(_) | Message::Pong(_) => Ok(None),
            }
        };
        self.account.clone().run(parsing).await
    }

    /// Sends a message as one fragment for each chunk of its text, so that the socket's buffer stays small.
    async fn send(&mut self, message: Outgoing) -> Result<(), Close> {
        let text = match message {
            Outgoing::Next { id, payload } => {
                payload.between(&format!(r#"{{"type":"next","id":{},"payload":"#, serde_json::Value::from(id)), "}")
            }
            message => Text::of(&message),
        };
        let sending = async {
            let (mut chunks, mut kind) = (text.into_chunks(), Data::Text);
            while let Some(chunk) = chunks.next() {
                self.socket
                    .send(Message::Frame(Frame::message(chunk, OpCode::Data(kind), chunks.len() == 0)))
                    .await
                    .ok()?;
                kind = Data::Continue;
            }
            Some(())
        };
        timeout(STALL_TIMEOUT, sending).await.ok().flatten().ok_or(GOING_AWAY)
    }

    /// Authenticates the client, and returns the socket's slot in its principal's share.
    async fn handshake(&mut self) -> Result<Reservation, Close> {
        let parameters = loop {
            let message = tokio::select! {
                message = receive(&mut self.socket) => message?,
                _ = self.end.draining.wait_for(|draining| *draining).map(drop) => return Err(GOING_AWAY),
            };
            match self.parse(message).await?.map(|(message, _)| message) {
                Some(ClientMessage::ConnectionInit { payload }) => break payload.unwrap_or_default(),
                Some(ClientMessage::Ping { .. }) => self.send(Outgoing::Pong).await?,
                Some(ClientMessage::Pong { .. }) | None => {}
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
        drop(parameters);
        self.account = match self.http.executor.auth.authenticate(self.credentials.clone()).await {
            Ok(caller) => self.http.executor.budget.account(&caller.principal),
            Err(problem) if problem.code == Code::Internal => return Err((4500, "Internal server error")),
            Err(_) => return Err((4403, "Forbidden")),
        };
        let slot = self.account.reserve(Resource::Sockets, 1).map_err(|_| BUSY)?;
        self.connection.iter().try_for_each(|connection| connection.claim(&self.account)).map_err(|_| BUSY)?;
        self.send(Outgoing::ConnectionAck).await.map(|()| slot)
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
                _ = ping.tick() => self.send(Outgoing::Ping).await?,
                message = self.running.next(), if !self.running.is_empty() => if let Some(message) = message {
                    if let Outgoing::Error { id, .. } | Outgoing::Complete { id } = &message {
                        self.handles.remove(id).iter().for_each(AbortHandle::abort);
                    }
                    self.send(message).await?;
                }
            }
        }
    }

    async fn handle_message(&mut self, message: Message) -> Result<(), Close> {
        let Some((message, text)) = self.parse(message).await? else { return Ok(()) };
        match message {
            ClientMessage::ConnectionInit { .. } => return Err((4429, "Too many initialisation requests")),
            ClientMessage::ConnectionTerminate => return Err(GOING_AWAY),
            ClientMessage::Ping { .. } => self.send(Outgoing::Pong).await?,
            ClientMessage::Pong { .. } => {}
            ClientMessage::Stop { id } => self.handles.remove(&id).iter().for_each(AbortHandle::abort),
            ClientMessage::Start { id, .. } if self.handles.contains_key(&id) => {
                return Err((4409, "Subscriber already exists"));
            }
            ClientMessage::Start { id, payload } => match self.reserve_for(&id, &text) {
                Ok(memory) => self.start(id, payload, memory),
                Err(problem) => {
                    // The client may never read the refusal, and nothing is reserved for the parsed request.
                    drop(payload);
                    self.send(Outgoing::Error { id, payload: problem.into_answer().errors }).await?;
                }
            },
        }
        Ok(())
    }

    /// Reserves memory for an operation's request, and for its id.
    fn reserve_for(&self, id: &str, message: &str) -> Result<[Reservation; 2], Problem> {
        if self.handles.len() == MAX_OPERATIONS {
            return Err(Problem::busy("operations on this socket"));
        }
        let mut memory = cost::reserve_request(&self.account, &self.credentials.0)?;
        memory.grow(cost::parsed_bytes(message.as_bytes())?)?;
        Ok([memory, self.account.reserve(Resource::Requests, ID_COPIES * id.len())?])
    }

    /// Starts an operation on this socket. The credentials are authenticated again for each operation, as they would be
    /// for a separate HTTP request.
    fn start(&mut self, id: String, request: Request, [memory, id_memory]: [Reservation; 2]) {
        let (executor, credentials) = (self.http.executor.clone(), self.credentials.clone());
        let transport = Transport { end: Some(self.end.clone()), takes_mutations: true };
        let first = async move {
            match executor.auth.authenticate(credentials).await {
                Ok(caller) => executor.stream(caller, request, memory, transport).into_future().await,
                Err(problem) => (Some(problem.into()), stream::empty().boxed()),
            }
        };
        // The first response is made in a task of its own. This stream is not polled while the client is not reading,
        // so work that ran inside the stream could stall and keep its turn, or its connection to the store.
        let answers = self.starting.clone().acquire_owned().then(async |permit| {
            match tokio::spawn(async { (first.await, permit) }).await {
                Ok(((first, rest), ..)) => stream::iter(first).chain(rest).boxed(),
                Err(panic) => stream::iter([Problem::internal("an operation", &panic).into()]).boxed(),
            }
        });
        let (own, complete) = (id.clone(), Outgoing::Complete { id: id.clone() });
        let messages = answers.flatten_stream().map(move |answer| {
            let _held = &id_memory;
            match answer {
                Answer::Errors(payload, _) => Outgoing::Error { id: own.clone(), payload },
                Answer::Data(payload) => Outgoing::Next { id: own.clone(), payload },
            }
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
                while let Some(Ok(_)) = socket.next().await {}
            }
        };
        let _ = timeout(Duration::from_secs(1), closing).await;
    }
}
