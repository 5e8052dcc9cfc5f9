//! Asking an aggregate's gates whether commands are allowed, without sending them.

use std::any::TypeId;
use std::sync::Arc;

use super::Routes;
use super::cached::{Cached, check_with, life_cycle_refusal};
use crate::bus::answer::Failure;
use crate::domain::sender::Facts;
use crate::domain::tenant::Tenant;
use crate::{Error, Sender, Version};

/// The types of some commands to one instance, and who would send them.
#[derive(Clone, Default)]
pub(crate) struct GateQuery {
    pub(crate) commands: Vec<TypeId>,
    pub(crate) principal: Option<String>,
    pub(crate) facts: Option<Arc<Facts>>,
}

pub(crate) struct GateAnswer {
    /// For each command, the result of the checks that do not depend on its content.
    pub(crate) verdicts: Vec<Result<(), Failure>>,
    /// The version of the state that all of them saw.
    #[cfg_attr(not(feature = "simulation"), expect(dead_code))]
    pub(crate) version: Version,
}

impl GateQuery {
    pub(super) async fn answer<R: Routes>(&self, cached: &mut Cached<R>) -> Result<GateAnswer, Error> {
        let (host, tenant) = (cached.host.clone(), Tenant::of(&cached.stream));
        let (live, keys) = cached.read_latest().await?;
        let (principal, facts) = (self.principal.as_deref(), self.facts.as_deref());
        let (time, is_imported) = (host.context.now(), host.context.is_replay);
        let sender = Sender { principal, tenant: tenant.name(), facts, time, is_imported };
        let check = |command: &TypeId| {
            let handler = host.command(*command)?;
            match life_cycle_refusal::<R::Aggregate, _>(&live.info, handler.creates) {
                Some(reason) => Err(Failure::Refused(reason)),
                None => check_with(&keys, || (handler.gate)(&live.state, &sender)),
            }
        };
        Ok(GateAnswer { verdicts: self.commands.iter().map(check).collect(), version: live.info.version })
    }
}
