//! What every platform runs. Each step says what it saw, and fails unless that is right.

#[cfg(feature = "bus")]
mod bus;
mod keys;
mod log;
mod runtime;

use alloc::format;
use core::fmt::Debug;
use core::time::Duration;

use bombay::{BoxError, MaybeSend};

/// Where the tour's lines go.
pub trait Say: FnMut(&str) + MaybeSend {}
impl<F: FnMut(&str) + MaybeSend> Say for F {}

// ANCHOR: run
pub async fn run(mut say: impl Say) -> Result<(), BoxError> {
    bombay::run(async {
        keys::rotate(&mut say).await?;
        runtime::exercise(&mut say).await?;
        #[cfg(feature = "bus")]
        bus::announce(&mut say).await?;
        Ok(())
    })
    .await
}
// ANCHOR_END: run

fn expect<T: Debug + PartialEq>(found: T, expected: T) -> Result<(), BoxError> {
    if found == expected { Ok(()) } else { Err(format!("expected {expected:?}, and found {found:?}").into()) }
}

/// Looks every few milliseconds, for half a minute at least.
async fn until<F: Future<Output = Result<bool, BoxError>>>(what: &str, holds: impl Fn() -> F) -> Result<(), BoxError> {
    for _ in 0..6_000 {
        if holds().await? {
            return Ok(());
        }
        bombay::sleep(Duration::from_millis(5)).await;
    }
    Err(format!("gave up waiting until {what}").into())
}
