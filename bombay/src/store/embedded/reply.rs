//! A port for the writer's thread to answer through. The runtime's cannot leave its thread under `single-thread`.

use tokio::sync::oneshot;

pub(super) struct Reply<T>(oneshot::Sender<T>);

impl<T> Reply<T> {
    pub(super) fn channel() -> (Self, oneshot::Receiver<T>) {
        let (sender, receiver) = oneshot::channel();
        (Self(sender), receiver)
    }

    /// The asker may have stopped waiting, which changes nothing for the writer.
    pub(super) fn send(self, answer: T) {
        let _ = self.0.send(answer);
    }
}
