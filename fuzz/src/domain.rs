//! A domain that stores every kind of record, and whose own code cannot panic.

use bombay::accumulators::Sealed;
use bombay::blobs::Blob;
use bombay::integration::{Accepts, Commands, Inbound, InboxError, Published, Publishes};
use bombay::workflow::{Failed, Flow};
use bombay::{Due, EffectError, Intents, Never, Personal, Recorded, Refused, RowError, Rows, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Put(pub u8);

#[derive(Serialize, Deserialize)]
pub struct Take(pub u8);

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum ShelfEvent {
    Put(u8),
    Taken(u8),
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("too few")]
pub struct TooFew;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Shelf(u8);

#[bombay::aggregate(name = "shelf", id = String, event = ShelfEvent, refusal = TooFew, always_exists, snapshot = 1)]
impl Shelf {
    #[command]
    fn put(&self, Put(count): Put) -> ShelfEvent {
        ShelfEvent::Put(count)
    }

    #[command]
    fn take(&self, Take(count): Take) -> Result<ShelfEvent, TooFew> {
        if count <= self.0 { Ok(ShelfEvent::Taken(count)) } else { Err(TooFew) }
    }

    #[apply]
    fn apply(&mut self, event: &ShelfEvent) {
        self.0 = match *event {
            ShelfEvent::Put(count) => self.0.saturating_add(count),
            ShelfEvent::Taken(count) => self.0.saturating_sub(count),
        }
    }
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum Step {
    Stocked(Timestamp),
    Spoiled,
    Missed,
}

#[derive(Serialize, Deserialize)]
pub struct Expiry;

#[derive(Debug, Default)]
pub struct Spoilage;

#[bombay::saga(name = "spoilage", key = String, event = Step, sends(Shelf: [Take]))]
impl Spoilage {
    #[on(Shelf)]
    fn stocked(&self, recorded: &Recorded<Shelf>) -> Option<Step> {
        matches!(recorded.event, ShelfEvent::Put(_)).then(|| Step::Stocked(recorded.time() + crate::HOUR))
    }

    #[deadline]
    fn expired(&self, _: &Due<Expiry>) -> Step {
        Step::Spoiled
    }

    #[refused]
    fn missed(&self, _: &Refused<Shelf, Take>) -> Step {
        Step::Missed
    }

    #[intent]
    fn intent(&self, shelf: &String, step: &Step, next: &mut Intents<Self>) {
        match *step {
            Step::Stocked(until) => next.set_deadline(until, Expiry),
            Step::Spoiled => next.send(shelf, Take(9)),
            Step::Missed => next.finish(),
        }
    }
}

#[derive(bombay::Indexed, Default, Serialize, Deserialize)]
#[index(by_count = (count, shelf), by_name = words(shelf))]
pub struct Moves {
    shelf: String,
    count: u8,
}

#[bombay::projection(name = "moves", key = String)]
impl Moves {
    #[on(Shelf)]
    fn count(rows: &mut Rows<Self>, recorded: &Recorded<Shelf>) -> Result<(), RowError> {
        let row = rows.entry(&recorded.id)?;
        *row = Self { shelf: recorded.id.clone(), count: row.count.wrapping_add(1) };
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Label(pub Personal<String>);

#[derive(Serialize, Deserialize)]
pub struct Picture(pub Blob);

#[derive(Serialize, Deserialize)]
pub struct Uploaded(Blob);

#[derive(Serialize, Deserialize)]
pub struct Empty(pub String);

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum JarEvent {
    Labelled(Personal<String>),
    Pictured(Blob),
    #[event(ends)]
    Emptied(String),
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("that label is in use")]
pub struct InUse;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Jar {
    label: Personal<String>,
    picture: Option<Blob>,
}

#[bombay::aggregate(name = "jar", id = u8, event = JarEvent, refusal = InUse, snapshot = 1)]
impl Jar {
    #[command(creates)]
    fn fill(Label(label): Label) -> JarEvent {
        JarEvent::Labelled(label)
    }

    #[command]
    fn photograph(&self, Picture(picture): Picture) -> JarEvent {
        JarEvent::Pictured(picture)
    }

    #[command]
    fn end_upload(&self, Uploaded(picture): Uploaded) -> JarEvent {
        JarEvent::Pictured(picture)
    }

    #[command]
    fn empty(&self, Empty(review): Empty) -> JarEvent {
        JarEvent::Emptied(review)
    }

    #[unique(refusal = InUse)]
    pub fn label(&self) -> &Personal<String> {
        &self.label
    }

    #[blobs(max_bytes = 64, types = ["image/*"], outcome = Uploaded)]
    fn picture(&self) -> Option<&Blob> {
        self.picture.as_ref()
    }

    #[accumulator(max_bytes = 64)]
    pub fn review(_jar: u8, sealed: Sealed) -> Empty {
        Empty(sealed.text)
    }

    #[purge(after = 2 * crate::HOUR)]
    fn may_be_purged(&self) -> Result<(), InUse> {
        Ok(())
    }

    #[apply]
    fn apply(&mut self, event: &JarEvent) {
        match event {
            JarEvent::Labelled(label) => self.label = label.clone(),
            JarEvent::Pictured(picture) => self.picture = Some(picture.clone()),
            JarEvent::Emptied(_) => {}
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Buy(u8);

pub struct Grocer;

#[bombay::effects(name = "grocer", id = String)]
impl Grocer {
    #[effect]
    async fn buy(&self, _shelf: String, Buy(count): Buy) -> Result<u8, EffectError<Never>> {
        Ok(count)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Delivered;

#[bombay::workflow(name = "restock", sends(Grocer: [Buy]), signals(Delivered), children(Unpack))]
pub async fn restock(flow: Flow<Restock>, shelf: String, wanted: u8) -> Result<(), Failed> {
    let count = flow.ask(&shelf, Buy(wanted)).await?;
    flow.signal::<Delivered>().await?;
    flow.child::<Unpack>(&shelf, count).await?;
    flow.sleep(2 * crate::HOUR).await
}

#[bombay::workflow(name = "unpack", sends(Shelf: [Take], Neighbour: [remote::Take]))]
pub async fn unpack(flow: Flow<Unpack>, shelf: String, count: u8) -> Result<(), Failed> {
    flow.transaction().ask(&shelf, Take(0)).await?;
    Ok(flow.ask(&shelf, remote::Take(count)).await?)
}

/// The pantry is its own neighbour, so one bus has both ends of all that passes between services.
#[bombay::remote_target(service = "pantry", name = "shelf", id = String, refusal = TooFew)]
#[command(remote::Take)]
pub struct Neighbour;

pub mod remote {
    #[derive(serde::Serialize, serde::Deserialize)]
    pub struct Take(pub u8);
}

#[derive(Serialize, Deserialize)]
pub struct Stocked(String);

impl Published for Stocked {
    const NAME: &'static str = "stocked";
}

impl Publishes<Shelf, Stocked> for Pantry {
    const TO: &'static [&'static str] = &["pantry"];

    fn publish(recorded: &Recorded<Shelf>) -> Option<Stocked> {
        matches!(recorded.event, ShelfEvent::Put(2)).then(|| Stocked(recorded.id.clone()))
    }
}

impl Accepts<Stocked> for Pantry {
    const FROM: &'static [&'static str] = &["pantry"];

    fn accept(inbound: Inbound<Stocked>, commands: &mut Commands<Self>) -> Result<(), InboxError> {
        commands.send(&inbound.event.0, Take(0));
        Ok(())
    }
}

#[bombay::offer(name = "counts", to = ["pantry"], of = Moves, render = |_, moves| Some(Offered(moves.count)))]
#[derive(Serialize, Deserialize)]
pub struct Offered(u8);

#[bombay::mirror(name = "counts", from = "pantry", key = String)]
#[derive(Serialize, Deserialize)]
pub struct Mirrored(u8);

#[bombay::command_bus(
    routes(Shelf: [Put, Take], Jar: [Label, Picture, Uploaded, Empty]),
    effects(Grocer: [Buy]),
    sagas(Spoilage),
    workflows(Restock, Unpack),
    projections(Moves),
    outbox(Shelf: [Stocked]),
    inbox(Stocked),
    offers(Offered),
    mirrors(Mirrored),
    remotes(Neighbour: [remote::Take]),
    takes("pantry": [Take])
)]
pub struct Pantry;
