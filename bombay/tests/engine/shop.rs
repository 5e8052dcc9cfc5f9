//! Two releases of a shop. The new one can hold an order, takes a tip with a payment, and reminds a customer.

use std::time::Duration;

use bombay::{Due, Intents, Recorded, Rows};
use serde::{Deserialize, Serialize};

use crate::bank::{Journal, Write};

pub const DAY: Duration = Duration::from_hours(24);

/// The command of both releases: record this event.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record<E>(pub E);

#[derive(Serialize, Deserialize)]
pub struct Hold;

#[derive(Serialize, Deserialize)]
pub struct Reminder;

pub struct Total;

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum Noted {
    Saw(String),
}

macro_rules! release {
    (
        $module:ident, takings = $version:literal, events { $($variants:tt)* }, card { $($card:tt)* },
        cents = $cents:expr, commands { $($command:ty)? } { $($handlers:tt)* }, shipping { $($shipping:tt)* }, $remind:expr
    ) => {
        pub mod $module {
            use super::*;

            #[derive(bombay::Event, Debug, Serialize, Deserialize)]
            pub enum Event { Placed, Charged(Means), $($variants)* }

            /// Its shape cannot be traced.
            #[derive(Clone, Debug, Serialize, Deserialize)]
            #[serde(tag = "by")]
            pub enum Means { Card { cents: u64, $($card)* } }

            const CENTS: fn(&Event) -> u64 = $cents;
            const REMIND: fn(&str, &mut Intents<Shipping>) = $remind;

            fn name(recorded: &Recorded<Order>) -> String {
                bombay::nexus::DomainEvent::name(&recorded.event).into()
            }

            #[derive(Debug, Default, Serialize, Deserialize)]
            pub struct Order(u64);

            #[bombay::aggregate(name = "order", id = (String, u32), event = Event, snapshot = 1, always_exists)]
            impl Order {
                #[command(name = "Record")]
                fn record(&self, Record(event): Record<Event>) -> Event {
                    event
                }

                $($handlers)*

                #[query]
                fn total(&self, _: Total) -> u64 {
                    self.0
                }

                #[apply]
                fn apply(&mut self, event: &Event) {
                    self.0 += CENTS(event);
                }
            }

            /// Writes each event of an order to the journal `shipping CUSTOMER NUMBER`.
            #[derive(Debug, Default)]
            pub struct Shipping;

            #[bombay::saga(name = "shipping", key = (String, u32), event = Noted, sends(Journal: [Write]))]
            impl Shipping {
                #[on(Order)]
                fn see(&self, recorded: &Recorded<Order>) -> Noted {
                    Noted::Saw(name(recorded))
                }

                $($shipping)*

                #[intent]
                fn intent(&self, (customer, number): &(String, u32), Noted::Saw(name): &Noted, next: &mut Intents<Self>) {
                    next.send(&format!("shipping {customer} {number}"), Write(name.clone()));
                    REMIND(name, next);
                }
            }

            /// Writes each event of a customer's orders to the journal `loyalty CUSTOMER`.
            #[derive(Debug, Default)]
            pub struct Loyalty;

            #[bombay::saga(name = "loyalty", key = String, event = Noted, sends(Journal: [Write]))]
            impl Loyalty {
                #[on(Order, correlate = |recorded: &Recorded<Order>| recorded.id.0.clone())]
                fn see(&self, recorded: &Recorded<Order>) -> Noted {
                    Noted::Saw(format!("{} {}", recorded.id.1, name(recorded)))
                }

                #[intent]
                fn intent(&self, customer: &String, Noted::Saw(name): &Noted, next: &mut Intents<Self>) {
                    next.send(&format!("loyalty {customer}"), Write(name.clone()));
                }
            }

            #[derive(Default, Serialize, Deserialize)]
            pub struct Steps(pub Vec<String>);

            #[bombay::projection(name = "steps", key = (String, u32))]
            impl Steps {
                #[on(Order)]
                fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Order>) -> Result<(), bombay::RowError> {
                    rows.entry(&recorded.id).map(|steps| steps.0.push(name(recorded)))
                }
            }

            #[derive(Default, Serialize, Deserialize)]
            pub struct Takings(pub u64);

            #[bombay::projection(name = "takings", key = (), version = $version)]
            impl Takings {
                #[on(Order)]
                fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Order>) -> Result<(), bombay::RowError> {
                    rows.entry(&()).map(|takings| takings.0 += CENTS(&recorded.event))
                }
            }

            /// Only stores events, so that a test decides which release's consumers meet them first.
            #[bombay::command_bus(routes(Order: [Record<Event>]), queries(Order: [Total]))]
            pub struct Till;

            #[bombay::command_bus(
                routes(Order: [Record<Event> $(, $command)?], Journal: [Write]),
                queries(Order: [Total]),
                sagas(Shipping, Loyalty),
                projections(Steps, Takings),
            )]
            pub struct Shop;
        }
    };
}

release!(old, takings = 1, events { Paid { cents: u64 } }, card {},
    cents = |event| match event {
        Event::Paid { cents } | Event::Charged(Means::Card { cents }) => *cents,
        Event::Placed => 0,
    },
    commands {} {}, shipping {}, |_, _| ()
);

// Only the part that cannot be traced has changed.
release!(surcharging, takings = 1, events { Paid { cents: u64 } }, card { fee: Option<u64> },
    cents = |event| match event {
        Event::Paid { cents } => *cents,
        Event::Charged(Means::Card { cents, fee }) => cents + fee.unwrap_or(0),
        Event::Placed => 0,
    },
    commands {} {}, shipping {}, |_, _| ()
);

release!(new, takings = 2, events { Held, Paid { cents: u64, tip: Option<u64> } }, card {},
    cents = |event| match event {
        Event::Paid { cents, tip } => cents + tip.unwrap_or(0),
        Event::Charged(Means::Card { cents }) => *cents,
        Event::Placed | Event::Held => 0,
    },
    commands { Hold } {
        #[command]
        fn hold(&self, _: Hold) -> Event {
            Event::Held
        }
    },
    shipping {
        #[deadline]
        fn remind(&self, _: &Due<Reminder>) -> Noted {
            Noted::Saw("Reminded".into())
        }
    },
    |name, next| if name == "Charged" { next.set_deadline(bombay::testing::TestClock::default().now() + DAY, Reminder) }
);

pub fn order(customer: &str, number: u32) -> (String, u32) {
    (customer.into(), number)
}

/// What has been written to a journal.
macro_rules! journal {
    ($shop:expr, $name:expr) => {{
        let history = $shop.history::<$crate::bank::Journal>(&String::from($name)).await.unwrap_or_default();
        let texts = history.into_iter().map(|written| {
            let $crate::bank::JournalEvent::Written(text) = written.event;
            text
        });
        texts.collect::<Vec<_>>()
    }};
}
pub(crate) use journal;
