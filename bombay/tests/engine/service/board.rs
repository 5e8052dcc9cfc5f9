//! A notice board with a wall for each team, and its members' rights.

use bombay::{BoxError, Recorded, Rows};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Pin {
    /// The notes numbered from here up to `until`.
    pub from: u32,
    pub until: u32,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub struct Unpin(pub u32);

#[derive(Serialize, Deserialize)]
pub struct Admit(pub Option<String>);

#[derive(Serialize, Deserialize)]
pub struct Crash;

#[derive(Serialize, Deserialize)]
pub struct Beg {}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum WallEvent {
    Pinned { from: u32, until: u32, text: String },
    Unpinned(u32),
    Admitted(Option<String>),
    Sampled(Box<super::forms::Sample>),
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("no begging")]
pub struct NotAllowed;

#[derive(Debug, Default)]
pub struct Wall;

#[bombay::aggregate(name = "wall", id = String, event = WallEvent, refusal = NotAllowed, always_exists)]
impl Wall {
    #[command]
    fn pin(&self, Pin { from, until, text }: Pin) -> WallEvent {
        WallEvent::Pinned { from, until, text }
    }

    #[command]
    fn unpin(&self, Unpin(number): Unpin) -> WallEvent {
        WallEvent::Unpinned(number)
    }

    #[command]
    fn admit(&self, Admit(team): Admit) -> WallEvent {
        WallEvent::Admitted(team)
    }

    #[command]
    fn sample(&self, sample: super::forms::Sample) -> WallEvent {
        WallEvent::Sampled(sample.into())
    }

    #[command]
    fn crash(&self, _: Crash) -> WallEvent {
        panic!("a secret detail")
    }

    #[command]
    fn beg(&self, _: Beg) -> Result<WallEvent, NotAllowed> {
        Err(NotAllowed)
    }

    #[apply]
    fn apply(&mut self, _: &WallEvent) {}
}

#[derive(Serialize, Deserialize)]
pub struct Note {
    pub text: String,
}

#[bombay::projection(name = "note", key = (String, u32))]
impl Note {
    #[on(Wall)]
    fn pin(rows: &mut Rows<Self>, Recorded { id, event, .. }: &Recorded<Wall>) -> Result<(), BoxError> {
        match event {
            WallEvent::Pinned { text, .. } if text == "poison" => return Err("a secret detail".into()),
            WallEvent::Pinned { from, until, text } => {
                (*from..*until).for_each(|number| rows.insert(&(id.clone(), number), Self { text: text.clone() }));
            }
            WallEvent::Unpinned(number) => rows.remove(&(id.clone(), *number)),
            _ => {}
        }
        Ok(())
    }
}

/// The team of the principal whose id is the key.
#[derive(Serialize, Deserialize)]
pub struct Membership(pub String);

#[bombay::projection(name = "membership", key = String)]
impl Membership {
    #[on(Wall)]
    fn admit(rows: &mut Rows<Self>, Recorded { id, event, .. }: &Recorded<Wall>) {
        match event {
            WallEvent::Admitted(Some(team)) => rows.insert(id, Self(team.clone())),
            WallEvent::Admitted(None) => rows.remove(id),
            _ => {}
        }
    }
}

#[bombay::command_bus(
    routes(Wall: [Pin, Unpin, Admit, Crash, Beg, super::forms::Sample]),
    projections(Note, Membership, super::forms::Sample),
)]
pub struct Board;

impl Board {
    /// Returns once the projection has the notes.
    pub async fn pin(&self, team: &str, numbers: std::ops::Range<u32>, text: &str) -> u64 {
        let pin = Pin { from: numbers.start, until: numbers.end, text: text.into() };
        let receipt = self.ask(&team.to_owned(), pin).await.unwrap();
        self.settle().await.unwrap();
        receipt.position().get()
    }

    pub async fn admit(&self, member: &str, team: Option<&str>) {
        self.ask(&member.to_owned(), Admit(team.map(Into::into))).await.unwrap();
        self.settle().await.unwrap();
    }
}
