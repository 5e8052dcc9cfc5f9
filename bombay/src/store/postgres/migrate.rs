//! Creates the schema and brings it up to date. Any number of nodes may do so at once.

use std::ops::Range;

use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use xxhash_rust::xxh3::xxh3_64;

use crate::Error;
use crate::store::format::Format;
use crate::store::{Access, FormatChange};

/// Each migration's script, with the number of migrations that a program must know to use the schema once the script
/// has run. A migration that older programs can ignore leaves that number as it was, so that they can still restart
/// during an upgrade, or be rolled back to.
const MIGRATIONS: [(&str, i32); 4] = [
    (include_str!("1-core.sql"), 1),
    (include_str!("2-events-view.sql"), 1),
    (include_str!("3-timeline.sql"), 1),
    (include_str!("4-format-2.sql"), 4),
];

/// The application's migrations are in the same table, with numbers from this on.
pub(super) const FIRST_OWN: i32 = 1_000_000;

/// How many migrations a schema has once it is up to date in `format`.
fn count_for(format: Format) -> usize {
    match format {
        Format::One => 3,
        Format::Two => MIGRATIONS.len(),
    }
}

/// The format of a schema that `needs` this many migrations to be known. Fails if this program knows fewer.
pub(super) fn format_of(needs: i32) -> Result<Format, Error> {
    match needs.cast_unsigned() {
        found if found as usize > MIGRATIONS.len() => {
            Err(Error::NewerFormat { found, supported: MIGRATIONS.len() as u32 })
        }
        found if found as usize > count_for(Format::One) => Ok(Format::Two),
        _ => Ok(Format::One),
    }
}

/// The checksum of a migration's script. Carriage returns are left out, so that it does not depend on a checkout's line
/// endings.
pub(super) fn checksum(script: &str) -> i64 {
    xxh3_64(script.replace('\r', "").as_bytes()).cast_signed()
}

/// Returns the schema's format. A reader needs no migration but the first, so it never runs one.
pub(super) async fn migrate(
    client: &Client,
    schema: &str,
    access: Access,
    change: FormatChange,
    migrates: bool,
) -> Result<Format, Error> {
    loop {
        let (applied, found) = applied(client, schema).await?;
        if access == Access::ReadOnly {
            return found.ok_or_else(|| Error::NoStore(format!("nothing has been stored in the schema {schema}")));
        }
        let format = change.apply(found);
        let pending = applied..count_for(format);
        if pending.is_empty() {
            return Ok(format);
        }
        if !migrates {
            let pending = pending.len();
            return Err(Error::NoStore(format!(
                "the schema {schema} has pending migrations ({pending}); run `migrate` first"
            )));
        }
        let applying = match found {
            Some(Format::One) if format > Format::One => upgrade(client, schema, pending).await,
            _ => client.batch_execute(&script(schema, pending)).await,
        };
        if let Err(error) = applying
            && self::applied(client, schema).await?.0 == applied
        {
            return Err(error.into());
        }
    }
}

/// Takes a schema from format 1 through the `pending` migrations.
///
/// Format 2 needs a new index on the table `cells`. It is built first, while nodes go on committing, since they
/// would otherwise wait for it. That cannot be done in a transaction, so a failed upgrade drops the index itself.
async fn upgrade(client: &Client, schema: &str, pending: Range<usize>) -> Result<(), tokio_postgres::Error> {
    let first_of_format_2 = count_for(Format::One);
    client.batch_execute(&script(schema, pending.start..first_of_format_2)).await?;
    client.batch_execute("SET statement_timeout = 0").await?;
    let drop_index = format!("DROP INDEX CONCURRENTLY IF EXISTS {schema}.cells_by_revision");
    let upgrading = async {
        // An upgrade that was killed may have left half an index.
        client.batch_execute(&drop_index).await?;
        let build =
            format!("CREATE UNIQUE INDEX CONCURRENTLY cells_by_revision ON {schema}.cells (tab, key, revision)");
        client.batch_execute(&build).await?;
        client.batch_execute(&script(schema, first_of_format_2..pending.end)).await
    };
    let upgraded = upgrading.await;
    if upgraded.is_err() {
        client.batch_execute(&drop_index).await?;
    }
    upgraded
}

/// The SQL with which a transaction of migrations begins, so that only one runs at a time.
pub(super) fn take_turn(schema: &str) -> String {
    format!("SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('bombay'), hashtext('{schema}'));")
}

/// The SQL that applies the `pending` migrations.
///
/// It is sent as one message, so it is one transaction that never waits for this client, and a new schema is never left
/// in an older format. If two nodes race, the second fails on the insert into `migrations`, and then finds the
/// migrations applied. `CREATE SCHEMA` needs a privilege even if the schema exists, so it runs only if it is missing.
fn script(schema: &str, pending: Range<usize>) -> String {
    let preamble = format!(
        "{}
         DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_namespace WHERE '\"' || nspname || '\"' = '{schema}')
             THEN CREATE SCHEMA {schema}; END IF; END $$;
         CREATE TABLE IF NOT EXISTS {schema}.migrations (number integer PRIMARY KEY, checksum bigint NOT NULL, needs integer NOT NULL);",
        take_turn(schema)
    );
    pending.fold(preamble, |sql, index| {
        let ((script, needs), number) = (MIGRATIONS[index], index + 1);
        let (checksum, script) = (checksum(script), script.replace("{schema}", schema));
        format!("{sql}\nINSERT INTO {schema}.migrations VALUES ({number}, {checksum}, {needs});\n{script}")
    })
}

/// How many migrations have been applied, and the schema's format if any has. Fails if the schema needs a newer
/// program, or if an applied script differs from this program's.
async fn applied(client: &Client, schema: &str) -> Result<(usize, Option<Format>), Error> {
    let rows = match client
        .query(&format!("SELECT checksum, max(needs) OVER () FROM {schema}.migrations WHERE number < {FIRST_OWN} ORDER BY number"), &[])
        .await
    {
        Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => return Ok((0, None)),
        rows => rows?,
    };
    let format = rows.first().map(|row| format_of(row.try_get(1)?)).transpose()?;
    for (number, (row, (script, _))) in (1..).zip(rows.iter().zip(MIGRATIONS)) {
        if row.try_get::<_, i64>(0)? != checksum(script) {
            return Err(Error::Store(format!(
                "migration {number} of the schema {schema} is not the one that this program has"
            )));
        }
    }
    Ok((rows.len(), format))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Never edit a released migration to change the schema. Add a new one, and at its release its checksum here.
    #[test]
    fn s16_a_released_migration_cannot_be_edited_unnoticed() {
        assert_eq!(
            MIGRATIONS.map(|(script, needs)| (checksum(script), needs))[..2],
            [(-2436343294934507832, 1), (2311682560156725195, 1)]
        );
    }
}
