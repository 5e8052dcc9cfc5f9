//! Runs the commands that other services send, if the bus has said that it takes them.

use std::any::TypeId;

use super::{Request, Verdict};
use crate::Error;
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::{Call, Envelope, Origin, Signature};
use crate::domain::key::check_id;
use crate::domain::sender::Facts;
use crate::domain::tenant::Tenant;
use crate::engine::integration::envelope::{Asked, Trace};
use crate::engine::integration::key_sample::KeySample;
use crate::engine::integration::network::Door;
use crate::engine::integration::serve::Doorkeeper;
use crate::engine::journal::idempotency::FROM_SERVICE;
use crate::engine::journal::idempotency::{Answer, IdempotencyRecord, Retention};
use crate::engine::tenant::databases::Site;
use crate::engine::tenant::tenancy::Tenancy;
use crate::store::port::Commit;

/// A command that one service may send.
pub(crate) struct Taken {
    pub(crate) sender: &'static str,
    pub(crate) command: TypeId,
    pub(crate) id_sample: KeySample,
}

pub(in crate::engine::integration) struct Taker {
    pub(in crate::engine::integration) tenancy: Tenancy,
    pub(in crate::engine::integration) takes: Vec<Taken>,
}

impl Doorkeeper for Taker {
    const DOOR: Door = Door::Commands;
    const MAX_IN_FLIGHT: u32 = 256;

    type Answer = Verdict;

    async fn answer(&self, frame: &[u8]) -> Result<Verdict, Error> {
        let call = self.call_of(Asked::read(frame)?)?;
        let mut outcome = self.tenancy.databases.send(&call).await;
        if let Err(Failure::Refused(reason)) = &outcome {
            let tenancy = self.tenancy.of(Ok(call.envelope().tenant.clone()));
            outcome = tenancy.write(|site| settle(site, &call, Answer::Refused(reason.clone()))).await?;
        }
        match outcome {
            Ok(receipt) => Ok(Verdict::Accepted(Vec::from(receipt.value).into())),
            Err(Failure::Refused(reason)) => Ok(Verdict::Refused(reason)),
            Err(Failure::NotSent(error) | Failure::Unknown(error)) => Err(error),
        }
    }
}

impl Taker {
    fn call_of(&self, Asked { from, request, .. }: Asked<Request>) -> Result<Call, Error> {
        let signature = self.signature(&from, &request)?;
        let Request { id, body, key, tenant, hlc, trace, .. } = request;
        signature.check(&id, &body)?;
        let command_id = format!("{FROM_SERVICE}{from}:{key}");
        check_id(command_id.as_bytes())?;
        let facts = tenant.name().map(|name| Facts::from([("tenant".into(), name.into())]).into());
        let tenant = match (self.tenancy.databases.requires_tenant, tenant.is_default()) {
            (false, _) => Tenant::DEFAULT,
            (true, false) => tenant,
            (true, true) => {
                return Err(Error::Denied("this service has tenants, and takes only commands from one".into()));
            }
        };
        let (principal, lineage) = (Some(format!("service:{from}")), Trace::continued(trace.as_ref()));
        let envelope = Envelope {
            origin: Origin::Service,
            facts,
            // A logical clock from the far future is ignored. Refusing the command would hold its sender up for good.
            after_hlc: self.tenancy.first.context.check_stamp(hlc).map_or(0, |()| hlc),
            ..Envelope::of_caller(command_id.into(), tenant, principal, lineage)
        };
        Ok(Call::new(signature, &id, body.into_vec(), envelope))
    }

    fn signature(&self, from: &str, Request { target, command, id_sample, .. }: &Request) -> Result<Signature, Error> {
        let taken = self.takes.iter().filter(|taken| taken.sender == from);
        let mut routes =
            taken.filter_map(|it| Some((it, self.tenancy.first.router.by_type(it.command, command).ok()?)));
        match routes.find(|(_, it)| it.is_named(command) && target.as_ref().is_none_or(|target| it.target == target)) {
            Some((taken, signature)) if taken.id_sample.contradicts(id_sample) => {
                Err(Error::Invalid(format!("the ids of `{}` are of another type than the sender's", signature.target)))
            }
            Some((_, signature)) => Ok(signature),
            None => {
                let to = target.as_ref().map(|target| format!(" to {target:.64?}")).unwrap_or_default();
                Err(Error::Denied(format!("this service does not take {command:.255?}{to} from `{from}`")))
            }
        }
    }
}

/// Makes a `refusal` the command's answer for good, unless it has one. A target does not store one such as `NotFound`,
/// and a copy of the command that was held up on its way could then take effect after its sender was told otherwise.
async fn settle(site: Site, call: &Call, refusal: Answer) -> Result<Outcome, Error> {
    let mut commit = Commit { incarnation: Some(site.context.incarnation()), ..Commit::default() };
    let record = IdempotencyRecord::of(call);
    if let Some(first) = record.first_outcome(&site.context, call).await? {
        return Ok(first);
    }
    record.store(&site.context, call, refusal.clone(), Retention::Forever, &mut commit)?;
    let position = site.context.commit(commit).await?;
    Ok(refusal.into_outcome(call.stream(), position, false))
}
