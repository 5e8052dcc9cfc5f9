//! How a command or a control request ended, in the form that is sent over the network.

use serde::{Deserialize, Serialize};

use super::error::WireError;
use crate::bus::answer::{Failure, Outcome, StoredRefusal};
use crate::bus::stream::StreamId;
use crate::cluster::control::Report;
use crate::engine::command::activity;
use crate::engine::consumer::changes::Changes;
use crate::engine::node::control::ControlReply;
use crate::{ConsumerStatus, Error, Position, Reason, Receipt, Version};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Accepted {
        version: Version,
        position: Position,
        events: u32,
        repeat: bool,
        #[serde(default, with = "serde_bytes", skip_serializing_if = "<[u8]>::is_empty")]
        value: Box<[u8]>,
    },
    Refused {
        code: Code,
        text: String,
        #[serde(default, with = "serde_bytes")]
        body: Vec<u8>,
    },
    NotSent(WireError),
    Unknown(WireError),
    Report(Option<Vec<Status>>),
    Changes(Changes),
    Activity(Vec<activity::Report>),
    /// The indices of the streams that a node has not reserved.
    Reserved(Vec<usize>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Code {
    Domain,
    NotFound,
    KeyReused,
    Ended,
    /// A code that a later release has added.
    #[serde(other)]
    Other,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    name: String,
    position: Position,
    lag: u64,
    parked: usize,
    trouble: Option<WireError>,
}

fn wrong_kind() -> Error {
    Error::Unreadable("the answer: it is to another kind of request".into())
}

impl Answer {
    pub(crate) fn of(outcome: Outcome) -> Self {
        match outcome {
            Ok(Receipt { version, position, events, repeat, value, .. }) => {
                Self::Accepted { version, position, events, repeat, value }
            }
            Err(Failure::NotSent(error)) => Self::NotSent(error.into()),
            Err(Failure::Unknown(error)) => Self::Unknown(error.into()),
            Err(Failure::Refused(reason)) => {
                let text = reason.to_string();
                let (code, body) = match reason {
                    Reason::Domain(refusal) => (Code::Domain, refusal.payload),
                    Reason::NotFound => (Code::NotFound, Vec::new()),
                    Reason::KeyReused => (Code::KeyReused, Vec::new()),
                    Reason::Ended => (Code::Ended, Vec::new()),
                };
                Self::Refused { code, text, body }
            }
        }
    }

    pub(crate) fn into_outcome(self, stream: &StreamId) -> Outcome {
        Err(match self {
            Self::Accepted { version, position, events, repeat, value } => {
                return Ok(Receipt { version, position, events, repeat, value, ..Receipt::without_events(stream) });
            }
            Self::Refused { code, text, body } => Failure::Refused(match code {
                Code::Domain => Reason::Domain(StoredRefusal { text, payload: body, keys: Default::default() }),
                Code::NotFound => Reason::NotFound,
                Code::KeyReused => Reason::KeyReused,
                Code::Ended => Reason::Ended,
                Code::Other => return Err(Error::Invalid(text).into()),
            }),
            Self::NotSent(fault) => Failure::NotSent(fault.into()),
            Self::Unknown(fault) => Failure::Unknown(fault.into()),
            Self::Report(_) | Self::Changes(_) | Self::Activity(_) | Self::Reserved(_) => {
                Failure::Unknown(wrong_kind())
            }
        })
    }

    pub(crate) fn report(report: Report) -> Self {
        let status = |ConsumerStatus { name, position, lag, parked, trouble, .. }| Status {
            name,
            position,
            lag,
            parked,
            trouble: trouble.map(Into::into),
        };
        match report {
            Some(ControlReply { changes: Some(changes), .. }) => Self::Changes(changes),
            Some(ControlReply { activity, .. }) if !activity.is_empty() => Self::Activity(activity),
            report => Self::Report(report.map(|found| found.consumers.into_iter().map(status).collect())),
        }
    }

    pub(crate) fn into_report(self) -> Result<Report, Error> {
        let status = |Status { name, position, lag, parked, trouble }| ConsumerStatus {
            name,
            database: String::new(),
            position,
            lag,
            parked,
            trouble: trouble.map(Into::into),
        };
        match self {
            Self::Report(report) => Ok(report.map(|all| ControlReply {
                consumers: all.into_iter().map(status).collect(),
                ..ControlReply::default()
            })),
            Self::Changes(changes) => Ok(Some(ControlReply { changes: Some(changes), ..ControlReply::default() })),
            Self::Activity(activity) => Ok(Some(ControlReply { activity, ..ControlReply::default() })),
            Self::NotSent(fault) | Self::Unknown(fault) => Err(fault.into()),
            Self::Accepted { .. } | Self::Refused { .. } | Self::Reserved(_) => Err(wrong_kind()),
        }
    }

    pub(crate) fn into_reserved(self) -> Result<Vec<usize>, Error> {
        match self {
            Self::Reserved(left_out) => Ok(left_out),
            Self::NotSent(fault) | Self::Unknown(fault) => Err(fault.into()),
            _ => Err(wrong_kind()),
        }
    }
}
