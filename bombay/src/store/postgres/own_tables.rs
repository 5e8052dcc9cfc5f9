//! Runs the migrations of the application's own tables, and records them in the same table as Bombay's.

use tokio_postgres::Client;

use super::migrate::{FIRST_OWN, checksum, take_turn};
use crate::Error;
use crate::store::port::Migration;

/// Each migration is a transaction of its own. `client` must not be used again, since a failure leaves one open.
pub(super) async fn migrate(client: &Client, schema: &str, all: &[Migration], migrates: bool) -> Result<(), Error> {
    for migration @ Migration { name, script } in all {
        if is_applied(client, schema, migration).await? {
            continue;
        } else if !migrates {
            return Err(Error::NoStore(format!("{name} is pending; run `migrate` first")));
        }
        client.batch_execute(&format!("BEGIN; {}", take_turn(schema))).await?;
        // Another process may have had its turn first.
        if !is_applied(client, schema, migration).await? {
            let record = format!(
                "INSERT INTO {schema}.migrations (number, checksum, needs, name)
                 SELECT greatest(max(number) + 1, {FIRST_OWN}), $1, 0, $2 FROM {schema}.migrations"
            );
            client.execute(&record, &[&checksum(script), name]).await?;
            client.batch_execute(script).await.map_err(|error| match Error::from(error) {
                Error::Store(cause) => Error::Wiring(format!("{name} has failed: {cause}")),
                error => error,
            })?;
        }
        client.batch_execute("COMMIT").await?;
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
