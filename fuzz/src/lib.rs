//! What the targets share: a store with something of everything in it, and a use of all of it.

pub mod domain;
mod machine;
pub mod parsers;

use std::io::Cursor;
use std::sync::LazyLock;
use std::time::Duration;

use bombay::__private::fuzz::{keys_in, loop_back, rewrite};
use bombay::blobs::{Blob, BlobId};
use bombay::personal::subject_of;
use bombay::testing::TestClock;
use bombay::{BoxError, Error, Options, Position, Schedule, Store, Version};

use self::domain::{
    Delivered, Empty, Grocer, Jar, Label, Mirrored, Moves, Pantry, Picture, Put, Restock, Shelf, Take, Unpack,
};
pub use self::machine::run;

pub const HOUR: Duration = Duration::from_hours(1);
const PICTURE: &[u8] = b"<svg/>";

/// What [`fill`] leaves behind. It is the same in every process.
pub struct Sound {
    pub export: Vec<u8>,
    pub journal: Vec<u8>,
    keys: Store,
    blobs: Vec<BlobId>,
}

pub static SOUND: LazyLock<Sound> = LazyLock::new(|| {
    std::thread::spawn(|| machine::run_from(1 << 32, fill())).join().expect("no panic").expect("a sound store")
});

/// A `change` that puts the rest of `input` in place of one part. The first two bytes say which, counting from 0.
pub fn replacing(input: &[u8]) -> Option<impl FnMut(&mut Vec<u8>) + use<>> {
    let (index, bytes) = input.split_first_chunk()?;
    let (index, bytes, mut numbers) = (usize::from(u16::from_le_bytes(*index)), bytes.to_vec(), 0..);
    Some(move |part: &mut Vec<u8>| {
        if numbers.next() == Some(index) {
            part.clone_from(&bytes);
        }
    })
}

/// A copy of the sound store and of its keys, with each part as `change` leaves it.
pub async fn sound_stores(mut change: impl FnMut(&mut Vec<u8>)) -> (Store, Store) {
    let store = Store::memory();
    store.import(Cursor::new(&SOUND.export)).await.expect("a sound export");
    (rewrite(&store, &mut change).await.expect("a copy in memory"), sound_keys(change).await)
}

pub async fn sound_keys(change: impl FnMut(&mut Vec<u8>)) -> Store {
    rewrite(&SOUND.keys, change).await.expect("a copy in memory")
}

fn options(store: Store, keys: Store) -> Options {
    Options::new(store).keys(keys_in(keys)).snapshot_every(2)
}

/// An empty pantry that no other service reaches.
pub async fn empty_pantry() -> Pantry {
    Pantry::open(options(Store::memory(), Store::memory()), Grocer).await.expect("an empty store opens")
}

async fn fill() -> Result<Sound, BoxError> {
    let (clock, shelf, keys) = (TestClock::default(), "a".to_owned(), Store::memory());
    let options = loop_back(options(Store::memory(), keys.clone()).clock(&clock), "pantry", |_| {});
    let pantry = Pantry::open(options, Grocer).await?;
    pantry.ask(&shelf, Put(2)).id("first").await?;
    pantry.tell(&shelf, Take(200)).await?;
    pantry.schedule("hourly", Schedule::cron("0 * * * *", "UTC")?, &shelf, Put(1)).await?;
    pantry.transaction().ask(&shelf, Take(1)).ask(&"b".to_owned(), Take(0)).id("both").await?;
    pantry.tenant("north").ask(&shelf, Take(0)).await?;

    let restock = pantry.workflow::<Restock>(&shelf);
    restock.start(1).await?;
    restock.signal(Delivered).await?;

    for (jar, label) in (1..).zip(["jam", "figs", "salt"]) {
        pantry.ask(&jar, Label(label.into())).await?;
    }
    pantry.ask(&3, Empty("gone".into())).await?;
    clock.run_for(&pantry, HOUR).await?;
    pantry.purge::<Jar>(&3).await?;

    let pictures = [1, 2].map(|_| Blob::of("jar.svg", "image/svg+xml", PICTURE));
    for (jar, picture) in (1..).zip(&pictures) {
        pantry.ask(&jar, Picture(picture.clone())).await?;
    }
    pantry.blobs().upload(pictures[1].id(), PICTURE).await?;
    pantry.accumulators().of(Jar::REVIEW, &1).push(0, "sweet").await?;
    pantry.forget(&subject_of::<Jar>(&2)).await?;

    pantry.ask(&shelf, Put(1)).await?;
    pantry.settle().await?;
    pantry.view::<Mirrored>().caught_up().get(&shelf).await?.ok_or("the mirror has no row")?;
    let (journal, mut export) = (restock.journal().await?.to_bytes(), Vec::new());
    pantry.export(&mut export).await?;
    pantry.shutdown().await?;
    Ok(Sound { export, journal, keys, blobs: pictures.iter().map(Blob::id).collect() })
}

