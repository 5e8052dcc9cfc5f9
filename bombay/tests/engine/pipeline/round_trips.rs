//! The round trips to PostgreSQL that a batch takes, counted on the wire.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bombay::{Postgres, Recorded, RowError, Rows};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::bank::*;
use crate::postgres::{Schema, server, url};
use crate::site::{Site, run};

const EVENTS: usize = 600;
const HOUR: Duration = Duration::from_hours(1);
/// The message that ends each of a client's requests.
const SYNC: &[u8] = b"S\0\0\0\x04";

/// A site whose store is reached through a relay, with the number of requests other than those for leases.
pub async fn counted_site() -> (Site, Arc<AtomicUsize>) {
    let (listener, requests) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<AtomicUsize>::default());
    let through = url().replace(&server(), &listener.local_addr().unwrap().to_string()) + "?sslmode=disable";
    let counter = requests.clone();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, TcpStream::connect(server()).await.unwrap(), counter.clone()));
        }
    });
    (Site { store: Postgres::new(through).schema(Schema::new().0).into(), ..Site::memory() }, requests)
}

async fn relay(client: TcpStream, server: TcpStream, requests: Arc<AtomicUsize>) -> std::io::Result<()> {
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.into_split(), server.into_split());
    tokio::spawn(async move { tokio::io::copy(&mut from_server, &mut to_client).await });
    let (mut buffer, mut is_for_leases) = (vec![0; 1 << 16], false);
    while let length @ 1.. = from_client.read(&mut buffer).await? {
        is_for_leases |= buffer[..length].windows(9).any(|text| text == b"heartbeat");
        requests.fetch_add(usize::from(!is_for_leases && buffer[..length].ends_with(SYNC)), Relaxed);
        to_server.write_all(&buffer[..length]).await?;
    }
    Ok(())
}

/// One round trip for each event would be `EVENTS`. Connecting, opening and settling take some dozens.
fn assert_few(requests: &AtomicUsize, what: &str) {
    let requests = requests.swap(0, Relaxed);
    assert!((1..EVENTS / 4).contains(&requests), "{requests} round trips for {EVENTS} {what}");
}

#[derive(Default, Serialize, Deserialize)]
struct Tally(usize);

#[bombay::projection(name = "tally", key = String)]
impl Tally {
    #[on(Account)]
    fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Account>) -> Result<(), RowError> {
        let keys = [id("all"), format!("version {}", recorded.version), format!("position {}", recorded.position)];
        keys.iter().try_for_each(|key| rows.entry(key).map(|row| row.0 += 1))
    }
}

#[bombay::command_bus(routes(Account: [Open, Instruct]))]
struct Plain;

#[bombay::command_bus(routes(Account: [Open]), projections(Tally))]
struct Tallied;

#[test]
fn c04_command_ids_rows_saga_instances_and_deadlines_are_each_read_for_a_whole_batch() {
    run(async {
        let (site, requests) = counted_site().await;
        let options = || site.options().entities(bombay::EntityOptions::default().mailbox(256)).snapshot_every(9_999);
        let (plain, desk, at) = (Plain::open(options()).await.unwrap(), id(DESK), site.clock.now() + HOUR);
        plain.ask(&desk, Open).await.unwrap();
        requests.store(0, Relaxed);
        for what in ["commands to one aggregate", "repeats"] {
            let arm = |key: usize| Instruct(Some(key.to_string()), Script::Arm(at, id("ring")));
            join_all((0..EVENTS).map(async |key| plain.ask(&desk, arm(key)).id(key.to_string()).await.unwrap())).await;
            assert_few(&requests, what);
        }
        plain.shutdown().await.unwrap();

        let tallied = Tallied::open(options()).await.unwrap();
        assert_eq!(tallied.view::<Tally>().caught_up().get(&id("all")).await.unwrap().unwrap().0, EVENTS + 1);
        assert_few(&requests, "events with three rows each");
        tallied.shutdown().await.unwrap();

        let bank = site.bank_with(|_| options()).await;
        bank.settle().await.unwrap();
        assert_few(&requests, "saga instances");
        site.clock.run_for(&bank, HOUR).await.unwrap();
        assert_few(&requests, "deadlines, and the commands that follow from them");
        assert_eq!(bank.journal(&(EVENTS - 1).to_string()).await, ["ring 0s late"]);
    });
}

#[derive(Serialize, Deserialize)]
struct Fill;

#[derive(Debug, Default)]
struct Long;

#[bombay::aggregate(name = "long", id = String, event = JournalEvent, always_exists)]
impl Long {
    #[command]
    fn fill(&self, _: Fill) -> [JournalEvent; 500] {
        std::array::from_fn(|_| JournalEvent::Written(String::new()))
    }
}

#[bombay::command_bus(routes(Long: [Fill]))]
struct Filler;

#[test]
fn c04_lookups_that_together_exceed_a_page_are_all_answered() {
    run(async {
        let (site, text) = (Schema::new().site(), "x".repeat(450_000));
        let (bank, accounts) = (site.bank().await, (0..12).map(|number| number.to_string()).collect::<Vec<_>>());
        for account in &accounts {
            bank.ask(&bank.opened(account).await, RemarkTwice(text.clone(), text.clone())).await.unwrap();
        }
        bank.settle().await.unwrap();
        let view = bank.view::<Statement>();
        let rows = join_all(accounts.iter().chain([&id("nobody")]).map(|account| view.get(account))).await;
        let events: Vec<_> = rows.into_iter().map(|row| row.unwrap().map_or(0, |row| row.events)).collect();
        assert_eq!(events, [[3; 12].as_slice(), &[0]].concat());
        let histories =
            join_all(accounts.iter().map(async |account| bank.history::<Account>(account).await.unwrap().len()));
        assert_eq!(histories.await, [3; 12]);

        let accounts: Vec<_> = (100..140).map(|number| number.to_string()).collect();
        let filler = Filler::open(Schema::new().store()).await.unwrap();
        join_all(accounts.iter().map(async |account| filler.ask(account, Fill).await.unwrap())).await;
        let histories = accounts.iter().map(async |account| filler.history::<Long>(account).await.unwrap().len());
        assert_eq!(join_all(histories).await, [500; 40]);
    });
}
