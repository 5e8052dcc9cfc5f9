//! 50 cases of one status from some amount on. Each page starts anywhere in the table, so no cache holds the large one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bombay::Key;
use bombay::service::axum::body::to_bytes;
use serde_json::json;
use sqlx::PgPool;

use super::domain::{Case, Desk, MAX_EUROS, STATUSES, Status};
use super::service::Client;
use crate::cases::Figures;
use crate::durable::schema::Schema;
use crate::load::{self, Service, saturate_for};

pub const LARGE: u32 = 1_000_000;
pub const SMALL: u32 = 10_000;
const ROWS: usize = 50;
const WARM_UP: Duration = Duration::from_secs(2);
const TIMED: Duration = Duration::from_secs(2);

/// Where a page starts. It leaves room for a whole page in the small table too.
fn start() -> (Status, u32) {
    (STATUSES[fastrand::usize(..3)], fastrand::u32(..MAX_EUROS / 20 * 19))
}

async fn measure(reader: impl Service) -> Result<f64> {
    let reader = Arc::new(reader);
    saturate_for(&reader, 1, WARM_UP).await?;
    saturate_for(&reader, 1, TIMED).await
}

impl Service for Desk {
    async fn call(&self, _: u64) -> Result<()> {
        let (status, euros) = start();
        let query = self.view::<Case>().by(Case::BY_AMOUNT.under(&status).range(euros..));
        ensure!(query.page(None, ROWS).await?.rows.len() == ROWS, "the page is short");
        Ok(())
    }
}

impl Service for Client {
    async fn call(&self, _: u64) -> Result<()> {
        const QUERY: &str = "query($status: Status, $euros: Long) {
            cases(where: { status: { eq: $status }, euros: { gte: $euros } }, orderBy: EUROS_ASC, first: 50) {
                entries { key row { applicant officer status euros submitted notes } } pageInfo { hasNextPage endCursor } } }";
        let (status, euros) = start();
        let answer = self.send(QUERY, json!({ "status": status.text(), "euros": euros })).await?;
        ensure!(to_bytes(answer, usize::MAX).await?.len() > 100 * ROWS, "the page is short");
        Ok(())
    }
}

pub fn fjall(cases: u32) -> Result<Figures> {
    load::two_workers(async move {
        let directory = tempfile::tempdir()?;
        let desk = Desk::open(directory.path()).await?;
        desk.fill(cases).await?;
        let figures =
            vec![("page", measure(desk.clone()).await?), ("page_graphql", measure(Client::of(&desk)?).await?)];
        desk.shutdown().await?;
        Ok(figures)
    })
}

pub fn postgres() -> Result<Figures> {
    load::two_workers(async {
        let schema = Schema::create(1).await?;
        let desk = Desk::open(schema.store()).await?;
        desk.fill(LARGE).await?;
        sqlx::query("VACUUM ANALYZE cells").execute(&schema.pool).await?;
        let each = measure(desk.clone()).await?;
        desk.shutdown().await?;
        schema.remove().await?;
        Ok(vec![("page_postgres", each)])
    })
}

struct ByHand(PgPool);

impl Service for ByHand {
    async fn call(&self, _: u64) -> Result<()> {
        const QUERY: &str = "SELECT id, applicant, officer, status, euros, submitted, notes FROM cases
                             WHERE status = $1 AND euros >= $2 ORDER BY euros, id LIMIT 50";
        let (status, euros) = start();
        let query = sqlx::query_as(QUERY).bind(status as i16).bind(euros as i32);
        let rows: Vec<(i32, String, Option<String>, i16, i32, i64, i32)> = query.fetch_all(&self.0).await?;
        ensure!(rows.len() == ROWS, "the page is short");
        Ok(())
    }
}

/// The same cases in a table of their own, with the same index.
pub fn sql() -> Result<Figures> {
    const TABLE: &str = "CREATE TABLE cases (id integer PRIMARY KEY, applicant text NOT NULL, officer text,
        status smallint NOT NULL, euros integer NOT NULL, submitted bigint NOT NULL, notes integer NOT NULL DEFAULT 0)";
    const FILL: &str =
        "INSERT INTO cases (id, applicant, status, euros, submitted) SELECT * FROM unnest($1, $2, $3, $4, $5)";
    load::two_workers(async {
        let schema = Schema::create(1).await?;
        sqlx::query(TABLE).execute(&schema.pool).await?;
        let row = |id| {
            let Case { applicant, status, euros, submitted, .. } = Case::filed(id);
            (id as i32, applicant, status as i16, euros as i32, submitted.unix_micros())
        };
        let (ids, applicants, statuses, euros, times): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            (0..LARGE).map(row).collect();
        sqlx::query(FILL)
            .bind(ids)
            .bind(applicants)
            .bind(statuses)
            .bind(euros)
            .bind(times)
            .execute(&schema.pool)
            .await?;
        for statement in ["CREATE INDEX ON cases (status, euros, id)", "VACUUM ANALYZE cases"] {
            sqlx::query(statement).execute(&schema.pool).await?;
        }
        let each = measure(ByHand(schema.pool.clone())).await?;
        schema.remove().await?;
        Ok(vec![("page_postgres", each)])
    })
}
