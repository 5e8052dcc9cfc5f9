//! Asks between two processes on loopback. The server is this program again, with its endpoint in the environment.

mod bombay;
mod zenoh;

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

pub use self::bombay::Bombay;
pub use self::zenoh::Zenoh;
use crate::cases::Figures;
use crate::load::{self, Service, at_half_load, saturate};

const SERVE_AT: &str = "BENCH_SERVE_AT";
const IN_FLIGHT: u64 = 64;

/// A client, and the server that it calls.
pub trait Remote: Service + Sized {
    /// Serves until `done`.
    fn serve(endpoint: String, done: impl Future<Output = ()> + Send) -> impl Future<Output = Result<()>> + Send;

    /// Returns once the server is in reach.
    fn connect(endpoint: &str) -> impl Future<Output = Result<Self>> + Send;

    fn close(&self) -> impl Future<Output = Result<()>> + Send;
}

pub fn ask<R: Remote>() -> Result<Figures> {
    if let Ok(endpoint) = std::env::var(SERVE_AT) {
        // Standard input closes when the client is done, or dies.
        let done = async { _ = tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin())).await };
        return load::two_workers(R::serve(endpoint, done)).map(|()| Vec::new());
    }
    let endpoint = format!("tcp/{}", TcpListener::bind("127.0.0.1:0")?.local_addr()?);
    let mut server = Command::new(std::env::current_exe()?);
    let mut server = server.args(std::env::args().skip(1)).env(SERVE_AT, &endpoint).stdin(Stdio::piped()).spawn()?;
    let figures = load::two_workers(async move {
        let connected = tokio::time::timeout(Duration::from_secs(20), R::connect(&endpoint)).await;
        let client = Arc::new(connected.context("the server did not come up")??);
        saturate(&client, IN_FLIGHT, 100).await?;
        let each = saturate(&client, IN_FLIGHT, 1_000).await?;
        let [p50, p99] = at_half_load(&client, IN_FLIGHT, each).await?;
        client.close().await?;
        Ok(vec![("remote_ask", each), ("p50_remote", p50), ("p99_remote", p99)])
    });
    server.wait()?;
    figures
}
