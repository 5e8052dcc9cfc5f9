//! Deciding and reacting need no heap.

use allocation_counter::measure;
use bombay::Store;
use bombay::nexus::{Handle, React};
use identity::identity::Identity;
use identity::registry::{Herald, Registry};

use crate::cases::{self, offer};

#[test]
fn n22_deciding_and_applying_allocate_nothing_whether_they_accept_or_refuse() {
    let (mut accepted, mut refused) = (0, 0);
    for case in cases::all() {
        let mut identity = Identity::default();
        for text in &case.messages {
            let mut message = None;
            assert!(measure(|| message = text.parse().ok()).count_total > 0, "the counter does not see the parser");
            let deciding = measure(|| match offer(&mut identity, message.unwrap()) {
                Ok(()) => accepted += 1,
                Err(_) => refused += 1,
            });
            assert_eq!(deciding.count_total, 0, "{}", case.case);
        }
    }
    assert!(accepted > 50 && refused > 25, "{accepted} accepted, {refused} refused");
}

#[tokio::test]
async fn n22_reacting_allocates_nothing() {
    let log = cases::messages("rotation, then an interaction with a seal");
    let history = bombay::run(async {
        let registry = Registry::open(Store::memory()).await.unwrap();
        for message in log.clone() {
            registry.accept(message).await.unwrap();
        }
        registry.history::<Identity>(&log[0].prefix).await.unwrap()
    })
    .await;
    let mut reactions = [None; 3];
    let reacting = measure(|| {
        for (recorded, reaction) in history.iter().zip(&mut reactions) {
            *reaction =
                Herald::correlate(recorded).zip(Herald::react(&Herald, recorded).ok().map(|events| events.is_some()));
        }
    });
    assert_eq!(reacting.count_total, 0);
    assert_eq!(reactions, [false, true, false].map(|reacted| Some((log[0].prefix, reacted))));
}

#[derive(bombay::Event, Debug, serde::Serialize, serde::Deserialize)]
enum Tick {
    Ticked,
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize, thiserror::Error)]
#[error("at most {0}")]
struct AtMost(usize);

#[derive(Debug, Default)]
struct Ticker;

#[bombay::aggregate(name = "ticker", id = u8, event = Tick, refusal = AtMost, always_exists)]
impl Ticker {
    #[command(name = "tick")]
    fn tick(&self, times: u8) -> Result<bombay::Events<Tick, 3>, AtMost> {
        let mut events = bombay::Events::new();
        (0..times).try_for_each(|_| events.push(Tick::Ticked)).map_err(|full| AtMost(full.max))?;
        Ok(events)
    }
}

#[test]
fn n22_one_event_past_the_bound_is_an_error_and_needs_no_heap_either() {
    let decide = |times: u8| Ticker::handle(&Ticker, times).map(|events| events.iter().flatten().count());
    let deciding = measure(|| assert_eq!([0, 3, 4].map(decide), [Ok(0), Ok(3), Err(AtMost(3))]));
    assert_eq!(deciding.count_total, 0);
}
