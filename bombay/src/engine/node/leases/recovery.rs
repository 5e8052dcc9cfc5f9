//! Brings a node back in step with a store that has been restarted, restored or replaced by its standby.
//!
//! The node then gets an assignment with a new incarnation. That makes its aggregates and consumers drop what they hold
//! in memory, and the store refuses every commit that was decided before.

use crate::Error;
use crate::bus::lineage;
use crate::engine::context::EngineContext;
use crate::engine::journal::rewind::Rewind;
use crate::store::leases::Leases;
use crate::store::timeline::Continuity;

pub(super) async fn recover(context: &EngineContext, leases: &dyn Leases, found: Continuity) -> Result<(), Error> {
    let Continuity::Rewound { kept, seen } = found else {
        leases.recover(None).await?;
        tracing::info!("the store has been restarted or changed, so this node reads everything again");
        return Ok(());
    };
    let rewind = Rewind { kept, seen };
    leases.recover(Some(rewind.into_note(context.stamp(lineage::root(None), 0))?)).await?;
    tracing::error!(kept = kept.get(), seen = seen.get(), "{rewind}");
    count(1, seen.get() - kept.get());
    Ok(())
}

/// Shows the counters at zero, since a monitor cannot see the first increase of a counter that was absent before.
pub(super) fn register_metrics() {
    count(0, 0);
}

#[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
fn count(rewinds: u64, lost_positions: u64) {
    #[cfg(feature = "metrics")]
    {
        metrics::counter!("bombay_rewinds_total").increment(rewinds);
        metrics::counter!("bombay_lost_positions_total").increment(lost_positions);
    }
}
