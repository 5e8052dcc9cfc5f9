//! Version 1 of the actors' wire format, as the book's "Remote actors" gives it. Unknown keys are ignored.

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;

use super::cbor::{self, Fields, malformed, plain};
use super::{Ended, Rejection};

const VERSION: u64 = 1;
pub(super) const DEFAULT_WAIT: Duration = Duration::from_secs(10);
pub(super) const MAX_WAIT: Duration = Duration::from_secs(600);
/// The most bytes that a frame may take besides its payload.
const MAX_ENVELOPE: usize = 4096;
const MAX_DETAIL: usize = 1024;

pub(super) struct Request<'a> {
    /// How long the node may take to answer.
    pub wait: Duration,
    pub body: Body<'a>,
}

pub(super) enum Body<'a> {
    Message {
        name: String,
        args: Option<&'a [u8]>,
    },
    /// A request to watch an actor. The number is the id from an earlier `Response::Alive`, which distinguishes that
    /// actor from a later one under the same name. With 0, the request watches whichever actor has the name now.
    Watch(u64),
}

impl<'a> Request<'a> {
    pub fn encode(&self) -> Vec<u8> {
        let wait = plain(self.wait.as_millis() as u64);
        match &self.body {
            Body::Message { name, args: Some(args) } => {
                frame(&[("wait", &wait), ("msg", &plain(&**name)), ("args", args)])
            }
            Body::Message { name, args: None } => frame(&[("wait", &wait), ("msg", &plain(&**name))]),
            Body::Watch(serving) => frame(&[("wait", &wait), ("watch", &plain(serving))]),
        }
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self, Rejection> {
        let fields = open(bytes)?;
        let wait = fields.get("wait")?.map_or(DEFAULT_WAIT, Duration::from_millis).min(MAX_WAIT);
        let args = fields.raw("args");
        args.map(cbor::check_size).transpose()?;
        let body = match (fields.get("msg")?, fields.get("watch")?) {
            (Some(name), None) => Body::Message { name, args },
            (None, Some(serving)) => Body::Watch(serving),
            _ => return Err(malformed("a frame has either `msg` or `watch`")),
        };
        Ok(Self { wait, body })
    }
}

pub(super) enum Response {
    Accepted,
    Answered(Vec<u8>),
    Rejected(Rejection),
    NoReply,
    TimedOut,
    BadAnswer(String),
    Alive(u64),
    Ended(Ended),
}

impl Response {
    pub fn encode(&self) -> Vec<u8> {
        let (status, extra) = match self {
            Self::Accepted => ("accepted", None),
            Self::Answered(value) => ("answered", Some(("value", value.clone()))),
            Self::Rejected(rejection) => {
                let (code, text) = match rejection {
                    Rejection::Malformed(text) => (code(rejection), text.clone()),
                    _ => (code(rejection), rejection.to_string()),
                };
                let (key, text) = detail(&text);
                return frame(&[("status", &plain("rejected")), ("code", &plain(code)), (key, &text)]);
            }
            Self::NoReply => ("no-reply", None),
            Self::TimedOut => ("timed-out", None),
            Self::BadAnswer(text) => ("bad-answer", Some(detail(text))),
            Self::Alive(serving) => ("alive", Some(("serving", plain(serving)))),
            Self::Ended(Ended::Stopped) => ("stopped", None),
            Self::Ended(Ended::Failed(text)) => ("failed", Some(detail(text))),
            Self::Ended(Ended::Unreachable) => ("withdrawn", None),
        };
        match extra {
            Some((key, value)) => frame(&[("status", &plain(status)), (key, &value)]),
            None => frame(&[("status", &plain(status))]),
        }
    }

    /// Returns `None` if the response cannot be read. The request may or may not have taken effect then.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let fields = open(bytes).ok()?;
        let text = |key| fields.get::<String>(key).ok().flatten().unwrap_or_default();
        Some(match &*text("status") {
            "accepted" => Self::Accepted,
            "answered" => Self::Answered(fields.raw("value")?.into()),
            "rejected" => Self::Rejected(rejection(&text("code"), text("detail"))),
            "no-reply" => Self::NoReply,
            "timed-out" => Self::TimedOut,
            "bad-answer" => Self::BadAnswer(text("detail")),
            "alive" => Self::Alive(fields.get("serving").ok()??),
            "stopped" => Self::Ended(Ended::Stopped),
            "failed" => Self::Ended(Ended::Failed(text("detail"))),
            "withdrawn" => Self::Ended(Ended::Unreachable),
            _ => return None,
        })
    }
}

fn code(rejection: &Rejection) -> &'static str {
    match rejection {
        Rejection::Unreachable => "absent",
        Rejection::Busy => "busy",
        Rejection::Stopped => "stopped",
        Rejection::UnknownMessage => "unknown-message",
        Rejection::Version => "version",
        Rejection::Malformed(_) => "malformed",
        Rejection::TooLarge => "too-large",
        Rejection::TooDeep => "too-deep",
    }
}

fn rejection(wanted: &str, detail: String) -> Rejection {
    use Rejection::*;
    let known = [Unreachable, Busy, Stopped, UnknownMessage, Version, TooLarge, TooDeep];
    known.into_iter().find(|rejection| code(rejection) == wanted).unwrap_or(Malformed(detail))
}

fn detail(text: &str) -> (&'static str, Vec<u8>) {
    ("detail", plain(&text[..text.floor_char_boundary(MAX_DETAIL)]))
}

fn frame(fields: &[(&str, &[u8])]) -> Vec<u8> {
    cbor::map(&[&[("v", &*plain(VERSION))], fields].concat())
}

fn open(bytes: &[u8]) -> Result<Fields<'_>, Rejection> {
    if bytes.len() > cbor::MAX_BYTES + MAX_ENVELOPE {
        return Err(Rejection::TooLarge);
    }
    let fields = Fields::of(bytes)?;
    match fields.get::<u64>("v")? {
        Some(VERSION) => Ok(fields),
        Some(_) => Err(Rejection::Version),
        None => Err(malformed("a frame has a version, `v`")),
    }
}
