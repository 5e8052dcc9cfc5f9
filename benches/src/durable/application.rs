//! A whole application: many orders, most of them not in memory, with a saga and three projections.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bombay::{Due, EntityOptions, Intents, Options, Recorded, RowError, Rows, Timestamp};
use serde::{Deserialize, Serialize};

use super::command_id;
use super::schema::Schema;
use crate::cases::Figures;
use crate::load::{self, Service, nanos_each, saturate};

const ORDERS: u64 = 100_000;
const LIVE_ORDERS: usize = 4_096;
const CALLERS: u64 = 250;
const CUSTOMERS: u64 = 10_000;
const CENTS: u64 = 1_250;

#[derive(Serialize, Deserialize)]
struct Place {
    customer: u64,
}

#[derive(Serialize, Deserialize)]
struct Pay {
    cents: u64,
}

#[derive(Serialize, Deserialize)]
struct Ship;

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum OrderEvent {
    Placed { customer: u64 },
    Paid { customer: u64, cents: u64 },
    Shipped,
}

#[derive(Debug, Default)]
struct Order {
    customer: u64,
}

#[bombay::aggregate(name = "order", id = u64, event = OrderEvent)]
impl Order {
    #[command(creates)]
    fn place(Place { customer }: Place) -> OrderEvent {
        OrderEvent::Placed { customer }
    }

    #[command]
    fn pay(&self, Pay { cents }: Pay) -> OrderEvent {
        OrderEvent::Paid { customer: self.customer, cents }
    }

    #[command]
    fn ship(&self, _: Ship) -> OrderEvent {
        OrderEvent::Shipped
    }

    #[apply]
    fn apply(&mut self, event: &OrderEvent) {
        if let OrderEvent::Placed { customer } = event {
            self.customer = *customer;
        }
    }
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum Step {
    Began { until: Timestamp },
    Paid,
    Lapsed,
}

#[derive(Serialize, Deserialize)]
struct Lapse;

/// Waits a day for an order's payment, and then has it shipped.
#[derive(Debug, Default)]
struct Fulfilment {
    is_waiting: bool,
}

#[bombay::saga(name = "fulfilment", key = u64, event = Step, sends(Order: [Ship]))]
impl Fulfilment {
    #[on(Order)]
    fn follow(&self, recorded: &Recorded<Order>) -> Option<Step> {
        match recorded.event {
            OrderEvent::Placed { .. } => Some(Step::Began { until: recorded.time() + Duration::from_hours(24) }),
            OrderEvent::Paid { .. } => self.is_waiting.then_some(Step::Paid),
            OrderEvent::Shipped => None,
        }
    }

    #[deadline]
    fn lapse(&self, _: &Due<Lapse>) -> Step {
        Step::Lapsed
    }

    #[apply]
    fn apply(&mut self, step: &Step) {
        self.is_waiting = matches!(step, Step::Began { .. });
    }

    #[intent]
    fn intent(&self, order: &u64, step: &Step, next: &mut Intents<Self>) {
        match step {
            Step::Began { until } => next.set_deadline(*until, Lapse),
            Step::Paid => {
                next.send(order, Ship);
                next.finish();
            }
            Step::Lapsed => next.finish(),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Progress(u8);

#[bombay::projection(name = "progress", key = u64)]
impl Progress {
    #[on(Order)]
    fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Order>) -> Result<(), RowError> {
        rows.entry(&recorded.id).map(|progress| progress.0 += 1)
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Spent(u64);

#[bombay::projection(name = "spent", key = u64)]
impl Spent {
    #[on(Order)]
    fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Order>) -> Result<(), RowError> {
        if let OrderEvent::Paid { customer, cents } = recorded.event {
            rows.entry(&customer)?.0 += cents;
        }
        Ok(())
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Shipments(u64);

#[bombay::projection(name = "shipments", key = ())]
impl Shipments {
    #[on(Order)]
    fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Order>) -> Result<(), RowError> {
        if let OrderEvent::Shipped = recorded.event {
            rows.entry(&())?.0 += 1;
        }
        Ok(())
    }
}

#[bombay::command_bus(routes(Order: [Place, Pay, Ship]), sagas(Fulfilment), projections(Progress, Spent, Shipments))]
struct Shop;

/// Each call is about the next order.
struct Pass {
    shop: Shop,
    next: AtomicU64,
    pays: bool,
}

impl Service for Pass {
    async fn call(&self, _: u64) -> Result<()> {
        // The factor scatters the ids, since a store takes rising keys more cheaply.
        let number = self.next.fetch_add(1, Relaxed);
        let order = number.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        match self.pays {
            false => self.shop.ask(&order, Place { customer: number % CUSTOMERS }).id(command_id()).await.map(drop)?,
            true => self.shop.ask(&order, Pay { cents: CENTS }).id(command_id()).await.map(drop)?,
        }
        Ok(())
    }
}

/// Nanoseconds for each order, from the first command until everything has settled.
async fn measure(options: Options) -> Result<f64> {
    let shop = Shop::open(options.entities(EntityOptions::default().max_live(LIVE_ORDERS))).await?;
    let start = Instant::now();
    for pays in [false, true] {
        saturate(&Arc::new(Pass { shop: shop.clone(), next: AtomicU64::new(0), pays }), CALLERS, ORDERS / CALLERS)
            .await?;
    }
    shop.settle().await?;
    let each = nanos_each(start, ORDERS);
    let spent: u64 = shop.view::<Spent>().range(..).await?.iter().map(|(_, spent)| spent.0).sum();
    let shipped = shop.view::<Shipments>().get(&()).await?.unwrap_or_default().0;
    ensure!((spent, shipped) == (ORDERS * CENTS, ORDERS), "{spent} cents were spent, and {shipped} orders shipped");
    shop.shutdown().await?;
    Ok(each)
}

pub fn fjall() -> Result<Figures> {
    let directory = tempfile::tempdir()?;
    Ok(vec![("application_fjall", load::two_workers(measure(Options::new(directory.path())))?)])
}

pub fn postgres() -> Result<Figures> {
    load::two_workers(async {
        let schema = Schema::create(1).await?;
        let each = measure(Options::new(schema.store())).await?;
        schema.remove().await?;
        Ok(vec![("application_postgres", each)])
    })
}
