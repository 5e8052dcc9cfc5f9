//! The identity as an aggregate. Its stream is its key event log: the event with `sn` has version `sn + 1`.

use bombay::Version;
use serde::{Deserialize, Serialize};

use crate::keri::{Kind, Message, Prefix};
use crate::refusal::Refusal;
use crate::rules;
use crate::state::KeyState;

// ANCHOR: aggregate
/// Events are made and signed elsewhere, so there is one command: to accept one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Accept(pub Message);

pub struct CurrentState;

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum KeyEvent {
    Accepted(Message),
}

#[derive(Clone, Debug, Default)]
pub struct Identity(Option<KeyState>);

#[bombay::aggregate(name = "identity", id = Prefix, event = KeyEvent, refusal = Refusal, always_exists)]
impl Identity {
    #[command]
    fn accept(&self, Accept(message): Accept) -> Result<Option<KeyEvent>, Refusal> {
        rules::check_alone(&message)?;
        match &self.0 {
            None => rules::check_inception(&message)?,
            Some(state) if state.said == message.said => return Ok(None),
            Some(state) => rules::check_successor(state, &message)?,
        }
        Ok(Some(KeyEvent::Accepted(message)))
    }

    #[query]
    fn current_state(&self, _: CurrentState) -> Option<KeyState> {
        self.0.clone()
    }

    #[apply]
    fn apply(&mut self, KeyEvent::Accepted(message): &KeyEvent) {
        match (&mut self.0, &message.kind) {
            (Some(state), _) => state.advance(message),
            (None, Kind::Inception { keys, establishment_only, .. }) => {
                self.0 = Some(KeyState::established(message, keys, *establishment_only));
            }
            (None, _) => {}
        }
    }
}
// ANCHOR_END: aggregate

impl Identity {
    /// `None` before the inception.
    pub fn state(&self) -> Option<&KeyState> {
        self.0.as_ref()
    }

    // ANCHOR: version
    /// KERI counts from 0, and a stream from 1.
    pub fn version(&self) -> Version {
        self.state().map_or(Version::ZERO, |state| Version::new(state.sn + 1))
    }
    // ANCHOR_END: version
}
