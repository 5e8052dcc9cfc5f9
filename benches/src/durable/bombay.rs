//! Bombay on each store, with its default options.

use std::sync::Arc;

use anyhow::Result;
use bombay::Options;

use super::domain::Bank;
use super::schema::Schema;
use super::{ACCOUNTS, COMMANDS, HISTORY, OFFERED_GAP, after_history};
use crate::cases::Figures;
use crate::load::{self, Service, at_half_load, latency, saturate};

/// Every caller sends to the same account.
struct Hot(Arc<Bank>);

impl Service for Hot {
    async fn call(&self, _: u64) -> Result<()> {
        self.0.call(ACCOUNTS).await
    }
}

pub fn fjall() -> Result<Figures> {
    load::two_workers(async {
        let directory = tempfile::tempdir()?;
        let bank = Arc::new(Bank::open(Options::new(directory.path())).await?);
        let each = after_history(&bank).await?;
        let [p50, p99] = at_half_load(&bank, ACCOUNTS, each).await?;
        let hot = saturate(&Arc::new(Hot(bank.clone())), ACCOUNTS, HISTORY).await?;
        bank.shutdown().await?;
        Ok(vec![("durable_fjall", each), ("p50_fjall", p50), ("p99_fjall", p99), ("hot_fjall", hot)])
    })
}

pub fn postgres() -> Result<Figures> {
    load::two_workers(async {
        let schema = Schema::create(1).await?;
        let bank = Arc::new(Bank::open(schema.store()).await?);
        let each = after_history(&bank).await?;
        let bytes = schema.bytes().await? / (ACCOUNTS * (HISTORY + COMMANDS)) as f64;
        let [p50, p99] = latency(&bank, ACCOUNTS, OFFERED_GAP).await?;
        let hot = saturate(&Arc::new(Hot(bank.clone())), ACCOUNTS, HISTORY).await?;
        bank.shutdown().await?;
        schema.remove().await?;
        Ok(vec![
            ("durable_postgres", each),
            ("event_bytes_postgres", bytes),
            ("p50_postgres", p50),
            ("p99_postgres", p99),
            ("hot_postgres", hot),
        ])
    })
}
