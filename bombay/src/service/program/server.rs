//! The HTTP server: it accepts connections until it is told to stop, and then lets them finish.
//!
//! `axum::serve` is not used, because it would wait for ever for a request's headers, and takes any number of
//! connections.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::engine::until_stopped;
use crate::service::http::{HttpState, STALL_TIMEOUT};

/// With this many connections open, a new one is closed at once. WebSockets have a limit of their own.
const MAX_CONNECTIONS: u32 = 20_000;
/// How long a connection may take to send a request's headers, counted from the previous response. It is longer than
/// the 60 seconds for which load balancers often keep an idle connection, so that the balancer closes first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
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
    let (slots, draining) = (Arc::new(Semaphore::new(MAX_CONNECTIONS as usize)), &http.executor.draining);
    let accepting = async {
        loop {
            match (listener.accept().await, slots.clone().try_acquire_owned()) {
                (Ok((stream, _)), Ok(slot)) => {
                    let serving = connection(stream, router.clone(), draining.subscribe());
                    tokio::spawn(async move { drop((serving.await, slot)) });
                }
                (Ok(_), Err(_)) => {}
                (Err(error), _) => {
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
    let finished = async {
        drop(slots.acquire_many(MAX_CONNECTIONS).await);
        http.sockets_closed().await;
    };
    if timeout(drain, finished).await.is_err() {
        tracing::warn!("some connections did not finish in time, and are cut");
    }
}

async fn connection(stream: TcpStream, router: Router, mut draining: watch::Receiver<bool>) {
    let _ = stream.set_nodelay(true);
    // Without this timeout, an event stream whose client has stopped reading would never end.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(STALL_TIMEOUT));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    let mut connection =
        pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).with_upgrades());
    if until_stopped(&mut draining, connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        // An error here means that the client has broken off, which is no fault of the service.
        let _ = connection.await;
    }
}
