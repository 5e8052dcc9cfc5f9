//! Transactions: commands to aggregates that commit together.
//!
//! A transaction is sent as one [`Call`], whose parts are its commands. So it has an id, an idempotency record and
//! retries just as a command has, and a workflow can make it as a call.

use std::any::TypeId;
use std::fmt::{self, Debug};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::answer::{Failure, Outcome, StoredRefusal};
use super::call::{Call, Signature};
use super::stream::StreamKind;
use crate::domain::form::RefusalForm;
use crate::{Error, Reason, Retry, Target};

/// The most commands in a transaction.
pub(crate) const MAX_COMMANDS: usize = 64;
/// What stands for a transaction's target in stored data. No aggregate can have this name.
pub(crate) const TARGET: &str = "(transaction)";
/// What stands for the id of that target.
pub(crate) const TARGET_ID: &[u8] = &[0];

pub(crate) fn signature() -> Signature {
    Signature {
        kind: StreamKind::Transaction,
        target: TARGET,
        command: "Transaction",
        was: &[],
        type_id: TypeId::of::<TransactionRefusal>(),
        shape: 0,
        id_text: |_| String::new(),
        is_id: |_| false,
        retry: Retry::FOREVER,
        time_limit: Duration::ZERO,
        refusal: RefusalForm::of::<TransactionRefusal>(),
    }
}

/// Fails unless a transaction may have this many commands.
pub(crate) fn check_length(commands: usize) -> Result<(), Error> {
    match commands {
        1..=MAX_COMMANDS => Ok(()),
        _ => Err(Error::Invalid(format!("a transaction must have 1 to {MAX_COMMANDS} commands"))),
    }
}

/// Which command of a [`Transaction`](crate::Transaction) was refused, and why. None of its commands has had an effect.
///
/// ```
/// # use book::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// # let library = Library::open(bombay::Store::memory()).await?;
/// # let book = Barcode(7);
/// # library.ask(&book, Shelve).await?;
/// # library.ask(&book, Lend { member: "ann".into() }).await?;
/// // The book is on loan, so the other one is not shelved either.
/// let both = library.transaction().ask(&Barcode(8), Shelve).ask(&book, Lend { member: "bob".into() });
/// let error = both.await.unwrap_err();
/// let refusal = error.refusal().unwrap();
/// assert_eq!((refusal.index(), refusal.command()), (1, "Lend"));
/// assert_eq!(refusal.reason::<Book>(), Some(bombay::Reason::Domain(OnLoan)));
/// # Ok(()) }
/// ```
// The fields are part of the stored format.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason} (`{command}`, at index {index} of its transaction)")]
pub struct TransactionRefusal {
    pub(crate) index: usize,
    pub(crate) target: String,
    pub(crate) command: String,
    pub(crate) reason: Reason<StoredRefusal>,
    #[serde(skip)]
    pub(crate) form: KnownForm,
}

/// The type of a refusal's `reason`, once the sender has got it back. Two refusals are equal whatever this is.
#[derive(Clone, Copy, Default)]
pub(crate) struct KnownForm(#[cfg_attr(not(feature = "service"), expect(dead_code))] pub(crate) Option<RefusalForm>);

impl PartialEq for KnownForm {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for KnownForm {}

impl Debug for TransactionRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("TransactionRefusal");
        fields.field("index", &self.index).field("command", &self.command).field("reason", &self.reason.to_string());
        fields.finish_non_exhaustive()
    }
}

impl TransactionRefusal {
    pub(crate) fn new(index: usize, target: String, command: String, reason: Reason<StoredRefusal>) -> Self {
        Self { index, target, command, reason, form: KnownForm(None) }
    }

    /// The place of the refused command among the transaction's commands, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The stored name of the refused command.
    pub fn command(&self) -> &str {
        &self.command
    }

    /// Why the command was refused, if it was sent to an aggregate of the type `A`.
    pub fn reason<A: Target>(&self) -> Option<Reason<A::Refusal>> {
        (self.target == A::NAME).then(|| self.reason.clone().try_map(|refusal| refusal.read()).ok())?
    }

    /// The refusal as the reason of the whole transaction.
    pub(crate) fn into_reason(self) -> Result<Reason<StoredRefusal>, Error> {
        StoredRefusal::of(&self).map(Reason::Domain)
    }
}

/// How a transaction fails when its command `part` does.
pub(crate) fn failure_of_whole(part: &Call, failure: Failure) -> Failure {
    let Failure::Refused(reason) = failure else { return failure };
    let (index, target, command) = (part.envelope().part.unwrap_or(0).into(), part.target().into(), part.name().into());
    TransactionRefusal::new(index, target, command, reason)
        .into_reason()
        .map_or_else(Failure::NotSent, Failure::Refused)
}

/// How the command at `index` has ended, in a transaction that has ended as `whole` says.
pub(crate) fn outcome_of_part(whole: &Outcome, index: usize) -> Outcome {
    match whole {
        Ok(receipt) => receipt.parts.get(index).cloned().ok_or(Failure::Unknown(Error::NotFound)),
        Err(Failure::Refused(Reason::Domain(refusal))) => match refusal.read::<TransactionRefusal>()? {
            refusal if refusal.index == index => Err(Failure::Refused(refusal.reason)),
            _ => Err(Error::Aborted.into()),
        },
        Err(failure) => Err(failure.clone()),
    }
}
