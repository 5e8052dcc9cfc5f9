//! Tasks that stay on the thread which started them, in a tokio `LocalSet`.

use tokio::task::LocalSet;

pub(super) fn spawn_here(future: impl Future<Output = ()> + 'static) {
    tokio::task::spawn_local(future);
}

pub(super) async fn enter<F: Future>(main: F) -> F::Output {
    LocalSet::new().run_until(main).await
}
