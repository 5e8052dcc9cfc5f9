//! A workflow's transaction, which is one call whose payload is the list of its commands.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::definition::AskedBy;
use super::futures::{Call, CallRequest, StepHandle};
use super::steps::{CommandType, CommandTypes};
use crate::bus::stream::StreamKind;
use crate::bus::transaction::{TARGET, TARGET_ID, check_length};
use crate::domain::aggregate::{Handles, IdentifiedBy};
use crate::domain::codec;
use crate::domain::failed::CallError;
use crate::domain::key::id_bytes;
use crate::engine::journal::record::StoredCommand;
use crate::{Error, Retry, Stored, Target, TransactionRefusal};

/// Up to 64 commands of the workflow `W` to aggregates, which take effect together or not at all. It comes from
/// [`Flow::transaction`](super::flow::Flow::transaction), and is tried until it is answered, as a [`Call`] is.
///
/// See [`Flow::transaction`](crate::workflow::Flow::transaction) for an example.
#[must_use = "the commands are sent only when the transaction is awaited"]
pub struct Transaction<W> {
    call: Call<(), TransactionRefusal>,
    /// The commands or the first error, until the first poll.
    commands: Option<Result<Vec<(StoredCommand, CommandType)>, Error>>,
    workflow: PhantomData<fn(W)>,
}

impl<W> Transaction<W> {
    pub(super) fn new(step: StepHandle) -> Self {
        Self { call: Call::new(step, Err(Error::NotFound)), commands: Some(Ok(Vec::new())), workflow: PhantomData }
    }

    /// Adds a command to the instance `id`. It is decided on the state that the commands before it leave.
    pub fn ask<C, I>(mut self, id: &I, command: C) -> Self
    where
        C: AskedBy<W, To: IdentifiedBy<I> + Handles<C>> + Stored,
    {
        let add = |mut commands: Vec<_>| {
            check_length(commands.len() + 1)?;
            let (id, payload) = (id_bytes(C::To::id(id))?, codec::encode_command(&command)?);
            let stored = StoredCommand { target: C::To::NAME.into(), id, command: C::To::COMMAND.into(), payload };
            commands.push((stored, CommandType::of::<C>((C::To::COMMAND, C::To::WAS))));
            Ok(commands)
        };
        self.commands = self.commands.map(|commands| commands.and_then(add));
        self
    }

    /// As [`Call::timeout`]. A transaction that is given up has had no effect.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { call: self.call.timeout(limit), ..self }
    }

    /// As [`Call::retry`].
    pub fn retry(self, retry: Retry) -> Self {
        Self { call: self.call.retry(retry), ..self }
    }

    /// As [`Call::shielded`].
    pub fn shielded(self) -> Self {
        Self { call: self.call.shielded(), ..self }
    }
}

fn request(commands: Vec<(StoredCommand, CommandType)>) -> Result<CallRequest, Error> {
    check_length(commands.len())?;
    let (commands, types): (Vec<_>, Vec<_>) = commands.into_iter().unzip();
    let payload = codec::encode(&commands)?;
    codec::check_limits(&payload)?;
    Ok((StreamKind::Transaction.stream(TARGET, TARGET_ID), payload, CommandTypes::Transaction(types)))
}

impl<W> Future for Transaction<W> {
    type Output = Result<(), CallError<TransactionRefusal>>;

    fn poll(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { call, commands, .. } = self.get_mut();
        if let Some(commands) = commands.take() {
            call.request = commands.and_then(request);
        }
        Pin::new(call).poll(task)
    }
}
