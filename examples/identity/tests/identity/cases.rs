//! The logs that keripy made and judged.

use bombay::nexus::{AggregateState, Handle};
use identity::identity::{Accept, Identity};
use identity::keri::Message;
use identity::refusal::Refusal;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
pub struct Case {
    pub case: String,
    pub messages: Vec<String>,
    pub state: Value,
}

pub fn all() -> Vec<Case> {
    let files = [include_str!("../keri-logs.json"), include_str!("../edge-logs.json")];
    files.iter().flat_map(|file| serde_json::from_str::<Vec<Case>>(file).unwrap()).collect()
}

pub fn texts(name: &str) -> Vec<String> {
    all().into_iter().find(|case| case.case == name).expect(name).messages
}

pub fn messages(name: &str) -> Vec<Message> {
    texts(name).iter().map(|text| text.parse().unwrap()).collect()
}

/// Decides through the kernel, and applies what was decided.
pub fn offer(identity: &mut Identity, message: Message) -> Result<(), Refusal> {
    for event in Identity::handle(identity, Accept(message))?.iter().flatten() {
        *identity = AggregateState::apply(std::mem::take(identity), event);
    }
    Ok(())
}
