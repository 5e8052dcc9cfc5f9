//! A [`Landmark`] as the SQL functions take and return it, and the call that compares one with the database.

use tokio_postgres::Row;

use super::pool::ConnectionPool;
use super::{first_row, signed, unsigned};
use crate::domain::order::Incarnation;
use crate::store::timeline::Landmark;
use crate::{Error, Position};

/// The first three arguments of `observe`, `write_group`, `heartbeat` and `recover`.
pub(super) fn arguments(Landmark { incarnation, head, fingerprint }: Landmark) -> [i64; 3] {
    [incarnation.0, signed(head.get()), fingerprint]
}

pub(super) fn from_row(row: &Row) -> Result<Landmark, Error> {
    Ok(Landmark {
        incarnation: Incarnation(row.try_get("incarnation")?),
        head: Position::new(unsigned(row.try_get("head")?)),
        fingerprint: row.try_get("fingerprint")?,
    })
}

/// Returns the database's own landmark, and whether the database continues from `known`.
pub(super) async fn observe(pool: &ConnectionPool, schema: &str, known: Landmark) -> Result<(Landmark, bool), Error> {
    let [incarnation, head, fingerprint] = arguments(known);
    let sql = format!("SELECT * FROM {schema}.observe($1, $2, $3)");
    let rows = pool.query(&sql, &[&incarnation, &head, &fingerprint]).await?;
    let row = first_row(&rows)?;
    Ok((from_row(row)?, row.try_get("is_current")?))
}
