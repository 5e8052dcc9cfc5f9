//! The same account on cqrs-es and postgres-es, with snapshots.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;
use cqrs_es::event_sink::EventSink;
use cqrs_es::{Aggregate, AggregateError, DomainEvent};
use postgres_es::{PostgresCqrs, postgres_snapshot_cqrs};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

use super::schema::Schema;
use super::{ACCOUNTS, HISTORY, OFFERED_GAP};
use crate::cases::Figures;
use crate::load::{self, Service, latency, saturate};

/// The sizes of pool that are tried. The fastest counts.
const CONNECTIONS: [u32; 4] = [4, 8, 16, 32];
const SNAPSHOT_EVERY: u64 = 10;

const TABLES: [&str; 2] = [
    "CREATE TABLE events (
        aggregate_type text NOT NULL, aggregate_id text NOT NULL, sequence bigint NOT NULL,
        event_type text NOT NULL, event_version text NOT NULL, payload json NOT NULL, metadata json NOT NULL,
        PRIMARY KEY (aggregate_type, aggregate_id, sequence))",
    "CREATE TABLE snapshots (
        aggregate_type text NOT NULL, aggregate_id text NOT NULL, last_sequence bigint NOT NULL,
        current_snapshot bigint NOT NULL, payload json NOT NULL,
        PRIMARY KEY (aggregate_type, aggregate_id, last_sequence))",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum AccountEvent {
    Deposited { cents: u64 },
}

impl DomainEvent for AccountEvent {
    fn event_type(&self) -> String {
        "Deposited".into()
    }

    fn event_version(&self) -> String {
        "1".into()
    }
}

/// The history is written several events to a command, which only saves time.
struct Deposit {
    times: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Account(u64);

impl Aggregate for Account {
    const TYPE: &'static str = "account";
    type Command = Deposit;
    type Event = AccountEvent;
    type Error = Infallible;
    type Services = ();

    async fn handle(&mut self, deposit: Deposit, (): &(), sink: &EventSink<Self>) -> Result<(), Infallible> {
        for _ in 0..deposit.times {
            sink.write(AccountEvent::Deposited { cents: 1_250 }, self).await;
        }
        Ok(())
    }

    fn apply(&mut self, AccountEvent::Deposited { cents }: AccountEvent) {
        self.0 += cents;
    }
}

struct Bank {
    cqrs: PostgresCqrs<Account>,
    times: u64,
}

impl Service for Bank {
    async fn call(&self, account: u64) -> Result<()> {
        // On a fixed schedule, a call that is held up can meet the next one to its account.
        loop {
            match self.cqrs.execute(&account.to_string(), Deposit { times: self.times }).await {
                Err(AggregateError::AggregateConflict) => {}
                outcome => return Ok(outcome?),
            }
        }
    }
}

pub fn postgres() -> Result<Figures> {
    load::two_workers(async {
        let schema = Schema::create(16).await?;
        for table in TABLES {
            sqlx::query(table).execute(&schema.pool).await?;
        }
        let bank = |pool: &PgPool, times| {
            let cqrs = postgres_snapshot_cqrs(pool.clone(), Vec::new(), SNAPSHOT_EVERY as usize, ());
            Arc::new(Bank { cqrs, times })
        };
        saturate(&bank(&schema.pool, HISTORY), ACCOUNTS, 1).await?;
        // Without statistics the planner may read a whole stream for its tail.
        sqlx::query("ANALYZE events, snapshots").execute(&schema.pool).await?;
        let mut tried = Vec::new();
        for connections in CONNECTIONS {
            let bank = bank(&schema.another_pool(connections), 1);
            // The first call to each account opens the connections.
            saturate(&bank, ACCOUNTS, 1).await?;
            tried.push((saturate(&bank, ACCOUNTS, SNAPSHOT_EVERY).await?, bank));
        }
        let events = ACCOUNTS * (HISTORY + (1 + SNAPSHOT_EVERY) * CONNECTIONS.len() as u64);
        let bytes = schema.bytes().await? / events as f64;
        tried.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (each, best) = tried.swap_remove(0);
        let [p50, p99] = latency(&best, ACCOUNTS, OFFERED_GAP).await?;
        schema.remove().await?;
        Ok(vec![
            ("durable_postgres", each),
            ("event_bytes_postgres", bytes),
            ("p50_postgres", p50),
            ("p99_postgres", p99),
        ])
    })
}
