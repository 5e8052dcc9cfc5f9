//! Events between services: an outbox in the one that publishes, and an inbox in each that accepts.
//!
//! An event leaves only once it is durable, and is sent until the receiver has stored its effect or its dead letter.
//! The events of one aggregate instance take effect in order, and once. `receipts.rs` tells how that is kept when a
//! receiver is restored from a backup.

pub(super) mod accept;
mod frame;
pub(in crate::engine) mod inbox;
pub(super) mod intake;
mod ledger;
pub(in crate::engine) mod outbox;
pub(super) mod publish;
mod receipts;
mod receive;
mod resend;

/// Counts that another service, or this one, has been found to have lost records. `restored` is its part in the
/// exchange.
#[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
fn count_restore(restored: &'static str, times: u64) {
    #[cfg(feature = "metrics")]
    metrics::counter!("bombay_integration_restores_total", "restored" => restored).increment(times);
}
