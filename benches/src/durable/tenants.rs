//! Tenants on PostgreSQL: over several databases, on one, and idle.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bombay::{Bus, EntityOptions, Options, Postgres};
use futures_util::future::try_join_all;
use sqlx::{Connection, Executor, PgConnection};

use super::domain::{Bank, Booked, Deposit};
use super::schema::{Schema, url};
use super::{ACCOUNTS, after_history, command_id};
use crate::cases::Figures;
use crate::load::{self, Service, saturate, saturate_for};

const TENANTS: usize = 16;
const IDLE_TENANTS: u32 = 10_000;

/// Each record takes half a millisecond longer, under the lock that commits take turns at. A delay for each commit
/// would be no bottleneck, since more callers would only make the groups larger.
const SLOW_COMMITS: &str = "
    CREATE FUNCTION bombay.linger() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN PERFORM pg_sleep(0.0005 * count(*)) FROM added; RETURN NULL; END $$;
    CREATE TRIGGER linger AFTER INSERT ON bombay.log REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION bombay.linger()";

/// The callers are spread evenly over the tenants.
struct Branches(Vec<Bus<Bank>>);

impl Service for Branches {
    async fn call(&self, account: u64) -> Result<()> {
        let branch = &self.0[account as usize % self.0.len()];
        Ok(branch.ask(&account, Deposit { cents: 1_250 }).id(command_id()).await.map(drop)?)
    }
}

async fn branches(bank: &Bank, databases: &[String]) -> Result<Arc<Branches>> {
    let names = Vec::from_iter((0..TENANTS).map(|number| format!("branch-{number}")));
    for (name, database) in names.iter().zip(databases.iter().cycle()) {
        bank.tenants().create(name, database).await?;
    }
    Ok(Arc::new(Branches(names.iter().map(|name| bank.tenant(name)).collect())))
}

async fn run_sql(url: &str, sql: &str) -> Result<()> {
    Ok(PgConnection::connect(url).await?.execute(sql).await.map(drop)?)
}

/// The same callers and tenants, on this many slow databases.
pub fn shards(databases: usize) -> Result<Figures> {
    load::two_workers(async move {
        let (server, names) = (url()?, &["main", "second", "third", "fourth"].map(String::from)[..databases]);
        let own = |name: &String| format!("bench_{}_{name}", std::process::id());
        let url_of = |name: &String| format!("{}/{}", server.rsplit_once('/').unwrap_or_default().0, own(name));
        for name in names {
            run_sql(&server, &format!("CREATE DATABASE {}", own(name))).await?;
        }
        let first = Options::new(Postgres::new(url_of(&names[0])));
        let options =
            names[1..].iter().fold(first, |options, name| options.database(name, Postgres::new(url_of(name))));
        let bank = Bank::open(options).await?;
        let branches = branches(&bank, names).await?;
        for name in names {
            run_sql(&url_of(name), SLOW_COMMITS).await?;
        }
        saturate(&branches, ACCOUNTS, 4).await?;
        let each = saturate_for(&branches, ACCOUNTS, Duration::from_secs(5)).await?;
        bank.shutdown().await?;
        for name in names {
            run_sql(&server, &format!("DROP DATABASE {} WITH (FORCE)", own(name))).await?;
        }
        Ok(vec![("shards", each)])
    })
}

/// The load of `durable_postgres`, in tenants.
pub fn postgres() -> Result<Figures> {
    load::two_workers(async {
        let schema = Schema::create(1).await?;
        let bank = Bank::open(schema.store()).await?;
        let each = after_history(&branches(&bank, &["main".into()]).await?).await?;
        bank.shutdown().await?;
        schema.remove().await?;
        Ok(vec![("tenants_postgres", each)])
    })
}

/// What the heap grows by, from a hundred idle tenants to that many more. Each has sent a command and has a row.
pub fn heap_of_idle_tenants(heap: fn() -> usize) -> Result<Figures> {
    load::two_workers(async move {
        let (schema, entities) =
            (Schema::create(1).await?, EntityOptions::default().idle_after(Duration::from_secs(1)));
        let (bank, mut heaps) = (Booked::open(Options::new(schema.store()).entities(entities)).await?, Vec::new());
        for hundreds in [0..1, 1..1 + IDLE_TENANTS / 100] {
            for hundred in hundreds {
                let branches =
                    Vec::from_iter((0..100).map(|number| bank.tenant(&format!("branch-{hundred}-{number}"))));
                try_join_all(branches.iter().map(|bus| bus.ask(&1, Deposit { cents: 1 }).into_future())).await?;
            }
            bank.settle().await?;
            tokio::time::sleep(Duration::from_secs(3)).await;
            heaps.push(heap() as f64);
        }
        ensure!(bank.tenants().list(None, 10_000).await?.len() == 10_000, "tenants are missing");
        bank.shutdown().await?;
        schema.remove().await?;
        Ok(vec![("idle_tenants_bytes", heaps[1] - heaps[0])])
    })
}
