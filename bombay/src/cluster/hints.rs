//! Tells other nodes that there is something to read. A hint carries nothing and may be lost,
//! since each node also looks by itself several times in a lease.

use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform::{self, Shared};
use bombay_runtime::remote::{self, Declared};
use futures_util::future::select;
use tokio::sync::Notify;

use super::member::Member;
use crate::engine::context::until_stopped;
use crate::{Position, Timestamp};

const LOG: &str = "bus/hints/log";
pub(super) const LEASES: &str = "bus/hints/leases";
pub(super) const SCHEDULES: &str = "bus/hints/schedules";
/// Under load, the log's hints and the reads that they cause are this far apart.
const SPACING: Duration = Duration::from_millis(2);

pub(super) fn start(member: &Shared<Member>) -> Result<Vec<Declared>, remote::Error> {
    let (core, grown) = (&member.station.core, Shared::new(Notify::new()));
    let (for_log, for_leases, for_schedules) = (grown.clone(), core.clone(), core.clone());
    let declared = vec![
        member.node.on_hint(LOG, move || for_log.notify_one())?,
        member.node.on_hint(LEASES, move || for_leases.placement.doubt.notify_one())?,
        member.node.on_hint(SCHEDULES, move || for_schedules.timers.lower_to(Timestamp::MIN))?,
    ];
    let (member, mut stop) = (member.clone(), core.stop.subscribe());
    platform::spawn(async move {
        until_stopped(&mut stop, select(pin!(member.announce_growth()), pin!(member.follow_growth(&grown)))).await;
    });
    Ok(declared)
}

impl Member {
    pub(super) fn hint(&self, key: &str) {
        if self.settings.sends_hints {
            self.node.hint(key);
        }
    }

    async fn announce_growth(&self) {
        let mut written = self.station.core.written.subscribe();
        while written.changed().await.is_ok() {
            self.hint(LOG);
            platform::sleep(SPACING).await;
        }
    }

    async fn follow_growth(&self, grown: &Notify) {
        loop {
            platform::timeout(self.settings.lease / 12, grown.notified()).await;
            // The consumers report a store that is away.
            let _: Result<Position, _> = self.station.core.store.refresh().await;
            platform::sleep(SPACING).await;
        }
    }
}
