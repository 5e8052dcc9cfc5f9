//! The office on the web: who may do what, and who sees which fine.

use std::time::Duration;

use bombay::BoxError;
use bombay::service::{Authenticator, Jwt, Keys, Principal, Scope, Service, ViewOptions};
use serde::{Deserialize, Serialize};

use crate::domain::Office;
use crate::domain::account::Account;
use crate::domain::cents::Cents;
use crate::domain::figures::Year;
use crate::domain::fine::{Appeal, Collect, FineId, Issue, Notify, Pay, Post, Stage};

const SECRET: &str = "FINES_SECRET";

// ANCHOR: service
const CLERK: Scope = Scope::new("clerk");
const PARTY: Scope = Scope::new("party");
const OPERATOR: Scope = Scope::new("operator");

pub fn service() -> Service<Office> {
    let statements = ViewOptions::default()
        .keys(|principal| if principal.has(CLERK) { Keys::all() } else { Keys::only(own_fine(principal)) })
        .render(|principal| principal.has(CLERK), statement);
    Service::new("fines", jwt())
        .mutation::<Issue>("issue", CLERK)
        .mutation::<Post>("post", CLERK)
        .mutation::<Notify>("notify", CLERK)
        .mutation::<Pay>("pay", CLERK)
        .mutation::<Collect>("collect", CLERK)
        .mutation_if::<Appeal>("appeal", PARTY, |principal, fine, appeal| {
            principal.has(CLERK) || (own_fine(principal).as_ref() == Some(fine) && appeal.stage == Stage::Lodged)
        })
        .view::<Year>("years", CLERK)
        .view_with("statements", PARTY, statements)
        .console(OPERATOR)
}

fn own_fine(principal: &Principal) -> Option<FineId> {
    principal.id().strip_prefix("offender:").map(|id| FineId(id.into()))
}

#[derive(Serialize, Deserialize)]
struct Statement {
    charged: Cents,
    paid: Cents,
    /// Below zero if too much was paid.
    owed: i64,
    penalised: bool,
    /// For clerks only.
    collecting: Option<bool>,
}

fn statement(
    is_clerk: &bool,
    Account { charged, paid, penalised, collecting }: Account,
) -> Result<Option<Statement>, BoxError> {
    let owed = i64::try_from(charged.0)? - i64::try_from(paid.0)?;
    Ok(Some(Statement { charged, paid, owed, penalised, collecting: is_clerk.then_some(collecting) }))
}
// ANCHOR_END: service

/// For a trial it takes a short secret too, padded with zeros as HMAC itself would.
fn jwt() -> Jwt {
    match std::env::var(SECRET) {
        Ok(secret) if (1..32).contains(&secret.len()) => {
            eprintln!("warning: {SECRET} is shorter than 32 bytes, so it can be guessed from one token");
            Jwt::secret(format!("{secret:\0<32}"))
        }
        _ => Jwt::secret_from_env(SECRET),
    }
}

pub fn token(role: &str, valid_for: Duration) -> anyhow::Result<String> {
    let principal = Principal::new(role);
    let principal = match (role, own_fine(&principal)) {
        ("clerk", _) => principal.with_scope(CLERK).with_scope(PARTY),
        ("operator", _) => principal.with_scope(OPERATOR),
        (_, Some(FineId(id))) if !id.is_empty() => principal.with_scope(PARTY),
        _ => anyhow::bail!("{role:?} is no role; use clerk, operator or offender:ID"),
    };
    Ok(jwt().sign(&principal, valid_for)? + "\n")
}
