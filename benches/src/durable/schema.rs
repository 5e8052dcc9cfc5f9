//! A schema of its own for each run, on the PostgreSQL that `BOMBAY_POSTGRES` names.

use anyhow::{Context, Result, ensure};
use sqlx::PgPool;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};

pub struct Schema {
    url: String,
    pub name: String,
    /// Its connections have the schema as their search path.
    pub pool: PgPool,
}

pub fn url() -> Result<String> {
    std::env::var("BOMBAY_POSTGRES").context("set BOMBAY_POSTGRES, as .ci/with-postgres does")
}

impl Schema {
    pub async fn create(connections: u32) -> Result<Self> {
        let name = format!("bench_{}", std::process::id());
        let options = url()?.parse::<PgConnectOptions>()?.options([("search_path", &name)]);
        // By default the pool pings the server before each use.
        let pool = PgPoolOptions::new().max_connections(connections).test_before_acquire(false);
        let pool = pool.connect_with(options).await?;
        for setting in ["fsync", "synchronous_commit"] {
            let value: String = sqlx::query_scalar("SELECT current_setting($1)").bind(setting).fetch_one(&pool).await?;
            ensure!(value == "on", "{setting} is {value}");
        }
        sqlx::query(&format!("CREATE SCHEMA {name}")).execute(&pool).await?;
        Ok(Self { url: url()?, name, pool })
    }

    pub fn another_pool(&self, connections: u32) -> PgPool {
        self.pool
            .options()
            .clone()
            .max_connections(connections)
            .connect_lazy_with((*self.pool.connect_options()).clone())
    }

    pub fn store(&self) -> bombay::Postgres {
        bombay::Postgres::new(&self.url).schema(&self.name)
    }

    /// The size of every table, with its indexes.
    pub async fn bytes(&self) -> Result<f64> {
        let sum = "SELECT sum(pg_total_relation_size(oid))::float8 FROM pg_class
                   WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace";
        Ok(sqlx::query_scalar(sum).fetch_one(&self.pool).await?)
    }

    /// Leaves nothing for autovacuum to work on during a later run.
    pub async fn remove(self) -> Result<()> {
        sqlx::query(&format!("DROP SCHEMA {} CASCADE", self.name)).execute(&self.pool).await?;
        Ok(())
    }
}
