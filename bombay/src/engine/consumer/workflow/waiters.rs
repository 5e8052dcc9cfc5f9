//! Those who wait for an instance to end, on the node that runs it.

use std::collections::BTreeMap;
use std::pin::pin;

use bombay_runtime::platform::{Mutex, Shared};
use tokio::sync::Notify;

use crate::Error;
use crate::engine::consumer::handle::ConsumerHandle;
use crate::engine::context::EngineContext;
use crate::engine::journal::workflow::{State, Summary};
use crate::engine::until_stopped;

/// The most instances of one workflow that are awaited at once on one node. A further wait fails as busy.
const MAX_AWAITED: usize = 100_000;

pub(crate) struct Waiters(Mutex<BTreeMap<Vec<u8>, Shared<Notify>>>);

/// One wait for `instance`.
struct Waiter<'a> {
    waiters: &'a Waiters,
    instance: &'a [u8],
    notify: Option<Shared<Notify>>,
}

impl Waiters {
    pub(super) fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub(super) fn wake(&self, instance: &[u8]) {
        let notify = self.0.lock().get(instance).cloned();
        notify.iter().for_each(|notify| notify.notify_waiters());
    }

    pub(super) fn wake_all(&self) {
        let all: Vec<_> = self.0.lock().values().cloned().collect();
        all.iter().for_each(|notify| notify.notify_waiters());
    }

    fn add<'a>(&'a self, instance: &'a [u8]) -> Waiter<'a> {
        let mut awaited = self.0.lock();
        let notify = (awaited.len() < MAX_AWAITED).then(|| awaited.entry(instance.into()).or_default().clone());
        Waiter { waiters: self, instance, notify }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut awaited = self.waiters.0.lock();
        // A count of two means this waiter and the map.
        if self.notify.take().is_some_and(|notify| Shared::strong_count(&notify) == 2) {
            awaited.remove(self.instance);
        }
    }
}

impl ConsumerHandle {
    /// Waits until the workflow instance with the stream `instance` has ended or stopped.
    pub(crate) async fn await_end(&self, context: &EngineContext, instance: &[u8]) -> Result<(), Error> {
        let waiters = self.waiters.as_ref().filter(|_| self.is_running).ok_or_else(|| self.unavailable.clone())?;
        let waiter = waiters.add(instance);
        loop {
            let woken = pin!(waiter.notify.as_ref().ok_or(Error::Busy)?.notified());
            if Summary::read(&*context.store, instance).await?.is_some_and(|now| !matches!(now.state, State::Running)) {
                return Ok(());
            }
            until_stopped(&mut context.stop.subscribe(), woken).await.ok_or(Error::ShutDown)?;
        }
    }
}
