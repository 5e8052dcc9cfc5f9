//! Many identities on a bus, which announces each rotation once it has stood for a moment.

use core::time::Duration;

use bombay::{CommandError, Due, Intents, Receipt, Recorded, RowError, Rows, Timestamp};
use serde::{Deserialize, Serialize};

use crate::identity::{Accept, CurrentState, Identity, KeyEvent};
use crate::keri::{Kind, Message, Prefix};
use crate::refusal::Refusal;

/// Of several rotations that come closer together than this, only the last is announced.
pub const QUIET: Duration = Duration::from_millis(50);

// ANCHOR: bus
#[bombay::command_bus(
    routes(Identity: [Accept], Bulletin: [Announce]),
    queries(Identity: [CurrentState]),
    sagas(Herald),
    projections(Activity),
)]
pub struct Registry;

impl Registry {
    /// A handler does not see its id, so it is here that a message is tied to the stream of its own prefix.
    pub async fn accept(&self, message: Message) -> Result<Receipt, CommandError<Accept, Refusal>> {
        let prefix = message.prefix;
        self.ask(&prefix, Accept(message)).await
    }
}
// ANCHOR_END: bus

#[derive(Debug, Serialize, Deserialize)]
pub struct Announce {
    pub sn: u64,
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
pub enum BulletinEvent {
    Announced { sn: u64 },
}

/// An identity's own stream may hold only key events, so announcements have another.
#[derive(Debug, Default)]
pub struct Bulletin;

#[bombay::aggregate(name = "bulletin", id = Prefix, event = BulletinEvent, always_exists)]
impl Bulletin {
    #[command]
    fn announce(&self, Announce { sn }: Announce) -> BulletinEvent {
        BulletinEvent::Announced { sn }
    }
}

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum HeraldEvent {
    Noticed { sn: u64, at: Timestamp },
    Stood { sn: u64 },
}

#[derive(Debug, Default)]
pub struct Herald;

#[bombay::saga(name = "herald", key = Prefix, event = HeraldEvent, sends(Bulletin: [Announce]))]
impl Herald {
    #[on(Identity)]
    fn rotated(&self, recorded: &Recorded<Identity>) -> Option<HeraldEvent> {
        let KeyEvent::Accepted(message) = &recorded.event;
        matches!(message.kind, Kind::Rotation { .. })
            .then(|| HeraldEvent::Noticed { sn: message.sn, at: recorded.time() })
    }

    #[deadline]
    fn stood(&self, due: &Due<Announce>) -> HeraldEvent {
        HeraldEvent::Stood { sn: due.sn }
    }

    #[intent]
    fn intent(&self, prefix: &Prefix, event: &HeraldEvent, next: &mut Intents<Self>) {
        match *event {
            HeraldEvent::Noticed { sn, at } => next.set_deadline(at + QUIET, Announce { sn }),
            HeraldEvent::Stood { sn } => next.send(prefix, Announce { sn }),
        }
    }
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub events: u64,
    /// The `sn` of the rotation that was announced last.
    pub announced: Option<u64>,
}

#[bombay::projection(name = "activity", key = Prefix)]
impl Activity {
    #[on(Identity)]
    fn count(rows: &mut Rows<Self>, recorded: &Recorded<Identity>) -> Result<(), RowError> {
        rows.entry(&recorded.id)?.events += 1;
        Ok(())
    }

    #[on(Bulletin)]
    fn note(rows: &mut Rows<Self>, recorded: &Recorded<Bulletin>) -> Result<(), RowError> {
        let BulletinEvent::Announced { sn } = recorded.event;
        rows.entry(&recorded.id)?.announced = Some(sn);
        Ok(())
    }
}
