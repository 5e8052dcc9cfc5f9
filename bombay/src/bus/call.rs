//! [`Call`], a command that is being sent. A caller, a saga, a schedule, the inbox and another node all build theirs
//! with [`Call::new`].

use std::any::TypeId;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bombay_runtime::platform::Shared;
use serde::{Deserialize, Serialize};

use super::stream::{StreamId, StreamKind};
use super::{lineage, transaction};
use crate::domain::codec;
use crate::domain::form::RefusalForm;
use crate::domain::metadata::Lineage;
use crate::domain::order::Incarnation;
use crate::domain::personal::keys::Keys;
use crate::domain::personal::stored;
use crate::domain::sender::{self, Facts};
use crate::domain::tenant::{self, Tenant};
use crate::{CommandId, Error, Metadata, Position, Retry, Stored, Timestamp, Version};

/// What the bus knows of one type of command.
#[derive(Clone, Copy)]
pub(crate) struct Signature {
    pub(crate) kind: StreamKind,
    pub(crate) target: &'static str,
    pub(crate) command: &'static str,
    /// The names under which earlier releases stored the command.
    pub(crate) was: &'static [&'static str],
    pub(crate) type_id: TypeId,
    /// A hash of the structure of the command's type, by which an idempotency record tells that the type has changed.
    pub(crate) shape: u32,
    pub(crate) id_text: fn(&[u8]) -> String,
    /// Whether bytes from another process are a well-formed id of the target.
    #[cfg_attr(not(feature = "multi-thread"), expect(dead_code))]
    pub(crate) is_id: fn(&[u8]) -> bool,
    /// The retry policy of a call that has none of its own.
    pub(crate) retry: Retry,
    /// How long an effect's handler may run. It is zero for any other target.
    #[cfg_attr(not(any(feature = "cluster", feature = "simulation")), expect(dead_code))]
    pub(crate) time_limit: Duration,
    pub(crate) refusal: RefusalForm,
}

impl Signature {
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.command == name || self.was.contains(&name)
    }

    /// Fails unless an `id` and a `payload` from another process are fit to be sent to the target.
    #[cfg(feature = "multi-thread")]
    pub(crate) fn check(&self, id: &[u8], payload: &[u8]) -> Result<(), Error> {
        crate::domain::key::check_id(id)?;
        if !(self.is_id)(id) {
            return Err(Error::Invalid(format!("`{}` is not an id of `{}`", id.escape_ascii(), self.target)));
        }
        codec::check_limits(payload)
    }
}

/// Who sent a command.
///
/// See [`Authorize`](crate::intercept::Authorize) for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The application, through `ask` or `tell`.
    Caller,
    /// The saga, pure reactor or workflow with this stored name. The name is empty if another node forwarded the
    /// command for one that this node's bus does not have.
    Saga(&'static str),
    /// A schedule whose time came.
    Schedule,
    /// The inbox, for an integration event from another service.
    Inbox,
    /// Bombay, to tell an aggregate how the upload of one of its blobs has ended.
    Blob,
    /// Bombay, to give an aggregate the text of an accumulator that is being sealed.
    Accumulator,
    /// Another service, whose name is in the command's principal.
    Service,
}

/// The data that is sent along with a command: its id, who sent it, and what caused it.
#[derive(Clone)]
pub(crate) struct Envelope {
    pub(crate) id: CommandId,
    pub(crate) tenant: Tenant,
    pub(crate) origin: Origin,
    pub(crate) principal: Option<String>,
    pub(crate) facts: Option<Arc<Facts>>,
    pub(crate) lineage: Lineage,
    /// The logical clock of the command's cause. The command's events are stamped above it.
    pub(crate) after_hlc: u64,
    /// The store's incarnation in which the command's cause was read. In any other, that record may be gone.
    pub(crate) incarnation: Option<Incarnation>,
    /// The time of imported history, which its events get in place of the clock's.
    pub(crate) time: Option<Timestamp>,
    /// Set if the sender is told of the answer by a note in the log.
    pub(crate) reply_to: Option<Box<ReplyTo>>,
    /// The command's index within its transaction, if it is in one.
    pub(crate) part: Option<u8>,
    /// Set for a command from a blob or an accumulator, whose record changes in the command's own commit.
    pub(crate) swap: Option<Box<Swap>>,
}

/// A change to a record that is stored if its command is accepted. The command conflicts unless the record is as `from`
/// has it. The fields are part of the wire format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Swap {
    /// The record's bare key, in the table that the command's [`Origin`] stands for.
    #[serde(with = "serde_bytes")]
    pub(crate) key: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub(crate) from: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub(crate) to: Vec<u8>,
}

/// A command of a transaction: its signature, its target's id and its encoding.
pub(crate) type Part = (Signature, Vec<u8>, Vec<u8>);