/// Any of it may fail. None of it may panic or hang.
pub async fn exercise(store: Store, keys: Store) -> Result<(), Error> {
    let (clock, shelf) = (TestClock::default(), "a".to_owned());
    clock.set(clock.now() + 3 * HOUR);
    let pantry = Pantry::open(loop_back(options(store, keys).clock(&clock), "pantry", |_| {}), Grocer).await?;
    let _ = pantry.settle().await;
    let _ = (pantry.ask(&shelf, Put(2)).id("first").await, pantry.ask(&shelf, Put(2)).await);
    let _ = pantry.transaction().ask(&shelf, Take(1)).ask(&"b".to_owned(), Take(0)).id("both").await;
    let _ = (pantry.history::<Shelf>(&shelf).await, pantry.state::<Shelf>(&shelf, Version::new(2)).await);
    let _ = pantry.unschedule("hourly").await;

    let moves = pantry.view::<Moves>().caught_up();
    let _ = (moves.range(..).await, moves.by(Moves::BY_NAME.search("a")).count().await);
    if let Ok(page) = moves.by(Moves::BY_COUNT).page(None, 1).await {
        let _ = moves.by(Moves::BY_COUNT).page(page.next.as_ref(), 1).await;
    }
    let _ = pantry.view::<Mirrored>().range(..).await;

    let restock = pantry.workflow::<Restock>(&shelf);
    let _ = (restock.status().await, restock.journal().await.map(|journal| journal.to_string()));

    for blob in &SOUND.blobs {
        let _ = (pantry.blobs().upload(*blob, PICTURE).await, pantry.blobs().read(*blob).await);
    }
    let subject = subject_of::<Jar>(&1);
    let _ = (pantry.ask(&4, Label("jam".into())).await, pantry.personal_values(&subject).await);
    if let Ok(Some(review)) = pantry.accumulators().of(Jar::REVIEW, &1).writer().await {
        let _ = review.seal().await;
    }
    let _ = (pantry.forget(&subject).await, pantry.purge::<Jar>(&1).await, pantry.history::<Jar>(&3).await);

    let north = pantry.tenant("north");
    let _ = (north.ask(&shelf, Take(0)).await, north.export(std::io::sink()).await);
    let _ = (pantry.tenants().list(None, 3).await, pantry.tenants().delete("north").await);

    for position in (3..60).step_by(3) {
        let _ = pantry.why(Position::new(position)).await.map(|chain| chain.first().map(ToString::to_string));
    }
    for letter in pantry.dead_letters().list(None, 3).await.unwrap_or_default() {
        let _ = (pantry.dead_letters().retry(&letter).await, pantry.dead_letters().discard(&letter).await);
    }
    pantry.shutdown().await
}

/// Has a pantry send itself events, rows and a command, with each request and reply as `change` leaves it.
pub async fn converse(change: impl FnMut(&mut Vec<u8>) + Send + 'static) -> Result<(), BoxError> {
    let options = loop_back(options(Store::memory(), Store::memory()), "pantry", change);
    let (pantry, shelf) = (Pantry::open(options, Grocer).await?, "a".to_owned());
    pantry.workflow::<Unpack>(&shelf).start(1).await?;
    for bus in [&pantry.tenant("north"), &pantry] {
        bus.ask(&shelf, Put(2)).await?;
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    pantry.workflow::<Unpack>(&"b".to_owned()).start(0).await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    let _ = pantry.view::<Mirrored>().range(..).await;
    Ok(pantry.shutdown().await?)
}
