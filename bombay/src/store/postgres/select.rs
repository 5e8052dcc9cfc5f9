//! Runs the application's own queries, each in a read-only transaction that tells policies for whom it reads.

use std::pin::pin;

use futures_util::TryStreamExt;
use tokio_postgres::types::Type;

use super::pool::ConnectionPool;
use crate::Error;
use crate::store::port::{PAGE_BYTES, Selection};

/// Sets the reader until the transaction ends, and finds a table whose policies PostgreSQL would skip for this role.
const BEGIN: &str = "
    SELECT set_config('bombay.principal', $1, true), set_config('bombay.tenant', $2, true), (
        SELECT c.oid::regclass::text FROM pg_policy p JOIN pg_class c ON c.oid = p.polrelid
        WHERE c.relrowsecurity AND NOT row_security_active(c.oid) LIMIT 1
    )";

/// The rows of the query, each as a JSON object.
pub(super) async fn run(pool: &ConnectionPool, selection: &Selection) -> Result<Vec<String>, Error> {
    let Selection { sql, arguments, principal, tenant, limit } = selection;
    let mut connection = pool.lease().await?;
    let begin = connection.client.prepare_cached(BEGIN).await?;
    // The line break ends a comment on the query's last line.
    let whole = format!("SELECT to_json(q.*)::text FROM ({}\n) q LIMIT {limit}", sql.trim_end().trim_end_matches(';'));
    let query = connection.client.prepare_typed_cached(&whole, &vec![Type::TEXT; arguments.len()]).await?;

    // Dropping the transaction rolls it back, also if the caller stops waiting. So no setting outlives it.
    let transaction = connection.client.build_transaction().read_only(true).start().await?;
    let begun = transaction.query_one(&begin, &[principal, &tenant.name().unwrap_or_default()]).await?;
    if let Some(table) = begun.try_get::<_, Option<&str>>(2)? {
        return Err(Error::Wiring(format!(
            "this role bypasses the row security of the table {table}, so it cannot read as a principal; use two roles"
        )));
    }
    let (mut found, mut rows, mut bytes) = (pin!(transaction.query_raw(&query, arguments).await?), Vec::new(), 0);
    while let Some(row) = found.try_next().await? {
        let json: String = row.try_get(0)?;
        bytes += json.len();
        if bytes > PAGE_BYTES {
            return Err(Error::Invalid(format!("the query's rows take more than {PAGE_BYTES} bytes")));
        }
        rows.push(json);
    }
    Ok(rows)
}
