//! Runs tasks on the current tokio runtime, which may move them between its worker threads.

use alloc::sync::Arc;
use core::pin::pin;
use core::task::{Context, Poll, Waker};
use std::task::Wake;
use std::thread::{self, Thread};

use tokio::runtime::Handle;
use tokio::task::coop;

/// Remembers an executor, so that a plain thread can start tasks on it.
pub(crate) struct Spawner(Option<Handle>);

impl Spawner {
    /// The spawner that remembers no runtime, and uses that of whoever calls `spawn`.
    pub const AMBIENT: Self = Self(None);

    pub fn current() -> Self {
        Self(Handle::try_current().ok())
    }

    pub fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        #[cfg(feature = "simulation")]
        if let Some(machine) = super::simulated::machine() {
            return machine.spawn(alloc::boxed::Box::pin(future));
        }
        match &self.0 {
            Some(handle) => handle.spawn(future),
            None => tokio::spawn(future),
        };
    }
}

/// Parks this thread until `future` is ready.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    std::thread_local! {
        static WAKER: Waker = Arc::new(Unpark(thread::current())).into();
    }

    let mut future = pin!(coop::unconstrained(future));
    WAKER.with(|waker| {
        loop {
            match future.as_mut().poll(&mut Context::from_waker(waker)) {
                Poll::Ready(output) => return output,
                Poll::Pending => thread::park(),
            }
        }
    })
}
