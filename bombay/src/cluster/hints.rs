//! Tells other nodes that there is something to read. A hint carries nothing and may be lost,
//! since each node also looks by itself several times in a lease.

use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform::{self, Shared};
use futures_util::future::select;

use super::member::Member;
use super::transport::Hint;
use crate::engine::context::until_stopped;
use crate::{Position, Timestamp};

/// Under load, the log's hints and the reads that they cause are this far apart.
const SPACING: Duration = Duration::from_millis(2);

pub(super) fn start(member: Shared<Member>) {
    let mut stop = member.station.core.stop.subscribe();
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

    pub(crate) fn hear(&self, hint: Hint) {
        match hint {
            Hint::Log => self.grown.notify_one(),
            Hint::Leases => self.station.core.placement.doubt.notify_one(),
            Hint::Schedules => self.station.core.timers.lower_to(Timestamp::MIN),
        }
    }

    async fn announce_growth(&self) {
        let mut written = self.station.core.written.subscribe();
        while written.changed().await.is_ok() {
            self.hint(Hint::Log);
            platform::sleep(SPACING).await;
        }
    }

    async fn follow_growth(&self) {
        loop {
            platform::timeout(self.settings.lease / 12, self.grown.notified()).await;
            // The consumers report a store that is away.
            let _: Result<Position, _> = self.station.core.store.refresh().await;
            platform::sleep(SPACING).await;
        }
    }
}
