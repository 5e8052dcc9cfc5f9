//! Two roles for one schema: its owner migrates it, and the application's role only reads and writes rows.
//!
//! `migrate` writes the application's role into the table `app_role`. That table is in no migration, so it exists only
//! where there are two roles, and in either format.

use tokio_postgres::Client;

use super::migrate::take_turn;
use crate::Error;

/// What the role in a store's URL is checked to be.
#[derive(Clone, Default)]
#[cfg_attr(not(feature = "service"), expect(dead_code))]
pub(crate) enum Role {
    #[default]
    Any,
    /// The application's, if the schema has two.
    App,
    /// The owner, if the schema has two. It gets two if the application's role is named here.
    Owner { app_role: Option<String> },
}

/// Finds what makes the role `$1` too powerful for the schema `$2`. A member of a role can become it, so each of those
/// counts.
const TOO_POWERFUL: &str = "
    SELECT r.rolname::text, found.power
    FROM pg_roles r LEFT JOIN pg_namespace n ON n.oid = to_regnamespace($2), LATERAL (SELECT CASE
        WHEN r.rolsuper THEN 'is a superuser'
        WHEN r.rolbypassrls THEN 'has BYPASSRLS'
        WHEN r.rolcreaterole THEN 'has CREATEROLE'
        WHEN r.oid = n.nspowner THEN 'owns the schema'
        WHEN has_schema_privilege(r.oid, n.oid, 'CREATE') THEN 'may create tables in the schema'
        ELSE (SELECT 'owns the table ' || c.oid::regclass FROM pg_class c
            WHERE c.relowner = r.oid AND c.relkind IN ('r', 'p') AND (c.relnamespace = n.oid OR c.relrowsecurity) LIMIT 1)
    END AS power) found
    WHERE pg_has_role($1::text::name, r.oid, 'MEMBER') AND found.power IS NOT NULL
    ORDER BY r.rolname = $1::text::name DESC LIMIT 1";

const ABOUT_OWNER: &str = "
    SELECT current_user::text, r.rolsuper OR r.rolbypassrls,
        (SELECT pg_has_role(n.nspowner, 'USAGE') FROM pg_namespace n WHERE n.oid = to_regnamespace($1)) IS NOT FALSE
    FROM pg_roles r WHERE r.rolname = current_user";

impl Role {
    /// Fails if the role of `client` is not of this kind. It runs before any migration.
    pub(super) async fn check(&self, client: &Client, schema: &str) -> Result<(), Error> {
        match self {
            Self::Owner { app_role: Some(app_role) } => {
                check_owner(client, schema).await?;
                check_named(client, schema, app_role).await
            }
            Self::Owner { .. } if has_two(client, schema).await? => check_owner(client, schema).await,
            Self::App if has_two(client, schema).await? => {
                check_app(client, schema, client.query_one("SELECT session_user::text", &[]).await?.try_get(0)?).await
            }
            _ => Ok(()),
        }
    }

    /// Records the application's role, if that is named, and lets it use the migrated schema.
    pub(super) async fn grant(&self, client: &Client, schema: &str) -> Result<(), Error> {
        let Self::Owner { app_role: Some(app_role) } = self else { return Ok(()) };
        let quoted = client.query_one("SELECT quote_ident($1), quote_literal($1)", &[app_role]).await?;
        let (role, name): (&str, &str) = (quoted.try_get(0)?, quoted.try_get(1)?);
        let tables = ["log", "cells", "writers", "nodes", "leases"].map(|table| format!("{schema}.{table}")).join(", ");
        let script = format!(
            "{}
             CREATE TABLE IF NOT EXISTS {schema}.app_role (name text NOT NULL);
             DELETE FROM {schema}.app_role;
             INSERT INTO {schema}.app_role VALUES ({name});
             GRANT USAGE ON SCHEMA {schema} TO {role};
             GRANT SELECT, INSERT, UPDATE, DELETE ON {tables} TO {role};
             GRANT SELECT ON {schema}.migrations, {schema}.app_role, {schema}.events TO {role};
             GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA {schema} TO {role};",
            take_turn(schema)
        );
        Ok(client.batch_execute(&script).await?)
    }
}

/// This asks the catalog, which a role can read even without any right on the schema.
async fn has_two(client: &Client, schema: &str) -> Result<bool, Error> {
    let sql = "SELECT FROM pg_class WHERE relname = 'app_role' AND relnamespace = to_regnamespace($1)";
    Ok(client.query_opt(sql, &[&schema]).await?.is_some())
}

/// The name of the application's role, if the schema has two.
pub(super) async fn app_role(client: &Client, schema: &str) -> Result<Option<String>, Error> {
    if !has_two(client, schema).await? {
        return Ok(None);
    }
    let row = client.query_opt(&format!("SELECT name FROM {schema}.app_role"), &[]).await?;
    Ok(row.map(|row| row.try_get(0)).transpose()?)
}

async fn check_owner(client: &Client, schema: &str) -> Result<(), Error> {
    let row = client.query_one(ABOUT_OWNER, &[&schema]).await?;
    let objection = match (row.try_get(1)?, row.try_get(2)?) {
        (_, false) => "does not own it; use the owner's URL",
        (false, _) => "lacks BYPASSRLS, without which a migration would miss the rows that a policy hides",
        (true, true) => return Ok(()),
    };
    Err(Error::Denied(format!(
        "the role `{}` may not migrate the schema {schema}: it {objection}",
        row.try_get::<_, &str>(0)?
    )))
}

async fn check_named(client: &Client, schema: &str, app_role: &str) -> Result<(), Error> {
    if client.query_opt("SELECT FROM pg_roles WHERE rolname::text = $1", &[&app_role]).await?.is_none() {
        // An operator of the database may be about to create it, so this is an error that `migrate` waits out.
        return Err(Error::NoStore(format!("the application's role `{app_role}` does not exist")));
    }
    check_app(client, schema, app_role).await
}

async fn check_app(client: &Client, schema: &str, app_role: &str) -> Result<(), Error> {
    let Some(row) = client.query_opt(TOO_POWERFUL, &[&app_role, &schema]).await? else { return Ok(()) };
    let (holder, power): (&str, &str) = (row.try_get(0)?, row.try_get(1)?);
    let through = if holder == app_role { String::new() } else { format!("is a member of `{holder}`, which ") };
    Err(Error::Denied(format!(
        "the role `{app_role}` may not serve the schema {schema}: it {through}{power}, and the application's role must \
         be unable to change a schema or to bypass row security"
    )))
}
