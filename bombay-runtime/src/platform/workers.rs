//! Runs tasks on the current tokio runtime, which may move them between its worker threads.

use alloc::sync::Arc;
use core::cell::Cell;
use core::pin::pin;
use core::task::{Context, Poll, Waker};
use std::task::Wake;
use std::thread::{self, Thread};

use tokio::runtime::{self, Handle};
use tokio::task::{self, coop};

/// Remembers an executor, so that a plain thread can start tasks on it.
#[derive(Clone)]
pub(crate) struct Spawner(Option<Handle>);

impl Spawner {
    /// The spawner that remembers no runtime, and uses that of whoever calls `spawn`.
    pub const AMBIENT: Self = Self(None);

    pub fn current() -> Self {
        Self(Handle::try_current().ok())
    }

    /// Returns this spawner if inline actors can belong to it. They cannot if it remembers no runtime, or in a
    /// simulation, where each actor's task must end with its machine.
    pub fn for_inline(self) -> Option<Self> {
        #[cfg(feature = "simulation")]
        if super::simulated::machine().is_some() {
            return None;
        }
        self.0.is_some().then_some(self)
    }

    /// Whether the caller is on the runtime that this spawner remembers.
    #[inline]
    pub fn is_current(&self) -> bool {
        std::thread_local! {
            /// The task that asked last on this thread, and its runtime. Asking tokio changes a reference count that all
            /// workers share.
            static LAST: Cell<Option<(task::Id, runtime::Id)>> = const { Cell::new(None) };
        }
        let task = task::try_id();
        let current = LAST.get().filter(|(last, _)| task == Some(*last)).map(|(_, runtime)| runtime).or_else(|| {
            let runtime = Handle::try_current().ok()?.id();
            LAST.set(task.map(|task| (task, runtime)));
            Some(runtime)
        });
        self.0.as_ref().is_some_and(|own| Some(own.id()) == current)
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
