//! What is particular to the PostgreSQL store. Run these under `.ci/with-postgres`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bombay::{Error, Options, Postgres, Recorded, RowError, Rows};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_postgres::{Client, NoTls};

use crate::bank::*;
use crate::site::{Site, run, until};

/// A schema that no other test uses. Its name is also that of the store's connections.
pub struct Schema(pub String);

pub fn url() -> String {
    std::env::var("BOMBAY_POSTGRES").expect("run this under .ci/with-postgres")
}

/// The server's host and port.
pub fn server() -> String {
    url().split(['@', '/']).nth(3).unwrap().into()
}

impl Schema {
    pub fn new() -> Self {
        Self(format!("test_{:x}", bombay::__private::platform::random_u64()))
    }

    pub fn store(&self) -> Postgres {
        Postgres::new(format!("{}?application_name={}", url(), self.0)).schema(&self.0)
    }

    pub fn site(&self) -> Site {
        Site { store: self.store().into(), ..Site::memory() }
    }

    /// A connection of the application's own, which finds this schema's tables.
    pub async fn sql(&self) -> Client {
        let (client, connection) = tokio_postgres::connect(&url(), NoTls).await.unwrap();
        tokio::spawn(connection);
        client.batch_execute(&format!("SET search_path = {}, public", self.0)).await.unwrap();
        client
    }
}

/// A store on a port of this machine where nothing listens.
pub fn unreachable() -> Postgres {
    Postgres::new(format!("postgres://nobody@{}/none", crate::cluster::free_address()))
        .patience(std::time::Duration::from_secs(1))
}

