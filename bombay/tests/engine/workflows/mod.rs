//! Effects, calls, workflows, and imports of history.

mod calls;
mod change;
#[cfg(feature = "cluster")]
mod cluster;
pub mod desk;
mod effects;
mod fixture;
mod imports;
#[cfg(feature = "service")]
mod service;
mod steps;

use self::desk::{Api, Desk};
use crate::site::{Site, until};

impl Site {
    async fn desk(&self, api: &Api) -> Desk {
        Desk::open(self.options(), api.clone()).await.unwrap()
    }

    async fn reopen(&self, desk: Desk, api: &Api) -> Desk {
        desk.shutdown().await.unwrap();
        self.desk(api).await
    }

    /// Moves the clock without waiting for the bus to settle, which it would not while an effect hangs.
    fn jump(&self, duration: std::time::Duration) {
        self.clock.set(self.clock.now() + duration);
    }
}

impl Api {
    async fn until_attempts(&self, id: &str, count: usize) {
        until(async || self.attempts(id).len() >= count).await;
    }
}
