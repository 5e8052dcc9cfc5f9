//! Carries out a remote target's commands by sending them to its service.

use std::time::Duration;

use bombay_runtime::platform::{self, Shared};
use sha2::{Digest, Sha256};

use super::{RemoteTarget, Request, Verdict};
use crate::bus::call::{Call, Envelope, Origin};
use crate::domain::codec;
use crate::domain::effect::Performs;
use crate::engine::command::effect::Performer;
use crate::engine::integration::envelope::Asked;
use crate::engine::integration::key_sample::KeySample;
use crate::engine::integration::network::{CALL_TIMEOUT, Door, ServiceNetwork, Unanswered, no_network};
use crate::engine::journal::idempotency::Answer;
use crate::{Error, Reason};

/// The pause before an attempt asks again for the answer to a command that is still being carried out.
const PAUSE: Duration = Duration::from_millis(250);

pub(crate) struct Remote {
    network: Option<Shared<ServiceNetwork>>,
    service: &'static str,
    target: &'static str,
    id_sample: KeySample,
    /// Checks that the sender's types read a verdict, which is then stored for good.
    read: fn(Verdict) -> Result<Answer, Error>,
}

/// To the sender of a command, any failure is that of an attempt. It then retries that command by its policy, where the
/// error of a store or a node would make it hold up all the others too.
fn failed(error: Error) -> Error {
    Error::Handler(match error {
        Error::Unavailable(cause) | Error::Wiring(cause) => cause,
        error => error.to_string(),
    })
}

fn read<T: Performs<C>, C>(verdict: Verdict) -> Result<Answer, Error> {
    match verdict {
        Verdict::Accepted(value) => {
            Ok(Answer::returning(codec::encode_returned(&codec::decode_returned::<T::Output>(&value)?)?))
        }
        Verdict::Refused(reason) => {
            if let Reason::Domain(refusal) = &reason
                && let Err(error) = refusal.read::<T::Refusal>()
            {
                let (text, cure) = (&refusal.text, "give the remote target a `refusal` type that reads it");
                return Err(Error::Handler(format!("it was refused with \"{text:.512}\", but {error}; {cure}")));
            }
            Ok(Answer::Refused(reason))
        }
    }
}

impl Remote {
    pub(crate) fn of<T: RemoteTarget + Performs<C>, C>(network: Option<Shared<ServiceNetwork>>) -> Self {
        Self {
            network,
            service: T::SERVICE,
            target: T::TARGET,
            id_sample: KeySample::of::<T::Id>(),
            read: read::<T, C>,
        }
    }

    fn network(&self) -> Result<&ServiceNetwork, Error> {
        self.network.as_deref().ok_or_else(|| no_network(&format!("`{}` cannot be reached", self.service)))
    }

    async fn send(&self, call: &Call) -> Result<Answer, Error> {
        let (network, Envelope { id, tenant, origin, lineage, after_hlc, .. }) = (self.network()?, call.envelope());
        // A caller's id may be as long as the receiver's limit, and must not pass for one that Bombay has generated.
        let whose = [u8::from(*origin == Origin::Caller)];
        let key = Sha256::digest([&whose[..], &tenant.prefix(), id.as_str().as_bytes()].concat());
        let request = Request {
            target: Some(self.target.into()),
            id: call.target_id_bytes().to_vec().into(),
            id_sample: self.id_sample.clone(),
            command: call.name().into(),
            body: call.payload().to_vec().into(),
            key: hex::encode(&key[..16]),
            tenant: tenant.clone(),
            hlc: *after_hlc,
            trace: Some((*lineage).into()),
        };
        let frame = Asked::write(&network.service, request)?;
        loop {
            match network.try_call((self.service, Door::Commands), frame.clone(), CALL_TIMEOUT).await {
                Ok(verdict) => return (self.read)(verdict),
                // This may be the call's last attempt, so it goes on until its own time limit.
                Err(Unanswered { is_at_work: true, .. }) => platform::sleep(PAUSE).await,
                Err(Unanswered { error, .. }) => return Err(error),
            }
        }
    }
}

impl Performer for Remote {
    type Input = ();

    fn prepare(&self, _: &Call) -> Result<(), Error> {
        Ok(())
    }

    /// A call that is given up while the service is out of reach is thus known not to have taken effect.
    fn check(&self) -> Result<(), Error> {
        let is_in_reach = self.network().map_err(failed)?.link.reaches(&Door::Commands.of(self.service));
        is_in_reach
            .then_some(())
            .ok_or_else(|| Error::Handler(format!("the service `{}` is out of reach", self.service)))
    }

    async fn perform(&self, (): (), call: &Call) -> Result<Answer, Error> {
        self.send(call).await.map_err(failed)
    }
}
