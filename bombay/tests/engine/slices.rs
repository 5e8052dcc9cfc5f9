//! A bus and a service that are composed of slices. `examples/staff` has slices in crates of their own.

use std::sync::{Arc, Mutex};

use bombay::workflow::{Failed, Flow};
use bombay::{BoxError, EffectError, Never, Receives, Recorded, Rows, Sink};
use serde::{Deserialize, Serialize};

use crate::bank::id;

#[derive(Serialize, Deserialize)]
struct Place;

#[derive(Serialize, Deserialize)]
struct Placed;

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum OrderEvent {
    Placed,
}

#[derive(Debug, Default)]
struct Order(u32);

#[bombay::aggregate(name = "order", id = String, event = OrderEvent, always_exists)]
impl Order {
    #[command]
    fn place(&self, _: Place) -> OrderEvent {
        OrderEvent::Placed
    }

    #[query]
    fn placed(&self, _: Placed) -> u32 {
        self.0
    }

    #[apply]
    fn apply(&mut self, _: &OrderEvent) {
        self.0 += 1;
    }
}

#[bombay::slice(routes(Order: [Place]), queries(Order: [Placed]))]
struct Orders;

#[derive(Serialize, Deserialize)]
struct Ship;

#[derive(Clone, Default)]
struct Carrier(Arc<Mutex<Vec<String>>>);

#[bombay::effects(name = "carrier", id = String)]
impl Carrier {
    #[effect]
    async fn ship(&self, order: String, _: Ship) -> Result<(), EffectError<Never>> {
        self.0.lock().unwrap().push(format!("shipped {order}"));
        Ok(())
    }
}

impl Sink for Carrier {
    const NAME: &'static str = "carrier";
}

impl Receives<Order> for Carrier {
    async fn receive(&self, event: &Recorded<Order>) -> Result<(), BoxError> {
        self.0.lock().unwrap().push(format!("heard of {}", event.id));
        Ok(())
    }
}

#[bombay::workflow(name = "delivery", on(Order, start = |_| Some(())), sends(Carrier: [Ship]))]
async fn delivery(flow: Flow<Delivery>, order: String, _input: ()) -> Result<(), Failed> {
    Ok(flow.ask(&order, Ship).await?)
}

#[derive(Serialize, Deserialize)]
struct Parcel;

#[bombay::projection(name = "parcel", key = String)]
impl Parcel {
    #[on(Order)]
    fn order(rows: &mut Rows<Self>, recorded: &Recorded<Order>) {
        rows.insert(&recorded.id, Self);
    }
}

/// All of it follows an aggregate of another slice.
#[bombay::slice(effects(Carrier: [Ship]), sinks(Carrier: [Order]), workflows(Delivery), projections(Parcel))]
struct Shipping;

#[bombay::slice()]
struct Absent;

#[bombay::command_bus(slices(Shipping, #[cfg(any())] Absent, Orders))]
struct Shop;

on_every_store! {
    async fn s18_slices_work_as_one_bus(site) {
        let (ships, hears, _) = (Carrier::default(), Carrier::default(), Absent);
        let shop = Shop::open(site.options(), Shipping(ships.clone(), hears.clone()), Orders).await.unwrap();
        shop.ask(&id("o1"), Place).await.unwrap();
        shop.settle().await.unwrap();
        assert_eq!(shop.query(&id("o1"), Placed).await, Ok(1));
        assert!(shop.view::<Parcel>().get(&id("o1")).await.unwrap().is_some());
        assert_eq!(shop.workflow::<Delivery>(&id("o1")).result().await, Ok(Ok(())));
        assert_eq!([ships, hears].map(|it| it.0.lock().unwrap().join(", ")), ["shipped o1", "heard of o1"]);
    }
}

