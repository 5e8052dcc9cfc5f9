//! Turns a panic into a value. Without `std` a panic aborts, and there is nothing to catch.

use alloc::string::String;
use core::pin::Pin;
use core::task::{Context, Poll};

/// A caught panic. It displays as the panic's text.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Panic(String);

/// Runs `work`, and returns its panic as an error.
#[inline]
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    core::cfg_select! {
        any(feature = "std", all(feature = "single-thread", not(target_os = "none"))) => {
            std::panic::catch_unwind(core::panic::AssertUnwindSafe(work)).map_err(|payload| {
                let owned = payload.downcast_ref::<String>().map(String::as_str);
                let text = owned.or_else(|| payload.downcast_ref::<&str>().copied());
                Panic(text.unwrap_or("a panic without text").into())
            })
        }
        _ => { Ok(work()) }
    }
}

/// Awaits `future`, and returns its panic as an error.
pub fn catch_panic_async<F: Future>(future: F) -> impl Future<Output = Result<F::Output, Panic>> {
    Caught { future }
}

pin_project_lite::pin_project! {
    // This is written by hand because an `async fn` would store the future twice, and double its size.
    struct Caught<F> {
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Caught<F> {
    type Output = Result<F::Output, Panic>;

    #[inline]
    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        catch_panic(|| self.project().future.poll(task))?.map(Ok)
    }
}
