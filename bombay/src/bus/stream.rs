//! The names of streams: a byte for the kind, the stored name of the aggregate or saga that owns it, a zero, and the
//! id.
//!
//! A stored name holds no zero, so two owners with one id never share a stream.

use std::sync::Arc;

use crate::Error;

/// What a stream holds. The discriminant is stored as the first byte of the stream's name, so it may not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum StreamKind {
    Aggregate = b'a',
    /// An effect records no events. Its stream name is only a part of the keys of its idempotency records.
    Effect = b'e',
    Saga = b's',
    /// A stream of notes, each saying that a saga's deadline has fired.
    Deadline = b'd',
    /// A stream of notes, each saying that a saga's command was refused.
    Refusal = b'r',
    /// A stream of notes that hold a pure reactor's commands.
    Reactor = b'p',
    /// A stream of notes, each holding a scheduled command whose time has come.
    Tick = b't',
    /// A stream of notes, each holding a command that was sent with `tell` and failed.
    Told = b'f',
    /// A stream of notes that hold integration events from another service.
    Inbound = b'i',
    /// A stream of notes, each saying that the log has gone back.
    Rewind = b'w',
}

impl StreamKind {
    const ALL: [Self; 10] = [
        Self::Aggregate,
        Self::Effect,
        Self::Saga,
        Self::Deadline,
        Self::Refusal,
        Self::Reactor,
        Self::Tick,
        Self::Told,
        Self::Inbound,
        Self::Rewind,
    ];

    /// The bytes that the name of every stream of this kind and owner starts with.
    pub(crate) fn prefix(self, owner: &str) -> Vec<u8> {
        self.stream(owner, &[])
    }

    pub(crate) fn stream(self, owner: &str, id: &[u8]) -> Vec<u8> {
        [&[self as u8], owner.as_bytes(), &[0], id].concat()
    }
}

pub(crate) type StreamId = Arc<[u8]>;

pub(crate) struct Parts<'a> {
    pub(crate) kind: StreamKind,
    pub(crate) owner: &'a str,
    pub(crate) id: &'a [u8],
}

pub(crate) fn parts(stream: &[u8]) -> Result<Parts<'_>, Error> {
    let split = || {
        let (kind, rest) = stream.split_first()?;
        let kind = StreamKind::ALL.into_iter().find(|known| *known as u8 == *kind)?;
        let (owner, id) = rest.split_at(rest.iter().position(|byte| *byte == 0)?);
        Some(Parts { kind, owner: str::from_utf8(owner).ok()?, id: &id[1..] })
    };
    split().ok_or_else(|| Error::Unreadable(format!("the stream name `{}`", stream.escape_ascii())))
}

pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    if plain && (1..=64).contains(&name.len()) {
        return Ok(());
    }
    Err(Error::Wiring(format!("the stored name `{name}` must be 1 to 64 letters, digits, `_`, `-` or `.`")))
}
