//! Hints tell other nodes that the store has something new to read. A hint carries no data and may be lost, since each
//! node also polls the store several times in a lease period.

use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform::{self, Shared, Stopwatch};
use futures_util::future::select;

use super::member::Member;
use super::transport::Hint;
use crate::Position;
use crate::engine::until_stopped;

/// The shortest time between two hints about the log, and between two of the reads that such hints cause.
const SPACING: Duration = Duration::from_millis(2);

const LONGEST_SPACING: Duration = Duration::from_millis(20);

pub(super) fn start(member: Shared<Member>) {
    let mut stop = member.context.stop.subscribe();
    if !member.node.accumulators.is_empty() {
        let (member, mut stop) = (member.clone(), stop.clone());
        platform::spawn(async move { _ = until_stopped(&mut stop, member.announce_chunks()).await });
    }
    platform::spawn(async move {
        until_stopped(&mut stop, select(pin!(member.announce_growth()), pin!(member.follow_growth()))).await;
    });
}

impl Member {
    pub(super) fn hint(&self, hint: Hint) {
        if self.settings.sends_hints {
            self.transport.hint(hint);
        }
    }

    pub(crate) fn on_hint(&self, hint: Hint) {
        match hint {
            Hint::Log => self.log_hinted.notify_one(),
            Hint::Leases => self.context.placement.recheck_leases(),
            Hint::Schedules => self.context.timer.rescan(),
            Hint::Chunks => self.context.chunk_news.hinted.notify_one(),
        }
    }

    async fn announce_growth(&self) {
        let mut written = self.context.log_grew.subscribe();
        while written.changed().await.is_ok() {
            self.hint(Hint::Log);
            platform::sleep(SPACING).await;
        }
    }

    async fn announce_chunks(&self) {
        loop {
            self.context.chunk_news.written.notified().await;
            self.hint(Hint::Chunks);
            platform::sleep(SPACING).await;
        }
    }

    async fn follow_growth(&self) {
        loop {
            platform::timeout(self.settings.lease / 12, self.log_hinted.notified()).await;
            let taken = Stopwatch::start();
            // A failure is ignored here, since the consumers report a store that cannot be reached.
            let _: Result<Position, _> = self.context.store.refresh().await;
            // A store that is slow to answer is busy, so it is asked less often.
            platform::sleep((4 * taken.elapsed()).clamp(SPACING, LONGEST_SPACING)).await;
        }
    }
}
