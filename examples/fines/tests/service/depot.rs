//! A service for the tests of the console and of the two roles, with faults that a test can turn on and mend.
//!
//! While it is broken, a parcel's note decides what fails: `torn` its projection, `jam` another that then stops, and
//! `blank` its row for drivers.

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bombay::service::axum::extract::{Path, State};
use bombay::service::axum::{Json, Router, routing};
use bombay::service::{Jwt, Principal, Scope, Service, ViewOptions};
use bombay::{BoxError, Bus, ConsumerOptions, Error, OnFailure, Recorded, RowError, Rows};
use serde::{Deserialize, Serialize};
use serde_json::Value;

static IS_BROKEN: AtomicBool = AtomicBool::new(true);

fn check(note: &str, fault: &str) -> Result<(), BoxError> {
    if IS_BROKEN.load(Relaxed) && note.starts_with(fault) { Err(format!("cannot take {note}").into()) } else { Ok(()) }
}

#[derive(Serialize, Deserialize)]
struct Book {
    note: String,
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum ParcelEvent {
    Booked(String),
}

#[derive(Debug, Default)]
struct Parcel;

#[bombay::aggregate(name = "parcel", id = String, event = ParcelEvent, always_exists)]
impl Parcel {
    #[command]
    fn book(&self, Book { note }: Book) -> ParcelEvent {
        ParcelEvent::Booked(note)
    }
}

#[derive(Serialize, Deserialize)]
struct Scrap;

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum TrolleyEvent {
    #[event(ends)]
    Scrapped,
}

/// It counts on the belt, and can be purged.
#[derive(Debug, Default)]
struct Trolley;

#[bombay::aggregate(name = "trolley", id = u32, event = TrolleyEvent, always_exists)]
impl Trolley {
    #[command]
    fn scrap(&self, _: Scrap) -> TrolleyEvent {
        TrolleyEvent::Scrapped
    }

    #[purge]
    fn may_be_purged(&self) -> Result<(), bombay::Never> {
        Ok(())
    }
}

#[derive(Default, Serialize, Deserialize, bombay::Indexed)]
#[index(by_bookings = bookings)]
struct Shelf {
    bookings: u32,
    note: String,
}

#[bombay::projection(name = "shelf", key = String, partition = String)]
impl Shelf {
    #[on(Parcel)]
    fn booked(rows: &mut Rows<Self>, Recorded { id, event, .. }: &Recorded<Parcel>) -> Result<(), BoxError> {
        let (ParcelEvent::Booked(note), shelf) = (event, rows.entry(id)?);
        (shelf.bookings, shelf.note) = (shelf.bookings + 1, note.clone());
        check(note, "torn")
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Belt {
    bookings: u32,
}

#[bombay::projection(name = "belt", key = String)]
impl Belt {
    #[on(Parcel)]
    fn booked(rows: &mut Rows<Self>, Recorded { event, .. }: &Recorded<Parcel>) -> Result<(), BoxError> {
        let ParcelEvent::Booked(note) = event;
        rows.entry(&"all".into())?.bookings += 1;
        check(note, "jam")
    }

    #[on(Trolley)]
    fn scrapped(rows: &mut Rows<Self>, _: &Recorded<Trolley>) -> Result<(), RowError> {
        rows.entry(&"all".into())?.bookings += 1;
        Ok(())
    }
}

/// Keeps each note that starts with `memo` in a table of its own, where only its author may read it.
#[derive(Serialize, Deserialize)]
struct Memos;

#[bombay::projection(name = "memos", key = (), migrations = ["
    CREATE SCHEMA office;
    CREATE TABLE office.memos (number serial, branch text, parcel text, author text, text text, PRIMARY KEY (branch, parcel));
    CREATE VIEW office.all_memos AS SELECT * FROM office.memos;
    ALTER TABLE office.memos ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON office.memos FOR SELECT
        USING (branch = current_setting('bombay.tenant', true) AND author = current_setting('bombay.principal', true));
"])]
impl Memos {
    #[on(Parcel)]
    fn booked(rows: &mut Rows<Self>, Recorded { id, event, metadata, .. }: &Recorded<Parcel>) -> Result<(), RowError> {
        let ParcelEvent::Booked(note) = event;
        if !note.starts_with("memo") {
            return Ok(());
        }
        let sql = "INSERT INTO office.memos (branch, parcel, author, text) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (branch, parcel) DO UPDATE SET text = excluded.text";
        rows.execute(
            sql,
            &[&metadata.tenant().unwrap_or_default(), id, &metadata.principal().unwrap_or_default(), note],
        )
    }
}

/// It has no rows, and is here because it decides on rights.
#[derive(Serialize, Deserialize)]
struct Badge;

#[bombay::projection(name = "badge", key = String)]
impl Badge {
    #[on(Parcel)]
    fn booked(_: &mut Rows<Self>, _: &Recorded<Parcel>) {}
}

#[bombay::command_bus(routes(Parcel: [Book], Trolley: [Scrap]), projections(Shelf, Belt, Memos, Badge))]
struct Depot;

const DRIVER: Scope = Scope::new("driver");
const OPERATOR: Scope = Scope::new("operator");

async fn read(
    State(bus): State<Bus<Depot>>,
    who: Principal,
    Path((query, argument)): Path<(String, String)>,
) -> Result<Json<Result<Vec<Value>, String>>, Error> {
    let sql = match &query[..] {
        "memos" => "SELECT parcel, text FROM office.memos WHERE text LIKE $1 || '%' ORDER BY number -- in order",
        "events" => "SELECT tenant, id FROM bombay.events WHERE owner = $1 ORDER BY position;",
        "write" => "SELECT nextval($1::regclass)",
        "many" => "SELECT generate_series(1, $1::integer)",
        _ => return Err(Error::NotFound),
    };
    let bus = bus.tenant_of(&who);
    let rows = bus.select(sql, &[&argument]).on_behalf_of(&who);
    Ok(Json(rows.await.map_err(|error| error.to_string())))
}

async fn purge(State(bus): State<Bus<Depot>>) {
    let bus = bus.tenant("north");
    bus.ask(&1, Scrap).await.expect("it is scrapped only once");
    bus.purge::<Trolley>(&1).await.expect("every consumer keeps up");
}

fn main() -> ExitCode {
    let labels = ViewOptions::<Shelf>::default().render(
        |who| who.has(DRIVER),
        |is_driver, shelf: Shelf| check(if *is_driver { &shelf.note } else { "" }, "blank").map(|()| Some(shelf)),
    );
    let mend = async || IS_BROKEN.store(false, Relaxed);
    Service::new("depot", Jwt::secret_from_env("DEPOT_SECRET"))
        .tenant(|who| who.fact("branch"))
        .rights::<Badge>(|who, _| who)
        .mutation::<Book>("book", DRIVER)
        .list::<Shelf>("shelves", DRIVER)
        .view_with("labels", DRIVER, labels)
        .view::<Belt>("belts", DRIVER)
        .routes(DRIVER, |bus| Router::new().route("/read/{query}/{argument}", routing::get(read)).with_state(bus))
        .public_routes(move |bus| {
            Router::new().route("/mend", routing::post(mend)).route("/purge", routing::post(purge)).with_state(bus)
        })
        .console_across_tenants(OPERATOR)
        .main(async |options| {
            let policy = |on_failure| ConsumerOptions::default().on_failure(on_failure);
            let by_hand = OnFailure::Retry { delay: std::time::Duration::MAX, max: 0 };
            Depot::open(
                options.consumer::<Shelf>(policy(by_hand)).consumer::<Belt>(policy(OnFailure::Stop).skip_history()),
            )
            .await
        })
}
