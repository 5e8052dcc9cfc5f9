//! The Unix socket in an embedded store's directory, through which `export` reaches the `serve` that has locked it.
//!
//! A client sends nothing. The service answers with one line, `ok` or a refusal, and after `ok` with an export. Only
//! the service's own user and root can connect, and they can read the store's files anyway.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{UnixListener, UnixSocket};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::wiring::CommandBus;
use crate::{BoxError, Bus};

const SOCKET: &str = "EXPORT";
const ACCEPTED: &str = "ok\n";
const BUSY: &str = "BUSY: it is sending as many exports as it may; try again later\n";
const MAX_LINE_BYTES: u64 = 256;
/// The most exports that are sent at once. Each takes a thread, and keeps the store from freeing what it overwrites.
const MAX_EXPORTS: usize = 2;
/// An export is given up when the other side has not read, or not written, for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);

/// Calls `using` with a path to the socket that is short enough for a socket's address, which holds about 100 bytes.
fn with_address<T>(directory: &Path, using: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = directory.join(SOCKET);
    if SocketAddr::from_pathname(&path).is_ok() || !cfg!(target_os = "linux") {
        return using(&path);
    }
    let directory = File::open(directory)?;
    using(Path::new(&format!("/proc/self/fd/{}/{SOCKET}", directory.as_raw_fd())))
}

/// Asks the service that runs on `directory` for an export. Returns `None` if no service listens there.
pub(super) fn request(directory: &Path) -> Result<Option<impl Read + use<>>, BoxError> {
    let failed = |cause| format!("cannot reach the service at {}: {cause}", directory.join(SOCKET).display());
    let stream = match with_address(directory, |address| UnixStream::connect(address)) {
        // A service that was killed leaves its socket behind, and that refuses connections.
        Err(cause) if cause.kind() == ErrorKind::ConnectionRefused => return Ok(None),
        Err(_) if matches!(directory.join(SOCKET).try_exists(), Ok(false)) => return Ok(None),
        stream => stream.map_err(failed)?,
    };
    stream.set_read_timeout(Some(STALL_TIMEOUT)).map_err(failed)?;
    let (mut stream, mut line) = (BufReader::new(stream), String::new());
    stream.by_ref().take(MAX_LINE_BYTES).read_line(&mut line).map_err(failed)?;
    match line.as_str() {
        ACCEPTED => Ok(Some(stream)),
        "" => Err("the running service closed the connection; it may be shutting down".into()),
        refusal => Err(format!("the running service refused: {}", refusal.trim_end()).into()),
    }
}

/// Offers exports of `bus`, which has `directory` locked, until it shuts down. A file system that cannot hold a socket
/// does not keep the service from running.
pub(super) fn offer<B: CommandBus>(directory: &Path, bus: &Bus<B>) {
    match bind(directory) {
        Ok(listener) => drop(tokio::spawn(listen(listener, directory.join(SOCKET), bus.clone()))),
        Err(error) => tracing::warn!(%error, "`export` cannot reach this service, since its socket was not created"),
    }
}

fn bind(directory: &Path) -> io::Result<UnixListener> {
    let (socket, path) = (UnixSocket::new_stream()?, directory.join(SOCKET));
    fs::remove_file(&path).or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })?;
    with_address(directory, |address| socket.bind(address))?;
    // Nobody can connect before `listen`, so the permissions that the umask gave the socket never apply.
    fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    socket.listen(16)
}

async fn listen<B: CommandBus>(listener: UnixListener, path: PathBuf, bus: Bus<B>) {
    // Shutting down waits until this future is dropped. So the directory stays locked until the socket is removed and
    // no export reads the store.
    let _delays_shutdown = bus.health().stopping();
    let slots = Arc::new(Semaphore::new(MAX_EXPORTS));
    let accepting = async {
        loop {
            let accepted = listener.accept().await.and_then(|(stream, _)| stream.into_std());
            match (accepted, slots.clone().try_acquire_owned()) {
                (Ok(stream), Ok(slot)) => drop(tokio::spawn(answer(stream, slot, bus.clone()))),
                // The line fits a new socket's buffer, so this write does not wait.
                (Ok(mut stream), Err(_)) => drop(stream.write_all(BUSY.as_bytes())),
                (Err(error), _) => {
                    tracing::warn!(%error, "a request for an export could not be accepted");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    };
    tokio::select! {
        () = bus.health().stopping() => {}
        () = accepting => {}
    }
    drop((listener, fs::remove_file(path)));
    drop(slots.acquire_many(MAX_EXPORTS as u32).await);
}

async fn answer<B: CommandBus>(stream: UnixStream, slot: OwnedSemaphorePermit, bus: Bus<B>) {
    let (stream, stopping, runtime) = (Arc::new(stream), bus.health().stopping(), Handle::current());
    let output = stream.clone();
    let mut sending = tokio::task::spawn_blocking(move || -> Result<(), BoxError> {
        output.set_nonblocking(false)?;
        output.set_write_timeout(Some(STALL_TIMEOUT))?;
        (&*output).write_all(ACCEPTED.as_bytes())?;
        Ok(runtime.block_on(bus.export(&*output))?)
    });
    let sent = tokio::select! {
        sent = &mut sending => sent,
        () = stopping => {
            // This makes the thread's write fail, also one that is waiting for the client.
            let _ = stream.shutdown(Shutdown::Both);
            sending.await
        }
    };
    // The slot is freed before the client sees the end, so that its next export is not refused.
    drop((slot, stream));
    match sent.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(()) => tracing::info!("an export was sent"),
        Err(error) => tracing::warn!(%error, "an export did not finish"),
    }
}
