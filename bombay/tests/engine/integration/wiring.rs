//! Names, the schema lock, the diagram and the simulation.

use bombay::integration::{Accepts, Commands, Inbound, InboxError, Published};
use bombay::remote::Network;
use bombay::testing::assert_schema;
use bombay::{Error, Options, Store};
use serde::{Deserialize, Serialize};

use super::services::*;
use crate::bank::*;
use crate::site::run;

/// `Noted` with a field renamed.
#[derive(Serialize, Deserialize)]
struct Changed {
    journal: String,
    text: String,
}

impl Published for Changed {
    const NAME: &'static str = Noted::NAME;
}

macro_rules! receiver {
    ($bus:ident from $from:literal: $($event:ident),*) => {
        #[bombay::command_bus(inbox($($event),*))]
        struct $bus;

        $(impl Accepts<$event> for $bus {
            const FROM: &'static [&'static str] = &[$from];

            fn accept(_: Inbound<$event>, _: &mut Commands<Self>) -> Result<(), InboxError> {
                Ok(())
            }
        })*
    };
}

receiver!(Before from "press": Noted);
receiver!(After from "press": Changed);
receiver!(Both from "press": Noted, Changed);
receiver!(Wild from "*": Noted);

#[test]
fn s10_a_name_is_plain_text_and_names_one_event() {
    run(async {
        for name in ["", "*", "**", "a/b", "@a", "a?b", &"x".repeat(65)] {
            let opened = Press::open(Options::new(Store::memory()).integration(name, Network::default())).await;
            assert!(matches!(opened, Err(Error::Wiring(_))), "{name}");
        }
        assert!(matches!(Wild::open(Store::memory()).await, Err(Error::Wiring(_))));
        assert!(
            Both::open(Store::memory()).await.unwrap_err().to_string().contains("`journal.noted` is declared twice")
        );
    });
}

#[test]
fn s10_the_schema_lock_covers_integration_events() {
    let lock = "tests/engine/fixtures/inbox.lock";
    assert_schema::<Before>(lock);
    let complaint: String = *std::panic::catch_unwind(|| assert_schema::<After>(lock)).unwrap_err().downcast().unwrap();
    assert!(complaint.contains("`journal.noted` of the inbox: the field `line` is no longer read"), "{complaint}");
}

#[test]
fn s10_the_diagram_shows_other_services() {
    assert!(Press::diagram().contains("service archive") && Archive::diagram().contains("journal.noted"));
}

#[cfg(feature = "simulation")]
#[test]
fn s10_a_bus_with_an_outbox_runs_in_a_simulation() {
    for nodes in [1, 3] {
        bombay::testing::Simulation::new(Press::open).nodes(nodes).seeds(0..3).run(async |sim| {
            sim.ask(&id("k"), Write(id("one"))).await?;
            assert_eq!(status(&*sim.settle().await, "outbox:archive").await.position.get(), 0);
            Ok(())
        });
    }
}
