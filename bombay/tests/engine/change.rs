//! Events that outlive their code: renames, upcasters and the schema lock.

use std::path::Path;

use bombay::__private::LockOf;
use bombay::testing::assert_schema;
use bombay::wiring::CommandBus;
use bombay::{Error, Intents, Recorded, Rows, Version};
use serde::{Deserialize, Serialize};

use crate::bank::{Journal, JournalEvent, Write, id};

/// One release of a shop. Its commands are its events, and `$total` adds an event to the state.
macro_rules! release {
    ($module:ident, $name:literal, $id:ty, $row:ty, { $($variants:tt)* }, $total:expr) => {
        pub mod $module {
            use super::*;

            #[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
            pub enum Event { $($variants)* }

            #[derive(Serialize, Deserialize)]
            pub struct Record(#[serde(skip_serializing_if = "Option::is_none")] pub Option<Opaque>);

            #[derive(Serialize, Deserialize)]
            #[serde(untagged)]
            pub enum Opaque { Event(Event) }

            pub struct Total;

            const CENTS: fn(&Event) -> u64 = $total;

            #[derive(Debug, Default)]
            pub struct Till(pub u64);

            #[bombay::aggregate(name = $name, id = $id, event = Event, always_exists)]
            impl Till {
                #[command]
                fn record(&self, Record(event): Record) -> Option<Event> {
                    event.map(|Opaque::Event(event)| event)
                }

                #[query]
                fn total(&self, _: Total) -> u64 {
                    self.0
                }

                #[apply]
                fn apply(&mut self, event: &Event) {
                    self.0 += CENTS(event);
                }
            }

            #[derive(Default, Serialize, Deserialize)]
            pub struct Takings(pub $row);

            #[bombay::projection(name = concat!("takings-", $name), key = ())]
            impl Takings {
                #[on(Till)]
                fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Till>) -> Result<(), bombay::BoxError> {
                    rows.entry(&())?.0 += <$row>::try_from(CENTS(&recorded.event))?;
                    Ok(())
                }
            }

            pub struct Audit;

            #[bombay::saga(name = "audit", sends(Journal: [Write]))]
            impl Audit {
                #[on(Till)]
                fn seen(recorded: &Recorded<Till>, next: &mut Intents<Self>) {
                    next.send(&id("audit"), Write(CENTS(&recorded.event).to_string()));
                }
            }

            #[bombay::command_bus(routes(Till: [Record]), queries(Till: [Total]))]
            pub struct Plain;

            #[bombay::command_bus(routes(Till: [Record], Journal: [Write]), queries(Till: [Total]), sagas(Audit), projections(Takings))]
            pub struct Shop;
        }
    };
}

#[derive(Deserialize)]
struct SoldV1 {
    euros: u32,
}

#[derive(Deserialize)]
struct SoldV2 {
    tenths: u64,
}

fn to_tenths(SoldV1 { euros }: SoldV1) -> SoldV2 {
    SoldV2 { tenths: u64::from(euros) * 10 }
}

fn to_cents(SoldV2 { tenths }: SoldV2) -> third::Event {
    third::Event::Sold { cents: tenths * 10 }
}