/// Whom the answer to a call goes to. Its fields are part of the stored format and of the wire format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ReplyTo {
    /// The bare stream of the saga or workflow instance that has made the call.
    #[serde(with = "serde_bytes")]
    pub(crate) sender: Vec<u8>,
    pub(crate) asker: Asker,
    /// When the call's time limit passes.
    pub(crate) give_up_at: Option<Timestamp>,
}

/// The part of a saga or workflow instance that has made a call.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Asker {
    /// A saga's event with this version.
    Event(Version),
    /// A workflow's step with this number.
    Step(u64),
}

impl Envelope {
    /// The envelope of a command that follows from no record.
    pub(crate) fn of_caller(id: CommandId, tenant: Tenant, principal: Option<String>, lineage: Lineage) -> Self {
        let (facts, after_hlc, incarnation, time, reply_to, part, swap) = Default::default();
        Self {
            id,
            tenant,
            origin: Origin::Caller,
            principal,
            facts,
            lineage,
            after_hlc,
            incarnation,
            time,
            reply_to,
            part,
            swap,
        }
    }

    /// The envelope of a command that follows from the record at `position`, whose metadata is `cause`.
    pub(crate) fn caused_by(
        position: Position,
        cause: &Metadata,
        incarnation: Incarnation,
        origin: Origin,
        id: CommandId,
    ) -> Self {
        Self {
            origin,
            after_hlc: cause.hlc,
            incarnation: Some(incarnation),
            time: cause.is_imported().then_some(cause.time),
            ..Self::of_caller(id, cause.tenant.clone(), cause.principal.clone(), lineage::caused_by(position, cause))
        }
    }
}

/// A command as an interceptor sees it.
///
/// See [`Authorize`](crate::intercept::Authorize) for an example.
#[derive(Clone)]
pub struct Call(Shared<Inner>);

struct Inner {
    signature: Signature,
    stream: StreamId,
    payload: Vec<u8>,
    envelope: Envelope,
    /// The commands of a transaction. Any other call has none.
    parts: Vec<Call>,
    /// What opens the personal values of the command for an interceptor.
    keys: OnceLock<Keys>,
    id_is_new: AtomicBool,
    is_admitted: AtomicBool,
    is_with_interceptor: AtomicBool,
    /// The call that this one is a copy of, if it was made for one attempt.
    original: Option<Call>,
}

impl Call {
    /// A call of the encoded command `payload` to the instance `target_id`.
    pub(crate) fn new(signature: Signature, target_id: &[u8], payload: Vec<u8>, envelope: Envelope) -> Self {
        let stream = envelope.tenant.key(signature.kind.stream(signature.target, target_id)).into();
        Self::of_stream(signature, stream, payload, envelope, Vec::new(), None)
    }

    /// A call of all `commands` in one commit.
    pub(crate) fn transaction(commands: Vec<Part>, envelope: Envelope) -> Result<Self, Error> {
        transaction::check_length(commands.len())?;
        let bytes = commands.iter().map(|(.., payload)| payload.len()).sum();
        if bytes > codec::MAX_BYTES {
            return Err(Error::TooLarge(bytes));
        }
        let parts = (0..).zip(commands).map(|(index, (signature, id, payload))| {
            Self::new(signature, &id, payload, Envelope { part: Some(index), reply_to: None, ..envelope.clone() })
        });
        let stream = StreamKind::Transaction.stream(transaction::TARGET, transaction::TARGET_ID);
        let (parts, stream) = (parts.collect(), envelope.tenant.key(stream).into());
        Ok(Self::of_stream(transaction::signature(), stream, Vec::new(), envelope, parts, None))
    }

    fn of_stream(
        signature: Signature,
        stream: StreamId,
        payload: Vec<u8>,
        envelope: Envelope,
        parts: Vec<Self>,
        original: Option<Self>,
    ) -> Self {
        let (id_is_new, is_admitted, is_with_interceptor) = Default::default();
        Self(Shared::new(Inner {
            signature,
            stream,
            payload,
            envelope,
            parts,
            keys: OnceLock::new(),
            id_is_new,
            is_admitted,
            is_with_interceptor,
            original,
        }))
    }

    /// Says whether the command's id was just generated. If so it cannot be a repeat, which saves a read of the store.
    pub(crate) fn with_new_id(self, id_is_new: bool) -> Self {
        self.0.id_is_new.store(id_is_new, Relaxed);
        self
    }

    /// A copy of the call for one attempt at delivering it. To [`admit`](Self::admit) the copy does not admit `self`,
    /// so a `tell` does not return while the command may still need another attempt.
    #[cfg(any(feature = "cluster", feature = "simulation"))]
    pub(crate) fn for_attempt(&self) -> Self {
        let Inner { signature, stream, payload, envelope, parts, .. } = &*self.0;
        Self::of_stream(
            *signature,
            stream.clone(),
            payload.clone(),
            envelope.clone(),
            parts.clone(),
            Some(self.clone()),
        )
        .with_new_id(self.take_id_is_new())
    }

