//! The trait through which nodes agree on which of them runs an entity.

use core::future::ready;

use super::Generation;
use crate::{BoxError, MaybeSend, MaybeSync};

/// Decides whether this node may run an entity.
///
/// [`Entities`](crate::Entities) never runs two incarnations of an id at once, and for one id it calls
/// `claim` and `release` strictly in turn. A directory that several nodes share extends that to all of them.
/// To take a claim back, call [`Entities::passivate`](crate::Entities::passivate).
pub trait Directory<Id>: MaybeSend + MaybeSync + 'static {
    /// Called before the entity starts. An error is a failed start.
    fn claim(&self, id: &Id, generation: Generation) -> impl Future<Output = Result<(), BoxError>> + MaybeSend;

    /// Called after each successful claim, once nothing of that incarnation is left.
    fn release(&self, id: &Id, generation: Generation) -> impl Future<Output = ()> + MaybeSend;
}

/// The directory for a single node, which grants every claim.
pub(super) struct Local;

impl<Id> Directory<Id> for Local {
    fn claim(&self, _: &Id, _: Generation) -> impl Future<Output = Result<(), BoxError>> + MaybeSend {
        ready(Ok(()))
    }

    fn release(&self, _: &Id, _: Generation) -> impl Future<Output = ()> + MaybeSend {
        ready(())
    }
}
