//! A transfer written by hand: one call of a function that stores the transfer under its id, and updates two rows in
//! the order of their keys.

use anyhow::{Result, ensure};
use sqlx::PgPool;

use super::{ACCOUNTS, CENTS, CONNECTIONS, OPENING_CENTS, Picking, measure};
use crate::cases::Figures;
use crate::durable::command_id;
use crate::durable::schema::Schema;
use crate::load::{self, Service};

const TABLES: &str = "
    CREATE TABLE accounts (id bigint PRIMARY KEY, cents bigint NOT NULL CHECK (cents >= 0));
    CREATE TABLE transfers (id text PRIMARY KEY, source bigint NOT NULL, target bigint NOT NULL, cents bigint NOT NULL);
    CREATE FUNCTION transfer(key text, source bigint, target bigint, amount bigint) RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO transfers VALUES (key, source, target, amount) ON CONFLICT DO NOTHING;
        IF FOUND THEN
            UPDATE accounts SET cents = cents + sign(source - target)::bigint * amount WHERE id = least(source, target);
            UPDATE accounts SET cents = cents - sign(source - target)::bigint * amount WHERE id = greatest(source, target);
        END IF;
    END $$";

struct Bank(PgPool, Picking);

impl Service for Bank {
    async fn call(&self, _: u64) -> Result<()> {
        let (from, to) = self.1.pair()?;
        let transfer = sqlx::query("SELECT transfer($1, $2, $3, $4)").bind(command_id());
        transfer.bind(from).bind(to).bind(CENTS).execute(&self.0).await?;
        Ok(())
    }
}

pub fn postgres(picking: Picking) -> Result<Figures> {
    load::two_workers(async move {
        let schema = Schema::create(1).await?;
        let opening = format!("INSERT INTO accounts SELECT generate_series(1, {ACCOUNTS}), {OPENING_CENTS}");
        sqlx::Executor::execute(&schema.pool, &*format!("{TABLES}; {opening}; ANALYZE accounts")).await?;
        let mut best = f64::MAX;
        for connections in CONNECTIONS {
            let pool = schema.another_pool(connections);
            best = best.min(measure(Bank(pool.clone(), picking), connections).await?);
            pool.close().await;
        }
        let total: i64 = sqlx::query_scalar("SELECT sum(cents)::bigint FROM accounts").fetch_one(&schema.pool).await?;
        ensure!(total == ACCOUNTS * OPENING_CENTS, "the total has changed");
        schema.remove().await?;
        Ok(vec![(picking.workload(), best)])
    })
}
