//! Sending several commands in one commit.

use std::any::{TypeId, type_name};
use std::marker::PhantomData;

use bombay_runtime::platform::BoxFuture;

use super::request::Header;
use crate::bus::call::{Call, Part};
use crate::bus::transaction::{KnownForm, check_length};
use crate::domain::aggregate::IdentifiedBy;
use crate::domain::codec;
use crate::domain::key::id_bytes;
use crate::engine::tenant::tenancy::Tenancy;
use crate::engine::wiring::HandledBy;
use crate::{Aggregate, CommandError, CommandId, Error, Reason, Receipt, Stored, TransactionRefusal};

/// Up to 64 commands to aggregates of the bus `B`, which take effect together or not at all. It comes from
/// [`Bus::transaction`](crate::Bus::transaction). Awaiting it sends the commands, and gives a receipt for each.
///
/// See [`Bus::transaction`](crate::Bus::transaction) for an example, and
/// [`TransactionRefusal`] for one that is refused.
///
/// # Cancel safety
///
/// Once it has been polled, the commands may take effect even if the future is dropped. Give the transaction an
/// [`id`](Self::id) to be able to send it again safely.
#[must_use = "the commands are sent only when the transaction is awaited"]
pub struct Transaction<'a, B> {
    tenancy: &'a Tenancy,
    /// The commands, or the first error.
    commands: Result<Vec<Part>, Error>,
    pub(crate) header: Header,
    bus: PhantomData<fn(B)>,
}

impl<'a, B> Transaction<'a, B> {
    pub(super) fn new(tenancy: &'a Tenancy) -> Self {
        Self { tenancy, commands: Ok(Vec::new()), header: Header::new(), bus: PhantomData }
    }

    /// Adds a command to the instance `id`. It is decided on the state that the commands before it leave.
    pub fn ask<C, I>(mut self, id: &I, command: C) -> Self
    where
        C: HandledBy<B, Target: IdentifiedBy<I> + Aggregate> + Stored,
    {
        self.commands = self.commands.and_then(|mut commands| {
            check_length(commands.len() + 1)?;
            let signature = self.tenancy.first.router.by_type(TypeId::of::<C>(), type_name::<C>())?;
            commands.push((signature, id_bytes(C::Target::id(id))?, codec::encode_command(&command)?));
            Ok(commands)
        });
        self
    }

    /// Sets the transaction's id, of 1 to 512 bytes. If the same commands are sent again under this id, they get the
    /// first answer and have no second effect. All transactions share one set of ids.
    pub fn id(mut self, id: impl Into<CommandId>) -> Self {
        self.header.id = Some(id.into());
        self
    }

    /// As [`Request::principal`](crate::Request::principal), for all the commands.
    pub fn principal(mut self, principal: impl Into<String>) -> Self {
        self.header.set_principal(principal.into());
        self
    }

    /// As [`Request::fact`](crate::Request::fact), for all the commands.
    pub fn fact(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.header.add_fact(name.into(), value.into());
        self
    }

    /// As [`Request::trace`](crate::Request::trace), for all the commands.
    pub fn trace(mut self, trace_id: u128, span_id: u64) -> Self {
        self.header.trace = Some((trace_id, span_id));
        self
    }

    fn into_call(mut self) -> Result<Call, Error> {
        let (envelope, id_is_new) = self.header.take_envelope(self.tenancy)?;
        Ok(Call::transaction(self.commands?, envelope)?.with_new_id(id_is_new))
    }
}

impl<'a, B> IntoFuture for Transaction<'a, B> {
    type Output = Result<Vec<Receipt>, CommandError<(), TransactionRefusal>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let (tenancy, call) = (self.tenancy, self.into_call());
        Box::pin(async move {
            let call = call.map_err(|cause| CommandError::NotSent { command: (), cause })?;
            let mut sent = tenancy.send(&call).await.map_err(|failure| failure.typed((), call.id()));
            if let Err(CommandError::Refused(Reason::Domain(TransactionRefusal { index, form, .. }))) = &mut sent {
                *form = KnownForm(call.parts().get(*index).map(|part| part.signature().refusal));
            }
            sent.map(|receipt| receipt.parts)
        })
    }
}