    /// The same call with another encoding of its command, and other `parts`.
    pub(crate) fn with_content(&self, payload: Vec<u8>, parts: Vec<Self>) -> Self {
        let Inner { signature, stream, envelope, .. } = &*self.0;
        Self::of_stream(*signature, stream.clone(), payload, envelope.clone(), parts, None)
            .with_new_id(self.take_id_is_new())
    }

    /// The encodings of its command, or of all commands of a transaction.
    pub(crate) fn payloads(&self) -> impl Iterator<Item = &[u8]> {
        [self].into_iter().chain(self.parts()).map(Self::payload)
    }

    pub(crate) fn needs_sealing(&self) -> bool {
        self.payloads().any(stored::has_plain)
    }

    pub(crate) fn set_keys(&self, keys: &Keys) {
        [self].into_iter().chain(self.parts()).for_each(|call| _ = call.0.keys.set(keys.clone()));
    }

    /// The stored name of the aggregate, effect or workflow that the command is sent to.
    pub fn target(&self) -> &'static str {
        self.0.signature.target
    }

    /// The id of the instance that the command is sent to, as text.
    pub fn target_id(&self) -> String {
        (self.0.signature.id_text)(self.target_id_bytes())
    }

    /// The command's stored name.
    pub fn name(&self) -> &'static str {
        self.0.signature.command
    }

    /// A copy of the command, if it is a `C`.
    pub fn command<C: Stored>(&self) -> Option<C> {
        let keys = self.0.keys.get().cloned().unwrap_or_default();
        (self.0.signature.type_id == TypeId::of::<C>()).then(|| keys.decode(&self.0.payload).ok())?
    }

    /// The command's id.
    pub fn id(&self) -> &CommandId {
        &self.0.envelope.id
    }

    /// The name of the tenant that the command is sent in, unless that is the default one.
    pub fn tenant(&self) -> Option<&str> {
        self.0.envelope.tenant.name()
    }

    /// Who sent the command.
    pub fn origin(&self) -> Origin {
        self.0.envelope.origin
    }

    /// On whose behalf the command was sent. A saga's commands have no principal.
    pub fn principal(&self) -> Option<&str> {
        self.0.envelope.principal.as_deref()
    }

    /// The principal's fact with this name.
    pub fn fact(&self, name: &str) -> Option<&str> {
        self.all_facts()?.get(name).map(String::as_str)
    }

    /// All values of the principal's fact with this name, as [`Sender::facts`](crate::Sender::facts) gives them.
    pub fn facts(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        sender::values(self.all_facts(), name)
    }

    pub(crate) fn all_facts(&self) -> Option<&Facts> {
        self.0.envelope.facts.as_deref()
    }

    pub(crate) fn is_transaction(&self) -> bool {
        !self.0.parts.is_empty()
    }

    pub(crate) fn parts(&self) -> &[Self] {
        &self.0.parts
    }

    pub(crate) fn signature(&self) -> &Signature {
        &self.0.signature
    }

    pub(crate) fn stream(&self) -> &StreamId {
        &self.0.stream
    }

    pub(crate) fn target_id_bytes(&self) -> &[u8] {
        &tenant::bare(&self.0.stream)[self.target().len() + 2..]
    }

    pub(crate) fn payload(&self) -> &[u8] {
        &self.0.payload
    }

    pub(crate) fn envelope(&self) -> &Envelope {
        &self.0.envelope
    }

    /// Fails if the command follows from a record that was read in another incarnation of the store than `now`. The
    /// sender then reads the log again, and sends the command again if its record is still there.
    pub(crate) fn check_incarnation(&self, now: Incarnation) -> Result<(), Error> {
        match self.0.envelope.incarnation {
            Some(sent_in) if sent_in != now => Err(Error::Store("it has been restarted or restored".into())),
            _ => Ok(()),
        }
    }

    /// Whether the command's id was just generated. This returns true at most once, since a second attempt at the
    /// command may be a repeat.
    pub(crate) fn take_id_is_new(&self) -> bool {
        self.0.id_is_new.swap(false, Relaxed)
    }

    /// Notes that the command has its place in its target's queue, so that a `tell` can return.
    pub(crate) fn admit(&self) {
        self.0.is_admitted.store(true, Relaxed);
    }

    pub(crate) fn is_admitted(&self) -> bool {
        self.0.is_admitted.load(Relaxed)
    }

    /// Whether the command is waiting for an interceptor on this node, and not for its handler or another node.
    pub(crate) fn is_with_interceptor(&self) -> bool {
        self.0.is_with_interceptor.load(Relaxed)
    }

    /// Sets [`is_with_interceptor`](Self::is_with_interceptor), until the returned guard is dropped.
    pub(crate) fn set_with_interceptor(&self, value: bool) -> impl Drop {
        struct Restore<'a>(&'a AtomicBool, bool);

        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.store(self.1, Relaxed);
            }
        }

        let flag = &self.0.original.as_ref().unwrap_or(self).0.is_with_interceptor;
        flag.store(value, Relaxed);
        Restore(flag, !value)
    }
}
