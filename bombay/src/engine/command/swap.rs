//! Sends the commands by which an aggregate hears of its blobs and accumulators.
//!
//! Such a command carries a [`Swap`], which its aggregate commits with the command's events. So the record changes if
//! and only if the aggregate has accepted the command, and of two that race for one record, one conflicts.

use std::sync::OnceLock;

use bombay_runtime::platform::{Shared, WeakShared};

use super::router::Router;
use crate::Error;
use crate::bus::answer::Outcome;
use crate::bus::call::{Call, Envelope, Origin, Swap};
use crate::bus::lineage;
use crate::domain::codec;
use crate::domain::form::CommandType;
use crate::domain::metadata::Lineage;
use crate::domain::order::Incarnation;
use crate::domain::tenant::{self, Tenant};
use crate::engine::context::EngineContext;
use crate::engine::journal::timed::{Edits, Loaded, Timed};
use crate::store::port::Table;

/// How often a change to a record is tried again after another writer has come first.
pub(super) const ATTEMPTS: usize = 16;

/// What a command follows from, as its [`Envelope`] has that.
#[derive(Clone, Copy)]
pub(crate) struct Antecedent {
    pub(crate) lineage: Lineage,
    pub(crate) after_hlc: u64,
    pub(crate) incarnation: Option<Incarnation>,
}

/// It is `None` for a command that starts a chain of causes.
pub(crate) type Following = Option<Antecedent>;

pub(crate) struct SwapSender {
    pub(crate) context: Shared<EngineContext>,
    /// The reference is weak, since the router holds the effects, and those hold this.
    router: OnceLock<WeakShared<Router>>,
}

/// A command to an aggregate, with its target's id and its encoding.
pub(super) struct Command<'a>(pub(super) CommandType, pub(super) &'a [u8], pub(super) Vec<u8>);

impl SwapSender {
    pub(crate) fn new(context: Shared<EngineContext>) -> Self {
        Self { context, router: OnceLock::new() }
    }

    pub(crate) fn send_through(&self, router: &Shared<Router>) {
        self.router.get_or_init(|| Shared::downgrade(router));
    }

    /// Sends a command that replaces the record `from` by `to` if it is accepted.
    pub(super) async fn send<T: Timed>(
        &self,
        Command(command, target, payload): Command<'_>,
        (from, to): (&Loaded<T>, &T),
        following: Following,
    ) -> Outcome {
        let router = self.router.get().and_then(WeakShared::upgrade).ok_or(Error::ShutDown)?;
        let (fresh, stored) = (self.context.root(None), from.stored.clone().ok_or(Error::NotFound)?);
        let id = lineage::generated_command_id(fresh.correlation);
        let Antecedent { lineage, after_hlc, incarnation } =
            following.unwrap_or(Antecedent { lineage: fresh, after_hlc: 0, incarnation: None });
        let envelope = Envelope {
            origin: if T::TABLE == Table::Blobs { Origin::Blob } else { Origin::Accumulator },
            after_hlc,
            incarnation: incarnation.or(Some(from.incarnation)),
            swap: Some(Box::new(Swap { key: tenant::bare(&from.key).into(), from: stored, to: codec::encode(to)? })),
            ..Envelope::of_caller(id, Tenant::of(&from.key), None, lineage)
        };
        let signature = router.by_type((command.id)(), (command.name)())?;
        router.send(&Call::new(signature, target, payload, envelope).with_new_id(true)).await
    }
}

/// The table and the key of the record that `call` swaps, if it swaps one.
pub(super) fn key_of(call: &Call) -> Option<(Table, Vec<u8>)> {
    let table = if call.origin() == Origin::Blob { Table::Blobs } else { Table::Accumulators };
    call.envelope().swap.as_ref().map(|swap| (table, call.envelope().tenant.key(swap.key.clone())))
}

/// Makes the swap of `call` in `edits`, which have its record.
pub(super) fn apply(call: &Call, edits: &mut Edits) -> Result<(), Error> {
    let Some((key, swap)) = key_of(call).zip(call.envelope().swap.as_ref()) else { return Ok(()) };
    let was = edits.get(&key)?.now.replace(swap.to.clone());
    if was.as_ref() == Some(&swap.from) { Ok(()) } else { Err(Error::Conflict) }
}
