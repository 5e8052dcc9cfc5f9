//! Carries out an effect's commands with the application's own handler.

use std::marker::PhantomData;

use bombay_runtime::platform::{Shared, catch_panic_async};
use bombay_runtime::{MaybeSend, MaybeSync};

use super::Performer;
use crate::bus::answer::StoredRefusal;
use crate::bus::call::{Call, Envelope, Origin};
use crate::domain::accumulator::handle::Accumulators;
use crate::domain::codec;
use crate::domain::effect::Performs;
use crate::domain::key::stored_key;
use crate::domain::personal::stored;
use crate::engine::command::accumulators::{AccumulatorKeeper, OfEffect};
use crate::engine::command::swap::Antecedent;
use crate::engine::journal::idempotency::Answer;
use crate::engine::panic_to_error;
use crate::{EffectError, Error, Reason, Stored};

/// The handler `T` of the command `C`. It is kept in `P`, the bus's `CommandBus::Parts`.
pub(crate) struct Local<P, T, C> {
    parts: Shared<P>,
    target: fn(&P) -> &T,
    accumulators: Shared<AccumulatorKeeper>,
    command: PhantomData<fn(C)>,
}

impl<P, T, C> Local<P, T, C> {
    pub(crate) fn new(parts: Shared<P>, target: fn(&P) -> &T, accumulators: Shared<AccumulatorKeeper>) -> Self {
        Self { parts, target, accumulators, command: PhantomData }
    }
}

impl<P: MaybeSend + MaybeSync + 'static, T: Performs<C>, C: Stored + MaybeSend> Performer for Local<P, T, C> {
    type Input = (T::Id, C);

    fn prepare(&self, call: &Call) -> Result<Self::Input, Error> {
        Ok((stored_key(call.target_id_bytes())?, codec::decode(call.payload())?))
    }

    async fn perform(&self, (id, mut command): Self::Input, call: &Call) -> Result<Answer, Error> {
        let &Envelope { ref tenant, lineage, after_hlc, incarnation, .. } = call.envelope();
        // The values are opened only now, since the command may have waited long for its turn.
        if stored::has_any(call.payload()) {
            command = self.accumulators.sender.context.keyring.decode(tenant, call.payload()).await?;
        }
        let (target, key) = ((self.target)(&self.parts), call.id().for_effect(tenant, call.origin() == Origin::Caller));
        let following = Some(Antecedent { lineage, after_hlc, incarnation });
        let accumulators = OfEffect { keeper: &self.accumulators, tenant, following };
        match catch_panic_async(async { target.run(id, command, &key, &Accumulators(&accumulators)).await }).await {
            Ok(Ok(value)) => codec::encode_returned(&value).map(Answer::returning),
            Ok(Err(EffectError::Refused(refusal))) => {
                panic_to_error(|| StoredRefusal::of(&refusal)).map(|refusal| Answer::Refused(Reason::Domain(refusal)))
            }
            Ok(Err(EffectError::Failed(cause))) => Err(Error::of_handler(&*cause)),
            Err(panic) => Err(Error::Panicked(panic.to_string())),
        }
    }
}
