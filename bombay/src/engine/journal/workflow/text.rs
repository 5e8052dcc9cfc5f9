//! A journal's entries in words, for errors, the console and traces.

use std::fmt::{self, Display};

use super::{Arrival, Awaited, End, Ending, Entry, Input, Message, Step};
use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::engine::journal::record::{Body, brief};

fn owner(stream: &[u8]) -> &str {
    stream::parts(stream).map_or("?", |parts| parts.owner)
}

fn ending(ending: &Ending) -> String {
    match ending {
        Ok(value) if codec::tree(value).is_ok_and(|value| value.is_null()) => "returned".into(),
        Ok(value) => format!("returned {}", brief(value)),
        Err(failed) => format!("failed: {failed}"),
    }
}

impl Entry {
    /// The stored name of the entry's record.
    pub(crate) fn name(&self) -> &'static str {
        match (&self.input, &self.end) {
            (Input::Terminated, _) => "Terminated",
            (_, Some(End::Finished(Ok(_)))) => "Finished",
            (_, Some(End::Finished(Err(_)))) => "Failed",
            (Input::Started(_), _) => "Started",
            (Input::Arrived(_), _) => "Received",
            (Input::Fired(_), _) => "Woke",
            (Input::Answered(..) | Input::ChildEnded(..), _) => "Answered",
            (Input::Cancelled, _) => "Cancelled",
            (Input::Late(..), _) => "Late",
        }
    }
}

impl Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.input.fmt(f)?;
        self.changes.iter().try_for_each(|change| write!(f, "; takes the change `{change}`"))?;
        self.opened.iter().try_for_each(|(number, step)| write!(f, "; step {number} is {step}"))?;
        match (&self.input, &self.end) {
            (Input::Terminated, _) | (_, None) => Ok(()),
            (_, Some(End::Finished(result))) => write!(f, "; the workflow {}", ending(result)),
            (_, Some(End::ContinuedAsNew)) => f.write_str("; the workflow continues as new"),
        }
    }
}

impl Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Started(start) => write!(f, "started with {}", brief(&start.input)),
            Self::Arrived(Arrival::Signal(name, value)) => write!(f, "got the signal {name} {}", brief(value)),
            Self::Arrived(Arrival::Event(record)) => {
                let name = Body::of(record).map(|body| body.name).unwrap_or_default();
                write!(f, "got the event {name} of {}, version {}", owner(&record.stream), record.version)
            }
            Self::Fired(step) => write!(f, "the time of step {step} came"),
            Self::Answered(step, outcome) => write!(f, "the call of step {step} {outcome}"),
            Self::ChildEnded(step, result) => write!(f, "the child of step {step} {}", ending(result)),
            Self::Cancelled => f.write_str("was cancelled"),
            Self::Terminated => f.write_str("an operator terminated it"),
            Self::Late(step, command, outcome) => write!(f, "late: `{command}` of step {step} {outcome}"),
        }
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call { target, command, .. } if target.first() == Some(&(StreamKind::Transaction as u8)) => {
                write!(f, "the transaction `{command}`")
            }
            Self::Call { target, command, .. } => write!(f, "the call `{command}` to {}", owner(target)),
            Self::Wait { what, until } => {
                match what {
                    Awaited::Time => f.write_str("a sleep")?,
                    Awaited::Event(aggregate) => write!(f, "a wait for an event of {aggregate}")?,
                    Awaited::Signal(name) => write!(f, "a wait for the signal `{name}`")?,
                }
                until.iter().try_for_each(|until| write!(f, " until {until}"))
            }
            Self::Child(child) => write!(f, "the child {}", owner(child)),
            Self::Spawn(child) => write!(f, "the start of {}", owner(child)),
        }
    }
}

impl Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start(value, _) | Self::Signal(_, value) => f.write_str(&brief(value)),
            Self::ChildEnded(step, result) => write!(f, "the child of step {step} {}", ending(result)),
            Self::Cancel(_) | Self::End => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_bytes::ByteBuf;

    use super::*;
    use crate::Timestamp;
    use crate::domain::failed::Failed;

    fn encoded(value: impl serde::Serialize) -> ByteBuf {
        codec::encode(&value).unwrap().into()
    }

    #[test]
    fn an_entry_is_named_after_how_its_workflow_ends_or_else_after_its_input() {
        let name = |input, ending: Option<Ending>| {
            let (opened, closed, withdrawn, changes) = Default::default();
            let end = ending.map(End::Finished);
            Entry { input, time: Timestamp::MIN, opened, closed, withdrawn, changes, end }.name()
        };
        assert_eq!(name(Input::Fired(1), None), "Woke");
        assert_eq!(name(Input::Fired(1), Some(Ok(encoded(7)))), "Finished");
        assert_eq!(name(Input::Cancelled, None), "Cancelled");
        assert_eq!(name(Input::Cancelled, Some(Err(Failed::Cancelled))), "Failed");
        assert_eq!(name(Input::Terminated, Some(Err(Failed::Terminated))), "Terminated");
    }

    #[test]
    fn a_message_shows_its_value_or_how_the_child_has_ended() {
        let ended = |ending| Message::ChildEnded(3, ending).to_string();
        assert_eq!(ended(Ok(encoded(()))), "the child of step 3 returned");
        assert_eq!(ended(Ok(encoded(7))), "the child of step 3 returned 7");
        assert_eq!(ended(Err(Failed::Cancelled)), "the child of step 3 failed: it was cancelled");
        assert_eq!(Message::Signal("poke".into(), encoded(7)).to_string(), "7");
    }
}
