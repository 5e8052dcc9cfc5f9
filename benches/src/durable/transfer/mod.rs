//! Transfers between 100,000 accounts on PostgreSQL, each of which changes two accounts or neither.

pub mod bombay;
pub mod disintegrate;
pub mod sql;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rand::Rng;
use rand_distr::Zipf;

use crate::load::{Service, saturate_for};

const ACCOUNTS: i64 = 100_000;
/// What each account starts with. It is enough for no transfer to be refused.
const OPENING_CENTS: i64 = 1_000_000_000;
const CENTS: i64 = 125;
const WARM_UP: Duration = Duration::from_millis(500);
const TIMED: Duration = Duration::from_secs(3);
/// The numbers of callers, each with a connection of its own, of which a peer gets its best.
const CONNECTIONS: [u32; 4] = [2, 4, 16, 64];

/// How a transfer's accounts are picked.
#[derive(Clone, Copy)]
pub enum Picking {
    Evenly,
    /// By Zipf's law with the exponent 1.5, so that the busiest account is in two transfers of three.
    Zipf,
}

impl Picking {
    fn workload(self) -> &'static str {
        match self {
            Self::Evenly => "transfer",
            Self::Zipf => "transfer_zipf",
        }
    }

    /// Two different accounts.
    fn pair(self) -> Result<(i64, i64)> {
        let (zipf, mut random) = (Zipf::new(ACCOUNTS as f64, 1.5)?, rand::rng());
        let mut account = || match self {
            Self::Evenly => random.random_range(1..=ACCOUNTS),
            Self::Zipf => random.sample(zipf) as i64,
        };
        loop {
            let (from, to) = (account(), account());
            if from != to {
                return Ok((from, to));
            }
        }
    }
}

/// The nanoseconds for each transfer, after a warm-up.
async fn measure(bank: impl Service, callers: u32) -> Result<f64> {
    let bank = Arc::new(bank);
    saturate_for(&bank, callers.into(), WARM_UP).await?;
    saturate_for(&bank, callers.into(), TIMED).await
}
