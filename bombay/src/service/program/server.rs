//! The HTTP server: it accepts connections until it is told to stop, and then lets them finish.
//!
//! `axum::serve` is not used, because it would wait for ever for a request's headers, and takes any number of
//! connections.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{sleep, timeout};

use super::requests::Requests;
use super::socket::Socket;
use crate::engine::until_stopped;
use crate::service::budget::limits::Limits;
use crate::service::http::connection::Connection;
use crate::service::http::idle::IdleQueue;
use crate::service::http::{HttpState, STALL_TIMEOUT};

/// If an evicted connection has not closed after this long, another one is evicted.
const EVICTION_TIMEOUT: Duration = Duration::from_millis(100);
/// How long a connection may take to send a request's headers, counted from the previous response. It is longer than
/// the 60 seconds for which load balancers often keep an idle connection, so that the balancer closes first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// How many connections may wait to be accepted. The system may allow fewer.
const BACKLOG: i32 = 4_096;
const MAX_HEADER_BYTES: usize = 64 << 10;

/// Resolves at SIGTERM or SIGINT. On Unix it listens from this call on, so a signal during start-up is not lost.
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        Ok(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

pub(super) async fn serve(
    listener: TcpListener,
    router: Router,
    http: HttpState,
    stop: impl Future<Output = ()>,
    drain: Duration,
) {
    let (budget, draining) = (&http.executor.budget, &http.executor.draining);
    let (slots, idle) = (Arc::new(Semaphore::new(budget.limits.connections)), Arc::<IdleQueue>::default());
    // tokio's backlog is 128. Past it the system drops new connections, whose clients try again only after a second.
    let _ = socket2::SockRef::from(&listener).listen(BACKLOG);
    let accepting = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let _slot = make_room(&slots, &idle, &budget.limits).await;
                    let connection = Connection::new(idle.clone(), budget.anonymous());
                    let requests = Requests::new(router.clone(), http.executor.clone(), connection.clone());
                    let socket = Socket { stream, connection: connection.clone(), _slot };
                    let serving = serve_connection(socket, requests, draining.subscribe());
                    tokio::spawn(async move {
                        tokio::select! {
                            biased;
                            () = connection.evicted() => {}
                            () = serving => {}
                        }
                    });
                }
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be accepted");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    let mut bus_stops = draining.subscribe();
    tokio::select! {
        () = stop => {}
        _ = until_stopped::<()>(&mut bus_stops, accepting) => {}
    }
    tracing::info!("draining");
    drop(listener);
    draining.send_replace(true);
    if timeout(drain, slots.acquire_many(budget.limits.connections as u32)).await.is_err() {
        tracing::warn!("some connections did not finish in time, and are cut");
    }
}

/// Takes a slot for a new connection. If all are taken, a connection that no principal is using gives way.
async fn make_room(slots: &Arc<Semaphore>, idle: &IdleQueue, limits: &Limits) -> OwnedSemaphorePermit {
    loop {
        if let Ok(slot) = slots.clone().try_acquire_owned() {
            return slot;
        }
        idle.evict(limits.spare_connections() / 2);
        if let Ok(Ok(slot)) = timeout(EVICTION_TIMEOUT, slots.clone().acquire_owned()).await {
            return slot;
        }
    }
}

async fn serve_connection(socket: Socket, requests: Arc<Requests>, mut draining: watch::Receiver<bool>) {
    let _ = socket.stream.set_nodelay(true);
    // Without this timeout, an event stream whose client has stopped reading would never end.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&socket.stream).set_tcp_user_timeout(Some(STALL_TIMEOUT));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    // The size of the buffer alone is no limit on headers: hyper checks it only while they are incomplete.
    builder.max_buf_size(MAX_HEADER_BYTES).max_header_size(MAX_HEADER_BYTES);
    let service = service_fn(move |request| requests.clone().handle(request));
    let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service).with_upgrades());
    if until_stopped(&mut draining, connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        // An error here means that the client has broken off, which is no fault of the service.
        let _ = connection.await;
    }
}
