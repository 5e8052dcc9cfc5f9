//! What the targets share: a store with something of everything in it, and a use of all of it.

pub mod domain;

use std::io::Cursor;
use std::sync::LazyLock;
use std::time::Duration;

use bombay::testing::TestClock;
use bombay::{BoxError, Error, Options, Position, Schedule, Store, Version};

use self::domain::{Moves, Pantry, Put, Shelf, Take};

pub const HOUR: Duration = Duration::from_hours(1);

pub static EXPORT: LazyLock<Vec<u8>> =
    LazyLock::new(|| std::thread::spawn(|| run(fill())).join().expect("no panic").expect("a sound store"));

/// On a paused clock, so a wait for something that never comes is found at once.
pub fn run<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime").block_on(async { tokio::time::timeout(HOUR, work).await.expect("it hangs") })
}

async fn fill() -> Result<Vec<u8>, BoxError> {
    let (clock, shelf, mut export) = (TestClock::default(), "a".to_owned(), Vec::new());
    let pantry = Pantry::open(Options::new(Store::memory()).clock(&clock).snapshot_every(2)).await?;
    pantry.ask(&shelf, Put(1)).id("first").await?;
    pantry.tell(&shelf, Take(200)).await?;
    pantry.schedule("hourly", Schedule::cron("0 * * * *", "UTC")?, &shelf, Put(1)).await?;
    clock.run_for(&pantry, HOUR).await?;
    pantry.ask(&shelf, Put(1)).await?;
    pantry.settle().await?;
    pantry.export(&mut export).await?;
    Ok(export)
}

pub async fn sound_store() -> Store {
    let store = Store::memory();
    store.import(Cursor::new(&*EXPORT)).await.expect("a sound export");
    store
}

/// Any of it may fail. None of it may panic or hang.
pub async fn exercise(store: Store) -> Result<(), Error> {
    let (clock, shelf) = (TestClock::default(), "a".to_owned());
    clock.set(clock.now() + 3 * HOUR);
    let pantry = Pantry::open(Options::new(store).clock(&clock).snapshot_every(2)).await?;
    let _ = pantry.settle().await;
    let _ = (pantry.ask(&shelf, Put(1)).id("first").await, pantry.ask(&shelf, Take(1)).await);
    let _ = (pantry.history::<Shelf>(&shelf).await, pantry.state::<Shelf>(&shelf, Version::new(2)).await);
    let _ = (pantry.view::<Moves>().caught_up().range(..).await, pantry.unschedule("hourly").await);
    for position in [3, 6, 9] {
        let _ = pantry.why(Position::new(position)).await.map(|chain| chain.first().map(ToString::to_string));
    }
    for letter in pantry.dead_letters().list(None, 3).await.unwrap_or_default() {
        let _ = (pantry.dead_letters().retry(&letter).await, pantry.dead_letters().discard(&letter).await);
    }
    pantry.shutdown().await
}
