//! What services need of a transport. Zenoh is the real one, and a simulation has its own.

use std::time::Duration;

use bombay_runtime::platform::BoxFuture;

use crate::Error;
use crate::store::port::Pending;

/// The settings from which a [`Link`] is made.
pub(crate) trait Connect: Send + Sync {
    fn connect(&self) -> Pending<'_, Box<dyn Link>>;
}

/// One process's connection to the other services. An address names a service and one of its doors.
pub(crate) trait Link: Send + Sync {
    /// Sends `frame` to one process that serves `address`, and returns its reply. After an error, that process may or
    /// may not have had the frame.
    fn call<'a>(&'a self, address: &'a str, frame: Vec<u8>, limit: Duration) -> BoxFuture<'a, Result<Vec<u8>, String>>;

    /// Whether any process is known to serve `address`.
    fn reaches(&self, address: &str) -> bool;

    /// Has the next call to `address` go to another process, if there is one. Otherwise all go to the same.
    fn try_another(&self, address: &str);

    /// Passes the calls to `address` to `handler`, until the returned value is dropped.
    fn serve(&self, address: &str, handler: Handler) -> Result<Box<dyn Send>, Error>;

    fn close(&self) -> BoxFuture<'_, ()>;
}

/// It runs on the transport's thread, so it must not wait.
pub(crate) type Handler = Box<dyn Fn(Arrival) + Send + Sync>;

/// A call that has arrived.
pub(crate) struct Arrival {
    pub(crate) frame: Vec<u8>,
    pub(crate) reply: Box<dyn FnOnce(Vec<u8>) + Send>,
}
