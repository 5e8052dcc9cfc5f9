//! A PostgreSQL schema that is restored or reindexed under a running bus. `fines` has the tests with a standby.

use std::io::Write as _;
use std::process::{Command, Stdio};

use bombay::{ConsumerOptions, Options};

use crate::bank::*;
use crate::postgres::{Schema, url};
use crate::site::{run, until};

pub fn dump(schema: &Schema) -> String {
    let dumped = Command::new("pg_dump").args(["--clean", "--schema", &schema.0, &url()]).output().unwrap();
    assert!(dumped.status.success(), "{dumped:?}");
    String::from_utf8(dumped.stdout).unwrap()
}

/// Runs a script in psql, while the bus goes on working.
pub async fn psql(script: String) {
    let running = tokio::task::spawn_blocking(move || {
        let mut psql = Command::new("psql");
        psql.args([&url(), "--quiet", "--set", "ON_ERROR_STOP=1"]).stdin(Stdio::piped()).stdout(Stdio::null());
        let mut psql = psql.spawn().unwrap();
        psql.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
        psql.wait().unwrap()
    });
    assert!(running.await.unwrap().success());
}

#[test]
fn a_postgres_restored_to_before_a_consumers_first_start_does_not_make_it_handle_the_history_it_skips() {
    #[bombay::command_bus(routes(Account: [Open, Deposit]))]
    struct Earlier;

    run(async {
        let (schema, ann) = (Schema::new(), id("ann"));
        let (site, earlier) = (schema.site(), Earlier::open(schema.store()).await.unwrap());
        earlier.ask(&ann, Open).await.unwrap();
        earlier.shutdown().await.unwrap();
        let backup = dump(&schema);
        let bank =
            site.bank_with(|options| options.consumer::<Outside>(ConsumerOptions::default().skip_history())).await;
        let lost = bank.ask(&ann, Deposit(1)).await.unwrap();
        bank.settle().await.unwrap();

        psql(backup).await;
        until(async || bank.ask(&ann, Deposit(2)).id("after").await.is_ok()).await;
        let kept = bank.ask(&ann, Deposit(2)).id("after").await.unwrap();
        until(async || site.outside.positions.lock().unwrap().contains(&kept.position())).await;
        assert_eq!(*site.outside.positions.lock().unwrap(), [lost.position(), kept.position()]);
    });
}

#[test]
fn a_postgres_that_is_half_restored_refuses_no_command_as_not_found() {
    run(async {
        let schema = Schema::new();
        let bank = schema.site().bank().await;
        let ann = bank.opened("ann").await;
        let backup = dump(&schema);
        psql(backup[..backup.find("\nCOPY ").unwrap()].into()).await;
        // The first attempt still has the account in memory, and the second finds the tables empty.
        for _ in 0..2 {
            let error = bank.ask(&ann, Deposit(1)).await.unwrap_err();
            assert!(error.fault().is_some(), "{error}");
        }
    });
}

#[test]
fn a_postgres_whose_incarnation_changes_takes_none_of_a_commands_conflict_retries() {
    run(async {
        let schema = Schema::new();
        let bank = schema.site().bank_with(|options: Options| options.conflict_retries(0)).await;
        let ann = bank.opened("ann").await;
        for _ in 0..5 {
            schema.sql().await.batch_execute("REINDEX INDEX log_pkey").await.unwrap();
            bank.ask(&ann, Deposit(1)).await.unwrap();
        }
        assert_eq!(bank.balance("ann").await, 5);
    });
}
