//! Creates the schema and brings it up to date. Any number of nodes may do so at once.

use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use xxhash_rust::xxh3::xxh3_64;

use crate::Error;
use crate::store::Access;

/// Each migration's script, with the number of migrations that a program must know to use the schema once the script
/// has run. A migration that older programs can ignore leaves that number as it was, so that they can still restart
/// during an upgrade, or be rolled back to.
const MIGRATIONS: [(&str, i32); 2] = [(include_str!("1-core.sql"), 1), (include_str!("2-events-view.sql"), 1)];

/// The checksum of a migration's script. Carriage returns are left out, so that it does not depend on a checkout's line
/// endings.
fn checksum(script: &str) -> i64 {
    xxh3_64(script.replace('\r', "").as_bytes()).cast_signed()
}

pub(super) async fn migrate(client: &Client, schema: &str, access: Access, migrates: bool) -> Result<(), Error> {
    loop {
        let applied = applied(client, schema).await?;
        let Some((script, needs)) = MIGRATIONS.get(applied) else { return Ok(()) };
        if access == Access::ReadOnly {
            let state =
                if applied == 0 { "nothing has been stored in" } else { "opening it to write would first migrate" };
            return Err(Error::NoStore(format!("{state} the schema {schema}")));
        }
        if !migrates {
            let pending = MIGRATIONS.len() - applied;
            return Err(Error::NoStore(format!(
                "the schema {schema} has pending migrations ({pending}); run `migrate` first"
            )));
        }
        // The step is sent as one message, so it is one transaction that never waits for this client. If two nodes
        // race, the second fails on the insert into `migrations`, and then finds the migration applied. `CREATE SCHEMA`
        // needs a privilege even if the schema exists, so it runs only if the schema is missing.
        let step = format!(
            "SET LOCAL statement_timeout = 0;
             SELECT pg_advisory_xact_lock(hashtext('bombay'), hashtext('{schema}'));
             DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_namespace WHERE '\"' || nspname || '\"' = '{schema}')
                 THEN CREATE SCHEMA {schema}; END IF; END $$;
             CREATE TABLE IF NOT EXISTS {schema}.migrations (number integer PRIMARY KEY, checksum bigint NOT NULL, needs integer NOT NULL);
             INSERT INTO {schema}.migrations VALUES ({}, {}, {needs});
             {}",
            applied + 1,
            checksum(script),
            script.replace("{schema}", schema),
        );
        if let Err(error) = client.batch_execute(&step).await
            && self::applied(client, schema).await? == applied
        {
            return Err(error.into());
        }
    }
}

/// How many migrations have been applied. Fails if the schema needs a newer program, or if an applied script differs
/// from this program's.
async fn applied(client: &Client, schema: &str) -> Result<usize, Error> {
    let rows = match client
        .query(&format!("SELECT checksum, max(needs) OVER () FROM {schema}.migrations ORDER BY number"), &[])
        .await
    {
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => return Ok(0),
        rows => rows?,
    };
    let needs = rows.first().map_or(Ok(0), |row| row.try_get::<_, i32>(1))?.cast_unsigned();
    if needs as usize > MIGRATIONS.len() {
        return Err(Error::NewerFormat { found: needs, supported: MIGRATIONS.len() as u32 });
    }
    for (number, (row, (script, _))) in (1..).zip(rows.iter().zip(MIGRATIONS)) {
        if row.try_get::<_, i64>(0)? != checksum(script) {
            return Err(Error::Store(format!(
                "migration {number} of the schema {schema} is not the one that this program has"
            )));
        }
    }
    Ok(rows.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Never edit a released migration to change the schema. Add a new one, and its checksum here.
    #[test]
    fn s16_a_released_migration_cannot_be_edited_unnoticed() {
        assert_eq!(
            MIGRATIONS.map(|(script, needs)| (checksum(script), needs)),
            [(-2436343294934507832, 1), (2311682560156725195, 1)]
        );
    }
}
