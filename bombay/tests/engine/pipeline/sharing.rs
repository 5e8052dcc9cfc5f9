//! A node reads and decodes a record once for all consumers near the head, and runs handlers ahead with care.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bombay::{BoxError, Intents, Receives, Recorded, RowError, Rows, Sink};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use crate::bank::*;
use crate::site::{Site, until};

/// How often each number has been decoded.
static DECODED: Mutex<BTreeMap<u64, u32>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "u64")]
struct Counted(u64);

impl From<u64> for Counted {
    fn from(number: u64) -> Self {
        *DECODED.lock().unwrap().entry(number).or_default() += 1;
        Self(number)
    }
}

#[derive(Serialize, Deserialize)]
struct Tick(u64);

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum MeterEvent {
    Ticked(Counted),
}

#[derive(Debug, Default)]
struct Meter;

#[bombay::aggregate(name = "meter", id = u64, event = MeterEvent, always_exists)]
impl Meter {
    #[command]
    fn tick(&self, Tick(number): Tick) -> MeterEvent {
        MeterEvent::Ticked(Counted(number))
    }
}

macro_rules! counting {
    ($($row:ident $name:literal),*) => {$(
        #[derive(Default, Serialize, Deserialize)]
        struct $row(u32);

        #[bombay::projection(name = $name, key = ())]
        impl $row {
            #[on(Meter)]
            fn fold(rows: &mut Rows<Self>, _: &Recorded<Meter>) -> Result<(), RowError> {
                rows.entry(&()).map(|row| row.0 += 1)
            }
        }
    )*};
}
counting!(First "first", Second "second", Late "late");

#[derive(Debug, Default)]
struct Watching(u8);

#[bombay::saga(name = "watching", key = u64, event = JournalEvent)]
impl Watching {
    #[on(Meter, correlate = |recorded: &Recorded<Meter>| recorded.id + 1)]
    fn watch(&self, _: &Recorded<Meter>) -> Option<JournalEvent> {
        (self.0 > 0).then(|| JournalEvent::Written(String::new()))
    }

    #[apply]
    fn apply(&mut self, _: &JournalEvent) {
        self.0 += 1;
    }

    #[intent]
    fn intent(&self, _: &u64, _: &JournalEvent, _: &mut Intents<Self>) {}
}

struct Drain;

impl Sink for Drain {
    const NAME: &'static str = "drain";
}

impl Receives<Meter> for Drain {
    async fn receive(&self, _: &Recorded<Meter>) -> Result<(), BoxError> {
        Ok(())
    }
}

#[bombay::command_bus(routes(Meter: [Tick]), sagas(Watching), projections(First, Second), sinks(Drain: [Meter]))]
struct Plant;

#[bombay::command_bus(routes(Meter: [Tick]), sagas(Watching), projections(First, Second, Late), sinks(Drain: [Meter]))]
struct LargerPlant;

fn fresh_number() -> u64 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, Relaxed).into()
}

on_every_store! {
    async fn c03_five_consumers_read_and_decode_an_event_once(site) {
        let plant = Plant::open(site.options(), Drain).await.unwrap();
        let numbers: Vec<_> = (0..20).map(|_| fresh_number()).collect();
        join_all(numbers.iter().map(async |number| plant.ask(number, Tick(*number)).await.unwrap())).await;
        plant.settle().await.unwrap();
        let decoded = DECODED.lock().unwrap().clone();
        assert!(numbers.iter().all(|number| decoded[number] == 2), "once to check it as it is stored: {decoded:?}");
        assert_eq!(site.faults.records_read(), 20);
    }
}

#[tokio::test]
async fn c03_a_consumer_that_is_far_behind_reads_pages_of_its_own_and_holds_up_no_other() {
    let site = Site::memory();
    let plant = Plant::open(site.options(), Drain).await.unwrap();
    join_all((0..5_000).map(async |meter| plant.ask(&(meter % 50), Tick(0)).await.unwrap())).await;
    plant.settle().await.unwrap();
    plant.shutdown().await.unwrap();

    site.faults.hold_reads_from_the_start();
    let plant = LargerPlant::open(site.options(), Drain).await.unwrap();
    site.faults.holding().await;
    let read = site.faults.records_read();
    let receipt = plant.ask(&99, Tick(0)).await.unwrap();
    assert_eq!(plant.view::<First>().after(&receipt).get(&()).await.unwrap().unwrap().0, 5_001);
    until(async || plant.consumers().await.unwrap().iter().filter(|consumer| consumer.lag > 0).count() == 1).await;
    assert_eq!(site.faults.records_read() - read, 1);

    site.faults.release();
    assert_eq!(plant.view::<Late>().caught_up().get(&()).await.unwrap().unwrap().0, 5_001);
    let number = fresh_number();
    plant.ask(&99, Tick(number)).await.unwrap();
    plant.settle().await.unwrap();
    let decoded = DECODED.lock().unwrap()[&number];
    assert_eq!(decoded, 2, "it has joined the others");
}

static SURPRISES: AtomicU32 = AtomicU32::new(0);

#[derive(Default, Serialize, Deserialize)]
struct Balances(u64);

#[bombay::projection(name = "balances", key = String)]
impl Balances {
    #[on(Account)]
    fn fold(rows: &mut Rows<Self>, Recorded { id: account, event, .. }: &Recorded<Account>) -> Result<(), RowError> {
        rows.entry(&id("events"))?.0 += 1;
        match event {
            AccountEvent::Deposited { amount } => match rows.get(account)? {
                Some(balance) => balance.0 += amount,
                None => _ = SURPRISES.fetch_add(1, Relaxed),
            },
            _ => _ = rows.entry(account)?,
        }
        rows.entry(&format!("seen {account}")).map(drop)
    }
}

#[bombay::command_bus(routes(Account: [Open, Deposit]), projections(Balances))]
struct Books;

#[tokio::test]
async fn c04_a_handler_that_runs_ahead_is_never_told_that_an_earlier_events_row_is_absent() {
    let site = Site::memory();
    let bank = site.bank().await;
    for account in ["a", "b", "c"] {
        bank.ask(&bank.opened(account).await, Deposit(2)).await.unwrap();
    }
    bank.shutdown().await.unwrap();
    let books = Books::open(site.options()).await.unwrap();
    let rows = books.view::<Balances>().caught_up().range(..id("f")).await.unwrap();
    assert_eq!(rows.iter().map(|(_, row)| row.0).collect::<Vec<_>>(), [2, 2, 2, 6]);
    assert_eq!(SURPRISES.load(Relaxed), 0);
}
