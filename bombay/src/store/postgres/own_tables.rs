//! Runs the migrations of the application's own tables, and records them in the same table as Bombay's.

use tokio_postgres::Client;

use super::migrate::{FIRST_OWN, checksum, take_turn};
use super::roles;
use crate::Error;
use crate::store::port::Migration;

/// The tables and sequences that exist, and those of them that have row security.
const BEFORE: &str = "
    SELECT array_agg(oid), coalesce(array_agg(oid) FILTER (WHERE relrowsecurity), '{}')
    FROM pg_class WHERE relkind IN ('r', 'p', 'S')";

/// Makes the statements that complete a script. `$1` and `$2` are from [`BEFORE`], and `$3` is the application's role. The
/// script's own locks tell its tables from those that others have made meanwhile.
///
/// That role may use what the script has created, unless the script has granted it something there. Views and partitions are
/// left out, since reading those would bypass a table's policies. A table that has gained row security gets a policy for
/// projections, whose `UPDATE` would otherwise change no row and report success.
const COMPLETION: &str = "
    WITH changed AS (
        SELECT * FROM pg_class WHERE relkind IN ('r', 'p', 'S') AND relpersistence <> 't'
            AND oid IN (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'AccessExclusiveLock')
    ), created AS (
        SELECT * FROM changed WHERE $3::text IS NOT NULL AND oid <> ALL ($1) AND NOT relispartition
    )
    SELECT format('GRANT USAGE ON SCHEMA %s TO %I', relnamespace::regnamespace, $3)
    FROM created WHERE NOT has_schema_privilege($3::name, relnamespace, 'USAGE')
    UNION
    SELECT format('GRANT %s %s TO %I',
        CASE relkind WHEN 'S' THEN 'USAGE ON SEQUENCE' ELSE 'SELECT, INSERT, UPDATE, DELETE ON' END, oid::regclass, $3)
    FROM created WHERE NOT EXISTS (SELECT FROM aclexplode(relacl) WHERE pg_get_userbyid(grantee) = $3::name)
    UNION
    SELECT format('CREATE POLICY bombay_projections ON %s USING (current_setting(%L, true) = %L)',
        oid::regclass, 'bombay.access', 'projection')
    FROM changed WHERE relrowsecurity AND oid <> ALL ($2)
        AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = changed.oid AND polname = 'bombay_projections')";

/// Each migration is a transaction of its own. `client` must not be used again, since a failure leaves one open.
pub(super) async fn migrate(client: &Client, schema: &str, all: &[Migration], migrates: bool) -> Result<(), Error> {
    for migration @ Migration { name, script } in all {
        if is_applied(client, schema, migration).await? {
            continue;
        } else if !migrates {
            return Err(Error::NoStore(format!("{name} is pending; run `migrate` first")));
        }
        // With `row_security` off, a statement fails if a policy would hide rows from it.
        client.batch_execute(&format!("BEGIN; {} SET LOCAL row_security = off;", take_turn(schema))).await?;
        // Another process may have had its turn first.
        if !is_applied(client, schema, migration).await? {
            let record = format!(
                "INSERT INTO {schema}.migrations (number, checksum, needs, name)
                 SELECT greatest(max(number) + 1, {FIRST_OWN}), $1, 0, $2 FROM {schema}.migrations"
            );
            client.execute(&record, &[&checksum(script), name]).await?;
            run(client, script, roles::app_role(client, schema).await?).await.map_err(|error| match error.into() {
                Error::Store(cause) => Error::Wiring(format!("{name} has failed: {cause}")),
                error => error,
            })?;
        }
        client.batch_execute("COMMIT").await?;
    }
    Ok(())
}

async fn run(client: &Client, script: &str, app_role: Option<String>) -> Result<(), tokio_postgres::Error> {
    let before = client.query_one(BEFORE, &[]).await?;
    let (objects, secured): (Vec<u32>, Vec<u32>) = (before.try_get(0)?, before.try_get(1)?);
    client.batch_execute(script).await?;
    for statement in client.query(COMPLETION, &[&objects, &secured, &app_role]).await? {
        client.batch_execute(statement.try_get(0)?).await?;
    }
    Ok(())
}

async fn is_applied(client: &Client, schema: &str, Migration { name, script }: &Migration) -> Result<bool, Error> {
    let row = client.query_opt(&format!("SELECT checksum FROM {schema}.migrations WHERE name = $1"), &[name]).await?;
    match row.map(|row| row.try_get::<_, i64>(0)).transpose()? {
        Some(stored) if stored != checksum(script) => {
            Err(Error::Wiring(format!("{name} has been changed since it was run; change it back, and add a new one")))
        }
        stored => Ok(stored.is_some()),
    }
}
