//! Commands that are answered once they are synced, on many accounts at once.

pub mod bombay;
pub mod cqrs_es;
mod domain;
pub mod projection;
pub mod raw;
mod schema;

use std::sync::Arc;

use anyhow::Result;

pub(crate) use self::domain::Booked;
use crate::load::{Service, saturate};

pub(crate) const ACCOUNTS: u64 = 256;

/// The events that each account has before the clock starts.
const HISTORY: u64 = 100;

/// The timed commands to each account. It spans a snapshot.
const COMMANDS: u64 = 200;

/// Writes the history, and returns the nanoseconds for each command after it.
async fn after_history(bank: &Arc<impl Service>) -> Result<f64> {
    saturate(bank, ACCOUNTS, HISTORY).await?;
    saturate(bank, ACCOUNTS, COMMANDS).await
}
