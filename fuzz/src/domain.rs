//! A domain that stores every kind of record, and whose own code cannot panic.

use bombay::{Due, Intents, Recorded, Refused, RowError, Rows, Timestamp};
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

#[derive(Default, Serialize, Deserialize)]
pub struct Moves(u8);

#[bombay::projection(name = "moves", key = String)]
impl Moves {
    #[on(Shelf)]
    fn count(rows: &mut Rows<Self>, recorded: &Recorded<Shelf>) -> Result<(), RowError> {
        let row = rows.entry(&recorded.id)?;
        row.0 = row.0.wrapping_add(1);
        Ok(())
    }
}

#[bombay::command_bus(routes(Shelf: [Put, Take]), sagas(Spoilage), projections(Moves))]
pub struct Pantry;
