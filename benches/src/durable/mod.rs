//! Commands that are answered once they are synced, on many accounts at once.

pub mod application;
pub mod bombay;
pub mod cluster;
pub mod cqrs_es;
pub mod disk;
mod domain;
pub mod neighbour;
pub mod personal;
pub mod projection;
pub mod raw;
pub(crate) mod schema;
pub mod tenants;
pub mod transfer;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

pub(crate) use self::domain::Booked;
use crate::load::{Service, saturate};

pub(crate) const ACCOUNTS: u64 = 256;

/// The events that each account has before the clock starts.
const HISTORY: u64 = 100;

/// The timed commands to each account. It spans a snapshot.
const COMMANDS: u64 = 200;

/// The time between two calls while latency on PostgreSQL is measured. It is the same for every subject.
const OFFERED_GAP: Duration = Duration::from_millis(1);

/// An id as a caller would make one up: 128 random bits.
fn command_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

/// Writes the history, and returns the nanoseconds for each command after it.
async fn after_history(bank: &Arc<impl Service>) -> Result<f64> {
    saturate(bank, ACCOUNTS, HISTORY).await?;
    saturate(bank, ACCOUNTS, COMMANDS).await
}
