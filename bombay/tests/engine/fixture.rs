//! An embedded store, a PostgreSQL schema and exports in format 1, which every later version must open whole.
//!
//! The files in `fixtures/format-1` are never rewritten. A new format gets a folder of its own.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use bombay::{CommandError, Schedule, Store};

use crate::bank::*;
use crate::site::{Site, run};

pub const FOLDER: &str = "tests/engine/fixtures/format-1";
const HOUR: Duration = Duration::from_hours(1);

/// Uses every table and every kind of record.
async fn fill(site: &Site) -> Bank {
    let (bank, start) = (site.bank_with(|options| options.snapshot_every(3)).await, site.clock.now());
    let ann = bank.opened("ann").await;
    bank.ask(&ann, DepositTwice(5)).id("pay").principal("teller").trace(7, 8).await.unwrap();
    bank.ask(&ann, Withdraw(99)).id("take").await.unwrap_err();
    bank.ask(&bank.opened("bob").await, Close).await.unwrap();
    bank.ask(&ann, Mail(id("hello"))).id("letter").await.unwrap();
    bank.tell(&id("cy"), Deposit(4)).await.unwrap();
    bank.instruct("k", Script::Take(ann.clone(), 50)).await;
    bank.instruct("k", Script::Arm(start + HOUR, id("past"))).await;
    bank.schedule("daily", Schedule::cron("30 1 * * *", "Europe/Rome").unwrap(), &ann, Deposit(1)).await.unwrap();
    site.clock.run_for(&bank, HOUR).await.unwrap();
    bank.instruct("k", Script::Arm(start + 3 * HOUR, id("pending"))).await;
    bank.settle().await.unwrap();
    bank
}

pub async fn check(site: &Site) {
    site.clock.set(site.clock.now() + HOUR);
    let (bank, ann) = (site.bank().await, id("ann"));
    assert_eq!((bank.balance("ann").await, site.faults.events_read()), (11, 1), "from the snapshot");
    assert_eq!(bank.view::<Statement>().get(&ann).await.unwrap().unwrap().events, 4);
    let paid = bank.ask(&ann, DepositTwice(5)).id("pay").await.unwrap();
    let metadata = bank.why(paid.position()).await.unwrap().remove(0).metadata;
    assert_eq!((paid.is_repeat(), metadata.principal(), metadata.trace_id()), (true, Some("teller"), 7));
    assert_eq!(bank.ask(&ann, Withdraw(99)).id("take").await.unwrap_err().refusal(), Some(&No::Short(10)));
    assert!(bank.ask(&ann, Mail(id("hello"))).id("letter").await.unwrap().is_repeat());
    assert!(matches!(bank.ask(&id("bob"), Deposit(1)).await, Err(CommandError::Refused(bombay::Reason::Ended))));

    bank.opened("cy").await;
    bank.dead_letters().retry(&bank.letters().await[0]).await.unwrap();
    site.clock.run_for(&bank, 24 * HOUR).await.unwrap();
    assert_eq!(
        (bank.balance("ann").await, bank.balance("cy").await, bank.journal("farewells").await),
        (12, 4, vec![id("bob")])
    );
    assert_eq!(bank.journal("k").await, ["ann kept 50: only 10 is there", "past 0s late", "pending 0s late"]);
    for written in bank.history::<Journal>(&id("k")).await.unwrap() {
        assert_eq!(bank.why(written.position).await.unwrap().last().unwrap().name, "Instructed");
    }
}

async fn check_after(upgrades: bool, site: &Site) {
    if upgrades {
        assert!(matches!(site.store.upgrade_to(99).await, Err(bombay::Error::Invalid(_))));
        for format in [1, 2, 1] {
            site.store.upgrade_to(format).await.unwrap();
        }
    }
    check(site).await;
}

#[test]
fn a_store_of_format_1_opens_whole() {
    for upgrades in [false, true] {
        let directory = tempfile::tempdir().unwrap();
        tar::Archive::new(File::open(Path::new(FOLDER).join("store.tar")).unwrap()).unpack(&directory).unwrap();
        run(check_after(upgrades, &Site { store: Store::directory(directory.path()), ..Site::memory() }));
        assert_eq!(fs::read_to_string(directory.path().join("FORMAT")).unwrap(), if upgrades { "2\n" } else { "1\n" });
    }
}

/// Stands for the schema's name in the dump.
#[cfg(feature = "cluster")]
const SCHEMA: &str = "the_schema";

#[cfg(feature = "cluster")]
#[test]
fn a_postgres_schema_of_format_1_opens_whole() {
    run(async {
        for (upgrades, needs) in [(false, "1"), (true, "4")] {
            let (schema, dump) =
                (crate::postgres::Schema::new(), fs::read_to_string(Path::new(FOLDER).join("postgres.sql")).unwrap());
            schema.sql().await.batch_execute(&dump.replace(SCHEMA, &schema.0)).await.unwrap();
            check_after(upgrades, &schema.site()).await;
            let found = crate::postgres::texts(&schema.sql().await, "SELECT max(needs)::text FROM migrations").await;
            assert_eq!(found, [needs]);
        }
    });
}

#[cfg(feature = "cluster")]
async fn write_dump(file: &Path) {
    let schema = crate::postgres::Schema::new();
    fill(&schema.site()).await.shutdown().await.unwrap();
    let flags = ["--inserts", "--no-owner", "--schema", &schema.0, &crate::postgres::url()];
    let dump = String::from_utf8(std::process::Command::new("pg_dump").args(flags).output().unwrap().stdout).unwrap();
    let statements = dump.lines().filter(|line| !line.is_empty() && !line.starts_with("--") && !line.starts_with('\\'));
    fs::write(file, statements.map(|line| line.replace(&schema.0, SCHEMA) + "\n").collect::<String>()).unwrap();
}

on_every_store! {
    async fn an_export_of_format_1_imports_whole(site) {
        site.store.import(File::open(Path::new(FOLDER).join("export")).unwrap()).await.unwrap();
        check(&site).await;
    }
}

#[test]
#[ignore = "writes the fixture of a new format"]
fn write_fixture() {
    run(async {
        let (directory, folder) = (tempfile::tempdir().unwrap(), Path::new(FOLDER));
        fs::create_dir(folder).expect("a released fixture is never rewritten");
        #[cfg(feature = "cluster")]
        write_dump(&folder.join("postgres.sql")).await;
        #[cfg(feature = "cluster")]
        crate::integration::fixture::write(&folder.join("inbox-export")).await;
        let site = Site { store: Store::directory(directory.path()), ..Site::memory() };
        let bank = fill(&site).await;
        bank.export(File::create(folder.join("export")).unwrap()).await.unwrap();
        bank.shutdown().await.unwrap();
        // Opening it again trims the journal, which is allocated at its full size.
        site.bank().await.shutdown().await.unwrap();
        let mut archive = tar::Builder::new(File::create(folder.join("store.tar")).unwrap());
        archive.mode(tar::HeaderMode::Deterministic);
        archive.append_dir_all(".", directory.path()).and_then(|()| archive.finish()).unwrap();
    });
}
