//! Who can read a command's personal values on its way, and what needs no key.

use bombay::intercept::{Authorize, Call};
use bombay::personal::KeyStore;
use bombay::{Error, Options, PastCommand, Personal, Store};
use serde::{Deserialize, Serialize};

use crate::bank::id;

#[derive(Debug, Serialize, Deserialize)]
struct Take(Personal<String>);

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum SeatEvent {
    Taken(Personal<String>),
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("it is taken")]
struct TakenBy(Personal<String>);

#[derive(Debug, Default)]
struct Seat(Option<Personal<String>>);

#[bombay::aggregate(name = "seat", id = String, event = SeatEvent, refusal = TakenBy, always_exists)]
impl Seat {
    #[command]
    fn take(&self, Take(name): Take) -> SeatEvent {
        SeatEvent::Taken(name)
    }

    #[gate(Take)]
    fn is_free(&self) -> Result<(), TakenBy> {
        self.0.clone().map(TakenBy).map_or(Ok(()), Err)
    }

    #[apply]
    fn apply(&mut self, SeatEvent::Taken(name): &SeatEvent) {
        self.0 = Some(name.clone());
    }
}

#[bombay::command_bus(routes(Seat: [Take]))]
struct Hall;

impl Hall {
    async fn name_at(&self, seat: &str) -> Personal<String> {
        let SeatEvent::Taken(name) = self.history::<Seat>(&id(seat)).await.unwrap().remove(0).event;
        name
    }
}

fn options() -> Options {
    Options::new(Store::memory()).keys(KeyStore::memory())
}

#[tokio::test]
async fn an_interceptor_reads_the_personal_values_of_a_command() {
    let is_kim = |call: &Call| call.command::<Take>().is_some_and(|Take(name)| name.get().as_deref() == Some("Kim"));
    let hall = Hall::open(options().intercept(Authorize::new(is_kim))).await.unwrap();
    hall.ask(&id("1"), Take("Kim".into())).await.unwrap();
    assert!(matches!(hall.ask(&id("2"), Take("Lee".into())).await.unwrap_err().fault(), Some(Error::Denied(_))));
}

#[tokio::test]
async fn without_an_interceptor_a_value_that_is_only_copied_needs_no_key() {
    let (hall, without_key) = (Hall::open(options()).await.unwrap(), Hall::open(options()).await.unwrap());
    hall.ask(&id("1"), Take("Kim".into())).await.unwrap();
    let copied = without_key.ask(&id("2"), Take(hall.name_at("1").await)).await;
    assert_eq!(copied.unwrap().version().get(), 1);
}

#[tokio::test]
async fn whoever_asks_a_gate_reads_the_personal_values_of_its_refusal() {
    let hall = Hall::open(options()).await.unwrap();
    hall.ask(&id("1"), Take("Kim".into())).await.unwrap();
    let refused = hall.allows::<Take>(&id("1")).await.unwrap_err();
    assert_eq!(refused.refusal().unwrap().0.get(), Some(id("Kim")));
}

#[tokio::test]
async fn an_import_goes_on_with_a_forgotten_persons_values_erased() {
    let hall = Hall::open(options()).await.unwrap();
    let take = || Take(Personal::<String>::from("Kim").concerning("kim"));
    hall.ask(&id("1"), take()).await.unwrap();
    hall.forget("kim").await.unwrap();
    let history = [((), PastCommand::new(hall.now(), "row", &id("2"), take()))];
    hall.backfill().run(history, |(), outcome| assert!(outcome.is_ok(), "{outcome:?}")).await.unwrap();
    assert_eq!(hall.name_at("2").await.get(), None);
}
