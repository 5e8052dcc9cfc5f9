//! The one-shot channel through which the writer thread answers.
//!
//! The runtime's own `Reply` will not do, since with the `single-thread` feature it cannot be sent to another thread.

use tokio::sync::oneshot;

pub(super) struct Reply<T>(oneshot::Sender<T>);

impl<T> Reply<T> {
    pub(super) fn channel() -> (Self, oneshot::Receiver<T>) {
        let (sender, receiver) = oneshot::channel();
        (Self(sender), receiver)
    }

    /// Sends the answer. It is not an error if the caller has stopped waiting for it.
    pub(super) fn send(self, answer: T) {
        let _ = self.0.send(answer);
    }
}