pub async fn texts(sql: &Client, query: &str) -> Vec<String> {
    sql.query(query, &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
}

async fn open(options: impl Into<Options>) -> Result<Bank, Error> {
    Bank::open(options, Outside::default(), Outside::default()).await
}

#[test]
fn stores_that_open_together_create_the_schema_once() {
    run(async {
        let schema = Schema::new();
        assert!(matches!(open(Options::new(schema.store()).read_only()).await, Err(Error::NoStore(_))));
        let store: bombay::Store = schema.store().into();
        let mut empty = Vec::new();
        Site::memory().bank().await.export(&mut empty).await.unwrap();
        let opened = join_all((0..20).map(|_| store.import(std::io::Cursor::new(&empty)))).await;
        let met_another = |error: &Error| error.to_string().contains("import");
        assert!(opened.iter().all(|opened| opened.as_ref().err().is_none_or(met_another)), "{opened:?}");
        open(Options::new(schema.store())).await.unwrap().shutdown().await.unwrap();
        assert_eq!(
            texts(&schema.sql().await, "SELECT number::text FROM migrations ORDER BY 1").await,
            ["1", "2", "3", "4"]
        );
    });
}

/// The lease could come back before the commit, and bring a logical clock that is ahead of the events' stamps.
#[test]
fn n21_no_command_is_decided_while_its_lease_is_away() {
    run(async {
        let schema = Schema::new();
        let bank = schema.site().bank().await;
        let ann = bank.opened("ann").await;
        schema.sql().await.batch_execute("UPDATE leases SET holder = 1, epoch = epoch + 1").await.unwrap();
        until(async || bank.consumers().await == Err(Error::Moved)).await;
        assert_eq!(bank.ask(&ann, PanicInHandler).await.unwrap_err().fault(), Some(&Error::Moved));
    });
}

#[test]
fn a_released_migration_cannot_be_edited_unnoticed_and_a_newer_schema_is_refused() {
    run(async {
        let schema = Schema::new();
        open(schema.store()).await.unwrap().shutdown().await.unwrap();
        let sql = schema.sql().await;
        assert_eq!(
            texts(&sql, "SELECT checksum::text FROM migrations ORDER BY number LIMIT 2").await,
            ["-2436343294934507832", "2311682560156725195"]
        );
        sql.batch_execute("INSERT INTO migrations VALUES (5, 0, 4)").await.unwrap();
        open(schema.store()).await.expect("a migration that older programs can ignore").shutdown().await.unwrap();
        sql.batch_execute("UPDATE migrations SET checksum = 0 WHERE number = 2").await.unwrap();
        assert!(matches!(open(schema.store()).await, Err(Error::Store(why)) if why.starts_with("migration 2")));
        sql.batch_execute("INSERT INTO migrations VALUES (6, 0, 5)").await.unwrap();
        assert!(matches!(open(schema.store()).await, Err(Error::NewerFormat { found: 5, .. })));
    });
}

#[test]
fn tls_is_used_when_asked_for_and_the_certificate_is_verified() {
    run(async {
        let (schema, certificate) = (Schema::new(), std::env::var("BOMBAY_POSTGRES_CERTIFICATE").unwrap());
        let at = |host| {
            Postgres::new(format!("{}?sslmode=require&application_name={}", url().replace("127.0.0.1", host), schema.0))
                .schema(&schema.0)
        };
        for untrusted in [at("localhost"), at("127.0.0.1").authority(&certificate)] {
            assert!(matches!(open(untrusted).await, Err(Error::Store(why)) if why.contains("certificate")));
        }
        let _bank = open(at("localhost").authority(&certificate)).await.unwrap();
        let query = format!(
            "SELECT bool_and(ssl)::text FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = '{}'",
            schema.0
        );
        assert_eq!(texts(&schema.sql().await, &query).await, ["true"]);
    });
}

#[test]
fn a_second_bus_that_is_not_in_a_cluster_is_refused_and_a_reader_is_not() {
    run(async {
        let (site, ann) = (Schema::new().site(), id("ann"));
        let (writer, reader) = (site.bank().await, site.bank_with(Options::read_only).await);
        assert!(matches!(open(site.options()).await, Err(Error::Locked(_))));
        writer.opened("ann").await;
        for balance in 1..3 {
            writer.ask(&ann, Deposit(1)).await.unwrap();
            assert_eq!(reader.balance("ann").await, balance, "a reader's state is checked against the store");
        }
    });
}

#[test]
fn an_unrelated_open_transaction_stalls_no_consumer_and_hides_no_event() {
    run(async {
        let schema = Schema::new();
        let (bank, sql) = (schema.site().bank().await, schema.sql().await);
        sql.batch_execute("BEGIN; CREATE TABLE unrelated AS SELECT txid_current(), count(*) FROM log").await.unwrap();
        let writer = async |number: u32| {
            let account = bank.opened(&number.to_string()).await;
            for events in 2..20 {
                bank.ask(&account, Deposit(1)).await.unwrap();
                assert_eq!(bank.statement(&account).await.events, events);
            }
        };
        join_all((0..8).map(writer)).await;
    });
}

/// Passes everything on, but hangs up in place of the server's answer to the first commit of a deposit.
async fn lose_one_answer(listener: TcpListener, server: String, lost: Arc<AtomicBool>) {
    while let Ok((client, _)) = listener.accept().await {
        let (server, lost) = (TcpStream::connect(&server).await.unwrap(), lost.clone());
        tokio::spawn(relay(client, server, lost));
    }
}

async fn relay(mut client: TcpStream, mut server: TcpStream, lost: Arc<AtomicBool>) -> Option<()> {
    let (mut request, mut answer, mut is_doomed) = (vec![0; 1 << 16], vec![0; 1 << 16], false);
    loop {
        tokio::select! {
            length = client.read(&mut request) => {
                let sent = &request[..length.ok().filter(|length| *length > 0)?];
                is_doomed = sent.windows(9).any(|text| text == b"Deposited") && !lost.swap(true, Relaxed);
                server.write_all(sent).await.ok()?;
            }
            length = server.read(&mut answer) => {
                client.write_all(&answer[..length.ok().filter(|length| *length > 0 && !is_doomed)?]).await.ok()?;
            }
        }
    }
}

#[test]
fn a_commit_whose_answer_is_lost_is_resolved_and_takes_effect_once() {
    run(async {
        let (schema, listener, lost) = (Schema::new(), TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::default());
        let through = url().replace(&server(), &listener.local_addr().unwrap().to_string());
        tokio::spawn(lose_one_answer(listener, server(), Arc::clone(&lost)));
        let bank = open(Options::new(Postgres::new(through).schema(&schema.0)).conflict_retries(0)).await.unwrap();
        let receipt = bank.ask(&bank.opened("ann").await, Deposit(1)).await.unwrap();
        assert!(lost.load(Relaxed) && !receipt.is_repeat());
        assert_eq!((bank.balance("ann").await, bank.statement("ann").await.events), (1, 2));
    });
}

#[test]
fn a_client_that_stalls_with_the_lock_in_hand_is_cut_off() {
    run(async {
        let schema = Schema::new();
        let (bank, stalled) = (schema.site().bank().await, schema.sql().await);
        stalled.batch_execute("BEGIN; SELECT take_turn()").await.unwrap();
        bank.opened("ann").await;
        until(async || stalled.is_closed()).await;
    });
}

#[test]
fn a_locked_table_costs_the_server_no_process_for_each_attempt() {
    run(async {
        let schema = Schema::new();
        let bank = open(schema.store().readers(1).patience(Duration::from_millis(1_500))).await.unwrap();
        let (locker, sql) = (schema.sql().await, schema.sql().await);
        bank.settle().await.unwrap();
        locker.batch_execute("BEGIN; LOCK TABLE log").await.unwrap();
        for _ in 0..3 {
            assert!(matches!(bank.history::<Account>(&id("ann")).await, Err(Error::Store(_))));
        }
        let waiting = format!(
            "SELECT pid::text FROM pg_stat_activity WHERE application_name = '{}' AND wait_event_type = 'Lock'",
            schema.0
        );
        assert!(texts(&sql, &waiting).await.len() <= 2);
    });
}

#[test]
fn plain_sql_reads_the_events() {
    run(async {
        let schema = Schema::new();
        let (bank, sql) = (schema.site().bank().await, schema.sql().await);
        bank.ask(&bank.opened("zoë").await, Deposit(u64::MAX)).id("pay").principal("teller").await.unwrap();
        let query = "SELECT concat_ws(' ', kind, owner, id, version, event, fields, time AT TIME ZONE 'UTC', command, command_id, principal) FROM events";
        let second = r#"aggregate account zoë 2 Deposited {"amount": 18446744073709551615} 2030-01-01 00:00:00 Deposit pay teller"#;
        assert_eq!(texts(&sql, query).await[1], second);

        let (mut cbor, odd) = (
            Vec::new(),
            json!({ "a": [-1, -70_000, 0.5, 0.1, -1e300, 5e-324, 1.5e-7_f32.to_string()], "b": [null, true, {}, []] }),
        );
        ciborium::into_writer(&(&odd, "a\0b", f64::NAN, i128::MIN), &mut cbor).unwrap();
        let decoded: String = sql.query_one("SELECT item::text FROM from_cbor($1, 0)", &[&cbor]).await.unwrap().get(0);
        assert!(decoded.ends_with(&format!(r#""\\x610062", "NaN", {}]"#, i128::MIN)), "{decoded}");
        let decoded: serde_json::Value = serde_json::from_str(&decoded).unwrap();
        let numbers = |value: &serde_json::Value| {
            value["a"].as_array().unwrap().iter().map(|number| number.as_f64().map(|n| n as f32)).collect::<Vec<_>>()
        };
        assert_eq!((numbers(&decoded[0]), &decoded[0]["b"]), (numbers(&odd), &odd["b"]));
    });
}

#[derive(Serialize, Deserialize)]
struct Ledger;

#[bombay::projection(name = "ledger", key = ())]
impl Ledger {
    #[on(Account)]
    fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Account>) -> Result<(), RowError> {
        let AccountEvent::Deposited { amount } = recorded.event else { return Ok(()) };
        rows.execute("INSERT INTO public.ledger VALUES ($1, $2::bigint)", &[&recorded.id, &amount])
    }
}

#[bombay::command_bus(routes(Account: [Open, Deposit]), projections(Ledger))]
struct Books;

#[test]
fn a_projection_writes_the_applications_tables_in_its_checkpoints_transaction() {
    use bombay::__private::{Commits, Mishap};

    run(async {
        let (schema, tricky) = (Schema::new(), id("'); DROP TABLE ledger; --"));
        let (site, sql) = (schema.site(), schema.sql().await);
        sql.batch_execute("DROP TABLE IF EXISTS public.ledger; CREATE TABLE public.ledger (id text, amount bigint CONSTRAINT small CHECK (amount < 10))").await.unwrap();
        site.faults.hold(Commits::Of("projection:ledger@1"));
        site.faults.plan(Commits::Of("projection:ledger@1"), Mishap::Unacknowledged);
        let books = Books::open(site.options()).await.unwrap();
        for (account, amount) in [(&tricky, 1), (&id("ann"), 2), (&id("ann"), 30), (&id("ann"), 4), (&tricky, 5)] {
            books.ask(account, Open).id("open").await.unwrap();
            books.ask(account, Deposit(amount)).await.unwrap();
        }
        site.faults.release();
        site.clock.run_for(&books, Duration::from_secs(1)).await.unwrap();
        let amounts = async || texts(&sql, "SELECT amount::text FROM public.ledger ORDER BY ledger.amount").await;
        assert_eq!(amounts().await, ["1", "2", "5"]);
        let letter = books.dead_letters().list(None, 1).await.unwrap().remove(0);
        assert!(letter.attempts == 2 && letter.reason.contains("violates check constraint"), "{letter:?}");

        sql.batch_execute(
            "ALTER TABLE public.ledger DROP CONSTRAINT small, ADD UNIQUE (amount) DEFERRABLE INITIALLY DEFERRED",
        )
        .await
        .unwrap();
        site.clock.run_for(&books, Duration::from_secs(2)).await.unwrap();
        assert_eq!(amounts().await, ["1", "2", "4", "5", "30"]);
        assert_eq!(texts(&sql, "SELECT id FROM public.ledger WHERE amount = 1").await, [tricky]);
        books.ask(&id("ann"), Deposit(2)).await.unwrap();
        books.settle().await.unwrap();
        assert!(
            books.dead_letters().list(None, 1).await.unwrap()[0].reason.contains("duplicate key"),
            "a deferred constraint"
        );
    });
}

#[test]
fn adopting_a_store_runs_no_sql_again() {
    #[derive(Serialize, Deserialize)]
    struct Tally;

    #[bombay::projection(name = "tally", key = ())]
    impl Tally {
        #[on(Account)]
        fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Account>) -> Result<(), RowError> {
            rows.execute("INSERT INTO public.adopted VALUES ($1)", &[&recorded.id])
        }
    }

    #[bombay::command_bus(routes(Account: [Open]), projections(Tally))]
    struct Tallies;

    run(async {
        let schema = Schema::new();
        let (site, sql) = (schema.site(), schema.sql().await);
        sql.batch_execute("DROP TABLE IF EXISTS public.adopted; CREATE TABLE public.adopted (id text)").await.unwrap();
        let before = Tallies::open(site.options()).await.unwrap();
        before.ask(&id("ann"), Open).await.unwrap();
        before.settle().await.and(before.shutdown().await).unwrap();

        site.store.adopt("north").await.unwrap();
        let after = Tallies::open(site.options().require_tenant()).await.unwrap();
        after.tenant("north").ask(&id("bob"), Open).await.unwrap();
        after.settle().await.unwrap();
        assert_eq!(texts(&sql, "SELECT id FROM public.adopted ORDER BY id").await, ["ann", "bob"]);
    });
}

#[test]
fn sql_on_another_store_is_a_dead_letter_that_says_so() {
    run(async {
        let books = Books::open(bombay::Store::memory()).await.unwrap();
        books.ask(&id("ann"), Open).await.unwrap();
        books.ask(&id("ann"), Deposit(1)).await.unwrap();
        books.settle().await.unwrap();
        assert_eq!(
            books.dead_letters().list(None, 1).await.unwrap()[0].reason,
            "its SQL failed: the store is not PostgreSQL"
        );
    });
}
