//! Tasks that stay on the thread which started them, in a tokio `LocalSet`.

use tokio::task::LocalSet;

/// The `LocalSet` that runs the caller. Nothing that holds one can leave its thread.
pub(crate) struct Spawner;

impl Spawner {
    pub const AMBIENT: Self = Self;

    pub fn current() -> Self {
        Self
    }

    pub fn spawn(&self, future: impl Future<Output = ()> + 'static) {
        tokio::task::spawn_local(future);
    }
}

pub(super) async fn enter<F: Future>(main: F) -> F::Output {
    LocalSet::new().run_until(main).await
}