#[cfg(feature = "service")]
#[test]
fn s18_a_service_does_not_start_without_the_part_of_one_of_its_slices() {
    use bombay::service::{Service, ServiceSlice};
    use bombay::slices::Includes;

    use crate::service::{MEMBER, Trusting};

    #[bombay::slice(service)]
    struct Counter;

    impl<B: Includes<Counter> + Includes<Orders>> ServiceSlice<B> for Counter {
        fn expose(service: Service<B>) -> Service<B> {
            service.mutation::<Place>("place", MEMBER).query::<Placed>("placed", MEMBER)
        }
    }

    #[bombay::command_bus(slices(Orders, Counter))]
    struct Kiosk;

    crate::site::run(async {
        let kiosk = Kiosk::open(bombay::Store::memory(), Orders, Counter).await.unwrap();
        let error = Service::new("kiosk", Trusting).router(&kiosk).unwrap_err().to_string();
        assert!(error.contains("leaves out its part of a slice") && error.contains("Counter>()`"), "{error}");
        let service = Service::new("kiosk", Trusting).slice::<Counter>().slice::<Counter>();
        assert!(service.sdl().unwrap().contains("place("));
        assert!(service.router(&kiosk).is_ok());
    });
}

#[cfg(feature = "cluster")]
mod postgres {
    use bombay::{Error, RowError};

    use super::*;
    use crate::postgres::{Schema, texts};
    use crate::site::run;

    const FIRST: &str = "CREATE TABLE slices_stock (name text); INSERT INTO slices_stock VALUES ('first')";
    const SECOND: &str = "INSERT INTO slices_stock VALUES ('second')";

    #[derive(Serialize, Deserialize)]
    struct Stock;

    #[bombay::projection(name = "stock", key = (), migrations = ["CREATE TABLE slices_orders (id text)"])]
    impl Stock {
        #[on(Order)]
        fn order(rows: &mut Rows<Self>, recorded: &Recorded<Order>) -> Result<(), RowError> {
            rows.execute("INSERT INTO slices_orders VALUES ($1)", &[&recorded.id])
        }
    }

    macro_rules! open {
        ($schema:expr, $($script:expr),*) => {{
            #[bombay::slice(name = "store", migrations = [$($script),*])]
            struct Storage;
            #[bombay::command_bus(slices(Orders, Storage), projections(Stock))]
            struct App;
            App::open($schema.store(), Orders, Storage)
        }};
    }

    #[test]
    fn s18_migrations_run_once_in_order_and_cannot_be_changed() {
        run(async {
            let schema = Schema::new();
            let sql = schema.sql().await;
            sql.batch_execute("DROP TABLE IF EXISTS public.slices_stock, public.slices_orders").await.unwrap();
            let app = open!(schema, FIRST).await.unwrap();
            app.ask(&id("o1"), Place).await.unwrap();
            app.settle().await.and(app.shutdown().await).unwrap();

            let failed =
                open!(schema, FIRST, SECOND, "INSERT INTO slices_stock VALUES ('lost'); SELECT nonsense").await;
            let error = failed.unwrap_err().to_string();
            assert!(
                error.contains("migration 3 of the slice store has failed") && error.contains("nonsense"),
                "{error}"
            );
            let changed = open!(schema, FIRST, "SELECT 1").await.unwrap_err();
            assert!(
                matches!(&changed, Error::Wiring(why) if why.starts_with("migration 2 of the slice store has been changed"))
            );
            // A release that is rolled back to knows fewer.
            open!(schema, FIRST).await.unwrap().shutdown().await.unwrap();

            assert_eq!(
                texts(&sql, "SELECT name FROM public.slices_stock UNION ALL SELECT id FROM public.slices_orders").await,
                ["first", "second", "o1"]
            );
            assert_eq!(
                texts(&sql, "SELECT name FROM migrations WHERE name IS NOT NULL ORDER BY number").await,
                [
                    "migration 1 of the projection stock",
                    "migration 1 of the slice store",
                    "migration 2 of the slice store"
                ]
            );
        });
    }

    #[test]
    fn s21_a_migration_fails_if_a_policy_hides_rows_from_it() {
        const BLIND: &str = "
            CREATE ROLE slices_owner;
            CREATE TABLE public.slices_secrets AS SELECT 'old' AS text;
            ALTER TABLE public.slices_secrets OWNER TO slices_owner, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
            SET LOCAL ROLE slices_owner;
            UPDATE public.slices_secrets SET text = 'new';
            RESET ROLE;";
        #[bombay::slice(name = "secrets", migrations = [BLIND])]
        struct Secrets;
        #[bombay::command_bus(slices(Orders, Secrets))]
        struct App;
        run(async {
            let error = App::open(Schema::new().store(), Orders, Secrets).await.unwrap_err().to_string();
            assert!(error.contains("row-level security policy for table \"slices_secrets\""), "{error}");
        });
    }
}
