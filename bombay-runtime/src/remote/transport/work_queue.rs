//! Queues of work for the node's own threads. Zenoh blocks whoever sends on a congested link, so async tasks leave all
//! sending to these threads.
//!
//! The channels are unbounded. What limits them is that queued work holds a permit from a [`Budget`].

use alloc::boxed::Box;
use alloc::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use zenoh::Session;

type Work = Box<dyn FnOnce(&Session) + Send>;

#[derive(Clone)]
pub(super) struct WorkQueue(Sender<Option<Work>>);

pub(super) struct Worker(Receiver<Option<Work>>);

impl WorkQueue {
    pub fn new() -> (Self, Worker) {
        let (sender, receiver) = channel();
        (Self(sender), Worker(receiver))
    }

    /// Queues `work` to run in order. Work that is pushed after `stop` is dropped without running.
    pub fn push(&self, work: impl FnOnce(&Session) + Send + 'static) {
        let _ = self.0.send(Some(Box::new(work)));
    }

    pub fn stop(&self) {
        let _ = self.0.send(None);
    }
}

impl Worker {
    pub fn run(self, session: &Session) -> Self {
        while let Ok(Some(work)) = self.0.recv() {
            work(session);
        }
        self
    }

    /// Drops incoming work until every `WorkQueue` is gone. Work may hold the last reference to a closed session, whose
    /// drop blocks, so it must not be dropped on the thread that pushes it.
    pub fn discard(self) {
        self.0.into_iter().for_each(drop);
    }
}

/// A semaphore that bounds a number of items and their bytes at once.
///
/// An item takes one unit, and one more for each 16 KiB.
pub(in crate::remote) struct Budget(Arc<Semaphore>);

pub(in crate::remote) type Permit = OwnedSemaphorePermit;

impl Budget {
    pub fn new(units: usize) -> Self {
        Self(Arc::new(Semaphore::new(units)))
    }

    pub fn try_acquire(&self, bytes: usize) -> Option<Permit> {
        self.0.clone().try_acquire_many_owned(u32::try_from(1 + (bytes >> 14)).ok()?).ok()
    }
}
