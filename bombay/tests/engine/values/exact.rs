//! A value that would read back as another is refused by name, wherever it is about to be stored.

use std::collections::HashSet;
use std::net::IpAddr;

use bombay::{Error, Recorded, Rows, Timestamp};
use serde::{Deserialize, Serialize};

use super::zoo::present;
use crate::site::{Site, run};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Fare {
    Full {
        cents: u32,
    },
    Reduced {
        cents: u32,
        rebate: u32,
    },
    Count(i64),
    /// JSON tells this from a count, but the store has both as numbers.
    Until(Timestamp),
    Host {
        address: IpAddr,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Ticket {
    fare: Option<Fare>,
    #[serde(default, deserialize_with = "present")]
    note: Option<Option<String>>,
    seat: Option<Option<u8>>,
    #[serde(skip_deserializing)]
    checked: bool,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    checked_by: Option<u8>,
    flat: Flat,
    #[serde(skip)]
    cached: u8,
    zones: HashSet<Vec<u8>>,
    stops: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Flat {
    #[serde(default, deserialize_with = "present")]
    remark: Option<Option<u8>>,
    #[serde(skip_deserializing)]
    stamped: bool,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Rest {
    coach: Option<u8>,
}

/// Has the handler or the projection make up a reduced fare.
#[derive(Debug, Serialize, Deserialize)]
enum Reduce {
    InEvent,
    InRow,
}

const REDUCED: Fare = Fare::Reduced { cents: 5, rebate: 2 };

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum Sale {
    Sold(Ticket),
    Promised,
}

#[derive(Debug, Default)]
struct Desk;

#[bombay::aggregate(name = "desk", id = u8, event = Sale, always_exists)]
impl Desk {
    #[command]
    fn sell(&self, ticket: Ticket) -> Sale {
        Sale::Sold(ticket)
    }

    #[command]
    fn reduce(&self, place: Reduce) -> Sale {
        match place {
            Reduce::InEvent => Sale::Sold(with(REDUCED)),
            Reduce::InRow => Sale::Promised,
        }
    }
}

#[bombay::projection(name = "ticket", key = u8)]
impl Ticket {
    #[on(Desk)]
    fn keep(rows: &mut Rows<Self>, recorded: &Recorded<Desk>) {
        rows.insert(
            &recorded.id,
            if let Sale::Sold(ticket) = &recorded.event { ticket.clone() } else { with(REDUCED) },
        );
    }
}

#[bombay::command_bus(routes(Desk: [Ticket, Reduce]), projections(Ticket))]
struct Station;

fn with(fare: Fare) -> Ticket {
    Ticket { fare: Some(fare), ..Ticket::default() }
}

async fn station() -> Station {
    Station::open(Site::memory().options()).await.unwrap()
}

async fn through(station: &Station, ticket: Ticket) -> Result<Ticket, Error> {
    station.ask(&1, ticket).await.map_err(|error| error.fault().unwrap().clone())?;
    station.settle().await?;
    Ok(station.view::<Ticket>().get(&1).await?.unwrap())
}

#[track_caller]
fn assert_names(error: &Error, words: &str) {
    assert!(matches!(error, Error::Unstorable(why) if why.contains(words)), "{error}");
}

#[test]
fn a_value_that_would_come_back_as_another_is_refused_in_a_command_an_event_and_a_row() {
    run(async {
        let station = station().await;
        for (ticket, words) in [
            (with(REDUCED), "Ticket`: its field `rebate` would read back as another value"),
            (with(Fare::Until(Timestamp::UNIX_EPOCH)), "its field `fare`"),
            (with(Fare::Host { address: [192, 0, 2, 1].into() }), "untagged enum Fare"),
            (Ticket { seat: Some(None), ..Ticket::default() }, "its field `seat`"),
        ] {
            assert_names(&through(&station, ticket.clone()).await.unwrap_err(), words);
            assert_names(&station.schedule("later", station.now(), &1, ticket).await.unwrap_err(), words);
        }
        assert_names(station.ask(&1, Reduce::InEvent).await.unwrap_err().fault().unwrap(), "Sale`: its field `rebate`");
        assert!(station.history::<Desk>(&1).await.unwrap_or_default().is_empty());
        station.ask(&1, Reduce::InRow).await.unwrap();
        station.settle().await.unwrap();
        assert!(station.dead_letters().list(None, 1).await.unwrap()[0].reason.contains("its field `rebate`"));
    });
}

#[test]
fn leave_clear_and_set_are_all_kept_and_a_skipped_field_gets_its_default() {
    run(async {
        let station = station().await;
        for note in [None, Some(None), Some(Some("hi".into()))] {
            let ticket = Ticket { note, ..with(Fare::Full { cents: 1 }) };
            let flat = Flat { stamped: true, ..Flat::default() };
            let sent = Ticket { checked: true, checked_by: Some(1), cached: 7, flat, ..ticket.clone() };
            assert_eq!(through(&station, sent).await, Ok(ticket));
        }
    });
}

#[test]
fn s09_the_order_of_a_hash_set_is_not_content_and_that_of_a_list_is() {
    run(async {
        let station = station().await;
        let ticket = |stops: [u8; 2]| Ticket {
            zones: (0..30).map(|zone| vec![zone, 29 - zone]).collect(),
            stops: stops.into(),
            ..Ticket::default()
        };
        station.ask(&1, ticket([1, 2])).id("once").await.unwrap();
        assert!(station.ask(&1, ticket([1, 2])).id("once").await.unwrap().is_repeat());
        let other = station.ask(&1, ticket([2, 1])).id("once").await.unwrap_err();
        assert_eq!(other.fault(), Some(&Error::IdReused("once".into())));
    });
}