release!(first, "till", u32, u64, { Sold { euros: u32 }, Tipped { sum: u32 }, Counted }, |_| 0);
release!(second, "till", u32, u64, { #[event(version = 2)] Sold { tenths: u64 }, Tipped { sum: u32 }, Counted }, |_| 0);
release!(third, "till", u32, u64, {
    Counted { #[serde(default)] by: String },
    #[event(was = "Tipped")]
    TipGiven { #[event(was = "sum")] cents: u64, note: Option<String> },
    #[event(version = 3, upcasts(to_tenths, to_cents))]
    Sold { cents: u64 },
}, |event| match event {
    Event::Sold { cents } | Event::TipGiven { cents, .. } => *cents,
    Event::Counted { .. } => 0,
});
release!(careless, "till", u64, u32, { Sold { euros: u32, vat: u32 }, Tipped { cents: Option<u32> }, Checked }, |_| 0);
release!(renamed, "register", u32, u64, { Sold { euros: u32 } }, |_| 0);

#[derive(Serialize, Deserialize)]
struct LaterWrite {
    text: String,
    by: Option<String>,
}

#[derive(Debug, Default)]
struct LaterJournal;

#[bombay::aggregate(name = "journal", id = String, event = JournalEvent, always_exists)]
impl LaterJournal {
    #[command(name = "Jot", was = "Write")]
    fn write(&self, command: LaterWrite) -> JournalEvent {
        JournalEvent::Written(command.text)
    }
}

#[bombay::command_bus(routes(LaterJournal: [LaterWrite]))]
struct LaterBus;

on_every_store! {
    async fn every_reader_decodes_through_the_same_renames_and_upcasters(site) {
        let shop = first::Plain::open(site.options()).await.unwrap();
        for event in [first::Event::Sold { euros: 2 }, first::Event::Tipped { sum: 5 }, first::Event::Counted] {
            shop.ask(&1, first::Record(Some(first::Opaque::Event(event)))).await.unwrap();
        }
        shop.shutdown().await.unwrap();
        let shop = second::Plain::open(site.options()).await.unwrap();
        shop.ask(&2, second::Record(Some(second::Opaque::Event(second::Event::Sold { tenths: 3 })))).await.unwrap();
        shop.shutdown().await.unwrap();

        let shop = third::Shop::open(site.options()).await.unwrap();
        shop.settle().await.unwrap();
        assert_eq!((shop.query(&1, third::Total).await, shop.query(&2, third::Total).await), (Ok(205), Ok(30)));
        assert_eq!(shop.state::<third::Till>(&1, Version::new(1)).await.unwrap().0, 200);
        assert_eq!(shop.history::<third::Till>(&1).await.unwrap()[1].event, third::Event::TipGiven { cents: 5, note: None });
        assert_eq!(shop.view::<third::Takings>().get(&()).await.unwrap().unwrap().0, 235);
        let audit = shop.history::<Journal>(&id("audit")).await.unwrap();
        let seen = audit.iter().map(|Recorded { event: JournalEvent::Written(cents), .. }| cents.parse::<u64>().unwrap());
        assert_eq!(seen.sum::<u64>(), 235);
    }

    async fn s09_a_repeat_is_still_a_repeat_after_its_type_has_gained_a_field(site) {
        let bank = site.bank().await;
        bank.ask(&id("k"), Write(id("once"))).id("note").await.unwrap();
        bank.shutdown().await.unwrap();
        let later = LaterBus::open(site.options()).await.unwrap();
        assert!(later.ask(&id("k"), LaterWrite { text: id("once"), by: None }).id("note").await.unwrap().is_repeat());
    }

    async fn n23_an_event_of_an_unknown_version_is_an_error_that_names_it(site) {
        let shop = second::Plain::open(site.options()).await.unwrap();
        shop.ask(&1, second::Record(Some(second::Opaque::Event(second::Event::Sold { tenths: 3 })))).await.unwrap();
        shop.shutdown().await.unwrap();
        let shop = first::Plain::open(site.options()).await.unwrap();
        let newer = Error::Unreadable(id("version 2 of the event `Sold`: it was written by newer code (at position 1)"));
        assert_eq!(shop.query(&1, first::Total).await, Err(newer.clone()));
        assert_eq!(shop.ask(&1, first::Record(None)).await.unwrap_err().fault(), Some(&newer));
    }
}

macro_rules! reactor {
    ($module:ident, $name:literal) => {
        mod $module {
            use super::first::{Record, Takings, Till};
            use super::*;

            pub struct Audit;

            #[bombay::saga(name = $name)]
            impl Audit {
                #[on(Till)]
                fn seen(_: &Recorded<Till>, _: &mut Intents<Self>) {}
            }

            #[bombay::command_bus(routes(Till: [Record]), sagas(Audit), projections(Takings))]
            pub struct Shop;
        }
    };
}

reactor!(auditing, "audit");
reactor!(checking, "check");

const LOCK: &str = "tests/engine/fixtures/shop.lock";

fn complaint<B: CommandBus>(lock: impl AsRef<Path>) -> String {
    let lock = lock.as_ref();
    *std::panic::catch_unwind(|| assert_schema::<B>(lock)).unwrap_err().downcast().unwrap()
}

#[test]
fn the_schema_lock_passes_the_release_that_wrote_it() {
    assert_schema::<first::Shop>(LOCK);
}

#[test]
fn the_schema_lock_asks_to_record_a_change_that_still_reads_old_data() {
    let complaint = complaint::<third::Shop>(LOCK);
    assert!(
        complaint.contains("old data still reads") && complaint.contains("version 3 of the event `Sold`"),
        "{complaint}"
    );
}

#[test]
fn the_schema_lock_names_each_change_that_would_lose_old_data() {
    let careless = complaint::<careless::Shop>(LOCK);
    for change in [
        "the id or key of the aggregate till: its bytes have changed",
        "the event `Sold` of the aggregate till: old data lacks the field `vat`",
        "the event `Tipped` of the aggregate till: the field `sum` is no longer read",
        "nothing has that stored name any more; after a rename, add `was = \"Counted\"`",
        "version 1 of the projection takings-till: its rows have changed",
    ] {
        assert!(careless.contains(change), "{change} is not in {careless}");
    }
    assert!(
        complaint::<second::Shop>(LOCK).contains("version 1 of the event `Sold` of the aggregate till: no upcaster")
    );
    assert!(complaint::<renamed::Shop>(LOCK).contains("aggregate till: nothing on the bus has that `name` any more"));
}

#[test]
fn a_lock_with_a_bom_and_any_line_ends_reads_and_a_damaged_line_is_named() {
    let (file, text) = (tempfile::NamedTempFile::new().unwrap(), std::fs::read_to_string(LOCK).unwrap());
    std::fs::write(&file, format!("\u{feff}{}", text.replace('\n', "\r\n\r\n"))).unwrap();
    assert_schema::<first::Shop>(&file);
    std::fs::write(&file, text.replace('\n', "\r")).unwrap();
    assert_schema::<first::Shop>(&file);
    std::fs::write(&file, format!("<<<<<<< HEAD\n{text}")).unwrap();
    assert!(complaint::<first::Shop>(&file).contains("line 1 is not a shape"));
}

#[test]
fn the_schema_lock_holds_the_name_of_every_consumer_and_points_out_a_new_one() {
    let (text, remarks) = LockOf::bus::<auditing::Shop>().check("", true).unwrap();
    assert!(!remarks.concat().contains("is new"), "a first lock has no old log");
    let renamed = LockOf::bus::<checking::Shop>().check(&text, true).unwrap_err();
    assert!(renamed.contains("the reactor audit: nothing on the bus has that `name` any more"), "{renamed}");
    let removed = LockOf::bus::<first::Plain>().check(&text, true).unwrap_err();
    assert!(removed.contains("the projection takings-till: nothing on the bus has that `name`"), "{removed}");

    let (text, _) = LockOf::bus::<first::Plain>().check("", true).unwrap();
    let warning = "the reactor audit is new, and will act on every event that a store has already";
    assert!(LockOf::bus::<auditing::Shop>().check(&text, false).unwrap_err().contains(warning));
    assert!(LockOf::bus::<auditing::Shop>().check(&text, true).unwrap().1.concat().contains(warning));

    let (text, _) = LockOf::bus::<crate::bank::Bank>().check("", true).unwrap();
    assert!(text.contains(r#"{"of":"sink "#), "{text}");
}

#[test]
fn a_lock_of_the_first_format_says_what_it_lacks_and_is_updated_in_place() {
    let (old, lock) = (std::fs::read_to_string(LOCK).unwrap(), LockOf::bus::<first::Shop>());
    let (same, remarks) = lock.check(&old, false).unwrap();
    assert!(same == old && remarks.concat().contains("this lock has no samples"), "{remarks:?}");

    let (new, remarks) = lock.check(&old, true).unwrap();
    assert!(new.starts_with("# Bombay schema lock 2") && !remarks.concat().contains("is new"), "{new}");
    assert!(old.lines().zip(new.lines()).skip(1).all(|(old, new)| new.starts_with(&old[..old.len() - 1])), "{new}");
    assert_eq!((new.lines().count(), lock.check(&new, false).unwrap().0), (old.lines().count() + 2, new.clone()));
    assert!(LockOf::bus::<third::Shop>().check(&new, true).is_ok());
    assert!(lock.check(&new.replace("lock 2", "lock 3"), false).unwrap_err().contains("it has format 3"));
}
