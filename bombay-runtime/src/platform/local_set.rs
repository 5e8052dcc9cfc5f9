//! Runs tasks in a tokio `LocalSet`, so that they stay on the thread which started them.

use tokio::task::LocalSet;

pub(super) fn spawn_here(future: impl Future<Output = ()> + 'static) {
    tokio::task::spawn_local(future);
}

pub(super) async fn enter<F: Future>(main: F) -> F::Output {
    LocalSet::new().run_until(main).await
}
