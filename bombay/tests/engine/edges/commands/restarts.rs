//! Commits that are the first to meet a PostgreSQL whose incarnation has changed, as it does at a restore.

use bombay::__private::{Commits, Mishap};
use bombay::{CommandError, Error};

use crate::bank::*;
use crate::postgres::Schema;
use crate::site::run;
use crate::tenants::firm::HOUR;

/// Runs `sql`, and changes the incarnation in the same transaction.
async fn reincarnate(schema: &Schema, sql: &str) {
    schema.sql().await.batch_execute(&format!("SELECT take_turn(); REINDEX INDEX log_pkey; {sql}")).await.unwrap();
}

#[test]
fn a_postgres_whose_incarnation_changes_fails_no_schedule_and_hides_no_later_failure() {
    run(async {
        let schema = Schema::new();
        let site = schema.site();
        let bank = site.bank().await;
        bank.settle().await.unwrap();
        reincarnate(&schema, "").await;
        bank.schedule("later", bank.now() + HOUR, &id("k"), Write(id("tick"))).await.unwrap();

        bank.settle().await.unwrap();
        reincarnate(&schema, "").await;
        // An effect's answer rests on no read, so its commit is sent again, and each copy takes one of these.
        (0..2).for_each(|_| site.faults.plan(Commits::OfCommands, Mishap::Unacknowledged));
        let mail = || bank.ask(&id("ann"), Mail(id("hello"))).id("letter");
        let Err(CommandError::Unknown { cause, .. }) = mail().await else { panic!("it is acknowledged") };
        assert_eq!(cause, Error::Store(id("a planned fault")));
        assert!(mail().await.unwrap().is_repeat());
    });
}

#[test]
fn a_postgres_that_has_lost_an_aggregate_does_not_refuse_its_key_as_reused() {
    run(async {
        let schema = Schema::new();
        let bank = schema.site().bank().await;
        let ann = bank.opened("ann").await;
        bank.settle().await.unwrap();
        reincarnate(&schema, "DELETE FROM log").await;
        assert_eq!(bank.ask(&ann, Open).await.unwrap().version().get(), 1);
    });
}

#[cfg(feature = "service")]
#[test]
fn a_postgres_that_a_newer_release_has_upgraded_fails_the_liveness_probe() {
    use crate::service::client::Client;
    use crate::service::{MEMBER, Trusting};

    run(async {
        let schema = Schema::new();
        let firm = schema.site().firm(|options| options).await;
        let service = bombay::service::Service::new("firm", Trusting).console(MEMBER);
        let client = Client(service.router(&firm).unwrap(), id("ann"));
        let is_live = async || client.call("GET", "/livez", serde_json::Value::Null).await.0 == 200;
        assert!(is_live().await);
        reincarnate(&schema, "INSERT INTO migrations VALUES (99, 0, 99)").await;
        // The command's commit makes the node look at the store before its next heartbeat is due.
        firm.tell(&id("k"), Write(id("too late"))).await.unwrap();
        crate::site::until(async || !is_live().await).await;
    });
}
