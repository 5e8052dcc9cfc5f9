//! Makes a principal's backlog of commands wait in its own queue, and not in the mailboxes and commits that all share.

use std::pin::pin;
use std::time::Duration;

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

impl Default for CommandGate {
    fn default() -> Self {
        Self { all: Semaphore::new(MAX_COMMANDS), recent: Semaphore::new(MAX_RECENT * LONE_FACTOR as usize) }
    }
}

impl Account {
    /// Runs `command`, once the account has few enough under way.
    pub(in crate::service) async fn send<T>(&self, command: impl Future<Output = T>) -> T {
        let _permit = self.commands.all.acquire().await;
        let (recent, mut command) = (self.commands.recent.acquire_many(self.permits_per_step()).await, pin!(command));
        if let Ok(answer) = timeout(RECENT, &mut command).await {
            return answer;
        }
        drop(recent);
        command.await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;
    use crate::service::budget::Budget;
    use crate::service::budget::limits::{Limits, Settings};

    #[tokio::test(start_paused = true)]
    async fn commands_that_hang_start_a_few_at_a_time_and_leave_room_at_their_target() {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let account = Budget::new(Limits::new(Settings::default())).anonymous();
        for account in std::iter::repeat_n(account, 10_000) {
            let command = async {
                STARTED.fetch_add(1, SeqCst);
                std::future::pending::<()>().await;
            };
            tokio::spawn(async move { account.send(command).await });
        }
        for (pause, started) in [(RECENT / 2, MAX_RECENT), (RECENT, 2 * MAX_RECENT), (1_000 * RECENT, MAX_COMMANDS)] {
            tokio::time::sleep(pause).await;
            assert_eq!(STARTED.load(SeqCst), started);
        }
    }
}
