//! Makes a principal's backlog of commands wait in its own queue, and not in the mailboxes and commits that all share.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Account;
use super::company::LONE_FACTOR;

/// Two thirds of what a side effect's target, and a node of a cluster, take before they refuse everyone.
const MAX_COMMANDS: usize = 6_666;
/// Another principal's command waits behind at most this many, unless the store or their target is slow.
const MAX_RECENT: usize = 64;
/// A command that has taken this long waits for something slow, such as a side effect, and is no longer recent.
const RECENT: Duration = Duration::from_millis(100);

pub(super) struct CommandGate {
    all: Semaphore,
    recent: Semaphore,
}

impl CommandGate {
    fn new(all: usize, recent: usize) -> Self {
        Self { all: Semaphore::new(all), recent: Semaphore::new(recent * LONE_FACTOR as usize) }
    }

    pub(super) fn of_principal() -> Self {
        Self::new(MAX_COMMANDS, MAX_RECENT)
    }

    pub(super) fn of_tenant() -> Self {
        Self::new(MAX_COMMANDS + MAX_COMMANDS / 4, 4 * MAX_RECENT)
    }
}

impl Account {
    /// Runs `command`, once the account and its tenant have few enough under way.
    pub(in crate::service) async fn send<T>(&self, command: impl Future<Output = T>) -> T {
        let tenant = self.tenant.as_deref();
        let _own = self.commands.all.acquire().await;
        let _of_tenant = OptionFuture::from(tenant.map(|tenant| tenant.commands.all.acquire())).await;
        let recent = (
            self.commands.recent.acquire_many(self.permits_per_step()).await,
            OptionFuture::from(tenant.map(|tenant| tenant.commands.recent.acquire_many(tenant.permits_per_step())))
                .await,
        );
        let mut command = pin!(command);
        if let Ok(answer) = timeout(RECENT, &mut command).await {
            return answer;
        }
        drop(recent);
        command.await
    }
}
