//! The names of streams: a byte for the kind, the stored name of the aggregate or saga that owns it, a zero, and the
//! id.
//!
//! A stored name holds no zero, so two owners with one id never share a stream. A [tenant]'s prefix goes in front.

use std::sync::Arc;

use crate::Error;
use crate::domain::tenant;

/// What a stream holds. The discriminant is stored as the first byte of the stream's name, so it may not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum StreamKind {
    Aggregate = b'a',
    /// An effect records no events. Its stream name is only a part of the keys of its idempotency records.
    Effect = b'e',
    /// The events of a saga's instance, or the journal of a workflow's.
    Saga = b's',
    /// A stream of notes, each saying that a saga's deadline has fired.
    Deadline = b'd',
    /// A stream of notes, each saying that a saga's command was refused.
    Refusal = b'r',
    /// A stream of notes that hold the calls of one saga or workflow instance to one target.
    Call = b'c',
    /// A stream of notes, each telling a saga or workflow instance how one of its calls has ended.
    Answer = b'n',
    /// A stream of notes for a workflow instance from a caller, its parent or a child, such as "start" or a signal.
    Message = b'm',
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
    /// A transaction's events are in its aggregates' streams. This name is only a part of the keys of its idempotency
    /// record and of its call.
    Transaction = b'x',
    /// A stream of notes, each saying that a tenant has been suspended in this database or released. They belong to no
    /// tenant.
    Tenant = b'o',
    /// A stream of notes for the dead letters of a tenant's live view to refer to, where no event is known.
    View = b'v',
    /// A stream of notes, each saying that a blob's deadline has come.
    Blob = b'b',
    /// A stream of notes, each saying that an accumulator's deadline has come.
    Accumulator = b'u',
    /// A stream of notes for the dead letter of a mirror to refer to. They belong to no tenant.
    Mirror = b'g',
}

impl StreamKind {
    const ALL: [Self; 19] = [
        Self::Aggregate,
        Self::Effect,
        Self::Saga,
        Self::Deadline,
        Self::Refusal,
        Self::Call,
        Self::Answer,
        Self::Message,
        Self::Reactor,
        Self::Tick,
        Self::Told,
        Self::Inbound,
        Self::Rewind,
        Self::Transaction,
        Self::Tenant,
        Self::View,
        Self::Blob,
        Self::Accumulator,
        Self::Mirror,
    ];

    /// Whether `stream`, in any tenant, is of this kind.
    pub(crate) fn is_of(self, stream: &[u8]) -> bool {
        tenant::bare(stream).first() == Some(&(self as u8))
    }

    /// The bytes that the bare name of every stream of this kind and owner starts with.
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
        let (kind, rest) = tenant::bare(stream).split_first()?;
        let kind = StreamKind::ALL.into_iter().find(|known| *known as u8 == *kind)?;
        let (owner, id) = rest.split_at(rest.iter().position(|byte| *byte == 0)?);
        Some(Parts { kind, owner: str::from_utf8(owner).ok()?, id: &id[1..] })
    };
    split().ok_or_else(|| Error::Unreadable(format!("the stream name `{}`", stream.escape_ascii())))
}

/// The stream of the notes of this `kind` that go to the saga or workflow instance with the stream `instance`.
pub(crate) fn notes_for(kind: StreamKind, instance: &[u8]) -> Vec<u8> {
    let (prefix, bare) = tenant::split(instance);
    [prefix, &[kind as u8], bare.get(1..).unwrap_or_default()].concat()
}

/// The stream of the calls that the instance `sender` makes to the bare stream `target`.
pub(crate) fn calls(sender: &[u8], target: &[u8]) -> Vec<u8> {
    [&notes_for(StreamKind::Call, sender), target, &(target.len() as u16).to_be_bytes()].concat()
}

/// Splits a stream of [`calls`], or the id in it, into its sender's part and its target's stream.
pub(crate) fn split_calls(calls: &[u8]) -> (&[u8], &[u8]) {
    let split = calls
        .split_last_chunk()
        .and_then(|(both, length)| both.split_at_checked(both.len().checked_sub(u16::from_be_bytes(*length).into())?));
    split.unwrap_or((calls, &[]))
}

/// The stream of the aggregate, saga or workflow instance that the records of `stream` belong to, if there is one.
pub(crate) fn instance_of(stream: &[u8]) -> Option<Vec<u8>> {
    let (prefix, Parts { kind, owner, id }) = (tenant::split(stream).0, parts(stream).ok()?);
    let bare = match kind {
        StreamKind::Aggregate | StreamKind::Accumulator => StreamKind::Aggregate.stream(owner, id),
        StreamKind::Saga | StreamKind::Deadline | StreamKind::Refusal | StreamKind::Answer | StreamKind::Message => {
            StreamKind::Saga.stream(owner, id)
        }
        StreamKind::Call => StreamKind::Saga.stream(owner, split_calls(id).0),
        StreamKind::Reactor | StreamKind::Told => id.into(),
        _ => return None,
    };
    Some([prefix, &bare].concat())
}

pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    if plain && (1..=64).contains(&name.len()) {
        return Ok(());
    }
    Err(Error::Wiring(format!("the stored name `{name}` must be 1 to 64 letters, digits, `_`, `-` or `.`")))
}
